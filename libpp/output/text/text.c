#include "libpp/output/text/text.h"

#include <inttypes.h>
#include <math.h>

#include "libop/store/kinds/wall.h"
#include "libop/text.h"
#include "libpp/profile/scripts.h"
#include "libpp/profile/wall/idle.h"
#include "libpp/profile/weights.h"
#include "libpp/view/timeline.h"

#define SMALLEST_PLAIN_PERCENT 0.001

struct pp_percent pp_format_percent(double percent)
{
	struct pp_percent result = { .text = "      0" };

	if (percent >= 99.99995)
		g_snprintf(result.text, sizeof(result.text), "%7.3f", percent);
	else if (percent >= SMALLEST_PLAIN_PERCENT)
		g_snprintf(result.text, sizeof(result.text), "%7.4f", percent);
	else if (percent > 0)
		g_snprintf(result.text, sizeof(result.text), "%7.1e", percent);
	return result;
}

/* How many of the unit of @total make a millisecond, or 0 if it is not shown in milliseconds. */
static double units_in_a_millisecond(struct pp_cost total)
{
	if (!g_str_has_suffix(pp_figure_title(total), " ms"))
		return 0;
	return g_str_equal(total.measure->unit, OP_UNIT_NANOSECONDS) ? 1e6 : 1e3;
}

static struct pp_figure format_fraction(uint64_t millionths)
{
	g_autofree char *text = op_format_millionths(millionths);
	struct pp_figure figure;

	g_strlcpy(figure.text, text, sizeof(figure.text));
	return figure;
}

struct pp_figure pp_format_figure(struct pp_cost cost, struct pp_cost total)
{
	struct pp_figure figure;
	double per_ms = units_in_a_millisecond(total);

	/* The mean, least or greatest of nothing is not 0. */
	if (!pp_cost_adds_up(total) && pp_cost_is_zero(cost))
		g_strlcpy(figure.text, "-", sizeof(figure.text));
	else if (total.measure && g_str_equal(total.measure->unit, OP_UNIT_MILLIONTHS))
		return format_fraction(cost.weight);
	else if (per_ms > 0)
		g_snprintf(figure.text, sizeof(figure.text), "%.3f", (double)cost.weight / per_ms);
	else
		g_snprintf(figure.text, sizeof(figure.text), "%" PRIu64, pp_cost_figure(cost));
	return figure;
}

struct pp_percent pp_format_share(struct pp_cost cost, struct pp_cost total)
{
	double percent = pp_cost_percent(cost, total);
	struct pp_percent share = { .text = "      -" };

	if (!pp_cost_adds_up(total))
		return share;
	/* The exponent is for a whole sample among very many, and not for a sliver of one. */
	if (!cost.adjustment || percent >= SMALLEST_PLAIN_PERCENT)
		return pp_format_percent(percent);
	g_snprintf(share.text, sizeof(share.text), "%7.4f", percent);
	return share;
}

void pp_text_cell(struct pp_text *text, size_t width, const char *content)
{
	g_autofree char *escaped = op_is_plain_ascii(content) ? NULL : op_escape(content, NULL);
	size_t length = escaped ? (size_t)g_utf8_strlen(escaped, -1) : strlen(content);

	for (size_t i = 0; i < text->padding; i++)
		putc_unlocked(' ', text->out);
	fputs_unlocked(escaped ? escaped : content, text->out);
	text->padding = MAX(op_sub_saturating(width, length), 1);
}

void pp_text_column(struct pp_text *text, size_t width, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *raw = g_strdup_vprintf(format, arguments);
	va_end(arguments);

	pp_text_cell(text, width, raw);
}

void pp_text_percent(struct pp_text *text, size_t width, struct pp_cost cost, struct pp_cost total)
{
	if (pp_cost_adds_up(total))
		pp_text_cell(text, width, pp_format_share(cost, total).text);
}

void pp_text_cost(struct pp_text *text, struct pp_cost cost, struct pp_cost total)
{
	pp_text_cell(text, pp_figure_width(total), pp_format_figure(cost, total).text);
	pp_text_percent(text, PP_NUMBER_WIDTH, cost, total);
}

void pp_text_cost_titles(struct pp_text *text, const char *role, struct pp_cost total)
{
	const char *unit = strrchr(pp_figure_title(total), ' ');

	if (!role)
		pp_text_cell(text, pp_figure_width(total), pp_figure_title(total));
	else
		pp_text_column(text, pp_figure_width(total), "%s%s", role, unit ? unit : "");
	if (pp_cost_adds_up(total))
		pp_text_column(text, PP_NUMBER_WIDTH, "%%");
}

