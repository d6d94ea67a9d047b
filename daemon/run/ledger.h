/* How far a recording has been stored. It outlasts a parser, so the next can count what is missing.
 */
#pragma once

#include "daemon/source/source.h"
#include "libop/event/probe.h"

/* It lies in memory from op_share(), so a broker must trust no more than that these are numbers. */
struct opd_ledger {
	uint64_t run;		/* The number of the last run in the session, or 0 if unknown. */
	uint64_t stored_until;	/* The time of the last flush, or 0 unless a recording is on. */
	uint64_t target_cpu_ns; /* All CPU time that the target had used by then. */
	uint64_t final_cpu_ns;	/* That of a launched command that has been waited for, or 0. */
	uint64_t restarts;	/* The failures of parsers that have been stored. */
	uint64_t outage_ns;	/* All the time that those have cost. */

	/* The present parser's recording, as of that flush. The accounts have no headers. */
	struct op_account accounts[OP_MOST_EVENTS];
	uint64_t has_kept_programs;
};

/* What has gone unrecorded since a parser failed. */
struct opd_outage {
	uint64_t restarts, wall_ns, cpu_ns;
	/* With the CPU time counted since the outage, this gives all that the target has used. */
	uint64_t target_cpu_ns;
	uint64_t next_reading; /* When that is to be set anew from the kernel's totals. */
};

/* Notes that the target of @options is recorded from now on, and returns what has been missed. */
struct opd_outage opd_ledger_begin(struct opd_ledger *ledger,
				   const struct opd_source_options *options);

/* Notes the target's CPU time at a flush, by which @counted_ns have been counted since @outage. */
void opd_ledger_note_cpu_time(struct opd_ledger *ledger, const struct opd_source_options *options,
			      struct opd_outage *outage, uint64_t counted_ns);
