/*
 * The gate judges totals, and each function with at least 1% of either side's total. Each is over
 * the limit, within it, or open (decision.c). One that is over fails the gate, and the gate passes
 * only if all are within.
 *
 * With a limit of 5% and a total of 1000 ms:
 *
 *     100 ms to 110 ms, significant       over
 *     100 ms to 104 ms, +-10 ms           within
 *     100 ms to 104 ms, +-40 ms           open
 *     4 ms to 8 ms, significant           not judged, as it is under 1% of the total
 *
 * No number of runs that anybody would wait for shows a small function to be within 5% of its own
 * cost. So a function is also within if it grew by less than half the limit of the total, here 25
 * ms. A row such as [not sampled] is a mixture, which the recorder's own troubles add to. Its limit
 * is that of the total.
 *
 * A function is judged by its net change (moves.c). Unless the sides took turns, a time that is
 * over fails only if the machine's speed cannot explain it (machine.c). Nor does a script's
 * function fail for cost that it may have had before, as a part of [unknown Python function].
 *
 * Cost that was not recorded would read as cost that was saved. So there is no verdict at all on a
 * side with a partial run, or with more lost samples than the limit can bear.
 *
 * The remarks that are made without a limit are on the first class alone.
 */

#include "libpp/diff/gate.h"

#include <math.h>

#include "libpp/diff/machine.h"
#include "libpp/profile/scripts.h"

#define GATED_SHARE 0.01
#define TOLERATED_SHARE 0.5 /* Of the total's limit, for a function. */
#define HARMLESS_LOSS_PERCENT 1.0
#define USUAL_TOLERANCE_PERCENT 5.0

#define TELLING_SAMPLES 50 /* With fewer, a function's percentage of change means little. */
#define LIKE_FACTOR 2.0	   /* Two percentages within this factor are alike. */
#define MOSTLY 0.8

const char *const pp_gate_part_names[] = { "cpu", "elapsed", "memory", "functions", NULL };

static const enum pp_total_id total_of_part[] = {
	[PP_GATE_CPU] = PP_TOTAL_CPU,
	[PP_GATE_ELAPSED] = PP_TOTAL_ELAPSED,
	[PP_GATE_MEMORY] = PP_TOTAL_MEMORY,
};

static bool check_whole_runs(const struct pp_profile *profile, GError **error)
{
	OP_EACH(struct pp_series, series, profile->series) {
		if (series->account.counters[OP_COUNT_BROKEN_REPEATS])
			return op_fail(error, OP_ERROR_USAGE,
				       "%s has a run that did not finish; record it again",
				       profile->selection->title);
		if (series->account.counters[OP_COUNT_RESTARTS] &&
		    op_target_is_launched(series->header.target))
			return op_fail(
				error, OP_ERROR_USAGE,
				"%s has a run that was recorded only in part; record it again",
				profile->selection->title);
		if (series->account.counters[OP_COUNT_CUT_FILES] &&
		    op_target_is_launched(series->header.target))
			return op_fail(error, OP_ERROR_USAGE,
				       "%s was archived with a time: that cuts through its runs; "
				       "archive them whole",
				       profile->selection->title);
	}

	const struct pp_series *first = profile->series->pdata[0];

	/* The runs of a daemon are no units of work, so a window may cut through them. */
	if (pp_profile_cuts_runs(profile) && op_target_is_launched(first->header.target))
		return op_fail(error, OP_ERROR_USAGE,
			       "time: cuts through the runs of %s; to compare a part of each "
			       "run, use --focus or range:",
			       profile->selection->title);
	return true;
}

static bool check_losses(const struct pp_profile *profile, double limit, GError **error)
{
	OP_EACH(struct pp_series, series, profile->series) {
		uint64_t lost = op_account_lost(&series->account);
		double percent =
			op_percent(lost, lost + series->account.counters[OP_COUNT_SAMPLES]);

		/* A wall-time profile still has the time of its lost samples, under [lost]. */
		if (!op_kind_of(&series->header)->covers_elapsed_time &&
		    percent > MAX(limit / 2, HARMLESS_LOSS_PERCENT))
			return op_fail(error, OP_ERROR_USAGE,
				       "%.1f%% of the samples of %s were lost, too many for a gate "
				       "of %g%%; record it again",
				       percent, profile->selection->title, limit);
	}
	return true;
}

