/*
 * A timeline has a line for each of a few dozen slices. The mean of a slice hides what an incident
 * looks like: four more cores for ten seconds add 0.04 to a quarter of an hour. So the rows come in
 * much shorter steps, and each long slice also tells of its busiest step, the peak, and of the
 * service that was furthest above its own mean then.
 *
 * For example, twelve hours are 48 slices of 15 minutes, each summed from 90 steps of 10 s.
 *
 * A timeline shows one quantity. That is CPU time if the profile has it, from all series that
 * sampled it, so that a daemon which changed its rate or its event still has one history.
 *
 * A level has no rate. Each slice and step has the level at its end, which stands in for one.
 */
#include "libpp/view/timeline.h"

#include <math.h>

#define MOST_SLICES 64
#define SHORTEST_SLICE_WITH_PEAK (30 * OP_SECOND)
/* A peak is put down to a service only if it is so many times the mean. */
#define NOTABLE_PEAK 1.2
/* Where wall time was spent is known to about two buckets. */
#define TOLERANCE_NS (3 * OP_BUCKET_NS)

struct step {
	uint64_t weight;
	GArray *services; /* struct pp_service_weight, or NULL. */
};

/* Returns the series of the first class that has CPU time, or else of the very first. */
static const struct pp_series *main_series(const struct pp_rows *rows)
{
	for (size_t i = 0; i < rows->class_count; i++) {
		if (pp_is_clock(pp_class_at(rows, i)->series))
			return pp_class_at(rows, i)->series;
	}
	return pp_class_at(rows, 0)->series;
}

/* Whether the costs of @series add to those of @main. One recording may sample the same twice. */
static bool adds_to(const struct pp_profile *profile, const struct pp_series *series,
		    const struct pp_series *main)
{
	OP_EACH(struct pp_series, other, profile->series) {
		if (other == series)
			break;
		if (series != main && pp_is_same_quantity(other, series) &&
		    other->header.start_time == series->header.start_time &&
		    other->header.scope & series->header.scope & OP_SCOPE_BOTH)
			return false;
	}
	return pp_is_same_quantity(series, main);
}

/* Returns for each class of @rows whether its costs add to those of @main. */
static bool *choose_classes(const struct pp_rows *rows, const struct pp_series *main)
{
	bool *is_shown = g_new(bool, rows->class_count);

	for (size_t i = 0; i < rows->class_count; i++)
		is_shown[i] = adds_to(rows->profile, pp_class_at(rows, i)->series, main);
	return is_shown;
}

struct pp_coverage pp_rows_coverage(const struct pp_rows *rows)
{
	const struct pp_profile *profile = rows->profile;
	struct pp_coverage coverage = { .span.start = UINT64_MAX, .cores = NAN };

	if (!rows->class_count || !profile->selection->is_by_clock)
		return coverage;

	const struct pp_series *main = main_series(rows);
	g_autofree bool *is_shown = choose_classes(rows, main);
	uint64_t weight = 0;

	OP_EACH(struct pp_series, series, profile->series) {
		if (!pp_is_same_quantity(series, main))
			continue;
		coverage.span.start = MIN(coverage.span.start, series->recorded.span.start);
		coverage.span.end = MAX(coverage.span.end, series->recorded.span.end);
	}
	PP_EACH_ROW(row, rows) {
		if (is_shown[row->class_index])
			weight += row->cost.weight;
	}
	coverage.recorded_ns = main->recorded_ns;
	if (pp_is_clock(main) && main->recorded_ns)
		coverage.cores = (double)weight / (double)main->recorded_ns;
	return coverage;
}

bool pp_timeline_is_of_time(const struct pp_timeline *timeline)
{
	return g_str_equal(pp_series_unit(timeline->series), OP_UNIT_NANOSECONDS);
}

double pp_timeline_rate(const struct pp_timeline *timeline, uint64_t weight, uint64_t recorded_ns)
{
	double scale = pp_timeline_is_of_time(timeline) ? 1 : (double)OP_SECOND;

	if (op_is_level(timeline->series->measure))
		return (double)weight;
	return recorded_ns ? (double)weight * scale / (double)recorded_ns : NAN;
}

static void clear_step(void *step)
{
	g_clear_pointer(&((struct step *)step)->services, g_array_unref);
}

static void clear_slice(void *slice)
{
	g_array_unref(((struct pp_slice *)slice)->services);
}

/* Returns the weight of the service @name among @services, to which it is added if it is new. */
static uint64_t *weight_of(GArray *services, const char *name)
{
	guint i = 0;

	while (i < services->len &&
	       g_array_index(services, struct pp_service_weight, i).name != name)
		i++;

	struct pp_service_weight *service = &OP_SLOT(services, struct pp_service_weight, i);

	service->name = name;
	return &service->weight;
}

