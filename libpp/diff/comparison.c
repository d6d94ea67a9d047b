/*
 * A comparison lines up two selections of rows. The classes of the two sides that have one event,
 * and one CPU if they are split by CPU, become one compared class.
 *
 * The statistics need each cost run by run. All runs of all compared classes are therefore numbered
 * in one sequence, so that a cost is one array. With two events, 2 runs before and 3 after:
 *
 *     0 1       2 3 4     5 6       7 8 9
 *     before    after     before    after
 *     cpu-clock           page-faults
 *
 * A run has its number even if no row of it is selected, and then counts with a cost of zero.
 * When rates are compared, slices of time take the place of runs.
 *
 * The kernel measures the CPU time of a command exactly, and samples of a clock only say where it
 * went. So each run gets a row, [not sampled], for the time that its samples do not cover: a kernel
 * that is hidden or left out, brief processes and lost samples. If they cover more than was
 * measured, they are scaled down. Either way the rows of a run add up to its CPU time.
 */

#include "libpp/diff/comparison.h"

static void clear_class(void *pointer)
{
	struct pp_compared_class *class = pointer;

	for (enum pp_side side = 0; side < PP_SIDES; side++) {
		g_ptr_array_unref(class->logs[side]);
		g_array_unref(class->runs[side]);
	}
}

static int compare_logs(const void *a, const void *b)
{
	return OP_COMPARE((*(struct pp_logged_run *const *)a)->number,
			  (*(struct pp_logged_run *const *)b)->number);
}

/* Returns the struct pp_logged_run of @profile that recorded the event of @model, in order. */
static GPtrArray *list_logs(const struct pp_profile *profile, const struct pp_series *model)
{
	GPtrArray *logs = g_ptr_array_new();

	OP_EACH(struct pp_series, series, profile->series) {
		for (guint i = 0; pp_is_same_event(series, model) && i < series->log.runs->len; i++)
			g_ptr_array_add(logs,
					&g_array_index(series->log.runs, struct pp_logged_run, i));
	}
	g_ptr_array_sort(logs, compare_logs);
	/* One run may have recorded the event twice, as user and as kernel code. */
	for (guint i = logs->len; i-- > 1;) {
		if (!compare_logs(&logs->pdata[i], &logs->pdata[i - 1]))
			g_ptr_array_remove_index(logs, i);
	}
	return logs;
}

/* Returns the slices of all runs that recorded the event of @model. Each is there once. */
static GArray *list_slices(const struct pp_profile *profile, const struct pp_series *model)
{
	GArray *slices = OP_SLOTS_NEW(struct pp_logged_slice);
	OP_SCOPED(op_pairs_clear) struct op_pairs seen = { 0 };

	OP_EACH(struct pp_series, series, profile->series) {
		for (guint i = 0; pp_is_same_event(series, model) && i < series->log.slices->len;
		     i++) {
			struct pp_logged_slice slice =
				g_array_index(series->log.slices, struct pp_logged_slice, i);

			if (op_pairs_intern(&seen, slice.start, slice.run) > slices->len)
				g_array_append_val(slices, slice);
		}
	}
	g_array_sort(slices, op_compare_keys);
	return slices;
}

static bool is_by_rate(const struct pp_comparison *comparison)
{
	return comparison->profiles[PP_BEFORE]->request.slicing.length_ns;
}

/*
 * Returns the recorded time of one slice, from its @count @parts. Time in which several hosts
 * recorded counts once, so that their rates add up.
 */
static double seconds_of(const struct pp_logged_slice *parts, size_t count)
{
	struct pp_window extent = parts->extent;
	bool has_many_hosts = false;
	uint64_t sum = 0;

	for (size_t i = 0; i < count; i++) {
		sum += parts[i].recorded_ns;
		has_many_hosts |= parts[i].host != parts->host;
		extent.start = MIN(extent.start, parts[i].extent.start);
		extent.end = MAX(extent.end, parts[i].extent.end);
	}
	return (double)(has_many_hosts ? MIN(sum, extent.end - extent.start) : sum) / OP_SECOND;
}

