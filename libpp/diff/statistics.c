/*
 * A measured cost differs between runs for two reasons: samples fall at random, and the runs
 * themselves vary. Each reason has its test, and the less sure result counts.
 *
 *  - Sampling error is taken as Poisson: n samples have the variance n. It is known even from one
 *    run a side. Where the total was measured, samples only divide it, and a part with the share s
 *    has the binomial variance n * (1 - s). The total itself then has none. Nor have samples that
 *    are on both sides.
 *  - With repeats, Welch's t-test uses the variation that the runs really show. If they were made
 *    in turns, a paired t-test runs beside it. Pairs cancel a drift of the machine but have half
 *    the degrees of freedom, so each test gets half the error rate and the surer one counts.
 *
 * Runs may have sizes, as slices of time have lengths. The estimate is then the ratio R of the
 * sums. A run with the cost c and the size d enters the tests as R + (c - R * d) / (the mean size).
 * These values have the mean R and the variance of a ratio estimator, so a short slice has little
 * say.
 *
 * A result is therefore never surer than sampling allows, even if a few runs agree by luck.
 * Imported weights may not tell their samples. Then only the t-test is left, and without repeats
 * there is no test at all.
 *
 * For example, one run a side has 400 and 480 samples of 1 ms. The change of 80 ms has a standard
 * error of sqrt(400 + 480) = 29.7 ms. Its margin is 1.96 times that, 58 ms, and its chance is 0.7%.
 */

#include "libpp/diff/statistics.h"

#include <math.h>

#define NORMAL_FREEDOM 1e5 /* With this many degrees of freedom, t is as good as normal. */
#define MOST_RUNS 1000
#define TINY 1e-300

static double away_from_zero(double value)
{
	return fabs(value) < TINY ? TINY : value;
}

/* The regularised incomplete beta function, by its continued fraction and Lentz's method. */
static double incomplete_beta(double a, double b, double x)
{
	if (x <= 0 || x >= 1)
		return x >= 1;
	if (x > (a + 1) / (a + b + 2))
		return 1 - incomplete_beta(b, a, 1 - x);

	double upper = 1, lower = 1 / away_from_zero(1 - (a + b) * x / (a + 1)), fraction = lower;

	for (int step = 2; step < 1000; step++) {
		double m = floor(step / 2.0), sum = a + 2 * m;
		double term;

		if (step % 2)
			term = -(a + m) * (a + b + m) * x / (sum * (sum + 1));
		else
			term = m * (b - m) * x / ((sum - 1) * sum);
		lower = 1 / away_from_zero(1 + term * lower);
		upper = away_from_zero(1 + term / upper);
		fraction *= upper * lower;
		if (fabs(upper * lower - 1) < 1e-12)
			break;
	}
	return exp(lgamma(a + b) - lgamma(a) - lgamma(b) + a * log(x) + b * log1p(-x)) * fraction /
	       a;
}

double pp_t_tails(double t, double freedom)
{
	if (freedom >= NORMAL_FREEDOM)
		return erfc(fabs(t) / M_SQRT2);
	return incomplete_beta(freedom / 2, 0.5, freedom / (freedom + t * t));
}

double pp_t_limit(double chance, double freedom)
{
	double low = 0, high = 2;

	while (pp_t_tails(high, freedom) > chance && high < 1e12)
		high *= 2;
	while (high - low > 1e-5 * high) {
		double middle = (low + high) / 2;

		if (pp_t_tails(middle, freedom) > chance)
			low = middle;
		else
			high = middle;
	}
	return high;
}

static double mean_of(const double *values, size_t count)
{
	double sum = 0;

	for (size_t i = 0; i < count; i++)
		sum += values[i];
	return count ? sum / (double)count : 0;
}

struct summary {
	struct pp_runs runs;
	double count; /* The number of runs, or 1 if there are none. */
	double size;  /* The mean size of a run. */
	double mean, variance;
	double grain;	/* What one sample adds to the mean. */
	double sampled; /* This times the grain is the variance that sampling gives the mean. */
};

static double deviation_of(const struct summary *summary, size_t run)
{
	double size = summary->runs.sizes ? summary->runs.sizes[run] : 1;

	return (summary->runs.costs[run] - summary->mean * size) / summary->size;
}

/* The variance of the runs of @summary, or of their excess over those of @minus if not NULL. */
static double variance_of(const struct summary *summary, const struct summary *minus)
{
	double sum = 0;

	for (size_t i = 0; i < summary->runs.count; i++)
		sum += pow(deviation_of(summary, i) - (minus ? deviation_of(minus, i) : 0), 2);
	return summary->count > 1 ? sum / (summary->count - 1) : 0;
}

static struct summary summarise(struct pp_runs runs)
{
	struct summary summary = {
		.runs = runs,
		.count = (double)MAX(runs.count, 1),
		.size = runs.sizes ? mean_of(runs.sizes, runs.count) : 1,
	};

