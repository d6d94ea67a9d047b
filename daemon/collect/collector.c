/*
 * Records are added in any order, and wait until the caller advances the horizon past them. They
 * are then processed in order of time, so a sample meets its process as that was at the moment of
 * the sample, with the mappings, name and marks of that moment.
 *
 * A sample is located, which turns its addresses into frames, and is passed to the recording's
 * kind. Every other record updates the tasks, the kernel's code, the cgroups, the marks or the
 * account, and the kind sees it before and after that (kinds/kind.h). The kind adds rows to the
 * series, which keep them in memory until a flush.
 *
 * Two sorts of sample are out of step. One that arrives behind the horizon is still stored, and is
 * counted as late. One from the middle of an exec, when the old program is gone and the new one is
 * not mapped yet, is put off until it can carry the new program's name.
 */

#include "daemon/collect/collector.h"

#include "daemon/collect/kinds/kinds.h"
#include "daemon/collect/kinds/marks.h"
#include "daemon/collect/order.h"
#include "daemon/collect/precise_stack.h"
#include "daemon/collect/process_log.h"
#include "daemon/collect/unreached.h"
#include "daemon/tasks/services/services.h"
#include "libop/host.h"
#include "libop/privilege/failures.h"

/* Past either limit, a sample from the middle of an exec is stored without its program. */
#define MOST_EXEC_SAMPLES 1024
#define LONGEST_EXEC (OP_SECOND / 2)
/* The next scheduler tick ends a throttle, but its task may be asleep by then. */
#define LONGEST_THROTTLE (10 * OP_MILLISECOND)

struct opd_collector {
	struct opd_collector_options options;
	struct opd_recording recording;
	const struct opd_kind_ops *kind;
	void *kind_state;
	struct opd_order *order;
	struct opd_kernel *kernel;
	struct opd_marks *marks;
	struct opd_process_log *processes; /* NULL unless the options ask for it. */
	struct opd_examiner *examiner;
	struct opd_languages *languages; /* NULL unless the recording is live. */
	GPtrArray *exec_samples;	 /* Samples whose program is not known yet. */
	GHashTable *throttles;		 /* When each open throttle began, by event and CPU. */
	uint64_t time;			 /* All records up to this time have been processed. */
	bool has_work_left;
};

static void add_series(struct opd_collector *collector)
{
	const struct opd_collector_options *options = &collector->options;

	for (size_t i = 0; i < options->event_count; i++)
		g_ptr_array_add(collector->recording.series,
				opd_series_new(&options->series, &options->headers[i],
					       collector->examiner));
}

struct opd_collector *opd_collector_new(const struct opd_collector_options *options)
{
	struct opd_collector *collector = g_new0(struct opd_collector, 1);
	struct opd_tasks *tasks = opd_tasks_new(options->is_live, options->origin);
	const struct opd_arch *arch = options->origin ? options->origin->arch : opd_native_arch();
	const char *root = options->kernel_root ? options->kernel_root : "/";

	opd_tasks_spool_in(tasks, options->series.store->images);
	collector->options = *options;
	collector->order = opd_order_new();
	collector->kernel = opd_kernel_new(root);
	opd_kernel_spool_in(collector->kernel, options->series.store->images);
	collector->options.series.waits_for_names = !options->is_live;
	collector->examiner =
		opd_examiner_new((struct opd_image_copier){ .store = options->series.store,
							    .policy = options->keep,
							    .quota = options->keep_quota });
	collector->exec_samples = g_ptr_array_new_with_free_func(g_free);
	collector->throttles = g_hash_table_new(NULL, NULL);
	collector->recording = (struct opd_recording){
		.tasks = tasks,
		.cgroups = opd_cgroups_new(options->is_live),
		.locator = opd_locator_new(tasks, collector->kernel, arch, options->origin),
		.kernel = collector->kernel,
		.image_directory = options->series.store->images,
		.headers = options->headers,
		.series = g_ptr_array_new_with_free_func((GDestroyNotify)opd_series_free),
		.deepest_stack = options->deepest_stack,
		.images = options->images,
		.spool_directory = options->series.store->images,
		.is_paused = options->starts_paused,
		.knows_idle_task = options->is_live && op_sees_all_processes(),
	};
	if (options->is_live)
		collector->recording.services = opd_services_new((struct opd_services_options){
			.rules = options->service_rules,
			.root = root,
			.is_launched = op_target_is_launched(options->headers->target),
		});
	for (size_t i = 0; options->is_live && i < options->event_count; i++) {
		if (options->headers[i].stack_size && !op_is_wary())
			opd_locator_read_memory(collector->recording.locator);
	}
	if (options->is_live && arch) {
		collector->languages = options->modules ? opd_languages_new_with(options->modules)
							: opd_languages_new();
		opd_locator_use_languages(collector->recording.locator, collector->languages);
		if (options->deepest_stack <= 1)
			opd_languages_want_only_innermost(collector->languages);
		if (options->headers->is_bounded)
			opd_languages_be_frugal(collector->languages);
	}
	add_series(collector);
	collector->marks = opd_marks_new(&collector->recording);
	if (options->logs_processes)
		collector->processes = opd_process_log_new(&collector->recording);
	collector->kind = opd_kind_at((enum op_kind)options->headers->kind);
	collector->kind_state = collector->kind->create(&collector->recording);
	return collector;
}

