/* Two profiles, made ready to be compared: their common classes, and the runs of each. */
#pragma once

#include "libpp/diff/comparable.h"
#include "libpp/diff/match/matching.h"

/* The request for each side must retain and merge these labels. */
#define PP_COMPARISON_RETAINS PP_LABEL_RUN
#define PP_COMPARISON_MERGES (PP_LABEL_PROCESS | PP_LABEL_THREAD)

/* One event, or one event on one CPU, whatever its rate on either side. */
struct pp_compared_class {
	const struct pp_class *model; /* One of the classes of the sides that it stands for. */
	GPtrArray *logs[PP_SIDES]; /* The struct pp_logged_run that recorded the event, in order. */
	/* Their numbers, as uint64_t. By rate, the starts of the slices take their place. */
	GArray *runs[PP_SIDES];
	size_t first_run[PP_SIDES]; /* Where they start among the runs of the comparison. */
	size_t shared_run; /* If not 0, a number like theirs, for the part that both sides share. */
	struct pp_cost totals[PP_SIDES]; /* What was sampled. */
	bool is_measured;		 /* The rows of each run add up to its measured CPU time. */
	bool lacks_counts; /* Some run does not tell how many samples its weights are made of. */
};

struct pp_comparison_options {
	struct pp_calls_options calls;
	/* Only samples are compared, and nothing is made of when and how long the runs ran. */
	bool is_by_share;
	bool is_narrowed;    /* The caller has left out some of the rows that were loaded. */
	bool is_interleaved; /* The caller recorded the sides in turns. */
	/* If not NULL, the side whose old blocks the other has too (moments.h). */
	const struct pp_profile *heir;
};

struct pp_comparison {
	const struct pp_profile *profiles[PP_SIDES];
	const struct pp_rows *sampled[PP_SIDES]; /* The rows that both sides could sample. */
	/* They have those rows, and for a measured class the CPU time without samples. */
	struct pp_calls *calls[PP_SIDES];
	struct pp_matcher *matcher;
	const struct pp_profile *heir; /* As in the options. */
	GArray *classes;	       /* struct pp_compared_class */
	size_t *class_of[PP_SIDES];    /* The index in @classes for each class of a side's rows. */
	size_t run_count;	       /* The runs of all classes and sides. */

	/* These have a number for each of those runs. */
	double *scales;	 /* What the weights of its rows are multiplied by. */
	double *weights; /* The sum of its rows, after that. */
	double *seconds; /* How long it recorded. The array is NULL unless rates are compared. */

	bool is_interleaved; /* The sides were recorded in turns. */
	bool is_of_commands; /* Each run is one of a launched command, with its CPU time. */
	bool is_narrowed;    /* The rows are only of a part of what ran. */
};

/*
 * Resolves and matches the functions of both selections. Fails if they cannot be compared. Rates
 * are compared if the profiles were loaded in slices.
 */
struct pp_comparison *pp_comparison_new(const struct pp_rows *before, const struct pp_rows *after,
					const struct pp_comparison_options *options,
					GError **error);
void pp_comparison_free(struct pp_comparison *comparison);
OP_DEFINE_AUTO(pp_comparison, pp_comparison_free)

static inline struct pp_compared_class *pp_compared_class_at(const struct pp_comparison *comparison,
							     size_t index)
{
	return &g_array_index(comparison->classes, struct pp_compared_class, index);
}

/* Whether the machine's load was stored with @run. It may be 0, so the peak beside it tells. */
static inline bool pp_has_conditions(const struct pp_logged_run *run)
{
	return run->counters[OP_COUNT_PEAK_MEMORY];
}

/* Whether anything is known about how the runs of @class vary. */
static inline bool pp_has_repeats(const struct pp_compared_class *class)
{
	return class->runs[PP_BEFORE]->len > 1 || class->runs[PP_AFTER]->len > 1;
}

/* Whether nothing tells how large the noise in @class is: neither its samples nor its runs. */
static inline bool pp_is_untestable(const struct pp_compared_class *class)
{
	return class->lacks_counts &&
	       (class->runs[PP_BEFORE]->len < 2 || class->runs[PP_AFTER]->len < 2);
}

/* Returns how long one @side of @class recorded. The comparison must be of rates. */
double pp_recorded_seconds(const struct pp_comparison *comparison, size_t class, enum pp_side side);

/* Returns the command line that the first run of @side recorded, or NULL. */
static inline const char *pp_side_command(const struct pp_comparison *comparison, enum pp_side side)
{
	return pp_class_at(comparison->sampled[side], 0)->series->header.command;
}

/* Returns the index of the run of @row among the runs of the comparison. */
size_t pp_comparison_run(const struct pp_comparison *comparison, enum pp_side side,
			 const struct pp_row *row);
