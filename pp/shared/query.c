#include "pp/shared/query.h"

#include <stdlib.h>
#include <unistd.h>

#include "libop/text.h"
#include "libpp/diff/matched_focus.h"
#include "libpp/profile/function_patterns.h"
#include "libpp/profile/load.h"
#include "libpp/profile/notes.h"

#define USUAL_DEBUGINFOD_TIMEOUT (20 * OP_SECOND)

static struct {
	char *session_dir, *root, *demangle, *threshold, *verbose, *debuginfod, *debuginfod_timeout;
	const char **image_paths, **merge, **separate, **focus, **ignore, **include, **exclude,
		**measures;
	int exclude_dependent, native;
} given;

const struct poptOption profile_options[] = {
	CLI_TEXT("session-dir", 0, &given.session_dir, "DIR",
		 "read the sessions in DIR (./oprofile_data, or the daemon's)"),
	CLI_LIST("measure", 0, &given.measures, "NAME[,...]",
		 "the figure to show, such as wait-time, peak-bytes or calls; or all"),
	CLI_LIST("image-path", 'p', &given.image_paths, "DIR[,...]",
		 "also look for binaries and debug files in and below these"),
	CLI_TEXT("root", 'R', &given.root, "DIR", "also look for them at their paths below DIR"),
	CLI_FLAG("exclude-dependent", 'x', &given.exclude_dependent,
		 "leave out libraries and the kernel"),
	CLI_FLAG("native", 0, &given.native,
		 "show an interpreter's own code, which otherwise counts for its script"),
	CLI_OPTIONAL("debuginfod", 0, &given.debuginfod, "URLS",
		     "fetch missing debug files from these servers, or those in DEBUGINFOD_URLS"),
	CLI_TEXT("debuginfod-timeout", 0, &given.debuginfod_timeout, "TIME",
		 "give up on a silent server after this (20s)"),
	CLI_TEXT("verbose", 'V', &given.verbose, "LEVEL",
		 "list the sample files that are read, for any LEVEL"),
	POPT_TABLEEND,
};

const struct poptOption stack_options[] = {
	CLI_LIST("focus", 0, &given.focus, "PATTERN", "keep only stacks through such a function"),
	CLI_LIST("ignore", 0, &given.ignore, "PATTERN", "drop stacks through such a function"),
	CLI_TEXT("demangle", 'D', &given.demangle, "none|normal|smart",
		 "how to show mangled names"),
	POPT_TABLEEND,
};

const struct poptOption choice_options[] = {
	CLI_LIST("include-symbols", 'i', &given.include, "NAME[,...]",
		 "only these functions; globs work"),
	CLI_LIST("exclude-symbols", 'e', &given.exclude, "NAME[,...]", "all but these functions"),
	CLI_GROUP(stack_options, NULL),
	POPT_TABLEEND,
};

const struct poptOption function_options[] = {
	CLI_TEXT("threshold", 't', &given.threshold, "PERCENT", "leave out what costs less"),
	CLI_LIST("merge", 'm', &given.merge, "WHAT[,...]",
		 "join columns: cpu, tid, tgid, unitmask, lib or all"),
	CLI_LIST("separate", 0, &given.separate, "WHAT[,...]",
		 "split columns, however recorded: cpu, tid, tgid or lib"),
	CLI_GROUP(choice_options, NULL),
	POPT_TABLEEND,
};

const char *query_session_dir(void)
{
	return given.session_dir;
}

void query_repeat_search(GStrvBuilder *words)
{
	g_autofree char *folders =
		given.image_paths ? g_strjoinv(",", (char **)given.image_paths) : NULL;

	if (given.root)
		g_strv_builder_add_many(words, "--root", given.root, NULL);
	if (folders)
		g_strv_builder_add_many(words, "--image-path", folders, NULL);
}

char **query_measures(void)
{
	return query_split(given.measures);
}

bool query_filters_stacks(void)
{
	return given.focus || given.ignore;
}

bool query_is_verbose(void)
{
	return given.verbose;
}

char **query_split(const char *const *lists)
{
	g_autofree char *joined = lists ? g_strjoinv(",", (char **)lists) : NULL;

	return joined ? op_split_list(joined) : NULL;
}

