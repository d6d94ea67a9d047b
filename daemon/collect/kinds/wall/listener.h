/*
 * A listener follows the life of each thread that --wall records. A life is told as a start, then
 * spans without a gap, and then an end. Each blocked wait that ends is followed by its wake-up.
 *
 * Times are on the clock of the records. Starts, ends, samples and the last span of each state are
 * told in order of time. Two things come later:
 *
 *   - A state that goes on is told in pieces, mostly at each flush, and may lag some seconds.
 *   - A wake-up that overtook its thread's switch off the CPU is told when that thread runs again.
 *
 * A thread is known by its tid, which no other has between its start and its end.
 */
#pragma once

#include "daemon/collect/kinds/deferred_rows.h"
#include "libop/store/kinds/wall.h"

enum opd_span_state {
	OPD_SPAN_RUNNING,
	/* Waiting for a CPU. Without wake-ups, that wait is part of the blocked one before it. */
	OPD_SPAN_RUNNABLE,
	OPD_SPAN_BLOCKED,
	OPD_SPAN_LOST, /* Records were dropped, so the state is unknown. */
};

struct opd_life_start {
	uint32_t pid, tid;
	uint32_t parent_tid; /* The thread that forked or created it, or 0 if it was just found. */
	uint64_t time;
	enum opd_span_state state;
};

struct opd_span {
	uint32_t pid, tid;
	uint64_t from, to;
	enum opd_span_state state;
	/* The thread's labels, with the stack of a wait or of [lost]. Running has the stack 0. */
	struct opd_row_key key;
	enum op_wait_reason reason; /* OP_WAIT_UNKNOWN unless it is blocked and that was seen. */
	bool is_paused;		    /* Nothing is to be stored for it. */
};

/* The end of a blocked wait. */
struct opd_wake_up {
	uint32_t tid;
	uint64_t time; /* The end of the wait's last span. */
	enum op_wait_reason reason;
	enum op_waker waker;
	/* For a recorded thread or kernel thread, its tid, and otherwise 0. It may have ended. */
	uint32_t waker_tid;
	/* For OP_WAKER_THREAD and OP_WAKER_OUTSIDE, the waker's labels and its stack then. */
	struct opd_row_key waker_key;
};

/* @state is what create() returned. Only create() and free() are required. */
struct opd_wall_listener {
	/* Both arguments outlive the result. A listener that returns NULL is told nothing. */
	void *(*create)(struct opd_recording *recording, struct opd_deferred_rows *rows);
	void (*free)(void *state);

	void (*started)(void *state, const struct opd_life_start *start);
	void (*spent)(void *state, const struct opd_span *span);
	void (*woken)(void *state, const struct opd_wake_up *wake_up);
	/* A clock sample that stands for @weight nanoseconds. The thread may just have ended. */
	void (*sampled)(void *state, const struct opd_record *sample, struct opd_row_key key,
			uint64_t weight);
	/*
	 * The thread goes on in a new program, and the other threads of its process have ended. If
	 * it was not the first thread, it now has that one's tid and life, and its own has ended.
	 */
	void (*executed)(void *state, uint32_t tid, uint64_t time);
	/* If its exit was not seen, @time is the last that is known of it, and lies in the past. */
	void (*ended)(void *state, uint32_t tid, uint64_t time);

	/* These come after the spans that they settle. Threads that live on at the finish get no
	 * end. */
	void (*flush)(void *state, uint64_t time);
	void (*finish)(void *state, uint64_t time);
};
