/* The kind that --wall records: all the time of each thread, on and off the CPU. */
#pragma once

#include "daemon/collect/kinds/kind.h"

/* The mean time between two polls of the blocked threads. */
#define OPD_POLL_INTERVAL (5 * OP_MILLISECOND)

extern const struct opd_kind_ops opd_wall_kind;

/* The state of opd_wall_kind. */
struct opd_wall;

struct opd_thread_id {
	uint32_t pid, tid;
};

/*
 * Returns the struct opd_thread_id of each blocked thread whose wait has no stack. A wait is
 * returned only once, since a second poll would fail as the first did.
 */
GArray *opd_wall_take_unpolled(struct opd_wall *wall);
