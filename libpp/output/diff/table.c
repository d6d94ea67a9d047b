/* opdiff's report, which has the same tables as text and as Markdown. */

#include <math.h>

#include "libpp/output/diff/prose.h"

/* Where no test can pick the rows, those that changed by this part of the total are listed. */
#define LISTED_SHARE 0.001
/* An uneven row has changed by this part of the total, and by this many errors of sampling. */
#define UNEVEN_SHARE 0.05
#define UNEVEN_ERRORS 4
#define UNEVEN "uneven"

enum {
	BEFORE,
	AFTER,
	CHANGE,
	INTERVAL,
	VERDICT,
	NAME,
	CELLS
};

struct writer {
	struct pp_prose prose;
	size_t class;
	double *folded; /* The sum of the rows that are within noise, run by run. */
	size_t folded_count;
	bool has_uneven_rows;
};

static void write_cells(const struct writer *writer, const char *const *cells)
{
	static const int widths[] = { 9, 9, 17, 22, -9, 0 };

	for (size_t i = 0; i < CELLS; i++) {
		if (writer->prose.is_markdown) {
			g_autoptr(GString) cell = g_string_new(cells[i]);

			g_string_replace(cell, "|", "\\|", 0);
			fprintf(writer->prose.text.out, "| %s %s", cell->str,
				i == NAME ? "|\n" : "");
		} else {
			fprintf(writer->prose.text.out, "%*s%s", widths[i], cells[i],
				i == NAME ? "\n" : "  ");
		}
	}
}

static void write_head(const struct writer *writer, const char *noun)
{
	fputs(writer->prose.is_markdown ? "" : "\n", writer->prose.text.out);
	write_cells(writer,
		    (const char *[]){ "before", "after", "change", "interval", "verdict", noun });
	if (writer->prose.is_markdown)
		write_cells(writer, (const char *[]){ "--:", "--:", "--:", "--:", "---", "---" });
}

static const char *verdict_cell(struct pp_scale scale, const struct pp_change *change)
{
	if (change->is_moved)
		return "moved";
	if (!pp_is_tested(&change->estimate))
		return PP_UNTESTED;
	/* "unchanged" would contradict an interval that excludes zero. */
	if (change->verdict == PP_UNCHANGED && change->estimate.chance < PP_ERROR_RATE)
		return "";
	return pp_verdict_word(scale, change->verdict);
}

static void write_row_as(const struct writer *writer, struct pp_scale scale,
			 const struct pp_change *change, const char *verdict, const char *name)
{
	const struct pp_estimate *estimate = &change->estimate;
	g_autofree char *before = pp_format_amount(scale, estimate->before, false),
			*after = pp_format_amount(scale, estimate->after, false);
	g_autofree char *amount = pp_format_amount(scale, pp_change_amount(change), true),
			*interval = pp_format_interval(scale, estimate);
	g_autofree char *both = estimate->before > 0 ? g_strdup_printf("%s %+7.1f%%", amount,
								       pp_change_percent(change))
						     : g_strdup_printf("%s %8s", amount, "");

	write_cells(writer, (const char *[]){ before, after, both, interval, verdict, name });
}

static void write_row(const struct writer *writer, struct pp_scale scale,
		      const struct pp_change *change, const char *name)
{
	write_row_as(writer, scale, change, verdict_cell(scale, change), name);
}

static struct pp_scale scale_of(const struct writer *writer)
{
	return pp_scale_of_class(writer->prose.report->diff->comparison, writer->class);
}

static const char *name_image(const struct writer *writer, const char *path,
			      const struct pp_matched_image *image)
{
	return image->label ? image->label : pp_text_path(&writer->prose.text, path);
}

