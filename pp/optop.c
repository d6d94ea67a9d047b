/* optop: chooses events, starts and stops recording, and shows the profile live in a terminal. */

#include "cli/cli.h"
#include "libop/text.h"
#include "pp/top/start.h"

#define USUAL_WINDOW (5 * OP_SECOND)
#define LONGEST_WINDOW (600 * OP_SECOND)

static struct {
	char *session_dir, *window, *pid, *frequency, *output, *root, *demangle, *heap;
	const char **events, **image_paths, **search_dirs;
	int setup, no_children, callgraph, wall, trace, native;
} given;

static const struct poptOption recording_options[] = {
	CLI_TEXT("pid", 'p', &given.pid, "PID[,...]",
		 "profile running processes and their children"),
	CLI_FLAG("no-children", 0, &given.no_children, "with --pid, leave child processes out"),
	CLI_LIST("events", 'e', &given.events, "EVENT[,...]",
		 "sample these events, each as name[:count[:unitmask[:kernel[:user]]]], or with "
		 "perf's :u, :k and :p"),
	CLI_TEXT("frequency", 'F', &given.frequency, "HZ",
		 "samples a second for events without a count (997)"),
	CLI_FLAG("callgraph", 'g', &given.callgraph,
		 "record call stacks, to see callers and callees"),
	CLI_KIND_OPTIONS(&given.wall, &given.heap, &given.trace),
	CLI_TEXT("output-file", 'o', &given.output, "FILE",
		 "keep all of the command's output in FILE"),
	POPT_TABLEEND,
};

static const struct poptOption file_options[] = {
	CLI_LIST("image-path", 0, &given.image_paths, "DIR[,...]",
		 "also look for binaries and debug files in and below these"),
	CLI_TEXT("root", 'R', &given.root, "DIR", "also look for them at their paths below DIR"),
	CLI_LIST("search-dirs", 0, &given.search_dirs, "DIR[,...]",
		 "also look for source files here"),
	CLI_TEXT("demangle", 'D', &given.demangle, "none|normal|smart",
		 "how to show C++ and Rust names"),
	CLI_FLAG("native", 0, &given.native,
		 "show an interpreter's own code, which otherwise counts for its script"),
	POPT_TABLEEND,
};

static const struct poptOption options[] = {
	CLI_FLAG("setup", 0, &given.setup, "open on the set-up screen, as oprof_start does"),
	CLI_TEXT("session-dir", 'd', &given.session_dir, "DIR",
		 "show or record the sessions in DIR"),
	CLI_TEXT("window", 'w', &given.window, "TIME", "how long samples count as recent (5s)"),
	CLI_GROUP(recording_options, "Recording a command or processes:"),
	CLI_GROUP(file_options, "Files and names:"),
	POPT_TABLEEND,
};

static const struct cli_command command = {
	.name = "optop",
	.usage = "[OPTION...] [--pid=PID | [--] COMMAND [ARGUMENT...] | TAG:VALUE...]\n"
		 "Watch a profile live: of a command, of processes, of the daemon, or of a stored "
		 "session.\n"
		 "Without arguments, the running daemon, else the last session, else the set-up "
		 "screen.\n"
		 "Press ? for the keys.\n",
	.options = options,
	.runs_command = true,
};

static char **split_lists(const char *const *lists)
{
	g_autofree char *joined = lists ? g_strjoinv(",", (char **)lists) : NULL;

	return joined ? op_split_list(joined) : NULL;
}

static bool parse_view(struct top_watch_options *watch, GError **error)
{
	int demangling = op_parse_choice(given.demangle ? given.demangle : "normal", "--demangle",
					 pp_demangling_names, error);

	watch->demangling = (enum pp_demangling)MAX(demangling, 0);
	watch->interpreter = given.native ? PP_INTERPRETER_SHOWN : PP_INTERPRETER_HIDDEN;
	watch->window_ns = USUAL_WINDOW;
	if (demangling < 0 || (given.window && !op_parse_duration(given.window, "--window",
								  &watch->window_ns, error)))
		return false;
	return (watch->window_ns >= OP_SECOND && watch->window_ns <= LONGEST_WINDOW) ||
	       op_fail(error, OP_ERROR_USAGE, "--window must be from 1s to 10m");
}

/* Whether @word begins a profile specification, as opposed to a command. */
static bool is_tag(const char *word)
{
	g_autofree char *program = g_find_program_in_path(word);

	return !program && word[strcspn(word, ":/")] == ':';
}

static bool check_arguments(const char *const *words, bool records, GError **error)
{
	if (records && given.setup)
		return op_fail(error, OP_ERROR_USAGE,
			       "the set-up screen is for the daemon; to profile a command or "
			       "--pid, run optop without it");
	if (records && *words && is_tag(*words))
		return op_fail(error, OP_ERROR_USAGE,
			       "--pid records anew, so it takes no profile specification");
	if (!records && (given.events || given.frequency || given.callgraph || given.output ||
			 given.wall || given.heap || given.trace || given.no_children))
		return op_fail(
			error, OP_ERROR_USAGE,
			"options for recording need a command or --pid; the daemon's settings "
			"are on the set-up screen, and event:NAME chooses among stored events");
	for (; !records && *words; words++) {
		if (**words == '-')
			return op_fail(error, OP_ERROR_USAGE,
				       "put %s before the profile specification", *words);
	}
	return true;
}

static void add_option(GPtrArray *list, const char *name, const char *value)
{
	if (value)
		g_ptr_array_add(list, g_strconcat(name, value, NULL));
}

static GPtrArray *list_operf_options(void)
{
	GPtrArray *list = g_ptr_array_new_with_free_func(g_free);

	add_option(list, "--pid=", given.pid);
	add_option(list, "--no-children", given.no_children ? "" : NULL);
	add_option(list, "--frequency=", given.frequency);
	add_option(list, "--callgraph", given.callgraph ? "" : NULL);
	add_option(list, "--wall", given.wall ? "" : NULL);
	add_option(list, given.heap && *given.heap ? "--heap=" : "--heap", given.heap);
	add_option(list, "--trace", given.trace ? "" : NULL);
	for (const char **events = given.events; events && *events; events++)
		add_option(list, "--events=", *events);
	return list;
}

int main(int argc, char **argv)
{
	g_autofree char *name = g_path_get_basename(argc ? argv[0] : "");

	given.setup = g_str_equal(name, "oprof_start");

	const char *const *words = cli_start(&command, argc, argv);
	g_auto(GStrv) image_paths = split_lists(given.image_paths),
		      search_dirs = split_lists(given.search_dirs);
	g_autoptr(GPtrArray) operf_options = list_operf_options();
	struct top_options chosen = {
		.watch.search.directories = (const char *const *)image_paths,
		.watch.search.root = given.root,
		.watch.search.source_directories = (const char *const *)search_dirs,
		.session_dir = given.session_dir,
		.words = words,
		.opens_setup = given.setup,
		.records = given.pid || (*words && !is_tag(*words)),
		.operf_options = operf_options,
		.output = given.output,
	};
	g_autoptr(GError) error = NULL;
	int status;

	if (!check_arguments(words, chosen.records, &error) || !parse_view(&chosen.watch, &error) ||
	    !top_start(&chosen, &status, &error))
		return cli_fail(error);
	return status;
}
