/* SPDX-License-Identifier: MIT */
/*
 * Chooses among the blocks that the entry points (heap.c) see, and sends those. All functions keep
 * errno, and pass a block through while the thread is already in the runtime.
 */
#pragma once

#include "daemon/runtime/blocks.h"

/* It starts at 0, so that a thread's first allocation takes the slow path. */
extern OPR_THREAD_LOCAL uint64_t opr_bytes_until_sample;

/*
 * Subtracts an allocation from the countdown. Returns false, and leaves that alone, if it is too
 * big. The caller must then give the block to opr_sample(). A block uses up one byte more than its
 * size, so that an empty one can be sampled too.
 */
static inline bool opr_count_down(size_t size)
{
	if (!OPR_LIKELY(size < opr_bytes_until_sample))
		return false;
	opr_bytes_until_sample -= size + 1;
	return true;
}

/* Takes a new @block, or NULL, that opr_count_down() refused. Returns @block. */
void *opr_sample(void *block, size_t size);

/*
 * Removes @block from the sampled ones, and returns its serial or 0. This must come before the
 * block is freed, since another thread may get its address at once. It is needed only if
 * opr_may_be_sampled().
 */
uint64_t opr_forget(const void *block);

/* Sends the release of @serial or, if a failed realloc() @kept the block, remembers it again. */
void opr_end_block(uint64_t serial, const void *kept);

/* Sends a change of mappings, with its @tag (mapping_tag.h). A pause does not hold it back. */
void opr_send_mapping(uint64_t tag, uint64_t size, bool with_stack);

/* Counts the program, once, among those whose allocations are not all seen. */
void opr_count_as_bypassed(void);
