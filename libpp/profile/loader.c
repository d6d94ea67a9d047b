/*
 * The loader reads all files into one set of tables, so that equal stacks and contexts have equal
 * ids. Each stored row that the specification accepts loses the labels that the report does not
 * show, and is added to the row with the same series, context, stack and time. So memory grows with
 * the number of distinct stacks, and not with the length of the recording.
 *
 * For example, two threads with the same stack in 50 buckets are 100 stored rows. A plain report
 * gets one row, and a report by thread gets two.
 *
 * A level (select/levels.c) also takes the rows before the selected time. Its changes are summed
 * like any cost, which gives the level at the end of that time. In slices they stay changes, and
 * the first slice has all that came before it.
 *
 * For a comparison, the cost of a level also has a @sum: the part of it that is surely older than
 * the selected time. That is the level less all its rises in that time (diff/moments.h).
 */
#include "libpp/profile/loader.h"

#include <fcntl.h>
#include <inttypes.h>

#include "libop/store/fields.h"
#include "libop/store/kinds/kinds.h"
#include "libop/text.h"
#include "libpp/profile/attribution.h"
#include "libpp/profile/wall/idle.h"
#include "libpp/profile/wall/unknown_path.h"
#include "libpp/select/levels.h"

#define REJECTED UINT32_MAX
#define NO_COST "[none]"
#define ANY_CODE "[any]"
#define MOST_LISTED_HOSTS 8

/* Which measures a reading of a file gives. */
enum reading {
	FLOWS = 1, /* All that are not levels, and the account. */
	LEVELS = 2,
};

struct pp_loader {
	struct pp_profile *profile;
	struct pp_rejected *rejected;
	uint32_t only_stack; /* The stack that all rows get, or 0 if they keep theirs. */
	unsigned kinds;	     /* A bit for each enum op_kind among the files. */
	GArray *rows;	     /* struct pp_row */
	const struct op_measure *lacking; /* One that was asked for, and that some file lacks. */
	/* From a row's time, series, context and stack to its index in @rows plus 1. */
	struct op_pairs keys;

	struct op_pairs runs; /* (recording, run), since each recording counts its runs from 1. */

	/* The file of each event repeats the marks, so these remember which have been taken. */
	struct op_pairs mark_moments; /* (time, thread) */
	struct op_pairs marks;	      /* (id in @mark_moments, type) */

	struct pp_levels *levels;
	uint64_t level_time; /* The start of the latest bucket in the window that has been read. */
	struct pp_unknown_path *unknown_path;
	struct pp_idle *idle;

	/* The rest describes the file that is being read. */
	const struct op_reader *reader;
	const char *recording; /* Its recording's id. Equal ids are equal pointers. */
	unsigned reading;      /* The bits of enum reading that are wanted and that it has. */
	unsigned labels;       /* The labels that its rows keep. */
	GArray *contexts;      /* From its contexts to those with only @labels, or to REJECTED. */
	GArray *series;	       /* By the place of a chosen measure, the index of its series. */
	uint64_t last_run;     /* The run of its latest counter, for rows with a damaged context. */
	int count_column;      /* The column with a row's samples. */
	int weight_column;     /* The column with their weight, or else @count_column. */
	int timed_column, time_column; /* Those of a struct op_timed, or -1. */
	bool sets_idle_aside;
	uint64_t half_bucket; /* Half the length of its buckets. */
};

static bool is_same_series(const struct op_header *a, const struct op_header *b)
{
	return g_str_equal(a->event, b->event) && a->kind == b->kind && a->period == b->period &&
	       a->frequency == b->frequency && a->unit_mask == b->unit_mask &&
	       a->scope == b->scope && !a->imported_from == !b->imported_from;
}

static struct pp_series *series_at(const struct pp_loader *loader, guint place)
{
	return loader->profile->series->pdata[g_array_index(loader->series, uint32_t, place)];
}

