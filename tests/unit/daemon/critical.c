/* The critical path, on made-up schedules against a plain walk back from the end. */

#include "daemon/collect/path/critical.h"

#include "daemon/collect/path/charge.h"
#include "tests/unit/fixture.h"

#define MS OP_MILLISECOND
#define TYPES (OPD_STEP_PAUSED + 1)
#define MOST_THREADS 40
#define STACKS 4
#define BUCKETS 64

static const struct opd_grid grid = { .origin = 0, .bucket_ns = OP_BUCKET_NS };

/* The labels of a thread are its tid. */
static void describe(G_GNUC_UNUSED void *data, struct opd_span *span)
{
	span->key = (struct opd_row_key){ .labels = span->tid };
}

static struct opd_critical *new_critical(int directory, unsigned most_steps)
{
	return opd_critical_new((struct opd_critical_options){
		.paths = { .grid = grid, .directory = directory, .most_steps = most_steps },
		.describe = describe });
}

/* The thread 1 is the command's first. */
static void start(struct opd_critical *critical, uint32_t pid, uint32_t tid, uint32_t parent,
		  uint64_t time)
{
	opd_critical_start(critical,
			   &(struct opd_life_start){
				   .pid = pid, .tid = tid, .parent_tid = parent, .time = time },
			   pid == 1);
}

static void spend(struct opd_critical *critical, uint32_t tid, uint64_t to,
		  enum opd_span_state state, uint32_t stack)
{
	opd_critical_spend(critical,
			   &(struct opd_span){ .tid = tid,
					       .to = to,
					       .state = state,
					       .key = { .stack = stack, .labels = tid } });
}

static void wait_until(struct opd_critical *critical, struct opd_wake_up wake_up, uint32_t stack)
{
	spend(critical, wake_up.tid, wake_up.time, OPD_SPAN_BLOCKED, stack);
	opd_critical_wake(critical, &wake_up);
}

static void run_to_end(struct opd_critical *critical, uint32_t tid, uint64_t time)
{
	spend(critical, tid, time, OPD_SPAN_RUNNING, 0);
	opd_critical_end(critical, tid, time);
}

static void sample(struct opd_critical *critical, uint32_t tid, uint64_t time, uint32_t stack)
{
	opd_critical_sample(critical, &(struct opd_record){ .tid = tid, .time = time },
			    (struct opd_row_key){ .stack = stack, .labels = tid }, PERIOD);
}

struct sums {
	uint64_t ns[BUCKETS][MOST_THREADS][TYPES][STACKS];
	struct opd_charger *charger;
	uint64_t samples[MOST_THREADS][STACKS]; /* The periods of those on the path. */
};

static void take_charge(void *data, const struct opd_charge *charge)
{
	struct sums *sums = data;
	uint64_t bucket = MIN(charge->time / OP_BUCKET_NS, BUCKETS - 1);

	sums->ns[bucket][charge->key.labels][charge->type][charge->key.stack] += charge->ns;
}

static void take_step(void *data, const struct opd_step *step)
{
	struct sums *sums = data;

	if (step->type == OPD_STEP_SAMPLE)
		sums->samples[step->key.labels][step->key.stack] += step->ns;
	opd_charger_add(sums->charger, step);
}

static struct sums *charge(const struct opd_critical *critical, bool samples_kernel)
{
	struct sums *sums = g_new0(struct sums, 1);

	sums->charger =
		opd_charger_new((struct opd_charger_options){ .grid = grid,
							      .period = PERIOD,
							      .samples_kernel = samples_kernel,
							      .take = take_charge,
							      .data = sums });
	g_assert_true(opd_path_walk(opd_critical_path(critical), take_step, sums));
	opd_charger_end(sums->charger);
	return sums;
}

static uint64_t total(const struct sums *sums, uint32_t tid, enum opd_step_type type,
		      uint32_t stack)
{
	uint64_t ns = 0;

	for (int bucket = 0; bucket < BUCKETS; bucket++)
		ns += sums->ns[bucket][tid][type][stack];
	return ns;
}

