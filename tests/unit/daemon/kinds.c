/* Wall time, the heap and marks, on made-up records against a plain model. */

#include "libop/store/kinds/kinds.h"
#include "daemon/runtime/opsight.h"
#include "libop/store/kinds/heap.h"
#include "libop/store/kinds/wall.h"
#include "libpp/profile/load.h"
#include "tests/unit/fixture.h"

#define PID 7
#define SITES 6

static void begin(struct fixture *fixture, enum op_kind kind)
{
	op_describe_kind(&fixture->header, kind);
	fixture->header.period = kind == OP_KIND_HEAP ? 1 : PERIOD;
	fixture->options.deepest_stack = 8;
	feed_exec(fixture, 1, PID, "/bin/app");
}

static struct pp_rows *load(struct fixture *fixture, const char *measure, unsigned retain)
{
	struct pp_request request = { fixture->spec, fixture->directory, .retain = retain,
				      .measures = (const char *[]){ measure, NULL },
				      .allow_empty = true };

	return pp_load(&request, NULL);
}

static void end(struct fixture *fixture, uint64_t time)
{
	feed(fixture,
	     (struct opd_record){ .type = OPD_EXIT, .pid = PID, .tid = PID, .time = time });
	fixture_load(fixture, NULL);
}

static uint64_t total_of(struct fixture *fixture, const char *measure)
{
	OP_AUTO(pp_rows) rows = load(fixture, measure, 0);

	return rows->class_count ? rows->totals->weight : 0;
}

static void feed_switch(struct fixture *fixture, uint64_t time, enum opd_thread_state state)
{
	feed(fixture, (struct opd_record){ .type = OPD_SWITCH,
					   .pid = PID,
					   .tid = PID,
					   .time = time,
					   .change.state = state });
}

TEST(every_nanosecond_of_a_thread_is_stored_once, "/kinds/wall")
{
	for (uint32_t seed = 0; seed < 20; seed++) {
		OP_AUTO(fixture) fixture = fixture_new();
		g_autoptr(GRand) random = g_rand_new_with_seed(seed);
		uint64_t time = 1, spent[3] = { 0 };

		begin(fixture, OP_KIND_WALL);
		for (int turn = 0; turn < 200; turn++) {
			enum opd_thread_state state =
				turn % 2 ? (enum opd_thread_state)g_rand_int_range(random, 1, 3)
					 : OPD_RUNNING;
			uint64_t length = (uint64_t)1 << g_rand_int_range(random, 0, 30);

			feed_switch(fixture, time, state);
			if (turn % 7 == 0) {
				opd_collector_advance(fixture->collector, time + length / 2);
				g_assert_true(opd_collector_flush(fixture->collector, NULL));
			}
			spent[state] += length;
			time += length;
		}
		end(fixture, time);
		g_assert_cmpuint(total_of(fixture, "wall-time"), ==, time - 1);
		g_assert_cmpuint(total_of(fixture, "cpu-time"), ==, spent[OPD_RUNNING]);
		g_assert_cmpuint(total_of(fixture, "blocked-time"), ==, spent[OPD_BLOCKED]);
		g_assert_cmpuint(total_of(fixture, "preempted-time"), ==, spent[OPD_PREEMPTED]);
	}
}

TEST(time_around_a_dropped_switch_is_not_called_waiting, "/kinds/lost-switch")
{
	OP_AUTO(fixture) fixture = fixture_new();

	begin(fixture, OP_KIND_WALL);
	feed_switch(fixture, 100, OPD_BLOCKED);
	feed_switch(fixture, 1100, OPD_BLOCKED);
	feed_switch(fixture, 1130, OPD_RUNNING);
	feed(fixture, (struct opd_record){ .type = OPD_LOST_SWITCHES, .time = 1200, .lost = 1 });
	end(fixture, 1700);
	g_assert_cmpuint(total_of(fixture, "blocked-time"), ==, 30);
	g_assert_cmpuint(counter_of(fixture, OP_COUNT_LOST_NS), ==, 1570);
	g_assert_cmpuint(total_of(fixture, "wall-time"), ==, 1699);
}

TEST(a_wait_in_the_middle_of_an_exec_belongs_to_the_new_program, "/kinds/wait-in-exec")
{
	OP_AUTO(fixture) fixture = fixture_new();

	begin(fixture, OP_KIND_WALL);
	feed(fixture,
	     (struct opd_record){
		     .type = OPD_EXEC, .pid = PID, .tid = PID, .time = 50, .text = "new" });
	feed_switch(fixture, 100, OPD_BLOCKED);
	feed_switch(fixture, 1100, OPD_RUNNING);
	feed_mapping(fixture, 1200, PID, 0x1000, "/bin/new");
	end(fixture, 1700);

	OP_AUTO(pp_rows) rows = load(fixture, "blocked-time", 0);

	g_assert_cmpuint(rows->totals->weight, ==, 1000);
	PP_EACH_ROW(row, rows)
		g_assert_cmpstr(row->application, ==, "/bin/new");
}