/* The header of a series lists the hosts of all its files, for reports to name. */
static void list_host(struct pp_series *series, const char *host, GStringChunk *strings)
{
	const char *known = series->header.host;

	if (!host || !g_strcmp0(known, host))
		return;

	g_auto(GStrv) hosts = g_strsplit(known ? known : "", ", ", -1);
	guint count = g_strv_length(hosts);

	if (count > MOST_LISTED_HOSTS || g_strv_contains((const char *const *)hosts, host))
		return;

	g_autofree char *list =
		count ? g_strconcat(known, ", ", count < MOST_LISTED_HOSTS ? host : "...", NULL)
		      : g_strdup(host);

	series->header.host = g_string_chunk_insert_const(strings, list);
}

/* Appends the series for @measure of a file with @header to those of the file, making it if new. */
static void choose_series(struct pp_loader *loader, const struct op_header *header,
			  const struct op_measure *measure)
{
	GPtrArray *all = loader->profile->series;
	uint32_t index = 0;

	OP_EACH(struct pp_series, series, all) {
		if (is_same_series(&series->header, header) && series->measure == measure) {
			series->header.unwind = MAX(series->header.unwind, header->unwind);
			list_host(series, header->host, loader->profile->tables->strings);
			break;
		}
		index++;
	}
	if (index == all->len) {
		struct pp_series *series = g_new0(struct pp_series, 1);

		g_assert(index < PP_MOST_SERIES);
		series->header = *header;
		series->measure = measure;
		series->log = pp_run_log_new();
		series->recorded = pp_recorded_new();
		series->place = loader->series->len;
		series->account.header = &series->header;
		op_header_own_text(&series->header, loader->profile->tables->strings);
		g_ptr_array_add(all, series);
	}
	((struct pp_series *)all->pdata[index])->has_flat_files |= !header->unwind;
	g_array_append_val(loader->series, index);
}

static const char *innermost_range(const struct op_context *context)
{
	const char *ranges = context->range ? context->range : PP_NO_RANGE;
	const char *last_break = strrchr(ranges, '\n');

	return last_break ? last_break + 1 : ranges;
}

/* The value that @context has for @tag, for the message on an empty selection. May be NULL. */
static char *describe_label(const struct op_context *context, enum pp_tag tag)
{
	switch (tag) {
	case PP_TAG_CPU:
		return context->cpu_plus_one
			       ? g_strdup_printf("%" PRIu64, (uint64_t)context->cpu_plus_one - 1)
			       : g_strdup("that were not recorded");
	case PP_TAG_TGID:
		return g_strdup_printf("%" PRIu64, context->pid);
	case PP_TAG_TID:
		return g_strdup_printf("%" PRIu64, context->tid);
	case PP_TAG_ITERATION:
		return g_strdup_printf("%" PRIu64, context->iteration);
	case PP_TAG_RANGE:
		return g_strdup(innermost_range(context));
	case PP_TAG_SERVICE:
		return g_strdup(context->service);
	case PP_TAG_INSTANCE:
		return g_strdup(context->instance);
	case PP_TAG_HOST:
		return g_strdup(context->host);
	default:
		return g_strdup(tag == PP_TAG_COMM ? context->thread_name : context->cgroup);
	}
}

/* Returns the entry of the run @number in the log of @series, and starts one if it is new. */
static struct pp_logged_run *log_run(const struct pp_loader *loader, struct pp_series *series,
				     uint64_t number)
{
	uint32_t id = op_pairs_intern(&series->runs, number, 0);
	struct pp_logged_run *run = &OP_SLOT(series->log.runs, struct pp_logged_run, id - 1);

	if (!run->number)
		*run = pp_start_logged_run(number, op_reader_header(loader->reader),
					   loader->profile->tables);
	return run;
}

/* Returns the number that the file's @run has among the runs of all recordings. */
static uint64_t number_run(struct pp_loader *loader, uint64_t run)
{
	uint32_t number = op_pairs_intern(&loader->runs, (uintptr_t)loader->recording, run);

	for (guint place = 0; place < loader->series->len; place++)
		log_run(loader, series_at(loader, place), number);
	return number;
}

