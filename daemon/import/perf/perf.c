/*
 * perf.data is read twice. The first pass (survey.c) checks it and finds how far its records are
 * out of order. The second, here, gives them to the same collector as a live recording does, with
 * the horizons that the survey found. So stacks are walked and code is located just as in a
 * recording.
 *
 * perf may tell of the same lost samples twice, ring by ring and in a total for each event at the
 * end. If there are totals, only they are counted.
 */

#include <fnmatch.h>
#include <inttypes.h>

#include "daemon/collect/collector.h"
#include "daemon/import/formats.h"
#include "daemon/import/perf/kernel.h"
#include "daemon/import/perf/origin.h"
#include "daemon/import/perf/survey.h"
#include "daemon/unwind/walker.h"

#define NO_SERIES UINT32_MAX

/* The registers that perf samples for a stack copy. On Arm with SVE it adds the vector length. */
#define X86_64_REGISTERS 0xff0fff
#define AARCH64_REGISTERS 0x1ffffffff
#define AARCH64_VECTOR_LENGTH (UINT64_C(1) << 46)

/* The state of the second pass. */
struct feed {
	struct opd_job *job;
	struct opd_perf_file *file;
	const struct opd_perf_survey *survey;
	struct opd_collector *collector;
	GArray *headers; /* A struct op_header for each series. */
	/* The series of each of the file's events, or NO_SERIES for a dummy. */
	uint32_t series[OPD_MOST_IMPORTED_EVENTS];
	uint64_t start; /* The first record's time, in nanoseconds since 1970. */
	struct opd_perf_origin origin;
	uint64_t entries; /* How many have been read. */
	guint batch;	  /* The index of the survey's batch that is being read. */
	GError *error_so_far;
};

/* Prepares a record of lost samples. Returns false if the collector is not to be given it. */
static bool assign_loss(struct feed *feed, struct opd_perf_entry *entry, uint32_t series)
{
	struct opd_record *record = &entry->record;

	if (entry->loss == OPD_LOSS_FILTERED) {
		opd_collector_count(feed->collector, record->event, OP_COUNT_FILTERED,
				    record->lost);
		return false;
	}
	if (entry->loss == OPD_LOSS_TOTAL) {
		record->time = feed->survey->last;
		record->type = series == NO_SERIES ? OPD_LOST_TASK_RECORDS : OPD_LOST_SAMPLES;
	}
	return entry->loss != OPD_LOSS_OF_RING || !feed->survey->has_loss_totals;
}

static void end_batch(struct feed *feed, uint64_t horizon)
{
	const struct opd_perf_survey *survey = feed->survey;

	if (survey->lacks_times || horizon >= survey->first)
		opd_collector_advance(feed->collector, survey->lacks_times
							       ? survey->last
							       : MIN(horizon, survey->last));
	opd_collector_flush(feed->collector, &feed->error_so_far);
}

static void feed_entry(void *data, struct opd_perf_entry *entry)
{
	struct feed *feed = data;
	const struct opd_perf_survey *survey = feed->survey;
	struct opd_record *record = &entry->record;
	uint32_t series = feed->series[record->event];
	bool is_wanted = !entry->is_of_kernel;

	if (feed->error_so_far)
		return;
	record->event = series == NO_SERIES ? 0 : series;
	record->time = CLAMP(record->time, survey->first, survey->last);
	if (record->type == OPD_MAPPING && is_wanted)
		opd_perf_origin_identify(&feed->origin, entry);
	if (record->type == OPD_LOST_SAMPLES)
		is_wanted = assign_loss(feed, entry, series);
	if (is_wanted)
		opd_collector_add(feed->collector, opd_record_copy(record));
	if (feed->batch < survey->batches->len) {
		const struct opd_perf_batch *batch =
			&g_array_index(survey->batches, struct opd_perf_batch, feed->batch);

		if (++feed->entries == batch->end) {
			end_batch(feed, batch->horizon);
			feed->batch++;
		}
	}
}

static enum op_target target_of(const struct feed *feed)
{
	if (feed->file->is_system_wide || feed->survey->has_idle_samples)
		return OP_TARGET_SYSTEM;
	OP_EACH(struct opd_perf_event, event, feed->file->events) {
		if (event->attr.enable_on_exec)
			return OP_TARGET_COMMAND;
	}
	return OP_TARGET_PROCESSES;
}

static struct opd_perf_periods periods_with_twins(const struct feed *feed,
						  const struct opd_perf_event *event)
{
	struct opd_perf_periods sum = feed->survey->periods[event->index];

	OP_EACH(struct opd_perf_event, other, feed->file->events) {
		const struct opd_perf_periods *more = &feed->survey->periods[other->index];

		if (other->twin != event || !more->samples)
			continue;
		sum.least = sum.samples ? MIN(sum.least, more->least) : more->least;
		sum.greatest = MAX(sum.greatest, more->greatest);
		sum.samples += more->samples;
		sum.exact += more->exact;
	}
	return sum;
}

static void describe_events(struct feed *feed)
{
	const struct opd_perf_file *file = feed->file;
	const struct opd_perf_survey *survey = feed->survey;

	/* Most files have no real time, but were last written when their recording ended. */
	feed->start =
		file->clock_real_time && !survey->lacks_times
			? file->clock_real_time + survey->first - file->clock_time
			: op_sub_saturating(feed->job->modified, survey->last - survey->first);
	opd_perf_find_twins(feed->job, file);
	OP_EACH(struct opd_perf_event, event, file->events) {
		struct opd_perf_periods periods = periods_with_twins(feed, event);

		feed->series[event->index] =
			event->twin ? feed->series[event->twin->index] : NO_SERIES;
		if (event->twin || (opd_perf_is_dummy(event) && !periods.samples))
			continue;

		struct op_header header = opd_perf_describe(feed->job, file, event, &periods);

		header.event_index = feed->series[event->index] = feed->headers->len;
		header.start_time = feed->start;
		header.target = target_of(feed);
		g_array_append_val(feed->headers, header);
		if (event->attr.branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK)
			op_note(feed->job->result->notes, OP_NOTE_INPUT_LEFT_OUT,
				"the LBR call stacks of %s are not imported", header.event);
	}
}

