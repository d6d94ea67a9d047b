/*
 * The account compares what was sampled with what ran, which the kernel counts apart from the
 * samples. The difference is shared out among its causes, the gaps. Each cause has an estimate from
 * the stored counters, and takes that much of what is still unexplained, the surest cause first.
 * So the samples and the gaps add up to the total, and no gap is ever negative.
 *
 * For example, with 1.00 s of CPU time, 0.70 s of samples, 0.10 s of lost samples and 0.25 s in a
 * kernel that was not sampled, the gaps are 0.10 s lost and 0.20 s of kernel.
 *
 * An event that is sampled at a frequency starts each CPU with periods such as 1, 1, 11 and 335,
 * which lower the mean. So a typical sample is the one that a random event falls in, and its weight
 * is the sum of the squared weights over the sum of the weights. The total divided by that is the
 * effective sample size: so many equal samples would have the same random error.
 *
 * The recorder stores the time of most cycles with their rows. The others get the mean rate: the
 * CPU time of the code that the event counts, over the cycles that the kernel counted. No nominal
 * clock speed enters into either.
 */
#include "libop/store/account.h"

#include <inttypes.h>
#include <linux/perf_event.h>

#include "libop/store/fields.h"
#include "libop/store/kinds/kinds.h"
#include "libop/text.h"

#define SHORTEST_TICK OP_MILLISECOND
/* No recorder counts so much at once. It keeps the sums of a damaged file from wrapping around. */
#define LONGEST_STRETCH_NS (365 * 86400 * OP_SECOND)

uint64_t op_account_lost(const struct op_account *account)
{
	const uint64_t *counters = account->counters;

	return counters[OP_COUNT_LOST_SAMPLES] + counters[OP_COUNT_DISK_FULL_SAMPLES] +
	       counters[OP_COUNT_LOST_RUNTIME_RECORDS];
}

void op_account_time(struct op_account *account, uint64_t samples, uint64_t cycles,
		     struct op_timed timed)
{
	if (!samples || !timed.cycles)
		return;

	/* In a roll-up, only some of a row's samples may have a time. */
	double timed_samples = (double)samples * (double)timed.cycles / (double)MAX(cycles, 1);

	account->timed.cycles += timed.cycles;
	account->timed.ns += timed.ns;
	account->squared_times += (double)timed.ns * (double)timed.ns / timed_samples;
}

void op_account_add(struct op_account *sum, const struct op_account *part)
{
	for (enum op_counter counter = 0; counter < OP_COUNTERS; counter++)
		sum->counters[counter] += part->counters[counter];
	sum->weights += part->weights;
	sum->squared_weights += part->squared_weights;
	sum->timed.cycles += part->timed.cycles;
	sum->timed.ns += part->timed.ns;
	sum->squared_times += part->squared_times;
}

/*
 * About once a second, a recorder counts the wall time since it last did so. The count is exact,
 * but when it was made is known only to a bucket. So each stretch is joined to the end of the one
 * before, unless the two are further apart than that explains.
 *
 * For example, counts of 1 s in the buckets at 1.0 s, 2.1 s and 9.0 s of a recording stand for the
 * times from 0 to 2 s and from 8.1 to 9.1 s.
 */
uint64_t op_place_wall_time(const struct op_header *header, uint64_t time, uint64_t amount,
			    uint64_t *until)
{
	uint64_t start = op_sub_saturating(time + header->bucket_ns, amount);

	/* A recording may end early in a long bucket. */
	if (MIN(start, time) <= *until + 2 * MIN(header->bucket_ns, OP_SECOND))
		start = *until;
	*until = start + MIN(amount, LONGEST_STRETCH_NS);
	return start;
}

static bool weighs(const struct op_header *header, const char *unit)
{
	int weight = op_header_find_column(header, OP_COLUMN_WEIGHT);

	return weight >= 0 && g_str_equal(header->columns[weight].unit, unit);
}

static bool weighs_time(const struct op_header *header)
{
	return weighs(header, OP_UNIT_NANOSECONDS);
}

