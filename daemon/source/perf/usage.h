/* The user and system time of a running command or of attached processes, from /proc. */
#pragma once

#include "daemon/source/source.h"

struct opd_usage;

/*
 * Counts from now on for @pids, in which parents come before their children. With
 * @follows_children, it also counts the processes that are born later.
 */
struct opd_usage *opd_usage_new(const GArray *pids, bool follows_children);
void opd_usage_free(struct opd_usage *usage);

/* Takes note of @record if it tells of the birth or the end of a process. */
void opd_usage_observe(struct opd_usage *usage, const struct opd_record *record);

/*
 * Returns what has been used so far. It never falls, and counts no time twice. Children that have
 * ended do not raise it above @most_ns.
 */
struct opd_cpu_usage opd_usage_read(struct opd_usage *usage, uint64_t most_ns);
