/* One stack mostly has the outer frames of the last, which then need not be interned again. */
#pragma once

#include "daemon/tasks/image.h"

/*
 * Returns how many of their outermost frames two stacks, each with the leaf first, have in common.
 * Generated code ends the count, since its offsets stand for other code as time goes on.
 */
static inline size_t opd_count_shared_callers(const struct opd_location *frames, size_t depth,
					      const struct opd_location *others, size_t other_depth)
{
	size_t count = 0;

	for (; count < MIN(depth, other_depth); count++) {
		const struct opd_location *frame = &frames[depth - 1 - count];
		const struct opd_location *other = &others[other_depth - 1 - count];

		if (frame->image != other->image || frame->offset != other->offset ||
		    frame->is_return != other->is_return || frame->image->jit)
			break;
	}
	return count;
}