/* On a processor with several kinds of core, the upper half of the config names a PMU. */
bool op_counts_cycles(const struct op_header *header)
{
	return header->kind == OP_KIND_SAMPLES && header->perf_type == PERF_TYPE_HARDWARE &&
	       (header->perf_config & PERF_HW_EVENT_MASK) == PERF_COUNT_HW_CPU_CYCLES &&
	       weighs(header, OP_UNIT_EVENTS);
}

bool op_has_varying_period(const struct op_header *header)
{
	return header->kind == OP_KIND_SAMPLES && !header->period &&
	       (weighs_time(header) || weighs(header, OP_UNIT_EVENTS));
}

static uint64_t scale(uint64_t value, double factor)
{
	return (uint64_t)MIN((double)value * factor + 0.5, 0x1p63);
}

/* The share of the time that the event was on a counter. */
static double running_share(const uint64_t *counters)
{
	uint64_t enabled = counters[OP_COUNT_ENABLED_NS], running = counters[OP_COUNT_RUNNING_NS];

	return running < enabled ? (double)running / (double)enabled : 1;
}

double op_account_sample_weight(const struct op_account *account)
{
	uint64_t samples = account->counters[OP_COUNT_SAMPLES];

	if (op_has_varying_period(account->header) && account->weights > 0)
		return account->squared_weights / account->weights;
	return samples ? (double)account->counters[OP_COUNT_WEIGHT] / (double)samples
		       : (double)account->header->period;
}

/* The weight of all samples that were taken, whether or not they were stored. */
static uint64_t weight_taken(const struct op_account *account)
{
	const uint64_t *counters = account->counters;

	return counters[OP_COUNT_WEIGHT] + counters[OP_COUNT_DISK_FULL_WEIGHT] +
	       counters[OP_COUNT_FILTERED_WEIGHT] + counters[OP_COUNT_PAUSED_WEIGHT] +
	       scale(counters[OP_COUNT_LOST_SAMPLES], op_account_sample_weight(account));
}

/* Whether the kernel's count of events is stored. With whole CPUs, it has other programs too. */
static bool has_event_count(const struct op_header *header)
{
	return header->target != OP_TARGET_COMMAND_PER_CPU;
}

/* The CPU time on the cores that have the event. */
static uint64_t countable_time(const struct op_account *account)
{
	return op_sub_saturating(account->counters[OP_COUNT_CPU_NS],
				 account->counters[OP_COUNT_OTHER_CORES_NS]);
}

/* The part of that in code that the event is not opened for, if that is of the scope @part. */
static uint64_t hidden_time(const struct op_account *account, enum op_scope part)
{
	uint64_t cpu = countable_time(account), all = account->counters[OP_COUNT_CPU_NS];
	uint64_t system = account->counters[OP_COUNT_SYSTEM_NS];

	if (cpu < all)
		system = scale(system, (double)cpu / (double)all);
	if (account->header->scope & part)
		return 0;
	return part == OP_SCOPE_KERNEL ? system : op_sub_saturating(cpu, system);
}

static uint64_t visible_time(const struct op_account *account)
{
	return op_sub_saturating(countable_time(account),
				 hidden_time(account, OP_SCOPE_KERNEL) +
					 hidden_time(account, OP_SCOPE_USER));
}

/*
 * The CPU time in which the event could count. A command's usage also has the start of its exec and
 * the end of its exits, which are in the kernel, and programs whose events the kernel took away.
 */
static uint64_t counted_time(const struct op_account *account)
{
	uint64_t cpu = countable_time(account), time = visible_time(account);
	uint64_t enabled = account->counters[OP_COUNT_ENABLED_NS];

	if (enabled && account->header->scope & OP_SCOPE_KERNEL)
		time = op_sub_saturating(time, op_sub_saturating(cpu, enabled));
	else if (enabled)
		time = MIN(time, enabled);
	/* The tick divides user from system time, so code that ran for less can be given none. */
	return MAX(time, MIN(enabled ? MIN(enabled, cpu) : cpu, SHORTEST_TICK));
}

