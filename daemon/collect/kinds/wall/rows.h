/* Makes the rows of a wall recording, and keeps its account. Times are on the clock of the records.
 */
#pragma once

#include "daemon/collect/kinds/deferred_rows.h"
#include "daemon/collect/kinds/wall/reasons.h"

/* What ended a blocked wait. */
struct opd_waker {
	enum op_waker waker;
	const char *name; /* A result of opd_wall_rows_name(), or NULL. */
	/* For OP_WAKER_THREAD and OP_WAKER_OUTSIDE, the row that the wait is charged to. */
	struct opd_row_key key;
};

/* How well the stack of a wait is known. */
enum opd_certainty {
	OPD_STACK_EXACT,
	OPD_STACK_APPROXIMATE,
	OPD_STACK_UNSEEN,
};

/* A wait, or a piece of one, from @from until @to. */
struct opd_wait {
	struct opd_row_key key;
	uint32_t reason; /* An id of reasons.h. OP_WAIT_CPU makes it preempted time. */
	enum opd_certainty certainty;
	uint64_t from, to;
	uint64_t earlier_ns; /* What earlier pieces of it have stored. */
	bool is_last;	     /* The wait ends here, or the recording of it does. */
	struct opd_waker waker;
	uint64_t maybe_woken_ns; /* So much at its end may have been a wait for a CPU. */
};

struct opd_wall_rows;

/* The arguments must outlive the result. */
struct opd_wall_rows *opd_wall_rows_new(const struct opd_recording *recording,
					struct opd_deferred_rows *deferred,
					const struct opd_reasons *reasons);
void opd_wall_rows_free(struct opd_wall_rows *rows);

/* Returns a copy of a waker's @name that lasts as long as @rows, or NULL if there are too many. */
const char *opd_wall_rows_name(struct opd_wall_rows *rows, const char *name);

/* Returns the key for what a thread that is not recorded has caused. */
struct opd_row_key opd_wall_rows_outsider(struct opd_wall_rows *rows);

/* While recording is paused, the next three count their time as paused instead. */

/* Adds CPU time that stands for @samples. Returns false if recording is paused. */
bool opd_wall_rows_add_cpu(struct opd_wall_rows *rows, uint64_t time, struct opd_row_key key,
			   uint64_t samples, uint64_t amount);
void opd_wall_rows_add_wait(struct opd_wall_rows *rows, const struct opd_wait *wait);
void opd_wall_rows_add_lost(struct opd_wall_rows *rows, struct opd_row_key key, uint64_t from,
			    uint64_t to);
