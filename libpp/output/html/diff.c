/* The page of a diff. Its verdicts are made here, and the page only shows them. */

#include "libpp/output/diff/prose.h"
#include "libpp/output/html/html.h"
#include "libpp/output/html/page.h"

/* The page numbers these verdicts after all others. */
#define MOVED (PP_GONE + 1)
#define UNTESTED (PP_GONE + 2)

struct verdict_subject {
	const struct pp_diff_report *report;
	size_t class;
};

static void write_verdict(FILE *out, const void *data)
{
	const struct verdict_subject *subject = data;

	pp_write_diff_verdict(out, subject->report, subject->class);
}

static void write_findings(FILE *out, const void *report)
{
	pp_write_diff_gate(out, report);
}

static uint32_t number_function(struct pp_page *page, const struct diff_symbol *symbol)
{
	const struct symbol_entry *entry = &symbol->entry;

	return pp_page_function(page, entry->name, entry->function ? symbol->image->key : NULL,
				entry->function, entry->application);
}

/* Adds the nodes below @parent to the page, and to @nodes in the same order. */
static void add_nodes(struct pp_page *page, const struct diff_symbol *parent, uint32_t node,
		      GPtrArray *nodes)
{
	OP_EACH(struct diff_symbol, child, parent->children) {
		g_ptr_array_add(nodes, child);
		add_nodes(page, child, pp_page_node(page, node, number_function(page, child)),
			  nodes);
	}
}

static void add_rows(struct pp_page *page, const struct pp_diff *diff)
{
	json_object *rows = pp_json_array(page->data, "rows");
	struct pp_text text = { .profile = diff->comparison->profiles[PP_AFTER] };

	OP_EACH(struct diff_symbol, symbol, diff->total->children) {
		const struct symbol_entry *entry = &symbol->entry;
		json_object *row = pp_json_append(rows);

		pp_json_text(row, "application", entry->application);
		if (pp_is_view_of_tasks(diff->view)) {
			pp_json_text(row, "line", entry->name);
			continue;
		}
		if (diff->view != PP_DIFF_LINES) {
			pp_json_number(row, "function", number_function(page, symbol));
			continue;
		}

		g_autofree char *place = pp_text_place(&text, entry->source);
		g_autofree char *line = entry->source.file
						? g_strdup_printf("%s  %s", place, entry->name)
						: g_strdup(PP_NO_LOCATION);

		pp_json_text(row, "line", line);
	}
}

static void add_changes(json_object *object, const GPtrArray *symbols, size_t class)
{
	json_object *before = pp_json_array(object, "before"),
		    *after = pp_json_array(object, "after"),
		    *margins = pp_json_array(object, "margins"),
		    *verdicts = pp_json_array(object, "verdicts");

	OP_EACH(struct diff_symbol, symbol, symbols) {
		const struct pp_change *change = &symbol->changes[class];

		json_object_array_add(before, pp_json_new_real(change->estimate.before));
		json_object_array_add(after, pp_json_new_real(change->estimate.after));
		json_object_array_add(margins, pp_json_new_real(change->estimate.margin));
		if (pp_is_tested(&change->estimate))
			pp_page_push(verdicts, change->is_moved ? MOVED : change->verdict);
		else
			pp_page_push(verdicts, UNTESTED);
	}
}

void pp_write_diff_html(FILE *out, const struct pp_diff_report *report)
{
	const struct pp_comparison *comparison = report->diff->comparison;
	OP_SCOPED(pp_page_clear) struct pp_page page = pp_page_new("diff");
	g_autoptr(GPtrArray) nodes = g_ptr_array_new();
	json_object *events = pp_json_array(page.data, "events");

	for (enum pp_side side = 0; side < PP_SIDES; side++) {
		const struct pp_profile *profile = comparison->profiles[side];
		json_object *item =
			pp_json_object(page.data, side == PP_BEFORE ? "before" : "after");

		pp_json_text(item, "session", profile->selection->title);
		pp_json_text(item, "directory", profile->selection->directory);
		pp_json_text(item, "command", pp_side_command(comparison, side));
	}
	pp_json_text(page.data, "kind", pp_diff_view_names[report->diff->view]);
	pp_json_flag(page.data, "byRate", comparison->seconds);
	pp_json_flag(page.data, "all", report->shows_all || report->gate->is_untestable);
	g_ptr_array_add(nodes, report->tree->total);
	add_nodes(&page, report->tree->total, 0, nodes);
	add_rows(&page, report->diff);
	for (size_t class = 0; class < comparison->classes->len; class ++) {
		const struct pp_series *series =
			pp_compared_class_at(comparison, class)->model->series;
		json_object *event = pp_json_append(events);

		pp_json_text(event, "name", pp_series_name(series));
		pp_json_text(event, "unit",
			     pp_scale_of_class(comparison, class).unit == PP_IN_CORES
				     ? "cores"
				     : pp_series_unit(series));
		pp_page_capture(event, "verdict", write_verdict,
				&(struct verdict_subject){ .report = report, .class = class });
		add_changes(pp_json_object(event, "nodes"), nodes, class);
		add_changes(pp_json_object(event, "rows"), report->diff->total->children, class);
	}
	pp_page_capture(page.data, "findings", write_findings, report);
	pp_page_write(out, &page, report->notes);
}
