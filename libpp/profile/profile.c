#include "libpp/profile/profile.h"

#include "libop/store/kinds/wall.h"

#include <math.h>

#include "libop/store/fields.h"

static void free_image(void *image)
{
	if (image)
		pp_image_free(image);
}

static void free_series(void *series)
{
	op_pairs_clear(&((struct pp_series *)series)->runs);
	pp_run_log_clear(&((struct pp_series *)series)->log);
	pp_recorded_clear(&((struct pp_series *)series)->recorded);
	g_free(series);
}

struct pp_profile *pp_profile_new(const struct pp_request *request, GError **error)
{
	OP_AUTO(pp_profile) profile = g_rc_box_new0(struct pp_profile);

	profile->request = *request;
	profile->tables = op_tables_new();
	profile->processes = op_processes_new();
	profile->series = g_ptr_array_new_with_free_func(free_series);
	profile->stretches = OP_SLOTS_NEW(struct op_stretch);
	profile->marks = OP_SLOTS_NEW(struct op_mark);
	profile->images = g_ptr_array_new_with_free_func(free_image);
	profile->notes = op_notes_new();
	profile->selection = pp_select(request->spec, request->directory, profile->notes, error);
	if (!profile->selection)
		return NULL;
	if (request->most_slices)
		profile->request.slicing = pp_round_slicing(
			profile->selection, profile->selection->resolution, request->most_slices);
	profile->search = request->search;
	profile->search.notes = profile->notes;
	profile->search.is_foreign = profile->selection->is_foreign;
	profile->search.store = profile->selection->directory;
	return g_steal_pointer(&profile);
}

const struct pp_profile *pp_profile_ref(const struct pp_profile *profile)
{
	return g_rc_box_acquire((struct pp_profile *)profile);
}

static void clear_profile(void *pointer)
{
	struct pp_profile *profile = pointer;

	g_ptr_array_unref(profile->images);
	g_clear_pointer(&profile->selection, pp_selection_free);
	op_tables_free(profile->tables);
	op_processes_free(profile->processes);
	g_ptr_array_unref(profile->series);
	g_array_unref(profile->marks);
	g_array_unref(profile->stretches);
	g_clear_pointer(&profile->script_stacks, g_array_unref);
	g_clear_pointer(&profile->scripts, g_hash_table_unref);
	op_notes_free(profile->notes);
}

void pp_profile_unref(const struct pp_profile *profile)
{
	g_rc_box_release_full((struct pp_profile *)profile, clear_profile);
}

double pp_profile_megahertz(const struct pp_profile *profile)
{
	const struct pp_series *first = profile->series->pdata[0];

	OP_EACH(struct pp_series, series, profile->series) {
		double hertz = op_account_clock_speed(&series->account);

		if (hertz > 0)
			return round(hertz / 1e4) / 100;
	}
	return (double)first->header.cpu_khz / 1000;
}

bool pp_profile_has_stacks(const struct pp_profile *profile)
{
	OP_EACH(struct pp_series, series, profile->series) {
		if (series->header.unwind)
			return true;
	}
	return false;
}

bool pp_profile_cuts_runs(const struct pp_profile *profile)
{
	OP_EACH(struct pp_series, series, profile->series) {
		if (series->runs.count > 1 && profile->request.spec->values[PP_TAG_TIME])
			return true;
	}
	return false;
}

const char *pp_series_scope(const struct pp_profile *profile, const struct pp_series *series)
{
	uint64_t scope = series->header.scope & OP_SCOPE_BOTH;

	OP_EACH(struct pp_series, other, profile->series) {
		if (scope && scope != OP_SCOPE_BOTH &&
		    g_str_equal(other->header.event, series->header.event) &&
		    (other->header.scope & OP_SCOPE_BOTH) != scope)
			return scope == OP_SCOPE_USER ? " (user)" : " (kernel)";
	}
	return "";
}

const char *pp_series_unit(const struct pp_series *series)
{
	if (series->measure)
		return series->measure->unit;
	if (series->cycle_ns > 0)
		return OP_UNIT_NANOSECONDS;
	return series->header
		.columns[MAX(op_header_find_column(&series->header, OP_COLUMN_WEIGHT), 0)]
		.unit;
}

bool pp_is_clock(const struct pp_series *series)
{
	return series->header.kind == OP_KIND_SAMPLES &&
	       g_str_equal(pp_series_unit(series), OP_UNIT_NANOSECONDS);
}

bool pp_is_critical_time(const struct pp_series *series)
{
	return series->header.kind == OP_KIND_WALL && series->measure &&
	       series->measure->columns == OP_COLUMN_BIT(OP_WALL_CRITICAL);
}

bool pp_selects_stretch(const struct pp_profile *profile, const struct op_context *context,
			const struct op_stretch *stretch)
{
	struct pp_window window = profile->selection->window;
	/* A stretch has no stack, so its program stands for its image too. */
	struct op_image program = {
		.kind = OP_IMAGE_FILE,
		.path = context->application ? context->application : OP_PLACEHOLDER_DAMAGED,
	};

	return stretch->end > window.start && stretch->start < window.end &&
	       pp_spec_check_context(profile->request.spec, context) == PP_TAGS &&
	       pp_spec_check_image(profile->request.spec, program.path, &program) == PP_TAGS;
}

bool pp_is_same_quantity(const struct pp_series *a, const struct pp_series *b)
{
	if (pp_is_clock(a) || pp_is_clock(b))
		return pp_is_clock(a) && pp_is_clock(b);
	return a->measure == b->measure && g_str_equal(a->header.event, b->header.event) &&
	       a->header.unit_mask == b->header.unit_mask;
}

/* Returns the joined stretches of @host, or of all hosts if that is NULL. */
static GArray *stretches_of(const struct pp_profile *profile, const struct pp_series *series,
			    const char *host)
{
	GArray *all = OP_SLOTS_NEW(struct pp_window);

	OP_EACH(struct pp_series, other, profile->series) {
		const GArray *own = host ? g_hash_table_lookup(other->recorded.hosts, host)
					 : other->recorded.stretches;

		if (own && pp_is_same_quantity(series, other))
			g_array_append_vals(all, own->data, own->len);
	}
	pp_join_stretches(all);
	return all;
}

GArray *pp_recorded_stretches(const struct pp_profile *profile, const struct pp_series *series)
{
	return stretches_of(profile, series, NULL);
}

double pp_cores(const struct pp_profile *profile, const struct pp_series *series, uint64_t weight,
		const char *host)
{
	g_autoptr(GArray) own = host ? stretches_of(profile, series, host) : NULL;
	uint64_t recorded_ns = own ? pp_time_within(own, (struct pp_window){ 0, UINT64_MAX }) : 0;

	return (double)weight / (double)(recorded_ns ? recorded_ns : series->recorded_ns);
}

uint64_t pp_frame_address(const struct pp_profile *profile, uint32_t frame)
{
	struct op_frame where = op_frame_at(profile->tables, frame);

	/* A return address may lie in the next line, or even in the next function. */
	return pp_image_address(
		pp_frame_image(profile, frame),
		op_follow_alias(profile->tables, where.image, where.offset - where.is_return));
}
