/*
 * No record gives wall time, CPU time, the number of events, or how long each event had a counter.
 * These are read as totals before each flush, and the collector gets what a total has grown by.
 * Nothing that it got can be taken back, so a total must never run ahead of its final value. The
 * same readings give the clock speed of each CPU.
 */

#include "daemon/source/perf/totals.h"

#include "daemon/source/perf/speeds.h"
#include "daemon/source/perf/usage.h"
#include "libop/event/probe.h"
#include "libop/host.h"

/* The counter of one event, summed over its rings. */
struct tally {
	struct opd_reading total;	/* Since the start, as of the last reading. */
	uint64_t skipped;		/* Samples that were due but never taken. */
	uint64_t other_cores_ns;	/* The CPU time where a hardware event was not open. */
	uint64_t bpf_system_ns;		/* The system time while it had a BPF program. */
	uint64_t bpf_kernel_weight;	/* That of its samples in the kernel meanwhile. */
	uint64_t reported[OP_COUNTERS]; /* What the collector has been given. */
	struct opd_speeds *speeds;	/* NULL unless its samples are cycles that get a time. */
};

struct opd_totals {
	const struct opd_source_options *options;
	const struct opd_rings *rings;
	struct opd_collector *collector;
	struct tally tallies[OP_MOST_EVENTS + OPD_MOST_OTHER_EVENTS]; /* By opd_rings_index(). */
	struct op_machine_time first_machine_time; /* At the start, for the whole system. */
	struct opd_usage *processes; /* NULL unless the target is a command or processes. */
	struct opd_cpu_usage usage;  /* The most that the target is known to have used. */
	GArray *cpu_times;	     /* The last result of op_read_cpu_times(), if any is needed. */
	bool knows_idle_task;	     /* No other task has the pid 0. */
};

void opd_totals_observe(struct opd_totals *totals, const struct opd_record *record)
{
	if (totals->processes)
		opd_usage_observe(totals->processes, record);
	if (record->type != OPD_SAMPLE || record->event >= totals->options->events->len)
		return;

	struct tally *tally = &totals->tallies[record->event];
	uint64_t period = record->sample.period;

	if (tally->speeds)
		opd_speeds_count_sample(tally->speeds, record->cpu, period,
					!record->pid && totals->knows_idle_task);
	if (record->sample.mode == OPD_MODE_KERNEL && opd_rings_have_program(totals->rings))
		tally->bpf_kernel_weight +=
			period ? period : totals->rings->attrs[record->event].sample_period;
}

/* The target has used @ns on @cpu, which may lack some of the hardware events. */
static void add_cpu_time(struct opd_totals *totals, uint32_t cpu, uint64_t ns)
{
	for (uint32_t i = 0; ns && i < totals->options->events->len; i++) {
		const struct op_event_spec *spec = totals->options->events->pdata[i];

		if (spec->bindings.count && !opd_rings_cover(totals->rings, i, cpu))
			totals->tallies[i].other_cores_ns += ns;
		if (totals->tallies[i].speeds)
			opd_speeds_count_time(totals->tallies[i].speeds, cpu, ns);
	}
}

static bool needs_cpu_times(const struct opd_totals *totals)
{
	bool is_system = totals->options->target == OP_TARGET_SYSTEM;

	for (guint i = 0; i < totals->options->events->len; i++) {
		const struct op_event_spec *spec = totals->options->events->pdata[i];

		if (totals->tallies[i].speeds || (is_system && spec->bindings.missed))
			return true;
	}
	return false;
}

static void read_cpu_times(struct opd_totals *totals)
{
	if (!needs_cpu_times(totals))
		return;

	g_autoptr(GArray) before = g_steal_pointer(&totals->cpu_times);

	totals->cpu_times = op_read_cpu_times();
	/* The tracking event of the whole system counts idle time too, so this replaces it. */
	if (!before || totals->options->target != OP_TARGET_SYSTEM)
		return;
	for (guint cpu = 0; cpu < MIN(before->len, totals->cpu_times->len); cpu++) {
		uint64_t last = g_array_index(before, struct op_machine_time, cpu).busy_ns;
		uint64_t now =
			g_array_index(totals->cpu_times, struct op_machine_time, cpu).busy_ns;

		if (last)
			add_cpu_time(totals, cpu, op_sub_saturating(now, last));
	}
}