static char *name_of(const struct writer *writer, const struct diff_symbol *symbol, size_t depth)
{
	const struct symbol_entry *entry = &symbol->entry;
	enum pp_diff_view view = writer->prose.report->diff->view;
	const char *image = symbol->image ? name_image(writer, entry->image, symbol->image) : NULL;
	const struct pp_change *change = &symbol->changes[writer->class];
	g_autoptr(GString) name = g_string_new(NULL);
	g_autofree char *place =
		view == PP_DIFF_LINES ? pp_text_place(&writer->prose.text, entry->source) : NULL;

	for (size_t i = 0; i < depth; i++)
		g_string_append(name, i + 1 < depth ? ". " : "> ");
	if (view == PP_DIFF_LINES && entry->source.file)
		g_string_append_printf(name, "%s  %s", place, entry->name);
	else if (view == PP_DIFF_LINES)
		g_string_append(name, PP_NO_LOCATION);
	else if (!image)
		g_string_append(name, entry->name);
	else if (entry->image != entry->application)
		g_string_append_printf(name, "%s  (%s in %s)", entry->name, image,
				       name_image(writer, entry->application, symbol->application));
	else if (view == PP_DIFF_THREADS ? !g_str_equal(entry->name, image)
					 : entry->function && symbol->image->label)
		g_string_append_printf(name, "%s  (%s)", entry->name, image);
	else
		g_string_append(name, entry->function ? entry->name : image);
	if (change->is_moved && change->partner)
		g_string_append_printf(name, "  (%s %s)",
				       pp_change_amount(change) > 0 ? "from" : "to",
				       change->partner->entry.name);
	return pp_quote(&writer->prose, name->str);
}

static bool is_untestable(const struct writer *writer)
{
	return pp_is_untestable(
		pp_compared_class_at(writer->prose.report->diff->comparison, writer->class));
}

/*
 * A spike lies in one slice of a window, so however large it is, no test takes it for a lasting
 * change. Yet it did happen, and it is what a reader looks for after an incident.
 */
static bool is_uneven(const struct writer *writer, const struct pp_change *change)
{
	const struct pp_diff *diff = writer->prose.report->diff;
	const struct pp_estimate *total = &diff->total->changes[writer->class].estimate;
	double amount = fabs(pp_change_amount(change));

	return diff->comparison->seconds && change->verdict == PP_UNCHANGED &&
	       amount > UNEVEN_ERRORS * change->estimate.sampling.error &&
	       amount > UNEVEN_SHARE * MAX(total->before, total->after);
}

static bool has_change(const struct writer *writer, const struct diff_symbol *symbol)
{
	const struct pp_change *change = &symbol->changes[writer->class];
	const struct pp_estimate *total =
		&writer->prose.report->diff->total->changes[writer->class].estimate;

	OP_EACH(struct diff_symbol, child, symbol->children) {
		if (has_change(writer, child))
			return true;
	}
	if (is_untestable(writer))
		return fabs(pp_change_amount(change)) >
		       LISTED_SHARE * MAX(total->before, total->after);
	return change->verdict != PP_UNCHANGED || is_uneven(writer, change);
}

static int compare_changes(const void *left, const void *right, void *data)
{
	const struct diff_symbol *a = *(struct diff_symbol *const *)left;
	const struct diff_symbol *b = *(struct diff_symbol *const *)right;
	size_t class = *(size_t *)data;

	return OP_COMPARE(fabs(pp_change_amount(&b->changes[class])),
			  fabs(pp_change_amount(&a->changes[class])));
}

static void write_children(struct writer *writer, const struct diff_symbol *parent, size_t depth)
{
	g_autoptr(GPtrArray) children = g_ptr_array_copy(parent->children, NULL, NULL);

	g_ptr_array_sort_with_data(children, compare_changes, &writer->class);
	OP_EACH(struct diff_symbol, symbol, children) {
		const struct pp_change *change = &symbol->changes[writer->class];

		if (pp_cost_is_zero(change->sums[PP_BEFORE]) &&
		    pp_cost_is_zero(change->sums[PP_AFTER]))
			continue;
		if (!writer->prose.report->shows_all && !has_change(writer, symbol)) {
			for (size_t run = 0;
			     run < writer->prose.report->diff->comparison->run_count; run++)
				writer->folded[run] += symbol->runs[run];
			writer->folded_count++;
			continue;
		}

		g_autofree char *name = name_of(writer, symbol, depth);

		if (is_uneven(writer, change)) {
			writer->has_uneven_rows = true;
			write_row_as(writer, scale_of(writer), change, UNEVEN, name);
		} else {
			write_row(writer, scale_of(writer), change, name);
		}
		write_children(writer, symbol, depth + 1);
	}
}