static char **split_names(const char *const *lists)
{
	g_autoptr(GStrvBuilder) names = g_strv_builder_new();

	for (const char *const *list = lists; list && *list; list++)
		pp_split_function_patterns(*list, names);
	return lists ? g_strv_builder_end(names) : NULL;
}

enum label_option {
	MERGE,
	SEPARATE
};

#define TASK_IDS (PP_LABEL_PROCESS | PP_LABEL_THREAD)
#define ALL_LABELS (PP_TASK_LABELS | PP_LABEL_UNIT_MASK | PP_APPLICATION_LABELS)

/* Merging processes merges their threads, and separating threads separates their processes. */
static const struct {
	const char *name;
	unsigned merged, separated;
} label_words[] = {
	{ .name = "cpu", .merged = PP_LABEL_CPU, .separated = PP_LABEL_CPU },
	{ .name = "tid", .merged = PP_LABEL_THREAD, .separated = TASK_IDS },
	{ .name = "thread", .merged = PP_LABEL_THREAD, .separated = TASK_IDS },
	{ .name = "tgid", .merged = TASK_IDS, .separated = PP_LABEL_PROCESS },
	{ .name = "process", .merged = TASK_IDS, .separated = PP_LABEL_PROCESS },
	{ .name = "unitmask", .merged = PP_LABEL_UNIT_MASK, .separated = PP_LABEL_UNIT_MASK },
	{ .name = "lib", .merged = PP_APPLICATION_LABELS, .separated = PP_APPLICATION_LABELS },
	{ .name = "all", .merged = ALL_LABELS, .separated = ALL_LABELS },
};

static bool parse_labels(struct pp_request *request, enum label_option option, GError **error)
{
	g_auto(GStrv) items = query_split(option == MERGE ? given.merge : given.separate);
	const char *names[G_N_ELEMENTS(label_words) + 1] = { NULL };

	for (size_t i = 0; i < G_N_ELEMENTS(label_words); i++)
		names[i] = label_words[i].name;
	for (char **item = items; item && *item; item++) {
		int word = op_parse_choice(*item, option == MERGE ? "--merge" : "--separate", names,
					   error);

		if (word < 0)
			return false;
		if (option == MERGE)
			request->merge |= label_words[word].merged;
		else
			request->separate |= label_words[word].separated;
	}
	return true;
}

static bool parse_search(struct query *query, GError **error)
{
	struct pp_search *search = &query->request.search;

	query->image_paths = query_split(given.image_paths);
	search->directories = (const char *const *)query->image_paths;
	search->root = given.root;
	for (char **path = query->image_paths; path && *path; path++) {
		if (access(*path, F_OK))
			cli_say("the image path %s does not exist", *path);
	}
	if (!given.debuginfod)
		return true;
	if (*given.debuginfod)
		setenv("DEBUGINFOD_URLS", given.debuginfod, 1);

	const char *urls = getenv("DEBUGINFOD_URLS");

	if (!urls || !*urls)
		return op_fail(error, OP_ERROR_USAGE,
			       "name a server with --debuginfod=URL, or in DEBUGINFOD_URLS");
	search->debuginfod_timeout_ns = USUAL_DEBUGINFOD_TIMEOUT;
	return !given.debuginfod_timeout ||
	       op_parse_duration(given.debuginfod_timeout, "--debuginfod-timeout",
				 &search->debuginfod_timeout_ns, error);
}

bool query_parse(struct query *query, const char *const *words, GError **error)
{
	int demangling = op_parse_choice(given.demangle ? given.demangle : "normal", "--demangle",
					 pp_demangling_names, error);

	query->calls.demangling = (enum pp_demangling)MAX(demangling, 0);
	query->include = split_names(given.include);
	query->exclude = split_names(given.exclude);
	query->symbols.include = (const char *const *)query->include;
	query->symbols.exclude = (const char *const *)query->exclude;
	query->has_threshold = given.threshold;
	query->measures = query_measures();
	query->request.measures =
		query->measures && *query->measures ? (const char *const *)query->measures : NULL;
	query->request.directory = given.session_dir;
	query->request.exclude_dependent = given.exclude_dependent;
	query->request.interpreter = given.native ? PP_INTERPRETER_SHOWN : PP_INTERPRETER_HIDDEN;
	if (demangling < 0 || !parse_search(query, error) ||
	    !parse_labels(&query->request, MERGE, error) ||
	    !parse_labels(&query->request, SEPARATE, error) ||
	    (given.threshold && !op_parse_percent(given.threshold, "--threshold", 100,
						  &query->symbols.threshold, error)))
		return false;
	query->request.spec = query->spec = pp_spec_parse(words, error);
	return query->spec;
}