/* A roll-up takes the pids of kernel threads away, but leaves their names. */
static bool is_idle_task(const struct op_context *context)
{
	return !context->pid && !(context->thread_name && *context->thread_name) &&
	       !g_strcmp0(context->application, OP_KERNEL_PATH);
}

static void keep_wait_labels(const struct op_context *whole, struct op_context *kept)
{
	kept->wait_reason = whole->wait_reason;
	kept->wait_call = whole->wait_call;
	kept->wait_object = whole->wait_object;
	kept->wait_address = whole->wait_address;
	kept->waker = whole->waker;
	kept->waker_name = whole->waker_name;
	kept->wait_link = whole->wait_link;
}

/* Returns the profile's context for the file's context @id, or REJECTED. */
static uint32_t narrow_context(struct pp_loader *loader, uint32_t id)
{
	const struct op_context *whole = op_reader_context(loader->reader, id);
	enum pp_tag tag = pp_spec_check_context(loader->profile->request.spec, whole);
	struct op_context kept = {
		.application = whole->application ? whole->application : OP_PLACEHOLDER_DAMAGED,
		.is_command = whole->is_command,
	};

	if (tag != PP_TAGS) {
		g_autofree char *value = describe_label(whole, tag);

		pp_rejected_add(loader->rejected, tag, value ? value : "none");
		return REJECTED;
	}
	if (loader->labels & (PP_LABEL_PROCESS | PP_LABEL_THREAD)) {
		kept.pid = whole->pid;
		kept.process_start = whole->process_start;
	}
	if (loader->labels & PP_LABEL_THREAD) {
		kept.tid = whole->tid;
		kept.thread_name = whole->thread_name;
	}
	if (loader->labels & PP_LABEL_IDLE && is_idle_task(whole))
		kept.thread_name = PP_IDLE_TASK;
	kept.cpu_plus_one = loader->labels & PP_LABEL_CPU ? whole->cpu_plus_one : 0;
	kept.cgroup = loader->labels & PP_LABEL_CGROUP ? whole->cgroup : NULL;
	kept.service = loader->labels & PP_LABEL_SERVICE ? whole->service : NULL;
	kept.instance = loader->labels & PP_LABEL_INSTANCE ? whole->instance : NULL;
	kept.host = loader->labels & PP_LABEL_HOST ? whole->host : NULL;
	kept.range = loader->labels & PP_LABEL_RANGE ? whole->range : NULL;
	kept.iteration = loader->labels & PP_LABEL_ITERATION ? whole->iteration : 0;
	if (loader->labels & PP_LABEL_WAIT)
		keep_wait_labels(whole, &kept);
	if (loader->labels & PP_LABEL_RUN)
		kept.run = number_run(loader, whole->run ? whole->run : loader->last_run);
	return op_intern_context(loader->profile->tables, &kept);
}

/* A bucket belongs to the window that holds its middle. */
static bool is_in_window(const struct pp_loader *loader, uint64_t time)
{
	struct pp_window window = loader->profile->selection->window;

	return time + loader->half_bucket >= window.start &&
	       time + loader->half_bucket < window.end;
}

static struct op_timed timed_part(const struct pp_loader *loader, const struct op_row *row)
{
	if (loader->timed_column < 0 || loader->time_column < 0)
		return (struct op_timed){ 0 };
	return (struct op_timed){ .cycles = row->values[loader->timed_column],
				  .ns = row->values[loader->time_column] };
}

/* Returns the row that has these labels, and makes one without a cost if there is none. */
static struct pp_row *find_row(struct pp_loader *loader, uint32_t series, uint32_t context,
			       uint32_t stack, uint64_t time)
{
	G_STATIC_ASSERT(PP_MOST_SERIES < OP_MILLISECOND);

	/* The series takes the place of the part of the time below a millisecond. */
	uint32_t id = op_pairs_intern(&loader->keys, time - time % OP_MILLISECOND + series,
				      (uint64_t)context << 32 | stack);
	struct pp_row *sum = &OP_SLOT(loader->rows, struct pp_row, id - 1);

	sum->context = context;
	sum->stack = stack;
	sum->series_index = series;
	sum->time = time;
	return sum;
}

