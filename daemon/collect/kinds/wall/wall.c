/*
 * Context switches divide a thread's time into three states: running, blocked and preempted. Each
 * thread has a timeline, which holds its present state and how far its time has been accounted for.
 * To "settle" a timeline is to account for its time up to some moment. That happens at each switch,
 * before a record changes the thread's labels, at each flush, and when the thread ends.
 *
 * Off-CPU time is exact, since switch records bound it. A wait is stored under the first of these
 * stacks that exists:
 *
 *   1. The stack at the switch, which the kernel gives only to privileged users.
 *   2. A stack that was polled from /proc during the wait (daemon/source/blocked.c).
 *   3. A guess. For a preemption, that is the thread's last clock sample. A blocked wait of under
 *      two poll intervals may escape the polls, and gets the stack of the last such wait that had
 * one.
 *   4. The placeholder [unseen wait].
 *
 * Time under the second and third is also counted as approximate.
 *
 * On-CPU time is stored by the clock samples, one period for each. Running adds to the timeline's
 * unsampled_ns, and each sample subtracts its period. Whatever builds up beyond two periods, or is
 * left when the thread ends, is stored as [not sampled]. That is mostly time in a kernel that the
 * user may not sample, and the time of threads that end within a period.
 *
 * If the kernel drops switch records, the state is unknown until the thread's next switch or
 * sample, and the time between is stored as [lost]. Waits in the middle of an exec are put off
 * until the new program is mapped, so that they carry its name, and are stored as [unseen wait].
 *
 * So every nanosecond of a thread is stored once, and its rows add up to its wall time. They exceed
 * that only if its samples stand for more CPU time than it had. While recording is paused, the same
 * amounts are counted as paused instead.
 *
 * For example, with a period of 1 ms, a thread that starts at 0:
 *
 *   ms    record                 what is stored                 unsampled_ns
 *   1.0   sample in compute()    1 ms of CPU in compute()       -1.0 ms
 *   1.4   stack in read()                                       -1.0 ms
 *   1.4   switch out, blocked                                    0.4 ms
 *   9.4   switch in              8 ms blocked in read()          0.4 ms
 *   9.7   exit                   0.7 ms of CPU, [not sampled]    0
 */

#include "daemon/collect/kinds/wall/wall.h"

#include "daemon/collect/kinds/deferred_rows.h"
#include "daemon/collect/kinds/marks.h"
#include "daemon/collect/kinds/wall/listeners.h"
#include "daemon/collect/kinds/wall/polled_stack.h"
#include "libop/store/kinds/wall.h"

/* A poll nearly always finds a wait that is longer than this. */
#define BRIEF_WAIT (2 * OPD_POLL_INTERVAL)
/* A thread's samples may lag this far behind its CPU time by chance. */
#define MOST_UNSAMPLED_PERIODS 2

/* Stacks are ids of the deferred rows, or 0 for none. */
struct timeline {
	uint32_t pid, tid;
	uint64_t settled;     /* All time before this is accounted for. */
	int64_t unsampled_ns; /* The settled CPU time, less what samples have stored. */

	/* The present state. */
	enum opd_thread_state state;
	uint64_t since;
	uint32_t stack;	     /* The stack of this wait. */
	bool is_approximate; /* @stack was polled. */
	bool was_polled;     /* A poll was asked for, whether or not it gave a stack. */
	bool is_lost;	     /* A switch may be missing, so @state cannot be trusted. */

	uint32_t next_stack;	  /* The stack of the switch that is about to be recorded. */
	uint32_t last_sampled;	  /* The stack of the last clock sample. */
	uint32_t last_brief_wait; /* The stack of the last brief blocked wait that had one. */

	/* Settled waits that are not stored yet, because the thread's new program is not known. */
	uint64_t blocked_in_exec, preempted_in_exec;
};

struct opd_wall {
	struct opd_recording *recording;
	struct opd_deferred_rows *rows;
	GHashTable *timelines; /* By tid. */
	struct opd_listeners listeners;
};

