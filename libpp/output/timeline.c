#include "libpp/output/timeline.h"

#include <inttypes.h>
#include <math.h>

#define BAR_WIDTH 20
#define TIME_WIDTH 10
#define RATE_WIDTH 8
#define COUNT_RATE_WIDTH 12
#define LISTED_SERVICES 3
#define MINUTE (60 * OP_SECOND)

struct table {
	struct pp_text *text;
	const struct pp_timeline *timeline;
	const struct pp_selection *selection;
	double highest; /* The rate that fills a bar. */
	size_t rate_width;
	size_t service_width; /* For the service of a peak, or 0 if no peak has one. */
};

static const struct pp_slice *slice_of(const struct pp_timeline *timeline, guint index)
{
	return &g_array_index(timeline->slices, struct pp_slice, index);
}

static double mean_of(const struct pp_timeline *timeline, const struct pp_slice *slice)
{
	return pp_timeline_rate(timeline, slice->cost.weight, slice->recorded_ns);
}

static const char *name_of(const char *service)
{
	return service ? service : "(unknown)";
}

static bool is_level(const struct pp_timeline *timeline)
{
	return op_is_level(timeline->series->measure);
}

static const char *rate_title(const struct pp_timeline *timeline)
{
	if (is_level(timeline))
		return "level";
	if (pp_is_clock(timeline->series))
		return "cores";
	return pp_timeline_is_of_time(timeline) ? "threads" : "per second";
}

/* A slice that is not partial can have no time either, if it is shorter than that is known to. */
static bool is_unrecorded(const struct pp_slice *slice)
{
	return slice->recorded_ns < OP_BUCKET_NS / 2 && pp_cost_is_zero(slice->cost);
}

/* Returns @time, which is a multiple of @length, in a form that "time:" takes. */
static char *format_time(const struct table *table, uint64_t time, uint64_t length)
{
	if (!table->selection->is_by_clock)
		return g_strdup_printf("%.10gs",
				       (double)(time - table->selection->span.start) / OP_SECOND);
	if (!(length % OP_SECOND))
		return pp_format_clock(time, length % MINUTE ? "%T" : "%R");

	g_autofree char *second = pp_format_clock(time - time % OP_SECOND, "%T");

	return g_strdup_printf("%s.%d", second, (int)(time % OP_SECOND / OP_BUCKET_NS));
}

static struct pp_figure format_rate(const struct table *table, double rate)
{
	struct pp_figure figure = { "-" };

	if (!isnan(rate))
		g_snprintf(figure.text, sizeof(figure.text), "%.*f",
			   pp_timeline_is_of_time(table->timeline)
				   ? 3
				   : rate < 100 && !is_level(table->timeline),
			   rate);
	return figure;
}

static void write_titles(const struct table *table)
{
	const struct pp_timeline *timeline = table->timeline;
	struct pp_text *text = table->text;
	struct pp_cost total = { .measure = timeline->series->measure };
	g_autofree char *length = pp_format_length(timeline->slicing.length_ns),
			*step = pp_format_length(timeline->step_ns);

	pp_text_describe(text->out, timeline->rows, "");
	if (is_level(timeline))
		fprintf(text->out, "Slices of %s, with the level at their end%s\n", length,
			timeline->step_ns ? " (#) and their highest (-)" : "");
	else if (timeline->step_ns)
		fprintf(text->out, "Slices of %s, with their mean (#) and their busiest %s (-)\n",
			length, step);
	else
		fprintf(text->out, "Slices of %s\n", length);
	pp_text_cell(text, TIME_WIDTH + 1, "time");
	pp_text_cell(text, pp_figure_width(total), pp_figure_title(total));
	if (!is_level(timeline))
		pp_text_cell(text, table->rate_width, rate_title(timeline));
	pp_text_cell(text, BAR_WIDTH + 1, "");
	if (timeline->step_ns)
		pp_text_cell(text, table->rate_width, "peak");
	if (table->service_width) {
		pp_text_cell(text, TIME_WIDTH, "at");
		pp_text_cell(text, table->service_width, "due to");
	}
	pp_text_cell(text, 0, "services");
	pp_text_end_line(text);
}

static size_t bar_length(const struct table *table, double rate)
{
	return rate > 0 ? (size_t)CLAMP(BAR_WIDTH * rate / table->highest + 0.5, 1, BAR_WIDTH) : 0;
}

static void write_bar(const struct table *table, const struct pp_slice *slice)
{
	char bar[BAR_WIDTH + 1] = "";

	memset(bar, '-', bar_length(table, slice->peak));
	memset(bar, '#', bar_length(table, mean_of(table->timeline, slice)));
	pp_text_cell(table->text, BAR_WIDTH + 1, bar);
}

static void write_services(const struct table *table, const struct pp_slice *slice)
{
	guint count = MIN(slice->services->len, LISTED_SERVICES);

	for (guint i = 0; i < count; i++) {
		struct pp_service_weight service =
			g_array_index(slice->services, struct pp_service_weight, i);
		double rate = pp_timeline_rate(table->timeline, service.weight, slice->recorded_ns);

		pp_text_column(table->text, 0, "%s %s%s", name_of(service.name),
			       format_rate(table, rate).text, i + 1 < count ? "," : "");
	}
}

