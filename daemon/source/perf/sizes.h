/* Chooses the sizes of the rings, and the stack copy and the wake-ups that suit them. */
#pragma once

#include "daemon/source/source.h"
#include "libop/event/probe.h"

#define OPD_LARGEST_STACK_COPY 65528
/* With frame pointers, the copy need only get the walker out of a function that has none. */
#define OPD_POINTER_STACK_COPY 512
/* Besides the sampled events, there are task records, switches and the stacks of switches. */
#define OPD_MOST_OTHER_EVENTS 3

/* What the rings of a recording have to fit in. */
struct opd_ring_room {
	size_t cpus;
	size_t page_bytes;
	uint64_t lockable_bytes; /* For all CPUs together. */
};

/*
 * The bytes of data in the rings of one CPU, each a power of two. The sampled events come first,
 * then the task records, then any switches, and then the stacks of switches.
 */
struct opd_ring_sizes {
	size_t count;
	size_t bytes[OP_MOST_EVENTS + OPD_MOST_OTHER_EVENTS];
	uint64_t locked_bytes; /* What the rings of all CPUs lock together. */
};

/* Returns whether switches are sampled with stacks. That needs the right to sample the kernel. */
bool opd_takes_switch_stacks(const struct opd_source_options *options);

/* Returns the samples that a busy CPU gives each second, or 0 if they can come in bursts. */
uint64_t opd_steady_rate(const struct opd_source_options *options);

/* Returns the room on this machine. Memory is unlimited unless opd_fit_stacks() has measured it. */
struct opd_ring_room opd_ring_room_of(const struct opd_source_options *options);

/* Returns the best sizes that fit in @room, or the smallest usable ones if none do. */
struct opd_ring_sizes opd_size_rings(const struct opd_source_options *options,
				     struct opd_ring_room room);

/* Returns the largest stack copy that leaves the rings in @room space for enough samples. */
uint64_t opd_choose_stack_size(const struct opd_source_options *options, struct opd_ring_room room);

/* Returns the bytes of stack that a flat sample of @spec can have in a ring of @ring_bytes, or 0.
 */
uint32_t opd_flat_copy_size(const struct op_event_spec *spec, size_t ring_bytes);

/* Sets the lockable memory in @options by trial, and then any stack size that is still open. */
void opd_fit_stacks(struct opd_source_options *options);

/* Returns after how many samples with stacks a ring of @ring_bytes for @spec wakes its reader. */
uint32_t opd_samples_between_wake_ups(const struct opd_source_options *options,
				      const struct op_event_spec *spec, size_t ring_bytes);
