/*
 * A run has three steps in its parser: to begin, to record and to finish. If the parser fails, the
 * next one begins anew under the same run number, and attaches to the command, which is running by
 * then. It also stores the outage (ledger.c).
 *
 * What a program has told through the channel cannot be asked for again: its live allocations, its
 * call trees, its open ranges. So such a run is not resumed. Its outage lasts until its end, and is
 * stored by a parser that opens no source.
 */

#include "daemon/run/supervisor.h"

#include "daemon/privileged/errands.h"
#include "daemon/source/channel/channel.h"
#include "libop/files.h"
#include "libop/privilege/failures.h"

enum task {
	START,
	RESUME,
	COUNT_OUTAGE,
};

struct shared {
	struct opd_ledger ledger;
	uint64_t end;
	struct opd_run_ending ending;
};

struct opd_supervisor {
	struct opd_supervisor_options options;
	struct shared *shared;
	struct op_parser *parser; /* NULL between runs, and after a failure. */
	enum task task;
	struct opd_source *channel;    /* The recorder takes it over, from the parser's copy. */
	struct opd_recorder *recorder; /* Only the parser has it. */
	struct opd_run_totals run;     /* What the parsers of this run have stored. */
	bool is_cut_short;
};

struct opd_supervisor *opd_supervisor_new(struct opd_supervisor_options options)
{
	struct opd_supervisor *supervisor = g_new0(struct opd_supervisor, 1);

	/* Each thread of the parser takes a descriptor here, and there may be one for each CPU. */
	op_raise_file_limit();
	supervisor->options = options;
	supervisor->shared = op_share(sizeof(*supervisor->shared));
	options.plan->options.ledger = &supervisor->shared->ledger;
	return supervisor;
}

static void add_totals(struct opd_run_totals *sum, const struct op_account *accounts,
		       bool has_kept_programs)
{
	for (size_t i = 0; i < OP_MOST_EVENTS; i++)
		op_account_add(&sum->accounts[i], &accounts[i]);
	sum->has_kept_programs |= has_kept_programs;
}

static void dismiss(struct opd_supervisor *supervisor)
{
	struct opd_ledger *ledger = &supervisor->shared->ledger;

	g_clear_pointer(&supervisor->recorder, opd_recorder_close);
	g_clear_pointer(&supervisor->parser, op_parser_end);
	add_totals(&supervisor->run, ledger->accounts, ledger->has_kept_programs);
	memset(ledger->accounts, 0, sizeof(ledger->accounts));
}

void opd_supervisor_free(struct opd_supervisor *supervisor)
{
	dismiss(supervisor);
	g_clear_pointer(&supervisor->channel, opd_source_free);
	op_unshare(supervisor->shared, sizeof(*supervisor->shared));
	g_free(supervisor);
}

static bool number_first_run(struct opd_supervisor *supervisor, GError **error)
{
	const struct opd_supervisor_options *options = &supervisor->options;

	if (!options->appends && !op_store_check_replaceable(options->store, error))
		return false;
	supervisor->shared->ledger.run =
		options->appends ? op_store_next_run(options->store, OP_CURRENT_SESSION) : 1;
	return true;
}

static bool begin_step(void *data, G_GNUC_UNUSED struct op_cue *cue, GError **error)
{
	struct opd_supervisor *supervisor = data;
	struct opd_plan *plan = supervisor->options.plan;
	const struct opd_ledger *ledger = &supervisor->shared->ledger;

	/* The broker says those that were there before the fork. */
	if (op_broker())
		op_notes_clear(supervisor->options.notes);
	if (!ledger->run && !number_first_run(supervisor, error))
		return false;
	if (supervisor->task != START && op_target_is_launched(plan->options.sources.target)) {
		plan->options.sources.target = OP_TARGET_PROCESSES;
		plan->options.resumes_command = true;
	}
	plan->options.collector.series.store = supervisor->options.store;
	supervisor->recorder =
		supervisor->task == COUNT_OUTAGE
			? opd_recorder_new(&plan->options, opd_sources_new())
			: opd_plan_open_recorder(plan, supervisor->options.store,
						 g_steal_pointer(&supervisor->channel), error);
	if (!supervisor->recorder)
		return false;
	opd_recorder_start(supervisor->recorder, ledger->run);
	/* What is counted next must get the present time. */
	if (supervisor->task == COUNT_OUTAGE)
		opd_recorder_flush(supervisor->recorder, false, supervisor->options.notes, NULL);
	return true;
}

