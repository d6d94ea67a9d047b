/* Which machine each process has by the newest records, which the collector has yet to see. */
#pragma once

#include "daemon/language/table.h"

struct opd_ahead;

/* @table must outlive the result. Until it has a scout, it only follows execs. */
struct opd_ahead *opd_ahead_new(struct opd_machine_table *table);
void opd_ahead_free(struct opd_ahead *ahead);

/* Attaches early machines of the NULL-terminated @modules from now on, or none if that is NULL. */
void opd_ahead_scout_for(struct opd_ahead *ahead, const struct opd_language_ops *const *modules);

/* Follows the task records among @records. Any thread may call this and the next. */
void opd_ahead_follow(struct opd_ahead *ahead, const GPtrArray *records);

/* Returns a new reference to the machine that @sample is from, early or not, or NULL. */
struct opd_machine *opd_ahead_ref_machine(struct opd_ahead *ahead, const struct opd_record *sample);

/* Enters a machine like @wanted in the table. It is an early one if that fits, and else is new. */
struct opd_machine *opd_ahead_adopt(struct opd_ahead *ahead, struct opd_machine wanted);

/* Drops the early machines from before @time. Returns those in the table that they displaced. */
GPtrArray *opd_ahead_drop(struct opd_ahead *ahead, uint64_t time);

/* Whether there are early machines. The caller holds one of the table's locks. */
bool opd_ahead_has_machines(const struct opd_ahead *ahead);
