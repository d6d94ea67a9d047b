/*
 * The sources advance the collector as their records come. Once a second the recorder has them
 * catch up with the present, and has the collector write. So a report is at most a second behind,
 * and a recorder that is killed loses no more than that.
 *
 * A failed write does not end the recording. It is noted once, samples are counted as lost, and
 * each later flush tries again. Only a session that was deleted is final.
 */

#include "daemon/run/recorder.h"

#include <errno.h>
#include <signal.h>
#include <sys/utsname.h>

#include "libop/event/spec.h"
#include "libop/host.h"
#include "libop/privilege/errand.h"
#include "libop/rights.h"
#include "libop/store/kinds/kinds.h"

/* The pause after a flush that left work undone. */
#define CATCH_UP_INTERVAL (50 * OP_MILLISECOND)
#define EXAMINER_POLL_NS (5 * OP_MILLISECOND)

struct opd_recorder {
	struct opd_recorder_options options;
	struct opd_sources *sources;
	struct opd_collector *collector; /* NULL until the start. */
	struct op_header *headers;	 /* One for each series. */
	GStringChunk *strings;		 /* It owns the text of the headers. */
	uint64_t next_flush;
	uint64_t own_cpu_ns;	  /* The recorder's CPU time when that was last counted. */
	struct opd_outage outage; /* The one before the start, until the ledger has it. */
	bool has_counted_outage;
	char *trouble;	 /* Why writing fails at present, or NULL. */
	char *failure;	 /* Why the last flush failed, or NULL. */
	bool is_removed; /* The last flush found the session deleted. */
};

struct opd_recorder *opd_recorder_new(const struct opd_recorder_options *options,
				      struct opd_sources *sources)
{
	struct opd_recorder *recorder = g_new0(struct opd_recorder, 1);

	recorder->options = *options;
	recorder->sources = sources;
	recorder->headers = g_new(struct op_header, opd_series_count_of(options));
	recorder->strings = g_string_chunk_new(256);
	return recorder;
}

void opd_recorder_close(struct opd_recorder *recorder)
{
	opd_sources_free(recorder->sources);
	g_clear_pointer(&recorder->collector, opd_collector_free);
	g_string_chunk_free(recorder->strings);
	g_free(recorder->headers);
	g_free(recorder->trouble);
	g_free(recorder->failure);
	g_free(recorder);
}

void opd_describe_recording(const struct opd_recorder_options *options, struct op_header *headers,
			    GStringChunk *strings)
{
	struct op_header shared = {
		.start_time = op_clock(CLOCK_REALTIME),
		.bucket_ns = OP_BUCKET_NS,
		.target = options->resumes_command ? OP_TARGET_COMMAND : options->sources.target,
		.command = options->command,
		.separation = options->separation,
		.unwind = options->sources.unwind,
		.stack_size = options->sources.stack_size,
		.vmlinux = options->vmlinux,
		.writer = PACKAGE_STRING,
		.standing =
			op_own_standing() |
			(op_lacks_right(OP_RIGHT_LOCKED_MEMORY) ? 0U : OP_STANDING_LOCKS_FREELY),
		.is_bounded = options->is_bounded,
	};

	op_describe_host(&shared, strings);
	/* A kind without events keeps this header, and the first event replaces it. */
	headers[0] = shared;
	headers->period = options->sources.heap_period;
	headers->scope = OP_SCOPE_USER;
	for (guint i = 0; i < options->sources.events->len; i++) {
		headers[i] = shared;
		headers[i].event_index = i;
		op_event_spec_describe(options->sources.events->pdata[i], &headers[i]);
	}
	if (options->sources.kind != OP_KIND_SAMPLES)
		op_describe_kind(headers, options->sources.kind);
}

/* Fills in the headers, for a recording with a new id that starts now. */
static void describe_events(struct opd_recorder *recorder)
{
	g_autofree char *id = g_uuid_string_random();

	opd_describe_recording(&recorder->options, recorder->headers, recorder->strings);
	for (size_t i = 0; i < opd_series_count_of(&recorder->options); i++)
		recorder->headers[i].recording = g_string_chunk_insert_const(recorder->strings, id);
}

/* The clock is set at each flush, since real time is adjusted and runs on during a suspend. */
static void set_clock(struct opd_recorder *recorder)
{
	bool is_behind = opd_collector_has_work_left(recorder->collector);

	opd_collector_set_clock(recorder->collector, op_now(), op_clock(CLOCK_REALTIME));
	recorder->next_flush = op_now() + (is_behind ? CATCH_UP_INTERVAL : OP_SECOND);
}

