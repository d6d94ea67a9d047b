/*
 * Both pages count the rows that were sampled in their subject's own code, and each shows as much
 * as can be had. The source page has the sampled lines with a few around them, file by file. If the
 * costliest file cannot be read, it turns into the assembly page. If the code cannot be read
 * either, that lists just the sampled offsets.
 */
#include "pp/top/pages/code.h"

#include <inttypes.h>

#include "libpp/image/source_file.h"
#include "libpp/view/listing.h"

#define CONTEXT_LINES 12 /* How many lines are shown above and below a sampled one. */
#define TAB_WIDTH 4

/* The group in the key of a line of the assembly page, whose item is an address. */
enum assembly_group {
	INSTRUCTION,
	SOURCE_ABOVE_INSTRUCTION,
};

struct function_test {
	const struct pp_calls *calls;
	const struct pp_function *function;
};

static bool is_in_function(const struct pp_rows *rows G_GNUC_UNUSED, const struct pp_row *row,
			   const void *data)
{
	const struct function_test *test = data;

	return pp_call_function(test->calls, pp_row_call(test->calls, row)) == test->function;
}

/* The first source file that has something wrong with it gives the page its remark. */
static const struct pp_source_file *open_source(struct top_page *page, const struct pp_image *image,
						const char *name)
{
	const struct pp_source_file *file = pp_source_file_get(page->sources, image, name);
	g_autofree char *warning = page->remark ? NULL : pp_source_file_warning(file, image, name);

	if (warning)
		page->remark = top_page_text(page, "%s", warning);
	return file;
}

/* Returns the line with @number, with spaces for tabs. A line that is not there is "". */
static char *line_of(const struct pp_source_file *file, uint64_t number)
{
	GString *text = g_string_new(NULL);

	for (const char *at = number && number <= file->line_count ? file->lines[number - 1] : "";
	     *at; at++) {
		g_string_append_c(text, *at == '\t' ? ' ' : *at);
		while (*at == '\t' && text->len % TAB_WIDTH)
			g_string_append_c(text, ' ');
	}
	return g_string_free(text, FALSE);
}

static void add_source_line(struct top_page *page, const char *name,
			    const struct pp_source_file *file, uint64_t number, struct pp_cost cost)
{
	g_autofree char *text = line_of(file, number);

	top_page_add(page,
		     (struct top_line){
			     .key = { .group = g_str_hash(name), .item = number },
			     .text = number ? top_page_text(page, "%4" PRIu64 "  %s", number, text)
					    : "      (no line)",
			     .place = top_page_text(page, "%s:%" PRIu64, name, number),
			     .cost = cost,
		     });
}

/* Adds the sampled lines of @listed, with those around them. */
static void add_file(struct top_page *page, const struct pp_listed_file *listed)
{
	const struct pp_source_file *file = open_source(page, listed->image, listed->name);
	uint64_t hash = g_str_hash(listed->name), next = 1;

	top_page_add(page, (struct top_line){
				   .kind = TOP_LINE_HEADING,
				   .key = { .group = hash, .item = UINT64_MAX },
				   .text = top_last_part(listed->name),
				   .place = listed->name,
				   .cost = *listed->counts,
			   });
	for (guint i = 0; i < listed->lines->len; i++) {
		const struct pp_listed_line *line =
			&g_array_index(listed->lines, struct pp_listed_line, i);
		uint64_t first = MAX(next, op_sub_saturating(line->number, CONTEXT_LINES));
		uint64_t last = MIN(line->number + CONTEXT_LINES, file->line_count);

		if (i + 1 < listed->lines->len)
			last = MIN(last, line[1].number - 1);
		if (i && first > next && file->path)
			top_page_add(page, (struct top_line){
						   .kind = TOP_LINE_REMARK,
						   .key = { .group = ~hash, .item = first },
						   .text = " ...",
					   });
		for (next = first; next < line->number && next <= file->line_count; next++)
			add_source_line(page, listed->name, file, next, (struct pp_cost){ 0 });
		add_source_line(page, listed->name, file, line->number, *line->counts);
		for (next = line->number + 1; line->number && next <= last; next++)
			add_source_line(page, listed->name, file, next, (struct pp_cost){ 0 });
	}
}

/* Returns false if there is no text to show for the costliest file, and assembly may be had. */
static bool add_source(struct top_page *page, const struct pp_symbols *symbols)
{
	struct pp_cost unplaced = { 0 };
	g_autoptr(GPtrArray) files = pp_list_files(symbols, &unplaced);
	const struct pp_listed_file *first = files->len ? files->pdata[0] : NULL;

	if (!first || (!open_source(page, first->image, first->name)->path &&
		       !pp_image_is_script(first->image)))
		return false;
	OP_EACH(struct pp_listed_file, file, files)
		add_file(page, file);
	if (unplaced.weight || unplaced.count)
		top_page_add(page,
			     (struct top_line){ .text = "(no source line)", .cost = unplaced });
	return true;
}

/* Adds the line of @source above the instruction at @address, and returns its place. */
static const char *add_source_above(struct top_page *page, const struct pp_image *image,
				    struct pp_source source, uint64_t address)
{
	g_autofree char *text = line_of(open_source(page, image, source.file), source.line);
	const char *place = top_page_text(page, "%s:%u", source.file, source.line);
	struct top_line line = {
		.kind = TOP_LINE_REMARK,
		.key = { .group = SOURCE_ABOVE_INSTRUCTION, .item = address },
		.text = top_page_text(page, "%s  %s", top_last_part(place), g_strchug(text)),
		.place = place,
	};