static void add_change(void *data, struct pp_level_key key, uint64_t time, int64_t change)
{
	struct pp_loader *loader = data;
	const struct pp_series *series = loader->profile->series->pdata[key.series];
	struct pp_row *sum = find_row(loader, key.series, key.context, key.stack,
				      pp_slice_start(loader->profile->request.slicing, time));

	sum->cost.measure = series->measure;
	sum->cost.weight += (uint64_t)change;
}

static bool wants_old_parts(const struct pp_loader *loader)
{
	const struct pp_request *request = &loader->profile->request;

	return request->allows_unsampled_rows && !request->slicing.length_ns;
}

static void add_row(struct pp_loader *loader, const struct op_row *row, uint32_t context,
		    guint place)
{
	const struct op_measure *measure = series_at(loader, place)->measure;
	struct pp_cost cost =
		measure ? pp_cost_of(measure, row->values)
			: (struct pp_cost){ .count = row->values[loader->count_column],
					    .weight = row->values[loader->weight_column] };
	uint32_t series = g_array_index(loader->series, uint32_t, place);
	uint32_t stack = loader->only_stack ? loader->only_stack : row->stack;
	struct pp_slicing slicing = loader->profile->request.slicing;
	uint64_t time = loader->labels & PP_LABEL_TIME ? row->time : 0;

	if (op_is_level(measure) && wants_old_parts(loader) && is_in_window(loader, row->time)) {
		struct pp_cost *sum = &find_row(loader, series, context, stack, 0)->cost;

		sum->measure = measure;
		sum->sum += row->values[__builtin_ctz(measure->columns)];
	}
	if (pp_cost_is_zero(cost))
		return;
	if (op_is_level(measure)) {
		pp_levels_change(loader->levels, (struct pp_level_key){ series, context, stack },
				 row->time + loader->half_bucket, (int64_t)cost.weight);
		return;
	}
	if (slicing.length_ns)
		time = pp_slice_start(slicing, row->time + loader->half_bucket);
	else if (time)
		pp_recorded_add_bucket(&series_at(loader, place)->recorded, time,
				       op_reader_header(loader->reader)->bucket_ns);
	pp_row_add(find_row(loader, series, context, stack, time),
		   &(struct pp_row){ .cost = cost, .timed = timed_part(loader, row) });
}

/* Returns the bits of enum reading that want the rows of the bucket at @time. */
static unsigned wanted_at(const struct pp_loader *loader, uint64_t time)
{
	if (is_in_window(loader, time))
		return loader->reading;
	return time + loader->half_bucket < loader->profile->selection->window.end
		       ? loader->reading & LEVELS
		       : 0;
}

static void take_row(void *data, const struct op_row *row)
{
	struct pp_loader *loader = data;
	unsigned wanted = wanted_at(loader, row->time);

	for (guint place = 0; loader->reading & FLOWS && place < loader->series->len; place++) {
		struct pp_series *series = series_at(loader, place);

		series->rows_read += row->values[loader->count_column];
		op_account_weigh(&series->account, row->values[loader->count_column],
				 row->values[loader->weight_column]);
		op_account_time(&series->account, row->values[loader->count_column],
				row->values[loader->weight_column], timed_part(loader, row));
	}
	pp_unknown_path_see_row(loader->unknown_path, row);
	if (!wanted)
		return;

	uint32_t *context = &OP_SLOT(loader->contexts, uint32_t, row->context);

	if (!*context)
		*context = narrow_context(loader, row->context);
	for (guint place = 0; *context != REJECTED && place < loader->series->len; place++) {
		if (wanted & (op_is_level(series_at(loader, place)->measure) ? LEVELS : FLOWS))
			add_row(loader, row, *context, place);
	}
	if (loader->sets_idle_aside && *context != REJECTED)
		pp_idle_add(loader->idle, loader->profile->tables,
			    op_reader_context(loader->reader, row->context), row);
}

