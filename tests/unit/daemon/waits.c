/* The reasons and the causes of waits, on made-up records. */

#include <netinet/in.h>
#include <sys/syscall.h>

#include "daemon/collect/kinds/wall/stand_ins.h"
#include "daemon/collect/kinds/wall/wall.h"
#include "daemon/source/scheduler/polled_calls.h"
#include "libop/store/kinds/kinds.h"
#include "libpp/profile/load.h"
#include "tests/unit/fixture.h"

#define PID 7
#define OTHER 8
#define MS OP_MILLISECOND

static struct fixture *begin_wall(bool has_wake_ups)
{
	struct fixture *fixture = fixture_new();

	op_describe_kind(&fixture->header, OP_KIND_WALL);
	fixture->header.period = PERIOD;
	fixture->options.deepest_stack = 8;
	feed_exec(fixture, 1, PID, "/bin/app");
	opd_wall_expect_polls(opd_collector_kind_state(fixture->collector, &opd_wall_kind),
			      (struct opd_poll_terms){ .has_wake_ups = has_wake_ups });
	return fixture;
}

static void feed_at(struct fixture *fixture, uint64_t time, uint32_t tid, struct opd_record record)
{
	record.pid = record.pid ? record.pid : PID;
	record.tid = tid;
	record.time = time;
	feed(fixture, record);
}

static void enter(struct fixture *fixture, uint64_t time, uint32_t tid, enum opd_thread_state state)
{
	feed_at(fixture, time, tid,
		(struct opd_record){ .type = OPD_SWITCH, .change.state = state });
}

static void start_thread(struct fixture *fixture, uint64_t time, uint32_t tid)
{
	feed_at(fixture, time, tid,
		(struct opd_record){ .type = OPD_FORK, .parent = { PID, PID } });
	enter(fixture, time, tid, OPD_RUNNING);
}

static void wake(struct fixture *fixture, uint64_t time, uint32_t by, enum op_waker waker)
{
	feed_at(fixture, time, by,
		(struct opd_record){ .type = OPD_WAKE_UP,
				     .waking = { .woken_tid = PID, .waker = waker } });
}

static void report(struct fixture *fixture, uint64_t time, uint32_t tid,
		   struct opd_thread_status status)
{
	status.poll_start = time - 1;
	feed_at(fixture, time, tid,
		(struct opd_record){ .type = OPD_THREAD_STATUS, .status = status });
}

static void flush_at(struct fixture *fixture, uint64_t time)
{
	opd_collector_advance(fixture->collector, time);
	g_assert_true(opd_collector_flush(fixture->collector, NULL));
}

static void finish_at(struct fixture *fixture, uint64_t time)
{
	opd_collector_advance(fixture->collector, time);
	opd_collector_finish(fixture->collector);
	fixture_load(fixture, NULL);
}

/* Sums the rows of @tid, or with a @marker only those that have it on top. */
static uint64_t figure_in(struct fixture *fixture, const char *measure, uint32_t tid,
			  const char *marker)
{
	struct pp_request request = { fixture->spec,
				      fixture->directory,
				      .retain = PP_LABEL_THREAD,
				      .measures = (const char *[]){ measure, NULL },
				      .figures = PP_ANY_JOIN,
				      .allow_empty = true };
	OP_AUTO(pp_rows) rows = pp_load(&request, NULL);
	struct pp_cost cost = { 0 };

	PP_EACH_ROW(row, rows) {
		const struct op_tables *tables = rows->profile->tables;
		struct op_frame top = op_frame_at(tables, pp_row_frame(rows->profile, row));

		if (op_context_at(tables, row->context)->tid == tid &&
		    (!marker || g_str_equal(op_image_at(tables, top.image)->image.path, marker)))
			pp_cost_add(&cost, row->cost);
	}
	return cost.weight;
}

static uint64_t figure_of(struct fixture *fixture, const char *measure, uint32_t tid)
{
	return figure_in(fixture, measure, tid, NULL);
}

