/*
 * What a row, a function or a whole selection costs. Most costs are sums. A measure can instead be
 * a least, a greatest or a mean, and pp_cost_add() then joins costs by its rule. Under every rule
 * the order and the grouping of the parts do not matter, so a view may sum rows in stages.
 *
 * In rows that are divided by time, the cost of a level is its change. Such a weight wraps around
 * if the level fell, so that the changes up to a time still add up to the level then.
 */
#pragma once

#include "libpp/select/measure.h"

#define PP_WHOLE_SAMPLE (1 << 20)

/* All zeros is no cost. */
struct pp_cost {
	uint64_t count;	 /* The samples taken. For a mean, the number that @sum is divided by. */
	uint64_t weight; /* What they stand for. Periods vary, so reports rank by this. */
	const struct op_measure *measure; /* NULL for the samples of an event. */
	union {
		uint64_t sum; /* For a mean, the sum of its figures. */
		/*
		 * For a sum, what turns @count into samples of equal weight, in parts of
		 * PP_WHOLE_SAMPLE. It is 0 unless periods vary.
		 */
		int64_t adjustment;
	};
};

/* The cost of a stored row under @measure, which is not NULL. It is zero if the row has none. */
struct pp_cost pp_cost_of(const struct op_measure *measure, const uint64_t *values);

/* Returns the level that changes have added up to. It is below 0 only if a rise has been lost. */
static inline uint64_t pp_level(uint64_t sum)
{
	return (int64_t)sum > 0 ? sum : 0;
}

static inline bool pp_cost_is_zero(struct pp_cost cost)
{
	return !cost.count && !cost.weight && !cost.sum;
}

static inline bool pp_cost_adds_up(struct pp_cost cost)
{
	return !cost.measure || cost.measure->join == OP_JOIN_SUM;
}

/* Adds @part to @whole, for a measure that is a least, a greatest or a mean. */
void pp_cost_join(struct pp_cost *whole, struct pp_cost part);

static inline void pp_cost_add(struct pp_cost *sum, struct pp_cost cost)
{
	if (!pp_cost_adds_up(cost)) {
		pp_cost_join(sum, cost);
		return;
	}
	sum->count += cost.count;
	sum->weight += cost.weight;
	sum->sum += cost.sum; /* This adds the adjustments, and may wrap around. */
	if (cost.measure)
		sum->measure = cost.measure;
}

/* The samples of @cost, scaled to equal weight. They add up, but need not be a whole number. */
static inline double pp_cost_exact_samples(struct pp_cost cost)
{
	return (double)cost.count +
	       (pp_cost_adds_up(cost) ? (double)cost.adjustment / PP_WHOLE_SAMPLE : 0);
}

/* The nearest whole number to pp_cost_exact_samples(). */
static inline uint64_t pp_cost_samples(struct pp_cost cost)
{
	if (!cost.adjustment)
		return cost.count;
	return (uint64_t)CLAMP(pp_cost_exact_samples(cost) + 0.5, 0, 0x1p63);
}

/* The number that reports show: the samples of an event, or else the measure in its unit. */
static inline uint64_t pp_cost_figure(struct pp_cost cost)
{
	return cost.measure ? cost.weight : pp_cost_samples(cost);
}

/*
 * Rounds the samples of @parts up or down, so that they add up to those of @wholes. Each part and
 * @wholes have a cost for each of @classes, and @wholes is the sum of the parts, or NULL for that.
 */
void pp_round_parts(const GPtrArray *parts, const struct pp_cost *wholes, size_t classes);

static inline double pp_cost_percent(struct pp_cost part, struct pp_cost whole)
{
	return op_percent(part.weight, whole.weight);
}

/* Whether @costs reach @percent of @totals in the first of @classes, or in another that adds up. */
static inline bool pp_costs_reach(const struct pp_cost *costs, const struct pp_cost *totals,
				  size_t classes, double percent)
{
	for (size_t i = 0; i < classes; i++) {
		if ((!i || pp_cost_adds_up(totals[i])) &&
		    pp_cost_percent(costs[i], totals[i]) >= percent)
			return true;
	}
	return false;
}

/* Orders the higher cost first, by the first class that differs. */
static inline int pp_costs_compare(const struct pp_cost *a, const struct pp_cost *b, size_t classes)
{
	for (size_t i = 0; i < classes; i++) {
		if (a[i].weight != b[i].weight)
			return OP_COMPARE(b[i].weight, a[i].weight);
		/* Of equal weights, one may have been rounded up and the other down. */
		if (!a[i].measure && (a[i].adjustment || b[i].adjustment) &&
		    pp_cost_samples(a[i]) != pp_cost_samples(b[i]))
			return OP_COMPARE(pp_cost_samples(b[i]), pp_cost_samples(a[i]));
	}
	return 0;
}