static void take_stretch(void *data, const struct op_stretch *stretch)
{
	struct pp_loader *loader = data;
	struct op_stretch kept = *stretch;

	if (!pp_selects_stretch(loader->profile, op_reader_context(loader->reader, kept.context),
				&kept))
		return;

	uint32_t *context = &OP_SLOT(loader->contexts, uint32_t, kept.context);

	if (!*context)
		*context = narrow_context(loader, kept.context);
	kept.context = *context;
	g_array_append_val(loader->profile->stretches, kept);
}

static bool is_new_mark(struct pp_loader *loader, const struct op_mark *mark)
{
	uint32_t known = loader->marks.count;
	uint32_t moment = op_pairs_intern(&loader->mark_moments, mark->time, mark->tid);

	return op_pairs_intern(&loader->marks, moment, mark->type) > known;
}

static void take_mark(void *data, const struct op_mark *mark)
{
	struct pp_loader *loader = data;
	struct pp_profile *profile = loader->profile;
	struct op_mark kept = *mark;

	if (!(loader->labels & PP_LABEL_ITERATION) ||
	    mark->time < profile->selection->window.start ||
	    mark->time >= profile->selection->window.end ||
	    !pp_allows_number(profile->request.spec->values[PP_TAG_TID], mark->tid) ||
	    !is_new_mark(loader, mark))
		return;
	kept.run = number_run(loader, mark->run);
	kept.name = g_string_chunk_insert_const(profile->tables->strings, mark->name);
	g_array_append_val(profile->marks, kept);
}

/* CPU time is read once a second, so the account is of whole files and not of the window. */
static void take_counter(void *data, uint64_t time, uint64_t run, enum op_counter counter,
			 uint64_t amount)
{
	struct pp_loader *loader = data;
	struct pp_bucket_count count = { .header = op_reader_header(loader->reader),
					 .recording = loader->recording,
					 .time = time,
					 .amount = amount,
					 .counter = counter };

	if (loader->reading & LEVELS)
		pp_levels_reach(loader->levels, time);
	if (is_in_window(loader, time))
		loader->level_time = MAX(loader->level_time, time);
	if (!(loader->reading & FLOWS))
		return;
	for (guint place = 0; place < loader->series->len; place++) {
		struct pp_series *series = series_at(loader, place);

		series->account.counters[counter] += amount;
		pp_recorded_count(&series->recorded, &count, &loader->profile->request,
				  loader->profile->selection->window);
	}
	pp_unknown_path_count(loader->unknown_path, &count,
			      loader->labels & PP_LABEL_RUN ? number_run(loader, run) : 0);
	loader->last_run = run;
	loader->profile->last_bucket = MAX(loader->profile->last_bucket, time);
	if (!(loader->labels & PP_LABEL_RUN))
		return;

	/* A run without a single sample is a run all the same. */
	uint64_t number = number_run(loader, run);

	for (guint place = 0; place < loader->series->len; place++) {
		struct pp_series *series = series_at(loader, place);
		struct pp_logged_run *logged = log_run(loader, series, number);

		logged->counters[counter] += amount;
		if (counter == OP_COUNT_WALL_NS)
			pp_log_wall_time(&series->log, logged, op_reader_header(loader->reader),
					 time, amount, loader->profile->selection->window,
					 loader->profile->request.slicing);
	}
}

static void note_roll_up(struct pp_profile *profile, const struct op_header *header,
			 unsigned labels)
{
	GPtrArray *const *tags = profile->request.spec->values;
	bool wants_tasks = labels & (PP_LABEL_PROCESS | PP_LABEL_THREAD) || tags[PP_TAG_TGID] ||
			   tags[PP_TAG_TID];
	bool wants_cpus = labels & PP_LABEL_CPU || tags[PP_TAG_CPU];
	bool lacks_cpus = wants_cpus && !(header->separation & OP_SEPARATE_CPU);

	if ((wants_tasks || lacks_cpus) && !op_has_task_ids(header))
		op_note(profile->notes, OP_NOTE_ROLLED_UP,
			"older samples were rolled up, and have "
			"no process, thread or CPU numbers");
	else if (lacks_cpus)
		op_note(profile->notes, OP_NOTE_ROLLED_UP,
			"older samples were rolled up, and have no CPU numbers");
}

