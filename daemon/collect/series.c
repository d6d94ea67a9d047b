/*
 * A series writes one sample file at a time, which is called its open segment. Each segment stands
 * alone: it defines the images, frames, stacks and contexts that its rows use, under ids of its
 * own. A sample is added by interning those four, and summing its values into the row for its
 * stack, context and bucket. A flush appends the new definitions and rows to the file.
 *
 * A segment ends when it is old or large, or when its tables take too much memory. That bounds the
 * recorder's memory, and lets retention remove whole files. The next segment starts with no ids.
 * A segment also ends when the host gets another name, which its header could not show.
 *
 * A segment with levels must begin with what they are. So it ends only when the kind asks, and then
 * also if it has lost rows, since the next one makes the levels right again.
 *
 * The names and hashes of its files reach a segment some time after their samples (naming.c). While
 * any are on their way, the segment may go on to twice its limits.
 *
 * A sample with provisional kernel frames (tasks/kernel.h) is interned as far as those. They are
 * its innermost ones, so the next flush can put them on top, and add the row.
 *
 * When a write fails, the series is failing until a later flush succeeds. The samples of that write
 * and all until the recovery are counted as lost to a full disk. The counts go into room that the
 * writer has reserved: each second at first, then at growing intervals so that the room lasts for
 * years, and at the end. The account in memory is complete throughout.
 */

#include "daemon/collect/series.h"

#include "daemon/collect/naming.h"
#include "daemon/collect/shared_callers.h"
#include "daemon/tasks/jit/jit.h"
#include "daemon/tasks/kernel.h"
#include "libop/store/fields.h"
#include "libop/store/kinds/kinds.h"
#include "libop/store/writer.h"

#define LONGEST_SEGMENT_NS (300 * OP_SECOND)
#define LARGEST_SEGMENT_BYTES (64 << 20)
/* The op_writer_load() at which the tables take about 10 MB. */
#define FULL_LOAD (1 << 18)
/* Each segment defines its stacks anew, so a young one may grow to a higher load. */
#define SHORTEST_FULL_SEGMENT_NS (10 * OP_SECOND)
#define HIGHEST_LOAD (8 * FULL_LOAD)
/* A recorder that is killed while failing has written the counts of all but this part of that time.
 */
#define COUNT_INTERVALS 16

/* Maps a caller's keys to the ids that the open segment gave them. 0 means that it gave none. */
struct id_cache {
	struct op_pairs keys;
	GArray *ids;
};

/* A row whose stack still lacks its innermost @frames. */
struct waiting_row {
	struct op_row row;
	uint64_t values[OP_MOST_COLUMNS];
	uint64_t record_time;
	size_t depth;
	struct opd_location frames[];
};

struct opd_series {
	const struct opd_series_options *options;
	struct opd_examiner *examiner;
	struct op_account account;
	GArray *frame_ids; /* Room for the ids of one sample's frames. */
	GArray *cycle_ns;  /* NULL unless its rows get a time. */
	uint64_t ended_files;

	/* The open segment. */
	struct op_writer *writer; /* NULL between segments. */
	struct opd_naming *naming;
	bool awaits_names; /* At the last flush, some of its files were still being examined. */
	uint64_t segment_start;
	const char *host;	  /* What the header pointed to when the segment began. */
	struct id_cache images;	  /* By the image's serial. */
	struct id_cache contexts; /* By a sample's context_key. */
	GArray *stack_ids;	  /* By a sample's stack_key. */
	/* The frames of the last stack with a key that was new, and its ids from the root on. */
	GArray *last_frames, *last_path;
	GPtrArray *waiting_rows;
	bool is_held_open;   /* It has levels, and the kind is not asking for its end. */
	bool has_lost_rows;  /* It has levels, and a write has failed. */
	size_t opening_load; /* With levels, the load after its first write. Otherwise 0. */

	/* What has been counted but is not in a file. Unless failing, the writer has it too. */
	uint64_t unwritten[OP_COUNTERS];
	uint64_t unwritten_marks;
	uint64_t flushed_at; /* The time of the last flush, failed or not. */
	bool is_failing;
	uint64_t failed_at;  /* When the failing began. */
	uint64_t counts_due; /* When the counts are to be written next, while failing. */
};