void opd_totals_add_reading(struct opd_totals *totals, struct opd_ring *ring,
			    struct opd_reading reading, uint64_t skipped)
{
	struct tally *tally = &totals->tallies[opd_rings_index(totals->rings, ring->event)];
	uint64_t ns = op_sub_saturating(reading.running_ns, ring->last.running_ns);

	if (ring->event == OPD_TASK_RECORDS && totals->options->target != OP_TARGET_SYSTEM)
		add_cpu_time(totals, ring->cpu, ns);
	if (tally->speeds) {
		const struct op_event_spec *spec = totals->options->events->pdata[ring->event];

		opd_speeds_count(tally->speeds, ring->cpu,
				 op_kind_of_core(&spec->bindings, ring->cpu),
				 op_sub_saturating(reading.value, ring->last.value), ns);
	}
	tally->total.value += reading.value - ring->last.value;
	tally->total.enabled_ns += reading.enabled_ns - ring->last.enabled_ns;
	tally->total.running_ns += reading.running_ns - ring->last.running_ns;
	tally->skipped += skipped;
	ring->last = reading;
}

static struct opd_reading tracking_total(const struct opd_totals *totals)
{
	return totals->tallies[opd_rings_index(totals->rings, OPD_TASK_RECORDS)].total;
}

/* Returns the CPU time of the target since the start as /proc has it, or zeros for a cgroup. */
static struct opd_cpu_usage read_usage(struct opd_totals *totals)
{
	/* An attached parent may wait for a child that is not recorded, and gain its whole time. */
	uint64_t most_ns = totals->rings->family ? tracking_total(totals).value : UINT64_MAX;

	if (totals->options->target != OP_TARGET_SYSTEM)
		return totals->processes ? opd_usage_read(totals->processes, most_ns)
					 : (struct opd_cpu_usage){ 0 };

	struct op_machine_time now = op_read_machine_time();

	return (struct opd_cpu_usage){
		.cpu_ns = op_sub_saturating(now.busy_ns, totals->first_machine_time.busy_ns),
		.system_ns = op_sub_saturating(now.system_ns, totals->first_machine_time.system_ns),
	};
}

void opd_totals_raise_usage(struct opd_totals *totals, struct opd_cpu_usage usage)
{
	totals->usage.cpu_ns = MAX(totals->usage.cpu_ns, usage.cpu_ns);
	totals->usage.system_ns = MAX(totals->usage.system_ns, usage.system_ns);
}

void opd_totals_read_usage(struct opd_totals *totals)
{
	opd_totals_raise_usage(totals, read_usage(totals));
	read_cpu_times(totals);
}

/* Gives the collector what @counter of @event has grown by, if it is now @total. */
static void report(struct opd_totals *totals, size_t event, enum op_counter counter, uint64_t total)
{
	uint64_t *reported = &totals->tallies[event].reported[counter];

	opd_collector_count(totals->collector, event, counter, op_sub_saturating(total, *reported));
	*reported = MAX(*reported, total);
}

/* This has to be called before the system time itself is reported. */
static void report_bpf_time(struct opd_totals *totals, size_t event)
{
	const struct op_event_spec *spec = totals->options->events->pdata[event];
	struct tally *tally = &totals->tallies[event];

	if (opd_rings_have_program(totals->rings) && spec->scope & OP_SCOPE_KERNEL)
		tally->bpf_system_ns +=
			totals->usage.system_ns - tally->reported[OP_COUNT_SYSTEM_NS];
	report(totals, event, OP_COUNT_BPF_SYSTEM_NS, tally->bpf_system_ns);
	report(totals, event, OP_COUNT_BPF_KERNEL_WEIGHT, tally->bpf_kernel_weight);
}

/* The target has used @user_ns in user code, and the events could count for @tracked_ns. */
static void report_speeds(struct opd_totals *totals, uint64_t tracked_ns, uint64_t user_ns)
{
	for (size_t i = 0; i < totals->options->events->len; i++) {
		struct opd_speeds *speeds = totals->tallies[i].speeds;

		if (!speeds)
			continue;
		opd_speeds_update(speeds, totals->cpu_times,
				  op_sub_saturating(tracked_ns, user_ns));
		opd_collector_set_speeds(totals->collector, i, opd_speeds_cycle_ns(speeds));
	}
}

