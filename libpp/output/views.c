#include "libpp/output/views.h"

#include "libpp/output/html/html.h"
#include "libpp/output/iterations.h"
#include "libpp/output/json/report.h"
#include "libpp/output/text/groups.h"
#include "libpp/output/text/quality.h"
#include "libpp/output/text/sessions.h"
#include "libpp/output/text/summary.h"
#include "libpp/output/text/symbols.h"
#include "libpp/output/text/tree.h"
#include "libpp/output/timeline.h"
#include "libpp/output/waits.h"
#include "libpp/output/xml/xml.h"
#include "libpp/profile/scripts.h"
#include "libpp/profile/wall/idle.h"
#include "libpp/view/unnamed.h"

#define USUAL_TREE_LINES 60
#define FEWEST_TREE_LINES 20
#define LINES_BESIDE_A_TREE 6
#define USUAL_LISTED_PERCENT 0.1
#define USUAL_LISTINGS 100
#define USUAL_WAITS 20
#define USUAL_WAIT_PERCENT 0.1

#define TEXT_OR_JSON (PP_FORMAT_TEXT | PP_FORMAT_JSON)

/* A report that is being written. Of its inputs, it has those that the source of its view gives. */
struct pp_report_job {
	const struct pp_report *report;
	const GPtrArray *sessions;
	const struct pp_rows *rows;
	const struct pp_calls *calls;
	bool wants_stacks;	/* The rows were loaded for whole stacks. */
	struct op_notes *notes; /* Those of the profile. */
	struct pp_text text;
	json_object *json; /* The document if the format is JSON, and otherwise NULL. */
};

static bool write_summary(struct pp_report_job *job, G_GNUC_UNUSED GError **error)
{
	const struct pp_symbols_options *options = &job->report->symbols;
	OP_AUTO(pp_summary) summary = pp_summarise(job->rows, options);

	if (job->json)
		pp_json_summary(job->json, job->rows, summary);
	else
		pp_write_summary(&job->text, job->rows, summary, options->whole_totals);
	return true;
}

static void prepare_symbols(struct pp_report *report, G_GNUC_UNUSED struct pp_spec *spec,
			    struct pp_needs *needs)
{
	needs->stacks |= report->symbols.inclusive;
	/* A figure that includes callees cannot be summed over functions again. */
	if (report->symbols.inclusive || report->text.accumulated)
		needs->figures = MIN(needs->figures, PP_ANY_JOIN);
	if (report->format == PP_FORMAT_XML)
		needs->figures = PP_SUMS;
}

static void note_symbols(const struct pp_report_job *job, const struct pp_symbols *symbols)
{
	const struct symbol_entry *top = NULL;
	double percent;

	if (!job->report->inlines && !job->wants_stacks)
		top = pp_symbols_mostly_inlined(symbols, &percent);
	if (top)
		op_note(job->notes, OP_NOTE_INLINED_CODE,
			"%.0f%% of %.80s is code inlined into it; --inline names that", percent,
			top->name);
	if (symbols->options.arcs && pp_measures_have_callees(job->rows->profile->request.measures))
		op_note(job->notes, OP_NOTE_HOW_TO_READ,
			"a function's own line has its self-time, and those of its callers and "
			"callees have total times");
	/* An empty list is an error in XML. */
	if (!symbols->entries->len && job->report->format != PP_FORMAT_XML)
		op_note(job->notes, OP_NOTE_NOTHING_SHOWN, "no function is left to show");
}

static bool write_symbols(struct pp_report_job *job, const struct pp_symbols_options *options,
			  GError **error)
{
	OP_AUTO(pp_symbols) symbols = pp_symbols_new(job->calls, options, error);

	if (!symbols)
		return false;
	note_symbols(job, symbols);
	if (job->report->format == PP_FORMAT_XML)
		return pp_write_xml(job->text.out, symbols, job->report->command_line, error);
	if (job->json)
		pp_json_symbols(job->json, symbols);
	else
		pp_write_symbols(&job->text, symbols);
	return true;
}