static uint32_t *cached_id(struct id_cache *cache, uint64_t first, uint64_t second)
{
	return &OP_SLOT(cache->ids, uint32_t, op_pairs_intern(&cache->keys, first, second));
}

static void drop_segment(struct opd_series *series)
{
	g_clear_pointer(&series->naming, opd_naming_free);
	g_clear_pointer(&series->writer, op_writer_free);
	op_pairs_clear(&series->images.keys);
	op_pairs_clear(&series->contexts.keys);
	g_array_set_size(series->images.ids, 0);
	g_array_set_size(series->contexts.ids, 0);
	g_array_set_size(series->stack_ids, 0);
	g_array_set_size(series->last_frames, 0);
	series->has_lost_rows = false;
	series->opening_load = 0;
}

struct opd_series *opd_series_new(const struct opd_series_options *options,
				  const struct op_header *header, struct opd_examiner *examiner)
{
	struct opd_series *series = g_new0(struct opd_series, 1);

	series->options = options;
	series->examiner = examiner;
	series->account.header = header;
	series->is_held_open = op_level_columns(header);
	series->images.ids = OP_SLOTS_NEW(uint32_t);
	series->contexts.ids = OP_SLOTS_NEW(uint32_t);
	series->stack_ids = OP_SLOTS_NEW(uint32_t);
	series->last_frames = g_array_new(FALSE, FALSE, sizeof(struct opd_location));
	series->last_path = OP_SLOTS_NEW(uint32_t);
	series->frame_ids = OP_SLOTS_NEW(uint32_t);
	series->waiting_rows = g_ptr_array_new_with_free_func(g_free);
	return series;
}

static void hand_over_counts(struct opd_series *series)
{
	for (enum op_counter counter = 0; counter < OP_COUNTERS; counter++)
		op_writer_count(series->writer, series->flushed_at, series->options->run, counter,
				series->unwritten[counter]);
}

static void note_written(struct opd_series *series)
{
	memset(series->unwritten, 0, sizeof(series->unwritten));
	series->unwritten_marks = 0;
}

/* While failing, writes the counts alone. */
static void write_counts(struct opd_series *series, bool is_last)
{
	if (!series->writer)
		return;
	hand_over_counts(series);
	if (op_writer_flush_counters(series->writer, is_last))
		note_written(series);
}

static void move_count(struct opd_series *series, enum op_counter from, enum op_counter to)
{
	uint64_t amount = series->unwritten[from];

	series->unwritten[from] = 0;
	series->unwritten[to] += amount;
	series->account.counters[from] -= amount;
	series->account.counters[to] += amount;
}

/* Counts the rows and marks that the writer has dropped as lost. */
static void begin_failing(struct opd_series *series, uint64_t time)
{
	series->has_lost_rows = op_level_columns(series->account.header);
	if (series->is_failing)
		return;
	series->is_failing = true;
	series->failed_at = series->counts_due = time;
	move_count(series, OP_COUNT_SAMPLES, OP_COUNT_DISK_FULL_SAMPLES);
	move_count(series, OP_COUNT_WEIGHT, OP_COUNT_DISK_FULL_WEIGHT);
	opd_series_count(series, time, OP_COUNT_LOST_RUNTIME_RECORDS, series->unwritten_marks);
	series->unwritten_marks = 0;
}

void opd_series_free(struct opd_series *series)
{
	if (series->is_failing)
		write_counts(series, true);
	drop_segment(series);
	g_array_unref(series->images.ids);
	g_array_unref(series->contexts.ids);
	g_array_unref(series->stack_ids);
	g_array_unref(series->last_frames);
	g_array_unref(series->last_path);
	g_array_unref(series->frame_ids);
	g_ptr_array_unref(series->waiting_rows);
	g_clear_pointer(&series->cycle_ns, g_array_unref);
	g_free(series);
}

const struct op_account *opd_series_account(const struct opd_series *series)
{
	return &series->account;
}

