/* operf: records a command, running processes, a cgroup or the whole system. */

#include <signal.h>
#include <stdlib.h>

#include "cli/cli.h"
#include "daemon/child.h"
#include "daemon/recorder.h"
#include "libop/event/probe.h"
#include "libop/files.h"
#include "libop/store/kept.h"
#include "libop/text.h"

static struct {
	const char **events;
	char *frequency, *session_dir, *save, *vmlinux, *verbose, *keep, *keep_quota, *buffer_size;
	int append, separate_thread, separate_cpu, lazy, per_cpu;
} given;

static const struct poptOption options[] = {
	CLI_LIST("events", 'e', &given.events, "EVENT[,...]",
		 "sample these events, each as name[:count[:unitmask[:kernel[:user]]]]"),
	CLI_TEXT("frequency", 'F', &given.frequency, "HZ",
		 "samples a second for events without a count (997)"),
	CLI_FLAG("per-cpu", 0, &given.per_cpu,
		 "sample by CPU, so that short processes are seen (privileged)"),
	CLI_TEXT("session-dir", 'd', &given.session_dir, "DIR",
		 "store the session in DIR (./" OP_LOCAL_DIRECTORY ")"),
	CLI_FLAG("append", 'a', &given.append, "add to the current session"),
	CLI_TEXT("save", 0, &given.save, "NAME", "also store the session as NAME"),
	CLI_FLAG("separate-thread", 't', &given.separate_thread,
		 "make reports show a column for each thread"),
	CLI_FLAG("separate-cpu", 'c', &given.separate_cpu,
		 "make reports show a column for each CPU"),
	CLI_TEXT("vmlinux", 'k', &given.vmlinux, "FILE",
		 "the running kernel's image, for its source lines and code"),
	CLI_TEXT("keep-images", 0, &given.keep, "auto|all|none",
		 "which sampled files to copy into the session directory (auto: all but the "
		 "distribution's)"),
	CLI_TEXT("keep-quota", 0, &given.keep_quota, "SIZE",
		 "the most that those copies take (2G)"),
	CLI_TEXT("buffer-size", 0, &given.buffer_size, "SIZE",
		 "the kernel's sample buffer for each CPU (by rate)"),
	CLI_FLAG("lazy-conversion", 'l', &given.lazy, "accepted for OProfile's sake; no effect"),
	CLI_TEXT("verbose", 'V', &given.verbose, "LEVEL",
		 "describe the events as they are opened, for any LEVEL"),
	POPT_TABLEEND,
};

static const struct cli_command command = {
	.name = "operf",
	.usage =
		"[OPTION...] [--] COMMAND [ARGUMENT...]\n"
		"Profile a command with all its threads and children. opreport shows the result.\n",
	.options = options,
	.runs_command = true,
};

struct run {
	struct opd_recorder_options options;
	struct opd_child *child;
	struct op_store *store;
	struct opd_recorder *recorder;
	GPtrArray *notes;
	char *command_line, *vmlinux;
	int signals;
};

static void clear_run(struct run *run)
{
	g_clear_pointer(&run->recorder, opd_recorder_close);
	g_clear_pointer(&run->child, opd_child_free);
	g_clear_pointer(&run->store, op_store_close);
	g_clear_pointer(&run->options.perf.events, g_ptr_array_unref);
	g_clear_pointer(&run->options.perf.pids, g_array_unref);
	g_ptr_array_unref(run->notes);
	g_free(run->command_line);
	g_free(run->vmlinux);
}

static bool choose_storage(struct run *run, GError **error)
{
	struct opd_collector_options *collector = &run->options.collector;
	int keep = given.keep ? op_parse_choice(given.keep, "--keep-images", opd_keep_names, error)
			      : 0;

	collector->keep = (enum opd_keep)keep;
	collector->keep_quota = OPD_DEFAULT_KEEP_QUOTA;
	run->options.separation = OP_SEPARATE_LIBRARY | OP_SEPARATE_KERNEL |
				  (given.separate_thread ? OP_SEPARATE_THREAD : 0U) |
				  (given.separate_cpu ? OP_SEPARATE_CPU : 0U);
	if (keep < 0 || (given.keep_quota && !op_parse_size(given.keep_quota, "--keep-quota",
							    &collector->keep_quota, error)))
		return false;
	if (!given.vmlinux)
		return true;

	OP_AUTO(op_elf) kernel = op_elf_open(given.vmlinux, OP_ELF_READ, error);

	run->options.vmlinux = run->vmlinux = g_canonicalize_filename(given.vmlinux, NULL);
	return kernel;
}

