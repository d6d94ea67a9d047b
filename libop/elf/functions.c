/*
 * An address gets its name from the first of these that holds it:
 *
 *  1. The symbol table. It joins the symbols that are known already with .symtab of the file or of
 *     its debug file. Without a .symtab, it takes .dynsym, Go's table and .gnu_debugdata.
 *  2. A PLT stub, as "name@plt".
 *  3. A function in .eh_frame, as "sub_" and its address.
 *
 * A symbol without a size reaches up to the next symbol, and would swallow the stripped functions
 * in between. It therefore yields to a function in .eh_frame that starts after it.
 *
 * Before the table keeps one name for each address, it loses the labels of assembly code, and the
 * other names tell which function a part belongs to and which functions were folded.
 *
 * The recorder and the reports both name code through this file, so a new source of names that is
 * added here is stored in sessions too.
 */

#include "libop/elf/functions.h"

#include <inttypes.h>

#include "libop/elf/folding.h"
#include "libop/elf/labels.h"
#include "libop/elf/languages.h"
#include "libop/elf/parts.h"
#include "libop/elf/slices.h"
#include "libop/sort.h"

#define X86_ENDBR 0xfa1e0ff3
#define X86_JUMP 0xe9
#define ARM_JUMP 0x05
#define LONGEST_JUMP 9
/* A function with its symbol and its rules hardly takes less of a file than this. */
#define SMALLEST_FUNCTION 128

char *op_make_up_name(uint64_t address)
{
	return g_strdup_printf("sub_%" PRIx64, address);
}

struct op_symbol op_symbol_from_stored(const struct op_stored_symbol *stored, uint64_t base)
{
	return (struct op_symbol){
		.address = base + stored->offset,
		.size = stored->size,
		.name = stored->name,
		.file = stored->file,
		.unit = stored->unit,
		.is_made_up = stored->flags & OP_SYMBOL_MADE_UP,
		.is_unsized = stored->flags & OP_SYMBOL_UNSIZED,
		.is_from_symtab = stored->flags & OP_SYMBOL_FROM_SYMTAB,
		.language = stored->language,
		.whole = stored->whole,
		.folded = stored->folded,
		.declared_name = stored->declared_name,
	};
}

/* Cuts @symbols back to @trusted entries if @file, which may be NULL, changed while it was read. */
static void drop_if_changed(struct op_functions *functions, struct op_elf *file, GArray *symbols,
			    guint trusted)
{
	if (file && op_elf_has_changed(file)) {
		functions->changed = file;
		g_array_set_size(symbols, trusted);
	}
}

static bool read_table(struct op_functions *functions, const struct op_elf *file, const char *name)
{
	return functions->slice ? op_read_sliced_symbols(functions->symbols, file, name,
							 functions->slice, functions->strings)
				: op_read_elf_symbols(functions->symbols, file, name);
}

static void read_file_symbols(struct op_functions *functions, const struct op_elf *debug)
{
	if (read_table(functions, functions->file, ".symtab") ||
	    (debug && read_table(functions, debug, ".symtab")))
		return;
	read_table(functions, functions->file, ".dynsym");
	if (functions->slice)
		op_read_sliced_go_symbols(functions->symbols, functions->file, functions->slice,
					  functions->strings);
	else
		op_read_go_symbols(functions->symbols, functions->file);
	functions->mini_debug = op_open_mini_debug(functions->file);
	if (functions->mini_debug)
		op_read_elf_symbols(functions->symbols, functions->mini_debug, ".symtab");
}

/* Finishes the table of @functions, which has the symbols of their file. */
static void examine_symbols(struct op_functions *functions, struct op_declarations *declarations)
{
	struct op_elf *file = functions->file;
	GArray *symbols = functions->symbols;

	op_link_parts(symbols);
	op_symtab_sort(symbols);
	op_unlink_shared_parts(symbols);
	op_drop_labels(symbols, file);
	op_find_folded(symbols, op_elf_section(file, ".comment", NULL) ? file : declarations->file,
		       declarations, functions->strings);
	op_symtab_reduce(symbols);
	op_end_at_calls(symbols, file);
	op_find_languages(symbols,
			  op_elf_section(file, ".symtab", NULL) ? file : declarations->file,
			  declarations, functions->strings);
}

