/* SPDX-License-Identifier: MIT */
/* The program's end of the channel. Nothing here allocates, or is a cancellation point. */
#pragma once

#include <stddef.h>

#include "daemon/runtime/channel.h"

#define OPR_EXPORT __attribute__((visibility("default")))
#define OPR_THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))
#define OPR_LIKELY(condition) __builtin_expect(!!(condition), 1)
/* For state that opr_wipe_on_fork() is to be given. */
#define OPR_WHOLE_PAGES __attribute__((aligned(OPR_PAGE)))
#define OPR_EPOCH_STEP (UINT64_C(1) << 32)

/* A child of a fork finds this all zeros. */
struct OPR_WHOLE_PAGES opr_process {
	/* Grows by OPR_EPOCH_STEP when a thread first joins, at an iteration and at a dlclose(). */
	uint64_t epoch;
	uint64_t iteration; /* The iteration of the threads that mark none themselves. */
	uint32_t pid;	    /* 0 until a thread joins. */
	bool is_foreign; /* It is in another pid namespace, so the collector cannot use its ids. */
	struct opr_slot *slots[OPR_MOST_SLOTS]; /* Each is mapped when it is first taken. */
	void *shadows[OPR_MOST_SLOTS]; /* The tracer's private memory, reused with each slot. */
};

struct opr_thread {
	/* The thread is in the runtime, which a signal handler or libc must not enter again. */
	volatile bool is_busy;
	bool marks_iterations;
	uint32_t pid;	/* The process in which it last sought a slot. It differs after a fork. */
	uint32_t index; /* The index of @slot. */
	struct opr_slot *slot; /* NULL if it has none. */
	uint64_t iteration;
	uint64_t dead_heartbeat; /* It gave up waiting at this heartbeat, and will not again. */
};

extern struct opr_head *opr_head; /* NULL if there is no collector. */
extern struct opr_terms opr_terms;
extern struct opr_process opr_process;
extern OPR_THREAD_LOCAL struct opr_thread opr_thread;

/* Maps the channel's head, at the first call. Returns whether there is a collector. */
bool opr_connect(void);

/* Makes the given pages read as zeros in the child of a fork. */
void opr_wipe_on_fork(void *start, size_t size);

/* Returns zeroed private memory, or NULL. */
void *opr_map(size_t size);

/* Whether this thread has a slot, which it takes at its first call in each process. */
bool opr_join(void);

/*
 * Returns room in this thread's ring for a record and @extra bytes. If the ring is full, it waits
 * for as long as the collector shows life. Otherwise the record counts as lost and it returns NULL.
 */
struct opr_record *opr_reserve(size_t extra);

/* Publishes the reserved @record, with the @extra bytes that were used. */
void opr_commit(struct opr_record *record, size_t extra);

/* Does that for an allocation, and holds still while the collector reads an interpreter's frames.
 */
void opr_commit_allocation(struct opr_record *record, size_t extra);

/* Reserves and commits @record, which has no extra bytes. */
void opr_send(struct opr_record record);

static inline bool opr_is_paused(void)
{
	return OPR_LOAD(opr_head->pause_changes) & 1;
}

/*
 * Only the tracing runtime defines the last two, and elsewhere they are NULL. A change of the
 * iteration, range or pause must come between them, so that earlier calls keep the old label.
 */
__attribute__((weak, visibility("hidden"))) void opr_close_label(void);
__attribute__((weak, visibility("hidden"))) void opr_open_label(void);