static void write_figures(const struct table *table, const struct pp_slice *slice)
{
	const struct pp_timeline *timeline = table->timeline;
	struct pp_text *text = table->text;
	struct pp_cost total = { .measure = timeline->series->measure };
	g_autofree char *recorded = pp_format_length(slice->recorded_ns);
	g_autofree char *peak_time =
		slice->peak_service ? format_time(table, slice->peak_time, timeline->step_ns)
				    : NULL;
	/* A slice that lost all its samples was not idle. */
	double mean = slice->missed && !slice->cost.weight ? NAN : mean_of(timeline, slice);

	pp_text_cell(text, pp_figure_width(total), pp_format_figure(slice->cost, total).text);
	if (!is_level(timeline))
		pp_text_cell(text, table->rate_width, format_rate(table, mean).text);
	write_bar(table, slice);
	if (timeline->step_ns)
		pp_text_cell(text, table->rate_width, format_rate(table, slice->peak).text);
	if (table->service_width) {
		pp_text_cell(text, TIME_WIDTH, peak_time ? peak_time : "");
		pp_text_cell(text, table->service_width, peak_time ? slice->peak_service : "");
	}
	write_services(table, slice);
	if (slice->is_partial)
		pp_text_column(text, 0, "(only %s recorded)", recorded);
	if (slice->missed)
		pp_text_column(text, 0, "(%" PRIu64 " sample%s not stored)", slice->missed,
			       slice->missed == 1 ? "" : "s");
}

/* Writes one line for the unrecorded slices from @first on, and returns the last of them. */
static guint write_gap(const struct table *table, guint first)
{
	const struct pp_timeline *timeline = table->timeline;
	guint last = first;

	while (last + 1 < timeline->slices->len && is_unrecorded(slice_of(timeline, last + 1)))
		last++;

	g_autofree char *length =
		pp_format_length((last - first + UINT64_C(1)) * timeline->slicing.length_ns);

	pp_text_column(table->text, 0, "not recorded for %s", length);
	return last;
}

static void measure(struct table *table)
{
	for (guint i = 0; i < table->timeline->slices->len; i++) {
		const struct pp_slice *slice = slice_of(table->timeline, i);

		table->highest =
			fmax(table->highest, fmax(slice->peak, mean_of(table->timeline, slice)));
		if (slice->peak_service)
			table->service_width =
				MAX(table->service_width, CLAMP(strlen(slice->peak_service) + 2,
								RATE_WIDTH, PP_NAME_WIDTH));
	}
}

void pp_write_timeline(struct pp_text *text, const struct pp_timeline *timeline)
{
	struct table table = {
		.text = text,
		.timeline = timeline,
		.selection = timeline->rows->profile->selection,
		.rate_width = pp_timeline_is_of_time(timeline) ? RATE_WIDTH : COUNT_RATE_WIDTH,
	};
	g_autofree char *day = NULL;

	measure(&table);
	if (!text->no_header)
		write_titles(&table);
	for (guint i = 0; i < timeline->slices->len; i++) {
		const struct pp_slice *slice = slice_of(timeline, i);
		uint64_t start = slice->time.start;
		g_autofree char *time = format_time(&table, start, timeline->slicing.length_ns);
		char *own_day = pp_format_clock(start - start % OP_SECOND, "%F %Z");

		/* A line names the date and the zone wherever either changes. */
		if (table.selection->is_by_clock && g_strcmp0(day, own_day) != 0)
			fprintf(text->out, "%s\n", own_day);
		g_free(day);
		day = own_day;
		pp_text_cell(text, TIME_WIDTH + 1, time);
		if (is_unrecorded(slice))
			i = write_gap(&table, i);
		else
			write_figures(&table, slice);
		pp_text_end_line(text);
	}
}

static void add_peak(json_object *object, const struct pp_slice *slice)
{
	if (isnan(slice->peak))
		return;

	json_object *peak = pp_json_object(object, "peak");

	pp_json_time(peak, "start", slice->peak_time);
	pp_json_real(peak, "rate", slice->peak);
	pp_json_text(peak, "service", slice->peak_service);
}

static void add_slice(json_object *object, const struct pp_timeline *timeline,
		      const struct pp_slice *slice)
{
	uint64_t start = slice->time.start;
	g_autofree char *local = pp_format_clock(start - start % OP_SECOND, "%FT%T%:z");
	bool is_unknown = is_unrecorded(slice) || (slice->missed && !slice->cost.weight);

	pp_json_time(object, "start", start);
	pp_json_text(object, "local_time", local);
	pp_json_number(object, "recorded_ns", slice->recorded_ns);
	pp_json_number(object, "samples", slice->cost.count);
	pp_json_number(object, "missed_samples", slice->missed);
	pp_json_number(object, "weight", slice->cost.weight);
	pp_json_real(object, "rate", is_unknown ? NAN : mean_of(timeline, slice));
	add_peak(object, slice);

	json_object *services = pp_json_array(object, "services");

	for (guint i = 0; i < slice->services->len; i++) {
		struct pp_service_weight each =
			g_array_index(slice->services, struct pp_service_weight, i);
		json_object *service = pp_json_append(services);

		pp_json_text(service, "name", each.name);
		pp_json_number(service, "weight", each.weight);
		pp_json_real(service, "rate",
			     pp_timeline_rate(timeline, each.weight, slice->recorded_ns));
	}
}

void pp_json_timeline(json_object *document, const struct pp_timeline *timeline)
{
	guint event = 0;

	g_ptr_array_find(timeline->rows->profile->series, timeline->series, &event);
	pp_json_number(document, "event", event);
	pp_json_text(document, "rate_unit", rate_title(timeline));
	pp_json_number(document, "slice_ns", timeline->slicing.length_ns);
	pp_json_number(document, "peak_ns", timeline->step_ns);

	json_object *slices = pp_json_array(document, "slices");

	for (guint i = 0; i < timeline->slices->len; i++)
		add_slice(pp_json_append(slices), timeline, slice_of(timeline, i));
}
