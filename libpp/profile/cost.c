#include "libpp/profile/cost.h"

#include <math.h>

static uint64_t mean_of(struct pp_cost cost)
{
	if (!cost.count)
		return 0;
	if (g_str_equal(cost.measure->unit, OP_UNIT_MILLIONTHS))
		return (uint64_t)MIN((double)cost.sum * OP_MILLIONTHS / (double)cost.count + 0.5,
				     0x1p63);
	return (cost.sum + cost.count / 2) / cost.count;
}

struct pp_cost pp_cost_of(const struct op_measure *measure, const uint64_t *values)
{
	struct pp_cost cost = { .measure = measure };

	for (uint32_t columns = measure->columns; columns; columns &= columns - 1)
		cost.weight += values[__builtin_ctz(columns)];
	for (uint32_t columns = measure->falls; columns; columns &= columns - 1)
		cost.weight -= values[__builtin_ctz(columns)];
	if (op_is_level(measure))
		return cost;
	if (measure->join == OP_JOIN_MEAN) {
		cost.count = values[measure->divisor];
		cost.sum = cost.weight;
		cost.weight = mean_of(cost);
	} else if (measure->counts_calls) {
		cost.count = values[OP_SAMPLES_COLUMN];
	} else if (measure->has_stored_count) {
		cost.count = cost.weight ? values[OP_SAMPLES_COLUMN] : 0;
	} else if (cost.weight) {
		cost.count = MAX(values[OP_SAMPLES_COLUMN], 1);
		/* A least is stored plus 1, so that 0 can stand for none. */
		if (measure->join == OP_JOIN_LEAST)
			cost.weight--;
	}
	return cost;
}

static bool is_more_extreme(struct pp_cost part, struct pp_cost whole)
{
	return part.measure->join == OP_JOIN_LEAST ? part.weight < whole.weight
						   : part.weight > whole.weight;
}

void pp_cost_join(struct pp_cost *whole, struct pp_cost part)
{
	bool is_first = !whole->count;

	if (!part.count && !part.sum)
		return;
	whole->measure = part.measure;
	whole->count += part.count;
	whole->sum += part.sum;
	if (part.measure->join == OP_JOIN_MEAN)
		whole->weight = mean_of(*whole);
	else if (is_first || is_more_extreme(part, *whole))
		whole->weight = part.weight;
}

static uint64_t fraction_of(const struct pp_cost *cost)
{
	return (uint64_t)cost->adjustment % PP_WHOLE_SAMPLE;
}

static int compare_fractions(const void *a, const void *b)
{
	return OP_COMPARE(fraction_of(*(struct pp_cost *const *)b),
			  fraction_of(*(struct pp_cost *const *)a));
}

/* This is the method of the largest remainder. A heavier part never gets the smaller number. */
static void round_class(const GPtrArray *parts, const struct pp_cost *wholes, size_t class)
{
	g_autoptr(GPtrArray) uneven = g_ptr_array_new();
	struct pp_cost sum = { 0 };
	double floors = 0;

	OP_EACH(struct pp_cost, costs, parts) {
		struct pp_cost *cost = &costs[class];

		if (cost->measure)
			return;
		pp_cost_add(&sum, *cost);
		floors += floor(pp_cost_exact_samples(*cost));
		if (fraction_of(cost))
			g_ptr_array_add(uneven, cost);
	}

	double left = (double)pp_cost_samples(wholes ? wholes[class] : sum) - floors;

	g_ptr_array_sort(uneven, compare_fractions);
	for (guint i = 0; i < uneven->len; i++) {
		struct pp_cost *cost = uneven->pdata[i];

		cost->sum += (i < left ? PP_WHOLE_SAMPLE : 0) - fraction_of(cost);
	}
}

void pp_round_parts(const GPtrArray *parts, const struct pp_cost *wholes, size_t classes)
{
	for (size_t i = 0; i < classes; i++)
		round_class(parts, wholes, i);
}
