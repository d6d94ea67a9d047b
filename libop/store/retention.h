/* Keeps an always-on session within its bounds. Saved sessions are never touched. */
#pragma once

#include "libop/store/store.h"

/* The memory for the tables of a history's file, while it is recorded and while it is rolled up. */
#define OP_HISTORY_FILE_MEMORY (3 << 20)

/* A bound of 0 is no bound. */
struct op_retention {
	uint64_t age_ns;
	uint64_t bytes; /* The size of the current session and the kept files together. */
};

/*
 * Rolls up one interval of old data of each event into a coarser file, and more while the size
 * bound is exceeded. Then removes the oldest files of the current session while a bound is exceeded
 * at
 * @now. Files that are being written are left alone.
 */
void op_retain(struct op_store *store, const struct op_retention *retention, uint64_t now);
