/*
 * Each batch is a profile of its own, so that a pusher holds nothing between batches but the
 * cursor's positions, however many weeks it runs. The price is that each batch decodes a growing
 * file from its start, for the definitions of its stacks. A file grows for five minutes at most.
 *
 * A backlog is cut into batches between files. A file that is too old as a whole is counted from
 * its counters, without decoding its rows. A batch gets its label for the host from its first file,
 * so it also ends where that name changes.
 */
#include "libpp/push/unsent.h"

#include <fcntl.h>

#include "libop/progress.h"
#include "libop/store/fields.h"
#include "libpp/profile/load.h"
#include "libpp/push/profile_type.h"

#define BATCH_ROWS 250000 /* A batch with this many rows begins no further file. */

static const char *const gap_causes[] = {
	[PP_GAP_REMOVED] = "their files were removed before they were read",
	[PP_GAP_ROLLED_UP] = "a roll-up has merged up to a minute of them with some that were sent",
	[PP_GAP_LEFT_SESSION] =
		"their recording has left the session; if it was saved, push it with session:NAME",
};

/* Returns a profile without rows, to whose files it has attached @cursor. */
static struct pp_profile *select_files(const struct pp_request *request, struct pp_cursor *cursor,
				       GError **error)
{
	for (int retries = 0;; retries++) {
		struct pp_profile *profile = pp_profile_new(request, error);

		if (!profile || pp_cursor_attach(cursor, profile->selection, profile->notes) ||
		    retries == PP_MOST_RESELECTIONS)
			return profile;
		pp_cursor_detach(cursor);
		pp_profile_unref(profile);
	}
}

/* Whether @file is complete, wholly unread and ends by @oldest. If so, sets the times of @span. */
static bool is_too_old(const struct pp_cursor_file *file, uint64_t oldest,
		       struct pp_sample_span *span)
{
	if (file->is_growing || file->resume.rows || file->resume.time)
		return false;

	/* Finding the span can use a reader up, and the file's own may still be needed. */
	OP_AUTO(op_reader) reader = op_reader_open(AT_FDCWD, file->path, NULL);

	if (reader)
		op_reader_find_span(reader, &span->start, &span->end);
	return reader && span->end <= oldest;
}

static void count_samples(void *span, G_GNUC_UNUSED uint64_t time, G_GNUC_UNUSED uint64_t run,
			  enum op_counter counter, uint64_t amount)
{
	if (counter == OP_COUNT_SAMPLES)
		((struct pp_sample_span *)span)->count += amount;
}

static void skip_file(struct pp_unsent *unsent, struct pp_cursor *cursor,
		      struct pp_cursor_file *file, struct pp_sample_span span)
{
	OP_AUTO(op_tables) tables = op_tables_new();
	struct op_visitor visitor = { .tables = tables, .counter = count_samples, .data = &span };

	op_reader_read(file->reader, &visitor);
	if (span.count)
		pp_sample_span_add(&unsent->too_old, span);
	pp_cursor_skip(cursor, file, span.end);
}

/* Returns the number of new rows in @file. */
static uint64_t read_file(struct pp_unsent *unsent, struct pp_cursor *cursor,
			  struct pp_cursor_file *file, struct pp_loader *loader)
{
	pp_loader_read_once(loader, file->reader, file->path);

	struct op_reader_progress progress = op_reader_progress(file->reader);

	if (progress.rows)
		g_ptr_array_add(unsent->files, g_strdup(file->path));
	pp_cursor_advance(cursor, file);
	return progress.rows - progress.skipped_rows;
}

static void read_batch(struct pp_unsent *unsent, struct pp_cursor *cursor, struct pp_loader *loader,
		       uint64_t oldest)
{
	struct pp_cursor_file *file;
	g_autofree char *host = NULL;
	uint64_t rows = 0;

	while ((file = pp_cursor_next(cursor, rows < BATCH_ROWS))) {
		const char *own_host = op_reader_header(file->reader)->host;
		struct pp_sample_span span = { 0 };

		/* Unless a file was finished, the next batch would stop at the same place. */
		if (g_strcmp0(host, own_host) != 0 && unsent->has_finished_file)
			break;
		g_free(host);
		host = g_strdup(own_host);
		op_tell_progress("reading samples", cursor->next - 1, cursor->files->len);
		if (is_too_old(file, oldest, &span))
			skip_file(unsent, cursor, file, span);
		else
			rows += read_file(unsent, cursor, file, loader);
		unsent->has_finished_file |= file->stage == PP_FILE_DONE;
	}
	op_end_progress();
}

static void describe_gaps(struct pp_unsent *unsent, const GArray *gaps)
{
	for (guint i = 0; i < gaps->len; i++) {
		const struct pp_gap *gap = &g_array_index(gaps, struct pp_gap, i);
		g_autofree char *when = pp_format_time(gap->time);

		g_ptr_array_add(unsent->gaps, g_strdup_printf("skipped samples after %s: %s", when,
							      gap_causes[gap->cause]));
	}
}

static bool is_wanted(const struct pp_rows *rows, const struct pp_row *row, const void *request)
{
	return ((const struct pp_request *)request)->measures ||
	       pp_is_usually_pushed(pp_class_at(rows, row->class_index)->series);
}

static bool is_recent(const struct pp_rows *rows G_GNUC_UNUSED, const struct pp_row *row,
		      const void *oldest)
{
	return row->time >= *(const uint64_t *)oldest;
}

bool pp_unsent_load(struct pp_unsent *unsent, const struct pp_request *request,
		    struct pp_cursor *cursor, uint64_t oldest, GError **error)
{
	static const char *const all_measures[] = { "all", NULL };
	struct pp_request timed = *request;

	timed.allow_empty = true;
	timed.retain |= PP_LABEL_TIME;
	timed.measures = request->measures ? request->measures : all_measures;

	OP_AUTO(pp_profile) profile = select_files(&timed, cursor, error);

	if (!profile)
		return false;

	OP_SCOPED(pp_rejected_clear) struct pp_rejected rejected = { 0 };
	OP_AUTO(pp_loader) loader = pp_loader_new(profile, &rejected);

	unsent->files = g_ptr_array_new_with_free_func(g_free);
	unsent->gaps = g_ptr_array_new_with_free_func(g_free);
	read_batch(unsent, cursor, loader, oldest);
	pp_loader_settle_levels(loader);
	pp_cursor_expire(cursor, oldest);
	describe_gaps(unsent, cursor->gaps);
	unsent->has_moved = cursor->has_moved;
	unsent->has_more = pp_cursor_backlog(cursor) > 0;
	pp_cursor_detach(cursor);

	OP_AUTO(pp_rows) loaded = pp_load_finish(profile, loader, &rejected, error);

	if (!loaded)
		return false;

	OP_AUTO(pp_rows) all = pp_rows_where(loaded, is_wanted, request);

	PP_EACH_ROW(row, all) {
		if (!is_recent(all, row, &oldest))
			pp_sample_span_add_row(&unsent->too_old, profile, row);
	}
	unsent->rows = pp_rows_where(all, is_recent, &oldest);
	return true;
}

void pp_unsent_clear(struct pp_unsent *unsent)
{
	g_clear_pointer(&unsent->rows, pp_rows_unref);
	g_clear_pointer(&unsent->files, g_ptr_array_unref);
	g_clear_pointer(&unsent->gaps, g_ptr_array_unref);
}