static bool write_functions(struct pp_report_job *job, GError **error)
{
	return write_symbols(job, &job->report->symbols, error);
}

static bool write_details(struct pp_report_job *job, GError **error)
{
	struct pp_symbols_options options = job->report->symbols;

	options.details = true;
	/* In a script, an address says nothing without its line. */
	options.lines |= pp_profile_has_scripts(job->rows->profile);
	return write_symbols(job, &options, error);
}

static bool write_call_graph(struct pp_report_job *job, GError **error)
{
	struct pp_symbols_options options = job->report->symbols;

	options.arcs = true;
	return write_symbols(job, &options, error);
}

/* Without a threshold, a tree in text is cut to about one screen. Returns 0 for no limit. */
static size_t most_tree_lines(const struct pp_report *report)
{
	if (report->has_threshold || report->format != PP_FORMAT_TEXT)
		return 0;
	if (!report->screen_lines)
		return USUAL_TREE_LINES;
	return MAX(op_sub_saturating(report->screen_lines, LINES_BESIDE_A_TREE), FEWEST_TREE_LINES);
}

static bool write_tree(struct pp_report_job *job, G_GNUC_UNUSED GError **error)
{
	struct pp_tree_options options = {
		.of_callers = job->report->of_callers,
		.threshold = job->report->symbols.threshold,
		.most = most_tree_lines(job->report),
	};
	OP_AUTO(pp_tree) tree = pp_tree_new(job->calls, &options);

	if (job->json)
		pp_json_tree(job->json, tree);
	else
		pp_write_tree(&job->text, tree);
	if (tree->hidden)
		op_note(job->notes, OP_NOTE_ROWS_HIDDEN,
			"%zu calls of at most %.2g%% each are not shown; -t PERCENT or "
			"--focus=FUNCTION shows more",
			tree->hidden, tree->hidden_percent);
	return true;
}

/* The labels that form the groups are lines of the report, so they must not be its columns too. */
static void prepare_groups(struct pp_report *report, G_GNUC_UNUSED struct pp_spec *spec,
			   struct pp_needs *needs)
{
	report->text.has_cores |= report->by->shows_cores;
	needs->retain |= report->by->labels;
	needs->merge |= report->by->labels;
	needs->inlines |= report->by->inlines;
}

static bool write_groups(struct pp_report_job *job, GError **error)
{
	OP_AUTO(pp_groups) groups =
		pp_groups_new(job->calls, job->report->by, &job->report->symbols, error);

	if (!groups)
		return false;
	if (job->json)
		pp_json_groups(job->json, groups);
	else
		pp_write_groups(&job->text, groups);
	return true;
}

static void prepare_timeline(struct pp_report *report, G_GNUC_UNUSED struct pp_spec *spec,
			     struct pp_needs *needs)
{
	needs->ignores_stacks = !report->filters_stacks;
}

static bool write_timeline(struct pp_report_job *job, GError **error)
{
	OP_AUTO(pp_timeline) timeline = pp_timeline_new(job->rows, error);

	if (!timeline)
		return false;
	if (job->json)
		pp_json_timeline(job->json, timeline);
	else
		pp_write_timeline(&job->text, timeline);
	return true;
}

/* An iteration is compared with all the others, so "frame:" only says which ones to explain. */
static void prepare_iterations(struct pp_report *report, struct pp_spec *spec,
			       G_GNUC_UNUSED struct pp_needs *needs)
{
	report->chosen_iterations = g_steal_pointer(&spec->values[PP_TAG_ITERATION]);
}

/* Whether @request may keep some samples of a thread and leave out others. */
static bool cuts_threads(const struct pp_request *request)
{
	static const enum pp_tag tags[] = {
		PP_TAG_IMAGE_EXCLUDE, PP_TAG_LIB_IMAGE, PP_TAG_LIB_IMAGE_EXCLUDE,
		PP_TAG_CPU,	      PP_TAG_TIME,	PP_TAG_RANGE,
		PP_TAG_NONE
	};

	for (size_t i = 0; i < G_N_ELEMENTS(tags); i++) {
		if (request->spec->values[tags[i]])
			return true;
	}
	return request->exclude_dependent;
}

