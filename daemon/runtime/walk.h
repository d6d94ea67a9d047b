/* SPDX-License-Identifier: MIT */
/* Walks this thread's stack by the steps that the collector has given (stack.h). */
#pragma once

#include "daemon/runtime/stack.h"

struct opr_walk {
	/* The caller sets these. The frame must still be on the stack. */
	struct opr_frame first;
	uint64_t frame_pointer;
	uint64_t salt;
	uintptr_t top; /* That of the stack, or 0 if it is not known. */

	uint64_t hash;
	uint32_t count;
	bool is_whole; /* No step was missing. It has reached the root, or the limit. */
	bool ends_at_fiber;
	uintptr_t caller; /* The first address outside the runtime, or 0 if it did not get there. */
};

/* Walks at most @most frames. They are stored unless @frames is NULL. */
void opr_walk(struct opr_walk *walk, struct opr_frame *frames, uint32_t most);
