/* opreport: shows where the samples of a session fell. */

#include <unistd.h>

#include "libop/text.h"
#include "libpp/output/views.h"
#include "libpp/select/sessions.h"
#include "pp/shared/pair.h"

#define VIEW_BIT(id) (1U << (id))

static struct {
	char *output, *tree, *by;
	const char **sort, **search_dirs, **base_dirs;
	int views[PP_VIEWS]; /* Those that a plain flag names. */
	int xml, json, inclusive, inlines, no_inlines;
	int accumulated, long_names, lines, no_header, reverse, addresses, global_percent, cores;
} given;

static const struct poptOption view_options[] = {
	CLI_FLAG("symbols", 'l', &given.views[PP_VIEW_FUNCTIONS], "list functions"),
	CLI_FLAG("details", 'd', &given.views[PP_VIEW_DETAILS],
		 "list functions with the samples at each address"),
	CLI_FLAG("callgraph", 'c', &given.views[PP_VIEW_CALL_GRAPH],
		 "list functions with their callers and callees"),
	CLI_OPTIONAL("tree", 0, &given.tree, "callees|callers",
		     "show the call tree, from the top down or the bottom up"),
	CLI_TEXT("by", 0, &given.by, "WHAT",
		 "list each slice of time, service, instance, host, process, thread, cpu, cgroup, "
		 "range, file or line"),
	CLI_FLAG("frames", 0, &given.views[PP_VIEW_ITERATIONS],
		 "give the times of marked frames, and explain the slowest"),
	CLI_FLAG("waits", 0, &given.views[PP_VIEW_WAITS],
		 "list the waits of --wall by place and reason, with who ended them"),
	CLI_FLAG("quality", 0, &given.views[PP_VIEW_QUALITY], "account for all time and samples"),
	CLI_FLAG("sessions", 0, &given.views[PP_VIEW_SESSIONS], "list the stored sessions"),
	CLI_FLAG("html", 0, &given.views[PP_VIEW_PAGE],
		 "write one page with a flame graph, a timeline and code"),
	POPT_TABLEEND,
};

static const struct poptOption layout_options[] = {
	CLI_FLAG("inclusive", 0, &given.inclusive,
		 "rank functions by their cost with all that they call"),
	CLI_FLAG("inline", 0, &given.inlines, "make inlined functions rows of their own"),
	CLI_FLAG("no-inline", 0, &given.no_inlines, "leave them out of a tree or page"),
	CLI_FLAG("debug-info", 'g', &given.lines, "show source files and lines"),
	CLI_FLAG("show-address", 'w', &given.addresses, "show each function's address"),
	CLI_FLAG("accumulated", 'a', &given.accumulated, "show running sums"),
	CLI_FLAG("cores", 0, &given.cores, "show cores in use beside samples, as on a terminal"),
	CLI_FLAG("long-filenames", 'f', &given.long_names, "show whole paths"),
	CLI_FLAG("global-percent", '%', &given.global_percent,
		 "give all percentages of the whole profile"),
	CLI_LIST("sort", 's', &given.sort, "KEY[,...]",
		 "sort by sample, image, app-name, symbol, debug or vma"),
	CLI_FLAG("reverse-sort", 'r', &given.reverse, "reverse the order"),
	CLI_FLAG("no-header", 'n', &given.no_header, "leave out the header lines"),
	CLI_FLAG("xml", 'X', &given.xml, "write XML, in OProfile's schema"),
	CLI_FLAG("json", 0, &given.json, "write JSON"),
	CLI_LIST("search-dirs", 0, &given.search_dirs, "DIR[,...]",
		 "with --html, look for source files here"),
	CLI_LIST("base-dirs", 0, &given.base_dirs, "DIR[,...]", "and strip these from their paths"),
	CLI_TEXT("output-file", 'o', &given.output, "FILE", "write to FILE"),
	POPT_TABLEEND,
};

static const struct poptOption options[] = {
	CLI_GROUP(view_options, "Views (without one, applications and their images):"),
	CLI_GROUP(layout_options, "Layout:"),
	CLI_GROUP(function_options, "Functions and columns:"),
	CLI_GROUP(profile_options, "Sessions and files:"),
	POPT_TABLEEND,
};

