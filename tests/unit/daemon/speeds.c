#include "daemon/source/perf/speeds.h"

#include "tests/unit/fixture.h"

#define MS OP_MILLISECOND
#define CPUS 3

/* CPUs 0 and 1 are big cores, and CPU 2 is a small one. */
struct machine {
	struct opd_speeds *speeds;
	GArray *times;
	uint64_t scope, kernel_ns;
};

static struct machine boot(uint64_t scope, bool whole_cpus)
{
	struct machine machine = { .speeds = opd_speeds_new(scope, whole_cpus),
				   .times = OP_SLOTS_NEW(struct op_machine_time),
				   .scope = scope };

	for (uint32_t cpu = 0; cpu < CPUS; cpu++)
		OP_SLOT(machine.times, struct op_machine_time, cpu).busy_ns = OP_SECOND;
	opd_speeds_update(machine.speeds, machine.times, 0);
	return machine;
}

static void halt(struct machine *machine)
{
	opd_speeds_free(machine->speeds);
	g_array_unref(machine->times);
}

static void run_other_program(struct machine *machine, uint32_t cpu, uint64_t user_ms,
			      uint64_t kernel_ms)
{
	struct op_machine_time *time = &g_array_index(machine->times, struct op_machine_time, cpu);

	time->busy_ns += (user_ms + kernel_ms) * MS;
	time->system_ns += kernel_ms * MS;
}

static void run(struct machine *machine, uint32_t cpu, uint64_t mhz, uint64_t user_ms,
		uint64_t kernel_ms)
{
	uint64_t ns = (user_ms + kernel_ms) * MS;
	uint64_t seen_ms = (machine->scope & OP_SCOPE_USER ? user_ms : 0) +
			   (machine->scope & OP_SCOPE_KERNEL ? kernel_ms : 0);

	run_other_program(machine, cpu, user_ms, kernel_ms);
	machine->kernel_ns += kernel_ms * MS;
	opd_speeds_count_time(machine->speeds, cpu, ns);
	opd_speeds_count(machine->speeds, cpu, cpu == CPUS - 1, seen_ms * mhz * 1000, ns);
}

/* Ends an interval, and checks the MHz of each CPU to 1%. 0 stands for an unknown speed. */
static void expect(struct machine *machine, double first, double second, double third)
{
	const double wanted[CPUS] = { first, second, third };
	GArray *found = opd_speeds_cycle_ns(machine->speeds);

	opd_speeds_update(machine->speeds, machine->times, machine->kernel_ns);
	for (uint32_t cpu = 0; cpu < CPUS; cpu++) {
		double ns = OP_SLOT(found, double, cpu);

		g_assert_cmpfloat_with_epsilon(ns > 0 ? 1000 / ns : 0, wanted[cpu],
					       1 + wanted[cpu] / 100);
	}
}

TEST(each_cpu, "/speeds/follow-each-cpu-from-second-to-second")
{
	for (int whole_cpus = 0; whole_cpus < 2; whole_cpus++) {
		OP_SCOPED(halt) struct machine machine = boot(OP_SCOPE_BOTH, whole_cpus);

		run(&machine, 0, 4000, 900, 100);
		run(&machine, 1, 800, 50, 50);
		expect(&machine, 4000, 800, 0);
		run(&machine, 0, 3000, 500, 0);
		run(&machine, 2, 2000, 0, 300);
		expect(&machine, 3000, 800, 2000);
		expect(&machine, 3000, 800, 2000);
	}
}

TEST(hidden_code, "/speeds/leave-out-the-time-of-code-that-is-not-counted")
{
	for (int mode = 0; mode < 4; mode++) {
		OP_SCOPED(halt)
		struct machine machine = boot(mode & 1 ? OP_SCOPE_USER : OP_SCOPE_KERNEL, mode & 2);

		run(&machine, 0, 3000, 800, 200);
		run(&machine, 2, 2000, 200, 800);
		expect(&machine, 3000, 0, 2000);
		run(&machine, 0, 1000, 100, 900);
		expect(&machine, 1000, 0, 2000);
	}
}

TEST(other_programs, "/speeds/of-one-kind-of-core-are-not-misled-by-other-programs")
{
	OP_SCOPED(halt) struct machine machine = boot(OP_SCOPE_USER, false);

	run(&machine, 0, 3000, 300, 0);
	run_other_program(&machine, 0, 0, 700);
	run(&machine, 1, 3000, 30, 270);
	run_other_program(&machine, 1, 700, 0);
	expect(&machine, 3000, 3000, 0);
}

TEST(few_ticks, "/speeds/wait-for-enough-ticks")
{
	OP_SCOPED(halt) struct machine machine = boot(OP_SCOPE_USER, false);

	run(&machine, 0, 3000, 30, 10);
	expect(&machine, 0, 0, 0);
	run(&machine, 0, 3000, 30, 10);
	expect(&machine, 3000, 0, 0);
	run(&machine, 0, 1000, 30, 10);
	expect(&machine, 3000, 0, 0);
}

TEST(idle, "/speeds/leave-out-the-cycles-of-the-idle-task")
{
	OP_SCOPED(halt) struct machine machine = boot(OP_SCOPE_BOTH, true);

	run(&machine, 0, 3000, 100, 0);
	opd_speeds_count(machine.speeds, 0, 0, 2700 * MS, 900 * MS);
	opd_speeds_count_sample(machine.speeds, 0, 300 * MS, false);
	opd_speeds_count_sample(machine.speeds, 0, 2700 * MS, true);
	expect(&machine, 3000, 0, 0);

	/* Interrupts take half of a second, and a fifth of them fall in a task. */
	struct op_machine_time *time = &g_array_index(machine.times, struct op_machine_time, 0);

	run(&machine, 0, 2000, 100, 500);
	time->interrupt_ns += 500 * MS;
	time->idle_ns += 400 * MS;
	opd_speeds_count_sample(machine.speeds, 0, 400 * MS, false);
	opd_speeds_count_sample(machine.speeds, 0, 800 * MS, true);
	expect(&machine, 2000, 0, 0);
}

TEST(quiet_cpus, "/speeds/of-quiet-cpus-are-not-those-of-a-busy-one")
{
	OP_SCOPED(halt) struct machine machine = boot(OP_SCOPE_BOTH, true);

	run(&machine, 0, 4000, 1000, 0);
	run(&machine, 1, 800, 30, 0);
	expect(&machine, 4000, (4000 * 1000 + 800 * 30) / 1030.0, 0);
	run(&machine, 0, 4000, 1000, 0);
	run(&machine, 1, 800, 30, 0);
	expect(&machine, 4000, 800, 0);
	run(&machine, 0, 1000, 30, 0);
	run(&machine, 1, 1000, 30, 0);
	expect(&machine, 1000, 1000, 0);
}
