#include "libpp/output/diff/prose.h"

#include <math.h>

#include "libop/text.h"
#include "libpp/diff/rates.h"

#define MEBIBYTE (1024.0 * 1024)

struct pp_scale pp_scale_of_class(const struct pp_comparison *comparison, size_t class)
{
	const struct pp_series *series = pp_compared_class_at(comparison, class)->model->series;
	const char *unit = pp_series_unit(series);
	bool is_time = g_str_equal(unit, OP_UNIT_NANOSECONDS);
	/* Bytes and counts are not slow, and a higher rate may just be more work. */
	struct pp_scale scale = { .is_speed =
					  (!series->measure || is_time) && !comparison->seconds };

	if (is_time && comparison->seconds && pp_stands_for_cpu_time(series))
		scale.unit = PP_IN_CORES;
	else if (is_time)
		scale.unit = PP_IN_NANOSECONDS;
	else if (g_str_equal(unit, OP_UNIT_MICROSECONDS))
		scale.unit = PP_IN_MICROSECONDS;
	else if (g_str_equal(unit, OP_UNIT_BYTES))
		scale.unit = PP_IN_BYTES;
	else if (g_str_equal(unit, OP_UNIT_MILLIONTHS))
		scale.unit = PP_IN_MILLIONTHS;
	return scale;
}

struct pp_scale pp_scale_of_total(const struct pp_total *total)
{
	return (struct pp_scale){ .unit = total->is_bytes ? PP_IN_MEBIBYTES : PP_IN_NANOSECONDS,
				  .is_speed = !total->is_bytes };
}

const char *pp_verdict_word(struct pp_scale scale, enum pp_verdict verdict)
{
	if (!scale.is_speed && verdict == PP_SLOWER)
		return "more";
	if (!scale.is_speed && verdict == PP_FASTER)
		return "less";
	return pp_verdict_names[verdict];
}

static char *format_size(struct pp_scale scale, double size)
{
	switch (scale.unit) {
	case PP_IN_MILLIONTHS:
		return op_format_millionths((uint64_t)MIN(size + 0.5, 0x1p63));
	case PP_IN_BYTES:
		if (size < MEBIBYTE)
			return g_strdup_printf("%.0f B", size);
		G_GNUC_FALLTHROUGH;
	case PP_IN_MEBIBYTES:
		return g_strdup_printf("%.*f MiB", size < 100 * MEBIBYTE, size / MEBIBYTE);
	case PP_IN_NANOSECONDS:
		return op_format_duration((uint64_t)MIN(size, 0x1p63));
	case PP_IN_MICROSECONDS:
		return op_format_duration((uint64_t)MIN(1000 * size, 0x1p63));
	case PP_IN_CORES:
		return g_strdup_printf("%.*f", size < 0.01 * OP_SECOND ? 4 : 3, size / OP_SECOND);
	default:
		return g_strdup_printf("%.0f", size);
	}
}

char *pp_format_amount(struct pp_scale scale, double amount, bool with_sign)
{
	const char *plus = with_sign ? "+" : "";
	g_autofree char *size = format_size(scale, fabs(amount));

	return g_strconcat(amount < 0 ? "-" : plus, size, NULL);
}

char *pp_format_interval(struct pp_scale scale, const struct pp_estimate *estimate)
{
	if (!pp_is_tested(estimate))
		return g_strdup("unknown");

	double change = pp_difference(estimate);
	g_autofree char *low = pp_format_amount(scale, change - estimate->margin, true);
	g_autofree char *high = pp_format_amount(scale, change + estimate->margin, true);

	return g_strconcat(low, " to ", high, NULL);
}

char *pp_quote(const struct pp_prose *prose, const char *text)
{
	/* Readers disagree on whether a bar after a backslash can be escaped. */
	const char *special = strstr(text, "\\|") ? "`|" : "`";
	g_autofree char *harmless = op_escape(text, prose->is_markdown ? special : NULL);

	return prose->is_markdown && *text ? g_strconcat("`", harmless, "`", NULL)
					   : g_steal_pointer(&harmless);
}

void pp_write_paragraph(const struct pp_prose *prose, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vfprintf(prose->text.out, format, arguments);
	va_end(arguments);
	fputs(prose->is_markdown ? "\n\n" : "\n", prose->text.out);
}