static bool open_segment(struct opd_series *series, uint64_t time, GError **error)
{
	const struct op_header *header = series->account.header;

	if (series->writer)
		return true;

	int fd = op_store_create_file(series->options->store, series->options->session,
				      header->event, error);

	if (fd >= 0) {
		series->writer = op_writer_new_stamped(fd, header, series->options->store->stamp);
		series->naming = opd_naming_new(series->examiner, op_writer_tables(series->writer));
	}
	series->segment_start = time;
	series->host = header->host;
	if (fd >= 0 && op_writer_keep_room(series->writer, error))
		return true;
	series->is_failing = true;
	series->failed_at = series->failed_at ? series->failed_at : time;
	return false;
}

/* Opens a segment if there is none. Returns false while the series is failing. */
static bool is_writable(struct opd_series *series, uint64_t time)
{
	return !series->is_failing && open_segment(series, time, NULL);
}

void opd_series_count(struct opd_series *series, uint64_t time, enum op_counter counter,
		      uint64_t amount)
{
	series->account.counters[counter] += amount;
	series->unwritten[counter] += amount;
	if (is_writable(series, time))
		op_writer_count(series->writer, time, series->options->run, counter, amount);
}

static uint32_t intern_image(struct opd_series *series, struct opd_image *image)
{
	uint32_t *id = cached_id(&series->images, image->serial, 0);

	if (!*id)
		*id = opd_naming_add_image(series->naming, image);
	return *id;
}

void opd_series_name_code(struct opd_series *series, uint64_t time, struct opd_image *image,
			  uint64_t from, uint64_t to, const struct op_stored_code *code)
{
	/* Names are given only once, so even a failing writer takes them, to write them later. */
	if (!series->writer && !is_writable(series, time))
		return;
	if (code) {
		opd_examiner_offer_code(series->examiner, code);
		op_add_code(op_writer_tables(series->writer), intern_image(series, image), code);
	}
	op_add_alias(op_writer_tables(series->writer), intern_image(series, image), from, to);
}

/* The line of a script's frame is in its offset, so only that of its function needs a place. */
static void add_script_function(struct op_tables *tables, uint32_t image,
				const struct opd_location *location)
{
	const struct opd_script_function *function =
		opd_image_script_function(location->image, location->offset);
	uint64_t start = location->offset - location->offset % OP_SCRIPT_FUNCTION_SIZE;

	if (!function)
		return;
	op_add_symbol(tables, image,
		      &(struct op_stored_symbol){ .offset = start,
						  .size = OP_SCRIPT_FUNCTION_SIZE,
						  .name = function->name });
	op_add_place(tables, image,
		     &(struct op_stored_place){ .offset = start, .line = function->first_line });
}

static uint32_t intern_frame(struct opd_series *series, uint32_t image,
			     const struct opd_location *location,
			     const struct opd_located_sample *sample)
{
	struct op_tables *tables = op_writer_tables(series->writer);
	uint32_t known = tables->frames.count;
	struct op_frame frame = { .image = image,
				  .is_return = location->is_return,
				  .offset = location->offset };

	if (location->base || location->image->elf)
		op_add_base(tables, image, location->base);
	if (location->image->jit && !sample->stack_key)
		frame.offset = opd_jit_offset(location->image->jit, location->offset,
					      location->is_return, sample->record_time);

	uint32_t id = op_intern_frame(tables, frame);

	if (id <= known)
		return id;

	/* Code without a file, such as the kernel's, has its name stored with its first frame. */
	struct op_stored_symbol symbol;

	if (opd_image_find_symbol(location->image, location->offset - location->is_return, &symbol))
		op_add_symbol(tables, image, &symbol);
	add_script_function(tables, image, location);
	return id;
}

/*
 * Returns the ids of the frames of @sample. The first pass puts the id of each frame's image in its
 * place and prefetches its entry, so that the cache misses of the second pass overlap.
 */
