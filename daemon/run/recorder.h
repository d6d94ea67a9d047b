/* One recording of this machine: its sources, a collector, and the clock that flushes it. */
#pragma once

#include "daemon/run/ledger.h"
#include "daemon/source/sources.h"

struct opd_recorder_options {
	struct opd_source_options sources;
	/* The recorder sets the headers, the session, the run, and what @sources implies. */
	struct opd_collector_options collector;
	struct opd_ledger *ledger; /* Each flush brings it up to date. It may be NULL. */

	/* These only go into the headers. */
	bool resumes_command; /* The process that is attached to was launched by this run. */
	unsigned separation;  /* enum op_separation bits. */
	const char *command;
	bool is_bounded; /* Old samples are removed, so the session is a history. */
	const char *vmlinux;
};

/* Returns how many series of sample files a recording writes. A kind without events has one. */
static inline size_t opd_series_count_of(const struct opd_recorder_options *options)
{
	return MAX(options->sources.events->len, 1);
}

/* Fills in a header for each series of a recording, but for its id. Their text is put in @strings.
 */
void opd_describe_recording(const struct opd_recorder_options *options, struct op_header *headers,
			    GStringChunk *strings);

struct opd_recorder;

/* Takes over @sources, and writes nothing yet. What @options points to must outlive the result. */
struct opd_recorder *opd_recorder_new(const struct opd_recorder_options *options,
				      struct opd_sources *sources);
void opd_recorder_close(struct opd_recorder *recorder);
OP_DEFINE_AUTO(opd_recorder, opd_recorder_close)

/* Begins sampling, as run number @run of the current session. */
void opd_recorder_start(struct opd_recorder *recorder, uint64_t run);

/*
 * Records until @fd is readable, for at most a second and not past @deadline, and returns whether
 * it is. What the user should hear of is added to @notes.
 */
bool opd_recorder_run(struct opd_recorder *recorder, int fd, uint64_t deadline,
		      struct op_notes *notes);

/* Writes every sample so far. With @seal it also completes the sample files; new ones follow. */
bool opd_recorder_flush(struct opd_recorder *recorder, bool seal, struct op_notes *notes,
			GError **error);

/* Flushes, and waits until a report would also find the kept files. */
bool opd_recorder_dump(struct opd_recorder *recorder, struct op_notes *notes, GError **error);

/* Returns whether sampled files are still being read or copied. */
bool opd_recorder_is_examining(const struct opd_recorder *recorder);

/* Goes on as a new recording, after the current session was moved or removed. */
void opd_recorder_start_over(struct opd_recorder *recorder);

/* Returns why samples cannot be written at present, or NULL. */
const char *opd_recorder_trouble(const struct opd_recorder *recorder);

/* Returns why the last flush failed, whoever asked for it, or NULL. */
const char *opd_recorder_failure(const struct opd_recorder *recorder);

/* Returns whether the last flush found the session deleted. Only a new recording can mend that. */
bool opd_recorder_is_removed(const struct opd_recorder *recorder);

/* Returns whether every recorded thread has ended. That is never so for a cgroup or the system. */
bool opd_recorder_all_targets_exited(const struct opd_recorder *recorder);

/*
 * Ends sampling and completes the sample files. @usage is the CPU time that a launched command was
 * found to have used when it was waited for, or zeros.
 */
bool opd_recorder_finish(struct opd_recorder *recorder, struct opd_cpu_usage usage,
			 struct op_notes *notes, GError **error);

/* Returns the account of @event so far. It lives as long as the recorder. */
const struct op_account *opd_recorder_account(const struct opd_recorder *recorder, size_t event);

/* Adds @amount to @counter of each event. */
void opd_recorder_count(struct opd_recorder *recorder, enum op_counter counter, uint64_t amount);
