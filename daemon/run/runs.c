/*
 * Each run has a child, a channel and a recorder of its own, and all write to one session. The
 * order of a run is fixed by what each step needs:
 *
 *   1. The channel is made, since its address goes into the command's environment.
 *   2. The child is forked and held, since the events are opened on its pid.
 *   3. The recorder is opened and started, and then the child runs the command.
 *   4. Only now is the old session rotated, so a command that cannot start replaces nothing.
 *
 * A run ends when the command does, when the time is up, when an attached target has gone, or at a
 * signal if there is no command to pass it to. The next one follows only if the command succeeded.
 *
 * All of this file runs in the broker. supervisor.c has what runs in the parser.
 */

#include "daemon/run/runs.h"

#include <malloc.h>

#include "daemon/run/child.h"
#include "daemon/run/preload.h"
#include "daemon/run/supervisor.h"
#include "daemon/run/user.h"
#include "daemon/source/channel/channel.h"
#include "libop/event/probe.h"
#include "libop/files.h"
#include "libop/host.h"
#include "libop/store/account_notes.h"
#include "libop/store/kept.h"
#include "libop/text.h"

struct opd_runs {
	struct opd_plan *plan;
	const struct opd_runs_options *options;
	char *command_line;
	struct op_store *store;
	int signals;
	struct opd_supervisor *supervisor;

	/* The present run. */
	struct opd_child *child;    /* NULL if there is no command. */
	struct opd_source *channel; /* It is here only until the recorder takes it over. */
	struct opd_lender *lender;  /* It holds the channel for the command, or is NULL. */

	/* The runs that have ended. */
	struct opd_runs_result result;
	struct opd_run_totals totals;
};

static bool records_command(const struct opd_runs *runs)
{
	return op_target_is_launched(runs->plan->options.sources.target);
}

/* Opens the channel, and returns the environment that leads a command to it. */
static char **connect_runtime(struct opd_runs *runs, GError **error)
{
	const struct opd_source_options *sources = &runs->plan->options.sources;
	OP_AUTO(opd_source) channel = opd_channel_open(sources, error);

	runs->lender = channel ? opd_lender_new(opd_channel_fd(channel), error) : NULL;
	if (!runs->lender)
		return NULL;

	g_autofree char *address = opd_channel_address(channel, runs->lender->pid);
	char **environment =
		opd_runtime_environment(opd_kind_needs(sources->kind)->runtime, address, error);

	if (environment)
		runs->channel = g_steal_pointer(&channel);
	return environment;
}

static bool fork_command(struct opd_runs *runs, GError **error)
{
	const struct opd_source_options *sources = &runs->plan->options.sources;
	/* A command that is only sampled can do without its marks, if they cannot be had. */
	bool needs_runtime =
		opd_kind_needs(sources->kind)->runtime->is_preloaded || sources->starts_paused;
	g_auto(GStrv) environment = NULL;

	if (records_command(runs))
		environment = connect_runtime(runs, needs_runtime ? error : NULL);
	if (needs_runtime && !environment)
		return false;
	runs->child = opd_child_fork(runs->options->argv, environment, error);
	if (runs->child && records_command(runs))
		opd_plan_set_command(runs->plan, (uint32_t)runs->child->job.pid);
	return runs->child;
}

static bool begin_run(struct opd_runs *runs, GError **error)
{
	return opd_supervisor_begin(runs->supervisor, g_steal_pointer(&runs->channel), error);
}

struct opd_runs *opd_runs_open(struct opd_plan *plan, const struct opd_runs_options *options,
			       GError **error)
{
	OP_AUTO(opd_runs) runs = g_new0(struct opd_runs, 1);

	runs->plan = plan;
	runs->options = options;
	runs->signals = -1;
	if (*options->argv) {
		plan->options.command = runs->command_line = op_quote_command(options->argv);
		op_relay_prepare();
		if (!fork_command(runs, error))
			return NULL;
	}
	if (!opd_plan_check_target(plan, error))
		return NULL;
	opd_plan_check_memory(plan, options->notes);
	runs->store = op_store_open(options->directory, opd_plan_is_private(plan), error);
	if (!runs->store ||
	    (options->save && !op_store_check_new_name(runs->store, options->save, error)))
		return NULL;
	runs->result.directory = runs->store->path;
	runs->signals = op_relay_catch();
	runs->supervisor = opd_supervisor_new((struct opd_supervisor_options){
		.plan = plan,
		.store = runs->store,
		.appends = options->appends,
		.notes = options->notes,
		.say_notes = options->say_notes,
	});
	return begin_run(runs, error) ? g_steal_pointer(&runs) : NULL;
}

void opd_runs_free(struct opd_runs *runs)
{
	g_clear_pointer(&runs->supervisor, opd_supervisor_free);
	g_clear_pointer(&runs->channel, opd_source_free);
	g_clear_pointer(&runs->child, opd_child_free);
	g_clear_pointer(&runs->lender, opd_lender_free);
	g_clear_pointer(&runs->store, op_store_close);
	op_close(&runs->signals);
	g_free(runs->command_line);
	g_free(runs);
}

static bool start_repeat(struct opd_runs *runs, GError **error)
{
	g_clear_pointer(&runs->child, opd_child_free);
	g_clear_pointer(&runs->lender, opd_lender_free);
	/* The kernel counts what the child has before its exec towards the command's peak. */
	malloc_trim(0);
	return fork_command(runs, error) && begin_run(runs, error) &&
	       opd_child_run(runs->child, runs->signals, error);
}

static bool handle_signal(void *data)
{
	struct opd_runs *runs = data;

	return op_relay_handle(runs->signals, runs->child ? &runs->child->job : NULL);
}

