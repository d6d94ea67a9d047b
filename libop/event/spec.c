#include "libop/event/spec.h"

#include <inttypes.h>

#include "libop/event/catalog.h"
#include "libop/event/variant.h"
#include "libop/store/kinds/kind.h"
#include "libop/text.h"

/* What OProfile asks for with a mask that ends in _pebs. */
#define PEBS_PRECISION 2

/* libpfm4's own form, EVENT:MASK, has the mask where a specification for sampling has the count. */
static bool check_count_is_no_mask(const struct op_event_fields *typed, GError **error)
{
	bool is_word = typed->count && g_ascii_isalpha(*typed->count);
	OP_AUTO(op_event_descr) event = is_word ? op_processor_event_find(typed->name) : NULL;
	const struct op_unit_mask *mask = event ? op_unit_mask_find(event, typed->count) : NULL;

	return !mask || op_fail(error, OP_ERROR_USAGE,
				"the field after %s is its count; for that unit mask, write %s.%s",
				event->name, event->name, mask->name);
}

static bool set_variant(struct op_event_spec *spec, GError **error)
{
	const struct op_event_fields *typed = spec->typed;
	OP_AUTO(op_event_variant) variant =
		op_event_variant_find(typed->name, typed->unit_mask, error);

	if (!variant)
		return false;
	spec->descr = g_steal_pointer(&variant->descr);
	spec->unit_mask = variant->unit_mask;
	spec->unit_mask_name = g_steal_pointer(&variant->unit_mask_name);
	spec->caveat = g_steal_pointer(&variant->caveat);
	spec->attr = variant->attr;
	spec->precision = variant->is_pebs && typed->precision == OP_USUAL_PRECISION
				  ? PEBS_PRECISION
				  : typed->precision;
	return true;
}

static bool set_cores(struct op_event_spec *spec, GError **error)
{
	const struct op_pmu *cores = spec->typed->cores;
	g_autofree char *name = cores ? g_steal_pointer(&spec->descr->name) : NULL;

	if (!cores)
		return true;
	spec->descr->name = op_name_on_cores(cores, name);
	if (spec->descr->kind == OP_EVENT_RAW)
		spec->attr.type = cores->type;
	return op_event_needs_counter(spec->descr) ||
	       op_fail(error, OP_ERROR_USAGE, "%s is no event of %s; write just %s", name,
		       cores->name, name);
}

static bool set_rate(struct op_event_spec *spec, const char *count, uint64_t frequency,
		     GError **error)
{
	const struct op_event_descr *descr = spec->descr;
	g_autofree char *what = g_strdup_printf("the count of %s", descr->name);

	if (count)
		return op_parse_number(count, what, descr->min_count, INT64_MAX, &spec->count,
				       error);
	if (descr->usual_count && !frequency) {
		spec->count = descr->usual_count;
		return true;
	}
	spec->frequency = frequency ? frequency : OP_DEFAULT_FREQUENCY;
	if (descr->kind != OP_EVENT_CLOCK)
		return true;
	spec->count = OP_SECOND / spec->frequency;
	return spec->count >= descr->min_count ||
	       op_fail(error, OP_ERROR_USAGE, "%s can take at most %" PRIu64 " samples a second",
		       descr->name, OP_SECOND / descr->min_count);
}

static bool set_scope(struct op_event_spec *spec, GError **error)
{
	spec->scope = spec->typed->scope;
	return spec->scope ||
	       op_fail(error, OP_ERROR_USAGE, "%s is turned off for both kernel and user code",
		       spec->descr->name);
}

struct op_event_spec *op_event_spec_parse(const char *text, enum op_event_use use,
					  uint64_t frequency, GError **error)
{
	OP_AUTO(op_event_spec) spec = g_new0(struct op_event_spec, 1);

	spec->typed = op_event_fields_parse(text, use, error);
	if (!spec->typed || !check_count_is_no_mask(spec->typed, error) ||
	    !set_variant(spec, error) || !set_cores(spec, error) || !set_scope(spec, error) ||
	    (use == OP_FOR_SAMPLING && !set_rate(spec, spec->typed->count, frequency, error)))
		return NULL;
	return g_steal_pointer(&spec);
}

void op_event_spec_free(struct op_event_spec *spec)
{
	g_clear_pointer(&spec->descr, op_event_descr_free);
	g_clear_pointer(&spec->typed, op_event_fields_free);
	g_free(spec->unit_mask_name);
	g_free(spec->caveat);
	op_bindings_clear(&spec->bindings);
	g_free(spec);
}