/* A state of a made-up thread, from when it was entered until the next. */
struct state {
	uint64_t since;
	enum opd_span_state state;
	uint32_t stack;
	enum op_waker waker;
	uint32_t follows; /* The waker that the path goes on with, or 0. */
};

struct sample {
	uint64_t time;
	uint32_t tid, stack;
};

struct schedule {
	GRand *random;
	struct opd_critical *critical;
	uint64_t now;
	uint32_t count; /* Tids go from 1 to this. */
	struct made_thread {
		GArray *states;
		uint32_t parent;
		uint64_t end, running_ns;
	} threads[MOST_THREADS];
	GArray *samples;
};

static uint32_t pick(const struct schedule *schedule, uint32_t count)
{
	return (uint32_t)g_rand_int_range(schedule->random, 0, (int)count);
}

static struct state *present(const struct schedule *schedule, uint32_t tid)
{
	GArray *states = schedule->threads[tid].states;

	g_assert(states);
	return &g_array_index(states, struct state, states->len - 1);
}

static void tell_state(const struct schedule *schedule, uint32_t tid)
{
	const struct state *state = present(schedule, tid);

	spend(schedule->critical, tid, schedule->now, state->state, state->stack);
}

static void enter(struct schedule *schedule, uint32_t tid, enum opd_span_state next)
{
	struct made_thread *thread = &schedule->threads[tid];
	struct state state = { .since = schedule->now,
			       .state = next,
			       .stack = next == OPD_SPAN_RUNNING ? 0
								 : 1 + pick(schedule, STACKS - 1) };

	if (thread->states->len && present(schedule, tid)->state == OPD_SPAN_RUNNING)
		thread->running_ns += schedule->now - present(schedule, tid)->since;
	if (thread->states->len)
		tell_state(schedule, tid);
	g_array_append_val(thread->states, state);
}

static void create_thread(struct schedule *schedule, uint32_t parent)
{
	uint32_t tid = ++schedule->count;

	schedule->threads[tid] =
		(struct made_thread){ .states = OP_SLOTS_NEW(struct state), .parent = parent };
	start(schedule->critical, tid, tid, parent, schedule->now);
	enter(schedule, tid, parent ? OPD_SPAN_RUNNABLE : OPD_SPAN_RUNNING);
}

/* Ends the wait of @tid. If @other is running or has just exited, it may be the waker. */
static void wake(struct schedule *schedule, uint32_t tid, uint32_t other)
{
	struct made_thread *thread = &schedule->threads[tid];
	struct state *wait = present(schedule, tid);
	uint64_t price = 100 * (schedule->now - wait->since), end = schedule->threads[other].end;
	bool can_wake = present(schedule, other)->state == OPD_SPAN_RUNNING &&
			(!end || end + OP_SECOND > schedule->now);

	if (!can_wake && pick(schedule, 4))
		return;
	wait->waker = can_wake		  ? OP_WAKER_THREAD
		      : pick(schedule, 2) ? OP_WAKER_TIMER
					  : OP_WAKER_OUTSIDE;
	wait->follows = can_wake && price > thread->running_ns ? other : 0;
	if (can_wake)
		thread->running_ns = op_sub_saturating(thread->running_ns, price);
	wait_until(schedule->critical,
		   (struct opd_wake_up){ .tid = tid,
					 .time = schedule->now,
					 .waker = wait->waker,
					 .waker_tid = can_wake ? other : 0 },
		   wait->stack);
	enter(schedule, tid, OPD_SPAN_RUNNABLE);
}

static void end_thread(struct schedule *schedule, uint32_t tid)
{
	run_to_end(schedule->critical, tid, schedule->now);
	schedule->threads[tid].end = schedule->now;
}

