/* Keeps an always-on session within its bounds. Saved sessions are never touched. */
#pragma once

#include "libop/store/store.h"

/* 0 means no bound. */
struct op_retention {
	uint64_t age_ns;
	uint64_t bytes; /* of the current session and the kept files together */
};

/*
 * Removes the oldest files of the current session while a bound is exceeded at @now, and rolls one
 * stretch of old data of each event up into a coarser file. Files being written are left alone.
 */
void op_retain(struct op_store *store, const struct op_retention *retention, uint64_t now);