/* Where one sort of time goes, besides the weight. */
struct time_class {
	enum op_wall_column column; /* 0 if it has none. */
	enum op_counter counter;
};

static const struct time_class blocked_time = { OP_WALL_BLOCKED, OP_COUNT_BLOCKED_NS };
static const struct time_class preempted_time = { OP_WALL_PREEMPTED, OP_COUNT_PREEMPTED_NS };
static const struct time_class lost_time = { .counter = OP_COUNT_LOST_NS };

static bool next_timeline(GHashTableIter *entries, struct timeline **line)
{
	return g_hash_table_iter_next(entries, NULL, (void **)line);
}

static struct timeline *find_timeline(const struct opd_wall *wall, uint32_t tid)
{
	return g_hash_table_lookup(wall->timelines, GUINT_TO_POINTER(tid));
}

static struct opd_thread *thread_of(struct opd_wall *wall, const struct timeline *line)
{
	struct opd_record who = { .pid = line->pid, .tid = line->tid, .time = line->settled };

	return opd_tasks_thread(wall->recording->tasks, &who);
}

/* Adds @amount nanoseconds to a row. Returns false if they were counted as paused instead. */
static bool store_time(struct opd_wall *wall, uint64_t time, struct opd_row_key key,
		       enum op_wall_column column, uint64_t samples, uint64_t amount)
{
	uint64_t values[OP_MOST_COLUMNS] = {
		[OP_SAMPLES_COLUMN] = samples, [OP_WEIGHT_COLUMN] = amount
	};

	if (wall->recording->is_paused) {
		opd_recording_count(wall->recording, time, OP_COUNT_PAUSED, samples);
		opd_recording_count(wall->recording, time, OP_COUNT_PAUSED_WEIGHT, amount);
		return false;
	}
	if (column)
		values[column] = amount;
	opd_deferred_rows_add(wall->rows, time, key, values);
	return true;
}

/*
 * Stores the time from where @line is settled until @end, with a part in each bucket that it
 * touches. The part in which the wait began counts as its one sample.
 */
static void store_in_buckets(struct opd_wall *wall, const struct timeline *line, uint64_t end,
			     uint32_t stack, struct time_class class)
{
	const struct opd_recording *recording = wall->recording;
	struct opd_row_key key = opd_deferred_rows_key(wall->rows, thread_of(wall, line), stack);
	uint64_t bucket_ns = recording->headers->bucket_ns;

	for (uint64_t from = line->settled; from < end;) {
		uint64_t elapsed = op_sub_saturating(from + recording->clock_offset,
						     recording->headers->start_time);
		uint64_t part = MIN(end - from, bucket_ns - elapsed % bucket_ns);

		store_time(wall, from, key, class.column, from == line->since, part);
		from += part;
	}
	if (!recording->is_paused)
		opd_recording_count(recording, end, class.counter, end - line->settled);
}

/* Polls find brief waits in proportion to their time, so the last one found stands for the rest. */
static uint32_t guess_stack(const struct timeline *line, uint64_t end)
{
	if (line->state == OPD_PREEMPTED)
		return line->last_sampled;
	return end - line->since < BRIEF_WAIT ? line->last_brief_wait : 0;
}

/* Stores the wait of @line from where it is settled until @end. */
static void store_wait(struct opd_wall *wall, const struct timeline *line, uint64_t end)
{
	bool is_exact = line->stack && !line->is_approximate;
	uint32_t stack = line->stack ? line->stack : guess_stack(line, end);
	enum op_counter doubt = stack ? OP_COUNT_APPROXIMATE_NS : OP_COUNT_UNSEEN_WAIT_NS;

	if (!stack)
		stack = opd_deferred_rows_placeholder(wall->rows, OP_PLACEHOLDER_UNSEEN_WAIT);
	store_in_buckets(wall, line, end, stack,
			 line->state == OPD_BLOCKED ? blocked_time : preempted_time);
	if (!is_exact && !wall->recording->is_paused)
		opd_recording_count(wall->recording, end, doubt, end - line->settled);
}