static struct op_functions new_functions(struct op_elf *file, struct op_slice *slice)
{
	return (struct op_functions){
		.file = file,
		.symbols = op_symtab_new(),
		.ranges = file ? NULL : op_symtab_new(),
		.strings = g_string_chunk_new(slice ? 16384 : 1024),
		.slice = slice,
	};
}

void op_functions_read(struct op_functions *functions, struct op_elf *file, struct op_elf *debug,
		       const GArray *known, uint64_t base)
{
	*functions = new_functions(file, NULL);
	for (guint i = 0; known && i < known->len; i++) {
		struct op_symbol symbol = op_symbol_from_stored(
			&g_array_index(known, struct op_stored_symbol, i), base);

		if (!symbol.is_made_up)
			g_array_append_val(functions->symbols, symbol);
		else if (!file)
			g_array_append_val(functions->ranges, symbol);
	}

	guint trusted = functions->symbols->len;

	if (file)
		read_file_symbols(functions, debug);
	else
		op_symtab_finish(functions->ranges);
	drop_if_changed(functions, debug, functions->symbols, trusted);
	drop_if_changed(functions, file, functions->symbols, trusted);
	if (file && !functions->changed) {
		struct op_declarations declarations = { .file = debug ? debug : file };

		examine_symbols(functions, &declarations);
		op_declarations_clear(&declarations);
		if (declarations.is_sought)
			drop_if_changed(functions, declarations.file, functions->symbols, 0);
		return;
	}
	/* Older sessions have the names of parts, and not their links. */
	op_link_parts(functions->symbols);
	op_symtab_finish(functions->symbols);
}

/* Surveys the functions for @slice. Returns false if they are better read at once. */
static bool divide(struct op_slice *slice, struct op_elf *file, struct op_elf *debug, size_t most)
{
	off_t size = file->opened.st_size + (debug ? debug->opened.st_size : 0);

	/* Packed symbols would have to be unpacked for each slice. */
	if ((size_t)size / SMALLEST_FUNCTION < most || op_elf_section(file, ".gnu_debugdata", NULL))
		return false;

	OP_SCOPED(op_functions_clear) struct op_functions none = new_functions(file, slice);

	read_file_symbols(&none, debug);
	op_read_frame_ranges(none.symbols, file, slice);
	return op_slice_divide(slice, most);
}

bool op_visit_functions(struct op_elf *file, struct op_elf *debug, size_t most,
			op_functions_visitor *visit, void *data)
{
	OP_SCOPED(op_slice_clear) struct op_slice slice = { 0 };
	struct op_declarations declarations = { .file = debug ? debug : file };
	bool is_sliced = divide(&slice, file, debug, most);

	for (bool is_first = true; is_sliced ? op_slice_advance(&slice) : is_first;
	     is_first = false) {
		OP_SCOPED(op_functions_clear)
		struct op_functions functions = new_functions(file, is_sliced ? &slice : NULL);

		read_file_symbols(&functions, debug);
		examine_symbols(&functions, &declarations);
		visit(data, &functions);
	}
	op_declarations_clear(&declarations);
	return !op_elf_has_changed(file) && !(debug && op_elf_has_changed(debug));
}

void op_functions_clear(struct op_functions *functions)
{
	g_clear_pointer(&functions->symbols, g_array_unref);
	g_clear_pointer(&functions->stubs, g_array_unref);
	g_clear_pointer(&functions->ranges, g_array_unref);
	g_clear_pointer(&functions->mini_debug, op_elf_close);
	g_clear_pointer(&functions->strings, g_string_chunk_free);
}

static const GArray *ranges_of(struct op_functions *functions)
{
	if (!functions->ranges) {
		functions->ranges = op_symtab_new();
		op_read_frame_ranges(functions->ranges, functions->file, functions->slice);
		drop_if_changed(functions, functions->file, functions->ranges, 0);
		functions->has_lost_ranges = functions->changed == functions->file;
		op_symtab_finish(functions->ranges);
	}
	return functions->ranges;
}

