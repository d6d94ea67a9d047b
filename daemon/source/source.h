/*
 * A source gives the collector records from the running machine: from perf_event's rings, from the
 * runtime in a launched command, or from /proc.
 *
 * The collector needs records in order of time, so it may go only as far as every source has got.
 * A source's horizon is the time up to which it has emitted all its records. There are two sorts:
 *
 *   - A source with feed() queues its records in batches, and each batch moves its horizon on.
 *     While it has none, it holds the others back until the next catch-up, at most a second away.
 *   - A source without feed() has no horizon of its own. It emits each record as it happens, or it
 *     can be read at any moment, and does that in before_advance().
 *
 * A source begins with a struct opd_source, and daemon/source/sources.h drives all of a recording.
 */
#pragma once

#include "daemon/collect/collector.h"
#include "daemon/collect/kinds/kinds.h"

/* A ring besides those of perf_event, which their drain thread empties in each pass. */
struct opd_tap {
	int fd; /* It is readable when a pass should be made soon. */
	/* Adds results of opd_record_copy(). Earlier records that take @queued_bytes still wait. */
	void (*drain)(struct opd_tap *tap, GPtrArray *records, size_t queued_bytes);
	void *data;
	bool has_switch_stacks; /* It gives those, so perf_event need not. */
};

/* What is to be recorded. Every source of a recording gets the same options. */
struct opd_source_options {
	enum op_kind kind;
	GPtrArray *events; /* The probed struct op_event_spec. Some kinds have none. */
	enum op_target target;
	GArray *pids;	     /* The uint32_t pid of the command, or those to attach to. */
	bool omits_children; /* Only the processes in @pids are attached to. */
	const char *cgroup;  /* A directory of the cgroup file system, or a path within it. */
	enum op_unwind unwind;
	uint64_t stack_size;  /* The bytes of stack to copy with each record that has a stack. */
	uint64_t ring_bytes;  /* The size of each ring of samples, or 0 to choose it by rate. */
	uint64_t heap_period; /* The mean bytes between sampled allocations, or 0 for none. */
	bool starts_paused;   /* Nothing is stored until a program resumes. */
	bool expects_python;  /* The BPF program is to be there from the start. */
	struct opd_tap *tap;  /* It gives wake-ups. NULL if there are none. */
	/* The memory that the rings of all CPUs can lock, or 0 if it has not been measured. */
	uint64_t lockable_bytes;
};

/* Returns whether the tracking event for @target belongs to CPUs, and not to threads. */
static inline bool opd_tracks_whole_cpus(enum op_target target)
{
	return target == OP_TARGET_SYSTEM || target == OP_TARGET_CGROUP;
}

/* Returns whether the sampling events for @target belong to CPUs, and not to threads. */
static inline bool opd_samples_whole_cpus(enum op_target target)
{
	return opd_tracks_whole_cpus(target) || target == OP_TARGET_COMMAND_PER_CPU;
}

struct opd_cpu_usage {
	uint64_t cpu_ns;    /* All CPU time. */
	uint64_t system_ns; /* The part of it that was in the kernel. */
};

struct opd_source {
	const struct opd_source_ops *ops;
	uint64_t horizon;		 /* feed() sets this. */
	struct opd_sources *peers;	 /* All sources of the recording, with this one. */
	struct opd_collector *collector; /* Set before start(). */
};

/* Only free() is required. Sources are called in the order that they were added. */
struct opd_source_ops {
	void (*free)(struct opd_source *source);

	/* Begins recording, and tells the collector of what was there before. */
	void (*start)(struct opd_source *source);
	/* Ends recording. @usage is the CPU time of a launched command that has ended, or zeros. */
	void (*stop)(struct opd_source *source, struct opd_cpu_usage usage);

	/* Returns a descriptor that is readable while there are batches to feed. */
	int (*fd)(const struct opd_source *source);
	/* Emits the oldest batch and sets the horizon. Returns false if no batch is queued. */
	bool (*feed)(struct opd_source *source);
	/* Queues a batch, even an empty one, whose horizon is the present. */
	void (*catch_up)(struct opd_source *source);

	/* Emits the records up to @horizon, to which the collector is about to advance. */
	void (*before_advance)(struct opd_source *source, uint64_t horizon);
	/* Sees each record that another source emits, as it is emitted and so in no set order. */
	void (*observe)(struct opd_source *source, const struct opd_record *record);
	/*
	 * Sees each task record as it leaves its ring, on whichever thread empties that. It must
	 * not wait, and is not called any more once the sources before this one are freed.
	 */
	void (*foresee)(struct opd_source *source, const struct opd_record *record);
	/*
	 * Does work that no descriptor announces, and returns the time by which it wants to be
	 * called again. It is called before each wait, so mostly earlier than that. It may call
	 * opd_sources_catch_up().
	 */
	uint64_t (*poll)(struct opd_source *source);

	/* Before a flush, reads what the source counts apart from records, and emits its losses. */
	void (*read_counters)(struct opd_source *source);
	/* Then, after a catch-up, adds to the account. After stop() it is called just once. */
	void (*report_counters)(struct opd_source *source);

	/* Returns whether the source knows that no recorded thread is left. */
	bool (*all_targets_exited)(struct opd_source *source);
};

static inline void opd_source_free(struct opd_source *source)
{
	source->ops->free(source);
}
OP_DEFINE_AUTO(opd_source, opd_source_free)