static bool choose_sampling(struct run *run, GError **error)
{
	struct opd_perf_options *perf = &run->options.perf;
	uint64_t frequency = 0;

	if ((given.frequency &&
	     !op_parse_number(given.frequency, "--frequency", 1, INT64_MAX, &frequency, error)) ||
	    (given.buffer_size &&
	     !op_parse_size(given.buffer_size, "--buffer-size", &perf->ring_bytes, error)))
		return false;
	perf->events =
		op_events_choose(given.events, OP_FOR_SAMPLING, frequency, run->notes, error);
	return perf->events;
}

static bool choose_target(struct run *run, const char *const *argv, GError **error)
{
	struct opd_perf_options *perf = &run->options.perf;

	if (!*argv)
		return op_fail(error, OP_ERROR_USAGE,
			       "nothing to profile: give a command, as in \"operf ./program\"");
	perf->target = given.per_cpu ? OP_TARGET_COMMAND_PER_CPU : OP_TARGET_COMMAND;
	run->options.command = run->command_line = op_quote_command(argv);
	run->child = opd_child_fork(argv, error);
	if (!run->child)
		return false;
	perf->pids = g_array_new(FALSE, FALSE, sizeof(uint32_t));
	g_array_append_val(perf->pids, run->child->pid);
	return !given.per_cpu || op_check_cpu_access("--per-cpu", error);
}

/* Does all that can fail without touching a session. */
static bool prepare(struct run *run, const char *const *argv, GError **error)
{
	if (!choose_storage(run, error) || !choose_target(run, argv, error) ||
	    !choose_sampling(run, error))
		return false;
	run->store = op_store_open(given.session_dir ? given.session_dir : OP_LOCAL_DIRECTORY,
				   false, error);
	if (!run->store || (given.save && !op_store_check_new_name(run->store, given.save, error)))
		return false;
	run->options.collector.series.store = run->store;
	run->signals = opd_catch_signals();
	run->recorder = opd_recorder_open(&run->options, error);
	return run->recorder;
}

static void describe_events(const struct run *run)
{
	OP_EACH(struct op_event_spec, spec, run->options.perf.events) {
		struct perf_event_attr attr = op_event_spec_attr(spec);

		cli_say("%s is type %u, config %#llx, with %s %llu, in%s%s code", spec->descr->name,
			attr.type, attr.config, attr.freq ? "frequency" : "period",
			attr.sample_period, attr.exclude_user ? "" : " user",
			attr.exclude_kernel ? "" : " kernel");
	}
}

static uint64_t timeval_ns(struct timeval time)
{
	return (uint64_t)time.tv_sec * OP_SECOND + (uint64_t)time.tv_usec * 1000;
}

static void record(struct run *run)
{
	while (!opd_recorder_run(run->recorder, run->signals, run->notes) ||
	       !opd_handle_signal(run->signals, run->child))
		cli_say_notes(run->notes);

	const struct rusage *usage = &run->child->usage;

	opd_perf_source_set_usage(opd_recorder_source(run->recorder),
				  timeval_ns(usage->ru_utime) + timeval_ns(usage->ru_stime),
				  timeval_ns(usage->ru_stime));
}

static void give_account(struct run *run)
{
	g_autoptr(GPtrArray) summaries = cli_notes_new();

	for (size_t i = 0; i < run->options.perf.events->len; i++) {
		op_account_notes(opd_recorder_account(run->recorder, i), run->notes);
		g_ptr_array_add(summaries,
				op_account_summary(opd_recorder_account(run->recorder, i)));
	}

	g_autofree char *summary = op_join(summaries, "; ");

	cli_say_notes(run->notes);
	cli_say("%s; session in %s/%s/%s", summary, run->store->path, OP_SAMPLES_DIRECTORY,
		given.save ? given.save : OP_CURRENT_SESSION);
}

int main(int argc, char **argv)
{
	const char *const *arguments = cli_start(&command, argc, argv);
	OP_SCOPED(clear_run) struct run run = { .notes = cli_notes_new() };
	g_autoptr(GError) error = NULL;

	if (!prepare(&run, arguments, &error))
		return cli_fail(error);
	if (given.verbose)
		describe_events(&run);
	cli_say_notes(run.notes);
	opd_recorder_start(run.recorder,
			   given.append ? op_store_next_run(run.store, OP_CURRENT_SESSION) : 1);
	if (!opd_child_run(run.child, &error)) {
		cli_fail(error);
		return run.child->status;
	}
	/* Only now is it certain that there will be a session to put in the old one's place. */
	if (!given.append && !op_store_rotate(run.store, &error)) {
		kill(run.child->pid, SIGKILL);
		return cli_fail(error);
	}
	record(&run);
	if (!opd_recorder_finish(run.recorder, run.notes, &error) ||
	    (given.save && !op_store_save(run.store, given.save, true, &error))) {
		cli_say_notes(run.notes);
		cli_fail(error);
		return run.child->status ? run.child->status : EXIT_FAILURE;
	}
	op_kept_prune(run.store);
	give_account(&run);
	return run.child->status;
}
