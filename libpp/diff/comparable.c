/*
 * Two selections of rows are made comparable, or refused.
 *
 *  - Both must have the same events. The rates may differ, because weights are compared.
 *    If each has just one event that gives CPU time, those count as the same.
 *  - Code that only some runs could sample would read as changed. If one run saw only user code,
 *    the kernel's rows are left out on both sides. The selections that were given stay as they are.
 */

#include "libpp/diff/comparable.h"

#include <inttypes.h>

#include "libop/store/kinds/kinds.h"
#include "libop/text.h"

static bool is_folded(const struct pp_series *series)
{
	return !g_strcmp0(series->header.imported_from, OP_FROM_FOLDED);
}

static bool is_same_figure(const struct pp_series *a, const struct pp_series *b)
{
	/* Folded stacks have one figure, however the import found it best to store. */
	if (is_folded(a) && is_folded(b))
		return true;
	return (a->header.kind == b->header.kind || (op_kind_of(&a->header)->weighs_allocations &&
						     op_kind_of(&b->header)->weighs_allocations)) &&
	       (a->measure == b->measure ||
		(a->measure && b->measure && g_str_equal(a->measure->name, b->measure->name))) &&
	       g_str_equal(pp_series_unit(a), pp_series_unit(b));
}

bool pp_is_same_event(const struct pp_series *a, const struct pp_series *b)
{
	/* A sample type is the same whichever others its profile had. */
	if (pp_has_imported_amounts(a) && pp_has_imported_amounts(b) && !is_folded(a) &&
	    !is_folded(b))
		return is_same_figure(a, b);
	if (a->is_sole_clock && b->is_sole_clock)
		return true;
	return a->header.perf_type == b->header.perf_type &&
	       a->header.perf_config == b->header.perf_config &&
	       a->header.unit_mask == b->header.unit_mask && is_same_figure(a, b);
}

bool pp_has_imported_amounts(const struct pp_series *series)
{
	return series->measure && op_kind_of(&series->header)->has_own_measures;
}

uint64_t pp_series_period(const struct pp_series *series)
{
	if (pp_has_imported_amounts(series))
		return series->header.columns[__builtin_ctz(series->measure->columns)].period;
	return series->header.period;
}

bool pp_stands_for_cpu_time(const struct pp_series *series)
{
	if (series->measure)
		return series->measure->is_on_cpu;
	return pp_is_clock(series) || op_counts_cycles(&series->header);
}

static bool has_event(const struct pp_profile *profile, const struct pp_series *wanted)
{
	OP_EACH(struct pp_series, series, profile->series) {
		if (pp_is_same_event(series, wanted))
			return true;
	}
	return false;
}

static char *list_events(const struct pp_profile *profile)
{
	g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);

	OP_EACH(struct pp_series, series, profile->series) {
		const char *mask = series->header.unit_mask_name;

		g_ptr_array_add(names, g_strjoin(":", pp_series_name(series), mask, NULL));
	}
	return op_join(names, " and ");
}

static bool check_events(const struct pp_profile *const *profiles, GError **error)
{
	g_autofree char *before = list_events(profiles[PP_BEFORE]),
			*after = list_events(profiles[PP_AFTER]);

	for (enum pp_side side = 0; side < PP_SIDES; side++) {
		OP_EACH(struct pp_series, series, profiles[side]->series) {
			if (!has_event(profiles[pp_other_side(side)], series))
				return op_fail(error, OP_ERROR_USAGE,
					       "different events cannot be compared: the earlier "
					       "profile has %s, and the later has %s; record both "
					       "alike, or choose a common one with event:NAME",
					       before, after);
		}
	}
	return true;
}

static const char *sole_clock_of(const struct pp_profile *profile)
{
	OP_EACH(struct pp_series, series, profile->series) {
		if (series->is_sole_clock)
			return series->header.event;
	}
	return NULL;
}

static void note_other_clock(const struct pp_profile *const *profiles)
{
	const char *before = sole_clock_of(profiles[PP_BEFORE]),
		   *after = sole_clock_of(profiles[PP_AFTER]);

	for (enum pp_side side = 0; side < PP_SIDES; side++) {
		if (before && after && !g_str_equal(before, after))
			op_note(profiles[side]->notes, OP_NOTE_HOW_TO_READ,
				"%s before and %s after are compared as CPU time; they can divide "
				"it differently, above all in the kernel",
				before, after);
	}
}

/* Folded stacks have no unit, so a count of samples would be taken for a sum of periods. */
static bool check_folded_units(const struct pp_profile *const *profiles, GError **error)
{
	bool has_samples = false, has_periods = false;

	for (enum pp_side side = 0; side < PP_SIDES; side++) {
		OP_EACH(struct pp_series, series, profiles[side]->series) {
			if (!is_folded(series) || series->header.kind != OP_KIND_SAMPLES)
				continue;
			has_samples |= series->header.period <= 1;
			has_periods |= series->header.period > 1;
		}
	}
	if (has_samples && has_periods)
		return op_fail(error, OP_ERROR_USAGE,
			       "some of the folded stacks count samples, and others sums of "
			       "periods; fold all alike, or import all with one --period");
	return true;
}