static bool write_iterations(struct pp_report_job *job, GError **error)
{
	const GPtrArray *chosen = job->report->chosen_iterations;
	OP_AUTO(pp_iterations) iterations = pp_iterations_new(job->calls, chosen, error);

	if (!iterations)
		return false;
	if (chosen && !iterations->slow->len)
		return op_fail(error, OP_ERROR_NO_SAMPLES,
			       "no frame with that number has ended; %u others have",
			       iterations->all->len);
	iterations->is_filtered =
		job->report->filters_stacks || cuts_threads(&job->rows->profile->request);
	if (iterations->is_filtered)
		op_note(job->notes, OP_NOTE_HOW_TO_READ,
			"the filters leave out samples of a frame, while its time stays whole");
	if (job->json)
		pp_json_iterations(job->json, iterations);
	else
		pp_write_iterations(&job->text, iterations);
	return true;
}

/* Without a threshold, text has only the longest waits. */
static bool write_waits(struct pp_report_job *job, G_GNUC_UNUSED GError **error)
{
	OP_AUTO(pp_waits) waits = pp_waits_new(job->calls);
	bool is_cut = !job->report->has_threshold && !job->json;
	double least = is_cut ? USUAL_WAIT_PERCENT : job->report->symbols.threshold;
	guint count = 0;

	OP_EACH(struct pp_wait, wait, waits->all)
		count += op_percent(wait->ns, waits->total_ns) >= least &&
			 (!is_cut || count < USUAL_WAITS);
	if (job->json)
		pp_json_waits(job->json, waits, count);
	else
		pp_write_waits(&job->text, waits, count);
	if (is_cut && count < waits->all->len)
		op_note(job->notes, OP_NOTE_ROWS_HIDDEN,
			"%u shorter rows are not shown; -t 0 shows all", waits->all->len - count);
	return true;
}

/* Every JSON document of a profile has the account, so this view adds only what needs names. */
static bool write_quality(struct pp_report_job *job, G_GNUC_UNUSED GError **error)
{
	if (job->json)
		pp_json_unnamed(job->json, job->calls);
	else
		pp_write_quality(&job->text, job->calls);
	return true;
}

static bool write_page(struct pp_report_job *job, G_GNUC_UNUSED GError **error)
{
	struct pp_html_options options = { .listed_percent = USUAL_LISTED_PERCENT,
					   .most_listed = USUAL_LISTINGS };

	if (job->report->has_threshold) {
		options.listed_percent = job->report->symbols.threshold;
		options.most_listed = SIZE_MAX;
	}
	pp_write_html(job->text.out, job->calls, &options);
	return true;
}

static bool write_sessions(struct pp_report_job *job, G_GNUC_UNUSED GError **error)
{
	if (job->json)
		pp_json_sessions(job->json, job->sessions);
	else
		pp_write_sessions(&job->text, job->sessions);
	return true;
}

static const char *const only_samples[] = { OP_COLUMN_SAMPLES, NULL };

