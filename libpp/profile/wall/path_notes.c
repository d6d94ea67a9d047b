#include "libpp/profile/wall/path_notes.h"

#include "libop/rights.h"

/* Returns the share of @series in @rows whose innermost frame is @placeholder. */
static double percent_in(const struct pp_rows *rows, const struct pp_series *series,
			 const char *placeholder)
{
	const struct op_tables *tables = rows->profile->tables;
	uint64_t part = 0, all = 0;

	PP_EACH_ROW(row, rows) {
		if (rows->profile->series->pdata[row->series_index] != series)
			continue;

		struct op_frame frame = op_frame_at(tables, pp_row_frame(rows->profile, row));
		const struct op_image *image = &op_image_at(tables, frame.image)->image;

		all += row->cost.weight;
		if (image->kind == OP_IMAGE_PLACEHOLDER && g_str_equal(image->path, placeholder))
			part += row->cost.weight;
	}
	return op_percent(part, all);
}

static const char *why_no_path(const struct pp_series *series)
{
	if (series->header.target == OP_TARGET_CGROUP || series->header.target == OP_TARGET_SYSTEM)
		return "a cgroup or a system has none; record a command";
	if (series->header.is_bounded)
		return "a history is not followed to one; record a command";
	if (series->growing_files)
		return "the recording is still going on";
	if (series->abandoned_files || series->account.counters[OP_COUNT_RESTARTS])
		return "the recorder failed or was killed before that";
	if (series->account.counters[OP_COUNT_LOST_TASK_RECORDS])
		return "the kernel may have dropped the record of that";
	return "none was recorded, or the disk had no room for the path; record until the program "
	       "exits";
}

static void note_series(const struct pp_rows *rows, const struct pp_series *series,
			struct op_notes *notes)
{
	double pathless = percent_in(rows, series, OP_PLACEHOLDER_UNKNOWN_PATH),
	       unknown = percent_in(rows, series, OP_PLACEHOLDER_UNKNOWN_WAKER),
	       outside = percent_in(rows, series, OP_PLACEHOLDER_OUTSIDE_WAKER);
	g_autofree char *remedy = op_remedy(OP_RIGHT_KERNEL, series->header.standing);

	if (pathless >= OP_NOTICEABLE_PERCENT)
		op_note(notes, OP_NOTE_PARTIAL_PATH,
			"%.0f%% of critical-time is in " OP_PLACEHOLDER_UNKNOWN_PATH
			": the path is followed back from an exit, and %s",
			pathless, why_no_path(series));
	if (outside >= OP_LARGE_PERCENT)
		op_note(notes, OP_NOTE_PARTIAL_PATH,
			"%.0f%% of critical-time is in " OP_PLACEHOLDER_OUTSIDE_WAKER
			": waits that were ended by a process that is not recorded",
			outside);
	if (series->header.scope & OP_SCOPE_KERNEL_DENIED && pathless < 100)
		op_note(notes, OP_NOTE_PARTIAL_PATH,
			"the critical path follows only forks and exits, and %.0f%% of it is "
			"in " OP_PLACEHOLDER_UNKNOWN_WAKER "; as root it also follows locks, pipes "
			"and other wake-ups to the thread behind them; %s",
			unknown, remedy);
	else if (unknown >= OP_NOTICEABLE_PERCENT)
		op_note(notes, OP_NOTE_PARTIAL_PATH,
			"%.0f%% of critical-time is in " OP_PLACEHOLDER_UNKNOWN_WAKER
			": another thread may have ended those waits, but no wake-up was recorded",
			unknown);
}

void pp_note_critical_path(const struct pp_rows *rows, struct op_notes *notes)
{
	OP_EACH(struct pp_series, series, rows->profile->series) {
		if (pp_is_critical_time(series))
			note_series(rows, series, notes);
	}
}
