/* What a row, a function or a whole profile costs. */
#pragma once

#include "libop/base.h"

/* Reports show @count, and rank and divide by @weight, since periods vary. */
struct pp_cost {
	uint64_t count, weight;
};

static inline void pp_cost_add(struct pp_cost *sum, struct pp_cost cost)
{
	sum->count += cost.count;
	sum->weight += cost.weight;
}

static inline double pp_cost_percent(struct pp_cost part, struct pp_cost whole)
{
	return op_percent(part.weight, whole.weight);
}

/* Whether @costs reaches @percent of @totals in any of @classes. */
static inline bool pp_costs_reach(const struct pp_cost *costs, const struct pp_cost *totals,
				  size_t classes, double percent)
{
	for (size_t i = 0; i < classes; i++) {
		if (pp_cost_percent(costs[i], totals[i]) >= percent)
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
	}
	return 0;
}