TEST(a_wake_up_ends_blocked_time_and_is_charged_to_a_thread, "/waits/wake-ups")
{
	OP_AUTO(fixture) fixture = begin_wall(true);

	start_thread(fixture, 10, OTHER);
	enter(fixture, 1 * MS, PID, OPD_BLOCKED);
	flush_at(fixture, 1000 * MS);
	wake(fixture, 1501 * MS, OTHER, OP_WAKER_THREAD);
	enter(fixture, 1600 * MS, PID, OPD_RUNNING);
	/* An interrupt lands on the other thread. */
	enter(fixture, 1700 * MS, PID, OPD_BLOCKED);
	wake(fixture, 1720 * MS, OTHER, OP_WAKER_TIMER);
	enter(fixture, 1721 * MS, PID, OPD_RUNNING);
	/* A thread that is not recorded. */
	enter(fixture, 1800 * MS, PID, OPD_BLOCKED);
	wake(fixture, 1803 * MS, 99, OP_WAKER_THREAD);
	enter(fixture, 1803 * MS, PID, OPD_RUNNING);
	finish_at(fixture, 2000 * MS);
	g_assert_cmpuint(figure_of(fixture, "blocked-time", PID), ==, 1523 * MS);
	g_assert_cmpuint(figure_of(fixture, "preempted-time", PID), ==, 100 * MS);
	g_assert_cmpuint(figure_of(fixture, "longest-wait", PID), ==, 1500 * MS);
	g_assert_cmpuint(figure_of(fixture, "wait-count", PID), ==, 5);
	g_assert_cmpuint(figure_of(fixture, "caused-wait-time", OTHER), ==, 1500 * MS);
	g_assert_cmpuint(figure_of(fixture, "caused-wait-time", 0), ==, 3 * MS);
}

TEST(an_early_wake_up_counts_only_if_no_other_follows, "/waits/early-wake-up")
{
	OP_AUTO(fixture) fixture = begin_wall(true);

	start_thread(fixture, 10, OTHER);
	wake(fixture, 1 * MS - 500, OTHER, OP_WAKER_THREAD);
	enter(fixture, 1 * MS, PID, OPD_BLOCKED);
	enter(fixture, 8 * MS, PID, OPD_RUNNING);
	wake(fixture, 10 * MS - 500, OTHER, OP_WAKER_THREAD);
	enter(fixture, 10 * MS, PID, OPD_BLOCKED);
	wake(fixture, 30 * MS, OTHER, OP_WAKER_DEVICE);
	enter(fixture, 30 * MS, PID, OPD_RUNNING);
	finish_at(fixture, 40 * MS);
	g_assert_cmpuint(figure_of(fixture, "preempted-time", PID), ==, 7 * MS);
	g_assert_cmpuint(figure_of(fixture, "blocked-time", PID), ==, 20 * MS);
	g_assert_cmpuint(figure_of(fixture, "caused-wait-time", OTHER), ==, 0);
}

TEST(without_wake_ups_the_kernels_total_gives_the_run_queue, "/waits/run-queue")
{
	for (uint32_t seed = 0; seed < 5; seed++) {
		OP_AUTO(fixture) fixture = begin_wall(false);
		g_autoptr(GRand) random = g_rand_new_with_seed(seed);
		uint64_t time = 100, queued = 0, blocked = 0;

		start_thread(fixture, 10, OTHER);
		for (int turn = 0; turn <= 120; turn++) {
			bool is_blocked = g_rand_boolean(random);
			uint64_t asleep =
				is_blocked ? UINT64_C(1) << g_rand_int_range(random, 10, 31) : 0;
			uint64_t delay = UINT64_C(1) << g_rand_int_range(random, 10, 28);

			enter(fixture, time, OTHER, is_blocked ? OPD_BLOCKED : OPD_PREEMPTED);
			if (turn % 12 == 0)
				flush_at(fixture, time + asleep + delay / 2);
			enter(fixture, time += asleep + delay, OTHER, OPD_RUNNING);
			queued += delay;
			blocked += asleep;
			if (turn % 3 == 0)
				report(fixture, time + 10, OTHER,
				       (struct opd_thread_status){ .has_run_queue = true,
								   .run_queue_ns = queued });
			time += 1000;
		}
		finish_at(fixture, time);
		g_assert_cmpuint(figure_of(fixture, "preempted-time", OTHER), ==, queued);
		g_assert_cmpuint(figure_of(fixture, "blocked-time", OTHER), ==, blocked);
	}
}

