/* operf: records a command, running processes, a cgroup or the whole system. */

#include <inttypes.h>
#include <pwd.h>
#include <stdlib.h>

#include "daemon/cmd/shared.h"
#include "daemon/run/preload.h"
#include "daemon/run/runs.h"
#include "daemon/run/user.h"
#include "libop/event/spec.h"
#include "libop/rights.h"
#include "libop/secrets.h"
#include "libop/store/kinds/kinds.h"
#include "libop/text.h"

#define MOST_REPEATS 100000

static struct {
	char *session_dir, *save, *verbose, *duration, *repeat, *heap, *user;
	int append, separate_thread, separate_cpu, lazy, per_cpu, system_wide, callgraph;
	int wall, trace, start_paused;
} given;

static const struct poptOption options[] = {
	CLI_LIST("events", 'e', &typed_events, "EVENT[,...]",
		 "sample these events, each as name[:count[:unitmask[:kernel[:user]]]], or with "
		 "perf's :u, :k and :p"),
	CLI_FLAG("callgraph", 'g', &given.callgraph,
		 "record call stacks; no frame pointers are needed"),
	CLI_KIND_OPTIONS(&given.wall, &given.heap, &given.trace),
	CLI_FLAG("start-paused", 0, &given.start_paused,
		 "record nothing until the program calls opsight_resume()"),
	CLI_FLAG("per-cpu", 0, &given.per_cpu,
		 "sample by CPU, so that short processes are seen (privileged)"),
	CLI_TEXT("pid", 'p', &typed_settings[OP_SET_PID], "PID[,...]",
		 "profile running processes and their children"),
	CLI_FLAG("system-wide", 's', &given.system_wide, "profile all processes (privileged)"),
	CLI_TEXT("duration", 0, &given.duration, "TIME", "stop recording after TIME, such as 30s"),
	CLI_TEXT("repeat", 0, &given.repeat, "N",
		 "run the command N times, so that opdiff knows how runs vary"),
	CLI_TEXT("user", 0, &given.user, "NAME",
		 "under sudo, run the command as NAME, who also gets the session"),
	CLI_TEXT("session-dir", 'd', &given.session_dir, "DIR",
		 "store the session in DIR (./" OP_LOCAL_DIRECTORY ")"),
	CLI_FLAG("append", 'a', &given.append, "add to the current session"),
	CLI_TEXT("save", 0, &given.save, "NAME", "also store the session as NAME"),
	CLI_FLAG("separate-thread", 't', &given.separate_thread,
		 "make reports show a column for each thread"),
	CLI_FLAG("separate-cpu", 'c', &given.separate_cpu,
		 "make reports show a column for each CPU"),
	CLI_TEXT("vmlinux", 'k', &typed_settings[OP_SET_VMLINUX], "FILE",
		 "the running kernel's image, for its source lines and code"),
	CLI_FLAG("lazy-conversion", 'l', &given.lazy, "accepted for OProfile's sake; no effect"),
	CLI_TEXT("verbose", 'V', &given.verbose, "LEVEL",
		 "describe the events as they are opened; any of OProfile's levels, or \"all\""),
	CLI_GROUP(recording_options, NULL),
	POPT_TABLEEND,
};

static const struct cli_command command = {
	.name = "operf",
	.usage =
		"[OPTION...] [--pid=PID | --cgroup=PATH | --system-wide] [[--] COMMAND "
		"[ARGUMENT...]]\n"
		"Profile a command with all its threads and children, or another target while the\n"
		"command runs. opreport shows the result.\n",
	.options = options,
	.runs_command = true,
};

static enum op_kind chosen_kind(void)
{
	if (given.wall)
		return OP_KIND_WALL;
	if (given.heap)
		return OP_KIND_HEAP;
	return given.trace ? OP_KIND_TRACE : OP_KIND_SAMPLES;
}

static bool check_verbose(GError **error)
{
	static const char *const levels[] = { "all",  "debug", "record", "convert",
					      "misc", "sfile", "arcs",	 NULL };
	g_auto(GStrv) verbose = op_split_list(given.verbose ? given.verbose : "");

	for (char **level = verbose; *level; level++) {
		if (op_parse_choice(*level, "--verbose", levels, error) < 0)
			return false;
	}
	return true;
}

