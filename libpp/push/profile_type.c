/*
 * Grafana's views and dashboards ask for the types that Pyroscope's own clients send, so a figure
 * that has such a type gets it. Any other keeps its name, under the metric that fits its unit.
 *
 * The server adds up all profiles of one type. If a recording measured the same thing twice, as
 * with two clocks, only the first gets the type. The second is an event with its number added.
 */
#include "libpp/push/profile_type.h"

#include "libop/store/kinds/kinds.h"

struct family {
	const char *metric;
	const char *period_name, *period_unit; /* NULL if they are those of the figure. */
};

static const struct family cpu = { "process_cpu", "cpu", OP_UNIT_NANOSECONDS },
			   wall = { "wall", "wall", OP_UNIT_NANOSECONDS },
			   memory = { "memory", "space", OP_UNIT_BYTES },
			   goroutines = { "goroutine", "goroutine", OP_UNIT_COUNT },
			   events = { .metric = "events" };

static const struct usual_type {
	const struct family *family;
	const char *name, *unit;
	const char *measure; /* Our own name for it, or NULL. Imports have the server's. */
} usual_types[] = {
	{ &cpu, "cpu", OP_UNIT_NANOSECONDS, "cpu-time" },
	{ &wall, "wall", OP_UNIT_NANOSECONDS, "wall-time" },
	{ &memory, "alloc_space", OP_UNIT_BYTES, "alloc-bytes" },
	{ &memory, "alloc_objects", OP_UNIT_COUNT, "alloc-count" },
	{ &memory, "inuse_space", OP_UNIT_BYTES, "live-bytes" },
	{ &memory, "inuse_objects", OP_UNIT_COUNT, NULL },
	{ &goroutines, "goroutine", OP_UNIT_COUNT, NULL },
};

static const struct usual_type *find_usual_type(const struct pp_series *series)
{
	const char *name = pp_weight_name(series);

	for (size_t i = 0; i < G_N_ELEMENTS(usual_types); i++) {
		const struct usual_type *type = &usual_types[i];

		if ((g_str_equal(name, type->name) || !g_strcmp0(name, type->measure)) &&
		    g_str_equal(pp_series_unit(series), type->unit))
			return type;
	}
	return NULL;
}

bool pp_is_usually_pushed(const struct pp_series *series)
{
	const struct usual_type *type = find_usual_type(series);

	return !series->place || (type && type->family == &memory);
}

static const struct family *family_of(const struct pp_series *series)
{
	const char *unit = pp_series_unit(series);

	if (op_kind_of(&series->header)->weighs_allocations || g_str_equal(unit, OP_UNIT_BYTES))
		return &memory;
	return g_str_equal(unit, OP_UNIT_NANOSECONDS) ? &wall : &events;
}

static bool have_one_type(const struct pp_series *a, const struct pp_series *b)
{
	if (find_usual_type(a) || find_usual_type(b))
		return find_usual_type(a) == find_usual_type(b);
	return g_str_equal(pp_series_name(a), pp_series_name(b)) &&
	       a->header.unit_mask == b->header.unit_mask;
}

/* Whether an earlier event or measure of the same recording has covered what @series does. */
static bool is_repeat(const struct pp_profile *profile, const struct pp_series *series)
{
	const struct op_header *own = &series->header;

	OP_EACH(struct pp_series, other, profile->series) {
		const struct op_header *header = &other->header;
		bool is_earlier = header->event_index == own->event_index
					  ? other->place < series->place
					  : header->event_index < own->event_index;

		if (is_earlier && header->start_time == own->start_time &&
		    header->scope & own->scope & OP_SCOPE_BOTH &&
		    !g_strcmp0(header->other_cores, own->other_cores) &&
		    have_one_type(other, series))
			return true;
	}
	return false;
}

/* The server refuses a hyphen, and its queries join the parts of a type with colons. */
static const char *to_word(const struct pp_calls *calls, const char *text)
{
	return g_strcanon(g_string_chunk_insert(calls->strings, text),
			  G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS, '_');
}

/* The same event with another unit mask is another figure. */
static char *own_name(const struct pp_series *series, bool repeats)
{
	const struct op_header *header = &series->header;
	GString *name = g_string_new(pp_series_name(series));

	if (header->unit_mask)
		g_string_append_printf(name, "_0x%" G_GINT64_MODIFIER "x", header->unit_mask);
	if (repeats)
		g_string_append_printf(name, "_%" G_GUINT64_FORMAT, header->event_index + 1);
	return g_string_free(name, FALSE);
}

struct pp_profile_type pp_profile_type_of(const struct pp_calls *calls, size_t class_index)
{
	const struct pp_series *series = pp_class_at(calls->rows, class_index)->series;
	bool repeats = is_repeat(calls->profile, series);
	const struct usual_type *usual = repeats ? NULL : find_usual_type(series);
	const struct family *other = repeats ? &events : family_of(series);
	const struct family *family = usual ? usual->family : other;
	struct pp_value_type value = pp_value_type_of(calls->rows, class_index);
	g_autofree char *name = own_name(series, repeats);

	value.name = usual ? usual->name : to_word(calls, name);
	value.unit = to_word(calls, value.unit);
	value.count_name = value.count_name ? to_word(calls, value.count_name) : NULL;
	value.period_name = family->period_name;
	value.period_unit = family->period_unit;
	return (struct pp_profile_type){ .metric = family->metric,
					 .value = value,
					 .may_seem_cumulative = family == &memory };
}
