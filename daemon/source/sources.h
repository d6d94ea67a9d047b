/* The sources of one recording, which together drive its collector. */
#pragma once

#include "daemon/source/source.h"

struct opd_sources;

struct opd_sources *opd_sources_new(void);
void opd_sources_free(struct opd_sources *sources);
OP_DEFINE_AUTO(opd_sources, opd_sources_free)

/* Takes over @source. If a recording has sources, at least one must have feed(). */
void opd_sources_add(struct opd_sources *sources, struct opd_source *source);

/* Starts all sources, whose records go to @collector. */
void opd_sources_start(struct opd_sources *sources, struct opd_collector *collector);

/*
 * Waits until a source has work, @fd is readable or the time is @deadline, and then advances the
 * collector over what is queued. Returns whether @fd is readable.
 */
bool opd_sources_run(struct opd_sources *sources, int fd, uint64_t deadline);

/* Advances the collector to the present. */
void opd_sources_catch_up(struct opd_sources *sources);

/* Advances the collector to the present, and brings its account up to date. */
void opd_sources_sync(struct opd_sources *sources);

/* Stops all sources, and has the collector process their last records and counters. */
void opd_sources_finish(struct opd_sources *sources, struct opd_cpu_usage usage);

/* Returns whether any source knows that no recorded thread is left. */
bool opd_sources_all_targets_exited(const struct opd_sources *sources);

/* Calls foresee() of each source. Any thread may do so once they have begun to start. */
void opd_sources_foresee(struct opd_sources *sources, const struct opd_record *record);

/* Shows @record to the peers of @source, and gives it to the collector, which takes it over. */
void opd_source_emit(struct opd_source *source, struct opd_record *record);
