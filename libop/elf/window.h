/* Reads a table of an ELF file piece by piece, since libelf would copy it whole and keep it. */
#pragma once

#include "libop/elf/elf.h"

/* The sizes of a piece, for a table that is read from end to end, and for one that is not. */
#define OP_LONG_PIECE (64 << 10)
#define OP_SHORT_PIECE 1024

struct op_window {
	const struct op_elf *file;
	uint64_t offset, size; /* Where the table is in the file. */
	size_t piece_size;
	Elf_Data *whole; /* libelf's copy, if that serves instead. */
	GByteArray *piece;
	uint64_t piece_start;
};

/* Returns a window on the @size bytes at @offset. Nothing checks that @file stays unchanged. */
struct op_window op_window_at(const struct op_elf *file, uint64_t offset, uint64_t size,
			      size_t piece_size);

/*
 * Returns a window on @section, which may be NULL. It is on libelf's copy if @piece_size is 0, or
 * if the section is small or needs converting.
 */
struct op_window op_window_on(const struct op_elf *file, Elf_Scn *section, size_t piece_size);

void op_window_clear(struct op_window *window);

/* Returns @size or more bytes at @offset, unless the table ends. They last until the next call. */
struct op_cursor op_window_read(struct op_window *window, uint64_t offset, size_t size);

/* Returns the string at @offset, or NULL. It lasts until the next call, unless it is libelf's. */
const char *op_window_string(struct op_window *window, uint64_t offset);

bool op_window_symbol(struct op_window *window, size_t index, GElf_Sym *symbol);
bool op_window_relocation(struct op_window *window, size_t index, GElf_Rela *relocation);

/* The entries of a symbol table, and their names. */
struct op_symbol_windows {
	struct op_window entries, names;
};

/* Opens the symbol table @section, which may be NULL, as op_window_on() does. */
struct op_symbol_windows op_symbol_windows_on(const struct op_elf *file, Elf_Scn *section,
					      size_t piece_size);
void op_symbol_windows_clear(struct op_symbol_windows *windows);