static void act(struct schedule *schedule, uint32_t tid)
{
	enum opd_span_state state = present(schedule, tid)->state;
	uint32_t choice = pick(schedule, 100);
	struct sample taken = { schedule->now, tid, 1 + pick(schedule, STACKS - 1) };

	if (choice < 10) {
		tell_state(schedule, tid);
	} else if (state == OPD_SPAN_BLOCKED) {
		wake(schedule, tid, 1 + pick(schedule, schedule->count));
	} else if (state != OPD_SPAN_RUNNING) {
		enter(schedule, tid, OPD_SPAN_RUNNING);
	} else if (choice < 14 && schedule->count < MOST_THREADS - 1) {
		create_thread(schedule, tid);
	} else if (choice < 17 && tid != 1) {
		end_thread(schedule, tid);
	} else if (choice < 50) {
		sample(schedule->critical, tid, taken.time, taken.stack);
		g_array_append_val(schedule->samples, taken);
	} else {
		enter(schedule, tid,
		      choice < 85   ? OPD_SPAN_BLOCKED
		      : choice < 98 ? OPD_SPAN_RUNNABLE
				    : OPD_SPAN_LOST);
	}
}

static void add_expected(struct sums *sums, uint32_t tid, enum opd_step_type type, uint32_t stack,
			 struct pp_window time)
{
	for (uint64_t at = time.start, next; at < time.end; at = next) {
		next = MIN(time.end, (at / OP_BUCKET_NS + 1) * OP_BUCKET_NS);
		take_charge(sums, &(struct opd_charge){ .time = at,
							.ns = next - at,
							.key = { .stack = stack, .labels = tid },
							.type = type });
	}
}

static enum opd_step_type type_of(const struct state *state)
{
	if (state->state == OPD_SPAN_RUNNING)
		return OPD_STEP_RUNNING;
	if (state->state == OPD_SPAN_LOST)
		return OPD_STEP_LOST;
	return state->waker == OP_WAKER_OUTSIDE ? OPD_STEP_OUTSIDE_WAKER : OPD_STEP_WAITING;
}

static struct sums *walk_back(const struct schedule *schedule)
{
	struct sums *sums = g_new0(struct sums, 1);
	uint64_t time = schedule->now;

	for (uint32_t tid = 1; tid;) {
		const struct made_thread *thread = &schedule->threads[tid];
		const struct state *first = (void *)thread->states->data,
				   *state = present(schedule, tid);

		if (thread->end && thread->end < time) {
			add_expected(sums, tid, OPD_STEP_EXITING, 0,
				     (struct pp_window){ thread->end, time });
			time = thread->end;
		}
		while (state > first && state->since >= time)
			state--;
		if (state->since >= time || state->follows) {
			tid = state->since >= time ? thread->parent : state->follows;
			continue;
		}
		add_expected(sums, tid, type_of(state), state->stack,
			     (struct pp_window){ state->since, time });
		for (guint i = 0; i < schedule->samples->len; i++) {
			struct sample taken = g_array_index(schedule->samples, struct sample, i);

			if (taken.tid == tid && taken.time > state->since && taken.time <= time)
				sums->samples[tid][taken.stack] += PERIOD;
		}
		time = state->since;
	}
	return sums;
}

/* Takes the stacks off running time again. A stack that got some must have a sample on the path. */
static void forget_samples(struct sums *sums)
{
	for (size_t cell = 0; cell < (size_t)BUCKETS * MOST_THREADS * STACKS; cell++) {
		size_t stack = cell % STACKS, tid = cell / STACKS % MOST_THREADS;
		uint64_t(*ns)[STACKS] = sums->ns[cell / STACKS / MOST_THREADS][tid];

		g_assert_true(!ns[OPD_STEP_SAMPLE][stack] || sums->samples[tid][stack]);
		ns[OPD_STEP_RUNNING][0] += ns[OPD_STEP_SAMPLE][stack];
		ns[OPD_STEP_SAMPLE][stack] = 0;
	}
}