static const struct pp_series *series_of(const struct pp_comparison *comparison, size_t class)
{
	return pp_compared_class_at(comparison, class)->model->series;
}

static bool has_class(const struct pp_comparison *comparison,
		      bool (*test)(const struct pp_series *series))
{
	for (size_t class = 0; class < comparison->classes->len; class ++) {
		if (test(series_of(comparison, class)))
			return true;
	}
	return false;
}

static bool is_of_wall_time(const struct pp_series *series)
{
	return op_kind_of(&series->header)->covers_elapsed_time;
}

bool pp_check_gate_preconditions(const struct pp_comparison *comparison,
				 const struct pp_totals *totals,
				 const struct pp_gate_options *options, GError **error)
{
	for (enum pp_side side = 0; side < PP_SIDES; side++) {
		if (!check_whole_runs(comparison->profiles[side], error))
			return false;
		if (options->limit >= 0 &&
		    !check_losses(comparison->profiles[side], options->limit, error))
			return false;
	}
	for (enum pp_gate_part part = 0; part < G_N_ELEMENTS(total_of_part); part++) {
		const struct pp_total *total = &totals->items[total_of_part[part]];
		bool is_sampled =
			part == PP_GATE_CPU && has_class(comparison, pp_stands_for_cpu_time);

		if (options->parts & 1U << part && !total->is_known && !is_sampled)
			return op_fail(
				error, OP_ERROR_USAGE, "the gate cannot judge %s: %s", total->name,
				comparison->is_of_commands
					? "not all runs have it stored; record both sides again"
					: "it is known only for whole runs of a launched command");
	}
	return true;
}

/*
 * Whether most of the cost changed by about the percentage that the total did. The costliest such
 * function is left out, since by itself it could have carried the total along.
 */
static bool has_moved_together(const struct pp_diff *diff)
{
	const struct pp_change *total = &diff->total->changes[0];
	double percent = pp_change_percent(total), seen = 0, moved = 0, costliest = 0;

	if (diff->comparison->is_interleaved || total->verdict == PP_UNCHANGED)
		return false;
	/* Inclusive costs would show every caller of one slower function as moved. */
	if (diff->view == PP_DIFF_INCLUSIVE) {
		OP_AUTO(pp_diff) own = pp_diff_new(diff->comparison, PP_DIFF_SELF,
						   &(struct pp_symbols_options){ 0 }, NULL);

		return has_moved_together(own);
	}
	if (fabs(log(1 + percent / 100)) > log(PP_LARGEST_DRIFT))
		return false;
	OP_EACH(struct diff_symbol, symbol, diff->total->children) {
		const struct pp_change *change = &symbol->changes[0];
		double ratio = pp_change_percent(change) / percent;

		if (pp_cost_samples(change->sums[PP_BEFORE]) +
			    pp_cost_samples(change->sums[PP_AFTER]) <
		    TELLING_SAMPLES)
			continue;
		seen += change->estimate.before;
		if (ratio > 1 / LIKE_FACTOR && ratio < LIKE_FACTOR) {
			moved += change->estimate.before;
			costliest = MAX(costliest, change->estimate.before);
		}
	}
	return moved > costliest && moved - costliest >= MOSTLY * (seen - costliest);
}

static bool has_changed_function(const struct pp_diff *diff)
{
	OP_EACH(const struct diff_symbol, symbol, diff->total->children) {
		if (symbol->changes[0].verdict != PP_UNCHANGED)
			return true;
	}
	return false;
}

