/*
 * Reads function names and frame sizes from .gopclntab. Go's runtime needs that table for its own
 * tracebacks, so even a stripped program has it. A header gives the offsets of a table of names and
 * a table of functions. The start of a function is an address in Go 1.16 and 1.17, and from Go 1.18
 * an offset from the start of the code.
 *
 * A function's description also leads to the size of its frame at each instruction. That is a list
 * of pairs of varints: a change of the size, which starts at -1, and the length of the code that
 * has the new size.
 */

#include <unistd.h>

#include "libop/elf/slices.h"
#include "libop/elf/window.h"

#define GO_1_16 0xfffffffa
#define GO_1_18 0xfffffff0
#define GO_1_20 0xfffffff1
#define LARGEST_SEARCHED_TABLE (128 << 20)
#define SEARCH_BLOCK (64 << 10)
#define TABLE_ALIGNMENT 8
#define LONGEST_HEADER 72
#define LONGEST_SIZE_LIST 4096

static struct op_cursor from_offset(struct op_cursor whole, uint64_t offset)
{
	op_take(&whole, offset);
	return whole;
}

/* Fills @table from the bytes that it begins with, and leaves its place alone. */
static bool parse_header(struct op_go_table *table, struct op_cursor header, uint64_t text)
{
	uint32_t version = op_take_u32(&header);
	uint32_t sizes = op_take_u32(&header);
	size_t word = sizes >> 24;
	bool is_relative = version == GO_1_18 || version == GO_1_20;

	if ((!is_relative && version != GO_1_16) || (word != 4 && word != 8))
		return false;
	table->quantum = (uint8_t)(sizes >> 16);
	table->field = is_relative ? 4 : word;
	table->count = op_take_fixed(&header, word);
	op_take(&header, word); /* the number of files */
	table->base = is_relative ? op_take_fixed(&header, word) : 0;
	if (is_relative && !table->base)
		table->base = text;
	table->names = op_take_fixed(&header, word);
	op_take(&header, 2 * word); /* the tables of units and files */
	table->values = op_take_fixed(&header, word);
	table->functions = op_take_fixed(&header, word);
	return !header.failed;
}

void op_parse_go_symbols(GArray *symbols, struct op_cursor bytes, uint64_t text)
{
	struct op_go_table table;

	if (!parse_header(&table, bytes, text))
		return;

	struct op_cursor names = from_offset(bytes, table.names);
	/* Each function has a start and the offset of a description. A last start follows. */
	struct op_cursor functions = from_offset(bytes, table.functions);
	struct op_cursor pairs = functions;
	size_t field = table.field;
	uint64_t start = op_take_fixed(&pairs, field);

	for (uint64_t i = 0; i < table.count && !pairs.failed; i++) {
		struct op_cursor description =
			from_offset(functions, op_take_fixed(&pairs, field) + field);
		struct op_cursor name = from_offset(names, op_take_u32(&description));
		uint64_t end = op_take_fixed(&pairs, field);
		struct op_symbol symbol = {
			.address = table.base + start,
			.size = op_sub_saturating(end, start),
			.name = op_take_string(&name),
			.rank = 1,
		};

		if (!description.failed && *symbol.name && symbol.size)
			g_array_append_val(symbols, symbol);
		start = end;
	}
}

/* Whether @bytes begin a table that says itself where in @text its code starts. */
static bool begins_table(struct op_cursor bytes, const GElf_Shdr *text)
{
	struct op_go_table table;

	return parse_header(&table, bytes, 0) && table.base - text->sh_addr < text->sh_size &&
	       table.count && table.names < table.values && table.values < table.functions;
}

/*
 * Returns the section that holds the table, and narrows @header to begin with that. A C linker that
 * makes a position-independent file merges the table into other data, where it must be sought.
 */
static Elf_Scn *find_table(struct op_elf *file, GElf_Shdr *header)
{
	Elf_Scn *section = op_elf_section(file, ".gopclntab", header);
	GElf_Shdr text;

	section = section ? section : op_elf_section(file, ".data.rel.ro.gopclntab", header);
	if (section || !op_elf_section(file, ".go.buildinfo", NULL) ||
	    !op_elf_section(file, ".text", &text))
		return section;
	section = op_elf_section(file, ".data.rel.ro", header);
	for (uint64_t at = 0; section && at < MIN(header->sh_size, LARGEST_SEARCHED_TABLE);
	     at += SEARCH_BLOCK) {
		struct op_cursor block =
			op_elf_read(file, header->sh_offset + at,
				    MIN(header->sh_size - at, SEARCH_BLOCK + LONGEST_HEADER));

		for (uint64_t i = 0; i < MIN(block.left, SEARCH_BLOCK); i += TABLE_ALIGNMENT) {
			if (begins_table(from_offset(block, i), &text)) {
				header->sh_offset += at + i;
				header->sh_size -= at + i;
				return section;
			}
		}
	}
	return NULL;
}