TEST(the_path_is_that_of_a_walk_back, "/critical/walk")
{
	OP_AUTO(fixture) fixture = fixture_new();

	for (uint32_t seed = 0; seed < 60; seed++) {
		g_autoptr(GRand) random = g_rand_new_with_seed(seed);
		g_autoptr(GArray) samples = OP_SLOTS_NEW(struct sample);
		OP_AUTO(opd_critical) critical =
			new_critical(fixture->store->images, 4U << seed % 10);
		struct schedule schedule = {
			.random = random, .critical = critical, .now = 5, .samples = samples
		};

		create_thread(&schedule, 0);
		for (int turn = 0; turn < 4000 || present(&schedule, 1)->state != OPD_SPAN_RUNNING;
		     turn++) {
			uint32_t tid = 1 + pick(&schedule, schedule.count);

			schedule.now += 1 + pick(&schedule, 1U << pick(&schedule, 16 + seed % 10));
			if (!schedule.threads[tid].end)
				act(&schedule, tid);
			if (turn % 100 == 0)
				opd_critical_sweep(critical, schedule.now);
		}
		g_assert_null(opd_critical_path(critical));
		end_thread(&schedule, 1);

		g_autofree struct sums *found = charge(critical, seed % 2),
				       *due = walk_back(&schedule);

		g_assert_cmpint(memcmp(found->samples, due->samples, sizeof(due->samples)), ==, 0);
		forget_samples(found);
		g_assert_cmpint(memcmp(found->ns, due->ns, sizeof(due->ns)), ==, 0);
		for (uint32_t tid = 1; tid <= schedule.count; tid++)
			g_array_unref(schedule.threads[tid].states);
	}
}

/*
 * Two threads take turns on the path, each with code of its own, 100,000 times a second. Both do
 * other things while they are off it, and the first is on it for three times as long.
 */
TEST(brief_turns_get_the_stacks_of_the_path_in_bounded_memory, "/critical/turns")
{
	OP_AUTO(fixture) fixture = fixture_new();
	OP_AUTO(opd_critical) critical = new_critical(fixture->store->images, 1024);
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	uint64_t now = 0;

	start(critical, 1, 1, 0, 0);
	start(critical, 1, 2, 1, 0);
	for (uint32_t turn = 0; turn < 200000; turn++) {
		uint32_t tid = 1 + turn % 2, other = 3 - tid;
		uint64_t length = tid == 1 ? 15000 : 5000;

		if (g_rand_double(random) * PERIOD < (double)length)
			sample(critical, tid, now + length / 2, 1);
		if (g_rand_double(random) * PERIOD < 2000)
			sample(critical, other, now + 1000, 2);
		spend(critical, other, now + 2000, OPD_SPAN_RUNNING, 0);
		now += length;
		wait_until(critical,
			   (struct opd_wake_up){ other, now, OP_WAIT_LOCK, OP_WAKER_THREAD, tid },
			   3);
	}
	run_to_end(critical, 2, now);
	run_to_end(critical, 1, now);
	g_assert_cmpuint(opd_critical_memory(critical), <, 256 << 10);

	g_autofree struct sums *sums = charge(critical, true);

	g_assert_cmpfloat_with_epsilon((double)total(sums, 1, OPD_STEP_SAMPLE, 1), 1500e6, 10e6);
	g_assert_cmpfloat_with_epsilon((double)total(sums, 2, OPD_STEP_SAMPLE, 1), 500e6, 10e6);
	g_assert_cmpuint(total(sums, 1, OPD_STEP_SAMPLE, 2) + total(sums, 2, OPD_STEP_SAMPLE, 2),
			 ==, 0);
}

TEST(time_in_a_hidden_kernel_is_not_given_to_samples, "/critical/hidden-kernel")
{
	OP_AUTO(opd_critical) critical = new_critical(-1, 64);

	start(critical, 1, 1, 0, 0);
	for (uint64_t time = 2 * MS; time <= 1000 * MS; time += 2 * MS)
		sample(critical, 1, time, 1);
	run_to_end(critical, 1, 1000 * MS);

	g_autofree struct sums *sums = charge(critical, false);

	g_assert_cmpuint(total(sums, 1, OPD_STEP_SAMPLE, 1), ==, 500 * MS);
	g_assert_cmpuint(total(sums, 1, OPD_STEP_RUNNING, 0), ==, 500 * MS);
}

