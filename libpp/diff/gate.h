/* What a diff comes to: whether it passes the gate, and how far the reader can trust that. */
#pragma once

#include "libpp/diff/decision.h"
#include "libpp/diff/totals.h"

#define PP_NO_GATE (-1.0)

/* What a gate can judge. */
enum pp_gate_part {
	PP_GATE_CPU,
	PP_GATE_ELAPSED,
	PP_GATE_MEMORY,
	PP_GATE_FUNCTIONS,
	PP_GATE_PARTS
};

/* The names of the parts, in the order of their enum. The last is NULL. */
extern const char *const pp_gate_part_names[];

struct pp_gate_options {
	double limit;	/* In percent, or PP_NO_GATE. */
	unsigned parts; /* A bit for each enum pp_gate_part, or 0 for those that suit the sides. */
	unsigned look;	/* PP_LAST_LOOK, unless more runs can follow. */
};

/* One thing that the gate judged. */
struct pp_finding {
	const struct diff_symbol *symbol; /* A function or the total of a class, or else NULL. */
	const struct pp_total *total;	  /* A measured total, or else NULL. */
	size_t class;
	const struct pp_change *change; /* NULL if there is no finding. */
};

enum pp_outcome {
	PP_PASSED,
	PP_UNDECIDED,  /* Nothing failed, but something may be over the limit. */
	PP_CONFOUNDED, /* Something is over the limit, but the program need not be the cause. */
	PP_FAILED,
};

struct pp_gate {
	double limit;
	unsigned parts; /* Those that were judged. */
	enum pp_outcome outcome;
	/* Both have struct pp_finding, by class: functions in order of change, and then totals. */
	GArray *failures;
	GArray *confounded;
	const char *disturbance;  /* What is known to have been amiss with the machine, or NULL. */
	bool has_unknown_scripts; /* Those could explain some of @confounded. */

	/* These remarks are made even without a limit. */
	bool is_sure;		     /* An early look needs no more runs. */
	bool has_single_runs;	     /* Nothing is known about how the runs vary. */
	bool is_untestable;	     /* Nothing at all is known about the noise in some class. */
	bool moved_together;	     /* The machine, and not the program, may have changed. */
	struct pp_finding unsettled; /* What the data cannot decide. */
	size_t runs_needed; /* The runs a side that would decide it, or 0 if over a thousand. */
};

static inline bool pp_gate_has_limit(const struct pp_gate *gate)
{
	return gate->limit >= 0;
}

static inline bool pp_gate_judges(const struct pp_gate *gate, enum pp_gate_part part)
{
	return gate->parts & 1U << part;
}

/* The change that the gate judges, in percent. It is infinite for something new. */
static inline double pp_finding_percent(const struct pp_finding *finding)
{
	return 100 * pp_difference(&finding->change->net) / finding->change->base;
}

/* Fails if a side lacks a part that is to be judged, or so much cost that a verdict could be wrong.
 */
bool pp_check_gate_preconditions(const struct pp_comparison *comparison,
				 const struct pp_totals *totals,
				 const struct pp_gate_options *options, GError **error);

/*
 * The view of @diff must be PP_DIFF_SELF or PP_DIFF_INCLUSIVE. The result points into @diff and
 * @totals. Without a limit, @totals may be NULL.
 */
struct pp_gate pp_evaluate_gate(const struct pp_diff *diff, const struct pp_totals *totals,
				const struct pp_gate_options *options);
void pp_gate_clear(struct pp_gate *gate);