TEST(a_wait_without_a_reading_is_marked_from_its_last_poll_on, "/waits/unread-run-queue")
{
	OP_AUTO(fixture) fixture = begin_wall(false);

	start_thread(fixture, 10, OTHER);
	enter(fixture, 1 * MS, OTHER, OPD_BLOCKED);
	enter(fixture, 11 * MS, OTHER, OPD_RUNNING);
	report(fixture, 12 * MS, OTHER,
	       (struct opd_thread_status){ .has_run_queue = true, .run_queue_ns = 2 * MS });
	enter(fixture, 20 * MS, OTHER, OPD_BLOCKED);
	report(fixture, 50 * MS + 1, OTHER,
	       (struct opd_thread_status){ .state = OPD_FOUND_BLOCKED });
	enter(fixture, 57 * MS, OTHER, OPD_RUNNING);
	feed_at(fixture, 58 * MS, OTHER, (struct opd_record){ .type = OPD_EXIT });
	finish_at(fixture, 60 * MS);
	g_assert_cmpuint(figure_in(fixture, "blocked-time", OTHER, "[blocked or preempted]"), ==,
			 7 * MS);
	g_assert_cmpuint(figure_of(fixture, "blocked-time", OTHER), ==, 45 * MS);
	g_assert_cmpuint(figure_of(fixture, "preempted-time", OTHER), ==, 2 * MS);
	g_assert_cmpuint(figure_of(fixture, "longest-wait", OTHER), ==, 37 * MS);
	g_assert_cmpuint(figure_of(fixture, "wait-count", OTHER), ==, 3);
}

TEST(a_path_whose_exit_is_lost_is_made_up_to_the_wall_time, "/waits/lost-end-of-path")
{
	OP_AUTO(fixture) fixture = begin_wall(true);

	opd_collector_set_command(fixture->collector, PID);
	enter(fixture, 1 * MS, PID, OPD_BLOCKED);
	enter(fixture, 5 * MS + 1, PID, OPD_RUNNING);
	feed(fixture,
	     (struct opd_record){ .type = OPD_LOST_TASK_RECORDS, .time = 250 * MS, .lost = 1 });
	opd_collector_advance(fixture->collector, 300 * MS + 1);
	opd_collector_count(fixture->collector, 0, OP_COUNT_WALL_NS, 300 * MS);
	finish_at(fixture, 300 * MS + 1);
	g_assert_cmpuint(figure_of(fixture, "critical-time", PID), ==, 5 * MS);
	g_assert_cmpuint(figure_in(fixture, "critical-time", 0, "[unknown path]"), ==, 295 * MS);
}

TEST(a_thread_whose_exit_is_lost_ends_where_it_was_last_seen, "/waits/lost-exit")
{
	OP_AUTO(fixture) fixture = begin_wall(true);

	for (uint32_t tid = OTHER; tid < OTHER + 3; tid++) {
		start_thread(fixture, 10, tid);
		enter(fixture, 1 * MS, tid, OPD_PREEMPTED);
		enter(fixture, 2 * MS + 10, tid, OPD_RUNNING);
	}
	flush_at(fixture, 1000 * MS);
	feed(fixture,
	     (struct opd_record){ .type = OPD_LOST_TASK_RECORDS, .time = 1500 * MS, .lost = 2 });
	report(fixture, 1600 * MS, OTHER, (struct opd_thread_status){ .state = OPD_FOUND_GONE });
	report(fixture, 1600 * MS, OTHER + 1,
	       (struct opd_thread_status){ .state = OPD_FOUND_RUNNABLE });
	finish_at(fixture, 3000 * MS + 10);
	g_assert_cmpuint(figure_of(fixture, "wall-time", OTHER), ==, 2 * MS);
	g_assert_cmpuint(figure_of(fixture, "wall-time", OTHER + 1), ==, 3000 * MS);
	g_assert_cmpuint(figure_of(fixture, "wall-time", OTHER + 2), ==, 2 * MS);
}