static int compare_services(const void *left, const void *right)
{
	const struct pp_service_weight *a = left, *b = right;

	return a->weight != b->weight ? OP_COMPARE(b->weight, a->weight)
				      : g_strcmp0(a->name, b->name);
}

/* Only a damaged file has a time outside the slices. */
static struct pp_slice *slice_at(const struct pp_timeline *timeline, uint64_t time)
{
	uint64_t index = MIN(pp_slice_index(timeline->slicing, time), timeline->slices->len - 1);

	return &g_array_index(timeline->slices, struct pp_slice, index);
}

static void add_slices(struct pp_timeline *timeline, const GArray *stretches)
{
	const struct pp_selection *selection = timeline->rows->profile->selection;
	struct pp_window range = pp_selected_time(selection);
	struct pp_slicing slicing = timeline->slicing;
	uint64_t count = pp_count_slices(slicing, selection);

	for (uint64_t i = 0; i < count; i++) {
		uint64_t start = slicing.origin + i * slicing.length_ns,
			 end = start + slicing.length_ns;
		uint64_t selected = op_sub_saturating(MIN(end, range.end), MAX(start, range.start));
		struct pp_slice slice = {
			.time = { start, end },
			.recorded_ns = pp_time_within(stretches, (struct pp_window){ start, end }),
			.services = OP_SLOTS_NEW(struct pp_service_weight),
			.peak = NAN,
		};

		slice.is_partial = slice.recorded_ns + MAX(TOLERANCE_NS, selected / 100) < selected;
		g_array_append_val(timeline->slices, slice);
	}
}

static void add_rows(struct pp_timeline *timeline, GArray *steps)
{
	const struct pp_rows *rows = timeline->rows;
	const struct pp_profile *profile = rows->profile;
	g_autofree bool *is_shown = choose_classes(rows, timeline->series);

	for (size_t i = 0; i < rows->class_count; i++) {
		const struct pp_series *series = pp_class_at(rows, i)->series;

		if (!is_shown[i])
			op_note(profile->notes, OP_NOTE_ROWS_HIDDEN,
				"this shows %s alone, and leaves out %s",
				pp_series_name(timeline->series), pp_series_name(series));
	}
	PP_EACH_ROW(row, rows) {
		if (!is_shown[row->class_index])
			continue;

		const char *service = op_context_at(profile->tables, row->context)->service;
		uint64_t index = pp_slice_index(profile->request.slicing, row->time);
		struct step *step = &OP_SLOT(steps, struct step, MIN(index, PP_MOST_STEPS));
		struct pp_slice *slice = slice_at(timeline, row->time);

		if (!step->services)
			step->services = OP_SLOTS_NEW(struct pp_service_weight);
		step->weight += row->cost.weight;
		*weight_of(step->services, service) += row->cost.weight;
		*weight_of(slice->services, service) += row->cost.weight;
		pp_cost_add(&slice->cost, row->cost);
	}
}

/* Adds @changes to @sums, and then gives @changes the levels that are above 0. Returns their total.
 */
static uint64_t accumulate(GArray *sums, GArray *changes)
{
	uint64_t total = 0;

	for (guint i = 0; i < changes->len; i++) {
		struct pp_service_weight change =
			g_array_index(changes, struct pp_service_weight, i);

		*weight_of(sums, change.name) += change.weight;
	}
	g_array_set_size(changes, 0);
	for (guint i = 0; i < sums->len; i++) {
		struct pp_service_weight sum = g_array_index(sums, struct pp_service_weight, i);

		if (pp_level(sum.weight))
			g_array_append_val(changes, sum);
		total += pp_level(sum.weight);
	}
	return total;
}

static void turn_changes_into_levels(struct pp_timeline *timeline, GArray *steps)
{
	const struct pp_profile *profile = timeline->rows->profile;
	uint64_t count =
		MIN(pp_count_slices(profile->request.slicing, profile->selection), PP_MOST_STEPS);
	g_autoptr(GArray) sums = OP_SLOTS_NEW(struct pp_service_weight);

	for (guint i = 0; i < timeline->slices->len; i++) {
		struct pp_slice *slice = &g_array_index(timeline->slices, struct pp_slice, i);

		slice->cost.weight = accumulate(sums, slice->services);
		slice->cost.measure = timeline->series->measure;
	}
	g_array_set_size(sums, 0);
	for (guint i = 0; i < MAX(count, steps->len); i++) {
		struct step *step = &OP_SLOT(steps, struct step, i);

		if (!step->services)
			step->services = OP_SLOTS_NEW(struct pp_service_weight);
		step->weight = accumulate(sums, step->services);
	}
}

