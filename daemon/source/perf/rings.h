/* Opens the events of a recording on its threads and CPUs, and maps their rings. */
#pragma once

#include "daemon/source/perf/attr.h"
#include "daemon/source/perf/family.h"
#include "daemon/source/perf/ring.h"
#include "daemon/source/perf/sizes.h"

struct opd_rings {
	const struct opd_source_options *options;
	/* The sampled events, then the tracking event, then those for switches and their stacks. */
	struct perf_event_attr *attrs;
	uint32_t attr_count;
	GPtrArray *list; /* A struct opd_ring for each event on each CPU. */
	int cgroup;	 /* The open directory of the target cgroup, or -1. */
	int program;	 /* The BPF program that runs before each sample, or -1. It is borrowed. */
	int linked;	 /* The same, for one that can be taken off again. */
	struct opd_ring_sizes sizes; /* In the order of @attrs. */
	struct opd_family *family;   /* The attached processes, or NULL for another target. */
	bool may_watch_twice; /* A thread born during the attach may have two sets of events. */
};

/*
 * The events of whole CPUs are left disabled. Those of a launched command come on at its exec, and
 * those of attached processes are on at once.
 */
struct opd_rings *opd_rings_open(const struct opd_source_options *options, int program,
				 GError **error);
void opd_rings_close(struct opd_rings *rings);
OP_DEFINE_AUTO(opd_rings, opd_rings_close)

/* Returns the index in @rings->attrs of @event, which is the event of a ring. */
uint32_t opd_rings_index(const struct opd_rings *rings, uint32_t event);

/* Returns whether @event belongs to CPUs, and not to threads. */
bool opd_rings_on_whole_cpu(const struct opd_rings *rings, uint32_t event);

/* Returns whether @event is open on @cpu. */
bool opd_rings_cover(const struct opd_rings *rings, uint32_t event, uint32_t cpu);

/* Returns whether a program that is attached now would reach all samples. */
bool opd_rings_can_attach(const struct opd_rings *rings);

/* Attaches @program to such rings, which have none. Returns whether any event has taken it. */
bool opd_rings_attach(struct opd_rings *rings, int program);

/* Takes that program off again. The events must be enabled. */
void opd_rings_detach(struct opd_rings *rings);

/* Returns whether the sampled events have a BPF program at present. */
static inline bool opd_rings_have_program(const struct opd_rings *rings)
{
	return rings->program >= 0 || rings->linked >= 0;
}

/* Opens and starts the whole-CPU events on each online CPU that lacks them. */
void opd_rings_cover_new_cpus(struct opd_rings *rings);
