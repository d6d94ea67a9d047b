/* Whether the cost of something differs between two sets of runs. doc/diff.md gives the method. */
#pragma once

#include <math.h>

#include "libop/base.h"

#define PP_ERROR_RATE 0.05

/* One side of a comparison. */
struct pp_runs {
	const double *costs; /* The cost in each run. */
	size_t count;
	double sample_weight; /* The cost that one sample stands for, or 0 if costs are exact. */
	/* If not NULL, what is compared is the sum of the costs divided by the sum of these. */
	const double *sizes;
	/* If the cost is a share of a total that has no sampling error, that total. Otherwise 0. */
	double whole;
	double shared;	    /* The part of the cost whose very samples the other side has too. */
	bool is_untestable; /* Nothing tells how large its error is. */
};

/* A t-test. It is not made if its share is 0. */
struct pp_test {
	double error, freedom; /* The standard error of the change, and its degrees of freedom. */
	double share;	       /* The part of the error rate that it may use. */
};

struct pp_estimate {
	double before, after; /* The mean cost of a run. */
	double margin;	 /* 95 times in 100, the true change is this close to after - before. */
	double chance;	 /* The p-value: how likely so large a difference is without a change. */
	double variance; /* The variance of the difference between one run of each side. */
	struct pp_test sampling, unpaired, paired;
};

/* @are_paired says that the runs were made in turns. It has no effect if their counts differ. */
struct pp_estimate pp_estimate_change(struct pp_runs before, struct pp_runs after, bool are_paired);

/* Whether a test was made. If not, the margin is infinite and no change is significant. */
static inline bool pp_is_tested(const struct pp_estimate *estimate)
{
	return isfinite(estimate->margin);
}

/* Returns how likely a difference so far from @change is, if the true change is @change. */
double pp_chance_if(const struct pp_estimate *estimate, double change);

static inline double pp_difference(const struct pp_estimate *estimate)
{
	return estimate->after - estimate->before;
}

/*
 * Returns the runs on each side that would either show the change of @estimate at the error rate
 * @level, or show it to be under @tolerance. Returns 0 if a thousand would not.
 */
size_t pp_runs_to_settle(const struct pp_estimate *estimate, double level, double tolerance);

/* Returns the chance that Student's t with @freedom degrees is further from 0 than @t. */
double pp_t_tails(double t, double freedom);

/* Returns the t for which pp_t_tails() gives @chance. */
double pp_t_limit(double chance, double freedom);
