/*
 * A live profile stays attached to a cursor, and adds each new row to two stores:
 *
 * - The recent rows keep their time, and are dropped as they leave the window. The window ends at
 *   the latest bucket that was read, and not at the time of day.
 * - The sums cover the whole session, without time. There is one set for each grain, so that a
 *   ranking of functions costs as much as there are functions, however many stacks there are. The
 *   sums by function need every sampled frame named, so the coarse sets wait until one is shown.
 *
 * For example, 100 samples of f from two callers in one thread, spread over ten buckets, are up to
 * 20 recent rows, two sums by stack, one by function and one by thread.
 *
 * The rows of a level are its changes. They have no time, and their sums are the present level.
 *
 * Both stores keep costs as they were recorded. They are weighed when they are shown, because the
 * time of a cycle and the weight of a typical sample become better known as the session grows.
 *
 * Invariants: all sets of sums that have been built have the same total. Once no file is unread,
 * that is the total that a report on the session gives. A sum cannot give a file's samples back, so
 * when a file is removed or replaced, everything is dropped and the session is read anew.
 */
#include "libpp/live/live.h"

#include "libpp/live/cursor.h"
#include "libpp/profile/weights.h"
#include "libpp/select/late_names.h"

struct pp_live *pp_live_new(const struct pp_request *request,
			    const struct pp_calls_options *options, uint64_t window_ns)
{
	struct pp_live *live = g_new(struct pp_live, 1);

	*live = (struct pp_live){
		.request = *request,
		.options = *options,
		.window_ns = window_ns,
		.recent = OP_SLOTS_NEW(struct pp_row),
	};
	for (enum pp_grain grain = 0; grain < PP_GRAINS; grain++)
		live->sums[grain].rows = OP_SLOTS_NEW(struct pp_row);
	live->request.merge = ~0U;
	live->request.retain = PP_LABEL_PROCESS | PP_LABEL_THREAD | PP_LABEL_TIME |
			       PP_LABEL_SERVICE | PP_LABEL_HOST;
	return live;
}

static void forget(struct pp_live *live)
{
	g_clear_pointer(&live->cursor, pp_cursor_free);
	g_clear_pointer(&live->calls, pp_calls_free);
	g_clear_pointer(&live->loader, pp_loader_free);
	g_clear_pointer(&live->shown, pp_rows_unref);
	g_clear_pointer(&live->profile, pp_profile_unref);
	pp_rejected_clear(&live->rejected);
	live->rejected = (struct pp_rejected){ 0 };
	for (enum pp_grain grain = 0; grain < PP_GRAINS; grain++) {
		op_pairs_clear(&live->sums[grain].keys);
		g_array_set_size(live->sums[grain].rows, 0);
	}
	live->has_coarse_sums = false;
	g_array_set_size(live->recent, 0);
	live->has_changed = true;
	live->start = live->first_event = live->first_series = 0;
}

void pp_live_free(struct pp_live *live)
{
	forget(live);
	g_clear_error(&live->error);
	for (enum pp_grain grain = 0; grain < PP_GRAINS; grain++)
		g_array_unref(live->sums[grain].rows);
	g_array_unref(live->recent);
	g_free(live);
}

static bool begin(struct pp_live *live)
{
	live->profile = pp_profile_new(&live->request, &live->error);
	if (!live->profile)
		return false;
	live->loader = pp_loader_new(live->profile, &live->rejected);
	live->cursor = pp_cursor_new();
	/* If a file has vanished, the next refresh finds that the session has changed. */
	pp_cursor_attach(live->cursor, live->profile->selection, live->profile->notes);
	live->shown = pp_rows_new(live->profile, NULL, 0);
	live->calls = pp_calls_new(live->shown, &live->options);
	return true;
}

/* The time of the first bucket that is recent. */
static uint64_t window_start(const struct pp_live *live)
{
	return op_sub_saturating(live->profile->last_bucket + OP_BUCKET_NS, live->window_ns);
}

static void drop_old_rows(struct pp_live *live)
{
	struct pp_row *rows = (struct pp_row *)(void *)live->recent->data;
	uint64_t start = window_start(live);
	guint kept = 0;

	for (guint i = 0; i < live->recent->len; i++) {
		if (rows[i].time >= start)
			rows[kept++] = rows[i];
	}
	g_array_set_size(live->recent, kept);
}

static uint64_t join_ids(uint32_t high, uint32_t low)
{
	return (uint64_t)high << 32 | low;
}

/* Adds @row to the sum with the key (@first, @second). */
static void add_to_sums(struct pp_sums *sums, const struct pp_row *row, uint64_t first,
			uint64_t second)
{
	uint32_t id = op_pairs_intern(&sums->keys, first, second);

	if (id > sums->rows->len)
		g_array_append_vals(sums->rows, row, 1);
	else
		pp_row_add(&g_array_index(sums->rows, struct pp_row, id - 1), row);
}

/* Generated and unnamed code stay apart by frame, because those frames may yet get other names. */
static void add_to_coarse_sums(struct pp_live *live, const GArray *items)
{
	const struct pp_profile *profile = live->profile;

	pp_calls_resolve(live->calls, items);
	PP_EACH_ROW_IN(const, row, items) {
		const struct pp_function *function =
			pp_call_function(live->calls, pp_row_call(live->calls, row));
		bool may_be_renamed = !function->symbol ||
				      function->image->entry->image.kind == OP_IMAGE_ANONYMOUS;
		uint32_t code = may_be_renamed ? pp_row_frame(profile, row) : function->id;
		const struct op_context *context = op_context_at(profile->tables, row->context);
		/* The idle task stays apart from the kernel's threads, as it may be left out. */
		const char *application = pp_is_idle_context(context) ? NULL : context->application;

		G_STATIC_ASSERT(PP_MOST_SERIES <= UINT32_MAX / 2);
		add_to_sums(&live->sums[PP_GRAIN_FUNCTION], row, (uintptr_t)application,
			    join_ids(2 * row->series_index + may_be_renamed, code));
		add_to_sums(&live->sums[PP_GRAIN_THREAD], row, row->series_index, row->context);
	}
}

