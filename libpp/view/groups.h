/* Rows summed by a label such as their process or service, or by source file or line: "opreport
 * --by". */
#pragma once

#include "libpp/view/symbol_entry.h"

#define PP_NO_NUMBER (-1)

/* Rows with the same number, name, function and process are one group. */
struct pp_group {
	int64_t number; /* The pid, tid, CPU or line, or else PP_NO_NUMBER. */
	/* The text of the label, or the file, or NULL. It is interned. */
	const char *name;
	const struct pp_function *function; /* The function that a line is in. Otherwise NULL. */
	const struct op_process *process;   /* What is known of a launched process, or NULL. */
	const char *host;	/* The name again, if the group is a host. Otherwise NULL. */
	struct pp_cost *counts; /* By class. */
};

/* One way to group rows. */
struct pp_grouping {
	const char *name; /* As --by takes it, and as JSON gives it. */

	/* Its columns in a text report. */
	const char *number_title, *name_title; /* NULL if there is no such column. */
	const char *no_name;		       /* What stands for a name that is NULL. */
	bool shortens_names; /* A name is a path, of which only the last part is usually shown. */
	bool shows_cores;    /* It has the column of cores without being asked. */
	bool lists_lines;    /* The columns are "name:number" and the function. */

	bool inlines;	 /* It shows inlined functions unless the user says otherwise. */
	unsigned labels; /* The enum pp_label bits that rows must keep for it. */

	/* Returns the group of @row, without counts. It is NULL for time, which is a view of its
	 * own. */
	struct pp_group (*group_of)(const struct pp_calls *calls, const struct pp_row *row);
};

/* All groupings. The last has no name. */
extern const struct pp_grouping pp_groupings[];

/* Returns the grouping that @text names. An error calls it the value of @what. */
const struct pp_grouping *pp_parse_grouping(const char *text, const char *what, GError **error);

struct pp_groups {
	const struct pp_rows *rows;
	const struct pp_grouping *by;
	GPtrArray *list;	/* struct pp_group, the costliest first. */
	struct pp_cost *totals; /* By class, what percentages are of. */
};

/*
 * Sums the rows of @calls, which must outlive the result. Of @options, the choice of functions, the
 * threshold, the totals and the direction apply. Fails if no function is among those to include.
 */
struct pp_groups *pp_groups_new(const struct pp_calls *calls, const struct pp_grouping *by,
				const struct pp_symbols_options *options, GError **error);
void pp_groups_free(struct pp_groups *groups);
OP_DEFINE_AUTO(pp_groups, pp_groups_free)