/* Numbers the runs or the slices of one @side of @class, after all that have a number. */
static void add_runs(struct pp_comparison *comparison, struct pp_compared_class *class,
		     enum pp_side side)
{
	const struct pp_profile *profile = comparison->profiles[side];
	GArray *runs = class->runs[side] = OP_SLOTS_NEW(uint64_t);

	class->logs[side] = list_logs(profile, class->model->series);
	class->first_run[side] = comparison->run_count;
	if (!is_by_rate(comparison)) {
		OP_EACH(struct pp_logged_run, run, class->logs[side])
			g_array_append_val(runs, run->number);
		comparison->run_count += runs->len;
		return;
	}

	g_autoptr(GArray) slices = list_slices(profile, class->model->series);

	/* Rows need a slice even if their files, being damaged, have no time. */
	if (!slices->len)
		g_array_set_size(slices, 1);
	comparison->seconds =
		g_renew(double, comparison->seconds, comparison->run_count + slices->len);

	const struct pp_logged_slice *all = (const void *)slices->data;

	for (guint first = 0, end = 0; first < slices->len; first = end) {
		while (end < slices->len && all[end].start == all[first].start)
			end++;
		g_array_append_vals(runs, &all[first].start, 1);
		comparison->seconds[comparison->run_count++] = seconds_of(all + first, end - first);
	}
}

static bool lacks_counts(const struct pp_profile *profile, const struct pp_series *model)
{
	OP_EACH(struct pp_series, series, profile->series) {
		if (pp_is_same_event(series, model) && pp_has_imported_amounts(series) &&
		    !pp_series_period(series))
			return true;
	}
	return false;
}

static bool has_fractions(const struct pp_class *class)
{
	return g_str_equal(pp_series_unit(class->series), OP_UNIT_MILLIONTHS);
}

/* Returns the index of the compared class for @model, and adds that class if it is new. */
static size_t intern_class(struct pp_comparison *comparison, const struct pp_class *model)
{
	for (size_t i = 0; i < comparison->classes->len; i++) {
		const struct pp_class **other = &pp_compared_class_at(comparison, i)->model;

		if (!pp_is_same_event((*other)->series, model->series) ||
		    (*other)->cpu != model->cpu)
			continue;
		/* The model gives the unit, which must be the finest. */
		if (has_fractions(model))
			*other = model;
		return i;
	}

	struct pp_compared_class class = { .model = model };

	for (enum pp_side side = 0; side < PP_SIDES; side++) {
		add_runs(comparison, &class, side);
		class.lacks_counts |= lacks_counts(comparison->profiles[side], model->series);
	}
	if (comparison->heir)
		class.shared_run = comparison->run_count++;
	return g_array_append_val(comparison->classes, class)->len - 1;
}

/* Whether @profile has only a part of what its runs did. */
static bool is_part(const struct pp_profile *profile)
{
	static const enum op_counter omissions[] = { OP_COUNT_FILTERED, OP_COUNT_PAUSED,
						     OP_COUNT_PAUSED_NS, OP_COUNT_CUT_FILES };

	for (enum pp_tag tag = PP_TAG_IMAGE; tag < PP_TAGS; tag++) {
		bool chooses_event =
			tag == PP_TAG_EVENT || tag == PP_TAG_COUNT || tag == PP_TAG_UNIT_MASK;

		if (profile->request.spec->values[tag] && !chooses_event)
			return true;
	}
	OP_EACH(struct pp_series, series, profile->series) {
		for (size_t i = 0; i < G_N_ELEMENTS(omissions); i++) {
			if (series->account.counters[omissions[i]])
				return true;
		}
	}
	return profile->request.exclude_dependent;
}

static bool is_of_commands(const struct pp_profile *profile)
{
	OP_EACH(struct pp_series, series, profile->series) {
		for (guint i = 0; i < series->log.runs->len; i++) {
			const struct pp_logged_run *run =
				&g_array_index(series->log.runs, struct pp_logged_run, i);

			if (!run->is_command || !run->counters[OP_COUNT_CPU_NS])
				return false;
		}
	}
	return !profile->request.slicing.length_ns;
}