const struct pp_view pp_views[PP_VIEWS] = {
	[PP_VIEW_SUMMARY] = {
		.name = "summary",
		.formats = TEXT_OR_JSON,
		.source = PP_FROM_ROWS,
		.needs = { .retain = PP_LABEL_SERVICE, .figures = PP_ANY_JOIN },
		.write = write_summary,
	},
	[PP_VIEW_FUNCTIONS] = {
		.name = "symbols",
		.formats = TEXT_OR_JSON | PP_FORMAT_XML,
		.needs = { .figures = PP_FUNCTION_FIGURES },
		.prepare = prepare_symbols,
		.write = write_functions,
	},
	[PP_VIEW_DETAILS] = {
		.name = "symbols",
		.formats = TEXT_OR_JSON | PP_FORMAT_XML,
		.needs = { .figures = PP_ANY_JOIN },
		.prepare = prepare_symbols,
		.write = write_details,
	},
	[PP_VIEW_CALL_GRAPH] = {
		.name = "symbols",
		.formats = TEXT_OR_JSON | PP_FORMAT_XML,
		.needs = { .stacks = true, .figures = PP_ANY_JOIN },
		.prepare = prepare_symbols,
		.write = write_call_graph,
	},
	[PP_VIEW_TREE] = {
		.name = "tree",
		.formats = TEXT_OR_JSON,
		.needs = { .stacks = true, .inlines = true, .figures = PP_SUMS },
		.has_fixed_order = true,
		.keeps_all_functions = true,
		.write = write_tree,
	},
	[PP_VIEW_GROUPS] = {
		.name = "groups",
		.formats = TEXT_OR_JSON,
		.needs = { .figures = PP_ANY_JOIN },
		.has_fixed_order = true,
		.prepare = prepare_groups,
		.write = write_groups,
	},
	[PP_VIEW_ITERATIONS] = {
		.name = "frames",
		.formats = TEXT_OR_JSON,
		/* The program's marks give the times, so they can be shown without a sample. */
		.needs = { .stacks = true,
			   .allow_empty = true,
			   .retain = PP_LABEL_ITERATION | PP_LABEL_RUN | PP_LABEL_THREAD,
			   .merge = PP_TASK_LABELS,
			   .figures = PP_SUMS },
		.prepare = prepare_iterations,
		.write = write_iterations,
	},
	[PP_VIEW_QUALITY] = {
		.name = "quality",
		.formats = TEXT_OR_JSON,
		.needs = { .allow_empty = true, .figures = PP_ANY_JOIN, .measures = only_samples },
		.write = write_quality,
	},
	[PP_VIEW_PAGE] = {
		.name = "profile",
		.formats = PP_FORMAT_HTML,
		/* The page has filters for tasks and for time, in place of columns. */
		.needs = { .stacks = true,
			   .inlines = true,
			   .retain = PP_LABEL_PROCESS | PP_LABEL_THREAD | PP_LABEL_TIME |
				     PP_LABEL_SERVICE | PP_LABEL_HOST | PP_LABEL_COMMAND | PP_LABEL_STRETCHES,
			   .merge = PP_TASK_LABELS,
			   .most_slices = PP_MOST_PAGE_SLICES,
			   .adds_levels = true,
			   .has_menu = true,
			   .figures = PP_SUMS },
		.keeps_all_functions = true,
		.write = write_page,
	},
	[PP_VIEW_SESSIONS] = {
		.name = "sessions",
		.formats = TEXT_OR_JSON,
		.source = PP_FROM_SESSIONS,
		.write = write_sessions,
	},
	[PP_VIEW_TIMELINE] = {
		.name = "timeline",
		.formats = TEXT_OR_JSON,
		.source = PP_FROM_ROWS,
		.needs = { .retain = PP_LABEL_SERVICE,
			   .merge = PP_TASK_LABELS,
			   .most_slices = PP_MOST_STEPS,
			   .figures = PP_SUMS },
		.has_fixed_order = true,
		.keeps_all_functions = true,
		.prepare = prepare_timeline,
		.write = write_timeline,
	},
	[PP_VIEW_WAITS] = {
		.name = "waits",
		.formats = TEXT_OR_JSON,
		.needs = { .stacks = true,
			   .inlines = true,
			   .retain = PP_LABEL_WAIT,
			   .merge = PP_TASK_LABELS,
			   .figures = PP_ANY_JOIN,
			   .measures = pp_wait_measures },
		.has_fixed_order = true,
		.keeps_all_functions = true,
		.write = write_waits,
	},
};

void pp_report_clear(struct pp_report *report)
{
	g_clear_pointer(&report->chosen_iterations, g_ptr_array_unref);
}

struct pp_needs pp_report_prepare(struct pp_report *report, struct pp_spec *spec)
{
	struct pp_needs needs = report->view->needs;