/* Stores *@amount nanoseconds of an exec as one wait that has just ended, and clears it. */
static void store_wait_in_exec(struct opd_wall *wall, const struct timeline *line,
			       enum opd_thread_state state, uint64_t *amount)
{
	if (!*amount)
		return;

	struct timeline wait = {
		.pid = line->pid,
		.tid = line->tid,
		.state = state,
		.since = line->settled - *amount,
		.settled = line->settled - *amount,
	};

	store_wait(wall, &wait, line->settled);
	*amount = 0;
}

/* Stores the unsampled CPU time of @line that exceeds @allowance. */
static void store_unsampled(struct opd_wall *wall, struct timeline *line, uint64_t time,
			    uint64_t allowance)
{
	if (line->unsampled_ns <= (int64_t)allowance)
		return;

	uint64_t excess = (uint64_t)line->unsampled_ns - allowance;
	uint32_t stack = opd_deferred_rows_placeholder(wall->rows, OP_PLACEHOLDER_NOT_SAMPLED);
	struct opd_row_key key = opd_deferred_rows_key(wall->rows, thread_of(wall, line), stack);

	line->unsampled_ns = (int64_t)allowance;
	if (store_time(wall, time, key, OP_WALL_CPU, 0, excess))
		opd_recording_count(wall->recording, time, OP_COUNT_NOT_SAMPLED_NS, excess);
}

static enum opd_span_state span_state(const struct timeline *line)
{
	if (line->is_lost)
		return OPD_SPAN_LOST;
	if (line->state == OPD_RUNNING)
		return OPD_SPAN_RUNNING;
	return line->state == OPD_BLOCKED ? OPD_SPAN_BLOCKED : OPD_SPAN_RUNNABLE;
}

static void tell_span(struct opd_wall *wall, const struct timeline *line, uint64_t end)
{
	uint32_t stack = line->stack ? line->stack : guess_stack(line, end);

	if (line->is_lost)
		stack = opd_deferred_rows_placeholder(wall->rows, OP_PLACEHOLDER_LOST);
	else if (line->state == OPD_RUNNING)
		stack = 0;
	else if (!stack)
		stack = opd_deferred_rows_placeholder(wall->rows, OP_PLACEHOLDER_UNSEEN_WAIT);

	struct opd_span span = {
		.pid = line->pid,
		.tid = line->tid,
		.from = line->settled,
		.to = end,
		.state = span_state(line),
		.key = opd_deferred_rows_key(wall->rows, thread_of(wall, line), stack),
		.reason = OP_WAIT_UNKNOWN,
		.is_paused = wall->recording->is_paused,
	};

	OPD_TELL(&wall->listeners, spent, &span);
}

/* Accounts for the time from where @line is settled until the later time @end. */
static void account_until(struct opd_wall *wall, struct timeline *line, uint64_t end,
			  bool is_in_exec)
{
	uint64_t passed = end - line->settled;

	tell_span(wall, line, end);
	if (line->is_lost)
		store_in_buckets(wall, line, end,
				 opd_deferred_rows_placeholder(wall->rows, OP_PLACEHOLDER_LOST),
				 lost_time);
	else if (line->state == OPD_RUNNING)
		line->unsampled_ns += (int64_t)passed;
	else if (!is_in_exec)
		store_wait(wall, line, end);
	else if (line->state == OPD_BLOCKED)
		line->blocked_in_exec += passed;
	else
		line->preempted_in_exec += passed;
	line->settled = end;
}

/* Settles @line up to @time. With @is_last the timeline ends there, so nothing is put off. */
static void settle(struct opd_wall *wall, struct timeline *line, uint64_t time, bool is_last)
{
	bool is_in_exec = !is_last && !thread_of(wall, line)->process->application;

	if (time > line->settled)
		account_until(wall, line, time, is_in_exec);
	if (is_in_exec)
		return;
	store_wait_in_exec(wall, line, OPD_BLOCKED, &line->blocked_in_exec);
	store_wait_in_exec(wall, line, OPD_PREEMPTED, &line->preempted_in_exec);
	store_unsampled(wall, line, time,
			is_last ? 0 : MOST_UNSAMPLED_PERIODS * wall->recording->headers->period);
}

