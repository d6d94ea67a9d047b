/* The kind that --wall records: all the time of each thread, on and off the CPU. */
#pragma once

#include "daemon/collect/kinds/kind.h"
#include "daemon/collect/kinds/wall/polls.h"

extern const struct opd_kind_ops opd_wall_kind;

/* The state of opd_wall_kind. */
struct opd_wall;

/* Says that a source will answer the two lists below, and what the recording's sources give. */
void opd_wall_expect_polls(struct opd_wall *wall, struct opd_poll_terms terms);

/* Says that switches are no longer recorded from @time on, so that no thread has any time after it.
 */
void opd_wall_stop(struct opd_wall *wall, uint64_t time);

/*
 * Returns a struct opd_question for each blocked thread whose wait lacks its stack or its reason. A
 * wait is returned only once, since a second poll would fail as the first did.
 */
GArray *opd_wall_take_unpolled(struct opd_wall *wall);

/* Returns a struct opd_question for each thread whose OPD_THREAD_STATUS is wanted at @time. */
GArray *opd_wall_list_questions(const struct opd_wall *wall, uint64_t time);
