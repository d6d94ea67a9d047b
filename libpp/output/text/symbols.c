/*
 * A list of functions is one block of lines, whose percentages are of its totals. Each function can
 * have indented blocks with totals of their own: its details, or its callers above it and its
 * callees below. A column for the image or the application appears only if some line needs it.
 */
#include "libpp/output/text/symbols.h"

#include <inttypes.h>

#define SUM_WIDTH 14
#define SUM_PERCENT_WIDTH 11
#define INCLUSIVE_WIDTH 20 /* For an inclusive figure that does not add up, such as a mean. */
#define RULE "-------------------------------------------------------------------------------"

struct table {
	struct pp_text *text;
	const struct pp_symbols *symbols;
	size_t classes;
	bool has_images, has_applications; /* Whether there are such columns. */
	int address_digits;		   /* It is 0 if there is no column of addresses. */
};

/* Lines that share a total, and their running sums. */
struct block {
	const char *indent;
	const struct pp_cost *totals; /* By class. */
	struct pp_cost *sums;	      /* By class, of the lines written so far. */
};

static struct block start_block(const struct table *table, const char *indent,
				const struct pp_cost *totals)
{
	return (struct block){ .indent = indent,
			       .totals = totals,
			       .sums = g_new0(struct pp_cost, table->classes) };
}

static void end_block(struct block *block)
{
	g_free(block->sums);
}

/* Adds the columns and the digits that the line of @entry needs. */
static void consider(struct table *table, const struct symbol_entry *entry)
{
	const struct symbol_entry *first = table->symbols->entries->pdata[0];

	table->has_images |= entry->image != entry->application ||
			     (table->symbols->options.arcs && entry->image != first->image);
	table->has_applications |= entry->application != first->application;
	if (table->address_digits && entry->address + entry->size > UINT32_MAX)
		table->address_digits = 16;
	OP_EACH(struct pp_detail, detail, entry->details) {
		if (detail->address > UINT32_MAX)
			table->address_digits = 16;
	}
}

static void write_titles(const struct table *table)
{
	struct pp_text *text = table->text;

	if (text->no_header)
		return;
	pp_text_describe(text->out, table->symbols->rows, "");
	if (table->address_digits)
		pp_text_column(text, (size_t)table->address_digits + 1, "vma");
	for (size_t i = 0; i < table->classes; i++) {
		struct pp_cost total = table->symbols->rows->totals[i];

		if (table->symbols->options.inclusive && pp_cost_adds_up(total))
			pp_text_cost_titles(text, "total", total);
		else if (table->symbols->options.inclusive)
			pp_text_column(text, INCLUSIVE_WIDTH, "incl. %s", pp_figure_title(total));
		pp_text_cell(text, pp_figure_width(total), pp_figure_title(total));
		if (text->accumulated)
			pp_text_column(text, SUM_WIDTH, total.measure ? "cum." : "cum. samples");
		if (pp_cost_adds_up(total))
			pp_text_column(text, PP_NUMBER_WIDTH, "%%");
		if (text->accumulated && pp_cost_adds_up(total))
			pp_text_column(text, SUM_PERCENT_WIDTH, "cum. %%");
		pp_text_cores_title(text, table->symbols->rows, i);
	}
	if (table->symbols->options.lines)
		pp_text_column(text, PP_SOURCE_WIDTH, "linenr info");
	if (table->has_images)
		pp_text_column(text, PP_NAME_WIDTH, "image name");
	if (table->has_applications)
		pp_text_column(text, PP_NAME_WIDTH, "app name");
	pp_text_column(text, 0, "symbol name");
	pp_text_end_line(text);
}

static void write_figures(const struct table *table, struct block *block,
			  const struct pp_detail *figures, const struct pp_cost *inclusive)
{
	struct pp_text *text = table->text;

	fputs(block->indent, text->out);
	if (table->address_digits)
		pp_text_column(text, 0, "%0*" PRIx64, table->address_digits, figures->address);
	for (size_t i = 0; i < table->classes; i++) {
		struct pp_cost total = block->totals[i];

		total.measure = pp_class_at(table->symbols->rows, i)->series->measure;
		pp_cost_add(&block->sums[i], figures->counts[i]);
		if (table->symbols->options.inclusive && pp_cost_adds_up(total))
			pp_text_cost(text, inclusive[i], total);
		else if (table->symbols->options.inclusive)
			pp_text_cell(text, INCLUSIVE_WIDTH,
				     pp_format_figure(inclusive[i], total).text);
		pp_text_cell(text, pp_figure_width(total),
			     pp_format_figure(figures->counts[i], total).text);
		if (text->accumulated)
			pp_text_cell(text, SUM_WIDTH, pp_format_figure(block->sums[i], total).text);
		pp_text_percent(text, PP_NUMBER_WIDTH, figures->counts[i], total);
		if (text->accumulated)
			pp_text_percent(text, SUM_PERCENT_WIDTH, block->sums[i], total);
		pp_text_cores(text, table->symbols->rows, i, figures->counts[i], NULL);
	}
	if (table->symbols->options.lines)
		pp_text_source(text, figures->source);
}