double op_account_cycle_ns(const struct op_account *account)
{
	const struct op_header *header = account->header;
	const uint64_t *counters = account->counters;
	uint64_t taken = weight_taken(account), idle = counters[OP_COUNT_IDLE_WEIGHT];
	double cycles = (double)(has_event_count(header) ? counters[OP_COUNT_EVENTS] : taken);

	if (!op_counts_cycles(header) || header->imported_from || cycles <= 0)
		return 0;
	/* A cgroup has no separate system time, and the time of the root includes idle time. */
	if (header->target == OP_TARGET_CGROUP && (idle || ~header->scope & OP_SCOPE_BOTH))
		return 0;
	/* The idle task runs cycles too, but has no CPU time. */
	if (idle < taken)
		cycles *= (double)(taken - idle) / (double)taken;
	return (double)counted_time(account) / cycles;
}

double op_account_clock_speed(const struct op_account *account)
{
	double time = op_account_cycle_ns(account) * running_share(account->counters);

	return time > 0 ? (double)OP_SECOND / time : 0;
}

/* Nothing was counted beside the samples, so they and their losses are all that is known. */
static struct op_coverage imported_coverage(const struct op_account *account)
{
	struct op_coverage coverage = { .is_time = weighs_time(account->header),
					.sampled = account->counters[OP_COUNT_WEIGHT] };

	if (account->header->kind) {
		const char *unit = account->header->columns[OP_WEIGHT_COLUMN].unit;

		coverage.is_time = g_str_equal(unit, OP_UNIT_NANOSECONDS);
		coverage.is_bytes = g_str_equal(unit, OP_UNIT_BYTES);
	}
	coverage.gaps[OP_GAP_FILTERED] = account->counters[OP_COUNT_FILTERED_WEIGHT];
	coverage.gaps[OP_GAP_LOST] =
		scale(account->counters[OP_COUNT_LOST_SAMPLES], op_account_sample_weight(account));
	coverage.total =
		coverage.sampled + coverage.gaps[OP_GAP_FILTERED] + coverage.gaps[OP_GAP_LOST];
	return coverage;
}

/* Kinds other than samples store every unit that they see, unless told to leave it out. */
static struct op_coverage exact_coverage(const struct op_account *account)
{
	const uint64_t *counters = account->counters;
	bool is_bytes = op_kind_of(account->header)->weighs_allocations;
	struct op_coverage coverage = {
		.is_time = !is_bytes,
		.is_bytes = is_bytes,
		.is_counted = true,
		.has_cpu_time = true,
		.sampled = counters[OP_COUNT_WEIGHT],
		.gaps = { [OP_GAP_FILTERED] = counters[OP_COUNT_FILTERED_WEIGHT],
			  [OP_GAP_PAUSED] = counters[OP_COUNT_PAUSED_WEIGHT],
			  [OP_GAP_DISK_FULL] = counters[OP_COUNT_DISK_FULL_WEIGHT] },
	};

	coverage.total = coverage.sampled + coverage.gaps[OP_GAP_FILTERED] +
			 coverage.gaps[OP_GAP_PAUSED] + coverage.gaps[OP_GAP_DISK_FULL];
	return coverage;
}

/* A filter that left out as much as the @idle time is taken to have left out the idle task. */
static void set_idle_apart(struct op_coverage *coverage, uint64_t *filtered, uint64_t idle)
{
	if (idle <= *filtered) {
		*filtered -= idle;
		return;
	}
	coverage->idle = MIN(idle, coverage->sampled);
	coverage->sampled -= coverage->idle;
}

/*
 * What was left out may have run on slower or faster cores than what was stored. So its @estimates,
 * which are at the mean rate @cycle_ns, are moved to the rate of all cycles that have no time.
 */
static void retime_omissions(const struct op_account *account, double cycle_ns, uint64_t *estimates)
{
	double all = (double)counted_time(account);
	double time = all - (double)account->timed.ns;
	double at_mean = all - (double)account->timed.cycles * cycle_ns;

	at_mean =
		MAX(at_mean, (double)estimates[OP_GAP_FILTERED] + (double)estimates[OP_GAP_PAUSED]);
	if (!account->timed.cycles || time <= 0 || at_mean <= 0)
		return;
	estimates[OP_GAP_FILTERED] = scale(estimates[OP_GAP_FILTERED], time / at_mean);
	estimates[OP_GAP_PAUSED] = scale(estimates[OP_GAP_PAUSED], time / at_mean);
}