static const struct cli_command command = {
	.name = "opreport",
	.usage = "[OPTION...] [PROFILE SPECIFICATION]\nShow where the samples of a session fell. A "
		 "specification is image names and tags\n"
		 "such as session:NAME, event:NAME, image:NAME, comm:NAME, cpu:0 and "
		 "time:10s-20s.\n"
		 "With { FIRST } { SECOND } it compares two profiles by share; see also opdiff.\n",
	.options = options,
	.shows_progress = true,
};

/* Returns a bit for each view that the options name. */
static unsigned named_views(void)
{
	unsigned named = 0;

	for (enum pp_view_id id = 0; id < PP_VIEWS; id++)
		named |= given.views[id] ? VIEW_BIT(id) : 0;
	named |= given.tree ? VIEW_BIT(PP_VIEW_TREE) : 0;
	named |= given.by ? VIEW_BIT(PP_VIEW_GROUPS) : 0;
	named |= given.inclusive ? VIEW_BIT(PP_VIEW_FUNCTIONS) : 0;
	/* Details and the call graph list functions too, so -l may stand beside either. */
	if (named & (VIEW_BIT(PP_VIEW_DETAILS) | VIEW_BIT(PP_VIEW_CALL_GRAPH)))
		named &= ~VIEW_BIT(PP_VIEW_FUNCTIONS);
	return named;
}

/* The view for options that name none. Those that only a list of functions can use ask for one. */
static enum pp_view_id implied_view(const struct query *query)
{
	bool wants_functions = given.xml || given.inlines || given.lines || given.addresses ||
			       given.accumulated || given.sort || query_chooses_functions(query);

	return wants_functions ? PP_VIEW_FUNCTIONS : PP_VIEW_SUMMARY;
}

static enum pp_format chosen_format(void)
{
	if (given.views[PP_VIEW_PAGE])
		return PP_FORMAT_HTML;
	if (given.xml)
		return PP_FORMAT_XML;
	return given.json ? PP_FORMAT_JSON : PP_FORMAT_TEXT;
}

static bool parse_view_argument(struct pp_report *report, GError **error)
{
	static const char *const directions[] = { "callees", "callers", NULL };

	if (given.by) {
		report->by = pp_parse_grouping(given.by, "--by", error);
		return report->by;
	}
	if (!given.tree || !*given.tree)
		return true;

	int direction = op_parse_choice(given.tree, "--tree", directions, error);

	report->of_callers = direction == 1;
	return direction >= 0;
}

static bool choose_view(struct pp_report *report, const struct query *query, GError **error)
{
	unsigned named = named_views();

	report->view = &pp_views[named ? (unsigned)g_bit_nth_lsf(named, -1) : implied_view(query)];
	if (report->by && !report->by->group_of)
		report->view = &pp_views[PP_VIEW_TIMELINE];
	if (__builtin_popcount(named) > 1 ||
	    (given.xml && !(report->view->formats & PP_FORMAT_XML)))
		return op_fail(error, OP_ERROR_USAGE,
			       "choose one view: -l, -d, -c, --tree, --by, --frames, --waits, "
			       "--quality, --sessions or --html; XML has the first three");
	return true;
}

static void take_choice(struct pp_report *report, const struct query *query)
{
	report->symbols = query->symbols;
	report->symbols.lines = given.lines;
	report->symbols.inclusive = given.inclusive;
	report->symbols.whole_totals = given.global_percent;
	report->symbols.reverse = given.reverse;
	report->has_threshold = query->has_threshold;
}

static bool parse_order(struct pp_symbols_options *symbols, GError **error)
{
	g_auto(GStrv) keys = query_split(given.sort);

	for (size_t i = 0; keys && keys[i] && i < PP_SORT_KEYS; i++) {
		int key = op_parse_choice(keys[i], "--sort", pp_sort_key_names, error);

		if (key < 0)
			return false;
		symbols->order[i] = (enum pp_sort_key)key;
		symbols->lines |= key == PP_SORT_SOURCE;
	}
	return true;
}

static bool check_page(const struct pp_view *view, const struct query *query, GError **error)
{
	if (given.json || (view->keeps_all_functions && query_chooses_functions(query)))
		return op_fail(error, OP_ERROR_USAGE,
			       "--html excludes --json, -i and -e; a page is narrowed with --focus "
			       "and --ignore");
	if (!given.output && isatty(STDOUT_FILENO))
		return op_fail(error, OP_ERROR_USAGE,
			       "a page is for a browser; add -o profile.html");
	return true;
}