static const uint32_t *intern_frames(struct opd_series *series,
				     const struct opd_located_sample *sample)
{
	const struct opd_location *frames = sample->frames;
	uint32_t *ids = &OP_SLOT(series->frame_ids, uint32_t, sample->depth) - sample->depth;

	for (size_t i = sample->depth; i--;) {
		ids[i] = i + 1 < sample->depth && frames[i].image == frames[i + 1].image
				 ? ids[i + 1]
				 : intern_image(series, frames[i].image);
		op_prefetch_frame(op_writer_tables(series->writer),
				  (struct op_frame){ .image = ids[i],
						     .is_return = frames[i].is_return,
						     .offset = frames[i].offset });
	}
	for (size_t i = sample->depth; i--;)
		ids[i] = intern_frame(series, ids[i], &frames[i], sample);
	return ids;
}

/* The images of a stack with a key last as long as the series does, so they can be compared later.
 */
static uint32_t intern_keyed_stack(struct opd_series *series,
				   const struct opd_located_sample *sample)
{
	struct opd_located_sample inner = *sample;
	size_t level = opd_count_shared_callers(sample->frames, sample->depth,
						(void *)series->last_frames->data,
						series->last_frames->len);
	uint32_t *path = &OP_SLOT(series->last_path, uint32_t, sample->depth) - sample->depth;

	inner.depth -= level;

	const uint32_t *frames = intern_frames(series, &inner);

	for (size_t i = inner.depth; i--; level++)
		path[level + 1] =
			op_intern_stack(op_writer_tables(series->writer), path[level], frames[i]);
	g_array_append_vals(g_array_set_size(series->last_frames, 0), sample->frames,
			    (guint)sample->depth);
	return path[level];
}

static uint32_t intern_stack(struct opd_series *series, const struct opd_located_sample *sample)
{
	if (sample->stack_key) {
		uint32_t *id = &OP_SLOT(series->stack_ids, uint32_t, sample->stack_key);

		return *id = *id ? *id : intern_keyed_stack(series, sample);
	}

	const uint32_t *frames = intern_frames(series, sample);
	uint32_t stack = 0;

	for (size_t i = sample->depth; i--;)
		stack = op_intern_stack(op_writer_tables(series->writer), stack, frames[i]);
	return stack;
}

static uint32_t intern_context(struct opd_series *series, const struct opd_located_sample *sample)
{
	uint32_t *id = cached_id(&series->contexts, sample->context_key[0], sample->context_key[1]);

	if (!*id) {
		struct op_context context = { .run = series->options->run };

		sample->describe(sample->data, &context);
		*id = op_intern_context(op_writer_tables(series->writer), &context);
	}
	return *id;
}

/* Returns how many frames of @sample there are up to its last provisional one. */
static size_t count_unsettled(const struct opd_located_sample *sample)
{
	size_t count = sample->depth;

	while (count && !sample->frames[count - 1].image->settler)
		count--;
	return count;
}

/* Adds the row of @sample, or has it wait for the next flush if it has provisional frames. */
static void add_row(struct opd_series *series, const struct opd_located_sample *sample)
{
	size_t unsettled = count_unsettled(sample);
	struct opd_located_sample outer = *sample;

	outer.frames += unsettled;
	outer.depth -= unsettled;

	struct op_row row = {
		.time = sample->time,
		.context = intern_context(series, sample),
		.stack = intern_stack(series, &outer),
		.values = sample->values,
	};

	if (!unsettled) {
		op_writer_add_row(series->writer, &row);
		return;
	}

	size_t bytes = unsettled * sizeof(*sample->frames);
	struct waiting_row *waiting = g_malloc0(sizeof(*waiting) + bytes);

	waiting->row = row;
	waiting->row.values = memcpy(waiting->values, sample->values,
				     series->account.header->column_count * sizeof(uint64_t));
	/* A stack with a key has no time of its own, and gets the code that was there last. */
	waiting->record_time = sample->stack_key ? UINT64_MAX : sample->record_time;
	waiting->depth = unsettled;
	memcpy(waiting->frames, sample->frames, bytes);
	g_ptr_array_add(series->waiting_rows, waiting);
}