/* Two sites have equal shares of short waits, and a third as much in long ones. */
TEST(unseen_waits_are_estimated_without_bias, "/waits/stand-ins")
{
	static const uint64_t lengths[] = { [1] = 50000, [2] = 50000, [3] = 4 * MS };
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	g_autofree struct opd_stand_ins *stand_ins = NULL;
	double found[4] = { 0 }, total = 0;

	for (int turn = 0; turn < 800000; turn++) {
		uint32_t site = turn % 81 ? (uint32_t)g_rand_int_range(random, 1, 3) : 3;
		uint64_t length = lengths[site] + lengths[site] * (g_rand_int(random) % 16) / 100;

		if (g_rand_double(random) * OPD_POLL_INTERVAL < (double)length)
			opd_stand_ins_note(&stand_ins, length,
					   (struct opd_wait_site){ site, site });
		else
			site = opd_stand_ins_take(stand_ins, length).stack;
		found[site] += (double)length;
		total += (double)length;
	}
	g_assert_cmpfloat_with_epsilon(found[1] / total, 0.25, 0.02);
	g_assert_cmpfloat_with_epsilon(found[2] / total, 0.25, 0.02);
	g_assert_cmpfloat_with_epsilon(found[3] / total, 0.5, 0.01);
	g_assert_cmpuint(opd_stand_ins_take(stand_ins, MS).stack, ==, 0);
}

TEST(the_text_of_proc_gives_the_call_and_its_socket, "/waits/proc")
{
	g_autofree char *text =
		g_strdup_printf("%d 0x3 0x10 0x1 0x0 0x0 0x0 0x7ffd00 0x7f0010", SYS_read);
	struct opd_polled_call call = opd_parse_polled_call(text);
	struct opd_sockets *sockets = opd_sockets_new();
	char tcp[] = "  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt  "
		     " uid  timeout inode\n"
		     "   0: 0100007F:C350 0100007F:1538 01 00000000:00000000 00:00000000 00000000  "
		     "   0        0 41 1 0 20\n   1:";
	char local[] = "0000000000000000: 00000003 00000000 00000000 0001 03    42 /run/a b\n";
	char room[OPD_OBJECT_BYTES];
	struct opd_record record = { 0 };

	g_assert_cmpuint(call.stack_pointer, ==, 0x7ffd00);
	g_assert_cmpuint(call.program_counter, ==, 0x7f0010);
	opd_sockets_parse(sockets, "tcp", tcp);
	opd_sockets_parse(sockets, "unix", local);
	for (uint64_t inode = 41; inode <= 42; inode++) {
		opd_sockets_find(sockets, 0, inode, &call.seen);
		opd_describe_call(&call.seen, &record, room);
		g_assert_cmpint(record.call.reason, ==, OP_WAIT_SOCKET);
		g_assert_cmpstr(record.call.name, ==, "read");
		g_assert_cmpstr(record.text, ==,
				inode == 41 ? "TCP to port 5432" : "Unix /run/a b");
	}
	opd_sockets_free(sockets);
	call = opd_parse_polled_call("-1 0x7ffd00 0x7f0010");
	opd_describe_call(&call.seen, &record, room);
	g_assert_cmpint(record.call.reason, ==, OP_WAIT_PAGE_FAULT);
	g_assert_cmpint(opd_parse_polled_call("running").outcome, ==, OPD_POLL_RUNNABLE);
	g_assert_cmpint(opd_parse_polled_call("0 0x1").outcome, ==, OPD_POLL_FAILED);
	g_assert_cmpint(opd_parse_polled_call(NULL).outcome, ==, OPD_POLL_FAILED);
}