static void enter_state(struct opd_wall *wall, struct timeline *line, enum opd_thread_state state,
			uint64_t time)
{
	/* Two switches off the CPU in a row mean that the one between them was dropped. */
	line->is_lost |= state != OPD_RUNNING && line->state != OPD_RUNNING;
	settle(wall, line, time, false);
	if (span_state(line) == OPD_SPAN_BLOCKED) {
		struct opd_wake_up wake_up = { .tid = line->tid,
					       .time = line->settled,
					       .reason = OP_WAIT_UNKNOWN,
					       .waker = OP_WAKER_UNKNOWN };

		OPD_TELL(&wall->listeners, woken, &wake_up);
	}
	if (line->state == OPD_BLOCKED && line->stack && time - line->since < BRIEF_WAIT)
		line->last_brief_wait = line->stack;
	line->state = state;
	line->since = line->settled;
	line->stack = line->next_stack;
	line->next_stack = 0;
	line->is_lost = line->is_approximate = line->was_polled = false;
}

static struct timeline *add_timeline(struct opd_wall *wall, const struct opd_record *record,
				     enum opd_thread_state state)
{
	struct timeline *line = g_new(struct timeline, 1);

	*line = (struct timeline){
		.pid = record->pid,
		.tid = record->tid,
		.state = state,
		.since = record->time,
		.settled = record->time,
	};
	g_hash_table_insert(wall->timelines, GUINT_TO_POINTER(record->tid), line);

	struct opd_life_start start = {
		.pid = record->pid,
		.tid = record->tid,
		.parent_tid = record->type == OPD_FORK ? record->parent.tid : 0,
		.time = record->time,
		.state = span_state(line),
	};

	OPD_TELL(&wall->listeners, started, &start);
	return line;
}

/*
 * Returns the timeline of the thread of @record, which begins with its first record. Returns NULL
 * for a thread that has ended, since the kernel still switches and samples it for a moment.
 */
static struct timeline *get_timeline(struct opd_wall *wall, const struct opd_record *record)
{
	struct timeline *line = find_timeline(wall, record->tid);
	bool is_initial = record->type == OPD_SWITCH && record->change.is_initial;

	if (line || record->pid == UINT32_MAX ||
	    opd_tasks_thread(wall->recording->tasks, record)->has_exited)
		return line;
	return add_timeline(wall, record, is_initial ? record->change.state : OPD_RUNNING);
}

static void add_sample(void *state, const struct opd_record *record, struct opd_thread *thread,
		       const struct opd_stack *stack, uint64_t weight)
{
	struct opd_wall *wall = state;
	uint32_t id = opd_deferred_rows_intern(wall->rows, *stack, record->time);
	struct opd_row_key key = opd_deferred_rows_key(wall->rows, thread, id);

	if (store_time(wall, record->time, key, OP_WALL_CPU, 1, weight))
		opd_recording_count_stack(wall->recording, record->time, *stack, 1);

	struct timeline *line = get_timeline(wall, record);

	if (!line)
		return;
	/* A sample proves that the thread has run for a period, whatever the switches said. */
	if (record->time > line->settled && (line->state != OPD_RUNNING || line->is_lost)) {
		line->is_lost = true;
		enter_state(wall, line, OPD_RUNNING, op_sub_saturating(record->time, weight));
	}
	line->unsampled_ns -= (int64_t)weight;
	line->last_sampled = id;
	OPD_TELL(&wall->listeners, sampled, record, key, weight);
}