/* Whether a precise address must be matched with the stack at its interrupt (precise_stack.c). */
static bool has_precise_stacks(const struct opd_source_options *options)
{
	OP_EACH(struct op_event_spec, spec, options->events) {
		for (size_t i = 0; options->unwind && i < spec->bindings.count; i++) {
			if (spec->bindings.each[i].precise_ip)
				return true;
		}
	}
	return false;
}

/*
 * To read the kernel's symbols takes some 50 ms, so it gets a thread. But a filter on images and
 * the stacks of precise samples need them at once, and a command then waits for them.
 */
static void prepare_kernel(struct opd_recorder *recorder)
{
	const struct opd_recorder_options *options = &recorder->options;

	if (!options->collector.images && !has_precise_stacks(&options->sources)) {
		opd_kernel_read_aside(opd_collector_kernel(recorder->collector));
		return;
	}
	if (!op_target_is_launched(options->sources.target) ||
	    !(recorder->headers->scope & OP_SCOPE_KERNEL))
		return;
	opd_kernel_prepare(opd_collector_kernel(recorder->collector), op_now());

	uint64_t start = op_clock(CLOCK_REALTIME);

	for (size_t i = 0; i < opd_series_count_of(&recorder->options); i++)
		recorder->headers[i].start_time = start;
}

void opd_recorder_start(struct opd_recorder *recorder, uint64_t run)
{
	struct opd_collector_options *collector = &recorder->options.collector;

	describe_events(recorder);
	collector->headers = recorder->headers;
	collector->event_count = opd_series_count_of(&recorder->options);
	collector->series.session = OP_CURRENT_SESSION;
	collector->series.run = run;
	collector->is_live = true;
	collector->starts_paused = recorder->options.sources.starts_paused;
	collector->only_announced = recorder->options.sources.target == OP_TARGET_COMMAND_PER_CPU;
	recorder->collector = opd_collector_new(collector);
	prepare_kernel(recorder);
	set_clock(recorder);
	recorder->own_cpu_ns = op_recorder_cpu_ns();
	if (recorder->options.ledger)
		recorder->outage =
			opd_ledger_begin(recorder->options.ledger, &recorder->options.sources);
	opd_sources_start(recorder->sources, recorder->collector);
}

/* With one CPU for both, the target stands still while the recorder runs. */
static void count_own_time(struct opd_recorder *recorder)
{
	uint64_t now = op_recorder_cpu_ns();

	if (op_has_one_cpu())
		opd_recorder_count(recorder, OP_COUNT_RECORDER_NS, now - recorder->own_cpu_ns);
	recorder->own_cpu_ns = now;
}

/* A host may get its name after the daemon has started, as from DHCP. */
static void follow_host_name(struct opd_recorder *recorder)
{
	struct utsname names;

	if (uname(&names) || g_str_equal(names.nodename, recorder->headers->host))
		return;
	for (size_t i = 0; i < opd_series_count_of(&recorder->options); i++)
		recorder->headers[i].host =
			g_string_chunk_insert_const(recorder->strings, names.nodename);
}

static void count_outage(struct opd_recorder *recorder)
{
	if (recorder->has_counted_outage)
		return;
	recorder->has_counted_outage = true;
	opd_recorder_count(recorder, OP_COUNT_RESTARTS, recorder->outage.restarts);
	opd_recorder_count(recorder, OP_COUNT_OUTAGE_NS, recorder->outage.wall_ns);
	opd_recorder_count(recorder, OP_COUNT_OUTAGE_CPU_NS, recorder->outage.cpu_ns);
}

/* Notes that all up to the time @until is stored. */
static void update_ledger(struct opd_recorder *recorder, uint64_t until)
{
	struct opd_ledger *ledger = recorder->options.ledger;
	struct opd_outage *outage = &recorder->outage;

	if (!ledger)
		return;
	for (size_t i = 0; i < opd_series_count_of(&recorder->options); i++) {
		ledger->accounts[i] = *opd_recorder_account(recorder, i);
		ledger->accounts[i].header = NULL;
	}
	ledger->has_kept_programs =
		opd_examiner_has_programs(opd_collector_examiner(recorder->collector));
	ledger->stored_until = until;
	opd_ledger_note_cpu_time(ledger, &recorder->options.sources, outage,
				 ledger->accounts->counters[OP_COUNT_CPU_NS]);
	ledger->restarts += outage->restarts;
	ledger->outage_ns += outage->wall_ns;
	outage->restarts = outage->wall_ns = 0;
}

static bool write_out(struct opd_recorder *recorder, bool seal, struct op_notes *notes,
		      GError **error)
{
	follow_host_name(recorder);
	count_outage(recorder);

	uint64_t now = op_now();
	GError *cause = NULL;
	bool written = seal ? opd_collector_seal(recorder->collector, &cause)
			    : opd_collector_flush(recorder->collector, &cause);

	update_ledger(recorder, now);
	recorder->is_removed = g_error_matches(cause, OP_ERROR, OP_ERROR_NO_SESSION);
	g_free(recorder->failure);
	recorder->failure = written ? NULL : g_strdup(cause->message);
	if (!written)
		g_propagate_error(error, cause);
	opd_examiner_take_notes(opd_collector_examiner(recorder->collector), notes);
	set_clock(recorder);
	return written;
}

