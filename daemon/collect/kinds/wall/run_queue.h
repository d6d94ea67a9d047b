/* Finds how much of one thread's blocked waits was a wait for a CPU, where wake-ups are not seen.
 */
#pragma once

#include "daemon/collect/kinds/wall/rows.h"

/* All zeros is that of a thread of which nothing is known. */
struct opd_run_queue {
	GArray *held;	   /* The waits that are not stored yet, or NULL. */
	uint64_t held_ns;  /* How much of them may have been on the run queue. */
	bool has_total;	   /* It is set from the start for a new thread, whose total is 0. */
	uint64_t total_ns; /* The kernel's total at the last reading. */
	/* What the total has grown by, less the preempted time that has been stored since. */
	int64_t owed_ns;
};

/* Keeps @wait, which has ended, until a reading. At most its last @most_ns were on the run queue.
 */
void opd_run_queue_hold(struct opd_run_queue *queue, struct opd_wall_rows *rows,
			const struct opd_wait *wait, uint64_t most_ns);

/* Whether a reading is worth its cost at @time. */
bool opd_run_queue_wants_reading(const struct opd_run_queue *queue, uint64_t time);

/* Returns when the oldest held wait ended, or UINT64_MAX if there is none. */
uint64_t opd_run_queue_oldest(const struct opd_run_queue *queue);

/* Takes the kernel's total, which was read after @time, and stores the waits that ended before. */
void opd_run_queue_read(struct opd_run_queue *queue, struct opd_wall_rows *rows, uint64_t total_ns,
			uint64_t time);

/* Stores all held waits without a reading, and frees what @queue has. */
void opd_run_queue_give_up(struct opd_run_queue *queue, struct opd_wall_rows *rows);