void query_unload(struct query *query)
{
	g_clear_pointer(&query->rows, pp_rows_unref);
	query->profile = NULL;
}

void query_clear(struct query *query)
{
	query_unload(query);
	g_clear_pointer(&query->spec, pp_spec_free);
	g_strfreev(query->image_paths);
	g_strfreev(query->source_dirs);
	g_strfreev(query->base_dirs);
	g_strfreev(query->include);
	g_strfreev(query->exclude);
	g_strfreev(query->measures);
}

void query_search_sources(struct query *query, const char *const *search_dirs,
			  const char *const *base_dirs)
{
	query->source_dirs = query_split(search_dirs);
	query->base_dirs = query_split(base_dirs);
	query->request.search.source_directories = (const char *const *)query->source_dirs;
	query->request.search.base_directories = (const char *const *)query->base_dirs;
}

bool query_chooses_functions(const struct query *query)
{
	return query->include || query->exclude;
}

bool query_check_tree(const struct query *query, GError **error)
{
	return !query_chooses_functions(query) ||
	       op_fail(error, OP_ERROR_USAGE,
		       "a tree or a timeline is narrowed with --focus and --ignore, not with -i "
		       "and -e");
}

static bool load(struct query *query, GError **error)
{
	query->request.follows_stacks = query->calls.whole_stacks;
	query->rows = pp_load(&query->request, error);
	if (!query->rows)
		return false;
	query->profile = query->rows->profile;
	cli_keep_private(query->profile->selection->denied);
	if (query->request.figures != PP_FUNCTION_FIGURES && !query->calls.whole_stacks &&
	    pp_measures_have_callees(query->request.measures))
		return op_fail(error, OP_ERROR_USAGE,
			       "total-time takes in a function's callees, which this output cannot "
			       "show; use --measure=self-time, or a plain opreport -l");
	if (given.verbose) {
		OP_EACH(char, path, query->profile->selection->files)
			cli_say("read %s", path);
	}
	return true;
}

/* Makes @kept the rows of @query, unless it is NULL. */
static void narrow(struct query *query, const struct pp_rows *kept)
{
	if (!kept)
		return;
	pp_rows_unref(query->rows);
	query->rows = kept;
}

bool query_load(struct query *query, const struct pp_needs *needs, GError **error)
{
	g_auto(GStrv) wanted = split_names(given.focus), ignored = split_names(given.ignore);
	struct pp_focus focus = { .focus = (const char *const *)wanted,
				  .ignore = (const char *const *)ignored };

	pp_apply_needs(needs, &query->request, &query->calls);
	if (!load(query, error))
		return false;

	const struct pp_rows *kept =
		pp_focus_rows(query->rows, &focus, query->calls.demangling, error);

	narrow(query, kept);
	return kept;
}

bool query_load_both(struct query *before, struct query *after, GError **error)
{
	g_auto(GStrv) wanted = split_names(given.focus), ignored = split_names(given.ignore);
	struct pp_focus focus = { .focus = (const char *const *)wanted,
				  .ignore = (const char *const *)ignored };
	const struct pp_rows *kept[PP_SIDES] = { NULL };
	bool is_done = load(before, error) && load(after, error) &&
		       pp_focus_both((const struct pp_rows *[]){ before->rows, after->rows },
				     &focus, after->calls.demangling, kept, error);

	narrow(before, kept[PP_BEFORE]);
	narrow(after, kept[PP_AFTER]);
	return is_done;
}

int query_finish(const struct query *query, GError *error)
{
	OP_AUTO(op_notes) notes = query->profile ? pp_rows_notes(query->rows) : op_notes_new();

	return cli_finish(notes, error);
}