void op_find_go_functions(struct op_elf *file, struct op_symbol *wanted, size_t count)
{
	GElf_Shdr table, text;

	if (!find_table(file, &table) || !op_elf_section(file, ".text", &text) ||
	    table.sh_size > LARGEST_SEARCHED_TABLE)
		return;

	/* libelf would keep its copy of the table for as long as the file is open. */
	g_autofree uint8_t *bytes = g_malloc(table.sh_size);
	g_autoptr(GArray) symbols = op_symtab_new();
	ssize_t got = pread(file->fd, bytes, table.sh_size, (off_t)table.sh_offset);

	op_parse_go_symbols(symbols, op_cursor_over(bytes, (size_t)MAX(got, 0)), text.sh_addr);
	for (guint i = 0; i < symbols->len; i++) {
		const struct op_symbol *symbol = &g_array_index(symbols, struct op_symbol, i);

		for (struct op_symbol *one = wanted; one < wanted + count; one++) {
			if (!one->size && g_str_equal(symbol->name, one->name)) {
				one->address = symbol->address;
				one->size = symbol->size;
			}
		}
	}
}

void op_read_go_symbols(GArray *symbols, struct op_elf *file)
{
	GElf_Shdr table, whole, text;
	Elf_Scn *section = find_table(file, &table);

	if (section && gelf_getshdr(section, &whole) && op_elf_section(file, ".text", &text))
		op_parse_go_symbols(symbols,
				    from_offset(op_elf_contents(file, section),
						table.sh_offset - whole.sh_offset),
				    text.sh_addr);
}

struct op_go_table op_find_go_table(struct op_elf *file)
{
	struct op_go_table table = { 0 };
	GElf_Shdr section, text;

	if (!find_table(file, &section) || !op_elf_section(file, ".text", &text) ||
	    !parse_header(&table, op_elf_read(file, section.sh_offset, LONGEST_HEADER),
			  text.sh_addr))
		return (struct op_go_table){ 0 };
	table.offset = section.sh_offset;
	return table;
}

void op_read_sliced_go_symbols(GArray *symbols, struct op_elf *file, struct op_slice *slice,
			       GStringChunk *strings)
{
	struct op_go_table table = op_find_go_table(file);
	OP_SCOPED(op_window_clear)
	struct op_window pairs =
		op_window_at(file, table.offset + table.functions, UINT64_MAX, OP_LONG_PIECE);
	OP_SCOPED(op_window_clear) struct op_window descriptions = pairs;
	OP_SCOPED(op_window_clear)
	struct op_window names =
		op_window_at(file, table.offset + table.names, UINT64_MAX, OP_SHORT_PIECE);
	size_t field = table.field;

	for (uint64_t i = 0; i < table.count; i++) {
		struct op_cursor pair = op_window_read(&pairs, 2 * i * field, 3 * field);
		uint64_t start = op_take_fixed(&pair, field), place = op_take_fixed(&pair, field);
		uint64_t size = op_sub_saturating(op_take_fixed(&pair, field), start);

		if (pair.failed)
			break;
		if (!size || !op_slice_takes(slice, table.base + start, size))
			continue;

		struct op_cursor description = op_window_read(&descriptions, place + field, 4);
		const char *name = op_window_string(&names, op_take_u32(&description));

		if (description.failed || !name || !*name)
			continue;

		struct op_symbol symbol = { .address = table.base + start,
					    .size = size,
					    .name = g_string_chunk_insert(strings, name),
					    .rank = 1 };

		g_array_append_val(symbols, symbol);
	}
}

/* Returns the description of the function at @address and sets *@start, or else returns 0. */
static uint64_t find_description(struct op_elf *file, const struct op_go_table *table,
				 uint64_t address, uint64_t *start)
{
	uint64_t functions = table->offset + table->functions;

	for (uint64_t low = 0, high = table->count; low < high;) {
		uint64_t middle = low + (high - low) / 2;
		struct op_cursor entry =
			op_elf_read(file, functions + 2 * table->field * middle, 3 * table->field);

		*start = table->base + op_take_fixed(&entry, table->field);

		uint64_t description = op_take_fixed(&entry, table->field);
		uint64_t end = table->base + op_take_fixed(&entry, table->field);

		if (entry.failed)
			break;
		if (address < *start)
			high = middle;
		else if (address >= end)
			low = middle + 1;
		else
			return functions + description;
	}
	return 0;
}

bool op_find_go_frame_size(struct op_elf *file, const struct op_go_table *table, uint64_t address,
			   uint32_t *size)
{
	uint64_t end, description = find_description(file, table, address, &end);

	if (!description)
		return false;

	/* The start is followed by the name, the size of the arguments and the place of a defer. */
	struct op_cursor field = op_elf_read(file, description + table->field + 12, 4);
	uint32_t offset = op_take_u32(&field);

	if (!offset)
		return false;

	struct op_cursor list =
		op_elf_read(file, table->offset + table->values + offset, LONGEST_SIZE_LIST);

	for (*size = UINT32_MAX; end <= address;) {
		uint32_t change = (uint32_t)op_take_varint(&list);

		*size += change & 1 ? ~(change >> 1) : change >> 1;
		end += table->quantum * op_take_varint(&list);
		if (!change || list.failed)
			return false;
	}
	return *size <= INT32_MAX / 2;
}
