/* The functions of one image, from every source of names that its files have. */
#pragma once

#include "libop/elf/code.h"
#include "libop/elf/symtab.h"

struct op_functions {
	struct op_elf *file;	   /* It is borrowed, and NULL if the image's file is gone. */
	struct op_elf *mini_debug; /* The file packed in its .gnu_debugdata, or NULL. */
	GArray *symbols;	   /* The named functions. */
	/* The next two are read from @file when they are first needed. */
	GArray *stubs;	/* The PLT stubs. */
	GArray *ranges; /* The functions that .eh_frame describes, named when first found. */
	GStringChunk *strings;
	struct op_slice *slice; /* NULL unless only the functions of one are read. */
	/* A file that changed while it was being read, or NULL. What it gave has been dropped. */
	struct op_elf *changed;
	bool has_lost_ranges;
};

/*
 * Reads the symbols of @file and of its @debug file. Either may be NULL, and both must outlive
 * @functions. @known is NULL, or an array of struct op_stored_symbol that were read from them
 * earlier, with their offsets counted from @base.
 */
void op_functions_read(struct op_functions *functions, struct op_elf *file, struct op_elf *debug,
		       const GArray *known, uint64_t base);

typedef void op_functions_visitor(void *data, struct op_functions *functions);

/*
 * Reads the functions of @file and its @debug file, which may be NULL, in slices of about @most.
 * Gives @visit each slice in order of address. Returns false if a file changed meanwhile.
 */
bool op_visit_functions(struct op_elf *file, struct op_elf *debug, size_t most,
			op_functions_visitor *visit, void *data);

/* Does nothing to a structure of all zeros. */
void op_functions_clear(struct op_functions *functions);

/* Names the vDSO's functions that have no symbol, after the exports that jump to them. */
void op_functions_name_vdso(struct op_functions *functions);

/* Returns the function that holds @address, or NULL. It lives as long as @functions. */
const struct op_symbol *op_functions_find(struct op_functions *functions, uint64_t address);

/*
 * Returns a new array of all that op_functions_find() can return, sorted by address. Of those that
 * hold an address, the last is the one that it finds. Names are missing where they would be made
 * up. Of a slice, it has the functions that start there.
 */
GArray *op_functions_list(struct op_functions *functions);

/* Returns the name for a function at @address that has none. */
char *op_make_up_name(uint64_t address);

/* Converts a stored symbol of an image whose offset 0 has the address @base. */
struct op_symbol op_symbol_from_stored(const struct op_stored_symbol *stored, uint64_t base);
