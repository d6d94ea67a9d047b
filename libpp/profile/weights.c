/*
 * Two things are done to the rows as they leave the loader, so that no view need know how its event
 * was sampled.
 *
 * Cycles become CPU time. The recorder has stored the time of most, from the speed of their CPU at
 * that moment. The others get the rate that the account measured, which is the mean over the files
 * that were read. Rows that retain their run get the mean of that run instead, because a comparison
 * holds each run against its own CPU time. If the event took turns on a counter, the cycles that
 * were seen stand for all of the time. Those of the idle task are no CPU time, so its rows are left
 * out, just as a clock takes no samples there.
 *
 * Samples with varying periods are scaled to samples of equal weight: a row shows its weight over
 * that of a typical sample. The figure then agrees with the percentage, and the tiny first periods
 * add nothing to it. The row keeps the number that was taken, and holds the difference beside it.
 *
 * For example, 3e9 cycles were counted in 1 s, and a typical sample has 3e6 of them. A row with 106
 * samples and 3e8 cycles weighs 100 ms, and shows 100 samples.
 */
#include "libpp/profile/weights.h"

#include <math.h>

/* Only a damaged file has more. It keeps the fixed-point figures of the rows from overflowing. */
#define LARGEST_ADJUSTMENT 0x1p32

static uint64_t to_whole(double number)
{
	return (uint64_t)MIN(number + 0.5, 0x1p63);
}

static bool has_samples_of_cycles(const struct pp_series *series)
{
	return !series->measure && op_counts_cycles(&series->header);
}

/* Whoever records a clock beside cycles wants the cycles, and not the same CPU time twice. */
static bool is_beside_a_clock(const struct pp_profile *profile, const struct pp_series *series)
{
	OP_EACH(struct pp_series, other, profile->series) {
		if (pp_is_clock(other) && !op_counts_cycles(&other->header) &&
		    other->header.start_time == series->header.start_time)
			return true;
	}
	return false;
}

/* Series of cycles may be merged or compared, so either all of them become time or none does. */
static bool can_convert(const struct pp_profile *profile)
{
	OP_EACH(struct pp_series, series, profile->series) {
		if (has_samples_of_cycles(series) && series->rows_read &&
		    (op_account_cycle_ns(&series->account) <= 0 ||
		     is_beside_a_clock(profile, series)))
			return false;
	}
	return !profile->request.keeps_cycles;
}

static void calibrate_runs(struct pp_series *series)
{
	for (guint i = 0; i < series->log.runs->len; i++) {
		struct pp_logged_run *run =
			&g_array_index(series->log.runs, struct pp_logged_run, i);
		struct op_account account = series->account;

		memcpy(account.counters, run->counters, sizeof(account.counters));
		run->cycle_ns = op_account_cycle_ns(&account);
	}
}

static bool is_sole_clock(const struct pp_profile *profile, const struct pp_series *series)
{
	OP_EACH(struct pp_series, other, profile->series) {
		if (pp_is_clock(other) && !g_str_equal(other->header.event, series->header.event))
			return false;
	}
	return pp_is_clock(series);
}

void pp_calibrate_series(struct pp_profile *profile)
{
	bool converts = can_convert(profile);

	OP_EACH(struct pp_series, series, profile->series) {
		series->cycle_ns = converts && has_samples_of_cycles(series)
					   ? op_account_cycle_ns(&series->account)
					   : 0;
		if (series->cycle_ns > 0)
			calibrate_runs(series);
	}
	OP_EACH(struct pp_series, series, profile->series)
		series->is_sole_clock = is_sole_clock(profile, series);
}

static double cycle_ns_of(const struct pp_profile *profile, const struct pp_row *row)
{
	const struct pp_series *series = profile->series->pdata[row->series_index];
	uint32_t id =
		op_pairs_find(&series->runs, op_context_at(profile->tables, row->context)->run, 0);
	double own =
		id ? g_array_index(series->log.runs, struct pp_logged_run, id - 1).cycle_ns : 0;

	return own > 0 ? own : series->cycle_ns;
}

/* What a typical sample of @series weighs in the unit of its rows, or 0 if that is not known. */
static double typical_weight(const struct pp_series *series)
{
	const struct op_account *account = &series->account;
	double stored = op_account_sample_weight(account);

	if (series->cycle_ns <= 0)
		return stored;
	return account->timed.ns ? account->squared_times / (double)account->timed.ns
				 : stored * series->cycle_ns;
}

static double time_of(const struct pp_row *row, double cycle_ns)
{
	return op_time_of_cycles(row->cost.weight, row->timed, cycle_ns);
}

/* How many samples of equal weight @row comes to, in a class of the series @shown. */
static double equal_samples(const struct pp_series *series, const struct pp_series *shown,
			    const struct pp_row *row)
{
	bool is_timed = series->cycle_ns > 0 && shown->cycle_ns > 0 && shown->account.timed.ns;
	double typical =
		is_timed ? typical_weight(shown) : op_account_sample_weight(&shown->account);

	if (typical <= 0)
		return (double)row->cost.count;
	return (is_timed ? time_of(row, series->cycle_ns) : (double)row->cost.weight) / typical;
}

bool pp_is_idle_row(const struct pp_profile *profile, const struct pp_row *row)
{
	const struct pp_series *series = profile->series->pdata[row->series_index];

	/* A recorder that could not tell the idle task from others has counted nothing for it. */
	if (series->cycle_ns <= 0 || !series->account.counters[OP_COUNT_IDLE_WEIGHT])
		return false;
	return pp_is_idle_context(op_context_at(profile->tables, row->context));
}

bool pp_is_idle_context(const struct op_context *context)
{
	/* Any program can take the name. */
	return !context->pid && !g_strcmp0(context->thread_name, PP_IDLE_TASK) &&
	       !g_strcmp0(context->application, OP_KERNEL_PATH);
}

void pp_weigh_row(const struct pp_profile *profile, const struct pp_series *shown,
		  struct pp_row *row)
{
	const struct pp_series *series = profile->series->pdata[row->series_index];
	struct pp_cost *cost = &row->cost;

	if (op_has_varying_period(&series->header) && cost->count)
		cost->adjustment =
			llround(CLAMP(equal_samples(series, shown, row) - (double)cost->count,
				      -LARGEST_ADJUSTMENT, LARGEST_ADJUSTMENT) *
				PP_WHOLE_SAMPLE);
	if (series->cycle_ns <= 0)
		return;

	double time = time_of(row, cycle_ns_of(profile, row));

	/* Samples of one period must still weigh the same. */
	cost->weight = series->header.period && cost->count
			       ? cost->count * to_whole(time / (double)cost->count)
			       : to_whole(time);
}

uint64_t pp_weight_period(const struct pp_series *series)
{
	return series->cycle_ns > 0 ? to_whole(typical_weight(series)) : pp_event_count(series);
}

uint64_t pp_event_count(const struct pp_series *series)
{
	return op_has_varying_period(&series->header)
		       ? to_whole(op_account_sample_weight(&series->account))
		       : series->header.period;
}