static void take_rows(struct pp_live *live)
{
	g_autoptr(GArray) items = pp_loader_take_rows(live->loader);
	uint64_t start = window_start(live);

	drop_old_rows(live);
	PP_EACH_ROW_IN(const, row, items) {
		add_to_sums(&live->sums[PP_GRAIN_STACK], row, row->series_index,
			    join_ids(row->context, row->stack));
		if (row->time >= start && !op_is_level(row->cost.measure))
			g_array_append_vals(live->recent, row, 1);
	}
	if (live->has_coarse_sums)
		add_to_coarse_sums(live, items);
}

/* Keeps track of the first series of the latest recording, given the @header of a file. */
static void track_recording(struct pp_live *live, const struct op_header *header)
{
	if (header->start_time < live->start ||
	    (header->start_time == live->start && header->event_index >= live->first_event))
		return;
	live->start = header->start_time;
	live->first_event = header->event_index;
	for (guint i = live->profile->series->len; i--;) {
		const struct pp_series *series = live->profile->series->pdata[i];

		if (g_str_equal(series->header.event, header->event) &&
		    series->header.period == header->period &&
		    series->header.unit_mask == header->unit_mask &&
		    series->header.scope == header->scope)
			live->first_series = i;
	}
}

static void read_more(struct pp_live *live, struct pp_cursor_file *file)
{
	bool was_growing = file->stage == PP_FILE_GROWING;
	uint64_t last_bucket = live->profile->last_bucket;

	pp_loader_read_more(live->loader, file->reader, file->path);
	take_rows(live);
	track_recording(live, op_reader_header(file->reader));
	pp_cursor_advance(live->cursor, file);
	live->has_changed = true;
	live->is_growing |= file->stage == PP_FILE_GROWING;
	/* The file that follows a full one takes up to a second to appear. */
	live->is_growing |= was_growing && live->profile->last_bucket > last_bucket;
}

void pp_live_update(struct pp_live *live, uint64_t timeout_ns)
{
	uint64_t deadline = op_now() + timeout_ns;
	struct pp_cursor_file *file;
	bool has_begun_one = false;

	g_clear_error(&live->error);
	live->has_changed = live->is_growing;
	live->is_growing = false;
	live->files = live->unread_files = 0;
	if (live->profile && !pp_cursor_refresh(live->cursor, live->request.spec))
		forget(live);
	if (!live->profile && !begin(live))
		return;
	while ((file = pp_cursor_next(live->cursor, !has_begun_one || op_now() <= deadline))) {
		has_begun_one |= file->stage == PP_FILE_WAITING;
		read_more(live, file);
	}
	if (has_begun_one && !pp_cursor_backlog(live->cursor))
		pp_find_late_names(live->profile->tables, live->profile->selection);
	pp_calibrate_series(live->profile);
	live->files = live->cursor->files->len;
	live->unread_files = pp_cursor_backlog(live->cursor);
	OP_EACH(struct pp_series, series, live->profile->series)
		series->growing_files = live->is_growing;
	if (!live->sums[PP_GRAIN_STACK].rows->len && !live->unread_files)
		pp_fail_empty(live->profile, &live->rejected, &live->error);
	/* Without a file, there is no folder to watch for more. */
	if (!live->files)
		forget(live);
}

static const GArray *sums_by(struct pp_live *live, enum pp_grain grain)
{
	if (grain != PP_GRAIN_STACK && !live->has_coarse_sums) {
		add_to_coarse_sums(live, live->sums[PP_GRAIN_STACK].rows);
		live->has_coarse_sums = true;
	}
	return live->sums[grain].rows;
}

void pp_live_show(struct pp_live *live, size_t index, bool only_recent, enum pp_grain grain)
{
	const GArray *from = only_recent ? live->recent : sums_by(live, grain);
	struct pp_class class = { .series = live->profile->series->pdata[index] };
	struct pp_rows *shown = pp_rows_new(live->profile, &class, 1);

	PP_EACH_ROW_IN(const, row, from) {
		struct pp_row copy = *row;

		/* With one application, a function is one entry whoever ran it. */
		copy.application = "";
		copy.time = 0;
		if (row->series_index != index || pp_is_idle_row(live->profile, row))
			continue;
		if (op_is_level(row->cost.measure) && !pp_level(row->cost.weight))
			continue;
		pp_weigh_row(live->profile, class.series, &copy);
		pp_rows_add(shown, &copy);
	}
	pp_rows_unref(live->shown);
	live->shown = shown;
	pp_calls_update(live->calls, shown);
}

/* The last bucket is still filling, so it is left out. */
double pp_live_rate(const struct pp_live *live, size_t index)
{
	uint64_t start = MAX(window_start(live), live->start), end = live->profile->last_bucket;
	uint64_t samples = 0;

	for (guint i = 0; i < live->recent->len; i++) {
		const struct pp_row *row = &g_array_index(live->recent, struct pp_row, i);

		if (row->series_index == index && row->time >= start && row->time < end)
			samples += row->cost.count;
	}
	return end > start ? (double)samples * (double)OP_SECOND / (double)(end - start) : 0;
}