/* Whether there are several pairs of runs, and both runs of each began before the next pair. */
static bool took_turns(const struct pp_compared_class *class)
{
	uint64_t latest = 0;

	if (class->logs[PP_BEFORE]->len != class->logs[PP_AFTER]->len)
		return false;
	for (guint i = 0; i < class->logs[PP_AFTER]->len; i++) {
		const struct pp_logged_run *a = class->logs[PP_BEFORE]->pdata[i],
					   *b = class->logs[PP_AFTER]->pdata[i];

		if (a->start == b->start || MIN(a->start, b->start) <= latest)
			return false;
		latest = MAX(a->start, b->start);
	}
	return class->logs[PP_AFTER]->len > 1;
}

static void sum_runs(struct pp_comparison *comparison)
{
	comparison->weights = g_new0(double, comparison->run_count);
	comparison->scales = g_new(double, comparison->run_count);
	for (size_t run = 0; run < comparison->run_count; run++)
		comparison->scales[run] = 1;
	for (enum pp_side side = 0; side < PP_SIDES; side++) {
		PP_EACH_ROW(row, comparison->sampled[side]) {
			struct pp_compared_class *class = pp_compared_class_at(
				comparison, comparison->class_of[side][row->class_index]);
			size_t run = pp_comparison_run(comparison, side, row);

			if (class->lacks_counts && has_fractions(class->model) &&
			    !has_fractions(
				    pp_class_at(comparison->sampled[side], row->class_index)))
				comparison->scales[run] = OP_MILLIONTHS;
			pp_cost_add(&class->totals[side], row->cost);
			comparison->weights[run] +=
				(double)row->cost.weight * comparison->scales[run];
		}
	}
}

/* Makes each run of the class @index of @rows, which are of @side, add up to its CPU time. */
static void fit_to_cpu_time(struct pp_comparison *comparison, enum pp_side side,
			    struct pp_rows *rows, uint32_t index)
{
	const struct pp_compared_class *class =
		pp_compared_class_at(comparison, comparison->class_of[side][index]);
	const struct pp_profile *profile = rows->profile;
	struct pp_row row = { .stack = profile->unsampled_stack, .class_index = index };
	size_t at = class->first_run[side];

	g_ptr_array_find(profile->series, pp_class_at(rows, index)->series, &row.series_index);
	OP_EACH(struct pp_logged_run, run, class->logs[side]) {
		double measured = (double)run->counters[OP_COUNT_CPU_NS];

		row.context = run->unsampled_context;
		row.application = op_context_at(profile->tables, row.context)->application;
		row.cost.weight = (uint64_t)CLAMP(measured - comparison->weights[at], 0, 0x1p63);
		if (row.cost.weight)
			pp_rows_add(rows, &row);
		else if (measured < comparison->weights[at])
			comparison->scales[at] = measured / comparison->weights[at];
		comparison->weights[at++] = measured;
	}
}

static const struct pp_rows *complete_rows(struct pp_comparison *comparison, enum pp_side side)
{
	const struct pp_rows *sampled = comparison->sampled[side];
	struct pp_rows *rows =
		pp_rows_new(sampled->profile, sampled->classes, sampled->class_count);

	PP_EACH_ROW(row, sampled)
		pp_rows_add(rows, row);
	/* Two classes of a side can be one compared class. The second finds nothing left to do. */
	for (uint32_t i = 0; i < rows->class_count; i++) {
		if (pp_compared_class_at(comparison, comparison->class_of[side][i])->is_measured)
			fit_to_cpu_time(comparison, side, rows, i);
	}
	return rows;
}