	top_page_add(page, line);
	return place;
}

static void add_instructions(struct top_page *page, const struct pp_image *image,
			     const GArray *instructions)
{
	struct pp_source previous = { 0 };
	const char *place = NULL;

	for (guint i = 0; i < instructions->len; i++) {
		const struct pp_listed_instruction *listed =
			&g_array_index(instructions, struct pp_listed_instruction, i);
		struct pp_source source = g_array_index(listed->chain, struct pp_source, 0);
		uint64_t address = listed->instruction.address;

		if (!source.file)
			place = NULL;
		else if (source.line != previous.line || g_strcmp0(source.file, previous.file) != 0)
			place = add_source_above(page, image, source, address);
		previous = source;

		struct top_line line = {
			.key = { .group = INSTRUCTION, .item = address },
			.text = top_page_text(page, "%8" PRIx64 "  %s",
					      image->file ? address : listed->load_address,
					      g_strdelimit(listed->instruction.text, "\t", ' ')),
			.place = place,
			.cost = *listed->counts,
		};

		top_page_add(page, line);
	}
}

static void add_offsets(struct top_page *page, const struct symbol_entry *entry)
{
	OP_EACH(struct pp_detail, detail, entry->details) {
		const struct op_symbol *part = pp_part_at(entry->function, detail->address);
		struct top_line line = {
			.key = { .group = INSTRUCTION, .item = detail->address },
			.text = top_page_text(page, "  %s+0x%" PRIx64, part ? part->name : "",
					      detail->address -
						      (part ? part->address : entry->address)),
			.cost = *detail->counts,
		};

		top_page_add(page, line);
	}
}

static void add_assembly(struct top_page *page, const struct pp_symbols *symbols)
{
	const struct symbol_entry *entry = symbols->entries->pdata[0];
	struct pp_image *image = entry->function->image;
	g_autoptr(GError) error = NULL;
	OP_AUTO(pp_disassembler) disassembler =
		pp_disassembler_new(image, NULL, symbols->calls->options.demangling, &error);
	g_autoptr(GArray) instructions =
		disassembler ? pp_list_instructions(symbols, entry, disassembler) : NULL;

	if (instructions) {
		add_instructions(page, image, instructions);
		return;
	}
	add_offsets(page, entry);
	page->text_title = "  offset";
	page->remark = top_page_text(page, "the code is not shown: %s", error->message);
}

/* Returns symbols whose only entry is the page's subject, or NULL if that has no samples. */
static struct pp_symbols *list_subject(const struct top_page *page, struct pp_calls *calls)
{
	const struct pp_function *function = top_page_find_subject(page, calls);

	if (!function)
		return NULL;

	struct function_test test = { .calls = calls, .function = function };
	OP_AUTO(pp_rows) rows = pp_rows_where(calls->rows, is_in_function, &test);

	pp_calls_update(calls, rows);

	/* Lines are looked up for included functions alone, so callers' debug data stays unread. */
	const char *const include[] = { function->name, NULL };
	OP_AUTO(pp_symbols) symbols = pp_symbols_new(
		calls,
		&(struct pp_symbols_options){ .lines = true, .details = true, .include = include },
		NULL);

	if (!symbols)
		return NULL;
	for (guint i = symbols->entries->len; i--;) {
		if (((struct symbol_entry *)symbols->entries->pdata[i])->function != function)
			g_ptr_array_remove_index(symbols->entries, i);
	}
	return symbols->entries->len ? g_steal_pointer(&symbols) : NULL;
}

static void fill_assembly(struct top_page *page, struct pp_calls *calls)
{
	OP_AUTO(pp_symbols) symbols = list_subject(page, calls);

	if (symbols)
		add_assembly(page, symbols);
}

static void fill_source(struct top_page *page, struct pp_calls *calls)
{
	OP_AUTO(pp_symbols) symbols = list_subject(page, calls);

	if (!symbols || add_source(page, symbols))
		return;
	page->ops = &top_assembly_page;
	page->text_title = page->ops->text_title;
	add_assembly(page, symbols);
}

static struct top_page *open_assembly(struct top_page *page,
				      G_GNUC_UNUSED const struct top_line *line,
				      G_GNUC_UNUSED bool has_stacks)
{
	return top_page_open_function(page, &top_assembly_page);
}

const struct top_page_ops top_source_page = {
	.name = "Source",
	.key_hints = "Enter assembly  h next hottest  Esc back  Space freeze  ? keys  q quit",
	.text_title = "line",
	.layout = TOP_LAYOUT_CODE,
	.grain = PP_GRAIN_STACK,
	.fill = fill_source,
	.open_line = open_assembly,
	.code_page = &top_assembly_page,
};

const struct top_page_ops top_assembly_page = {
	.name = "Assembly",
	.key_hints = "h next hottest  < > scroll  Esc back  Space freeze  ? keys  q quit",
	.text_title = " address  instruction",
	.layout = TOP_LAYOUT_CODE,
	.grain = PP_GRAIN_STACK,
	.fill = fill_assembly,
};
