/* Has each of operf's runs recorded by a parser, and starts another if that one fails. */
#pragma once

#include "daemon/run/plan.h"
#include "libop/privilege/parser.h"

struct opd_supervisor_options {
	struct opd_plan *plan;
	struct op_store *store;
	bool appends; /* The current session is added to, and not replaced. */
	struct op_notes *notes;
	void (*say_notes)(struct op_notes *notes);
};

/* What is known of a run only once it is over. */
struct opd_run_ending {
	struct opd_cpu_usage usage; /* Of a launched command that has been waited for, or zeros. */
	uint64_t counts[OP_COUNTERS];
};

/* The sums over all runs so far. The accounts have no headers. */
struct opd_run_totals {
	struct op_account accounts[OP_MOST_EVENTS];
	bool has_kept_programs;
};

struct opd_supervisor;

/* What @options points to must outlive the result. */
struct opd_supervisor *opd_supervisor_new(struct opd_supervisor_options options);
void opd_supervisor_free(struct opd_supervisor *supervisor);

/*
 * Opens the sources of the next run and begins sampling, but writes nothing. It takes over
 * @channel, which leads to a launched command or is NULL.
 */
bool opd_supervisor_begin(struct opd_supervisor *supervisor, struct opd_source *channel,
			  GError **error);

/* Records until @cue or the time @end, or until an attached target or the session has gone. */
void opd_supervisor_record(struct opd_supervisor *supervisor, struct op_cue *cue, uint64_t end);

/* Completes the sample files of the run, and adds it to @totals even if that fails. */
bool opd_supervisor_finish(struct opd_supervisor *supervisor, const struct opd_run_ending *ending,
			   struct opd_run_totals *totals, GError **error);
