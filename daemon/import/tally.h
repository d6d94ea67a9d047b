/* Writes one event of a format that holds only sums, without times. */
#pragma once

#include "daemon/import/job.h"
#include "libop/store/writer.h"

struct opd_tally {
	struct opd_job *job;
	struct op_header header;
	struct op_account account;
	struct op_writer *writer;
	struct op_tables *tables;
	uint64_t totals[OP_MOST_COLUMNS];
};

/* Creates the sample file for @header. Frames, stacks and contexts are interned in its @tables. */
struct opd_tally *opd_tally_new(struct opd_job *job, const struct op_header *header,
				GError **error);
void opd_tally_free(struct opd_tally *tally);
OP_DEFINE_AUTO(opd_tally, opd_tally_free)

/* Adds @count samples, each of the header's period. Fails past the limits of a sample file. */
bool opd_tally_add(struct opd_tally *tally, uint32_t context, uint32_t stack, uint64_t count,
		   GError **error);

/* Does the same for a @row with a value for each column of the header. */
bool opd_tally_add_row(struct opd_tally *tally, const struct op_row *row, GError **error);

/* Completes the file, with the counters of the account. */
bool opd_tally_finish(struct opd_tally *tally, GError **error);