static void add_waiting_rows(struct opd_series *series)
{
	OP_EACH(struct waiting_row, waiting, series->waiting_rows) {
		struct opd_located_sample inner = { .frames = waiting->frames,
						    .depth = waiting->depth };

		for (size_t i = 0; i < inner.depth; i++)
			waiting->frames[i] =
				opd_kernel_settle(inner.frames[i], waiting->record_time);

		const uint32_t *frames = intern_frames(series, &inner);

		for (size_t i = inner.depth; i--;)
			waiting->row.stack = op_intern_stack(op_writer_tables(series->writer),
							     waiting->row.stack, frames[i]);
		op_writer_add_row(series->writer, &waiting->row);
	}
	g_ptr_array_set_size(series->waiting_rows, 0);
}

/* Whether @amount is such that the segment must end. */
static bool has_reached(const struct opd_series *series, uint64_t amount, uint64_t limit)
{
	return amount >= limit * (series->awaits_names ? 2 : 1);
}

static bool is_full(const struct opd_series *series, uint64_t time)
{
	bool is_young = op_sub_saturating(time, series->segment_start) < SHORTEST_FULL_SEGMENT_NS;
	size_t memory = series->options->segment_memory;

	if (memory && !is_young)
		return has_reached(series, op_writer_memory(series->writer), memory);
	/* A new segment would be no smaller than this one was at first. */
	return has_reached(
		series, op_sub_saturating(op_writer_load(series->writer), 2 * series->opening_load),
		is_young ? HIGHEST_LOAD : FULL_LOAD);
}

void opd_series_add(struct opd_series *series, const struct opd_located_sample *sample)
{
	const uint64_t *values = sample->values;

	if (series->writer && !series->is_failing && !series->is_held_open &&
	    is_full(series, sample->time))
		opd_series_flush(series, sample->time, false, NULL);
	if (!is_writable(series, sample->time)) {
		opd_series_count(series, sample->time, OP_COUNT_DISK_FULL_SAMPLES,
				 values[OP_SAMPLES_COLUMN]);
		opd_series_count(series, sample->time, OP_COUNT_DISK_FULL_WEIGHT,
				 values[OP_WEIGHT_COLUMN]);
		return;
	}
	add_row(series, sample);
	opd_series_count(series, sample->time, OP_COUNT_SAMPLES, values[OP_SAMPLES_COLUMN]);
	opd_series_count(series, sample->time, OP_COUNT_WEIGHT, values[OP_WEIGHT_COLUMN]);
	op_account_weigh(&series->account, values[OP_SAMPLES_COLUMN], values[OP_WEIGHT_COLUMN]);
}

void opd_series_add_mark(struct opd_series *series, struct op_mark mark)
{
	mark.run = series->options->run;
	if (!is_writable(series, mark.time)) {
		opd_series_count(series, mark.time, OP_COUNT_LOST_RUNTIME_RECORDS, 1);
		return;
	}
	op_writer_add_mark(series->writer, &mark);
	series->unwritten_marks++;
}

bool opd_series_add_process(struct opd_series *series, uint64_t time,
			    const struct op_process *process)
{
	if (!is_writable(series, time))
		return false;
	op_writer_add_process(series->writer, process);
	return true;
}

uint64_t opd_series_ended_files(const struct opd_series *series)
{
	return series->ended_files;
}

void opd_series_add_stretch(struct opd_series *series, struct op_stretch stretch,
			    const struct opd_located_sample *labelled)
{
	if (!is_writable(series, stretch.end))
		return;
	stretch.context = intern_context(series, labelled);
	op_writer_add_stretch(series->writer, &stretch);
}

static uint64_t limit(uint64_t wanted, uint64_t most)
{
	return wanted ? MIN(wanted, most) : most;
}

static bool is_old_or_large(const struct opd_series *series, uint64_t time)
{
	const struct opd_series_options *options = series->options;

	return has_reached(series, op_sub_saturating(time, series->segment_start),
			   limit(options->segment_ns, LONGEST_SEGMENT_NS)) ||
	       has_reached(series, op_writer_size(series->writer),
			   limit(options->segment_bytes, LARGEST_SEGMENT_BYTES));
}

/* Tries to write again. After a success, the writer gets what was counted in the meantime. */
static bool recover(struct opd_series *series, uint64_t time, GError **error)
{
	if (!open_segment(series, time, error) || !op_writer_flush(series->writer, error))
		return false;
	series->is_failing = false;
	series->failed_at = 0;
	hand_over_counts(series);
	return true;
}

