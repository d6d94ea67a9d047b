/* A set of named address ranges, and the readers that fill it from ELF files. */
#pragma once

#include "libop/elf/elf.h"

struct op_slice;

struct op_symbol {
	uint64_t address, size;
	const char *name; /* The linker's name. A function from .eh_frame has none at first. */
	const char *file; /* The source file of a static function, or NULL. */
	uint64_t max_end; /* The highest end of this symbol and all that sort before it. */
	uint8_t rank; /* Among the names of one address, the lowest wins. Readers give 1 or more. */
	uint16_t unit;	 /* Tells apart the object files that give the same @file. */
	bool is_made_up; /* @name was made from the address. */
	bool is_unsized; /* The file gave no size, so @size is the distance to what follows. */
	bool is_from_symtab;
	bool is_function : 1, is_indirect : 1, is_global : 1,
		is_weak : 1;	       /* Its ELF type and binding. */
	bool may_be_label : 1;	       /* It is local to its file, and has no type or size. */
	bool is_cplusplus_or_rust : 1; /* By its name. This spares most names a second look. */

	/* These are as in struct op_stored_symbol. */
	uint8_t language;
	uint64_t whole;
	const char *folded, *declared_name;
};

/* A table is a GArray of struct op_symbol. Names point into the files that they were read from. */
GArray *op_symtab_new(void);

/* Makes room for about @more symbols, so that a large table is not copied as it grows. */
void op_symtab_reserve(GArray *symbols, size_t more);

/* Sorts the table by address, and puts the best name of each address first. */
void op_symtab_sort(GArray *symbols);

/* In a sorted table, keeps the first name of each address, and bounds the symbols without a size.
 */
void op_symtab_reduce(GArray *symbols);

/* Sorts the table and reduces it. */
void op_symtab_finish(GArray *symbols);

/* Returns the innermost symbol of a finished table that holds @address, or NULL. */
struct op_symbol *op_symtab_find(const GArray *symbols, uint64_t address);

/* Adds the code symbols of the section @name, ".symtab" or ".dynsym". False if it is absent. */
bool op_read_elf_symbols(GArray *symbols, const struct op_elf *file, const char *name);

/* Chooses among the entries of a table that may be code, before their names are read. */
struct op_symbol_filter {
	bool (*takes)(void *data, size_t index, const GElf_Sym *entry);
	void *data;
	GStringChunk *strings; /* It gets the text of those that are taken. */
};

/* Does the same for the symbols that @filter takes, without holding the table in memory. */
bool op_filter_elf_symbols(GArray *symbols, const struct op_elf *file, const char *name,
			   const struct op_symbol_filter *filter);

/* Opens the ELF file that is packed in the section .gnu_debugdata, or returns NULL. */
struct op_elf *op_open_mini_debug(struct op_elf *file);

/* Adds the functions of a Go program's .gopclntab. */
void op_read_go_symbols(GArray *symbols, struct op_elf *file);

/* Does the same for those of @slice, with their names in @strings. */
void op_read_sliced_go_symbols(GArray *symbols, struct op_elf *file, struct op_slice *slice,
			       GStringChunk *strings);

/* Gives each of the @count Go functions in @wanted its range, by its name. It keeps no memory. */
void op_find_go_functions(struct op_elf *file, struct op_symbol *wanted, size_t count);

/* Adds the functions in the @bytes of a .gopclntab. @text is the address of .text. */
void op_parse_go_symbols(GArray *symbols, struct op_cursor bytes, uint64_t text);

/* The layout of a .gopclntab. */
struct op_go_table {
	uint64_t offset;		   /* Where it is in the file. */
	uint64_t names, values, functions; /* Where its parts are in it. */
	uint64_t count;			   /* The number of functions. */
	uint64_t base;			   /* The address that their starts count from. */
	size_t field;			   /* The size of a start. */
	uint8_t quantum;		   /* Lengths of code are counted in this many bytes. */
};

/* Returns a table without functions if @file has none that can be read. */
struct op_go_table op_find_go_table(struct op_elf *file);

/* Finds how many bytes the Go function at @address has put on the stack when it is there. */
bool op_find_go_frame_size(struct op_elf *file, const struct op_go_table *table, uint64_t address,
			   uint32_t *size);

/* Adds a symbol without a name for each function in .eh_frame that @slice takes. */
void op_read_frame_ranges(GArray *symbols, const struct op_elf *file, struct op_slice *slice);

/*
 * Finds, in the search table of .eh_frame, the start of the last function that begins at or below
 * @address, and the start of the next. False if there is no such table or pair.
 */
bool op_find_frame_range(struct op_elf *file, uint64_t address, uint64_t *start, uint64_t *end);

/*
 * Adds "name@plt" for each PLT stub, with the text in @strings. @known is the file's finished
 * table, in which the resolvers of ifuncs are looked up.
 */
void op_read_plt_symbols(GArray *symbols, struct op_elf *file, const GArray *known,
			 GStringChunk *strings);