static void write_line(const struct table *table, struct block *block,
		       const struct symbol_entry *entry, struct pp_cost *counts, const char *suffix)
{
	struct pp_text *text = table->text;
	struct pp_detail figures = { .address = entry->address,
				     .source = entry->source,
				     .counts = counts };
	g_autofree char *name =
		g_strconcat(entry->name, pp_function_suffix(entry->function), suffix, NULL);

	/* An indented line is an arc or the function itself, and has no other inclusive cost. */
	write_figures(table, block, &figures, *block->indent ? counts : entry->inclusive);
	if (table->has_images)
		pp_text_cell(text, PP_NAME_WIDTH, pp_text_path(text, entry->image));
	if (table->has_applications)
		pp_text_cell(text, PP_NAME_WIDTH, pp_text_path(text, entry->application));
	pp_text_cell(text, 0, name);
	pp_text_end_line(text);
}

static void write_details(const struct table *table, const struct symbol_entry *entry)
{
	OP_SCOPED(end_block)
	struct block block = start_block(
		table, "  ",
		table->symbols->options.whole_totals ? table->symbols->totals : entry->counts);

	OP_EACH(struct pp_detail, detail, entry->details) {
		write_figures(table, &block, detail, detail->counts);
		pp_text_end_line(table->text);
	}
}

/* Returns the totals for a block of @arcs, with the own cost of @self unless that is NULL. */
static struct pp_cost *sum_arcs(const struct table *table, const GPtrArray *arcs,
				const struct symbol_entry *self)
{
	size_t size = table->classes * sizeof(struct pp_cost);

	if (table->symbols->options.whole_totals)
		return g_memdup2(table->symbols->totals, size);

	struct pp_cost *sums = self ? g_memdup2(self->counts, size) : g_malloc0(size);

	OP_EACH(struct pp_arc, arc, arcs) {
		for (size_t i = 0; i < table->classes; i++)
			pp_cost_add(&sums[i], arc->counts[i]);
	}
	return sums;
}

/* The costliest caller and callee stand next to the function. */
static void write_callers(const struct table *table, const struct symbol_entry *entry)
{
	g_autofree struct pp_cost *totals = sum_arcs(table, entry->callers, NULL);
	OP_SCOPED(end_block) struct block block = start_block(table, "  ", totals);

	for (guint i = entry->callers->len; i--;) {
		const struct pp_arc *arc = entry->callers->pdata[i];

		write_line(table, &block, arc->caller, arc->counts, "");
	}
}

/* The function's own cost stands among its callees, in the order of cost. */
static void write_callees(const struct table *table, const struct symbol_entry *entry)
{
	const struct op_measure *measure = table->symbols->totals->measure;
	bool owes_self = !(measure && measure->is_of_calls);
	g_autofree struct pp_cost *totals =
		sum_arcs(table, entry->callees, owes_self ? entry : NULL);
	OP_SCOPED(end_block) struct block block = start_block(table, "  ", totals);

	for (guint i = 0; i <= entry->callees->len; i++) {
		const struct pp_arc *arc =
			i < entry->callees->len ? entry->callees->pdata[i] : NULL;

		if (owes_self && (!arc || pp_costs_compare(entry->counts, arc->counts, 1) <= 0)) {
			write_line(table, &block, entry, entry->counts, " [self]");
			owes_self = false;
		}
		if (arc)
			write_line(table, &block, arc->callee, arc->counts, "");
	}
}

void pp_write_symbols(struct pp_text *text, const struct pp_symbols *symbols)
{
	const struct pp_symbols_options *options = &symbols->options;
	struct table table = {
		.text = text,
		.symbols = symbols,
		.classes = symbols->rows->class_count,
		.address_digits = text->addresses || options->details ? 8 : 0,
	};
	OP_SCOPED(end_block) struct block block = start_block(&table, "", symbols->totals);

	OP_EACH(struct symbol_entry, entry, symbols->entries) {
		consider(&table, entry);
		OP_EACH(struct pp_arc, arc, entry->callers)
			consider(&table, arc->caller);
		OP_EACH(struct pp_arc, arc, entry->callees)
			consider(&table, arc->callee);
	}
	/* Where nothing is split by application, the column holds images and says so. */
	if (!table.has_images && !symbols->rows->profile->splits_applications) {
		table.has_images = table.has_applications;
		table.has_applications = false;
	}
	write_titles(&table);
	if (options->arcs)
		fputs(RULE "\n", text->out);
	OP_EACH(struct symbol_entry, entry, symbols->entries) {
		if (options->arcs)
			write_callers(&table, entry);
		write_line(&table, &block, entry, entry->counts, "");
		write_details(&table, entry);
		if (options->arcs) {
			write_callees(&table, entry);
			fputs(RULE "\n", text->out);
		}
	}
}
