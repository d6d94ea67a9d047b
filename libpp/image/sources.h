/* Files, lines and inlined functions from DWARF. Only the units that are asked about are read. */
#pragma once

#include "libop/elf/elf.h"

/* One step of an inline chain. Text lives as long as the struct pp_sources. */
struct pp_source {
	const char *file; /* NULL if unknown */
	unsigned line;	  /* 0 if unknown */
	const char
		*function; /* the linker name of an inlined function; NULL in the outermost step */
	unsigned function_line; /* where that function is declared */
	unsigned discriminator; /* tells apart the blocks of one line */
	unsigned function_column;
	const char *function_file; /* NULL if unknown */
	bool is_local;		   /* another file may have a different function of that name */
	bool has_named_types;	   /* an instance of a generic, and for no closure of Rust's */
};

struct pp_sources;

/* Returns NULL if @file has no DWARF. @path is where it was built to lie, and @kept_shared, which
 * may be NULL, where a copy of its dwz file may be. */
struct pp_sources *pp_sources_open(struct op_elf *file, const char *path, const char *kept_shared);
void pp_sources_close(struct pp_sources *sources);

/* The file and line of @address itself. */
struct pp_source pp_sources_line(struct pp_sources *sources, uint64_t address);

/*
 * Appends to @chain the line of @address, and then the line that each inlined function around it
 * was called from. It appends at least one step, and returns false if a file that it needs is
 * missing.
 */
bool pp_sources_chain(struct pp_sources *sources, uint64_t address, GArray *chain);

/* The name and declaration of the function that was compiled at @address, if known. */
struct pp_source pp_sources_function(struct pp_sources *sources, uint64_t address);

/* The place of the lambda that the function at @address is an instance of a template for. */
struct pp_source pp_sources_lambda(struct pp_sources *sources, uint64_t address);

/* The path of the dwz file that holds a part of the data, or NULL. */
const char *pp_sources_shared_path(const struct pp_sources *sources);