/* A file that is cut short does not name its architecture, but its choice of registers does. */
static const struct opd_arch *arch_of(const struct opd_perf_file *file)
{
	const char *name = file->host.architecture;

	OP_EACH(struct opd_perf_event, event, file->events) {
		if (!name && event->attr.sample_regs_user == X86_64_REGISTERS)
			name = "x86_64";
		if (!name &&
		    (event->attr.sample_regs_user & ~AARCH64_VECTOR_LENGTH) == AARCH64_REGISTERS)
			name = "aarch64";
	}
	if (!g_strcmp0(name, "x86_64"))
		return &opd_x86_64;
	if (name && !fnmatch("i?86", name, 0))
		return &opd_i386;
	return !g_strcmp0(name, "aarch64") ? &opd_aarch64 : NULL;
}

static void note_omissions(struct feed *feed, const struct opd_arch *arch)
{
	const struct opd_perf_omissions *omissions = &feed->survey->omissions;
	const struct op_header *first = &g_array_index(feed->headers, struct op_header, 0);

	if (feed->file->is_cut)
		op_note(feed->job->result->notes, OP_NOTE_INPUT_CUT_SHORT,
			"the file is cut short, and only its whole records are imported%s",
			g_hash_table_size(feed->file->build_ids)
				? ""
				: "; perf writes build ids last, so names may be missing");
	if (omissions->undeclared_samples)
		op_note(feed->job->result->notes, OP_NOTE_INPUT_LEFT_OUT,
			"%" PRIu64 " samples are left out: the file does not describe their event",
			omissions->undeclared_samples);
	if (omissions->has_traces)
		op_note(feed->job->result->notes, OP_NOTE_INPUT_LEFT_OUT,
			"the hardware trace in the file is not imported");
	if (omissions->has_deferred_stacks)
		op_note(feed->job->result->notes, OP_NOTE_INPUT_LEFT_OUT,
			"deferred user stacks are not imported; record without \"defer\"");
	if (first->stack_size && !arch)
		op_note(feed->job->result->notes, OP_NOTE_NO_STACKS,
			"stack copies can be walked only for x86-64 and aarch64");
}

static bool collect(struct feed *feed, GError **error)
{
	const struct opd_perf_survey *survey = feed->survey;
	struct opd_collector *collector = feed->collector;
	g_autoptr(GPtrArray) none = g_ptr_array_new();
	struct opd_perf_omissions omissions;

	opd_collector_set_clock(collector, survey->first, feed->start);
	opd_collector_advance(collector, survey->first);
	if (target_of(feed) == OP_TARGET_COMMAND)
		opd_collector_set_command(collector, survey->first_named);
	if (!opd_perf_place_kernel(feed->job, feed->file,
				   survey->has_kernel_code ? survey->kernel_mappings : none,
				   opd_collector_kernel(collector), error) ||
	    !opd_perf_read_entries(feed->file, false, feed_entry, feed, &omissions, error))
		return false;
	opd_collector_advance(collector, survey->last);
	for (guint i = 0; i < feed->headers->len; i++)
		opd_collector_count(collector, i, OP_COUNT_WALL_NS, survey->last - survey->first);
	if (feed->error_so_far || !opd_collector_seal(collector, &feed->error_so_far)) {
		g_propagate_error(error, g_steal_pointer(&feed->error_so_far));
		return false;
	}
	for (guint i = 0; i < feed->headers->len; i++)
		opd_job_account(feed->job, opd_collector_account(collector, i));
	opd_perf_origin_add_notes(&feed->origin);
	opd_examiner_take_notes(opd_collector_examiner(collector), feed->job->result->notes);
	feed->job->result->has_kept_programs =
		opd_examiner_has_programs(opd_collector_examiner(collector));
	return true;
}

bool opd_import_perf(struct opd_job *job, struct op_cursor bytes, GError **error)
{
	OP_AUTO(opd_perf_file) file = opd_perf_file_open(bytes, error);
	OP_AUTO(opd_perf_survey) survey = file ? opd_perf_survey(file, error) : NULL;

	if (!survey || !opd_job_open(job, error))
		return false;

	g_autoptr(GArray) headers = OP_SLOTS_NEW(struct op_header);
	struct feed feed = { .job = job, .file = file, .survey = survey, .headers = headers };
	struct opd_import_origin origin = job->options->origin;

	origin.arch = arch_of(file);
	describe_events(&feed);
	feed.origin = opd_perf_origin_of(job, survey, feed.start);
	origin.is_this_boot = feed.origin.is_this_boot;
	origin.open_perf_map = opd_perf_origin_open_map;
	origin.data = &feed.origin;
	note_omissions(&feed, origin.arch);

	OP_AUTO(opd_collector) collector = opd_collector_new(&(struct opd_collector_options){
		.series = { job->store, OPD_IMPORT_SESSION, .run = 1 },
		.headers = (const struct op_header *)(void *)headers->data,
		.event_count = headers->len,
		.deepest_stack = OPD_DEEPEST_STACK,
		.keep = job->options->keep,
		.keep_quota = OPD_DEFAULT_KEEP_QUOTA,
		.origin = &origin,
	});

	feed.collector = collector;

	bool is_collected = collect(&feed, error);

	g_clear_error(&feed.error_so_far);
	opd_perf_origin_clear(&feed.origin);
	return is_collected;
}
