/* Paths through time that share their beginnings, in a bounded amount of memory. */
#pragma once

#include "daemon/collect/kinds/deferred_rows.h"
#include "daemon/collect/path/grid.h"

enum opd_step_type {
	OPD_STEP_RUNNING,	/* Its stacks are those of the samples on the path. */
	OPD_STEP_SAMPLE,	/* It takes no time, and @ns is its period. */
	OPD_STEP_WAITING,	/* Runnable, or blocked by something that is no thread. */
	OPD_STEP_OUTSIDE_WAKER, /* Blocked until a thread that is not recorded ended that. */
	OPD_STEP_UNKNOWN_WAKER, /* Blocked, and another thread may have ended that. */
	OPD_STEP_EXITING,	/* In the kernel's work for an exit, which is not sampled. */
	OPD_STEP_LOST,
	OPD_STEP_PAUSED,
};

/* Some time that one thread spent in one way. It is the sum of several if they are in one slot. */
struct opd_step {
	uint64_t from, to;
	uint64_t ns; /* How much of that time it has. */
	struct opd_row_key key;
	uint32_t type;	 /* enum opd_step_type */
	uint32_t bursts; /* How often the thread began to run in it. */
};

struct opd_paths;
struct opd_path;

struct opd_paths_options {
	struct opd_grid grid;
	int directory;	     /* Where a temporary file may be made, or -1. */
	unsigned most_steps; /* How many steps may be in memory. */
};

struct opd_paths *opd_paths_new(struct opd_paths_options options);
/* Every path must have been freed. */
void opd_paths_free(struct opd_paths *paths);

/* Returns the bytes of memory that steps take. */
size_t opd_paths_memory(const struct opd_paths *paths);

/* Returns a path without steps. */
struct opd_path *opd_path_new(struct opd_paths *paths);
void opd_path_free(struct opd_path *path);

/* Gives @path the steps of @other in place of its own. Both can then go on separately. */
void opd_path_assign(struct opd_path *path, const struct opd_path *other);

/* Appends @step, which begins where @path ends. */
void opd_path_extend(struct opd_path *path, const struct opd_step *step);

typedef void opd_step_visitor(void *data, const struct opd_step *step);

/*
 * Visits the steps of @path, the latest slot first. Returns false, and visits none, if the disk had
 * no room for them or cannot be read.
 */
bool opd_path_walk(struct opd_path *path, opd_step_visitor *visit, void *data);