static void note_times(struct pp_profile *profile, const GPtrArray *measures)
{
	OP_EACH(const struct op_measure, measure, measures) {
		if (measure && measure->window_caveat && profile->request.spec->values[PP_TAG_TIME])
			op_note(profile->notes, OP_NOTE_PARTIAL_MEASURE, "%s %s", measure->name,
				measure->window_caveat);
	}
}

static bool has_level(const GPtrArray *measures)
{
	OP_EACH(const struct op_measure, measure, measures) {
		if (op_is_level(measure))
			return true;
	}
	return false;
}

static const char *const *wanted_measures(const struct pp_request *request,
					  const struct op_header *header)
{
	static const char *const all[] = { "all", NULL };
	bool takes_all = request->has_menu && op_kind_of(header)->offers_all_measures;

	return !request->measures && takes_all ? all : request->measures;
}

static void read_blocks(struct pp_loader *loader, struct op_reader *reader, const char *path,
			unsigned reading, bool will_read_again)
{
	struct pp_profile *profile = loader->profile;
	const struct op_header *header = op_reader_header(reader);
	int weight = op_header_find_column(header, OP_COLUMN_WEIGHT);
	g_autoptr(GPtrArray) measures = pp_choose_measures(
		header, wanted_measures(&profile->request, header), profile->request.figures);

	if (profile->request.adds_levels && !profile->request.measures)
		pp_add_levels(header, measures);
	loader->kinds |= 1U << header->kind;
	if (!loader->lacking)
		loader->lacking = pp_lacking_measure(header, profile->request.measures);
	g_array_set_size(loader->series, 0);
	for (guint i = 0; i < measures->len; i++)
		choose_series(loader, header, measures->pdata[i]);
	if (!measures->len)
		return;

	unsigned labels = profile->request.retain |
			  pp_splitting_labels(&profile->request, &series_at(loader, 0)->header);

	/* The idle task runs cycles, but uses no CPU time. */
	if (op_counts_cycles(header) && !header->imported_from)
		labels |= PP_LABEL_IDLE;
	loader->sets_idle_aside = pp_sets_idle_aside(&profile->request, header);
	if (loader->sets_idle_aside)
		labels |= PP_LABEL_THREAD;
	g_array_set_size(loader->contexts, 0);
	loader->reader = reader;
	loader->labels = labels;
	loader->recording =
		g_string_chunk_insert_const(profile->tables->strings, header->recording);
	loader->count_column = MAX(op_header_find_column(header, OP_COLUMN_SAMPLES), 0);
	loader->weight_column = weight < 0 ? loader->count_column : weight;
	loader->timed_column = op_header_find_column(header, OP_COLUMN_TIMED_WEIGHT);
	loader->time_column = op_header_find_column(header, OP_COLUMN_TIME);
	loader->half_bucket = header->bucket_ns / 2;
	loader->reading = has_level(measures) ? reading : reading & FLOWS;
	if (loader->reading & LEVELS)
		pp_levels_turn_to(loader->levels, loader->recording, header, path);
	pp_unknown_path_begin(loader->unknown_path, loader->recording, loader->series);
	note_times(profile, measures);
	if (header->is_rolled_up)
		note_roll_up(profile, header, labels);
	if (header->vmlinux && !profile->search.vmlinux)
		profile->search.vmlinux =
			g_string_chunk_insert(profile->tables->strings, header->vmlinux);

	struct op_processes *processes = labels & PP_LABEL_COMMAND ? profile->processes : NULL;
	__typeof__(take_stretch) *stretch = labels & PP_LABEL_STRETCHES ? take_stretch : NULL;
	enum op_file_state state =
		op_reader_read(reader, &(struct op_visitor){ .tables = profile->tables,
							     .row = take_row,
							     .counter = take_counter,
							     .mark = take_mark,
							     .stretch = stretch,
							     .processes = processes,
							     .data = loader,
							     .leaves_contexts = true });
	unsigned damaged = op_reader_damaged_blocks(reader);

	if (!(reading & FLOWS) || (will_read_again && state == OP_FILE_GROWING))
		return;
	for (guint place = 0; place < loader->series->len; place++) {
		struct pp_series *series = series_at(loader, place);

		series->files++;
		series->growing_files += state == OP_FILE_GROWING;
		series->abandoned_files += state == OP_FILE_ABANDONED;
		series->damaged_blocks += damaged;
	}
	pp_selection_note_damage(profile->selection, reader, path, profile->notes);
}

