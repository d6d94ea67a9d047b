/* The waits of a wall recording, by their place and their reason. */
#pragma once

#include "libop/store/kinds/wall.h"
#include "libpp/profile/calls.h"

/* What the rows must be loaded with. The list ends in NULL. */
extern const char *const pp_wait_measures[];

#define PP_DEEPEST_PLACE 7

/*
 * The innermost functions of a stack, the innermost first. Of the frames in the kernel and the C
 * library, it has only the one that the program called.
 */
struct pp_wait_place {
	const struct pp_function *functions[PP_DEEPEST_PLACE];
	size_t depth;
};

/* The part of some waits that has one object, kernel function or waker. */
struct pp_wait_part {
	uint64_t ns;
	const char *name; /* Of the object, the function or the waking thread, or NULL. */
	uint64_t address; /* Of a lock, or 0. */
	enum op_waker waker;
	struct pp_wait_place place; /* Where the waker was. It is empty if that is unknown. */
};

/* The waits with one place, reason and system call. */
struct pp_wait {
	struct pp_wait_place place;
	enum op_wait_reason reason;
	const char *call; /* It may be NULL. */
	uint64_t ns;
	/* These are of the waits that ended in the selected time, each with its whole length. */
	uint64_t count, ended_ns, longest_ns;
	/* Arrays of struct pp_wait_part, the largest first. The wakers share @ended_ns. */
	GArray *objects, *kernel_functions, *wakers;
};

struct pp_waits {
	const struct pp_calls *calls;
	GPtrArray *all; /* struct pp_wait, the longest first. */
	uint64_t total_ns;
	GStringChunk *strings;
};

/* Sums the rows of @calls, which have whole stacks and PP_LABEL_WAIT. */
struct pp_waits *pp_waits_new(const struct pp_calls *calls);
void pp_waits_free(struct pp_waits *waits);
OP_DEFINE_AUTO(pp_waits, pp_waits_free)
