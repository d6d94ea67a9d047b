/*
 * The views of opreport, as a table. A report is a view with the user's choices for it. A command
 * makes one in three steps: pp_report_prepare() gives the needs, the command loads rows that meet
 * them, and pp_report_write() builds the view from those rows and writes it.
 */
#pragma once

#include "libpp/diff/diff_symbol.h"
#include "libpp/output/text/text.h"
#include "libpp/view/groups.h"
#include "libpp/view/needs.h"

enum pp_view_id {
	PP_VIEW_SUMMARY,
	PP_VIEW_FUNCTIONS,
	PP_VIEW_DETAILS,
	PP_VIEW_CALL_GRAPH,
	PP_VIEW_TREE,
	PP_VIEW_GROUPS,
	PP_VIEW_ITERATIONS,
	PP_VIEW_QUALITY,
	PP_VIEW_PAGE,
	PP_VIEW_SESSIONS,
	PP_VIEW_TIMELINE,
	PP_VIEW_WAITS,
	PP_VIEWS
};

enum pp_format {
	PP_FORMAT_TEXT = 1,
	PP_FORMAT_JSON = 2,
	PP_FORMAT_XML = 4,
	PP_FORMAT_HTML = 8,
};

/* What a view is built from. */
enum pp_view_source {
	PP_FROM_CALLS,	  /* The rows, with their stacks resolved to functions. */
	PP_FROM_ROWS,	  /* The rows alone, so no image is opened for it. */
	PP_FROM_SESSIONS, /* The list of sessions. No profile is loaded. */
};

struct pp_report;
struct pp_report_job;

struct pp_view {
	const char *name; /* The "view" of its JSON document. */
	unsigned formats; /* The enum pp_format bits that it can be written in. */
	enum pp_view_source source;
	struct pp_needs needs;
	bool has_fixed_order;	  /* It has no use for sort keys or running sums. */
	bool keeps_all_functions; /* It cannot leave out single functions, only whole stacks. */

	/* Adds the @needs that depend on the user's choices. May be NULL. */
	void (*prepare)(struct pp_report *report, struct pp_spec *spec, struct pp_needs *needs);
	/* Builds the view, and writes it in the format of the report. */
	bool (*write)(struct pp_report_job *job, GError **error);
};

extern const struct pp_view pp_views[PP_VIEWS];

struct pp_report {
	const struct pp_view *view;
	enum pp_format format;	  /* One that @view has. */
	struct pp_text text;	  /* The stream for every format, and the layout for text. */
	size_t screen_lines;	  /* The height of the terminal that it goes to, or 0. */
	const char *command_line; /* The title of XML. */

	struct pp_symbols_options symbols; /* The view decides on details and arcs. */
	bool has_threshold;	  /* The user's threshold replaces the view's usual limits. */
	bool inlines, no_inlines; /* The user's wish for inlined functions. The second wins. */
	bool filters_stacks;	  /* A focus narrows the rows. */

	bool of_callers;	      /* A tree starts from the sampled functions. */
	const struct pp_grouping *by; /* How groups are formed. */
	GPtrArray *chosen_iterations; /* The values of "frame:", or NULL. */
};

void pp_report_clear(struct pp_report *report);

/* Returns what @report needs of its rows. A view may take a tag out of @spec to apply it itself. */
struct pp_needs pp_report_prepare(struct pp_report *report, struct pp_spec *spec);

/* Writes a view of @rows, which were loaded for @options. Its notes go to their profile. */
bool pp_report_write(const struct pp_report *report, const struct pp_rows *rows,
		     const struct pp_calls_options *options, GError **error);

/* Returns the struct pp_session_info that @request selects, and notes its tags that do nothing. */
GPtrArray *pp_report_list_sessions(const struct pp_request *request, struct op_notes *notes,
				   GError **error);

/* Writes a view whose source is PP_FROM_SESSIONS. */
bool pp_report_write_sessions(const struct pp_report *report, const GPtrArray *sessions,
			      GError **error);

/* Writes the functions of @diff with the changes in their shares, as OProfile does. */
bool pp_report_write_comparison(const struct pp_report *report, const struct pp_diff *diff,
				GError **error);
