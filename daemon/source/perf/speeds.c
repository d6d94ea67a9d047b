/*
 * A sample of cycles says how many cycles it stands for, but not how long they took. That differs
 * between kinds of core, between the CPUs of one kind, and from second to second. So about once a
 * second, each CPU's cycles are set against the time in which it ran the code that the event
 * counts. That time has one of three sources:
 *
 *   - If the event counts all of the target's code, the kernel times that exactly on each CPU.
 *   - If it counts every program, it is the CPU's user or system time in /proc/stat, or both. The
 *     idle task has no such time, so its share of the sampled cycles is left out. So is the time
 *     of its interrupts, which are taken to come as often in idle time as in any other.
 *   - If it counts only the target's user code, or only its kernel code, the target's system time
 *     is known just as a total. That is shared out among the CPUs by how long the target ran on
 *     each, times the kernel's share of all that ran there. Other programs can mislead this, so all
 *     CPUs of a kind get one speed, and on a processor with one kind nothing rests on it.
 *
 * The last two come from the scheduler's tick, which says little about a short time. So cycles and
 * time add up in a window until there is enough time, and the last speed holds until then. The CPUs
 * of a kind that have too little time of their own share one window.
 *
 * For example, a command runs for 1 s on a big core, all in user code, and for 1 s on a small one,
 * half in the kernel. With 3e9 and 1e9 cycles of user code, a cycle takes 1/3 ns and 1/2 ns.
 */

#include "daemon/source/perf/speeds.h"

#include "libop/event/binding.h"
#include "libop/pairs.h"

/* The least time that gives a speed. The tick's error is then like that of the samples in it. */
#define ENOUGH_EXACT_NS OP_MILLISECOND
#define ENOUGH_TICKED_NS (50 * OP_MILLISECOND)
/* This much time is added to both parts of a CPU's, so that a CPU without ticks has a share too. */
#define PRIOR_NS OP_MILLISECOND

/* Cycles, and the time in which they ran. Errors of the tick can make the time negative. */
struct work {
	double cycles, ns;
	double sampled, idle; /* The cycles of all samples, and of those in the idle task. */
};

struct cpu {
	bool has_event;
	size_t kind;
	uint64_t counted_ns, target_ns; /* The totals of the time on a counter, and of all. */
	uint64_t settled_ns;		/* The larger of the two at the last update. */
	struct op_machine_time machine; /* What /proc/stat last said, or zeros. */

	struct work interval; /* Since the last update. */
	double kernel_weight; /* Its claim on the target's system time in the interval. */
	struct work window;   /* Since its speed was last measured. */
};

struct opd_speeds {
	uint64_t scope;
	bool whole_cpus;
	uint64_t kernel_ns; /* The target's system time that has been shared out. */
	GArray *cpus;	    /* struct cpu */
	GArray *cycle_ns;
};

struct opd_speeds *opd_speeds_new(uint64_t scope, bool whole_cpus)
{
	struct opd_speeds *speeds = g_new(struct opd_speeds, 1);

	*speeds = (struct opd_speeds){
		.scope = scope & OP_SCOPE_BOTH,
		.whole_cpus = whole_cpus,
		.cpus = OP_SLOTS_NEW(struct cpu),
		.cycle_ns = OP_SLOTS_NEW(double),
	};
	return speeds;
}

void opd_speeds_free(struct opd_speeds *speeds)
{
	g_array_unref(speeds->cpus);
	g_array_unref(speeds->cycle_ns);
	g_free(speeds);
}

static struct cpu *cpu_at(const struct opd_speeds *speeds, uint32_t number)
{
	return &OP_SLOT(speeds->cpus, struct cpu, number);
}

void opd_speeds_count(struct opd_speeds *speeds, uint32_t cpu, size_t kind, uint64_t cycles,
		      uint64_t ns)
{
	struct cpu *own = cpu_at(speeds, cpu);

	own->has_event = true;
	own->kind = kind;
	own->interval.cycles += (double)cycles;
	own->counted_ns += ns;
}

void opd_speeds_count_sample(struct opd_speeds *speeds, uint32_t cpu, uint64_t cycles, bool is_idle)
{
	struct work *interval = &cpu_at(speeds, cpu)->interval;

	interval->sampled += (double)cycles;
	interval->idle += is_idle ? (double)cycles : 0;
}

void opd_speeds_count_time(struct opd_speeds *speeds, uint32_t cpu, uint64_t ns)
{
	cpu_at(speeds, cpu)->target_ns += ns;
}

static bool is_exact(const struct opd_speeds *speeds)
{
	return !speeds->whole_cpus && speeds->scope == OP_SCOPE_BOTH;
}

/* Returns the part of @all_ns that the event counts, if @kernel_ns of it were in the kernel. */
static double visible_part(const struct opd_speeds *speeds, double all_ns, double kernel_ns)
{
	return (speeds->scope & OP_SCOPE_USER ? all_ns - kernel_ns : 0) +
	       (speeds->scope & OP_SCOPE_KERNEL ? kernel_ns : 0);
}