/* Goes on recording until the files that have been sampled so far are examined. */
static void await_files(struct opd_recorder *recorder, struct op_notes *notes)
{
	struct opd_examiner *examiner = opd_collector_examiner(recorder->collector);

	opd_sources_sync(recorder->sources);
	for (uint64_t start = op_now();;) {
		opd_examiner_resume(examiner);
		if (!opd_examiner_is_busy(examiner, start))
			return;
		opd_recorder_run(recorder, -1, op_now() + EXAMINER_POLL_NS, notes);
	}
}

bool opd_recorder_flush(struct opd_recorder *recorder, bool seal, struct op_notes *notes,
			GError **error)
{
	if (seal)
		await_files(recorder, notes);
	opd_sources_sync(recorder->sources);
	count_own_time(recorder);
	return write_out(recorder, seal, notes, error);
}

bool opd_recorder_dump(struct opd_recorder *recorder, struct op_notes *notes, GError **error)
{
	await_files(recorder, notes);
	return opd_recorder_flush(recorder, false, notes, error);
}

bool opd_recorder_is_examining(const struct opd_recorder *recorder)
{
	return opd_examiner_is_busy(opd_collector_examiner(recorder->collector), UINT64_MAX);
}

void opd_recorder_start_over(struct opd_recorder *recorder)
{
	recorder->outage.target_cpu_ns +=
		opd_recorder_account(recorder, 0)->counters[OP_COUNT_CPU_NS];
	describe_events(recorder);
	opd_collector_start_over(recorder->collector);
}

const char *opd_recorder_trouble(const struct opd_recorder *recorder)
{
	return recorder->trouble;
}

const char *opd_recorder_failure(const struct opd_recorder *recorder)
{
	return recorder->failure;
}

bool opd_recorder_is_removed(const struct opd_recorder *recorder)
{
	return recorder->is_removed;
}

bool opd_recorder_all_targets_exited(const struct opd_recorder *recorder)
{
	return opd_sources_all_targets_exited(recorder->sources);
}

/* Flushes, and adds a note when writing begins to fail and when it works again. */
static void flush_on_time(struct opd_recorder *recorder, struct op_notes *notes)
{
	g_autoptr(GError) error = NULL;
	bool written = opd_recorder_flush(recorder, false, notes, &error);

	if (!written && !recorder->trouble && !recorder->is_removed) {
		recorder->trouble = g_strdup_printf("%s; recording is paused until that is mended",
						    error->message);
		op_note(notes, OP_NOTE_CANNOT_WRITE, "%s", recorder->trouble);
	} else if (written && recorder->trouble) {
		g_clear_pointer(&recorder->trouble, g_free);
		op_note(notes, OP_NOTE_WRITING_RESUMED,
			"samples can be written again, so recording goes on");
	}
}

bool opd_recorder_run(struct opd_recorder *recorder, int fd, uint64_t deadline,
		      struct op_notes *notes)
{
	uint64_t next_watch = opd_collector_watch(recorder->collector);
	bool is_readable = opd_sources_run(recorder->sources, fd,
					   MIN(deadline, MIN(next_watch, recorder->next_flush)));

	if (op_now() >= recorder->next_flush)
		flush_on_time(recorder, notes);
	return is_readable;
}

void opd_recorder_count(struct opd_recorder *recorder, enum op_counter counter, uint64_t amount)
{
	opd_collector_count_all(recorder->collector, counter, amount);
}

/* A parser is refused even this signal for a command that has become another user. */
static bool has_command_ended(const struct opd_source_options *options)
{
	return op_target_is_launched(options->target) &&
	       kill(g_array_index(options->pids, pid_t, 0), 0) != 0 && errno == ESRCH;
}

bool opd_recorder_finish(struct opd_recorder *recorder, struct opd_cpu_usage usage,
			 struct op_notes *notes, GError **error)
{
	count_own_time(recorder);
	opd_sources_finish(recorder->sources, usage);
	opd_collector_finish(recorder->collector);
	if (has_command_ended(&recorder->options.sources))
		opd_recorder_count(recorder, OP_COUNT_LEFT_RUNNING,
				   opd_collector_running(recorder->collector));
	return write_out(recorder, true, notes, error);
}

const struct op_account *opd_recorder_account(const struct opd_recorder *recorder, size_t event)
{
	return opd_collector_account(recorder->collector, event);
}