void opd_totals_report(struct opd_totals *totals, uint64_t wall_ns)
{
	enum op_target target = totals->options->target;
	size_t count = totals->options->events->len;
	struct opd_reading tracking = tracking_total(totals);
	/*
	 * The tracking event misses the end of an exit, and the usage misses children that were not
	 * waited for, so the larger is taken. For the whole system, the event counts idle time too.
	 */
	uint64_t cpu_ns =
		MAX(target == OP_TARGET_SYSTEM ? 0 : tracking.value, totals->usage.cpu_ns);

	report_speeds(totals, tracking.value, op_sub_saturating(cpu_ns, totals->usage.system_ns));
	for (size_t i = 0; i < count; i++)
		report_bpf_time(totals, i);
	/* A kind without events still has one series. */
	for (size_t i = 0; i < MAX(count, 1); i++) {
		report(totals, i, OP_COUNT_WALL_NS, wall_ns);
		report(totals, i, OP_COUNT_CPU_NS, cpu_ns);
		report(totals, i, OP_COUNT_SYSTEM_NS, totals->usage.system_ns);
		if (totals->rings->family)
			report(totals, i, OP_COUNT_DENIED_PROCESSES, totals->rings->family->denied);
	}
	for (size_t i = 0; i < count; i++) {
		const struct op_event_spec *spec = totals->options->events->pdata[i];
		struct opd_reading total = totals->tallies[i].total;
		uint64_t elsewhere = totals->tallies[i].other_cores_ns;

		report(totals, i, OP_COUNT_SKIPPED_SAMPLES, totals->tallies[i].skipped);
		/* With --per-cpu the counter includes other programs. */
		if (target != OP_TARGET_COMMAND_PER_CPU)
			report(totals, i, OP_COUNT_EVENTS, total.value);
		if (!op_event_needs_counter(spec->descr))
			continue;
		/*
		 * A thread's event for one CPU counts as enabled while the thread runs on another.
		 * The time that the tracking event ran on its CPUs is the time that it could have.
		 */
		report(totals, i, OP_COUNT_ENABLED_NS,
		       opd_samples_whole_cpus(target)
			       ? total.enabled_ns
			       : op_sub_saturating(tracking.running_ns, elsewhere));
		report(totals, i, OP_COUNT_OTHER_CORES_NS, elsewhere);
		report(totals, i, OP_COUNT_RUNNING_NS, total.running_ns);
	}
}

/* The system time of children matters only if some event leaves out the kernel or user code. */
static void start_usage(struct opd_totals *totals)
{
	const struct opd_source_options *options = totals->options;
	bool hides_code = false;

	OP_EACH(struct op_event_spec, spec, options->events)
		hides_code |= (spec->scope & OP_SCOPE_BOTH) != OP_SCOPE_BOTH;
	if (options->target == OP_TARGET_SYSTEM)
		totals->first_machine_time = op_read_machine_time();
	else if (options->target != OP_TARGET_CGROUP)
		totals->processes = opd_usage_new(
			totals->rings->family ? totals->rings->family->pids : options->pids,
			hides_code && !options->omits_children);
}

static void start_speeds(struct opd_totals *totals)
{
	enum op_target target = totals->options->target;
	bool is_cgroup = target == OP_TARGET_CGROUP;

	for (guint i = 0; i < totals->options->events->len; i++) {
		const struct op_event_spec *spec = totals->options->events->pdata[i];

		/* A cgroup has no separate system time. */
		if (op_event_spec_is_timed(spec) && !(is_cgroup && ~spec->scope & OP_SCOPE_BOTH))
			totals->tallies[i].speeds = opd_speeds_new(
				spec->scope, opd_samples_whole_cpus(target) && !is_cgroup);
	}
	totals->knows_idle_task = op_sees_all_processes();
	read_cpu_times(totals);
	report_speeds(totals, 0, 0);
}

struct opd_totals *opd_totals_start(const struct opd_source_options *options,
				    const struct opd_rings *rings, struct opd_collector *collector)
{
	struct opd_totals *totals = g_new(struct opd_totals, 1);

	*totals = (struct opd_totals){ .options = options, .rings = rings, .collector = collector };
	start_usage(totals);
	start_speeds(totals);
	return totals;
}

void opd_totals_free(struct opd_totals *totals)
{
	g_clear_pointer(&totals->processes, opd_usage_free);
	g_clear_pointer(&totals->cpu_times, g_array_unref);
	for (size_t i = 0; i < G_N_ELEMENTS(totals->tallies); i++)
		g_clear_pointer(&totals->tallies[i].speeds, opd_speeds_free);
	g_free(totals);
}