/* Writes a sentence on @change. @what follows its two amounts. */
static void write_change(const struct pp_prose *prose, const char *subject, struct pp_scale scale,
			 const struct pp_change *change, const char *what)
{
	const char *bold = prose->is_markdown ? "**" : "";
	const char *word = pp_verdict_word(scale, change->verdict);
	g_autofree char *before = pp_format_amount(scale, change->estimate.before, false),
			*after = pp_format_amount(scale, change->estimate.after, false);
	g_autofree char *interval = pp_format_interval(scale, &change->estimate);
	g_autofree char *percent = g_strdup_printf("%.1f%% ", fabs(pp_change_percent(change)));
	bool has_percent = change->verdict == PP_SLOWER || change->verdict == PP_FASTER;

	if (!pp_is_tested(&change->estimate)) {
		pp_write_paragraph(prose, "%s%s: significance unknown%s, from %s to %s%s", bold,
				   subject, bold, before, after, what);
		return;
	}
	pp_write_paragraph(prose, "%s%s: %s%s%s, from %s to %s%s (%s)", bold, subject,
			   has_percent ? percent : "",
			   change->verdict == PP_UNCHANGED ? "no significant change" : word, bold,
			   before, after, what, interval);
}

static void write_span(const struct pp_prose *prose, size_t class, enum pp_side side)
{
	const struct pp_comparison *comparison = prose->report->diff->comparison;
	const struct pp_compared_class *compared = pp_compared_class_at(comparison, class);
	struct pp_window span = pp_recorded_span(comparison->profiles[side]);
	g_autofree char *start = pp_format_clock(span.start, "%F %T"),
			*end = pp_format_clock(span.end, "%F %T");
	g_autofree char *length =
		format_size((struct pp_scale){ .unit = PP_IN_NANOSECONDS },
			    pp_recorded_seconds(comparison, class, side) * OP_SECOND);

	pp_write_paragraph(prose, "%s: %s recorded from %s to %s, in %u slice%s.%s",
			   side == PP_BEFORE ? "Before" : "After", length, start, end,
			   compared->runs[side]->len, compared->runs[side]->len == 1 ? "" : "s",
			   side == PP_BEFORE ? "" : " Intervals are 95%.");
}

/* Whether two moments of one run each are compared, as for the live bytes of two windows. */
static bool is_of_moments(const struct pp_comparison *comparison, size_t class)
{
	const struct pp_compared_class *compared = pp_compared_class_at(comparison, class);

	return op_is_level(compared->model->series->measure) && !pp_has_repeats(compared) &&
	       comparison->profiles[PP_BEFORE]->request.spec->values[PP_TAG_TIME] &&
	       comparison->profiles[PP_AFTER]->request.spec->values[PP_TAG_TIME];
}

static double seconds_at_end(const struct pp_profile *profile)
{
	return (double)(pp_selected_time(profile->selection).end - profile->selection->span.start) /
	       OP_SECOND;
}

static void write_commands(const struct pp_prose *prose)
{
	const struct pp_comparison *comparison = prose->report->diff->comparison;
	const char *first = pp_side_command(comparison, PP_BEFORE),
		   *second = pp_side_command(comparison, PP_AFTER);

	if (!first || !second || g_str_equal(first, second))
		return;

	g_autofree char *before = pp_quote(prose, first), *after = pp_quote(prose, second);

	pp_write_paragraph(prose, "The commands differ: %s before, and %s after.", before, after);
}

/* Rows have weights. An event that is only called "samples" would make those read as counts. */
static const char *name_figure(const struct pp_series *series)
{
	const char *name = series->cycle_ns > 0 ? "CPU time" : pp_series_name(series);

	return g_str_equal(name, OP_COLUMN_SAMPLES) && series->header.period > 1 && !series->measure
		       ? OP_COLUMN_WEIGHT
		       : name;
}