/* A launched command ends its run by SIGCHLD, which also gives its status. */
static bool has_lost_target(const struct opd_supervisor *supervisor)
{
	const struct opd_recorder_options *options = &supervisor->options.plan->options;

	return !op_target_is_launched(options->sources.target) && !options->resumes_command &&
	       opd_recorder_all_targets_exited(supervisor->recorder);
}

static bool record_step(void *data, struct op_cue *cue, G_GNUC_UNUSED GError **error)
{
	struct opd_supervisor *supervisor = data;
	struct opd_recorder *recorder = supervisor->recorder;
	struct op_notes *notes = supervisor->options.notes;
	uint64_t end = supervisor->shared->end;

	/* A report finds the new session from here on. A failure shows with the next flush. */
	opd_recorder_flush(recorder, false, notes, NULL);
	while (op_now() < end && !cue->has_come && !opd_recorder_is_removed(recorder) &&
	       !has_lost_target(supervisor)) {
		if (opd_recorder_run(recorder, cue->fd, end, notes))
			op_cue_take(cue);
		supervisor->options.say_notes(notes);
	}
	return true;
}

static bool finish_step(void *data, G_GNUC_UNUSED struct op_cue *cue, GError **error)
{
	struct opd_supervisor *supervisor = data;
	OP_AUTO(opd_recorder) recorder = g_steal_pointer(&supervisor->recorder);
	struct opd_run_ending ending = supervisor->shared->ending;

	for (enum op_counter counter = 0; counter < OP_COUNTERS; counter++)
		opd_recorder_count(recorder, counter, ending.counts[counter]);
	/* The usage has what earlier parsers counted too. */
	if (supervisor->task != START)
		ending.usage = (struct opd_cpu_usage){ 0 };

	bool is_written =
		opd_recorder_finish(recorder, ending.usage, supervisor->options.notes, error);

	supervisor->options.say_notes(supervisor->options.notes);
	return is_written;
}

/* Each of the steps here gives its reason if it fails, but a parser is not trusted to. */
static bool call(struct opd_supervisor *supervisor, op_step *step, struct op_cue *cue,
		 GError **error)
{
	return op_parser_call(supervisor->parser, step, cue, error) ||
	       (!*error && op_fail(error, OP_ERROR_SYSTEM, "the parser failed and gave no reason"));
}

static bool start_parser(struct opd_supervisor *supervisor, enum task task, GError **error)
{
	int channel = supervisor->channel ? opd_channel_fd(supervisor->channel) : -1;

	supervisor->task = task;
	supervisor->parser =
		op_parser_start((struct op_parser_options){ .data = supervisor,
							    .store = supervisor->options.store,
							    .rules = opd_recorder_errands,
							    .kept = &channel },
				error);
	return supervisor->parser && call(supervisor, begin_step, NULL, error);
}

/* Clears up after the failure @cause, and tells of it if it was a crash. Returns whether it was. */
static bool take_failure(struct opd_supervisor *supervisor, const GError *cause)
{
	dismiss(supervisor);
	if (cause->code != OP_ERROR_CRASHED)
		return false;
	op_note(supervisor->options.notes, OP_NOTE_OUTAGE, "%s", cause->message);
	supervisor->options.say_notes(supervisor->options.notes);
	return true;
}