static void set_unsettled(struct pp_gate *gate, const struct pp_diff *diff,
			  struct pp_finding finding, double tolerance)
{
	size_t made = pp_compared_class_at(diff->comparison, finding.class)->runs[PP_AFTER]->len;
	size_t needed = pp_runs_to_settle(&finding.change->net, finding.change->level, tolerance);

	gate->unsettled = finding;
	gate->runs_needed = needed ? MAX(needed, made + 1) : 0;
}

/* Without a limit, the question is whether anything changed. */
static void remark_on_total(struct pp_gate *gate, const struct pp_diff *diff, unsigned look)
{
	const struct pp_change *total = &diff->total->changes[0];
	double tolerance = USUAL_TOLERANCE_PERCENT / 100 * total->estimate.before;

	gate->is_sure = pp_is_change_known(&total->estimate, total->level, tolerance, look);
	if (total->verdict == PP_UNCHANGED && !has_changed_function(diff) &&
	    fabs(pp_change_amount(total)) + total->estimate.margin > tolerance)
		set_unsettled(gate, diff,
			      (struct pp_finding){ .symbol = diff->total, .change = total },
			      tolerance);
}

struct judge {
	struct pp_gate *gate;
	const struct pp_diff *diff;
	const struct pp_totals *totals;
	unsigned look;
	bool is_narrowed; /* The diff is of a part of what ran, so measured totals say little of it.
			   */
	struct pp_machines machines;
	bool has_own_growth; /* The CPU time of functions grew beyond the machine and the limit. */
};

static double limit_of(const struct judge *judge, double cost)
{
	return judge->gate->limit / 100 * cost;
}

/* Returns whether @finding is over the limit, and remembers the first that is open. */
static bool is_over(const struct judge *judge, struct pp_finding finding, struct pp_bounds bounds)
{
	enum pp_decision decision = pp_decide(&finding.change->net, bounds, judge->look);

	if (decision == PP_OPEN && !judge->gate->unsettled.change)
		set_unsettled(judge->gate, judge->diff, finding, bounds.tolerance);
	return decision == PP_OVER;
}

static struct pp_bounds bounds_of_total(const struct judge *judge, const struct pp_change *change)
{
	double limit = limit_of(judge, change->base);

	return (struct pp_bounds){ .limit = limit, .tolerance = limit, .level = change->level };
}

static bool is_unknown_script(const struct diff_symbol *symbol)
{
	const struct pp_function *function = symbol->entry.function;

	return function && pp_is_unknown_script(function->image, function->linker_name);
}

static struct pp_bounds bounds_of_row(const struct judge *judge, const struct diff_symbol *symbol,
				      size_t class)
{
	struct pp_bounds bounds = bounds_of_total(judge, &symbol->changes[class]);
	double of_total = limit_of(judge, judge->diff->total->changes[class].base);

	if (pp_is_placeholder_row(symbol) || is_unknown_script(symbol))
		bounds.limit = of_total;
	bounds.tolerance = MAX(bounds.limit, TOLERATED_SHARE * of_total);
	return bounds;
}

/* Returns how much of the growth of @change, which exceeds @limit, is the program's own. */
static double own_growth(const struct judge *judge, const struct pp_change *change, size_t class,
			 double limit)
{
	const struct pp_diff *diff = judge->diff;
	const struct pp_series *series = series_of(diff->comparison, class);
	bool is_cpu_time = pp_stands_for_cpu_time(series);
	struct pp_growth growth = {
		.level = change->level,
		.limit = limit,
		.whole_limit = limit_of(judge, diff->total->changes[class].base),
		.includes_waits = !is_cpu_time,
	};

	if (diff->comparison->is_interleaved ||
	    (!is_cpu_time && !g_str_equal(pp_series_unit(series), OP_UNIT_NANOSECONDS)))
		return pp_difference(&change->net);
	for (enum pp_side side = 0; side < PP_SIDES; side++) {
		growth.part[side] = pp_diff_runs(diff, class, side, change->net_runs);
		growth.whole[side] = pp_diff_runs(diff, class, side, diff->comparison->weights);
	}
	return pp_growth_beyond_machine(&judge->machines, &growth);
}

