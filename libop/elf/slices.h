/* Divides a file's code by address, so that its symbols can be read a few at a time. */
#pragma once

#include "libop/elf/symtab.h"
#include "libop/pairs.h"

/* All zeros is a survey, which takes no function and notes where they are. */
struct op_slice {
	uint64_t start, end; /* Both are 0 during the survey. */

	/* The rest lasts from one slice to the next. */
	GArray *borders; /* The addresses that the survey has noted, and then the ends of slices. */
	guint next;	 /* The index in @borders of the next slice's end. */
	uint64_t count;	 /* The functions that the survey has met. */
	struct op_pairs resolvers; /* (address, 0) for each ifunc. */
	GArray *name_hashes;	   /* A uint32_t for each symbol, once a part needs them. */
};

void op_slice_clear(struct op_slice *slice);

/* Whether a reader is to add the function of @size bytes at @address. NULL takes all. */
bool op_slice_takes(struct op_slice *slice, uint64_t address, uint64_t size);

/* Ends the survey, with about @most functions for each slice. False if one would hold them all. */
bool op_slice_divide(struct op_slice *slice, size_t most);

/* Moves on to the first or next slice. Returns false after the last. */
bool op_slice_advance(struct op_slice *slice);

static inline bool op_slice_holds(const struct op_slice *slice, uint64_t address)
{
	return address >= slice->start && address < slice->end;
}

/*
 * Does what op_read_elf_symbols() does, for the symbols of @slice and those outside it that they
 * depend on. Their text goes in @strings.
 */
bool op_read_sliced_symbols(GArray *symbols, const struct op_elf *file, const char *name,
			    struct op_slice *slice, GStringChunk *strings);
