/* SPDX-License-Identifier: MIT */
/*
 * The program's end of the channel. Nothing here allocates, or is a cancellation point.
 *
 * The program may have a seccomp filter. So once a runtime is loaded, it makes only the system
 * calls that an allocator makes: mmap(), mremap(), munmap() and futex().
 */
#pragma once

#include <stddef.h>

#include "daemon/runtime/channel.h"

#define OPR_EXPORT __attribute__((visibility("default")))
#define OPR_THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))
#define OPR_LIKELY(condition) __builtin_expect(!!(condition), 1)
/* For state that opr_wipe_on_fork() is to be given. */
#define OPR_WHOLE_PAGES __attribute__((aligned(OPR_PAGE)))
#define OPR_EPOCH_STEP (UINT64_C(1) << 32)

/* A mapping that can grow, and then moves. All zeros is none. */
struct opr_area {
	void *start;
	size_t size;
};

/* What this process has mapped for one slot. It stays for the next thread that takes that. */
struct opr_view {
	struct opr_slot *slot; /* It never moves. */
	struct opr_area ring;  /* The slot again, with the part of its ring that is in use. */
	struct opr_area tree;  /* Likewise for the tracer's nodes. */
	struct opr_area own;   /* Private memory of the tracer or the stack walk. */
};

/* A child of a fork finds this all zeros. */
struct OPR_WHOLE_PAGES opr_process {
	/* It differs between processes, and grows at an iteration and at a dlclose(). */
	uint64_t epoch;
	uint64_t code_epoch;  /* The same, but only a dlclose() changes it. */
	uint64_t iteration;   /* The iteration of the threads that mark none themselves. */
	uint64_t forked_at;   /* As in struct opr_owner. */
	uint64_t ring_growth; /* The bytes by which its rings have grown. */
	uint32_t pid;	      /* 0 until it has begun. */
	uint32_t is_hopping;  /* A thread is on its way to a slot. */
	bool is_bare_clone;   /* libc did not make it, and so has a wrong thread id. */
	struct opr_view views[OPR_MOST_SLOTS];
};

struct opr_thread {
	/* The thread is in the runtime, which a signal handler or libc must not enter again. */
	volatile bool is_busy;
	bool marks_iterations;
	bool is_forking;
	bool has_lacked_room; /* It has waited for room since its ring last grew. */
	uint32_t pid; /* The process in which it last sought a slot. It differs after a fork. */
	struct opr_slot *slot; /* NULL if it has none. */
	struct opr_view *view; /* That of @slot. */
	uint64_t since;	       /* When it took @slot. */
	uint64_t written;      /* Its own copy of that field of @slot. */
	uint64_t iteration;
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

/* Maps @size bytes of the channel from @offset, a multiple of OPR_PAGE. Returns NULL on failure. */
void *opr_map_shared(uint64_t offset, size_t size);

/* Gives the mapped @area another @size. Returns false if there is no memory. It keeps errno. */
bool opr_resize(struct opr_area *area, size_t size);

/* Whether this thread has a slot, which it takes at its first call in each process. */
bool opr_join(void);

/* Tells the collector of @call, and waits if that asks for it. Returns false if it gave up. */
bool opr_call(enum opr_call call);

/* The same for a call that is in the slot already. */
bool opr_await(enum opr_call call);

/*
 * Returns room in this thread's ring for a record and @extra bytes. If the ring is full, it waits
 * for as long as the collector shows life. Otherwise the record counts as lost and it returns NULL.
 */
struct opr_record *opr_reserve(size_t extra);

/* Publishes the reserved @record, with the @extra bytes that were used. */
void opr_commit(struct opr_record *record, size_t extra);

/* Reserves and commits @record, which has no extra bytes. A time of 0 becomes the present. */
void opr_send(struct opr_record record);

/* Readies the ring of @view for a new thread. Returns false if there is no memory. */
bool opr_open_ring(struct opr_view *view);

/* Whether the collector has closed the channel, or died. */
static inline bool opr_has_ended(void)
{
	return OPR_LOAD(opr_head->is_closed) || OPR_LOAD(opr_head->listener) & FUTEX_OWNER_DIED;
}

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