void opd_collector_free(struct opd_collector *collector)
{
	if (collector->kind->free)
		collector->kind->free(collector->kind_state);
	opd_marks_free(collector->marks);
	g_clear_pointer(&collector->processes, opd_process_log_free);
	g_hash_table_unref(collector->throttles);
	g_ptr_array_unref(collector->exec_samples);
	g_ptr_array_unref(collector->recording.series);
	opd_examiner_free(collector->examiner);
	opd_locator_free(collector->recording.locator);
	g_clear_pointer(&collector->languages, opd_languages_free);
	g_clear_pointer(&collector->recording.services, opd_services_free);
	opd_cgroups_free(collector->recording.cgroups);
	opd_kernel_free(collector->kernel);
	opd_tasks_free(collector->recording.tasks);
	opd_order_free(collector->order);
	g_free(collector);
}

void opd_collector_set_clock(struct opd_collector *collector, uint64_t time, uint64_t real_time)
{
	collector->recording.clock_offset = real_time - time;
}

/* Returns how far the collector has got, in nanoseconds since 1970. */
static uint64_t real_time(const struct opd_collector *collector)
{
	return collector->time + collector->recording.clock_offset;
}

void opd_collector_set_command(struct opd_collector *collector, uint32_t pid)
{
	opd_tasks_set_command(collector->recording.tasks, pid);
}

void opd_collector_set_channel(struct opd_collector *collector, struct opr_head *head)
{
	collector->recording.channel = head;
}

void opd_collector_scan(struct opd_collector *collector, uint32_t pid)
{
	const struct opd_recording *recording = &collector->recording;

	opd_tasks_scan(recording->tasks, pid, collector->time);
	opd_languages_find(collector->languages, opd_tasks_process(recording->tasks, pid));
	if (recording->services)
		opd_services_expect_process(recording->services,
					    opd_tasks_process(recording->tasks, pid), false);
}

void opd_collector_add(struct opd_collector *collector, struct opd_record *record)
{
	opd_order_add(collector->order, record);
}

static void count(struct opd_collector *collector, const struct opd_record *record,
		  enum op_counter counter, uint64_t amount)
{
	opd_recording_count_event(&collector->recording, record->event, record->time, counter,
				  amount);
}

void opd_collector_count(struct opd_collector *collector, size_t event, enum op_counter counter,
			 uint64_t amount)
{
	if (amount)
		opd_recording_count_event(&collector->recording, event, collector->time, counter,
					  amount);
}

void opd_collector_set_speeds(struct opd_collector *collector, size_t event, GArray *cycle_ns)
{
	opd_series_set_speeds(collector->recording.series->pdata[event], cycle_ns);
}

void opd_collector_count_all(struct opd_collector *collector, enum op_counter counter,
			     uint64_t amount)
{
	for (size_t event = 0; event < collector->recording.series->len; event++)
		opd_collector_count(collector, event, counter, amount);
}

/* Whether a recording's own sample was taken in the mode that its event excludes. */
static bool has_skidded(const struct op_header *header, enum opd_mode mode)
{
	uint64_t scope = header->scope & OP_SCOPE_BOTH;

	return !header->imported_from && ((scope == OP_SCOPE_USER && mode == OPD_MODE_KERNEL) ||
					  (scope == OP_SCOPE_KERNEL && mode == OPD_MODE_USER));
}

static inline void store_sample(struct opd_collector *collector, const struct opd_record *record,
				struct opd_thread *thread)
{
	const struct opd_recording *recording = &collector->recording;
	const struct op_header *header = &recording->headers[record->event];
	size_t most = recording->deepest_stack;
	struct opd_stack stack;

