/*
 * The page counts the rows whose stack passes through its subject, f:
 *
 *	Called by
 *	  main			 the samples in which main called f
 *	f			 all samples with f on the stack
 *	  in its own code	 those that were taken in f itself
 *	Calls
 *	  g			 the samples in which f called g
 *
 * The figures are those of opreport's call graph, since both come from the same symbol entries.
 */
#include "pp/top/pages/calls.h"

#include "libpp/view/symbol_entry.h"
#include "pp/top/pages/code.h"

/* The group in a line's key. A new page's anchor is all zeros, so it opens on OWN. */
enum part {
	OWN,
	CALLERS,
	CALLEES,
	TOTAL,
};

/* Returns one row for each call whose stack passes through @function. */
static struct pp_rows *rows_through(const struct pp_calls *calls,
				    const struct pp_function *function)
{
	g_autofree bool *passes = g_new0(bool, calls->tree.count + 1);
	/* By call, the index of its row in @sums plus 1. */
	g_autofree guint *sum_numbers = g_new0(guint, calls->tree.count + 1);
	GArray *sums = g_array_new(FALSE, FALSE, sizeof(struct pp_row));
	struct pp_rows *rows =
		pp_rows_new(calls->profile, calls->rows->classes, calls->rows->class_count);

	for (uint32_t call = 1; call <= calls->tree.count; call++)
		passes[call] = passes[pp_call_parent(calls, call)] ||
			       pp_call_function(calls, call) == function;
	PP_EACH_ROW(row, calls->rows) {
		uint32_t call = pp_row_call(calls, row);

		if (sum_numbers[call])
			pp_cost_add(&g_array_index(sums, struct pp_row, sum_numbers[call] - 1).cost,
				    row->cost);
		else if (passes[call])
			sum_numbers[call] = g_array_append_vals(sums, row, 1)->len;
	}
	pp_rows_adopt(rows, sums);
	return rows;
}

static void add_arcs(struct top_page *page, enum part part, const GPtrArray *arcs)
{
	top_page_add(page, (struct top_line){
				   .kind = TOP_LINE_HEADING,
				   .key = { .group = part },
				   .text = part == CALLERS ? "Called by" : "Calls",
			   });
	OP_EACH(struct pp_arc, arc, arcs) {
		const struct symbol_entry *other = part == CALLERS ? arc->caller : arc->callee;

		top_page_add(page, (struct top_line){
					   .key = { .group = part, .item = other->function->id },
					   .text = top_page_text(page, "  %s", other->name),
					   .aside = top_image_name(other->function->image),
					   .place = other->image,
					   .cost = *arc->counts,
					   .function = other->function,
				   });
	}
	if (!arcs->len)
		top_page_add(page, (struct top_line){
					   .kind = TOP_LINE_REMARK,
					   .key = { .group = part, .item = UINT64_MAX },
					   .text = "  (none sampled)",
				   });
}

static void add_subject(struct top_page *page, const struct symbol_entry *entry)
{
	top_page_add(page, (struct top_line){
				   .kind = TOP_LINE_HEADING,
				   .key = { .group = TOTAL },
				   .text = entry->name,
				   .aside = top_image_name(entry->function->image),
				   .place = entry->image,
				   .cost = *entry->inclusive,
			   });
	top_page_add(page, (struct top_line){
				   .key = { .group = OWN },
				   .text = "  in its own code",
				   .place = entry->image,
				   .cost = *entry->counts,
				   .function = entry->function,
			   });
}

static void fill_calls(struct top_page *page, struct pp_calls *calls)
{
	const struct pp_function *function = top_page_find_subject(page, calls);

	if (!function)
		return;

	OP_AUTO(pp_rows) rows = rows_through(calls, function);

	pp_calls_update(calls, rows);

	OP_AUTO(pp_symbols) symbols =
		pp_symbols_new(calls, &(struct pp_symbols_options){ .arcs = true }, NULL);

	page->is_anchored = true;
	OP_EACH(struct symbol_entry, entry, symbols->entries) {
		if (entry->function != function)
			continue;
		add_arcs(page, CALLERS, entry->callers);
		add_subject(page, entry);
		add_arcs(page, CALLEES, entry->callees);
	}
}

/* A caller or a callee leads to its own calls, and any other line to the subject's source. */
static struct top_page *open_call(struct top_page *page, const struct top_line *line,
				  G_GNUC_UNUSED bool has_stacks)
{
	bool is_arc = line->function && line->key.group != OWN;

	return top_page_open_function(page, is_arc ? &top_calls_page : &top_source_page);
}

const struct top_page_ops top_calls_page = {
	.name = "Callers and callees",
	.key_hints = "Enter follow  a source  Esc back  / filter  Space freeze  ? keys  q quit",
	.text_title = "function",
	.aside_title = "image",
	.layout = TOP_LAYOUT_CALLS,
	.grain = PP_GRAIN_STACK,
	.fill = fill_calls,
	.open_line = open_call,
	.code_page = &top_source_page,
};