/*
 * Returns the system time that has no samples, of the time for which the event had a BPF program.
 * It is 0 if the chance errors of the tick and of the samples could explain it.
 */
static uint64_t hidden_by_bpf(const struct op_account *account, const struct op_coverage *coverage,
			      double per_weight)
{
	uint64_t system_ns = account->counters[OP_COUNT_BPF_SYSTEM_NS];
	uint64_t unsampled = op_sub_saturating(
		system_ns, scale(account->counters[OP_COUNT_BPF_KERNEL_WEIGHT], per_weight));
	double user_share = 1 - op_percent(MIN(system_ns, coverage->total), coverage->total) / 100;
	double variance =
		(double)system_ns * user_share * (double)(OP_LONGEST_TICK + coverage->sample);

	return (double)unsampled * (double)unsampled > 9 * variance ? unsampled : 0;
}

struct op_coverage op_account_coverage(const struct op_account *account)
{
	if (account->header->imported_from)
		return imported_coverage(account);
	if (account->header->kind)
		return exact_coverage(account);

	const struct op_header *header = account->header;
	const uint64_t *counters = account->counters;
	uint64_t estimates[OP_GAPS] = { [OP_GAP_UNEXPLAINED] = UINT64_MAX };
	double running = running_share(counters), cycle_ns = op_account_cycle_ns(account);
	double per_weight = cycle_ns > 0 ? cycle_ns * running : 1;
	struct op_coverage coverage = {
		.is_time = weighs_time(header) || cycle_ns > 0,
		.has_cpu_time = true,
		.sample = scale(1, op_account_sample_weight(account) * per_weight),
	};
	uint64_t sample = coverage.sample, visible;

	coverage.is_counted = coverage.is_time || has_event_count(header);
	if (coverage.is_time) {
		coverage.total = op_account_cpu_ns(account);
		estimates[OP_GAP_OUTAGE] = counters[OP_COUNT_OUTAGE_CPU_NS];
		estimates[OP_GAP_OTHER_CORES] = counters[OP_COUNT_OTHER_CORES_NS];
		estimates[OP_GAP_KERNEL] = hidden_time(account, OP_SCOPE_KERNEL);
		estimates[OP_GAP_USER] = hidden_time(account, OP_SCOPE_USER);
		visible = visible_time(account);
	} else {
		visible = coverage.total = scale(coverage.is_counted ? counters[OP_COUNT_EVENTS]
								     : weight_taken(account),
						 running > 0 ? 1 / running : 1);
	}
	coverage.sampled = scale(counters[OP_COUNT_WEIGHT], per_weight);
	estimates[OP_GAP_FILTERED] = scale(counters[OP_COUNT_FILTERED_WEIGHT], per_weight);
	estimates[OP_GAP_PAUSED] = scale(counters[OP_COUNT_PAUSED_WEIGHT], per_weight);
	if (cycle_ns > 0) {
		coverage.sampled = scale(1, running * op_time_of_cycles(counters[OP_COUNT_WEIGHT],
									account->timed, cycle_ns));
		set_idle_apart(&coverage, &estimates[OP_GAP_FILTERED],
			       scale(counters[OP_COUNT_IDLE_WEIGHT], per_weight));
		retime_omissions(account, cycle_ns, estimates);
	}
	estimates[OP_GAP_LOST] = counters[OP_COUNT_LOST_SAMPLES] * sample;
	/* Files of version 0.1.0 lack the weight. */
	estimates[OP_GAP_DISK_FULL] =
		counters[OP_COUNT_DISK_FULL_WEIGHT]
			? scale(counters[OP_COUNT_DISK_FULL_WEIGHT], per_weight)
			: counters[OP_COUNT_DISK_FULL_SAMPLES] * sample;
	estimates[OP_GAP_SKIPPED] = counters[OP_COUNT_SKIPPED_SAMPLES] * sample;
	estimates[OP_GAP_BPF] =
		coverage.is_time ? hidden_by_bpf(account, &coverage, per_weight) : 0;
	estimates[OP_GAP_MULTIPLEXED] = scale(visible, 1 - running);
	if (coverage.is_time)
		estimates[OP_GAP_THROTTLED] = counters[OP_COUNT_THROTTLED_NS];
	else if (counters[OP_COUNT_THROTTLES])
		estimates[OP_GAP_THROTTLED] = UINT64_MAX;
	/*
	 * A thread leaves part of a period unsampled on each CPU that it used, which comes to about
	 * one period. A second period is claimed below, only from what nothing else explains.
	 * If all threads are brief, only their first short periods end, and no sample is typical of
	 * the period that each was in when it ended. The frequency tells how long that was to be.
	 */
	uint64_t period = cycle_ns > 0 && header->frequency ? OP_SECOND / header->frequency : 0;

