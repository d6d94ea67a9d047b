/* One event on one CPU: its descriptors, one for each watched thread, and the ring they share. */
#pragma once

#include <linux/perf_event.h>

#include "daemon/record.h"

/*
 * A recording has up to three events besides those that it samples. Their rings have one of these
 * numbers as their event.
 */
#define OPD_TASK_RECORDS UINT32_MAX
#define OPD_SWITCH_RECORDS (UINT32_MAX - 1)
#define OPD_SWITCH_STACKS (UINT32_MAX - 2)

/* The totals of an event's counter, as read(2) gives them. */
struct opd_reading {
	uint64_t value;
	uint64_t enabled_ns; /* How long the event was on. */
	uint64_t running_ns; /* How long of that it had a counter. */
};

struct opd_ring {
	const struct perf_event_attr *attr;
	uint32_t event; /* The index of a sampled event, or one of the numbers above. */
	uint32_t cpu;

	GArray *fds;
	/*
	 * How many of the first descriptors add to the count. The others were opened late, for
	 * threads that may have inherited one of these as well.
	 */
	guint counted;
	guint hung_up; /* How many of the first descriptors have hung up. The next one is polled. */
	guint signalling; /* How many of the first descriptors send a signal for each sample. */
	bool is_prompt;	  /* It has a reader of its own, and is not polled. */
	uint64_t peeked;  /* The head at the last opd_ring_peek(). */

	struct perf_event_mmap_page *page; /* The data follows it. NULL while unmapped. */
	size_t size;			   /* The bytes of data. */

	uint64_t lost_announced; /* The sum of the losses that the ring's own records told of. */
	uint64_t lost_reported;	 /* The losses that have been passed on as records. */
	uint64_t skipped;	 /* Samples that the kernel gave up while the ring had room. */
	uint64_t full_at;	 /* Its head when it was last found full, or 0. */
	bool was_crowded;	 /* It has been half full, so it may have lost records. */
	bool sheds_stacks;	 /* Samples keep only the top of their stack copies. */

	int link;		 /* It keeps a BPF program on the event of a whole CPU, or is -1. */
	int cpu_watch;		 /* An event of the whole CPU that belongs to no cgroup, or -1. */
	struct opd_reading last; /* The last reading that went into the account. */
	uint64_t last_enabled_ns; /* At the last call of opd_ring_has_lost_cpu(). */
};

struct opd_ring *opd_ring_new(const struct perf_event_attr *attr, uint32_t event, uint32_t cpu);
void opd_ring_free(struct opd_ring *ring);

/* Takes over @fd, which writes to the ring from now on if that is mapped. */
void opd_ring_add(struct opd_ring *ring, int fd);

/*
 * A cgroup's event stands still both while the cgroup is idle and once its CPU has gone offline.
 * This opens an event that tells the two apart. Returns false with errno set.
 */
bool opd_ring_watch_cpu(struct opd_ring *ring);

/*
 * Returns whether the CPU of an enabled whole-CPU event, which has just given @reading, has been
 * offline. Such an event stays off even when the CPU is back.
 */
bool opd_ring_has_lost_cpu(struct opd_ring *ring, struct opd_reading reading);

/* Maps @size bytes, a power of two, for the first descriptor. Returns false with errno set. */
bool opd_ring_map(struct opd_ring *ring, size_t size);
void opd_ring_unmap(struct opd_ring *ring);

/* Makes the other descriptors write to the mapped ring too. */
void opd_ring_share(const struct opd_ring *ring);

/* Applies PERF_EVENT_IOC_ENABLE or _DISABLE to all descriptors. */
void opd_ring_control(const struct opd_ring *ring, unsigned long request);

/* Has each sample send SIGIO to the calling thread from now on, or no longer. */
void opd_ring_signal(struct opd_ring *ring, bool is_wanted);

/* Moves all records to @records, as results of opd_record_copy(). */
void opd_ring_drain(struct opd_ring *ring, GPtrArray *records);

typedef void opd_sample_visitor(void *data, const struct opd_record *sample);

/*
 * Visits the newest samples that no earlier call has, the last one first, and leaves them in the
 * ring. Another thread may drain it meanwhile. Returns false if they may have been overwritten.
 */
bool opd_ring_peek(struct opd_ring *ring, opd_sample_visitor *visit, void *data);

/* Returns how many bytes wait to be drained. Any thread may ask. */
size_t opd_ring_used(const struct opd_ring *ring);

/* Reads the counter. @lost gets the records dropped so far, or 0 if the kernel cannot tell. */
struct opd_reading opd_ring_read(const struct opd_ring *ring, uint64_t *lost);

/*
 * Accounts for what is new in @lost_total, the count that opd_ring_read() gave. A loss for lack of
 * room is added to @records. Returns how many samples the kernel has skipped for other reasons.
 */
uint64_t opd_ring_account_for(struct opd_ring *ring, uint64_t lost_total, GPtrArray *records);

/* Empties the ring of a disabled event, and asks for losses that opd_ring_read() cannot tell. */
void opd_ring_drain_last(struct opd_ring *ring, GPtrArray *records);