static void record_until_end(struct opd_runs *runs)
{
	uint64_t duration_ns = runs->options->duration_ns;
	struct op_cue cue = { .fd = runs->signals,
			      .ends = handle_signal,
			      .data = runs,
			      .has_come = runs->child && !runs->child->job.pid };

	opd_supervisor_record(runs->supervisor, &cue,
			      duration_ns ? op_now() + duration_ns : UINT64_MAX);
}

/* Adds to @ending what a diff needs to judge a run of a command, which began at the machine's
 * @start. */
static void describe_command(const struct op_job *job, struct op_machine_time start,
			     struct opd_run_ending *ending)
{
	struct op_machine_time end = op_read_machine_time();
	uint64_t *counts = ending->counts;

	ending->usage.system_ns = op_timeval_ns(job->usage.ru_stime);
	ending->usage.cpu_ns = op_timeval_ns(job->usage.ru_utime) + ending->usage.system_ns;
	counts[OP_COUNT_PEAK_MEMORY] = (uint64_t)job->usage.ru_maxrss << 10;
	counts[OP_COUNT_RUN_QUEUE_NS] = job->run_queue_ns;
	counts[OP_COUNT_MACHINE_BUSY_NS] = op_sub_saturating(end.busy_ns, start.busy_ns);
	counts[OP_COUNT_MACHINE_STEAL_NS] = op_sub_saturating(end.steal_ns, start.steal_ns);
}

static bool has_failed(const struct opd_child *child)
{
	return child->job.wait_status || child->job.interruption;
}

/* Records the run that has been started, and adds it to the result. */
static bool record_run(struct opd_runs *runs, GError **error)
{
	const struct opd_runs_options *options = runs->options;
	struct op_machine_time start = op_read_machine_time();
	struct opd_run_ending ending = { 0 };
	GError *cause = NULL;

	record_until_end(runs);
	if (runs->child && records_command(runs) && !runs->child->job.pid)
		describe_command(&runs->child->job, start, &ending);
	ending.counts[OP_COUNT_BROKEN_REPEATS] =
		runs->result.count && runs->child && has_failed(runs->child);

	bool is_written = opd_supervisor_finish(runs->supervisor, &ending, &runs->totals, &cause);

	runs->result.count++;
	runs->result.has_kept_programs = runs->totals.has_kept_programs;
	/* No summary follows a failure, but the user must still hear how much was lost. */
	if (!is_written && cause->code != OP_ERROR_NO_SESSION)
		g_free(opd_runs_summarize(runs));
	if (!is_written)
		g_propagate_error(error, cause);
	options->say_notes(options->notes);
	return is_written;
}

/* Waits for the command, and returns whether it has ended well and undisturbed. */
static bool may_repeat(struct opd_runs *runs)
{
	opd_child_wait(runs->child, runs->signals);
	if (!has_failed(runs->child))
		return true;
	op_note(runs->options->notes, OP_NOTE_RECORDING_STOPPED,
		"the command failed or was interrupted, so it is not repeated");
	runs->options->say_notes(runs->options->notes);
	return false;
}

static bool prune(void *store, G_GNUC_UNUSED struct op_cue *cue, G_GNUC_UNUSED GError **error)
{
	op_kept_prune(store);
	return true;
}

bool opd_runs_record(struct opd_runs *runs, struct opd_runs_result *result, GError **error)
{
	const struct opd_runs_options *options = runs->options;

	if ((runs->child && !opd_child_run(runs->child, runs->signals, error)) ||
	    (!options->appends && !op_store_rotate(runs->store, error)) || !record_run(runs, error))
		return false;
	while (runs->child && runs->result.count < options->repeats && may_repeat(runs)) {
		if (!start_repeat(runs, error) || !record_run(runs, error))
			return false;
	}
	if (options->save && !op_store_save(runs->store, options->save, true, error))
		return false;
	op_call_confined(prune, runs->store, runs->store, NULL);
	*result = runs->result;
	return true;
}

/* A summary in CPU time does not name its event, which it must beside another. */
static char *summarize_by_name(const struct op_account *account)
{
	uint64_t scope = account->header->scope & OP_SCOPE_BOTH;
	g_autofree char *summary = op_account_summary(account);
	const char *part = scope == OP_SCOPE_USER ? " (user code)" : " (kernel)";

	if (!op_account_coverage(account).is_time)
		return g_steal_pointer(&summary);
	return g_strdup_printf("%s%s: %s", account->header->event,
			       scope == OP_SCOPE_BOTH ? "" : part, summary);
}

char *opd_runs_summarize(const struct opd_runs *runs)
{
	g_autoptr(GPtrArray) summaries = g_ptr_array_new_with_free_func(g_free);
	size_t count = opd_series_count_of(&runs->plan->options);
	g_autofree struct op_header *headers = g_new(struct op_header, count);
	g_autoptr(GStringChunk) strings = g_string_chunk_new(256);

	opd_describe_recording(&runs->plan->options, headers, strings);
	for (size_t i = 0; i < count; i++) {
		struct op_account account = { .header = &headers[i] };

		op_account_add(&account, &runs->totals.accounts[i]);
		for (size_t j = 0; j < count; j++)
			op_account_set_beside(&account, &headers[j]);
		op_account_notes(&account, runs->options->notes);
		g_ptr_array_add(summaries, count > 1 ? summarize_by_name(&account)
						     : op_account_summary(&account));
	}
	return op_join(summaries, "; ");
}

struct op_job opd_runs_wait(struct opd_runs *runs)
{
	g_clear_pointer(&runs->supervisor, opd_supervisor_free);
	g_clear_pointer(&runs->lender, opd_lender_free);
	g_clear_pointer(&runs->store, op_store_close);
	if (!runs->child)
		return (struct op_job){ 0 };
	opd_child_wait(runs->child, runs->signals);
	return runs->child->job;
}