static void add_finding(const struct judge *judge, struct pp_finding finding, bool is_own)
{
	g_array_append_val(is_own ? judge->gate->failures : judge->gate->confounded, finding);
}

static bool is_gated(const struct pp_change *change, const struct pp_change *total)
{
	return MAX(change->estimate.before, change->estimate.after) > 0 &&
	       (change->estimate.before >= GATED_SHARE * total->estimate.before ||
		change->estimate.after >= GATED_SHARE * total->estimate.after);
}

/* Whether @finding could be within @limit if the script functions of all samples were known. */
static bool is_in_doubt(const struct judge *judge, struct pp_finding finding, double limit)
{
	const struct pp_function *function = finding.symbol->entry.function;
	double unknown = 0;

	/* Sides that took turns were equally hard to read, and their runs show how that varies. */
	if (judge->diff->comparison->is_interleaved || !function ||
	    !pp_image_is_script(function->image))
		return false;
	OP_EACH(const struct diff_symbol, symbol, judge->diff->total->children) {
		if (is_unknown_script(symbol))
			unknown += symbol->changes[finding.class].estimate.before;
	}
	return is_unknown_script(finding.symbol) ||
	       pp_difference(&finding.change->net) - unknown <= limit;
}

/* Returns their own growth, which vouches for the total's even if they are not to be judged. */
static double judge_functions(const struct judge *judge, size_t class)
{
	const struct pp_diff *diff = judge->diff;
	bool are_judged = pp_gate_judges(judge->gate, PP_GATE_FUNCTIONS);
	double sum = 0;

	OP_EACH(struct diff_symbol, symbol, diff->total->children) {
		const struct pp_change *change = &symbol->changes[class];
		struct pp_finding finding = { .symbol = symbol, .class = class, .change = change };
		struct pp_bounds bounds = bounds_of_row(judge, symbol, class);

		if (!is_gated(change, &diff->total->changes[class]) ||
		    !(are_judged ? is_over(judge, finding, bounds)
				 : pp_decide(&change->net, bounds, judge->look) == PP_OVER))
			continue;

		double own = own_growth(judge, change, class, bounds.limit);

		/* Inclusive costs overlap. */
		sum = diff->view == PP_DIFF_INCLUSIVE ? MAX(sum, own) : sum + own;
		if (!are_judged)
			continue;

		bool is_doubtful = is_in_doubt(judge, finding, bounds.limit);

		judge->gate->has_unknown_scripts |= is_doubtful;
		add_finding(judge, finding, own > 0 && !is_doubtful);
	}
	return sum;
}

static void judge_class(struct judge *judge, size_t class)
{
	const struct diff_symbol *total = judge->diff->total;
	const struct pp_change *change = &total->changes[class];
	struct pp_finding finding = { .symbol = total, .class = class, .change = change };
	struct pp_bounds bounds = bounds_of_total(judge, change);
	bool is_cpu_time = pp_stands_for_cpu_time(series_of(judge->diff->comparison, class));
	bool has_own_growth = judge_functions(judge, class) > bounds.limit;

	judge->has_own_growth |= has_own_growth && is_cpu_time;
	if (pp_gate_judges(judge->gate, is_cpu_time ? PP_GATE_CPU : PP_GATE_FUNCTIONS) &&
	    is_over(judge, finding, bounds))
		add_finding(judge, finding,
			    has_own_growth || own_growth(judge, change, class, bounds.limit) > 0);
}

/* Whether the total of a class has answered for the CPU time already. */
static bool has_judged_cpu_time(const struct judge *judge)
{
	const struct pp_comparison *comparison = judge->diff->comparison;

	if (judge->is_narrowed)
		return has_class(comparison, pp_stands_for_cpu_time);
	for (size_t class = 0; class < comparison->classes->len; class ++) {
		if (pp_compared_class_at(comparison, class)->is_measured)
			return true;
	}
	return false;
}