	if (report->view->prepare)
		report->view->prepare(report, spec, &needs);
	/* A program that reads a report gets all of it, and so does one who asks for functions. */
	needs.sets_idle_aside = report->format & (PP_FORMAT_TEXT | PP_FORMAT_HTML) &&
				!report->filters_stacks && !report->symbols.include;
	spec->wants_span |= needs.most_slices;
	needs.inlines = (needs.inlines || report->inlines) && !report->no_inlines;
	return needs;
}

/* A JSON document gets the account and the notes last, since building a view can add notes. */
static bool run(struct pp_report_job *job, GError **error)
{
	const struct pp_report *report = job->report;

	g_assert(report->view->formats & report->format);
	job->text = report->text;
	job->text.profile = job->rows ? job->rows->profile : NULL;
	if (report->format == PP_FORMAT_JSON)
		job->json = pp_json_new(report->view->name);
	if (!report->view->write(job, error)) {
		json_object_put(job->json);
		return false;
	}
	if (job->json && job->rows)
		pp_json_profile(job->json, job->rows);
	if (job->json)
		pp_json_write(job->text.out, job->json);
	return true;
}

bool pp_report_write(const struct pp_report *report, const struct pp_rows *rows,
		     const struct pp_calls_options *options, GError **error)
{
	const struct pp_profile *profile = rows->profile;

	if (options->whole_stacks && !pp_profile_has_stacks(profile))
		op_note(profile->notes, OP_NOTE_NO_STACKS,
			"%s has no call stacks; record them with operf -g",
			profile->selection->title);

	g_autofree char *aside = pp_describe_set_aside(profile);

	if (aside && (report->format != PP_FORMAT_TEXT || report->text.no_header))
		op_note(profile->notes, OP_NOTE_ROWS_HIDDEN,
			"set aside: %s; --measure=wall-time shows all threads", aside);

	OP_AUTO(pp_calls) calls =
		report->view->source == PP_FROM_CALLS ? pp_calls_new(rows, options) : NULL;
	struct pp_report_job job = {
		.report = report,
		.rows = rows,
		.calls = calls,
		.wants_stacks = options->whole_stacks,
		.notes = profile->notes,
	};

	if (calls)
		pp_note_stripped_code(calls);
	return run(&job, error);
}

GPtrArray *pp_report_list_sessions(const struct pp_request *request, struct op_notes *notes,
				   GError **error)
{
	const struct pp_spec *spec = request->spec;
	g_autofree char *directory = pp_choose_directory(spec, request->directory, notes);

	for (enum pp_tag tag = PP_TAG_IMAGE; tag < PP_TAGS; tag++) {
		g_autofree char *filter = spec->values[tag] ? pp_spec_describe(spec, tag) : NULL;

		if (filter)
			op_note(notes, OP_NOTE_IDLE_FILTER,
				"--sessions describes whole sessions, so %s has no effect", filter);
	}
	return pp_list_sessions(directory, spec, error);
}

bool pp_report_write_sessions(const struct pp_report *report, const GPtrArray *sessions,
			      GError **error)
{
	return run(&(struct pp_report_job){ .report = report, .sessions = sessions }, error);
}

bool pp_report_write_comparison(const struct pp_report *report, const struct pp_diff *diff,
				GError **error)
{
	struct pp_text text = report->text;

	text.profile = diff->comparison->profiles[PP_AFTER];
	if (report->format == PP_FORMAT_XML)
		return pp_write_share_diff_xml(text.out, diff, &report->symbols,
					       report->command_line, error);
	if (report->format == PP_FORMAT_TEXT) {
		pp_write_share_diff(&text, diff, &report->symbols);
		return true;
	}

	OP_SCOPED(pp_gate_clear)
	struct pp_gate gate =
		pp_evaluate_gate(diff, NULL, &(struct pp_gate_options){ .limit = PP_NO_GATE });

	pp_write_diff_json(text.out, &(struct pp_diff_report){ .diff = diff, .gate = &gate });
	return true;
}
