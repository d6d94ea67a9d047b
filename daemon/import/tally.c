#include "daemon/import/tally.h"

#define MOST_STACKS (OP_MOST_IDS / 2)

struct opd_tally *opd_tally_new(struct opd_job *job, const struct op_header *header, GError **error)
{
	int fd = opd_job_open(job, error) ? op_store_create_file(job->store, OPD_IMPORT_SESSION,
								 header->event, error)
					  : -1;

	if (fd < 0)
		return NULL;

	struct opd_tally *tally = g_new(struct opd_tally, 1);

	*tally = (struct opd_tally){
		.job = job,
		.header = *header,
		.account.header = &tally->header,
		.writer = op_writer_new_stamped(fd, header, job->store->stamp),
	};
	tally->tables = op_writer_tables(tally->writer);
	return tally;
}

void opd_tally_free(struct opd_tally *tally)
{
	op_writer_free(tally->writer);
	g_free(tally);
}

static bool fail_overflow(GError **error)
{
	return op_fail(error, OP_ERROR_FORMAT, "its counts add up to more than the limit of 2^63");
}

bool opd_tally_add_row(struct opd_tally *tally, const struct op_row *row, GError **error)
{
	uint64_t *counters = tally->account.counters;

	for (size_t i = 0; i < tally->header.column_count; i++) {
		if (tally->header.columns[i].aggregation != OP_AGGREGATE_SUM)
			continue;
		if (row->values[i] > INT64_MAX - tally->totals[i])
			return fail_overflow(error);
		tally->totals[i] += row->values[i];
	}
	if (tally->tables->stacks.count > MOST_STACKS || tally->tables->contexts->len > MOST_STACKS)
		return op_fail(error, OP_ERROR_FORMAT,
			       "it has more than the limit of %u call paths", MOST_STACKS);
	if (row->values[0])
		op_writer_add_row(tally->writer, row);
	counters[OP_COUNT_SAMPLES] += row->values[0];
	counters[OP_COUNT_WEIGHT] += row->values[1];
	return true;
}

bool opd_tally_add(struct opd_tally *tally, uint32_t context, uint32_t stack, uint64_t count,
		   GError **error)
{
	uint64_t values[OP_MOST_COLUMNS] = { count, count * tally->header.period };
	struct op_row row = {
		.time = tally->header.start_time,
		.context = context,
		.stack = stack,
		.values = values,
	};

	if (count > INT64_MAX / MAX(tally->header.period, 1))
		return fail_overflow(error);
	return opd_tally_add_row(tally, &row, error);
}

bool opd_tally_finish(struct opd_tally *tally, GError **error)
{
	for (enum op_counter counter = 0; counter < OP_COUNTERS; counter++)
		op_writer_count(tally->writer, tally->header.start_time, 1, counter,
				tally->account.counters[counter]);
	opd_job_account(tally->job, &tally->account);
	return op_writer_finish(tally->writer, error);
}