	if (header->target == OP_TARGET_COMMAND || header->target == OP_TARGET_PROCESSES)
		estimates[OP_GAP_SHORT_TASKS] = counters[OP_COUNT_THREADS] * MAX(sample, period);

	uint64_t missing = op_sub_saturating(coverage.total, coverage.sampled);

	for (enum op_gap gap = 0; gap < OP_GAPS; gap++) {
		coverage.gaps[gap] = MIN(estimates[gap], missing);
		missing -= coverage.gaps[gap];
	}

	uint64_t second_period =
		MIN(coverage.gaps[OP_GAP_UNEXPLAINED], estimates[OP_GAP_SHORT_TASKS]);

	coverage.gaps[OP_GAP_UNEXPLAINED] -= second_period;
	coverage.gaps[OP_GAP_SHORT_TASKS] += second_period;
	return coverage;
}

char *op_coverage_format(const struct op_coverage *coverage, uint64_t amount)
{
	if (coverage->is_time)
		return op_format_duration(amount);
	return g_strdup_printf("%" PRIu64 " %s", amount,
			       coverage->is_bytes ? OP_UNIT_BYTES : OP_UNIT_EVENTS);
}

char *op_account_summary(const struct op_account *account)
{
	struct op_coverage coverage = op_account_coverage(account);
	uint64_t samples = account->counters[OP_COUNT_SAMPLES];
	const char *cover = samples == 1 ? "sample covers" : "samples cover";
	g_autofree char *sampled = op_format_duration(coverage.sampled);
	g_autofree char *cpu = op_format_duration(op_account_cpu_ns(account));
	g_autofree char *wall = op_format_duration(account->counters[OP_COUNT_WALL_NS] +
						   account->counters[OP_COUNT_OUTAGE_NS]);

	if (account->header->kind)
		return op_kind_of(account->header)->summarize(account->header, account->counters);
	if (!coverage.has_cpu_time)
		return g_strdup_printf("%" PRIu64 " sample%s of %s", samples,
				       samples == 1 ? "" : "s", account->header->event);
	if (coverage.is_time)
		return g_strdup_printf("%" PRIu64 " %s %s of %s CPU time, in %s wall time", samples,
				       cover, sampled, cpu, wall);
	if (!coverage.is_counted)
		return g_strdup_printf("%" PRIu64 " %s %" PRIu64 " %s, in %s CPU and %s wall time",
				       samples, cover, coverage.sampled, account->header->event,
				       cpu, wall);
	return g_strdup_printf(
		"%" PRIu64 " %s %" PRIu64 " of %" PRIu64 " %s, in %s CPU and %s wall time", samples,
		cover, coverage.sampled, coverage.total, account->header->event, cpu, wall);
}

void op_account_set_beside(struct op_account *account, const struct op_header *other)
{
	const struct op_header *own = account->header;

	if (other->start_time == own->start_time && g_str_equal(other->event, own->event) &&
	    other->unit_mask == own->unit_mask)
		account->scope_beside |= other->scope & ~own->scope & OP_SCOPE_BOTH;
}