static void add_missed(struct pp_timeline *timeline)
{
	const struct pp_profile *profile = timeline->rows->profile;
	struct pp_slicing steps = profile->request.slicing;

	OP_EACH(struct pp_series, series, profile->series) {
		const GArray *missed = series->recorded.missed;

		if (!adds_to(profile, series, timeline->series))
			continue;
		for (guint i = 0; i < missed->len; i++)
			slice_at(timeline, steps.origin + i * steps.length_ns)->missed +=
				g_array_index(missed, uint64_t, i);
	}
}

/* Returns the service that was furthest above its mean in @slice during @step. */
static const char *who_rose(const struct pp_slice *slice, const struct step *step,
			    uint64_t recorded_ns)
{
	double share = (double)recorded_ns / (double)slice->recorded_ns, most = 0;
	const char *name = NULL;

	for (guint i = 0; i < step->services->len; i++) {
		struct pp_service_weight own =
			g_array_index(step->services, struct pp_service_weight, i);
		double rise =
			(double)own.weight - share * (double)*weight_of(slice->services, own.name);

		if (rise > most) {
			most = rise;
			name = own.name;
		}
	}
	return name;
}

static void find_peaks(struct pp_timeline *timeline, const GArray *steps, const GArray *stretches)
{
	struct pp_slicing slicing = timeline->rows->profile->request.slicing;

	for (guint i = 0; i < steps->len; i++) {
		const struct step *step = &g_array_index(steps, struct step, i);
		uint64_t start = slicing.origin + i * slicing.length_ns;
		uint64_t recorded_ns = pp_time_within(
			stretches, (struct pp_window){ start, start + slicing.length_ns });
		struct pp_slice *slice = slice_at(timeline, start);
		double rate = pp_timeline_rate(timeline, step->weight, recorded_ns);
		double mean = pp_timeline_rate(timeline, slice->cost.weight, slice->recorded_ns);

		/* The rate of a sliver would be mostly chance. */
		if (!step->weight || recorded_ns < slicing.length_ns / 2 || rate <= slice->peak)
			continue;
		slice->peak = rate;
		slice->peak_time = start;
		if (op_is_level(timeline->series->measure))
			recorded_ns = slice->recorded_ns;
		slice->peak_service =
			rate > NOTABLE_PEAK * mean ? who_rose(slice, step, recorded_ns) : NULL;
	}
}

/* A recording's last count of wall time can lie just past the end of a slice. */
static void drop_empty_end(struct pp_timeline *timeline)
{
	const struct pp_slice *last = slice_at(timeline, UINT64_MAX);

	if (timeline->slices->len > 1 && !last->is_partial && !last->missed &&
	    last->recorded_ns < OP_BUCKET_NS && pp_cost_is_zero(last->cost))
		g_array_set_size(timeline->slices, timeline->slices->len - 1);
}

struct pp_timeline *pp_timeline_new(const struct pp_rows *rows, GError **error)
{
	const struct pp_profile *profile = rows->profile;
	const struct pp_series *series = main_series(rows);

	if (!series->recorded_ns) {
		op_fail(error, OP_ERROR_NO_SAMPLES, "%s does not say when it was recording",
			profile->selection->title);
		return NULL;
	}

	struct pp_timeline *timeline = g_new(struct pp_timeline, 1);
	g_autoptr(GArray) stretches = pp_recorded_stretches(profile, series),
			  steps = OP_SLOTS_NEW(struct step);
	uint64_t step_ns = profile->request.slicing.length_ns;

	*timeline = (struct pp_timeline){
		.rows = rows,
		.series = series,
		.slicing = pp_round_slicing(profile->selection, step_ns, MOST_SLICES),
		.slices = OP_SLOTS_NEW(struct pp_slice),
	};
	g_array_set_clear_func(steps, clear_step);
	g_array_set_clear_func(timeline->slices, clear_slice);
	add_slices(timeline, stretches);
	add_rows(timeline, steps);
	add_missed(timeline);
	drop_empty_end(timeline);
	if (op_is_level(series->measure))
		turn_changes_into_levels(timeline, steps);
	if (timeline->slicing.length_ns > step_ns &&
	    timeline->slicing.length_ns >= SHORTEST_SLICE_WITH_PEAK) {
		timeline->step_ns = step_ns;
		find_peaks(timeline, steps, stretches);
	}
	for (guint i = 0; i < timeline->slices->len; i++)
		g_array_sort(g_array_index(timeline->slices, struct pp_slice, i).services,
			     compare_services);
	return timeline;
}

void pp_timeline_free(struct pp_timeline *timeline)
{
	g_array_unref(timeline->slices);
	g_free(timeline);
}