	if (has_skidded(header, record->sample.mode))
		stack = opd_locate_skid(recording->locator, record, thread, header->unwind, most);
	else if (header->unwind && record->sample.is_precise)
		stack = opd_locate_precise_stack(recording->locator, record, thread, most);
	else if (header->unwind)
		stack = opd_locate_stack(recording->locator, record, thread, most);
	else
		stack = opd_locate_flat(recording->locator, record, thread);
	collector->kind->add_sample(collector->kind_state, record, thread, &stack,
				    record->sample.period ? record->sample.period : header->period);
}

static void take_sample(struct opd_collector *collector, const struct opd_record *record)
{
	struct opd_tasks *tasks = collector->recording.tasks;

	if (collector->options.only_announced && !opd_tasks_knows(tasks, record))
		return;

	struct opd_thread *thread = opd_tasks_thread(tasks, record);

	if (record->time < collector->time)
		count(collector, record, OP_COUNT_LATE, 1);
	if (!thread->process->application && collector->exec_samples->len < MOST_EXEC_SAMPLES)
		g_ptr_array_add(collector->exec_samples, opd_record_copy(record));
	else
		store_sample(collector, record, thread);
}

/* Stores the samples of execs that are over by now, and all that are older than @time. */
static void store_exec_samples(struct opd_collector *collector, uint64_t time)
{
	for (guint i = collector->exec_samples->len; i--;) {
		const struct opd_record *record = collector->exec_samples->pdata[i];
		struct opd_thread *thread = opd_tasks_thread(collector->recording.tasks, record);

		if (thread->process->application || thread->has_exited || record->time < time) {
			store_sample(collector, record, thread);
			g_ptr_array_remove_index_fast(collector->exec_samples, i);
		}
	}
}

static void take_throttle(struct opd_collector *collector, const struct opd_record *record)
{
	void *key = GSIZE_TO_POINTER(opd_pack(record->event, record->cpu));
	uint64_t since = GPOINTER_TO_SIZE(g_hash_table_lookup(collector->throttles, key));

	g_hash_table_remove(collector->throttles, key);
	if (record->type == OPD_THROTTLE) {
		count(collector, record, OP_COUNT_THROTTLES, 1);
		g_hash_table_insert(collector->throttles, key, GSIZE_TO_POINTER(record->time));
	} else if (since) {
		count(collector, record, OP_COUNT_THROTTLED_NS,
		      MIN(op_sub_saturating(record->time, since), LONGEST_THROTTLE));
	}
}

/* Has the services look at a new cgroup or program, if @record has told of one. */
static void expect_service(const struct opd_recording *recording, const struct opd_record *record)
{
	struct opd_process *process = record->type == OPD_MAPPING
					      ? opd_tasks_process(recording->tasks, record->pid)
					      : NULL;

	if (record->type == OPD_CGROUP)
		opd_services_expect_cgroup(recording->services, record->text);
	else if (process && process->mapped_at == record->time)
		opd_services_expect_process(recording->services, process, true);
}

/* Applies a record that is no sample to the state that all kinds share. */
static void apply(struct opd_collector *collector, const struct opd_record *record)
{
	switch (record->type) {
	case OPD_ALLOCATION:
	case OPD_RELEASE:
		return;
	case OPD_MARK:
		opd_marks_apply(collector->marks, record);
		break;
	case OPD_LOST_SAMPLES:
		count(collector, record, OP_COUNT_LOST_SAMPLES, record->lost);
		break;
	case OPD_THROTTLE:
	case OPD_UNTHROTTLE:
		take_throttle(collector, record);
		break;
	case OPD_KERNEL_CODE:
		opd_kernel_apply(collector->kernel, record);
		break;
	case OPD_CGROUP:
		opd_cgroups_add(collector->recording.cgroups, record->cgroup, record->text);
		break;
	default:
		opd_tasks_apply(collector->recording.tasks, record);
		if (collector->processes)
			opd_process_log_apply(collector->processes, record);
		if (collector->languages)
			opd_languages_apply(collector->languages, record,
					    collector->recording.tasks);
		if (record->type == OPD_MAPPING)
			opd_locator_note_mapping(collector->recording.locator, record);
		if (record->type == OPD_MAPPING && collector->options.is_live &&
		    opd_kind_needs((enum op_kind)collector->options.headers->kind)
			    ->runtime->is_preloaded)
			opd_count_unreached(&collector->recording, record);
		store_exec_samples(collector, 0);
	}
	if (collector->recording.services)
		expect_service(&collector->recording, record);
}