/* Walks and interns the user stack of @record with @locate. Returns 0 if it has none of use. */
static uint32_t intern_wait_stack(struct opd_wall *wall, const struct opd_record *record,
				  __typeof__(opd_locate_user_stack) *locate)
{
	const struct opd_recording *recording = wall->recording;
	struct opd_thread *thread = opd_tasks_thread(recording->tasks, record);

	if (!thread->process->application || !record->sample.register_mask)
		return 0;

	struct opd_stack stack =
		locate(recording->locator, record, thread, recording->deepest_stack);

	/* During an exec, the registers are still those of the old program. */
	if (stack.is_unmapped)
		return 0;
	if (!recording->is_paused)
		opd_recording_count_stack(recording, record->time, stack, 1);
	return opd_deferred_rows_intern(wall->rows, stack, record->time);
}

static void take_switch_stack(struct opd_wall *wall, const struct opd_record *record)
{
	struct timeline *line = get_timeline(wall, record);
	uint32_t stack = line ? intern_wait_stack(wall, record, opd_locate_user_stack) : 0;

	if (stack) {
		line->next_stack = stack;
		line->is_approximate = false;
	}
}

/* A polled stack is of use only if the thread stayed in one wait while it was read. */
static void take_polled_stack(struct opd_wall *wall, const struct opd_record *record)
{
	struct timeline *line = find_timeline(wall, record->tid);

	if (!line || line->state != OPD_BLOCKED || line->since > record->poll_start)
		return;

	uint32_t stack = intern_wait_stack(wall, record, opd_locate_polled_stack);

	if (stack) {
		line->stack = stack;
		line->is_approximate = true;
	}
}

static void take_switch(struct opd_wall *wall, const struct opd_record *record)
{
	struct timeline *line = get_timeline(wall, record);

	if (line && !record->change.is_initial)
		enter_state(wall, line, record->change.state, record->time);
}

/* The kernel does not say whose switches it dropped, so every thread is in doubt. */
static void take_loss(struct opd_wall *wall, const struct opd_record *record)
{
	GHashTableIter entries;
	struct timeline *line;

	for (g_hash_table_iter_init(&entries, wall->timelines); next_timeline(&entries, &line);) {
		settle(wall, line, record->time, false);
		line->is_lost = true;
	}
}

/* An exec ends all threads of the old program, and one goes on in the new. */
static void take_exec(struct opd_wall *wall, const struct opd_record *record)
{
	GHashTableIter entries;
	struct timeline *line;

	for (g_hash_table_iter_init(&entries, wall->timelines); next_timeline(&entries, &line);) {
		if (line->pid == record->pid) {
			settle(wall, line, record->time, true);
			if (line->tid == record->tid)
				continue;
			OPD_TELL(&wall->listeners, ended, line->tid, line->settled);
			g_hash_table_iter_remove(&entries);
		}
	}
	line = find_timeline(wall, record->tid);
	if (!line) {
		add_timeline(wall, record, OPD_RUNNING);
		return;
	}
	*line = (struct timeline){
		.pid = line->pid, .tid = line->tid, .since = line->settled, .settled = line->settled
	};
	OPD_TELL(&wall->listeners, executed, line->tid, line->settled);
}

static void end_timeline(struct opd_wall *wall, struct timeline *line, uint64_t time)
{
	settle(wall, line, time, true);
	OPD_TELL(&wall->listeners, ended, line->tid, line->settled);
	g_hash_table_remove(wall->timelines, GUINT_TO_POINTER(line->tid));
}

/* A new thread waits for a CPU. One that had its tid before has ended unseen. */
static void take_fork(struct opd_wall *wall, const struct opd_record *record)
{
	struct timeline *line = find_timeline(wall, record->tid);

	if (line)
		end_timeline(wall, line, line->settled);
	add_timeline(wall, record, OPD_PREEMPTED);
}

static void take_exit(struct opd_wall *wall, const struct opd_record *record)
{
	struct timeline *line = get_timeline(wall, record);

	if (line)
		end_timeline(wall, line, record->time);
}