	if (summary.size <= 0)
		summary.size = 1;
	summary.mean = mean_of(runs.costs, runs.count) / summary.size;
	summary.variance = variance_of(&summary, NULL);
	summary.grain = runs.sample_weight / summary.size / summary.count;
	summary.sampled = MAX(summary.mean - runs.shared, 0);
	if (runs.whole > 0)
		summary.sampled *= MAX(1 - summary.mean / runs.whole, 0);
	return summary;
}

/*
 * A side that saw few samples because its rate is low would seem surer than it is. So the variance
 * is also worked out with each side's cost at the other's rate, and the larger one counts.
 */
static struct pp_test test_sampling(const struct summary *before, const struct summary *after)
{
	double own = before->sampled * before->grain + after->sampled * after->grain;
	double crossed = before->sampled * after->grain + after->sampled * before->grain;
	struct pp_test test = { .error = sqrt(MAX(own, crossed)),
				.freedom = NORMAL_FREEDOM,
				.share = 1 };

	/* Neither side has a sample of its own. A cost of three is missed one time in twenty. */
	if (before->mean <= before->runs.shared && after->mean <= after->runs.shared)
		test.error = -log(PP_ERROR_RATE) * MAX(before->grain, after->grain) /
			     pp_t_limit(PP_ERROR_RATE, NORMAL_FREEDOM);
	return test;
}

static struct pp_test test_welch(const struct summary *before, const struct summary *after,
				 double share)
{
	/* A side with one run has the variance 0 here, and is taken to vary as the other does. */
	if (before->count < 2 || after->count < 2)
		return (struct pp_test){
			.error = sqrt((before->variance + after->variance) *
				      (1 / before->count + 1 / after->count)),
			.freedom = before->count + after->count - 2,
			.share = share,
		};

	double earlier = before->variance / before->count, later = after->variance / after->count;
	double sum = earlier + later;

	return (struct pp_test){
		.error = sqrt(sum),
		.freedom = sum * sum /
			   away_from_zero(earlier * earlier / (before->count - 1) +
					  later * later / (after->count - 1)),
		.share = share,
	};
}

static double margin_of(struct pp_test test)
{
	return test.error > 0 ? pp_t_limit(PP_ERROR_RATE * test.share, test.freedom) * test.error
			      : 0;
}

static double chance_of(struct pp_test test, double distance)
{
	if (test.error <= 0)
		return distance == 0;
	return MIN(pp_t_tails(distance / test.error, test.freedom) / test.share, 1);
}

double pp_chance_if(const struct pp_estimate *estimate, double change)
{
	double distance = pp_difference(estimate) - change;
	double variation =
		estimate->unpaired.share > 0 ? chance_of(estimate->unpaired, distance) : 0;

	if (estimate->paired.share > 0)
		variation = MIN(variation, chance_of(estimate->paired, distance));
	return MAX(chance_of(estimate->sampling, distance), variation);
}

struct pp_estimate pp_estimate_change(struct pp_runs before, struct pp_runs after, bool are_paired)
{
	struct summary earlier = summarise(before), later = summarise(after);
	double sampling_variance = earlier.sampled * earlier.grain * earlier.count +
				   later.sampled * later.grain * later.count;
	struct pp_estimate estimate = {
		.before = earlier.mean,
		.after = later.mean,
		.variance = MAX(earlier.variance + later.variance, sampling_variance),
		.sampling = test_sampling(&earlier, &later),
	};
	double margin = 0;

	if (before.is_untestable || after.is_untestable) {
		estimate.sampling.error = estimate.variance = estimate.margin = INFINITY;
		estimate.chance = 1;
		return estimate;
	}
	if (are_paired && before.count == after.count && after.count > 1) {
		estimate.unpaired = test_welch(&earlier, &later, 0.5);
		estimate.paired = (struct pp_test){
			.error = sqrt(variance_of(&later, &earlier) / later.count),
			.freedom = later.count - 1,
			.share = 0.5,
		};
		margin = MIN(margin_of(estimate.unpaired), margin_of(estimate.paired));
	} else if (before.count > 1 || after.count > 1) {
		estimate.unpaired = test_welch(&earlier, &later, 1);
		margin = margin_of(estimate.unpaired);
	}
	estimate.margin = MAX(margin, margin_of(estimate.sampling));
	estimate.chance = pp_chance_if(&estimate, 0);
	return estimate;
}

size_t pp_runs_to_settle(const struct pp_estimate *estimate, double level, double tolerance)
{
	double change = fabs(estimate->after - estimate->before);
	/* Either the distance to zero or the distance to the tolerance must become significant. */
	double distance = MAX(change, tolerance - change);

	for (size_t runs = 2; runs <= MOST_RUNS; runs++) {
		double error = sqrt(estimate->variance / (double)runs);

		if (pp_t_tails(distance / error, 2 * (double)runs - 2) < level)
			return runs;
	}
	return 0;
}