/* Sets what the logs of the runs tell about the comparison and its classes. */
static void read_logs(struct pp_comparison *comparison)
{
	comparison->is_of_commands = true;
	for (enum pp_side side = 0; side < PP_SIDES; side++) {
		comparison->is_narrowed |= is_part(comparison->profiles[side]);
		comparison->is_of_commands &= is_of_commands(comparison->profiles[side]);
	}
	comparison->is_interleaved |=
		comparison->is_of_commands && took_turns(pp_compared_class_at(comparison, 0));
	for (size_t i = 0; i < comparison->classes->len; i++) {
		struct pp_compared_class *class = pp_compared_class_at(comparison, i);

		/* A side without a sample of the event has no class to put its CPU time in. */
		class->is_measured =
			class->totals[PP_BEFORE].count && class->totals[PP_AFTER].count &&
			comparison->is_of_commands && !comparison->is_narrowed &&
			pp_is_clock(class->model->series) && !(class->model->labels & PP_LABEL_CPU);
	}
}

static struct pp_comparison *compare(const struct pp_rows *const rows[PP_SIDES],
				     const struct pp_comparison_options *options)
{
	struct pp_comparison *comparison = g_new(struct pp_comparison, 1);

	*comparison = (struct pp_comparison){
		.profiles = { rows[PP_BEFORE]->profile, rows[PP_AFTER]->profile },
		.sampled = { pp_rows_ref(rows[PP_BEFORE]), pp_rows_ref(rows[PP_AFTER]) },
		.classes = OP_SLOTS_NEW(struct pp_compared_class),
		.heir = options->heir,
		.is_interleaved = options->is_interleaved,
		.is_narrowed = options->is_narrowed,
	};
	g_array_set_clear_func(comparison->classes, clear_class);
	for (enum pp_side side = 0; side < PP_SIDES; side++) {
		comparison->class_of[side] = g_new0(size_t, rows[side]->class_count);
		for (size_t i = 0; i < rows[side]->class_count; i++)
			comparison->class_of[side][i] =
				intern_class(comparison, pp_class_at(rows[side], i));
	}
	sum_runs(comparison);
	if (!options->is_by_share)
		read_logs(comparison);
	for (enum pp_side side = 0; side < PP_SIDES; side++) {
		const struct pp_rows *complete = complete_rows(comparison, side);

		comparison->calls[side] = pp_calls_new(complete, &options->calls);
		pp_rows_unref(complete);
	}
	comparison->matcher = pp_matcher_new(comparison->calls);
	return comparison;
}

struct pp_comparison *pp_comparison_new(const struct pp_rows *before, const struct pp_rows *after,
					const struct pp_comparison_options *options, GError **error)
{
	const struct pp_rows *rows[] = { pp_rows_ref(before), pp_rows_ref(after) };
	struct pp_comparison *comparison = NULL;

	if (pp_make_comparable(rows, error))
		comparison = compare(rows, options);
	for (enum pp_side side = 0; side < PP_SIDES; side++)
		pp_rows_unref(rows[side]);
	return comparison;
}

void pp_comparison_free(struct pp_comparison *comparison)
{
	pp_matcher_free(comparison->matcher);
	for (enum pp_side side = 0; side < PP_SIDES; side++) {
		pp_calls_free(comparison->calls[side]);
		pp_rows_unref(comparison->sampled[side]);
		g_free(comparison->class_of[side]);
	}
	g_array_unref(comparison->classes);
	g_free(comparison->scales);
	g_free(comparison->weights);
	g_free(comparison->seconds);
	g_free(comparison);
}

double pp_recorded_seconds(const struct pp_comparison *comparison, size_t class, enum pp_side side)
{
	const struct pp_compared_class *compared = pp_compared_class_at(comparison, class);
	double sum = 0;

	for (guint i = 0; i < compared->runs[side]->len; i++)
		sum += comparison->seconds[compared->first_run[side] + i];
	return sum;
}

size_t pp_comparison_run(const struct pp_comparison *comparison, enum pp_side side,
			 const struct pp_row *row)
{
	const struct pp_compared_class *class =
		pp_compared_class_at(comparison, comparison->class_of[side][row->class_index]);
	uint64_t run = op_context_at(comparison->profiles[side]->tables, row->context)->run;
	uint64_t key = is_by_rate(comparison) ? row->time : run;
	const GArray *runs = class->runs[side];

	/* A row can lie just outside the recorded time, and then counts for a slice next to it. */
	return class->first_run[side] +
	       MAX(op_upper_bound(runs->data, runs->len, sizeof(key), key), 1) - 1;
}
