/* Sets what was sampled against what ran. */
#pragma once

#include "libop/store/schema.h"

/* Cycles whose time the recorder has measured, and that time. The idle task has none. */
struct op_timed {
	uint64_t cycles, ns;
};

/* One event's counters, summed over whatever is being reported. */
struct op_account {
	const struct op_header *header;
	uint64_t counters[OP_COUNTERS];
	/* The scopes that the recording sampled under another event of the same name. */
	uint64_t scope_beside;
	/* The weights of the samples that op_account_weigh() was told of, and their squares. */
	double weights, squared_weights;
	/* The sum of what op_account_time() was told, and of the squared time of each sample. */
	struct op_timed timed;
	double squared_times;
};

/* Tells @account of @samples that weigh @weight together, so that it knows how weights spread. */
static inline void op_account_weigh(struct op_account *account, uint64_t samples, uint64_t weight)
{
	if (!samples)
		return;
	account->weights += (double)weight;
	account->squared_weights += (double)weight * (double)weight / (double)samples;
}

/* Tells @account of stored @samples with @cycles together, of which @timed is a part. */
void op_account_time(struct op_account *account, uint64_t samples, uint64_t cycles,
		     struct op_timed timed);

/* Adds all that @part has counted to @sum. */
void op_account_add(struct op_account *sum, const struct op_account *part);

/*
 * Returns when @amount of wall time began, which a file with @header counted in the bucket at
 * @time.
 * *@until is where the recording's earlier wall time ends, and is moved to the end of this.
 */
uint64_t op_place_wall_time(const struct op_header *header, uint64_t time, uint64_t amount,
			    uint64_t *until);

/* Whether the event of @header is the processor's cycles, and its weights count them. */
bool op_counts_cycles(const struct op_header *header);

/* Whether the samples of @header have no fixed period, so that they may weigh differently. */
bool op_has_varying_period(const struct op_header *header);

/* Returns what a typical sample weighs, in the unit that is stored, or 0 if that is not known. */
double op_account_sample_weight(const struct op_account *account);

/*
 * Returns the nanoseconds of CPU time that the mean counted cycle stands for. It is 0 if the event
 * is another, or if the CPU time of the code that it counts was not measured.
 */
double op_account_cycle_ns(const struct op_account *account);

/* Returns the mean speed of the processor's clock in Hz, or 0 as op_account_cycle_ns() does. */
double op_account_clock_speed(const struct op_account *account);

/* Returns the time of @cycles, of which @timed is a part, if each of the others takes @cycle_ns. */
static inline double op_time_of_cycles(uint64_t cycles, struct op_timed timed, double cycle_ns)
{
	return (double)timed.ns + (double)op_sub_saturating(cycles, timed.cycles) * cycle_ns;
}

/* The scheduler samples CPU time at least this often, to divide it into user and system time. */
#define OP_LONGEST_TICK (10 * OP_MILLISECOND)

/* Why a part of what ran has no samples. The surest causes come first. */
enum op_gap {
	OP_GAP_OUTAGE,
	OP_GAP_FILTERED,
	OP_GAP_PAUSED,
	OP_GAP_LOST,
	OP_GAP_DISK_FULL,
	OP_GAP_OTHER_CORES,
	OP_GAP_MULTIPLEXED,
	OP_GAP_SHORT_TASKS,
	OP_GAP_KERNEL,
	OP_GAP_USER,
	OP_GAP_THROTTLED,
	OP_GAP_SKIPPED,
	OP_GAP_BPF,
	OP_GAP_UNEXPLAINED,
	OP_GAPS
};

/* @sampled and the gaps add up to @total, unless more was sampled than counted. */
struct op_coverage {
	bool is_time;  /* The figures are nanoseconds. */
	bool is_bytes; /* The figures are bytes. If neither is set, they are events. */
	/* The total was counted, and is not just inferred from the samples. */
	bool is_counted;
	/* False for an import, as no imported format records CPU time. */
	bool has_cpu_time;
	uint64_t total, sampled, gaps[OP_GAPS];
	uint64_t idle;	 /* What was sampled in the idle task, which is no part of @total. */
	uint64_t sample; /* What a typical sample stands for. */
};

struct op_coverage op_account_coverage(const struct op_account *account);

/* Returns the target's CPU time. OP_COUNT_CPU_NS lacks that of outages, as other counters do. */
static inline uint64_t op_account_cpu_ns(const struct op_account *account)
{
	return account->counters[OP_COUNT_CPU_NS] + account->counters[OP_COUNT_OUTAGE_CPU_NS];
}

/* Returns how many samples and records were taken but not stored. */
uint64_t op_account_lost(const struct op_account *account);

/* Returns @amount in the unit of @coverage, as in "1.20 s" or "3400 events". */
char *op_coverage_format(const struct op_coverage *coverage, uint64_t amount);

/* Returns a line such as "4980 samples cover 4.99 s of 5.02 s CPU time, in 5.10 s wall time". */
char *op_account_summary(const struct op_account *account);

/*
 * Tells @account about @other, another event of the report. If that is the same event for the other
 * scope, kernel or user, no note will say that this scope is missing.
 */
void op_account_set_beside(struct op_account *account, const struct op_header *other);
