/* Tidies a store on a thread of its own, as that can take far longer than samples can wait. */
#pragma once

#include "libop/store/retention.h"

struct opd_upkeep;

struct opd_upkeep_task {
	struct op_retention retention;
	/* The sources of what was sampled in so many last seconds are to be kept. It may be 0. */
	uint32_t source_seconds;
	uint64_t keep_quota;
};

/*
 * Begins @task on @store, or only to prune its kept files if that is NULL. A recorder
 * may go on writing, if it was flushed just before. No session may be saved or removed meanwhile.
 */
struct opd_upkeep *opd_upkeep_start(struct op_store *store, const struct opd_upkeep_task *task);

/* Returns a descriptor that is readable once the work is done. */
int opd_upkeep_fd(const struct opd_upkeep *upkeep);

bool opd_upkeep_is_done(const struct opd_upkeep *upkeep);

/* Waits until the work is done, and frees @upkeep. */
void opd_upkeep_finish(struct opd_upkeep *upkeep);