void pp_loader_read_file(struct pp_loader *loader, const char *path)
{
	struct pp_profile *profile = loader->profile;
	g_autoptr(GError) error = NULL;
	OP_AUTO(op_reader) reader = op_reader_open(AT_FDCWD, path, &error);

	if (!reader) {
		profile->selection->has_changed |= error->code == OP_ERROR_NOT_FOUND;
		op_note(profile->notes, OP_NOTE_UNREADABLE_FILE, "%s; its samples are missing",
			error->message);
		return;
	}

	read_blocks(loader, reader, path, FLOWS | LEVELS, false);
}

void pp_loader_read_once(struct pp_loader *loader, struct op_reader *reader, const char *path)
{
	read_blocks(loader, reader, path, FLOWS, false);

	struct op_reader_progress progress = op_reader_progress(reader);

	if (progress.rows == progress.skipped_rows || !op_level_columns(op_reader_header(reader)))
		return;

	OP_AUTO(op_reader) whole = op_reader_open(AT_FDCWD, path, NULL);

	if (whole)
		read_blocks(loader, whole, path, LEVELS, false);
}

void pp_loader_read_more(struct pp_loader *loader, struct op_reader *reader, const char *path)
{
	read_blocks(loader, reader, path, FLOWS | LEVELS, true);
}

/* Rows that retain their run are compared run by run, so each keeps its own last levels. */
static void end_earlier_runs(struct pp_loader *loader)
{
	const struct pp_request *request = &loader->profile->request;

	if (!(request->retain & PP_LABEL_RUN))
		pp_levels_end_earlier(loader->levels, request->slicing.length_ns);
}

void pp_loader_settle_levels(struct pp_loader *loader)
{
	const struct pp_request *request = &loader->profile->request;
	guint kept = 0;

	end_earlier_runs(loader);
	PP_EACH_ROW_IN(, row, loader->rows) {
		if (op_is_level(row->cost.measure) && !request->slicing.length_ns) {
			row->cost.weight = pp_level(row->cost.weight);
			row->cost.count = row->cost.weight != 0;
			if (wants_old_parts(loader))
				row->cost.sum = op_sub_saturating(row->cost.weight, row->cost.sum);
			row->time = request->retain & PP_LABEL_TIME ? loader->level_time : 0;
		}
		if (!op_is_level(row->cost.measure) || row->cost.weight)
			g_array_index(loader->rows, struct pp_row, kept++) = *row;
	}
	g_array_set_size(loader->rows, kept);
}

/* Returns a row without a cost. It shares the stack of another row, if it can, to add no line. */
static struct pp_row empty_row(const struct pp_loader *loader, uint32_t index)
{
	const struct pp_profile *profile = loader->profile;
	const struct pp_series *series = profile->series->pdata[index];
	struct op_context context = { .application = NO_COST,
				      .run = series->runs.count ? series->runs.items[1].first : 0 };
	struct pp_row row = { .series_index = index,
			      .time = series->header.start_time,
			      .cost.measure = series->measure };

	PP_EACH_ROW_IN(const, other, loader->rows) {
		const struct pp_series *other_series = profile->series->pdata[other->series_index];

		if (is_same_series(&series->header, &other_series->header)) {
			row.context = other->context;
			row.stack = other->stack;
			return row;
		}
	}
	row.context = op_intern_context(profile->tables, &context);
	row.stack = op_intern_stack(profile->tables, 0,
				    op_intern_placeholder(profile->tables, NO_COST));
	return row;
}

void pp_loader_add_unknown_path(struct pp_loader *loader)
{
	pp_unknown_path_add_rows(loader->unknown_path, loader->rows);
}