void pp_write_opening(const struct pp_prose *prose, size_t class)
{
	const struct pp_diff *diff = prose->report->diff;
	const struct pp_comparison *comparison = diff->comparison;
	const struct pp_compared_class *compared = pp_compared_class_at(comparison, class);
	struct pp_scale scale = pp_scale_of_class(comparison, class);
	g_autofree char *subject = prose->report->subject ? pp_quote(prose, prose->report->subject)
							  : g_strdup("Total");
	g_autofree char *event = pp_quote(prose, name_figure(compared->model->series));
	const char *per = comparison->seconds ? " a second" : " a run";
	g_autofree char *what =
		scale.unit == PP_IN_CORES
			? g_strconcat(" cores of ", event, NULL)
			: g_strconcat(" of ", compared->is_measured ? "CPU time" : event,
				      is_of_moments(comparison, class) ? "" : per, NULL);

	write_change(prose, subject, scale, &diff->total->changes[class], what);
	if (comparison->seconds) {
		write_span(prose, class, PP_BEFORE);
		write_span(prose, class, PP_AFTER);
	} else if (is_of_moments(comparison, class)) {
		pp_write_paragraph(
			prose, "Levels: at %.1f s before and at %.1f s after. Intervals are 95%%.",
			seconds_at_end(comparison->profiles[PP_BEFORE]),
			seconds_at_end(comparison->profiles[PP_AFTER]));
	} else {
		pp_write_paragraph(prose, "Runs: %u before and %u after%s.%s",
				   compared->runs[PP_BEFORE]->len, compared->runs[PP_AFTER]->len,
				   comparison->is_interleaved ? ", interleaved" : "",
				   pp_is_untestable(compared) ? "" : " Intervals are 95%.");
	}
	if (!class)
		write_commands(prose);
}

static char *name_finding(const struct pp_prose *prose, const struct pp_finding *finding)
{
	if (finding->total)
		return g_strdup(finding->total->name);
	return finding->symbol->entry.function ? pp_quote(prose, finding->symbol->entry.name)
					       : g_strdup(finding->symbol->entry.name);
}

static char *describe_finding(const struct pp_prose *prose, const struct pp_finding *finding)
{
	const struct diff_symbol *partner = finding->change->partner;
	g_autofree char *name = name_finding(prose, finding);
	struct pp_scale scale =
		finding->total ? pp_scale_of_total(finding->total)
			       : pp_scale_of_class(prose->report->diff->comparison, finding->class);
	const char *word = pp_verdict_word(scale, PP_SLOWER);
	bool has_clear_source = partner && partner->changes[finding->class].verdict != PP_UNCHANGED;

	if ((finding->change->verdict == PP_NEW && !has_clear_source) || finding->change->base <= 0)
		return g_strdup_printf("%s is new", name);
	/* The table has the whole elapsed time, so its percentage is another one. */
	if (finding->total && finding->total->omits_queueing)
		return g_strdup_printf("%s is %.1f%% %s, net of waiting for a CPU", name,
				       pp_finding_percent(finding), word);
	if (!partner)
		return g_strdup_printf("%s is %.1f%% %s", name, pp_finding_percent(finding), word);

	g_autofree char *source = pp_quote(prose, partner->entry.name);

	return g_strdup_printf("%s is %.1f%% %s, net of what it took over from %s", name,
			       pp_finding_percent(finding), word, source);
}

static char *list_findings(const struct pp_prose *prose, const GArray *findings)
{
	g_autoptr(GPtrArray) texts = g_ptr_array_new_with_free_func(g_free);

	for (guint i = 0; i < findings->len; i++)
		g_ptr_array_add(
			texts,
			describe_finding(prose, &g_array_index(findings, struct pp_finding, i)));
	return op_join(texts, "; ");
}

static void write_gate(const struct pp_prose *prose, const struct pp_gate *gate)
{
	const struct pp_comparison *comparison = prose->report->diff->comparison;
	const char *word = pp_scale_of_class(comparison, 0).is_speed ? "slower" : "higher";
	g_autofree char *list = list_findings(prose, gate->outcome == PP_FAILED ? gate->failures
										: gate->confounded);

	switch (gate->outcome) {
	case PP_FAILED:
		pp_write_paragraph(prose, "Gate: FAILED above %g%%: %s.", gate->limit, list);
		break;
	case PP_CONFOUNDED:
		pp_write_paragraph(prose,
				   "Gate: no verdict above %g%%: %s. %s could explain that%s%s. "
				   "To tell, record both programs in turns with opdiff --run.",
				   gate->limit, list,
				   gate->has_unknown_scripts ? "Samples whose function is unknown"
							     : "A slower machine",
				   gate->disturbance ? ", and " : "",
				   gate->disturbance ? gate->disturbance : "");
		break;
	case PP_UNDECIDED:
		if (gate->is_untestable) {
			pp_write_paragraph(prose,
					   "Gate: undecided. A change of more than %g%% can be "
					   "neither shown nor ruled out.",
					   gate->limit);
			break;
		}
		pp_write_paragraph(
			prose,
			"Gate: undecided. Nothing is significantly %s by more than %g%%, but "
			"that is not ruled out.",
			word, gate->limit);
		break;
	default:
		pp_write_paragraph(prose,
				   "Gate: passed. Nothing is significantly %s by more than %g%%.",
				   word, gate->limit);
	}
}

