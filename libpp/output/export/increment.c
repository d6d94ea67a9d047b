/*
 * The loaded rows have lost most of their labels, so the samples are read again from their file,
 * and each stored row that the specification accepts is copied with all its labels and columns.
 *
 * The account of the archive stays that of its source, but for the samples that it lacks, which are
 * counted as filtered. So all that is newly seen is first counted as filtered, and each row that is
 * added takes its samples back. If they were filtered by an earlier call, that makes the counter of
 * this file negative, and the sum over the archive right.
 *
 * A level in the selected time needs its earlier changes, so those columns of earlier rows are
 * kept.
 */

#include "libpp/output/export/increment.h"

#include "libop/store/fields.h"
#include "libop/store/merge.h"
#include "libop/store/origin.h"
#include "libpp/profile/scripts.h"
#include "libpp/select/late_names.h"

struct sifting {
	const struct pp_profile *profile;
	const struct op_header *header;
	struct pp_holdings *holdings;
	struct pp_increment result;
	struct pp_counts account; /* That of the whole source file, as holdings.h describes it. */
	struct pp_counts counts;  /* What is to be written. */
	struct op_pairs programs; /* The key_of_program() of each selected row. */
	uint32_t level_columns;
	uint64_t rest[OP_MOST_COLUMNS];
	uint64_t time, run; /* Those of the last row, whether or not it was kept. */
};

/* Returns a bit for each column of the rows at @time that is wanted. */
static uint32_t columns_at(const struct sifting *sifting, uint64_t time)
{
	struct pp_window window = sifting->profile->selection->window;
	/* A bucket belongs to the window that holds its middle, as it does in reports. */
	uint64_t middle = time + sifting->header->bucket_ns / 2;

	if (middle >= window.end)
		return 0;
	return middle < window.start ? sifting->level_columns : UINT32_MAX;
}

static bool is_selected(const struct sifting *sifting, const struct op_tables *tables,
			const struct op_row *row)
{
	const struct pp_profile *profile = sifting->profile;
	const struct op_context *context = op_context_at(tables, row->context);
	const struct op_image *image = pp_selected_image(&profile->request, tables, row->stack);
	const char *application =
		context->application ? context->application : OP_PLACEHOLDER_DAMAGED;

	return pp_spec_check_context(profile->request.spec, context) == PP_TAGS &&
	       pp_spec_check_image(profile->request.spec, application, image) == PP_TAGS &&
	       (!profile->request.exclude_dependent || !pp_is_dependent(image, application));
}

/* Adds @amount to @counter, at the time and in the run of the last row. */
static void count_here(struct sifting *sifting, enum op_counter counter, uint64_t amount)
{
	pp_counts_add(&sifting->counts, (struct pp_count){ .time = sifting->time,
							   .run = sifting->run,
							   .counter = counter,
							   .amount = amount });
}

static struct op_pair key_of_program(uint64_t pid, uint64_t start, const char *application)
{
	return (struct op_pair){ .first = start,
				 .second =
					 pid << 32 | (application ? g_str_hash(application) : 0) };
}

/* Whether the request takes only some of the samples in a file. */
static bool is_narrowed(const struct pp_request *request)
{
	unsigned of_whole_files = 1U << PP_TAG_ARCHIVE | 1U << PP_TAG_SESSION |
				  1U << PP_TAG_SESSION_EXCLUDE | 1U << PP_TAG_EVENT |
				  1U << PP_TAG_COUNT | 1U << PP_TAG_UNIT_MASK;

	for (enum pp_tag tag = 0; tag < PP_TAGS; tag++) {
		if (request->spec->values[tag] && !(of_whole_files >> tag & 1))
			return true;
	}
	return false;
}

/* An archive of some samples must not give away the arguments of the programs that it leaves out.
 */
static bool sift_process(void *data, const struct op_process *process)
{
	struct sifting *sifting = data;
	struct op_pair key = key_of_program(process->pid, process->start, process->application);
	bool is_new = !op_processes_know(sifting->holdings->processes, process) &&
		      (!is_narrowed(&sifting->profile->request) ||
		       op_pairs_find(&sifting->programs, key.first, key.second));

	sifting->result.has_anything |= is_new;
	return is_new;
}

static bool sift_row(void *data, const struct op_tables *tables, struct op_row *row)
{
	struct sifting *sifting = data;
	const struct op_context *context = op_context_at(tables, row->context);
	struct op_pair key =
		key_of_program(context->pid, context->process_start, context->application);
	uint32_t columns = is_selected(sifting, tables, row) ? columns_at(sifting, row->time) : 0;
	uint64_t any = columns == UINT32_MAX;

	sifting->time = row->time;
	sifting->run = context->run;
	if (columns == UINT32_MAX)
		op_pairs_intern(&sifting->programs, key.first, key.second);
	pp_account_for_row(&sifting->account, sifting->header, row, sifting->run);
	if (!pp_holdings_subtract_row(sifting->holdings, tables, row, columns, sifting->rest))
		return false;
	for (size_t i = 0; i < sifting->header->column_count; i++)
		any |= sifting->rest[i];
	if (!any)
		return false;
	row->values = sifting->rest;
	for (size_t i = 0; i < PP_COUNTED_COLUMNS; i++) {
		int column = op_header_find_column(sifting->header, pp_counted_columns[i].name);
		uint64_t amount = column < 0 ? 0 : row->values[column];

		count_here(sifting, pp_counted_columns[i].stored, amount);
		count_here(sifting, pp_counted_columns[i].filtered, -amount);
	}
	sifting->result.has_rows = sifting->result.has_anything = true;
	return true;
}