void pp_loader_add_empty_rows(struct pp_loader *loader)
{
	const struct pp_profile *profile = loader->profile;
	g_autofree bool *has_rows = g_new0(bool, profile->series->len + 1);
	bool is_narrowed = profile->request.spec->values[PP_TAG_TIME];

	/* A level has a figure at any time that was recorded. */
	OP_EACH(struct pp_series, series, profile->series)
		is_narrowed &= !op_is_level(series->measure) || series->place;
	for (enum pp_tag tag = 0; tag < PP_TAGS; tag++)
		is_narrowed |= loader->rejected->names[tag] != NULL;
	/* A specification that matches nothing gets an error, and not a report of zeros. */
	if (is_narrowed && !loader->rows->len)
		return;
	PP_EACH_ROW_IN(const, row, loader->rows)
		has_rows[row->series_index] = true;
	for (uint32_t i = 0; i < profile->series->len; i++) {
		const struct pp_series *series = profile->series->pdata[i];

		if (has_rows[i] || !series->measure || pp_awaits_exits(profile, series) ||
		    (!series->rows_read && !op_kind_of(&series->header)->weighs_allocations))
			continue;

		struct pp_row row = empty_row(loader, i);

		g_array_append_val(loader->rows, row);
	}
}

static bool filters_images(const struct pp_request *request)
{
	GPtrArray *const *tags = request->spec->values;

	return request->exclude_dependent || tags[PP_TAG_IMAGE] || tags[PP_TAG_IMAGE_EXCLUDE] ||
	       tags[PP_TAG_LIB_IMAGE] || tags[PP_TAG_LIB_IMAGE_EXCLUDE] || tags[PP_TAG_NONE];
}

struct pp_loader *pp_loader_new(struct pp_profile *profile, struct pp_rejected *rejected)
{
	struct pp_loader *loader = g_new(struct pp_loader, 1);

	*loader = (struct pp_loader){
		.profile = profile,
		.rejected = rejected,
		.rows = OP_SLOTS_NEW(struct pp_row),
		.contexts = OP_SLOTS_NEW(uint32_t),
		.series = OP_SLOTS_NEW(uint32_t),
		.unknown_path = pp_unknown_path_new(profile),
		.idle = pp_idle_new(),
	};
	loader->levels = pp_levels_new(add_change, loader);
	if (profile->request.ignores_stacks && !filters_images(&profile->request))
		loader->only_stack = op_intern_stack(
			profile->tables, 0, op_intern_placeholder(profile->tables, ANY_CODE));
	if (profile->request.allows_unsampled_rows)
		profile->unsampled_stack = op_intern_stack(
			profile->tables, 0,
			op_intern_placeholder(profile->tables, OP_PLACEHOLDER_NOT_SAMPLED));
	return loader;
}

void pp_loader_free(struct pp_loader *loader)
{
	g_array_unref(loader->rows);
	g_array_unref(loader->contexts);
	g_array_unref(loader->series);
	op_pairs_clear(&loader->keys);
	op_pairs_clear(&loader->runs);
	op_pairs_clear(&loader->mark_moments);
	op_pairs_clear(&loader->marks);
	pp_levels_free(loader->levels);
	pp_unknown_path_free(loader->unknown_path);
	pp_idle_free(loader->idle);
	g_free(loader);
}

unsigned pp_loader_kinds(const struct pp_loader *loader)
{
	return loader->kinds;
}

const struct op_measure *pp_loader_lacking_measure(const struct pp_loader *loader)
{
	return loader->lacking;
}

GArray *pp_loader_take_rows(struct pp_loader *loader)
{
	end_earlier_runs(loader);

	GArray *rows = loader->rows;

	loader->rows = OP_SLOTS_NEW(struct pp_row);
	op_pairs_clear(&loader->keys);
	pp_attribute_rows(loader->profile, rows, loader->rejected);
	loader->profile->set_aside =
		pp_idle_remove_rows(loader->idle, loader->profile->tables, rows);
	return rows;
}
