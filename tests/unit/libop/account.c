#include <linux/perf_event.h>

#include "libop/store/account_notes.h"
#include "libop/text.h"
#include "tests/unit/fixture.h"

static char *notes_of(const struct op_account *account)
{
	OP_AUTO(op_notes) notes = op_notes_new();
	g_autoptr(GPtrArray) texts = g_ptr_array_new();

	op_account_notes(account, notes);
	OP_EACH_NOTE(note, notes)
		g_ptr_array_add(texts, note->text);
	return op_join(texts, "\n");
}

TEST(adds_up, "/account/gaps-add-up-to-the-cpu-time")
{
	OP_AUTO(fixture) fixture = fixture_new();
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (int i = 0; i < 1000; i++) {
		struct op_account account = { &fixture->header };

		fixture->header.scope = 1 + g_rand_int(random) % 3;
		for (enum op_counter counter = 0; counter < OP_COUNTERS; counter++)
			account.counters[counter] = g_rand_int(random) >> g_rand_int(random) % 32;

		struct op_coverage coverage = op_account_coverage(&account);
		uint64_t sum = coverage.sampled;

		for (enum op_gap gap = 0; gap < OP_GAPS; gap++)
			sum += coverage.gaps[gap];

		uint64_t cpu_ns = account.counters[OP_COUNT_CPU_NS] +
				  account.counters[OP_COUNT_OUTAGE_CPU_NS];

		g_assert_cmpuint(sum, ==, MAX(cpu_ns, coverage.sampled));
	}
}

TEST(bpf, "/account/only-unsampled-system-time-is-hidden-by-bpf")
{
	OP_AUTO(fixture) fixture = fixture_new();
	struct op_account account = { &fixture->header };

	fixture->header.scope = OP_SCOPE_BOTH;
	account.counters[OP_COUNT_CPU_NS] = 10 * OP_SECOND;
	account.counters[OP_COUNT_WEIGHT] = 7 * OP_SECOND;
	account.counters[OP_COUNT_SAMPLES] = 7000;
	account.counters[OP_COUNT_BPF_SYSTEM_NS] = 4 * OP_SECOND;
	account.counters[OP_COUNT_BPF_KERNEL_WEIGHT] = 2 * OP_SECOND;
	g_assert_cmpuint(op_account_coverage(&account).gaps[OP_GAP_BPF], ==, 2 * OP_SECOND);
	g_assert_cmpuint(op_account_coverage(&account).gaps[OP_GAP_UNEXPLAINED], ==, OP_SECOND);
	/* The tick's error can be as large as this. */
	account.counters[OP_COUNT_BPF_KERNEL_WEIGHT] = 3800 * OP_MILLISECOND;
	g_assert_cmpuint(op_account_coverage(&account).gaps[OP_GAP_BPF], ==, 0);
}

TEST(throttled, "/account/throttling-is-explained")
{
	OP_AUTO(fixture) fixture = fixture_new();
	struct op_account account = { &fixture->header,
				      { [OP_COUNT_SAMPLES] = 700,
					[OP_COUNT_WEIGHT] = 700 * PERIOD,
					[OP_COUNT_CPU_NS] = OP_SECOND,
					[OP_COUNT_THROTTLED_NS] = 300 * PERIOD } };
	g_autofree char *notes = notes_of(&account);

	g_assert_cmpstr(notes, ==,
			"30% of the CPU time (300 ms) is missing: the kernel throttled the event; "
			"lower the "
			"rate with -F, or raise the event's count");
}

TEST(ticks, "/account/an-error-in-the-hidden-time-is-no-warning-and-a-loss-is")
{
	OP_AUTO(fixture) fixture = fixture_new();
	struct op_account account = { &fixture->header,
				      { [OP_COUNT_SAMPLES] = 500,
					[OP_COUNT_WEIGHT] = 500 * PERIOD,
					[OP_COUNT_CPU_NS] = OP_SECOND,
					[OP_COUNT_SYSTEM_NS] = 380 * PERIOD } };

	fixture->header.scope = OP_SCOPE_USER;

	g_autofree char *within_error = notes_of(&account);

	account.counters[OP_COUNT_SYSTEM_NS] = 300 * PERIOD;

	g_autofree char *beyond_error = notes_of(&account);

	g_assert_null(strstr(within_error, "gave no reason"));
	g_assert_nonnull(strstr(beyond_error, "(200 ms) is missing: the kernel sent no samples"));
}

