/* Wall-clock profiles: the time of each thread, on and off the CPU. */
#pragma once

#include "libop/store/kinds/kind.h"

/* A sample is a tick of the clock, or a wait. The weight is wall time: the sum of the first three.
 */
enum op_wall_column {
	OP_WALL_CPU = 2,
	OP_WALL_BLOCKED,
	OP_WALL_PREEMPTED,
	OP_WALL_CRITICAL, /* The time on the critical path. It is no part of the weight. */
	OP_WALL_CAUSED,	  /* The blocked time of others that the row's thread ended there. */
	/* The waits that ended: how many, the sum of their whole lengths, and the greatest. */
	OP_WALL_WAITS,
	OP_WALL_ENDED,
	OP_WALL_LONGEST,
};

/* What a thread waits for. These numbers are part of the format. */
enum op_wait_reason {
	OP_WAIT_NONE, /* It is no wait. */
	OP_WAIT_UNKNOWN,
	OP_WAIT_CPU,
	OP_WAIT_LOCK, /* A futex, semaphore or file lock. Condition variables and joins are futexes.
		       */
	OP_WAIT_TIMER,
	OP_WAIT_FILE,
	OP_WAIT_PIPE,
	OP_WAIT_SOCKET,
	OP_WAIT_DEVICE, /* A terminal or another character device. */
	OP_WAIT_EVENTS, /* Any of several descriptors, or one such as an eventfd. */
	OP_WAIT_CHILD,
	OP_WAIT_SIGNAL,
	OP_WAIT_PAGE_FAULT,
	OP_WAIT_STOPPED,
	OP_WAIT_KERNEL,	    /* It is a kernel thread, which makes no system calls. */
	OP_WAIT_OTHER_CALL, /* A system call that is none of the above. */
	OP_WAIT_REASONS
};

/* What ended a blocked wait. These numbers are part of the format. */
enum op_waker {
	OP_WAKER_NONE, /* It has not ended. */
	OP_WAKER_UNKNOWN,
	OP_WAKER_THREAD,  /* A recorded thread. */
	OP_WAKER_OUTSIDE, /* A thread of a process that is not recorded. */
	OP_WAKER_KERNEL,  /* A kernel thread, which mostly acts for a device. */
	OP_WAKER_TIMER,
	OP_WAKER_DEVICE, /* Any other interrupt. */
	OP_WAKERS
};

extern const struct op_kind_ops op_wall_kind;

/* Returns a note on the waits whose wakers were not seen, or NULL if there are hardly any. */
char *op_explain_unseen_wakers(const struct op_header *header, const uint64_t *counters);