bool pp_text_shows_cores(const struct pp_text *text, const struct pp_rows *rows, size_t class)
{
	return text->has_cores && pp_has_cores(rows->profile, pp_class_at(rows, class)->series);
}

static struct pp_figure format_cores(double cores)
{
	struct pp_figure figure = { "<0.001" };

	if (cores <= 0 || cores >= 0.0005)
		g_snprintf(figure.text, sizeof(figure.text), "%.3f", cores);
	return figure;
}

struct pp_figure pp_format_cores(const struct pp_rows *rows, size_t class, struct pp_cost cost)
{
	return format_cores(
		pp_cores(rows->profile, pp_class_at(rows, class)->series, cost.weight, NULL));
}

void pp_text_cores(struct pp_text *text, const struct pp_rows *rows, size_t class,
		   struct pp_cost cost, const char *host)
{
	const struct pp_series *series = pp_class_at(rows, class)->series;

	if (pp_text_shows_cores(text, rows, class))
		pp_text_cell(text, PP_NUMBER_WIDTH,
			     format_cores(pp_cores(rows->profile, series, cost.weight, host)).text);
}

void pp_text_cores_title(struct pp_text *text, const struct pp_rows *rows, size_t class)
{
	if (pp_text_shows_cores(text, rows, class))
		pp_text_cell(text, PP_NUMBER_WIDTH, "cores");
}

char *pp_text_place(const struct pp_text *text, struct pp_source source)
{
	if (!source.file)
		return g_strdup(PP_NO_LOCATION);
	if (!source.line)
		return g_strdup(pp_text_path(text, source.file));
	return g_strdup_printf("%s:%u", pp_text_path(text, source.file), source.line);
}

void pp_text_source(struct pp_text *text, struct pp_source source)
{
	g_autofree char *place = pp_text_place(text, source);

	pp_text_column(text, PP_SOURCE_WIDTH, "%s", place);
}

void pp_text_end_line(struct pp_text *text)
{
	fputc('\n', text->out);
	text->padding = 0;
}

const char *pp_text_path(const struct pp_text *text, const char *path)
{
	return text->long_names ? path : pp_short_path(text->profile, path);
}

static char *describe_rate(const struct pp_series *series)
{
	const struct op_header *header = &series->header;

	if (header->period)
		return g_strdup_printf("%" PRIu64, header->period);
	if (pp_event_count(series))
		return g_strdup_printf("%" PRIu64 " (%" PRIu64
				       " sample%s with varying counts, scaled to this one)",
				       pp_event_count(series), series->rows_read,
				       series->rows_read == 1 ? "" : "s");
	if (!header->frequency)
		return g_strdup("0 (no fixed count was recorded)");
	return g_strdup_printf("0 (it varies, for %" PRIu64 " samples a second)",
			       header->frequency);
}

static void describe_event(struct pp_text *text, const struct pp_series *series, const char *scope,
			   const char *prefix)
{
	const struct op_header *header = &series->header;
	g_autofree char *rate = describe_rate(series);

	pp_text_column(
		text, 0,
		"%sCounted %s events (%s) with a unit mask of 0x%02" PRIx64 " (%s) count %s%s",
		prefix, header->event, header->description ? header->description : "no description",
		header->unit_mask, header->unit_mask_name ? header->unit_mask_name : "No unit mask",
		rate, scope);
	pp_text_end_line(text);
}

/* Writes one line for all measures of the recording that @first is of. */
static void describe_measures(struct pp_text *text, const struct pp_profile *profile,
			      const struct pp_series *first, const char *prefix)
{
	const struct op_header *header = &first->header;
	const struct op_kind_ops *kind = op_kind_of(header);
	g_autofree char *estimate =
		kind->describe_estimate ? kind->describe_estimate(header) : NULL;
	g_autoptr(GString) line = g_string_new(NULL);

	OP_EACH(struct pp_series, series, profile->series) {
		if (series->measure && series->header.kind == header->kind &&
		    series->header.start_time == header->start_time)
			g_string_append_printf(
				line, "%s%s%s", line->len ? ", " : "Measured ",
				series->measure->name,
				g_str_has_suffix(series->measure->title, " ms") ? " in ms" : "");
	}
	g_string_append_printf(line, " (%s)", header->description);
	if (estimate)
		g_string_append_printf(line, ", %s", estimate);
	pp_text_column(text, 0, "%s%s", prefix, line->str);
	pp_text_end_line(text);
}

