/* SPDX-License-Identifier: MIT */
/*
 * A step reads two words of one frame, and nothing beyond it. So the walk is safe even on a fiber,
 * whose neighbour another thread may unmap at any moment.
 *
 * Most frames are where they were at the last allocation. A thread that walks often therefore keeps
 * the steps in a memo by stack pointer. That is small enough to stay in the cache, and a step can
 * be fetched from it before the return address has been read.
 */

#include "daemon/runtime/walk.h"

#include "daemon/runtime/link.h"

#define MEMO_ENTRIES 1024
#define WALKS_BEFORE_MEMO 4096
#define LARGEST_FRAME (8 << 20)

struct memo {
	uint64_t key, step;
};

/* NOLINTNEXTLINE(bugprone-reserved-identifier): the linker puts these around the runtime */
__attribute__((visibility("hidden"))) extern const char __ehdr_start[], _end[];

static OPR_THREAD_LOCAL unsigned walks;

static struct memo *get_memo(void)
{
	struct opr_area *area = &opr_thread.view->own;

	if (!area->start && ++walks % WALKS_BEFORE_MEMO == 0) {
		area->size = MEMO_ENTRIES * sizeof(struct memo);
		area->start = opr_map(area->size);
	}
	return area->start;
}

static inline uint64_t find_step(struct memo *memo, uint64_t key, uint64_t stack_pointer)
{
	if (!memo)
		return opr_find_step(opr_head, key);

	struct memo *entry = &memo[stack_pointer / sizeof(*memo) % MEMO_ENTRIES];

	if (OPR_LIKELY(entry->key == key))
		return entry->step;

	uint64_t step = opr_find_step(opr_head, key);

	if (step)
		*entry = (struct memo){ key, step };
	return step;
}

static inline uint64_t without_signature(uint64_t address)
{
#if defined(__aarch64__)
	register uint64_t link __asm__("x30") = address;

	__asm__("hint 7" : "+r"(link)); /* xpaclri */
	return link;
#else
	return address;
#endif
}

void opr_walk(struct opr_walk *walk, struct opr_frame *frames, uint32_t most)
{
	const uint64_t word = sizeof(uint64_t), salt = walk->salt;
	const uint64_t top = walk->top ? walk->top : UINT64_MAX;
	const uintptr_t runtime = (uintptr_t)__ehdr_start;
	struct memo *memo = get_memo();
	uint64_t address = walk->first.address, stack_pointer = walk->first.stack_pointer;
	uint64_t frame_pointer = walk->frame_pointer, hash = salt, kind = OPR_NO_STEP, caller = 0;
	uint32_t count = 0;

	while (count < most) {
		uint64_t step = find_step(memo, address ^ salt, stack_pointer);

		if (!caller && address - runtime >= (uintptr_t)_end - runtime)
			caller = address;
		kind = opr_step_field(step, OPR_STEP_KIND);
		if (kind == OPR_NO_STEP || kind == OPR_PLANTED)
			break;
		hash = opr_mix(hash, address);
		if (frames)
			frames[count] = (struct opr_frame){ address, stack_pointer };
		count++;
		if (kind == OPR_ROOT)
			break;

		uint64_t cfa = (kind == OPR_FROM_FRAME_POINTER ? frame_pointer : stack_pointer) +
			       opr_step_field(step, OPR_STEP_CFA) * word;
		uint64_t size = cfa - stack_pointer, below = opr_step_field(step, OPR_STEP_RETURN);
		uint64_t saved = opr_step_field(step, OPR_STEP_FRAME_POINTER);

		if (!OPR_LIKELY(cfa <= top && size <= LARGEST_FRAME && below * word <= size &&
				saved * word <= size)) {
			kind = OPR_NO_STEP;
			break;
		}
		address = without_signature(((const uint64_t *)cfa)[-(int64_t)below]);
		if (saved)
			frame_pointer = ((const uint64_t *)cfa)[-(int64_t)saved];
		stack_pointer = cfa;
	}
	walk->hash = hash;
	walk->count = count;
	walk->is_whole = kind != OPR_NO_STEP && count;
	walk->ends_at_fiber = kind == OPR_PLANTED;
	walk->caller = caller;
}