TEST(multiplexed, "/account/multiplexed-cycles-cover-part-of-the-time")
{
	OP_AUTO(fixture) fixture = fixture_new();
	struct op_account account = { &fixture->header,
				      { [OP_COUNT_SAMPLES] = 1000,
					[OP_COUNT_WEIGHT] = 3000000000,
					[OP_COUNT_EVENTS] = 3000000000,
					[OP_COUNT_CPU_NS] = 4 * OP_SECOND,
					[OP_COUNT_WALL_NS] = 4 * OP_SECOND,
					[OP_COUNT_ENABLED_NS] = 4 * OP_SECOND,
					[OP_COUNT_RUNNING_NS] = OP_SECOND } };

	fixture->header.perf_type = PERF_TYPE_HARDWARE;
	fixture->header.columns[1].unit = OP_UNIT_EVENTS;

	g_autofree char *summary = op_account_summary(&account), *notes = notes_of(&account);

	g_assert_cmpstr(summary, ==,
			"1000 samples cover 1.00 s of 4.00 s CPU time, in 4.00 s wall time");
	g_assert_true(g_str_has_prefix(
		notes, "75% of the CPU time (3.00 s) is missing: the event had to take turns"));
}

/* One second of cycles at 3 GHz, of which 100 samples were lost. Each of 50 threads had a ramp. */
TEST(ramp, "/account/first-short-periods-do-not-lower-the-estimates")
{
	static const uint64_t ramp[] = { 1, 1, 1, 11, 335, 11142 };
	OP_AUTO(fixture) fixture = fixture_new();
	struct op_account account = { &fixture->header,
				      { [OP_COUNT_SAMPLES] = 850 + 50 * G_N_ELEMENTS(ramp),
					[OP_COUNT_LOST_SAMPLES] = 100,
					[OP_COUNT_THREADS] = 50,
					[OP_COUNT_EVENTS] = 3000000000,
					[OP_COUNT_CPU_NS] = OP_SECOND } };

	fixture->header.perf_type = PERF_TYPE_HARDWARE;
	fixture->header.columns[1].unit = OP_UNIT_EVENTS;
	fixture->header.period = 0;
	fixture->header.frequency = 1000;
	op_account_weigh(&account, 850, 850 * UINT64_C(3000000));
	for (size_t i = 0; i < G_N_ELEMENTS(ramp); i++)
		op_account_weigh(&account, 50, 50 * ramp[i]);
	account.counters[OP_COUNT_WEIGHT] = (uint64_t)account.weights;

	struct op_coverage coverage = op_account_coverage(&account);

	g_assert_cmpfloat_with_epsilon((double)coverage.gaps[OP_GAP_LOST], 100e6, 0.1e6);
	g_assert_cmpfloat_with_epsilon((double)coverage.gaps[OP_GAP_SHORT_TASKS], 50e6, 0.3e6);
	g_assert_cmpuint(coverage.gaps[OP_GAP_UNEXPLAINED], ==, 0);
}

TEST(recorder, "/account/the-time-of-the-recorder-is-no-wait")
{
	OP_AUTO(fixture) fixture = fixture_new();
	struct op_account account = { &fixture->header,
				      { [OP_COUNT_SAMPLES] = 400,
					[OP_COUNT_WEIGHT] = 400 * PERIOD,
					[OP_COUNT_CPU_NS] = 400 * PERIOD,
					[OP_COUNT_RECORDER_NS] = 600 * PERIOD,
					[OP_COUNT_WALL_NS] = OP_SECOND } };
	g_autofree char *busy = notes_of(&account);

	account.counters[OP_COUNT_WALL_NS] = 4 * OP_SECOND;

	g_autofree char *asleep = notes_of(&account);

	g_assert_cmpstr(busy, ==, "");
	g_assert_true(g_str_has_prefix(asleep, "the program was waiting for 75% of its wall time"));
}