static void judge_total(const struct judge *judge, enum pp_gate_part part)
{
	const struct pp_total *total = &judge->totals->items[total_of_part[part]];
	const struct pp_estimate *estimate = &total->change.net;
	struct pp_finding finding = { .total = total, .change = &total->change };
	double drift =
		part == PP_GATE_ELAPSED ? judge->machines.elapsed_drift : judge->machines.drift;

	if (!pp_gate_judges(judge->gate, part) || !total->is_known ||
	    (part == PP_GATE_CPU && has_judged_cpu_time(judge)))
		return;
	if (is_over(judge, finding, bounds_of_total(judge, &total->change)))
		add_finding(judge, finding,
			    total->is_bytes || judge->diff->comparison->is_interleaved ||
				    judge->has_own_growth ||
				    estimate->after > drift * estimate->before);
}

/* A gate on allocations or page faults is not to fail for a time that nobody asked about. */
static unsigned usual_parts(const struct judge *judge)
{
	const struct pp_comparison *comparison = judge->diff->comparison;
	bool has_cpu_time = has_class(comparison, pp_stands_for_cpu_time);
	bool is_whole = comparison->is_of_commands && !judge->is_narrowed;
	bool has_wall_time = is_whole && has_class(comparison, is_of_wall_time);
	unsigned parts = 1U << PP_GATE_FUNCTIONS;

	if (has_cpu_time || has_wall_time)
		parts |= 1U << PP_GATE_CPU;
	if (has_wall_time || (is_whole && has_cpu_time && comparison->is_interleaved))
		parts |= 1U << PP_GATE_ELAPSED;
	return parts;
}

static void judge_all(struct judge *judge, unsigned parts)
{
	struct pp_gate *gate = judge->gate;

	gate->parts = parts ? parts : usual_parts(judge);
	for (size_t class = 0; class < judge->diff->comparison->classes->len; class ++)
		judge_class(judge, class);
	for (enum pp_gate_part part = 0; part < G_N_ELEMENTS(total_of_part); part++)
		judge_total(judge, part);
	if (gate->failures->len)
		gate->outcome = PP_FAILED;
	else if (gate->confounded->len)
		gate->outcome = PP_CONFOUNDED;
	else if (gate->unsettled.change)
		gate->outcome = PP_UNDECIDED;
	if (gate->outcome != PP_UNDECIDED)
		gate->unsettled = (struct pp_finding){ 0 };
	gate->is_sure = gate->outcome != PP_UNDECIDED;
	gate->disturbance = judge->machines.disturbance;
}

struct pp_gate pp_evaluate_gate(const struct pp_diff *diff, const struct pp_totals *totals,
				const struct pp_gate_options *options)
{
	const struct pp_comparison *comparison = diff->comparison;
	struct pp_gate gate = {
		.limit = options->limit,
		.failures = OP_SLOTS_NEW(struct pp_finding),
		.confounded = OP_SLOTS_NEW(struct pp_finding),
		.moved_together = has_moved_together(diff),
	};
	struct judge judge = {
		.gate = &gate,
		.diff = diff,
		.totals = totals,
		.look = options->look,
		.is_narrowed = comparison->is_narrowed || diff->chooses_functions,
		.machines = pp_compare_machines(pp_compared_class_at(comparison, 0)),
	};

	for (size_t i = 0; i < comparison->classes->len; i++) {
		gate.has_single_runs |= !pp_has_repeats(pp_compared_class_at(comparison, i));
		gate.is_untestable |= pp_is_untestable(pp_compared_class_at(comparison, i));
	}
	if (pp_gate_has_limit(&gate))
		judge_all(&judge, options->parts);
	else
		remark_on_total(&gate, diff, options->look);
	return gate;
}

void pp_gate_clear(struct pp_gate *gate)
{
	g_clear_pointer(&gate->failures, g_array_unref);
	g_clear_pointer(&gate->confounded, g_array_unref);
}
