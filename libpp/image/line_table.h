/*
 * One unit's DWARF line table. libdw's own reader sorts all sequences into one list, in which a
 * function that the linker dropped takes over the lines of live code, so this runs the program.
 */
#pragma once

#include "libop/base.h"
#include "libop/bytes.h"

struct pp_line_sections {
	struct op_cursor lines, line_strings, strings;
	uint64_t lowest_code; /* a sequence that starts below this address was dropped */
};

struct pp_line {
	uint64_t address;
	uint32_t file, line; /* @file is UINT32_MAX at the end of a sequence */
	uint32_t discriminator;
};

struct pp_line_table {
	GArray *lines;	  /* by address */
	GPtrArray *files; /* paths, by their DWARF number */
};

/* Reads the table at @offset, as far as it is sound. Paths are interned in @strings. */
struct pp_line_table *pp_line_table_read(const struct pp_line_sections *sections, uint64_t offset,
					 const char *compile_directory, GStringChunk *strings);
void pp_line_table_free(struct pp_line_table *table);

/* These return NULL if there is none. */
const struct pp_line *pp_line_table_find(const struct pp_line_table *table, uint64_t address);
const char *pp_line_table_file(const struct pp_line_table *table, uint64_t number);