void opd_series_set_speeds(struct opd_series *series, GArray *cycle_ns)
{
	g_clear_pointer(&series->cycle_ns, g_array_unref);
	series->cycle_ns = g_array_ref(cycle_ns);
}

struct timing {
	const GArray *cycle_ns;
	struct op_account account; /* Of the rows that have been timed. */
};

/* The speed at which a sample ran is known only after it, so its row is timed last. */
static void time_row(void *data, const struct op_context *context, uint64_t *values)
{
	struct timing *timing = data;
	uint64_t cpu = context->cpu_plus_one - 1, cycles = values[OP_WEIGHT_COLUMN];
	double cycle_ns =
		cpu < timing->cycle_ns->len ? g_array_index(timing->cycle_ns, double, cpu) : 0;

	if (cycle_ns <= 0 || (!context->pid && !g_strcmp0(context->service, OP_IDLE_SERVICE)))
		return;

	struct op_timed timed = { .cycles = cycles,
				  .ns = (uint64_t)MIN((double)cycles * cycle_ns + 0.5, 0x1p63) };

	values[OP_TIMED_WEIGHT_COLUMN] = timed.cycles;
	values[OP_TIME_COLUMN] = timed.ns;
	op_account_time(&timing->account, values[OP_SAMPLES_COLUMN], cycles, timed);
}

static bool write_rows(struct opd_series *series, GError **error)
{
	struct timing timing = { .cycle_ns = series->cycle_ns };

	if (series->cycle_ns)
		op_writer_revise_rows(series->writer, time_row, &timing);
	if (!op_writer_flush(series->writer, error))
		return false;
	op_account_add(&series->account, &timing.account);
	return true;
}

static bool is_due(const struct opd_series *series, uint64_t time)
{
	return series->has_lost_rows || is_full(series, time) || is_old_or_large(series, time) ||
	       (series->host != series->account.header->host && !series->awaits_names);
}

static bool write_segment(struct opd_series *series, uint64_t time, bool end, GError **error)
{
	if (end || series->options->waits_for_names)
		opd_naming_finish(series->naming);
	series->awaits_names = !opd_naming_update(series->naming);

	bool is_over = end || (!series->is_held_open && is_due(series, time));

	if (!write_rows(series, error))
		return false;
	note_written(series);
	if (series->is_held_open && !series->opening_load)
		series->opening_load = op_writer_load(series->writer);
	if (!is_over)
		return true;
	if (!op_writer_finish(series->writer, error))
		return false;
	drop_segment(series);
	series->ended_files++;
	/* The next segment takes over the reserved room before something else can fill it. */
	return end || open_segment(series, time, error);
}

bool opd_series_flush(struct opd_series *series, uint64_t time, bool end, GError **error)
{
	const struct op_store *store = series->options->store;

	add_waiting_rows(series);
	if (op_store_is_removed(store) || (series->writer && op_writer_is_removed(series->writer)))
		return op_fail(error, OP_ERROR_NO_SESSION,
			       "the session in %s was removed during the recording, which ends "
			       "here; record again, with a --session-dir that is left alone",
			       store->path);
	/* A recording reserves its room at once, even if it has nothing to write yet. */
	if (!series->flushed_at && !series->account.header->imported_from)
		is_writable(series, time);
	series->flushed_at = time;
	if ((!series->is_failing || recover(series, time, error)) &&
	    (!series->writer || write_segment(series, time, end, error)))
		return true;
	begin_failing(series, time);
	if (end || time >= series->counts_due) {
		write_counts(series, false);
		series->counts_due =
			time + op_sub_saturating(time, series->failed_at) / COUNT_INTERVALS;
	}
	return false;
}

bool opd_series_is_due(const struct opd_series *series, uint64_t time)
{
	return series->writer && !series->is_failing && is_due(series, time);
}

bool opd_series_rotate(struct opd_series *series, uint64_t time)
{
	uint64_t start = series->segment_start;

	series->is_held_open = false;
	opd_series_flush(series, time, false, NULL);
	series->is_held_open = true;
	return series->segment_start != start;
}