static const GArray *stubs_of(struct op_functions *functions)
{
	if (!functions->stubs) {
		functions->stubs = op_symtab_new();
		op_read_plt_symbols(functions->stubs, functions->file, functions->symbols,
				    functions->strings);
		drop_if_changed(functions, functions->file, functions->stubs, 0);
		op_symtab_finish(functions->stubs);
	}
	return functions->stubs;
}

/* Returns the target of the jump that the function at @address begins with, or else 0. */
static uint64_t jump_target(struct op_elf *file, uint64_t address)
{
	struct op_cursor code = op_elf_code(file, address, LONGEST_JUMP), ahead = code;
	uint32_t first = op_take_u32(&ahead);

	if (file->header.e_machine == EM_AARCH64)
		return first >> 26 == ARM_JUMP ? address + (uint64_t)((int32_t)(first << 6) / 16)
					       : 0;
	if (first == X86_ENDBR) {
		code = ahead;
		address += 4;
	}
	return op_take_u8(&code) == X86_JUMP ? address + 5 + (uint64_t)(int32_t)op_take_u32(&code)
					     : 0;
}

void op_functions_name_vdso(struct op_functions *functions)
{
	for (guint i = 0; i < functions->symbols->len; i++) {
		const struct op_symbol *export =
			&g_array_index(functions->symbols, struct op_symbol, i);
		uint64_t target = jump_target(functions->file, export->address);
		struct op_symbol *body =
			target ? op_symtab_find(ranges_of(functions), target) : NULL;

		if (body && body->address == target && !body->name)
			body->name = export->name;
	}
}

static struct op_symbol *find(struct op_functions *functions, uint64_t address)
{
	struct op_symbol *symbol = op_symtab_find(functions->symbols, address), *other = NULL;

	if (symbol && !symbol->is_unsized)
		return symbol;
	if (!symbol && functions->file && op_elf_is_in_plt(functions->file, address))
		other = op_symtab_find(stubs_of(functions), address);
	if (!other)
		other = op_symtab_find(ranges_of(functions), address);
	if (!other && functions->has_lost_ranges)
		return NULL;
	/* A symbol without a size ends where a stripped function begins. */
	return !other || (symbol && other->address <= symbol->address) ? symbol : other;
}

const struct op_symbol *op_functions_find(struct op_functions *functions, uint64_t address)
{
	struct op_symbol *symbol = find(functions, address);

	if (symbol && !symbol->name) {
		g_autofree char *name = op_make_up_name(symbol->address);

		symbol->name = g_string_chunk_insert(functions->strings, name);
		symbol->is_made_up = true;
	}
	return symbol;
}

static bool is_in_slice(const struct op_functions *functions, const struct op_symbol *symbol)
{
	return !functions->slice || op_slice_holds(functions->slice, symbol->address);
}

/* Adds to @list those of @candidates that are found at either of their ends. */
static void add_visible(GArray *list, struct op_functions *functions, const GArray *candidates)
{
	for (guint i = 0; i < candidates->len; i++) {
		const struct op_symbol *symbol = &g_array_index(candidates, struct op_symbol, i);

		if (is_in_slice(functions, symbol) &&
		    (find(functions, symbol->address) == symbol ||
		     find(functions, symbol->address + symbol->size - 1) == symbol))
			g_array_append_val(list, *symbol);
	}
}

static bool may_have_stubs(const struct op_functions *functions)
{
	const struct op_slice *slice = functions->slice;
	GElf_Shdr header;

	for (size_t i = 0; slice && op_plt_sections[i]; i++) {
		if (op_elf_section(functions->file, op_plt_sections[i], &header) &&
		    op_ranges_overlap(header.sh_addr, header.sh_size, slice->start,
				      slice->end - slice->start))
			return true;
	}
	return !slice && functions->file;
}

GArray *op_functions_list(struct op_functions *functions)
{
	GArray *list = op_symtab_new();

	add_visible(list, functions, ranges_of(functions));
	if (may_have_stubs(functions))
		add_visible(list, functions, stubs_of(functions));
	for (guint i = 0; i < functions->symbols->len; i++) {
		const struct op_symbol *symbol =
			&g_array_index(functions->symbols, struct op_symbol, i);

		if (is_in_slice(functions, symbol))
			g_array_append_val(list, *symbol);
	}
	op_sort_by_key(list);
	return list;
}