static bool check_layout(const struct pp_view *view, const struct query *query, GError **error)
{
	if (given.xml && (given.json || given.inclusive))
		return op_fail(error, OP_ERROR_USAGE, "--xml excludes --json and --inclusive");
	if (view->has_fixed_order && given.accumulated)
		return op_fail(error, OP_ERROR_USAGE,
			       "running sums (-a) are for lists of functions");
	if (view->has_fixed_order && given.sort)
		return op_fail(error, OP_ERROR_USAGE,
			       "--sort is for lists of functions; this view is in order of %s",
			       view == &pp_views[PP_VIEW_TIMELINE] ? "time" : "cost");
	return !view->keeps_all_functions || query_check_tree(query, error);
}

static bool parse_report(struct pp_report *report, struct query *query, GError **error)
{
	if (!parse_view_argument(report, error) || !choose_view(report, query, error))
		return false;
	take_choice(report, query);
	if (report->format != PP_FORMAT_HTML)
		return check_layout(report->view, query, error) &&
		       parse_order(&report->symbols, error);
	query_search_sources(query, given.search_dirs, given.base_dirs);
	return check_page(report->view, query, error);
}

static bool write_sessions(const struct pp_report *report, const struct query *query,
			   GError **error)
{
	OP_AUTO(op_notes) notes = op_notes_new();
	g_autoptr(GPtrArray) sessions = pp_report_list_sessions(&query->request, notes, error);

	if (!sessions)
		return false;
	OP_EACH(struct pp_session_info, session, sessions)
		cli_keep_private(session->denied);
	if (!cli_redirect(given.output, error))
		return false;
	cli_say_notes(notes);
	return pp_report_write_sessions(report, sessions, error);
}

static bool write_report(struct pp_report *report, struct query *query, GError **error)
{
	if (report->view->source == PP_FROM_SESSIONS)
		return write_sessions(report, query, error);

	struct pp_needs needs = pp_report_prepare(report, query->spec);

	if (!query_load(query, &needs, error) || !cli_redirect(given.output, error))
		return false;
	cli_screen_size(&report->text.width, &report->screen_lines);
	report->text.has_cores |= given.cores || isatty(STDOUT_FILENO);
	return pp_report_write(report, query->rows, &query->calls, error);
}

static bool write_comparison(struct pp_report *report, struct pair *pair,
			     const char *const *arguments, GError **error)
{
	struct query *after = &pair->queries[PP_AFTER];

	if (named_views() & ~VIEW_BIT(PP_VIEW_FUNCTIONS) || given.accumulated)
		return op_fail(
			error, OP_ERROR_USAGE,
			"a comparison lists functions, without -a; opdiff has the other views");
	if (!pair_parse_braces(pair, arguments, error))
		return false;
	take_choice(report, after);

	bool is_inclusive = given.inclusive || pp_measures_have_callees(after->request.measures);

	for (enum pp_side side = 0; side < PP_SIDES; side++) {
		pair->queries[side].calls.inlines = given.inlines;
		pair->queries[side].calls.whole_stacks = is_inclusive;
	}
	if (!parse_order(&report->symbols, error) || !pair_load(pair, error))
		return false;

	OP_AUTO(pp_diff) diff =
		pp_diff_new(pair->comparison, is_inclusive ? PP_DIFF_INCLUSIVE : PP_DIFF_SELF,
			    &report->symbols, error);

	return diff && cli_redirect(given.output, error) &&
	       pp_report_write_comparison(report, diff, error);
}

int main(int argc, char **argv)
{
	const char *const *arguments = cli_start(&command, argc, argv);
	OP_SCOPED(pp_report_clear)
	struct pp_report report = {
		.format = chosen_format(),
		.text = { .out = stdout,
			  .no_header = given.no_header,
			  .long_names = given.long_names,
			  .addresses = given.addresses,
			  .accumulated = given.accumulated },
		.command_line = cli_command_line(),
		.inlines = given.inlines,
		.no_inlines = given.no_inlines,
		.filters_stacks = query_filters_stacks(),
	};
	GError *error = NULL;

	if (g_strv_contains(arguments, "{")) {
		OP_SCOPED(pair_clear) struct pair pair = { 0 };

		write_comparison(&report, &pair, arguments, &error);
		return pair_finish(&pair, error);
	}

	OP_SCOPED(query_clear) struct query query = { 0 };

	if (query_parse(&query, arguments, &error) && parse_report(&report, &query, &error))
		write_report(&report, &query, &error);
	return query_finish(&query, error);
}
