/*
 * The kernel's part of a stack at a switch ends in the scheduler and in whatever took the stack.
 * Those frames are the same for all waits, so they are left out, and the innermost one is the
 * function that chose to wait. A kernel has few such paths, so each is located just once.
 */

#include "daemon/collect/kinds/wall/stacks.h"

#include <linux/perf_event.h>

#include "daemon/collect/kinds/wall/polled_stack.h"
#include "daemon/unwind/walker.h"
#include "libop/pairs.h"

#define DEEPEST_KERNEL_PATH 56
#define MOST_KERNEL_PATHS 65536
#define DEEPEST_SCHEDULER 8

struct opd_wait_stacks {
	const struct opd_recording *recording;
	struct opd_deferred_rows *rows;
	struct op_pairs chains; /* (the hash of a call chain, its length) */
	GArray *paths;		/* The stack of each chain's frames alone, or 0. */
	struct op_pairs joins;	/* (a user stack, such a stack) */
	GArray *joined;		/* The stack that each makes. */
};

struct opd_wait_stacks *opd_wait_stacks_new(const struct opd_recording *recording,
					    struct opd_deferred_rows *rows)
{
	struct opd_wait_stacks *stacks = g_new(struct opd_wait_stacks, 1);

	*stacks = (struct opd_wait_stacks){
		.recording = recording,
		.rows = rows,
		.paths = OP_SLOTS_NEW(uint32_t),
		.joined = OP_SLOTS_NEW(uint32_t),
	};
	return stacks;
}

void opd_wait_stacks_free(struct opd_wait_stacks *stacks)
{
	op_pairs_clear(&stacks->chains);
	op_pairs_clear(&stacks->joins);
	g_array_unref(stacks->paths);
	g_array_unref(stacks->joined);
	g_free(stacks);
}

struct opd_user_stack opd_wait_stacks_user(struct opd_wait_stacks *stacks,
					   const struct opd_record *record)
{
	const struct opd_recording *recording = stacks->recording;
	struct opd_thread *thread = opd_tasks_thread(recording->tasks, record);
	size_t most = MIN(recording->deepest_stack, OPD_DEEPEST_STACK - DEEPEST_KERNEL_PATH);

	if (!thread->process->application || !record->sample.register_mask)
		return (struct opd_user_stack){ 0 };

	struct opd_stack stack =
		record->type == OPD_POLLED_STACK
			? opd_locate_polled_stack(recording->locator, record, thread, most)
			: opd_locate_user_stack(recording->locator, record, thread, most);

	/* During an exec, the registers are still those of the old program. */
	if (stack.is_unmapped)
		return (struct opd_user_stack){ 0 };
	if (!recording->is_paused && record->type != OPD_WAKE_UP)
		opd_recording_count_stack(recording, record->time, stack, 1);
	return (struct opd_user_stack){
		.id = opd_deferred_rows_intern(stacks->rows, stack, record->time),
		.lacks_scripts = stack.script_outcome & OPD_SCRIPT_IN_DOUBT,
	};
}

static bool has_prefix(const struct opd_location *frame, const char *prefix)
{
	struct op_stored_symbol symbol;

	return opd_image_find_symbol(frame->image, frame->offset - frame->is_return, &symbol) &&
	       g_str_has_prefix(symbol.name, prefix);
}

/* Without the kernel's names the scheduler's frames cannot be told, and the others say nothing. */
static uint32_t locate_path(struct opd_wait_stacks *stacks, const uint64_t *chain, size_t length,
			    uint64_t time)
{
	struct opd_location frames[DEEPEST_KERNEL_PATH];
	size_t first = 0;

	for (size_t i = 0; i < length; i++) {
		frames[i] = opd_kernel_settle(
			opd_kernel_locate(stacks->recording->kernel, chain[i] - 1, time), time);
		frames[i].is_return = frames[i].offset != UINT64_MAX;
		frames[i].offset += frames[i].is_return;
		if (i < DEEPEST_SCHEDULER && has_prefix(&frames[i], "__schedule"))
			first = i + 1;
	}
	while (first < length && has_prefix(&frames[first], "schedule"))
		first++;
	if (first == length || !has_prefix(&frames[first], ""))
		return 0;
	return opd_deferred_rows_intern(
		stacks->rows,
		(struct opd_stack){ .frames = frames + first, .depth = length - first }, time);
}

uint32_t opd_wait_stacks_kernel(struct opd_wait_stacks *stacks, const struct opd_record *record)
{
	const uint64_t *chain = record->sample.chain;
	size_t most = record->sample.chain_length, length = 0;
	uint64_t hash = 0;

	/* A bound that the user has put on the depth is kept for the program's own frames. */
	if (!most || stacks->recording->deepest_stack < OPD_DEEPEST_STACK)
		return 0;
	if (*chain == PERF_CONTEXT_KERNEL) {
		chain++;
		most--;
	}
	for (; length < MIN(most, DEEPEST_KERNEL_PATH) && chain[length] < PERF_CONTEXT_MAX;
	     length++)
		hash = (hash ^ hash >> 29 ^ chain[length]) * UINT64_C(0x9e3779b97f4a7c15);

	uint32_t id = op_pairs_find(&stacks->chains, hash, length);

	if (!id && stacks->chains.count < MOST_KERNEL_PATHS) {
		id = op_pairs_intern(&stacks->chains, hash, length);
		OP_SLOT(stacks->paths, uint32_t, id) =
			locate_path(stacks, chain, length, record->time);
	}
	return OP_SLOT(stacks->paths, uint32_t, id);
}

uint32_t opd_wait_stacks_join(struct opd_wait_stacks *stacks, uint32_t user, uint32_t kernel)
{
	if (!user || !kernel)
		return user | kernel;

	uint32_t *joined =
		&OP_SLOT(stacks->joined, uint32_t, op_pairs_intern(&stacks->joins, user, kernel));

	if (!*joined)
		*joined = opd_deferred_rows_join(stacks->rows, user, kernel);
	return *joined;
}
