/* The sizes of rings and stack copies on made-up machines, against the kernel's rule for locking.
 */

#include "daemon/source/perf/sizes.h"

#include "tests/unit/fixture.h"

#define KIB UINT64_C(1024)

/* Each CPU adds 512 KiB and a page to a user's allowance, and "ulimit -l" is added once. */
static struct opd_ring_room room_of_user(size_t cpus, size_t page_bytes, uint64_t limit_kib)
{
	return (struct opd_ring_room){
		.cpus = cpus,
		.page_bytes = page_bytes,
		.lockable_bytes = (512 * KIB + page_bytes) * cpus + limit_kib * KIB,
	};
}

static GPtrArray *clocks(size_t count)
{
	GPtrArray *events = g_ptr_array_new_with_free_func((GDestroyNotify)op_event_spec_free);

	while (count--)
		g_ptr_array_add(events, op_event_spec_parse("cpu-clock", OP_FOR_SAMPLING, 0, NULL));
	return events;
}

static struct opd_source_options with_stacks(GPtrArray *events, struct opd_ring_room room)
{
	struct opd_source_options options = { .kind = OP_KIND_SAMPLES,
					      .events = events,
					      .target = OP_TARGET_COMMAND,
					      .unwind = OP_UNWIND_RULES };

	options.stack_size = opd_choose_stack_size(&options, room);
	return options;
}

TEST(usual_machines, "/sizes/an-ordinary-user-on-usual-machines")
{
	static const struct {
		size_t cpus, page_kib, limit_kib, samples_kib, tasks_kib, copy, wake_up;
	} machines[] = {
		{ 2, 4, 8192, 4096, 256, 65528, 15 }, { 8, 4, 8192, 1024, 256, 32768, 7 },
		{ 5, 4, 8192, 2048, 64, 65528, 7 },   { 14, 4, 8192, 1024, 64, 32768, 7 },
		{ 64, 4, 8192, 512, 64, 16384, 7 },   { 256, 4, 8192, 512, 16, 16384, 7 },
		{ 64, 4, 64, 256, 128, 8192, 7 },     { 128, 64, 8192, 256, 256, 8192, 7 },
	};
	g_autoptr(GPtrArray) events = clocks(1);

	for (size_t i = 0; i < G_N_ELEMENTS(machines); i++) {
		struct opd_ring_room room = room_of_user(
			machines[i].cpus, machines[i].page_kib * KIB, machines[i].limit_kib);
		struct opd_source_options options = with_stacks(events, room);
		struct opd_ring_sizes sizes = opd_size_rings(&options, room);

		g_assert_cmpuint(sizes.bytes[0], ==, machines[i].samples_kib * KIB);
		g_assert_cmpuint(sizes.bytes[1], ==, machines[i].tasks_kib * KIB);
		g_assert_cmpuint(options.stack_size, ==, machines[i].copy);
		g_assert_cmpuint(
			opd_samples_between_wake_ups(&options, events->pdata[0], sizes.bytes[0]),
			==, machines[i].wake_up);
	}
}

TEST(any_machine, "/sizes/rings-fit-on-any-machine")
{
	g_autoptr(GRand) random = g_rand_new_with_seed(17);

	for (int round = 0; round < 2000; round++) {
		g_autoptr(GPtrArray) events = clocks((size_t)g_rand_int_range(random, 1, 4));
		struct opd_ring_room room =
			room_of_user((size_t)g_rand_int_range(random, 1, 1025),
				     4 * KIB << 2 * g_rand_int_range(random, 0, 3),
				     (uint64_t)g_rand_int_range(random, 0, 16384));
		struct opd_source_options options = with_stacks(events, room);
		struct opd_ring_sizes sizes = opd_size_rings(&options, room);
		uint64_t locked = 0;

		for (size_t i = 0; i < sizes.count; i++) {
			g_assert_cmpint(__builtin_popcountll(sizes.bytes[i]), ==, 1);
			g_assert_cmpuint(sizes.bytes[i], >=, room.page_bytes);
			locked += (sizes.bytes[i] + room.page_bytes) * room.cpus;
		}
		g_assert_cmpuint(locked, <=, room.lockable_bytes);
		if (events->len == 1)
			g_assert_cmpuint(sizes.bytes[0] / options.stack_size, >=, 32);
	}
}

TEST(always_on, "/sizes/the-unit-on-any-machine")
{
	g_autoptr(GPtrArray) events = clocks(1);
	struct op_event_spec *clock = events->pdata[0];
	struct opd_source_options options = { .kind = OP_KIND_SAMPLES,
					      .events = events,
					      .target = OP_TARGET_SYSTEM,
					      .unwind = OP_UNWIND_RULES };

	clock->frequency = 19;
	for (size_t cpus = 1; cpus <= 256; cpus++) {
		struct opd_ring_room room = { cpus, 4 * KIB, UINT64_MAX };

		options.stack_size = opd_choose_stack_size(&options, room);
		g_assert_cmpuint(options.stack_size, ==, OPD_LARGEST_STACK_COPY);

		struct opd_ring_sizes sizes = opd_size_rings(&options, room);
		uint64_t held = sizes.bytes[0] / (64 * KIB + 1);
		uint64_t wake_up = opd_samples_between_wake_ups(&options, clock, sizes.bytes[0]);

		g_assert_cmpuint(sizes.locked_bytes, <=, (MAX(cpus, 64) * 520) * KIB);
		g_assert_cmpuint(wake_up, >=, 2);
		g_assert_cmpuint(wake_up, <, held);
		if (cpus <= 8)
			g_assert_cmpuint(held, ==, 15);
	}
	g_assert_cmpuint(opd_steady_rate(&options), ==, 19);
	g_ptr_array_add(events, op_event_spec_parse("page-faults", OP_FOR_SAMPLING, 0, NULL));
	g_assert_cmpuint(opd_steady_rate(&options), ==, 0);
}