/* Takes over @cause. Returns whether to try again, and otherwise passes it on. */
static bool may_try_again(struct opd_supervisor *supervisor, GError *cause, GError **error)
{
	if (!take_failure(supervisor, cause) || op_keeps_failing()) {
		g_propagate_error(error, cause);
		return false;
	}
	g_error_free(cause);
	return true;
}

bool opd_supervisor_begin(struct opd_supervisor *supervisor, struct opd_source *channel,
			  GError **error)
{
	struct opd_ledger *ledger = &supervisor->shared->ledger;

	supervisor->channel = channel;
	ledger->run += ledger->run > 0;
	for (;;) {
		GError *cause = NULL;

		ledger->stored_until = ledger->final_cpu_ns = 0;
		if (start_parser(supervisor, START, &cause))
			return true;
		if (!may_try_again(supervisor, cause, error))
			return false;
	}
}

static bool can_resume(const struct opd_supervisor *supervisor)
{
	const struct opd_source_options *sources = &supervisor->options.plan->options.sources;

	return !opd_kind_needs(sources->kind)->runtime->is_preloaded && !sources->starts_paused &&
	       !(supervisor->channel && opd_channel_was_used(supervisor->channel));
}

/* Returns whether a new parser is recording. */
static bool resume(struct opd_supervisor *supervisor, struct op_cue *cue, uint64_t end)
{
	struct op_notes *notes = supervisor->options.notes;

	while (can_resume(supervisor)) {
		g_autoptr(GError) cause = NULL;

		if (op_cue_await(cue, MIN(end, op_now() + op_back_off_ns())) || op_now() >= end)
			return false;
		if (start_parser(supervisor, RESUME, &cause))
			return true;
		if (take_failure(supervisor, cause))
			continue;
		/* A target that has ended meanwhile leaves nothing to record. */
		supervisor->is_cut_short = cause->code != OP_ERROR_NOT_FOUND;
		if (supervisor->is_cut_short)
			op_note(notes, OP_NOTE_RECORDING_STOPPED, "%s", cause->message);
		return false;
	}
	supervisor->is_cut_short = true;
	op_note(notes, OP_NOTE_RECORDING_STOPPED,
		"recording ends here, as the program's allocations, calls or marks so far went "
		"with "
		"the parser");
	return false;
}

void opd_supervisor_record(struct opd_supervisor *supervisor, struct op_cue *cue, uint64_t end)
{
	supervisor->shared->end = end;
	do {
		g_autoptr(GError) cause = NULL;

		if (call(supervisor, record_step, cue, &cause))
			return;
		take_failure(supervisor, cause);
	} while (resume(supervisor, cue, end));
	supervisor->options.say_notes(supervisor->options.notes);
	/* The program must not wait for room in a ring that no one reads. */
	g_clear_pointer(&supervisor->channel, opd_source_free);
	if (op_target_is_launched(supervisor->options.plan->options.sources.target))
		op_cue_await(cue, end);
}

bool opd_supervisor_finish(struct opd_supervisor *supervisor, const struct opd_run_ending *ending,
			   struct opd_run_totals *totals, GError **error)
{
	GError *cause;
	bool is_written;

	supervisor->shared->ending = *ending;
	supervisor->shared->ledger.final_cpu_ns = ending->usage.cpu_ns;
	do {
		cause = NULL;
		is_written =
			(supervisor->parser || start_parser(supervisor, COUNT_OUTAGE, &cause)) &&
			call(supervisor, finish_step, NULL, &cause);
	} while (!is_written && may_try_again(supervisor, cause, error));
	dismiss(supervisor);
	g_clear_pointer(&supervisor->channel, opd_source_free);
	add_totals(totals, supervisor->run.accounts, supervisor->run.has_kept_programs);
	supervisor->run = (struct opd_run_totals){ 0 };
	return is_written &&
	       (!supervisor->is_cut_short ||
		op_fail(error, OP_ERROR_SYSTEM,
			"the session has only the start of the run; record it again"));
}