static void describe_class(FILE *out, const struct pp_class *class, const char *prefix)
{
	if (!class->labels)
		return;
	if (class->labels & PP_LABEL_THREAD)
		fprintf(out, "%sProcesses with a thread ID of %" PRIu64, prefix, class->tid);
	else if (class->labels & PP_LABEL_PROCESS)
		fprintf(out, "%sProcesses with a thread group ID of %" PRIu64, prefix, class->pid);
	else
		fprintf(out, "%sSamples", prefix);
	if (class->labels & PP_LABEL_CPU)
		fprintf(out, " on CPU %" PRId64, (int64_t) class->cpu);
	fputc('\n', out);
}

/* Whether the line on the measures of @last, which may be NULL, has named that of @series too. */
static bool shares_line(const struct pp_series *series, const struct pp_series *last)
{
	return last && last->measure && last->header.start_time == series->header.start_time;
}

void pp_text_describe_events(FILE *out, const struct pp_rows *rows, const char *prefix)
{
	const struct pp_profile *profile = rows->profile;
	const struct pp_series *first = profile->series->pdata[0], *last = NULL;
	const char *model =
		first->header.cpu_model ? first->header.cpu_model : first->header.architecture;
	double megahertz = pp_profile_megahertz(profile);
	g_autofree char *speed = g_strdup_printf(", speed %g MHz (estimated)", megahertz);
	struct pp_text text = { .out = out };

	pp_text_column(&text, 0, "%sCPU: %s%s", prefix, model ? model : "unknown",
		       megahertz > 0 ? speed : "");
	pp_text_end_line(&text);
	for (size_t i = 0; i < rows->class_count; i++) {
		const struct pp_class *class = pp_class_at(rows, i);
		const struct pp_series *series = class->series;

		if (series != last && !series->measure)
			describe_event(&text, series, pp_series_scope(profile, series), prefix);
		else if (series != last && !shares_line(series, last))
			describe_measures(&text, profile, series, prefix);
		describe_class(out, class, prefix);
		last = series;
	}
}

/* Whether @series has whole runs of a command with their paths, and some had several threads. */
static bool is_parallel_command(const struct pp_profile *profile, const struct pp_series *series)
{
	const uint64_t *counters = series->account.counters;

	return series->header.kind == OP_KIND_WALL &&
	       series->header.column_count > OP_WALL_CRITICAL &&
	       op_target_is_launched(series->header.target) &&
	       !profile->request.spec->values[PP_TAG_TIME] && counters[OP_COUNT_WALL_NS] &&
	       counters[OP_COUNT_THREADS] > series->recorded.recordings.count;
}

static void describe_threads(FILE *out, const struct pp_profile *profile, const char *prefix)
{
	const struct pp_series *first = profile->series->pdata[0];
	const uint64_t *counters = first->account.counters;
	g_autofree char *aside = pp_describe_set_aside(profile);
	bool shows_path = false;

	if (aside)
		fprintf(out, "%sSet aside: %s; --measure=wall-time shows all\n", prefix, aside);
	if (!is_parallel_command(profile, first))
		return;
	OP_EACH(struct pp_series, series, profile->series)
		shows_path |= pp_is_critical_time(series);
	fprintf(out, "%sThreads: %" PRIu64 ", of which %.2f were running on average%s\n", prefix,
		counters[OP_COUNT_THREADS],
		(double)counters[OP_COUNT_CPU_NS] / (double)counters[OP_COUNT_WALL_NS],
		shows_path ? "" : "; --measure=critical-time shows what held the end back");
}

void pp_text_describe(FILE *out, const struct pp_rows *rows, const char *prefix)
{
	struct pp_coverage coverage = pp_rows_coverage(rows);

	pp_text_describe_events(out, rows, prefix);
	describe_threads(out, rows->profile, prefix);
	if (!coverage.recorded_ns)
		return;

	uint64_t whole = coverage.span.end - coverage.span.start;
	g_autofree char *span = pp_format_window(coverage.span), *length = pp_format_length(whole),
			*recorded = pp_format_length(coverage.recorded_ns);

	fprintf(out, "%sSpan: %s (%s", prefix, span, length);
	if (coverage.recorded_ns + OP_SECOND < whole && !g_str_equal(length, recorded))
		fprintf(out, ", of which %s recorded", recorded);
	if (isnan(coverage.cores))
		fputs(")\n", out);
	else
		fprintf(out, "), %s cores in use\n", format_cores(coverage.cores).text);
}