/* Narrows *@scope to the code in which every run of @profile sampled the event of @model. */
static bool narrow_scope(const struct pp_profile *profile, const struct pp_series *model,
			 uint64_t *scope, GError **error)
{
	g_autoptr(GArray) by_run = OP_SLOTS_NEW(uint64_t);

	OP_EACH(struct pp_series, series, profile->series) {
		if (!pp_is_same_event(series, model))
			continue;
		for (uint32_t id = 1; id <= series->runs.count; id++) {
			uint64_t *seen = &OP_SLOT(by_run, uint64_t, series->runs.items[id].first);

			if (*seen & series->header.scope)
				return op_fail(error, OP_ERROR_USAGE,
					       "%s sampled %s twice in one run, which would count "
					       "double; choose one, as with count:%" PRIu64,
					       profile->selection->title, series->header.event,
					       series->header.period);
			*seen |= series->header.scope & OP_SCOPE_BOTH;
		}
	}
	for (guint run = 0; run < by_run->len; run++) {
		if (g_array_index(by_run, uint64_t, run))
			*scope &= g_array_index(by_run, uint64_t, run);
	}
	return true;
}

static bool has_kernel_scope(const struct pp_profile *profile, const struct pp_series *model)
{
	OP_EACH(struct pp_series, series, profile->series) {
		if (pp_is_same_event(series, model) && series->header.scope & OP_SCOPE_KERNEL)
			return true;
	}
	return false;
}

struct scope_test {
	const struct pp_series *model;
	bool wants_kernel;
};

static bool is_in_scope(const struct pp_rows *rows, const struct pp_row *row, const void *data)
{
	const struct scope_test *test = data;
	const struct pp_image *image =
		pp_frame_image(rows->profile, pp_row_frame(rows->profile, row));

	return !pp_is_same_event(pp_class_at(rows, row->class_index)->series, test->model) ||
	       pp_image_is_kernel(image) == test->wants_kernel;
}

/* Replaces *@rows with a selection in which the event of @model has only the code of @scope. */
static void keep_scope(const struct pp_rows **rows, const struct pp_series *model, uint64_t scope)
{
	struct scope_test test = { .model = model, .wants_kernel = scope == OP_SCOPE_KERNEL };
	const struct pp_rows *kept = pp_rows_where(*rows, is_in_scope, &test);

	if (kept->items->len < (*rows)->items->len)
		op_note(kept->profile->notes, OP_NOTE_SCOPE_LEFT_OUT,
			"not all runs sampled %s, so its samples are left out",
			scope == OP_SCOPE_USER ? "the kernel" : "user code");
	pp_rows_unref(*rows);
	*rows = kept;
}

/* Replaces @rows with selections that have only the code which all runs could sample. */
static bool keep_common_scope(const struct pp_rows *rows[PP_SIDES], GError **error)
{
	const struct pp_profile *profiles[] = { rows[PP_BEFORE]->profile, rows[PP_AFTER]->profile };

	OP_EACH(struct pp_series, model, profiles[PP_BEFORE]->series) {
		uint64_t common = OP_SCOPE_BOTH;

		if (!narrow_scope(profiles[PP_BEFORE], model, &common, error) ||
		    !narrow_scope(profiles[PP_AFTER], model, &common, error))
			return false;
		if (!common)
			return op_fail(error, OP_ERROR_USAGE,
				       "one run has only user code, and another only the kernel");
		if (common == OP_SCOPE_BOTH)
			continue;
		for (enum pp_side side = 0; side < PP_SIDES; side++) {
			/*
			 * A wall-time run that cannot see the kernel still has the kernel's time,
			 * under user functions, so leaving rows out would not even the sides.
			 */
			if (op_kind_of(&model->header)->covers_elapsed_time &&
			    has_kernel_scope(profiles[side], model))
				return op_fail(
					error, OP_ERROR_USAGE,
					"only some runs of --wall could see the kernel, so "
					"their functions differ; record all as the same user");
			keep_scope(&rows[side], model, common);
		}
	}
	return true;
}

static bool check_cpus(const struct pp_rows *const rows[PP_SIDES], GError **error)
{
	unsigned before = pp_class_at(rows[PP_BEFORE], 0)->labels & PP_LABEL_CPU;
	unsigned after = pp_class_at(rows[PP_AFTER], 0)->labels & PP_LABEL_CPU;

	if (before != after)
		return op_fail(
			error, OP_ERROR_USAGE,
			"only one profile is split by CPU; add --merge=cpu or --separate=cpu");
	return true;
}

bool pp_make_comparable(const struct pp_rows *rows[PP_SIDES], GError **error)
{
	const struct pp_profile *profiles[] = { rows[PP_BEFORE]->profile, rows[PP_AFTER]->profile };

	note_other_clock(profiles);
	return check_events(profiles, error) && check_folded_units(profiles, error) &&
	       keep_common_scope(rows, error) && check_cpus(rows, error);
}