TEST(a_wait_is_put_down_to_a_recent_exit, "/critical/unseen-wake-up")
{
	static const struct {
		uint64_t woken;
		uint32_t pid;
		enum op_wait_reason reason;
		bool is_followed;
		enum opd_step_type wait;
	} cases[] = {
		{ 101 * MS, 1, OP_WAIT_UNKNOWN, true, OPD_STEP_WAITING },
		{ 101 * MS, 2, OP_WAIT_UNKNOWN, true, OPD_STEP_WAITING },
		{ 400 * MS, 2, OP_WAIT_CHILD, true, OPD_STEP_WAITING },
		{ 400 * MS, 2, OP_WAIT_UNKNOWN, false, OPD_STEP_UNKNOWN_WAKER },
		{ 101 * MS, 2, OP_WAIT_TIMER, false, OPD_STEP_WAITING },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		OP_AUTO(opd_critical) critical = new_critical(-1, 64);
		uint64_t followed = cases[i].is_followed ? 100 * MS : 0;

		start(critical, 1, 1, 0, 0);
		start(critical, cases[i].pid, 2, 1, 0);
		run_to_end(critical, 2, 100 * MS);
		wait_until(critical,
			   (struct opd_wake_up){ 1, cases[i].woken, cases[i].reason,
						 OP_WAKER_UNKNOWN },
			   1);
		run_to_end(critical, 1, 500 * MS);

		g_autofree struct sums *sums = charge(critical, false);

		g_assert_cmpuint(total(sums, 2, OPD_STEP_RUNNING, 0), ==, followed);
		g_assert_cmpuint(total(sums, 1, cases[i].wait, 1), ==, cases[i].woken - followed);
	}
}

TEST(a_thread_that_an_exit_kills_is_not_the_end, "/critical/killed")
{
	for (int lives_on = 0; lives_on < 2; lives_on++) {
		OP_AUTO(opd_critical) critical = new_critical(-1, 64);

		start(critical, 1, 1, 0, 0);
		start(critical, 1, 2, 1, 0);
		run_to_end(critical, 1, 100 * MS);
		if (lives_on)
			sample(critical, 2, 102 * MS, 1);
		g_assert_null(opd_critical_path(critical));
		run_to_end(critical, 2, 103 * MS);

		g_autofree struct sums *sums = charge(critical, false);

		g_assert_cmpuint(total(sums, 1, OPD_STEP_RUNNING, 0), ==, lives_on ? 0 : 100 * MS);
		g_assert_cmpuint(total(sums, 2, OPD_STEP_EXITING, 0), ==, lives_on ? 0 : 3 * MS);
	}
}

TEST(a_thread_whose_fork_was_lost_has_a_lost_past, "/critical/lost-fork")
{
	OP_AUTO(opd_critical) critical = new_critical(-1, 64);

	start(critical, 1, 1, 0, 0);
	start(critical, 2, 2, 0, 200 * MS);
	wait_until(critical, (struct opd_wake_up){ 1, 300 * MS, OP_WAIT_PIPE, OP_WAKER_THREAD, 2 },
		   1);
	run_to_end(critical, 1, 300 * MS);

	g_autofree struct sums *sums = charge(critical, false);

	g_assert_cmpuint(total(sums, 2, OPD_STEP_LOST, 0), ==, 200 * MS);
	g_assert_cmpuint(total(sums, 2, OPD_STEP_RUNNING, 0), ==, 100 * MS);
}

TEST(a_process_goes_on_after_an_exec_by_its_second_thread, "/critical/exec")
{
	OP_AUTO(opd_critical) critical = new_critical(-1, 64);

	start(critical, 1, 1, 0, 0);
	start(critical, 1, 2, 1, 0);
	wait_until(critical, (struct opd_wake_up){ 1, 200 * MS, OP_WAIT_LOCK, OP_WAKER_THREAD, 2 },
		   1);
	run_to_end(critical, 1, 200 * MS);
	run_to_end(critical, 2, 200 * MS);
	start(critical, 1, 1, 0, 200 * MS);
	g_assert_null(opd_critical_path(critical));
	run_to_end(critical, 1, 300 * MS);

	g_autofree struct sums *sums = charge(critical, false);

	g_assert_cmpuint(total(sums, 2, OPD_STEP_RUNNING, 0), ==, 200 * MS);
	g_assert_cmpuint(total(sums, 1, OPD_STEP_RUNNING, 0), ==, 100 * MS);
}
