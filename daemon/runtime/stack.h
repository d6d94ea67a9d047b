/* SPDX-License-Identifier: MIT */
/*
 * How the stack of an allocation gets to the collector. There are three ways, from slow to fast:
 *
 * 1. As a copy, which the collector walks as it does a sample's. For each frame that it leaves by a
 *    plain rule, it then puts a step in a table behind the channel's head: where, from that return
 *    address, the next one is.
 * 2. As a list of frames, once the table has steps all the way to the root.
 * 3. As a key, which is a hash of that list, once the thread has sent the list.
 *
 * So the runtime reads no call-frame information, and takes only steps that have been seen to work.
 * Steps and keys are salted with the process's code_epoch, so those of an unloaded library lapse.
 */
#pragma once

#include "daemon/runtime/channel.h"

/* One more than the collector stores, so that it sees that a stack is cut. */
#define OPR_MOST_FRAMES 4097

enum opr_stack_flag {
	OPR_ENDS_AT_FIBER = 1, /* The list ends at the root of a fiber. */
	/* The thread holds still, so that the collector can read these. */
	OPR_LACKS_STACK = 2,
	OPR_LACKS_CAPTURE = 4,
};

struct opr_frame {
	uint64_t address, stack_pointer;
};

/* The registers follow, and then the frames, the capture and the copy of the stack. */
struct opr_stack {
	uint64_t register_mask; /* By perf_event's numbers. */
	uint64_t salt;
	uint32_t flags;
	uint32_t frame_count; /* The frames in the list, the innermost first. A copy has none. */
	uint32_t capture_size, copy_size;
};

/* A step is one word: its kind, and three numbers of words. */
enum opr_step_kind {
	OPR_NO_STEP,
	OPR_FROM_STACK_POINTER,
	OPR_FROM_FRAME_POINTER,
	OPR_ROOT,    /* The frame has no caller. */
	OPR_PLANTED, /* It is no frame, but the word that a fiber's maker put above the first. */
};

enum opr_step_field {
	OPR_STEP_CFA,		/* How far the CFA is above the register that the kind names. */
	OPR_STEP_RETURN,	/* How far below the CFA the return address is. */
	OPR_STEP_FRAME_POINTER, /* Likewise, or 0 if the frame has left that register alone. */
	OPR_STEP_KIND,
};

#define OPR_STEP_BITS 20
#define OPR_STEP_SET_BITS 14
#define OPR_STEP_WAYS 4

/* An entry is written without a lock. One that is torn or overwritten fails its check. */
struct opr_step_entry {
	uint64_t step, check;
};

#define OPR_STEPS_SIZE (sizeof(struct opr_step_entry) * OPR_STEP_WAYS << OPR_STEP_SET_BITS)

static inline uint64_t opr_step_field(uint64_t step, enum opr_step_field field)
{
	return step >> field * OPR_STEP_BITS & ((1U << OPR_STEP_BITS) - 1);
}

/* Adds @word to @hash. */
static inline uint64_t opr_mix(uint64_t hash, uint64_t word)
{
	hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
	return hash ^ hash >> 32;
}

/* Returns the entries that may have the step for @key, which is an address XOR the salt. */
static inline struct opr_step_entry *opr_step_set(struct opr_head *head, uint64_t key)
{
	struct opr_step_entry *table = (void *)((char *)head + OPR_HEAD_SIZE);

	return table + (opr_mix(0, key) >> (64 - OPR_STEP_SET_BITS)) * OPR_STEP_WAYS;
}

/* Returns the step for @key, or 0. */
static inline uint64_t opr_find_step(struct opr_head *head, uint64_t key)
{
	struct opr_step_entry *set = opr_step_set(head, key);

	for (unsigned way = 0; way < OPR_STEP_WAYS; way++) {
		uint64_t step = OPR_LOAD(set[way].step);

		if (OPR_LOAD(set[way].check) == (key ^ opr_mix(0, step)))
			return step;
	}
	return 0;
}

/* Enters @step as the first of its set, from which the oldest is dropped. */
static inline void opr_add_step(struct opr_head *head, uint64_t key, uint64_t step)
{
	struct opr_step_entry *set = opr_step_set(head, key);

	if (opr_find_step(head, key) == step)
		return;
	for (unsigned way = OPR_STEP_WAYS; --way;) {
		OPR_STORE(set[way].step, OPR_LOAD(set[way - 1].step));
		OPR_STORE(set[way].check, OPR_LOAD(set[way - 1].check));
	}
	OPR_STORE(set->step, step);
	OPR_STORE(set->check, key ^ opr_mix(0, step));
}