/* Refuses the options that do not go with what the chosen kind needs. */
static bool check_kind(const char *const *argv, GError **error)
{
	const struct opd_kind_needs *needs = opd_kind_needs(chosen_kind());
	const char *option = op_kind_at(chosen_kind())->option;
	bool is_preloaded = needs->runtime->is_preloaded;

	if (given.wall + !!given.heap + given.trace > 1)
		return op_fail(error, OP_ERROR_USAGE,
			       "--wall, --heap and --trace exclude each other");
	if (needs->events != OPD_CHOSEN_EVENTS &&
	    (typed_events || given.separate_cpu || given.per_cpu))
		return op_fail(
			error, OP_ERROR_USAGE,
			"%s follows threads, and excludes --events, --separate-cpu and --per-cpu",
			option);
	if (needs->follows_threads && (given.system_wide || typed_settings[OP_SET_CGROUP]))
		return op_fail(error, OP_ERROR_USAGE,
			       "%s follows threads, and excludes --cgroup and --system-wide",
			       option);
	if ((is_preloaded || given.start_paused) &&
	    (!*argv || given.system_wide || typed_settings[OP_SET_PID] ||
	     typed_settings[OP_SET_CGROUP]))
		return op_fail(
			error, OP_ERROR_USAGE, "%s works only on a command that operf starts%s",
			is_preloaded ? option : "--start-paused",
			given.heap && typed_settings[OP_SET_PID]
				? "; in a running process, operf -e page-faults -g --pid=PID "
				  "shows where memory is first used, which finds most growth"
				: "");
	if (needs->events == OPD_NO_EVENTS &&
	    (typed_settings[OP_SET_FREQUENCY] || typed_settings[OP_SET_UNWIND]))
		return op_fail(error, OP_ERROR_USAGE, "%s takes neither --frequency nor --unwind",
			       option);
	return true;
}

static bool parse_request(struct opd_plan_request *request, GError **error)
{
	*request = (struct opd_plan_request){
		.kind = chosen_kind(),
		.target = given.per_cpu ? OP_TARGET_COMMAND_PER_CPU : OP_TARGET_COMMAND,
		.separation = OP_SEPARATE_LIBRARY | OP_SEPARATE_KERNEL |
			      (given.separate_thread ? OP_SEPARATE_THREAD : 0U) |
			      (given.separate_cpu ? OP_SEPARATE_CPU : 0U),
		.stacks = given.callgraph,
		.starts_paused = given.start_paused,
	};
	if (given.system_wide)
		request->target = OP_TARGET_SYSTEM;
	if (given.heap && *given.heap) {
		if (!op_parse_size(given.heap, "--heap", &request->heap_period, error))
			return false;
		if (!request->heap_period || request->heap_period > UINT32_MAX)
			return op_fail(error, OP_ERROR_USAGE,
				       "--heap must be at least 1, and under 4G");
	}
	return true;
}

static bool parse_length(struct opd_runs_options *runs, GError **error)
{
	if (given.duration &&
	    !op_parse_duration(given.duration, "--duration", &runs->duration_ns, error))
		return false;
	if (given.duration && !runs->duration_ns)
		return op_fail(error, OP_ERROR_USAGE, "--duration must be more than 0");
	return !given.repeat ||
	       op_parse_number(given.repeat, "--repeat", 1, MOST_REPEATS, &runs->repeats, error);
}

static bool check_target(const struct opd_plan *plan, const char *const *argv, GError **error)
{
	const struct opd_source_options *sources = &plan->options.sources;
	int targets = given.system_wide + !!sources->pids + !!sources->cgroup;

	if (!*argv && !targets)
		return op_fail(
			error, OP_ERROR_USAGE,
			"nothing to profile: give a command, as in \"operf ./program\", or --pid, "
			"--cgroup or --system-wide");
	if (plan->settings.values[OP_SET_CHILDREN] && !sources->pids)
		return op_fail(error, OP_ERROR_USAGE, "--no-children needs --pid");
	if (given.repeat && !*argv)
		return op_fail(error, OP_ERROR_USAGE, "--repeat needs a command");
	if (targets + given.per_cpu > 1)
		return op_fail(error, OP_ERROR_USAGE,
			       "--pid, --cgroup, --system-wide and --per-cpu exclude each other");
	return true;
}

