/* Records one session from start to end: a command, perhaps several times, or another target. */
#pragma once

#include "daemon/run/plan.h"
#include "libop/relay.h"

struct opd_runs_options {
	/*
	 * The command, or an empty list. It is recorded if the plan's target is a launched one.
	 * Otherwise it only runs meanwhile, and its end is the end of the recording.
	 */
	const char *const *argv;
	const char *directory; /* The session directory. */
	const char *save;      /* A name to store the session under as well, or NULL. */
	bool appends;	       /* The current session is added to, and not replaced. */
	uint64_t duration_ns;  /* The longest that a run is recorded, or 0 for no limit. */
	uint64_t repeats;      /* How often the command is to run. It is at least 1. */

	struct op_notes *notes;
	/* Shows @notes to the user and empties the list. It is called as the recording goes on. */
	void (*say_notes)(struct op_notes *notes);
};

struct opd_runs_result {
	const char *directory;	/* The session directory, as the store names it. */
	uint64_t count;		/* The runs that were recorded. */
	bool has_kept_programs; /* There are sources that could be kept. */
};

struct opd_runs;

/*
 * Does all that can fail without touching a session: it forks the command and holds it, takes the
 * session directory, and begins sampling. @plan and @options must outlive the result.
 */
struct opd_runs *opd_runs_open(struct opd_plan *plan, const struct opd_runs_options *options,
			       GError **error);
void opd_runs_free(struct opd_runs *runs);
OP_DEFINE_AUTO(opd_runs, opd_runs_free)

/* Records all runs, and completes and saves the session. */
bool opd_runs_record(struct opd_runs *runs, struct opd_runs_result *result, GError **error);

/* After a success, returns the accounts of all runs in one line, and adds their notes. */
char *opd_runs_summarize(const struct opd_runs *runs);

/*
 * Lets go of the sources and the session directory, and waits for a command that has outlasted the
 * recording. Returns how it ended, or zeros if there is no command.
 */
struct op_job opd_runs_wait(struct opd_runs *runs);