static void take_record(void *data, const struct opd_record *record)
{
	struct opd_collector *collector = data;

	if (record->type == OPD_SAMPLE) {
		take_sample(collector, record);
	} else if (record->type == OPD_ARGUMENTS) {
		opd_process_log_apply(collector->processes, record);
	} else {
		if (collector->kind->before_tasks)
			collector->kind->before_tasks(collector->kind_state, record);
		apply(collector, record);
		if (collector->kind->after_tasks)
			collector->kind->after_tasks(collector->kind_state, record);
	}
	collector->time = MAX(collector->time, record->time);
	/* A lost mapping can misplace the samples of any event. */
	if (record->type == OPD_LOST_TASK_RECORDS)
		opd_collector_count_all(collector, OP_COUNT_LOST_TASK_RECORDS, record->lost);
}

/* A sample that a kind holds back will need its names when the file is out of reach. */
static void examine_if_deferred(void *examiner, struct opd_image *image)
{
	if (image->is_deferred && !image->findings)
		opd_examiner_offer(examiner, image);
}

void opd_collector_advance(struct opd_collector *collector, uint64_t horizon)
{
	opd_order_release(collector->order, horizon, take_record, collector);
	collector->time = MAX(collector->time, horizon);
	opd_tasks_let_go(collector->recording.tasks, examine_if_deferred, collector->examiner);
}

static void name_code(void *data, struct opd_image *image, uint64_t from, uint64_t to,
		      const struct op_stored_code *code)
{
	struct opd_collector *collector = data;

	OP_EACH(struct opd_series, series, collector->recording.series)
		opd_series_name_code(series, real_time(collector), image, from, to, code);
}

/* With @ends_files, nothing is put off, since no later file can add to these. */
static bool flush(struct opd_collector *collector, bool ends_files, GError **error)
{
	struct opd_tasks *tasks = collector->recording.tasks;

	store_exec_samples(collector, ends_files
					      ? UINT64_MAX
					      : op_sub_saturating(collector->time, LONGEST_EXEC));
	opd_marks_flush(collector->marks, collector->time);
	if (collector->processes)
		opd_process_log_flush(collector->processes, collector->time);
	if (collector->kind->flush)
		collector->kind->flush(collector->kind_state, collector->time);
	collector->has_work_left = !opd_tasks_name_code(tasks, ends_files, name_code, collector);

	struct opd_births births = opd_tasks_take_births(tasks);
	bool written = true;

	opd_collector_count_all(collector, OP_COUNT_PROCESSES, births.processes);
	opd_collector_count_all(collector, OP_COUNT_THREADS, births.threads);
	OP_EACH(struct opd_series, series, collector->recording.series)
		written &= opd_series_flush(series, real_time(collector), ends_files,
					    written ? error : NULL);
	if (collector->languages)
		opd_languages_sweep(collector->languages);
	opd_tasks_sweep(tasks, collector->time);
	opd_examiner_sweep(collector->examiner);
	opd_kernel_sweep(collector->kernel, collector->time);
	return written;
}

bool opd_collector_flush(struct opd_collector *collector, GError **error)
{
	return flush(collector, false, error);
}

bool opd_collector_seal(struct opd_collector *collector, GError **error)
{
	/* The samples go to the disk before the wait for their files, in case we are killed in it.
	 */
	if (opd_examiner_is_busy(collector->examiner, UINT64_MAX))
		flush(collector, false, NULL);
	return flush(collector, true, error);
}

void opd_collector_finish(struct opd_collector *collector)
{
	store_exec_samples(collector, UINT64_MAX);
	if (collector->kind->finish)
		collector->kind->finish(collector->kind_state, collector->time);
}

void opd_collector_start_over(struct opd_collector *collector)
{
	collector->options.series.run = 1;
	g_ptr_array_set_size(collector->recording.series, 0);
	add_series(collector);
}

void *opd_collector_kind_state(const struct opd_collector *collector,
			       const struct opd_kind_ops *kind)
{
	g_assert(collector->kind == kind);
	return collector->kind_state;
}

struct opd_kernel *opd_collector_kernel(const struct opd_collector *collector)
{
	return collector->kernel;
}

struct opd_examiner *opd_collector_examiner(const struct opd_collector *collector)
{
	return collector->examiner;
}

struct opd_languages *opd_collector_languages(const struct opd_collector *collector)
{
	return collector->languages;
}

uint64_t opd_collector_watch(struct opd_collector *collector)
{
	return opd_tasks_watch(collector->recording.tasks);
}

bool opd_collector_has_work_left(const struct opd_collector *collector)
{
	return collector->has_work_left;
}

uint64_t opd_collector_running(const struct opd_collector *collector)
{
	return opd_tasks_running(collector->recording.tasks);
}

const struct op_account *opd_collector_account(const struct opd_collector *collector, size_t event)
{
	return opd_series_account(collector->recording.series->pdata[event]);
}