static void feed_mark(struct fixture *fixture, uint64_t time, enum opsight_mark type,
		      uint64_t value, const char *name)
{
	feed(fixture, (struct opd_record){ .type = OPD_MARK,
					   .pid = PID,
					   .tid = PID,
					   .time = time,
					   .text = name,
					   .mark = { type, value } });
}

/* Ranges stand in for stacks, to tell the sites apart. */
TEST(peaks_and_leaks_are_those_of_a_plain_count, "/kinds/heap")
{
	static const char *const names[SITES] = { "0", "1", "2", "3", "4", "5" };

	for (uint32_t seed = 0; seed < 20; seed++) {
		OP_AUTO(fixture) fixture = fixture_new();
		g_autoptr(GRand) random = g_rand_new_with_seed(seed);
		uint64_t sizes[60] = { 0 }, serials[60], live[SITES] = { 0 },
			 at_peak[SITES] = { 0 }, sum = 0, peak = 0;

		begin(fixture, OP_KIND_HEAP);
		for (uint64_t time = 10; time < 1000; time++) {
			int block = g_rand_int_range(random, 0, G_N_ELEMENTS(sizes));
			uint64_t old = sizes[block];

			sizes[block] = old ? 0 : (uint64_t)g_rand_int_range(random, 1, 5000);
			serials[block] = old ? serials[block] : time;
			feed_mark(fixture, time, OPSIGHT_MARK_RANGE, 0, names[block % SITES]);
			feed(fixture,
			     (struct opd_record){ .type = old ? OPD_RELEASE : OPD_ALLOCATION,
						  .pid = PID,
						  .tid = PID,
						  .time = time,
						  .block = { serials[block], sizes[block] } });
			feed_mark(fixture, time, OPSIGHT_MARK_RANGE_END, 0, "");
			live[block % SITES] += sizes[block] - old;
			sum += sizes[block] - old;
			if (sum > peak)
				memcpy(at_peak, live, sizeof(live));
			peak = MAX(peak, sum);
		}
		end(fixture, 2000);
		for (int is_peak = 0; is_peak <= 1; is_peak++) {
			OP_AUTO(pp_rows) rows = load(
				fixture, is_peak ? "peak-bytes" : "leaked-bytes", PP_LABEL_RANGE);
			uint64_t found[SITES] = { 0 };

			PP_EACH_ROW(row, rows)
				found[*op_context_at(rows->profile->tables, row->context)->range -
				      '0'] += row->cost.weight;
			for (size_t site = 0; site < SITES; site++)
				g_assert_cmpuint(found[site], ==,
						 is_peak ? at_peak[site] : live[site]);
		}
	}
}

TEST(marks_come_back_as_they_were_set, "/kinds/marks")
{
	OP_AUTO(fixture) fixture = fixture_new();
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	uint64_t starts[301] = { 10 };
	int64_t values[300];

	begin(fixture, OP_KIND_WALL);
	for (size_t i = 0; i < G_N_ELEMENTS(values); i++) {
		values[i] = (int64_t)((uint64_t)g_rand_int(random) << 32 | g_rand_int(random)) >>
			    i % 64;
		starts[i + 1] = starts[i] + 2 + (g_rand_int(random) >> i % 32);
		feed_mark(fixture, starts[i], OPSIGHT_MARK_FRAME, i + 1, "");
		feed_mark(fixture, starts[i] + 1, OPSIGHT_MARK_COUNTER, (uint64_t)values[i], "n");
	}
	feed_mark(fixture, starts[300], OPSIGHT_MARK_FRAME_END, 0, "");
	end(fixture, starts[300] + 1);

	OP_AUTO(pp_rows) rows = load(fixture, "wall-time", PP_LABEL_ITERATION);

	g_assert_cmpuint(rows->profile->marks->len, ==, 600);
	for (guint i = 0; i < rows->profile->marks->len; i++) {
		const struct op_mark *mark =
			&g_array_index(rows->profile->marks, struct op_mark, i);
		size_t turn = i / 2;

		g_assert_cmpuint(mark->iteration, ==, turn + 1);
		g_assert_cmpuint(mark->time, ==, EPOCH + starts[turn] + i % 2);
		g_assert_cmpint(mark->value, ==,
				i % 2 ? values[turn] : (int64_t)(starts[turn + 1] - starts[turn]));
	}
}