/* Returns the time from @then to @now that interrupts have taken in the idle task. */
static double idle_interrupts(struct op_machine_time then, struct op_machine_time now)
{
	uint64_t interrupts = op_sub_saturating(now.interrupt_ns, then.interrupt_ns);
	uint64_t idle = op_sub_saturating(now.idle_ns, then.idle_ns);
	uint64_t tasks = op_sub_saturating(now.busy_ns, then.busy_ns + interrupts);

	return idle ? (double)interrupts * (double)idle / (double)(idle + tasks) : 0;
}

/* Sets the time of the interval of @cpu. For the target alone, that is of all its code so far. */
static void time_interval(const struct opd_speeds *speeds, struct cpu *cpu,
			  struct op_machine_time now)
{
	bool has_ticks = now.busy_ns && cpu->machine.busy_ns;
	double busy = has_ticks ? (double)now.busy_ns - (double)cpu->machine.busy_ns : 0;
	double system = has_ticks ? (double)now.system_ns - (double)cpu->machine.system_ns : 0;
	double in_idle = idle_interrupts(cpu->machine, now);
	/* The event's own time is read with its cycles, but is too short if it took turns. */
	uint64_t total = MAX(cpu->counted_ns, cpu->target_ns);

	if (!speeds->whole_cpus)
		cpu->interval.ns = (double)(total - cpu->settled_ns);
	else if (has_ticks)
		cpu->interval.ns = visible_part(speeds, busy - in_idle, system - in_idle);
	else
		cpu->interval = (struct work){ 0 };
	cpu->kernel_weight = cpu->interval.ns * (system + PRIOR_NS) / (busy + 2 * PRIOR_NS);
	cpu->settled_ns = total;
	cpu->machine = now;
}

/* Leaves each interval with the time of the target's code that the event counts. */
static void share_out_kernel_time(struct opd_speeds *speeds, uint64_t total_ns)
{
	double added = (double)op_sub_saturating(total_ns, speeds->kernel_ns), weights = 0;

	for (guint i = 0; i < speeds->cpus->len; i++)
		weights += cpu_at(speeds, i)->kernel_weight;
	if (weights <= 0)
		return;
	for (guint i = 0; i < speeds->cpus->len; i++) {
		struct cpu *cpu = cpu_at(speeds, i);

		cpu->interval.ns = visible_part(speeds, cpu->interval.ns,
						added * cpu->kernel_weight / weights);
	}
	speeds->kernel_ns = MAX(speeds->kernel_ns, total_ns);
}

static void add_work(struct work *sum, struct work part)
{
	sum->cycles += part.cycles;
	sum->ns += part.ns;
	sum->sampled += part.sampled;
	sum->idle += part.idle;
}

/* Returns the time of a cycle of @work, or 0 if there is too little of it to tell. */
static double measure(const struct opd_speeds *speeds, struct work work)
{
	double cycles = work.idle > 0 ? work.cycles * (1 - work.idle / work.sampled) : work.cycles;
	uint64_t enough = is_exact(speeds) ? ENOUGH_EXACT_NS : ENOUGH_TICKED_NS;

	return cycles > 0 && work.ns >= (double)enough ? work.ns / cycles : 0;
}

/* Returns the time of a cycle that the window of @cpu gives by itself, or 0. */
static double measure_alone(const struct opd_speeds *speeds, const struct cpu *cpu)
{
	return speeds->whole_cpus || is_exact(speeds) ? measure(speeds, cpu->window) : 0;
}

static void close_windows(struct opd_speeds *speeds)
{
	/* For each kind of core, the windows of all its CPUs, and of those that share one. */
	struct work all[OP_MOST_BINDINGS + 1] = { 0 }, shared[OP_MOST_BINDINGS + 1] = { 0 };

	for (guint i = 0; i < speeds->cpus->len; i++) {
		struct cpu *cpu = cpu_at(speeds, i);

		if (cpu->has_event)
			add_work(&cpu->window, cpu->interval);
		cpu->interval = (struct work){ 0 };
		add_work(&all[cpu->kind], cpu->window);
		if (measure_alone(speeds, cpu) <= 0)
			add_work(&shared[cpu->kind], cpu->window);
	}
	for (guint i = 0; i < speeds->cpus->len; i++) {
		struct cpu *cpu = cpu_at(speeds, i);
		double *cycle_ns = &OP_SLOT(speeds->cycle_ns, double, i);
		double measured = measure_alone(speeds, cpu);

		if (!cpu->has_event)
			continue;
		if (measured <= 0)
			measured = measure(speeds, shared[cpu->kind]);
		if (measured > 0) {
			*cycle_ns = measured;
			cpu->window = (struct work){ 0 };
		} else if (*cycle_ns <= 0) {
			*cycle_ns = measure(speeds, all[cpu->kind]);
		}
	}
}

void opd_speeds_update(struct opd_speeds *speeds, const GArray *cpu_times, uint64_t kernel_ns)
{
	guint known = cpu_times ? cpu_times->len : 0;

	for (guint i = 0; i < MAX(speeds->cpus->len, known); i++)
		time_interval(speeds, cpu_at(speeds, i),
			      i < known ? g_array_index(cpu_times, struct op_machine_time, i)
					: (struct op_machine_time){ 0 });
	if (!speeds->whole_cpus && !is_exact(speeds))
		share_out_kernel_time(speeds, kernel_ns);
	close_windows(speeds);
}

GArray *opd_speeds_cycle_ns(const struct opd_speeds *speeds)
{
	return speeds->cycle_ns;
}