/* Settles the threads that the mark affects, so that their time so far keeps its labels. */
static void take_mark(struct opd_wall *wall, const struct opd_record *record)
{
	enum opd_mark_scope scope = opd_mark_scope(record);
	GHashTableIter entries;
	struct timeline *line;

	if (scope == OPD_MARK_AFFECTS_NOTHING)
		return;
	if (scope == OPD_MARK_AFFECTS_THREAD) {
		line = get_timeline(wall, record);
		if (line)
			settle(wall, line, record->time, false);
		return;
	}
	for (g_hash_table_iter_init(&entries, wall->timelines); next_timeline(&entries, &line);) {
		if (scope == OPD_MARK_AFFECTS_ALL || line->pid == record->pid)
			settle(wall, line, record->time, false);
	}
}

static void before_tasks(void *state, const struct opd_record *record)
{
	switch (record->type) {
	case OPD_SWITCH:
		take_switch(state, record);
		break;
	case OPD_SWITCH_STACK:
		take_switch_stack(state, record);
		break;
	case OPD_POLLED_STACK:
		take_polled_stack(state, record);
		break;
	case OPD_LOST_SWITCHES:
		take_loss(state, record);
		break;
	case OPD_FORK:
		take_fork(state, record);
		break;
	case OPD_EXEC:
		take_exec(state, record);
		break;
	case OPD_EXIT:
		take_exit(state, record);
		break;
	case OPD_MARK:
		take_mark(state, record);
		break;
	default:
		break;
	}
}

static bool is_blocked_without_stack(const struct timeline *line)
{
	return line->state == OPD_BLOCKED && !line->stack;
}

static void flush(void *state, uint64_t time)
{
	struct opd_wall *wall = state;
	GHashTableIter entries;
	struct timeline *line;

	for (g_hash_table_iter_init(&entries, wall->timelines); next_timeline(&entries, &line);) {
		/* A wait that has only just begun may yet get a stack from a poll. */
		if (!is_blocked_without_stack(line) || time > line->since + OP_BUCKET_NS)
			settle(wall, line, time, false);
	}
	OPD_TELL(&wall->listeners, flush, time);
}

static void finish(void *state, uint64_t time)
{
	struct opd_wall *wall = state;
	GHashTableIter entries;
	struct timeline *line;

	for (g_hash_table_iter_init(&entries, wall->timelines); next_timeline(&entries, &line);)
		settle(wall, line, time, true);
	OPD_TELL(&wall->listeners, finish, time);
}

GArray *opd_wall_take_unpolled(struct opd_wall *wall)
{
	GArray *threads = g_array_new(FALSE, FALSE, sizeof(struct opd_thread_id));
	GHashTableIter entries;
	struct timeline *line;

	for (g_hash_table_iter_init(&entries, wall->timelines); next_timeline(&entries, &line);) {
		struct opd_thread_id thread = { .pid = line->pid, .tid = line->tid };

		if (is_blocked_without_stack(line) && !line->was_polled) {
			line->was_polled = true;
			g_array_append_val(threads, thread);
		}
	}
	return threads;
}

static void *create(struct opd_recording *recording)
{
	struct opd_wall *wall = g_new(struct opd_wall, 1);

	*wall = (struct opd_wall){
		.recording = recording,
		.rows = opd_deferred_rows_new(recording),
		.timelines = g_hash_table_new_full(NULL, NULL, NULL, g_free),
	};
	opd_listeners_init(&wall->listeners, recording, wall->rows);
	return wall;
}

static void free_wall(void *state)
{
	struct opd_wall *wall = state;

	opd_listeners_clear(&wall->listeners);
	g_hash_table_unref(wall->timelines);
	opd_deferred_rows_free(wall->rows);
	g_free(wall);
}

const struct opd_kind_ops opd_wall_kind = {
	.needs = {
		.events = OPD_CLOCK_EVENT,
		.stacks = true,
		.follows_threads = true,
		.switch_records = true,
		.polled_stacks = true,
		.runtime = &opd_marks_runtime,
	},
	.create = create,
	.free = free_wall,
	.add_sample = add_sample,
	.before_tasks = before_tasks,
	.flush = flush,
	.finish = finish,
};