/* The command is checked as the user who will run it. */
static bool prepare_command(const struct opd_plan *plan, const char *const *argv, GError **error)
{
	const struct opd_source_options *sources = &plan->options.sources;

	if (given.user && !opd_become_user(g_strstrip(given.user),
					   !op_target_is_launched(sources->target), error))
		return false;
	return !opd_kind_needs(sources->kind)->runtime->is_preloaded ||
	       opd_check_preloadable(*argv, op_kind_at(sources->kind)->option, error);
}

/* Checks all options, completes @runs, and returns the plan. */
static struct opd_plan *parse_options(struct opd_runs_options *runs, GError **error)
{
	OP_SCOPED(op_settings_clear) struct op_settings settings = { 0 };
	struct opd_plan_request request;

	if (!check_verbose(error) || !check_kind(runs->argv, error) ||
	    !parse_request(&request, error) || !parse_length(runs, error))
		return NULL;
	apply_typed_settings(&settings);

	OP_AUTO(opd_plan) plan = opd_plan_new(&settings, &request, runs->notes, error);

	return plan && check_target(plan, runs->argv, error) &&
			       prepare_command(plan, runs->argv, error)
		       ? g_steal_pointer(&plan)
		       : NULL;
}

static void announce(const struct opd_plan *plan, const struct opd_runs_options *runs)
{
	OP_EACH(struct op_event_spec, spec, plan->options.sources.events) {
		g_autofree char *text = op_event_spec_format(spec);

		if (given.verbose)
			cli_say("%s is type %u, config %#llx", text, spec->attr.type,
				spec->attr.config);
	}
	cli_say_notes(runs->notes);
	if (!*runs->argv && !runs->duration_ns)
		cli_say("recording; press Ctrl-C to stop");
}

static bool record(struct opd_runs *runs, struct op_notes *notes, GError **error)
{
	struct opd_runs_result result;

	if (!opd_runs_record(runs, &result, error))
		return false;
	if (result.has_kept_programs)
		keep_sources(result.directory, OP_CURRENT_SESSION);

	g_autofree char *summary = opd_runs_summarize(runs);
	g_autofree char *repeats = g_strdup_printf("in %" PRIu64 " run%s, ", result.count,
						   result.count == 1 ? "" : "s");

	cli_say_notes(notes);
	cli_say("%s%s; session in %s/%s/%s", given.repeat ? repeats : "", summary, result.directory,
		OP_SAMPLES_DIRECTORY, given.save ? given.save : OP_CURRENT_SESSION);
	return true;
}

/* If sudo would lift the refusal, gives the command that leaves all else as it was asked for. */
static int refuse(const GError *error, char **argv)
{
	if (!g_str_has_suffix(error->message, OP_USE_SUDO))
		return cli_fail(error);

	g_autofree char *self = cli_sibling_path(command.name);
	const struct passwd *entry = getpwuid(getuid());
	g_autofree char *user = entry ? g_strconcat("--user=", entry->pw_name, NULL) : NULL;
	g_autoptr(GStrvBuilder) builder = g_strv_builder_new();

	g_strv_builder_add_many(builder, "sudo", self, given.user ? NULL : user, NULL);
	g_strv_builder_addv(builder, (const char **)argv + 1);

	g_auto(GStrv) words = g_strv_builder_end(builder);
	g_autofree char *line = op_describe_command((const char *const *)words);

	cli_say("%s: %s", error->message, line);
	return EXIT_FAILURE;
}

int main(int argc, char **argv)
{
	const char *const *arguments = cli_start(&command, argc, argv);
	OP_AUTO(op_notes) notes = op_notes_new();
	g_autoptr(GError) error = NULL;
	struct opd_runs_options wanted = {
		.argv = arguments,
		.directory = given.session_dir ? given.session_dir : OP_LOCAL_DIRECTORY,
		.save = given.save,
		.appends = given.append,
		.repeats = 1,
		.notes = notes,
		.say_notes = cli_say_notes,
	};
	OP_AUTO(opd_plan) plan = parse_options(&wanted, &error);
	OP_AUTO(opd_runs) runs = plan ? opd_runs_open(plan, &wanted, &error) : NULL;

	if (!runs)
		return refuse(error, argv);
	announce(plan, &wanted);

	int own_status = record(runs, notes, &error) ? EXIT_SUCCESS : cli_fail(error);
	struct op_job job = opd_runs_wait(runs);

	if (op_job_fatal_signal(&job))
		op_relay_die(op_job_fatal_signal(&job));
	return job.wait_status ? op_job_status(&job) : own_status;
}