static void take_count(void *data, uint64_t time, uint64_t run, enum op_counter counter,
		       uint64_t amount)
{
	pp_account_for_count(
		&((struct sifting *)data)->account,
		(struct pp_count){
			.time = time, .run = run, .counter = counter, .amount = amount });
}

static bool sift_mark(void *data, const struct op_mark *mark)
{
	struct sifting *sifting = data;
	bool is_new = pp_holdings_subtract_mark(sifting->holdings, mark);

	sifting->result.has_anything |= is_new;
	return is_new;
}

static bool sift_stretch(void *data, const struct op_tables *tables,
			 const struct op_stretch *stretch)
{
	struct sifting *sifting = data;
	const struct pp_profile *profile = sifting->profile;
	bool is_new =
		pp_selects_stretch(profile, op_context_at(tables, stretch->context), stretch) &&
		pp_holdings_subtract_stretch(sifting->holdings, tables, stretch);

	sifting->result.has_anything |= is_new;
	return is_new;
}

static bool wants_names(void *data, const struct op_tables *tables, uint32_t image)
{
	struct sifting *sifting = data;
	bool is_new = pp_holdings_lack_names(sifting->holdings, tables, image);

	sifting->result.has_anything |= is_new;
	return is_new;
}

/*
 * Returns how much of @count the archive should have. Rates are taken over wall time, so it gets
 * only that of the window. The runs of a command keep theirs.
 */
static uint64_t wanted_amount(const struct sifting *sifting, struct pp_count count)
{
	struct pp_window window = sifting->profile->selection->window;
	/* Wall time is counted when it has passed. */
	uint64_t end = count.time + sifting->header->bucket_ns;

	if (count.counter != OP_COUNT_WALL_NS || op_target_is_launched(sifting->header->target) ||
	    !sifting->profile->request.spec->values[PP_TAG_TIME])
		return count.amount;
	return op_sub_saturating(MIN(end, window.end),
				 MAX(op_sub_saturating(end, count.amount), window.start));
}

static void count_the_rest(struct sifting *sifting)
{
	g_autofree uint64_t *rest =
		pp_holdings_subtract_account(sifting->holdings, &sifting->account);

	for (uint32_t id = 1; id <= sifting->account.cells.count; id++) {
		struct pp_count count = pp_counts_at(&sifting->account, id);

		count.amount =
			op_sub_saturating(rest[id], count.amount - wanted_amount(sifting, count));
		pp_counts_add(&sifting->counts, count);
		for (size_t i = 0; i < PP_COUNTED_COLUMNS; i++) {
			if (count.counter == pp_counted_columns[i].filtered) {
				count.counter = pp_counted_columns[i].stored;
				count.amount = -count.amount;
				pp_counts_add(&sifting->counts, count);
			}
		}
	}
}

/* A file that a time has cut is whole again once it is taken from the recording without one. */
static void count_cuts(struct sifting *sifting)
{
	struct pp_holdings *holdings = sifting->holdings;

	if (!sifting->time)
		return;
	if (pp_profile_cuts_runs(sifting->profile) && !holdings->cut_files &&
	    (sifting->result.has_rows || !holdings->files)) {
		count_here(sifting, OP_COUNT_CUT_FILES, 1);
	} else if (!sifting->profile->request.spec->values[PP_TAG_TIME] &&
		   sifting->header->directory_stamp > OP_ARCHIVE_STAMP) {
		count_here(sifting, OP_COUNT_CUT_FILES, -holdings->cut_files);
		holdings->cut_files = 0;
	}
}

struct pp_increment pp_write_increment(struct op_writer *writer, struct op_reader *reader,
				       struct pp_holdings *holdings,
				       const struct pp_profile *profile)
{
	static const struct op_sieve sieve = {
		.keeps_row = sift_row,
		.keeps_mark = sift_mark,
		.keeps_stretch = sift_stretch,
		.keeps_process = sift_process,
		.keeps_names = wants_names,
		.counter = take_count,
	};
	struct sifting sifting = { .profile = profile,
				   .header = op_reader_header(reader),
				   .holdings = holdings,
				   .level_columns = op_level_columns(op_reader_header(reader)) };
	struct op_tables *tables = op_writer_tables(writer);

	pp_holdings_begin(holdings, sifting.header);
	sifting.result.state = op_merge(writer, sifting.header, reader, &sieve, &sifting);
	/* The files outside a time window are not archived, but the names in them are. */
	if (profile->selection->other_files->len)
		pp_copy_late_names(tables, tables, profile->tables);
	count_the_rest(&sifting);
	count_cuts(&sifting);
	for (uint32_t id = 1; id <= sifting.counts.cells.count; id++) {
		struct pp_count count = pp_counts_at(&sifting.counts, id);

		op_writer_count(writer, count.time, count.run, count.counter, count.amount);
		sifting.result.has_anything |= count.amount != 0;
	}
	pp_counts_clear(&sifting.account);
	pp_counts_clear(&sifting.counts);
	op_pairs_clear(&sifting.programs);
	return sifting.result;
}
