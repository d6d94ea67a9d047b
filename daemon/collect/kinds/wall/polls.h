/* What the wall kind and the source that polls /proc for it agree on. */
#pragma once

#include "libop/base.h"

/* The mean time between two polls of the blocked threads. */
#define OPD_POLL_INTERVAL (5 * OP_MILLISECOND)

struct opd_poll_terms {
	bool has_wake_ups;
	bool may_leave; /* A thread can leave the target without any record. */
};

struct opd_question {
	uint32_t pid, tid;
	bool wants_state;     /* Whether it exists, and is blocked or runnable. */
	bool wants_run_queue; /* How long it has waited for a CPU in all. */
};