static void write_folded(const struct writer *writer, const char *noun)
{
	const struct pp_diff *diff = writer->prose.report->diff;
	const char *plural = g_str_has_suffix(noun, "s") ? "es" : "s";
	g_autofree char *name = g_strdup_printf(
		"%zu %s%s %s", writer->folded_count, noun, writer->folded_count == 1 ? "" : plural,
		is_untestable(writer) ? "with little change" : "within noise");

	/* Inclusive costs overlap, so their sum would mean nothing. */
	if (diff->view == PP_DIFF_INCLUSIVE) {
		write_cells(writer, (const char *[]){ "", "", "", "",
						      is_untestable(writer)
							      ? PP_UNTESTED
							      : pp_verdict_names[PP_UNCHANGED],
						      name });
		return;
	}

	struct pp_change sum = { .estimate =
					 pp_diff_estimate(diff, writer->class, writer->folded) };

	/* Many changes that are each within noise can add up to one that is not. */
	write_row(writer, scale_of(writer), &sum, name);
}

static void write_totals(const struct writer *writer, const struct pp_totals *totals)
{
	write_head(writer, "measured");
	for (enum pp_total_id id = 0; id < PP_TOTALS; id++) {
		const struct pp_total *total = &totals->items[id];
		bool is_indented = total->is_part && !writer->prose.is_markdown;
		g_autofree char *name = g_strconcat(is_indented ? "  " : "", total->name, NULL);

		if (total->is_known)
			write_row(writer, pp_scale_of_total(total), &total->change, name);
	}
	fputs(writer->prose.is_markdown ? "\n" : "", writer->prose.text.out);
}

static void write_table(struct writer *writer)
{
	static const char *const nouns[] = {
		[PP_DIFF_SELF] = "function",	  [PP_DIFF_INCLUSIVE] = "function",
		[PP_DIFF_LINES] = "line",	  [PP_DIFF_TREE] = "call path",
		[PP_DIFF_CGROUPS] = "cgroup",	  [PP_DIFF_PROCESSES] = "process",
		[PP_DIFF_THREADS] = "thread",	  [PP_DIFF_SERVICES] = "service",
		[PP_DIFF_INSTANCES] = "instance", [PP_DIFF_HOSTS] = "host",
	};
	const struct pp_diff_report *report = writer->prose.report;
	const struct pp_diff *diff = report->diff;
	g_autofree double *folded = g_new0(double, diff->comparison->run_count);

	writer->folded = folded;
	writer->folded_count = 0;
	pp_write_opening(&writer->prose, writer->class);
	if (report->totals && !writer->class)
		write_totals(writer, report->totals);
	write_head(writer, nouns[diff->view]);
	write_children(writer, diff->total, 0);
	if (writer->folded_count)
		write_folded(writer, nouns[diff->view]);
	writer->folded = NULL;
}

static void write_report(FILE *out, const struct pp_diff_report *report, bool is_markdown)
{
	struct writer writer = {
		.prose = { .text = { .out = out,
				     .profile = report->diff->comparison->profiles[PP_AFTER] },
			   .report = report,
			   .is_markdown = is_markdown },
	};

	for (; writer.class < report->diff->comparison->classes->len; writer.class ++) {
		fputs(writer.class ? "\n" : "", out);
		write_table(&writer);
	}
	if (writer.has_uneven_rows) {
		fputc('\n', out);
		pp_write_paragraph(&writer.prose,
				   "An " UNEVEN " row differs by more than sampling explains, but "
				   "only in a part of the time; opreport --by=time shows when.");
	}
	pp_write_conclusion(&writer.prose);
	if (!is_markdown)
		return;
	OP_EACH_NOTE(note, report->notes) {
		g_autofree char *text = pp_quote(&writer.prose, note->text);

		fprintf(out, "- %s\n", text);
	}
}

void pp_write_diff_text(FILE *out, const struct pp_diff_report *report)
{
	write_report(out, report, false);
}

void pp_write_diff_markdown(FILE *out, const struct pp_diff_report *report)
{
	write_report(out, report, true);
}
