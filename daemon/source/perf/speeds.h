/* Measures how long a cycle takes on each CPU. speeds.c has the model. */
#pragma once

#include "libop/host.h"

struct opd_speeds;

/*
 * @scope has the enum op_scope bits of the event. With @whole_cpus, it counts every program on its
 * CPUs, and otherwise only the target.
 */
struct opd_speeds *opd_speeds_new(uint64_t scope, bool whole_cpus);
void opd_speeds_free(struct opd_speeds *speeds);
OP_DEFINE_AUTO(opd_speeds, opd_speeds_free)

/* The event has counted @cycles more in @ns on @cpu. @kind is at most OP_MOST_BINDINGS. */
void opd_speeds_count(struct opd_speeds *speeds, uint32_t cpu, size_t kind, uint64_t cycles,
		      uint64_t ns);

/* A sample on @cpu stands for @cycles. @is_idle says that it is known to be of the idle task. */
void opd_speeds_count_sample(struct opd_speeds *speeds, uint32_t cpu, uint64_t cycles,
			     bool is_idle);

/* The target has run for @ns more on @cpu, whether or not the event had a counter there. */
void opd_speeds_count_time(struct opd_speeds *speeds, uint32_t cpu, uint64_t ns);

/*
 * Ends an interval, or begins the first. @cpu_times is what op_read_cpu_times() gave, and may be
 * NULL if the event counts all of the target's code and no other. @kernel_ns is the part of the
 * target's time so far that was in the kernel.
 */
void opd_speeds_update(struct opd_speeds *speeds, const GArray *cpu_times, uint64_t kernel_ns);

/*
 * Returns the nanoseconds that a counted cycle stands for, as a double for each CPU. It is 0, or
 * past the end, where that is not known yet. Later updates change the array.
 */
GArray *opd_speeds_cycle_ns(const struct opd_speeds *speeds);