struct perf_event_attr op_event_spec_attr(const struct op_event_spec *spec)
{
	struct perf_event_attr attr = spec->attr;

	attr.size = sizeof(attr);
	attr.freq = !spec->count && spec->frequency;
	attr.sample_period = spec->count ? spec->count : spec->frequency;
	attr.exclude_kernel = !(spec->scope & OP_SCOPE_KERNEL);
	attr.exclude_user = !(spec->scope & OP_SCOPE_USER);
	attr.exclude_hv = attr.exclude_kernel;
	attr.disabled = 1;
	return attr;
}

/* Returns the skid on the kind of core that has the most. */
static enum op_skid skid_of(const struct op_event_spec *spec)
{
	enum op_skid skid = spec->descr->kind == OP_EVENT_CLOCK ? OP_SKID_NEXT : OP_SKID_NONE;

	for (size_t i = 0; i < spec->bindings.count; i++) {
		const struct op_binding *binding = &spec->bindings.each[i];

		if (!binding->precise_ip)
			return OP_SKID_ANY;
		/* AMD's mechanism, which is beyond the stated highest level, is exact at any. */
		if (binding->precise_ip == 1 && binding->pmu->max_precise)
			skid = OP_SKID_NEXT;
	}
	return skid;
}

bool op_event_spec_is_cycles(const struct op_event_spec *spec)
{
	return spec->attr.type == PERF_TYPE_HARDWARE &&
	       (spec->attr.config & PERF_HW_EVENT_MASK) == PERF_COUNT_HW_CPU_CYCLES;
}

bool op_event_spec_is_timed(const struct op_event_spec *spec)
{
	return op_event_spec_is_cycles(spec) && !spec->count;
}

void op_event_spec_describe(const struct op_event_spec *spec, struct op_header *header)
{
	bool is_clock = spec->descr->kind == OP_EVENT_CLOCK;

	header->event = spec->descr->name;
	header->description = spec->descr->help_text;
	header->unit_mask = spec->unit_mask;
	header->unit_mask_name = spec->unit_mask_name;
	header->period = spec->count;
	header->frequency = spec->frequency;
	header->perf_type = spec->attr.type;
	header->perf_config = spec->attr.config;
	header->scope = spec->scope;
	header->skid = skid_of(spec);
	header->other_cores = spec->bindings.missed;
	header->column_count = 2;
	header->columns[0] = (struct op_column){
		.name = OP_COLUMN_SAMPLES,
		.unit = OP_UNIT_COUNT,
		.aggregation = OP_AGGREGATE_SUM,
	};
	header->columns[1] = (struct op_column){
		.name = OP_COLUMN_WEIGHT,
		.unit = is_clock ? OP_UNIT_NANOSECONDS : OP_UNIT_EVENTS,
		.aggregation = OP_AGGREGATE_SUM,
	};
	if (!op_event_spec_is_timed(spec))
		return;
	header->column_count = OP_TIME_COLUMN + 1;
	header->columns[OP_TIMED_WEIGHT_COLUMN] =
		(struct op_column){ .name = OP_COLUMN_TIMED_WEIGHT, .unit = OP_UNIT_EVENTS };
	header->columns[OP_TIME_COLUMN] =
		(struct op_column){ .name = OP_COLUMN_TIME, .unit = OP_UNIT_NANOSECONDS };
}

/* One mask goes by its name, since several may have one value. More go by their joined bits. */
static char *format_mask(const struct op_event_spec *spec)
{
	const char *name = spec->unit_mask_name;

	if (name ? !strchr(name, ':') : spec->descr->unit_masks->len)
		return g_strdup(name ? name : "");
	return g_strdup_printf("%" PRIu64, spec->unit_mask);
}

char *op_event_spec_format(const struct op_event_spec *spec)
{
	const struct op_event_descr *descr = spec->descr;
	bool has_pmu = descr->pmu && !spec->typed->cores && strstr(spec->typed->name, "::");
	g_autofree char *mask = format_mask(spec);
	g_autofree char *count =
		spec->count ? g_strdup_printf("%" PRIu64, spec->count) : g_strdup("");

	return g_strdup_printf("%s%s%s:%s:%s:%d:%d%s", has_pmu ? descr->pmu : "",
			       has_pmu ? "::" : "", descr->name, count, mask,
			       !!(spec->scope & OP_SCOPE_KERNEL), !!(spec->scope & OP_SCOPE_USER),
			       op_precision_suffix(spec->precision));
}