static void write_unsettled(const struct pp_prose *prose, const struct pp_gate *gate)
{
	g_autofree char *name = name_finding(prose, &gate->unsettled);

	if (prose->report->diff->comparison->seconds)
		pp_write_paragraph(
			prose, "The data cannot settle whether %s changed; compare longer times.",
			name);
	else if (is_of_moments(prose->report->diff->comparison, 0))
		pp_write_paragraph(
			prose,
			"The data cannot settle whether %s changed; compare times that are "
			"further apart.",
			name);
	else if (gate->runs_needed)
		pp_write_paragraph(
			prose,
			"The data cannot settle whether %s changed; about %zu runs a side would.",
			name, gate->runs_needed);
	else
		pp_write_paragraph(
			prose,
			"The data cannot settle whether %s changed, nor would 1000 runs a "
			"side; use a longer workload.",
			name);
}

static bool has_import(const struct pp_comparison *comparison)
{
	for (enum pp_side side = 0; side < PP_SIDES; side++) {
		OP_EACH(struct pp_series, series, comparison->profiles[side]->series) {
			if (series->header.imported_from)
				return true;
		}
	}
	return false;
}

void pp_write_conclusion(const struct pp_prose *prose)
{
	const struct pp_gate *gate = prose->report->gate;
	bool is_by_rate = prose->report->diff->comparison->seconds;
	bool remarks_on_machine = gate->moved_together && gate->outcome != PP_CONFOUNDED;

	if (gate->unsettled.change || gate->has_single_runs || remarks_on_machine ||
	    gate->is_untestable || pp_gate_has_limit(gate) || prose->is_markdown)
		fputc('\n', prose->text.out);
	if (gate->is_untestable)
		pp_write_paragraph(prose,
				   "The imported weights do not tell how many samples they are "
				   "made of, so change cannot be told from noise; import a format "
				   "that counts samples, or compare several runs a side.");
	else if (gate->has_single_runs && is_by_rate)
		pp_write_paragraph(prose,
				   "With one slice a side only sampling error is known, not how "
				   "the load varies; compare longer times.");
	else if (gate->has_single_runs && is_of_moments(prose->report->diff->comparison, 0))
		pp_write_paragraph(prose, "Two moments show only sampling error, not how the level "
					  "varies; opreport --by=time shows that.");
	else if (gate->has_single_runs)
		pp_write_paragraph(prose,
				   "With one run a side only sampling error is known, not how "
				   "runs vary; %s.",
				   has_import(prose->report->diff->comparison)
					   ? "import several with opimport --save, and compare "
					     "session:old1,old2 with session:new1,new2"
					   : "use operf --repeat=5");
	if (remarks_on_machine && is_by_rate)
		pp_write_paragraph(prose,
				   "Everything moved together, so the load or the machine may "
				   "be the cause.");
	else if (remarks_on_machine)
		pp_write_paragraph(prose, "Everything moved together, so the machine may be the "
					  "cause; opdiff --run takes turns to cancel that.");
	if (gate->unsettled.change && !gate->is_untestable)
		write_unsettled(prose, gate);
	if (pp_gate_has_limit(gate))
		write_gate(prose, gate);
}

void pp_write_diff_verdict(FILE *out, const struct pp_diff_report *report, size_t class)
{
	struct pp_prose prose = { .text = { .out = out }, .report = report };

	pp_write_opening(&prose, class);
	for (enum pp_total_id id = 0; report->totals && id < PP_TOTALS; id++) {
		const struct pp_total *total = &report->totals->items[id];
		g_autofree char *name = g_strdup(total->name);

		*name = g_ascii_toupper(*name);
		if (total->is_known)
			write_change(&prose, name, pp_scale_of_total(total), &total->change, "");
	}
}

void pp_write_diff_gate(FILE *out, const struct pp_diff_report *report)
{
	pp_write_conclusion(&(struct pp_prose){ .text = { .out = out }, .report = report });
}
