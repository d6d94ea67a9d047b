/* SPDX-License-Identifier: MIT */
/* The functions through which a program gets and gives back memory, and what their arguments mean.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A block that is given back or resized is the first argument. */
enum opr_action {
	OPR_FREES,
	OPR_ALLOCATES,
	OPR_RESIZES,	      /* If it fails, the old block stays. */
	OPR_RESIZES_OR_FREES, /* If it fails, the old block is freed. */
	OPR_RESIZES_IN_PLACE, /* It returns the usable size, which is too small if it failed. */
	OPR_COPIES_STRING,
	OPR_EVADES, /* It leads to blocks that cannot be followed. */
	OPR_MAPS,
	OPR_UNMAPS,
	OPR_REMAPS,
	OPR_PROTECTS,
};

struct opr_shape {
	uint8_t action; /* enum opr_action */
	uint8_t size;	/* The index of the argument with the size. */
	bool has_count; /* The next argument multiplies that. */
	/* The first argument points to the block's address, and the result is 0 or an error. */
	bool is_indirect;
};

struct opr_functions {
	struct opr_shape shape;
	bool is_for_libc; /* glibc's versions are hooked too. Its others call those. */
	const char *const *names;
};

/* The last has no names. */
extern const struct opr_functions opr_functions[];

/* An object that defines one of these is an allocator, and no wrapper around another. */
extern const char *const opr_signs_of_allocators[];
