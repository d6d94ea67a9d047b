/*
 * Takes each record to the timeline of its thread (timeline.c), and decides how far a timeline may
 * be settled when its thread gives no record.
 *
 * Silence proves little. The kernel drops records when a ring is full, and a thread whose exit was
 * dropped would seem to run for ever. Without wake-ups, a thread that seems blocked may have been
 * woken long ago. So a flush settles such a thread only as far as something is known of it, and
 * /proc is asked about it now and then. One that is gone ends where it was last heard of.
 *
 * The kernel does not say whose switches it dropped, so after such a loss the state of every thread
 * is unknown until its next switch or sample, or until /proc shows it to be blocked.
 */

#include "daemon/collect/kinds/wall/wall.h"

#include "daemon/collect/kinds/marks.h"
#include "daemon/collect/kinds/wall/stacks.h"
#include "daemon/collect/kinds/wall/timeline.h"
#include "libop/pairs.h"

/* A clock that follows a thread keeps step with it. One of a whole CPU hits it only by chance. */
#define MOST_UNSAMPLED_PERIODS 2
#define MOST_UNSAMPLED_PERIODS_BY_CPU 64
/*
 * A blocked thread is asked about each time that its wait has grown by this part. The time since
 * the last answer may stay unknown, so a few threads are asked more often, at this pace in all.
 */
#define PART_BETWEEN_QUESTIONS 4
#define SILENCE_FOR_EACH_THREAD OP_MILLISECOND
#define SHORTEST_SILENCE (2 * OPD_POLL_INTERVAL)
#define LONGEST_SILENCE (OP_SECOND / 2)
/* If no answer comes for this long, a wait is stored without one. */
#define LONGEST_PATIENCE (5 * OP_SECOND)

struct opd_wall {
	struct opd_timelines all;
	struct opd_wait_stacks *stacks;
	GHashTable *lines; /* The struct opd_timeline of each tid. */
	struct opd_poll_terms terms;
	bool is_by_cpu;		 /* The clock is that of whole CPUs. */
	uint64_t stopped;	 /* When the recording of switches ended, or UINT64_MAX. */
	GArray *last_switches;	 /* The time of the last switch on each CPU. */
	uint64_t last_task_loss; /* When exits may last have been dropped, or 0. */
};

#define EACH_LINE(line, entries, wall)                                                             \
	for (g_hash_table_iter_init(entries, (wall)->lines);                                       \
	     g_hash_table_iter_next(entries, NULL, (void **)&(line));)

static struct opd_timeline *find_line(const struct opd_wall *wall, uint32_t tid)
{
	return g_hash_table_lookup(wall->lines, GUINT_TO_POINTER(tid));
}

static struct opd_timeline *add_line(struct opd_wall *wall, const struct opd_record *record,
				     enum opd_thread_state state)
{
	struct opd_timeline *line = opd_timeline_new(&wall->all, record, state);

	g_hash_table_insert(wall->lines, GUINT_TO_POINTER(record->tid), line);
	return line;
}

/* The idle task and those outside our pid namespace have the pid 0, and one in its last moments -1.
 */
static bool is_of_thread(const struct opd_record *record)
{
	return record->pid && record->pid != UINT32_MAX && record->tid != UINT32_MAX;
}

/*
 * Returns the timeline of the thread of @record, which begins with its first record. Returns NULL
 * for a thread that has ended, since the kernel still switches and samples it for a moment.
 */
static struct opd_timeline *get_line(struct opd_wall *wall, const struct opd_record *record)
{
	struct opd_timeline *line = find_line(wall, record->tid);
	bool is_initial = record->type == OPD_SWITCH && record->change.is_initial;

	if (line || !is_of_thread(record) ||
	    opd_tasks_thread(wall->all.recording->tasks, record)->has_exited)
		return line;
	return add_line(wall, record, is_initial ? record->change.state : OPD_RUNNING);
}

static void tell_end(struct opd_wall *wall, struct opd_timeline *line, uint64_t time)
{
	opd_timeline_close(&wall->all, line, time);
	OPD_TELL(&wall->all.listeners, ended, line->tid, line->settled);
}

static void end_line(struct opd_wall *wall, struct opd_timeline *line, uint64_t time)
{
	tell_end(wall, line, time);
	g_hash_table_remove(wall->lines, GUINT_TO_POINTER(line->tid));
}

/* A thread must run in order to exit, so one that is known to wait still exists. */
static bool may_have_ended(const struct opd_timeline *line)
{
	return line->phase.is_lost || line->phase.state == OPD_RUNNING;
}

static bool may_have_lost_exit(const struct opd_wall *wall, const struct opd_timeline *line)
{
	return may_have_ended(line) && wall->last_task_loss > line->heard;
}

/* No record announces a move to another cgroup, so only samples and switches show it. */
static void follow_cgroup(struct opd_wall *wall, const struct opd_record *record)
{
	if (!wall->is_by_cpu || !record->sample.cgroup)
		return;

	struct opd_thread *thread = opd_tasks_thread(wall->all.recording->tasks, record);

	if (thread->cgroup != record->sample.cgroup) {
		thread->cgroup = record->sample.cgroup;
		opd_tasks_relabel(wall->all.recording->tasks, thread);
	}
}

static void add_sample(void *state, const struct opd_record *record, struct opd_thread *thread,
		       const struct opd_stack *stack, uint64_t weight)
{
	struct opd_wall *wall = state;

	follow_cgroup(wall, record);

	uint32_t id = opd_deferred_rows_intern(wall->all.deferred, *stack, record->time);
	struct opd_row_key key = opd_deferred_rows_key(wall->all.deferred, thread, id);
	struct opd_timeline *line = get_line(wall, record);

	if (line) {
		if (record->time > line->settled)
			opd_timeline_find_running(
				&wall->all, line,
				op_sub_saturating(record->time, wall->is_by_cpu ? 0 : weight));
		/* A CPU's clock can hit a thread that has hardly run, which must not gain time by
		 * it. */
		if (wall->is_by_cpu)
			weight = (uint64_t)CLAMP(
				line->unsampled_ns +
					(int64_t)op_sub_saturating(record->time, line->settled),
				0, (int64_t)weight);
		line->unsampled_ns -= (int64_t)weight;
		line->last_sampled = id;
		line->heard = MAX(line->heard, record->time);
	}
	if (opd_wall_rows_add_cpu(wall->all.rows, record->time, key, 1, weight))
		opd_recording_count_stack(wall->all.recording, record->time, *stack, 1);
	if (line)
		OPD_TELL(&wall->all.listeners, sampled, record, key, weight);
}

/* BPF and perf_event may each give a part of the stack. */
static void take_switch_stack(struct opd_wall *wall, const struct opd_record *record)
{
	struct opd_timeline *line = find_line(wall, record->tid);

	if (!line)
		return;
	follow_cgroup(wall, record);

	struct opd_user_stack user = opd_wait_stacks_user(wall->stacks, record);

	if (user.id) {
		line->next.site.stack = user.id;
		line->next.lacks_scripts = user.lacks_scripts;
	}
	if (!line->next.kernel_stack)
		line->next.kernel_stack = opd_wait_stacks_kernel(wall->stacks, record);
}

static bool is_kernel_thread(struct opd_wall *wall, const struct opd_record *record)
{
	return !g_strcmp0(
		opd_tasks_thread(wall->all.recording->tasks, record)->process->application,
		OP_KERNEL_PATH);
}

static void take_switch(struct opd_wall *wall, const struct opd_record *record)
{
	struct opd_timeline *line = get_line(wall, record);

	if (record->change.is_initial)
		return;
	if (record->cpu != UINT32_MAX)
		OP_SLOT(wall->last_switches, uint64_t, record->cpu) = record->time;
	if (!line)
		return;

	struct opd_phase *next = &line->next;

	/* Where in the kernel a program was preempted says nothing of why. */
	if (next->kernel_stack && (next->site.stack ? record->change.state == OPD_BLOCKED
						    : next->site.reason == OP_WAIT_KERNEL ||
							      is_kernel_thread(wall, record)))
		next->site.stack =
			opd_wait_stacks_join(wall->stacks, next->site.stack, next->kernel_stack);
	opd_timeline_switch(&wall->all, line, record->change.state, record->time);
}

/* What a poll has read is of use only if the thread stayed in one wait meanwhile. */
static struct opd_timeline *find_polled(const struct opd_wall *wall,
					const struct opd_record *record, uint64_t poll_start)
{
	struct opd_timeline *line = find_line(wall, record->tid);

	return line && line->phase.state == OPD_BLOCKED && line->phase.since <= poll_start ? line
											   : NULL;
}

static void take_polled_stack(struct opd_wall *wall, const struct opd_record *record)
{
	struct opd_timeline *line = find_polled(wall, record, record->poll_start);

	if (!line)
		return;
	line->phase.blocked_until = line->heard = record->poll_start;
	if (line->phase.site.stack && !line->phase.lacks_scripts)
		return;

	uint32_t stack = opd_wait_stacks_user(wall->stacks, record).id;

	if (stack) {
		line->phase.site.stack =
			opd_wait_stacks_join(wall->stacks, stack, line->phase.kernel_stack);
		line->phase.is_approximate = true;
	}
}

static void take_call(struct opd_wall *wall, const struct opd_record *record)
{
	uint64_t poll_start = record->call.poll_start;
	struct opd_timeline *line =
		poll_start ? find_polled(wall, record, poll_start) : find_line(wall, record->tid);

	if (!line)
		return;

	struct opd_phase *phase = poll_start ? &line->phase : &line->next;

	if (!poll_start || !phase->site.reason)
		phase->site.reason = opd_reasons_intern(
			wall->all.reasons, record,
			opd_tasks_thread(wall->all.recording->tasks, record)->process);
}

/* A thread wakes its parent, or those that join it, after the record of its exit. */
static void identify_waker(struct opd_wall *wall, const struct opd_record *record,
			   struct opd_waking_seen *waking)
{
	struct opd_tasks *tasks = wall->all.recording->tasks;
	struct opd_timeline *line = find_line(wall, record->tid);
	bool is_recorded = line || (record->waking.is_exiting && is_of_thread(record) &&
				    opd_tasks_knows(tasks, record));
	g_autofree char *family = NULL;

	if (line) {
		opd_timeline_find_running(&wall->all, line, record->time);
		line->heard = MAX(line->heard, record->time);
	}
	waking->waker_tid = is_recorded ? record->tid : 0;
	/* The kernel's threads have numbers after a slash. */
	if (waking->waker.waker == OP_WAKER_KERNEL)
		family = g_strndup(record->waking.name, strcspn(record->waking.name, "/"));
	waking->waker.name =
		opd_wall_rows_name(wall->all.rows, family ? family : record->waking.name);
	if (family)
		return;
	if (!is_recorded) {
		waking->waker.waker = OP_WAKER_OUTSIDE;
		waking->waker.key = opd_wall_rows_outsider(wall->all.rows);
		return;
	}

	uint32_t stack = opd_wait_stacks_user(wall->stacks, record).id;

	if (!stack)
		stack = opd_deferred_rows_placeholder(wall->all.deferred,
						      record->waking.is_exiting
							      ? OP_PLACEHOLDER_EXIT
							      : OP_PLACEHOLDER_UNSEEN_WAKER);
	waking->waker.key =
		opd_deferred_rows_key(wall->all.deferred, opd_tasks_thread(tasks, record), stack);
}

static void take_wake_up(struct opd_wall *wall, const struct opd_record *record)
{
	struct opd_timeline *line = find_line(wall, record->waking.woken_tid);
	struct opd_waking_seen waking = { .time = record->time,
					  .waker.waker = record->waking.waker };

	if (!line || line->phase.state == OPD_PREEMPTED)
		return;
	if (waking.waker.waker == OP_WAKER_THREAD || waking.waker.waker == OP_WAKER_KERNEL)
		identify_waker(wall, record, &waking);
	opd_timeline_wake(&wall->all, line, &waking);
}

/* Takes what /proc has shown of a thread that gave no record while it was read. */
static void take_state(struct opd_wall *wall, struct opd_timeline *line,
		       const struct opd_record *record)
{
	struct opd_phase *phase = &line->phase;

	if (phase->is_lost && record->status.state == OPD_FOUND_BLOCKED) {
		opd_timeline_switch(&wall->all, line, OPD_BLOCKED, record->time);
	} else if (phase->state == OPD_BLOCKED && record->status.state == OPD_FOUND_BLOCKED) {
		phase->blocked_until = record->status.poll_start;
	} else if (phase->state == OPD_BLOCKED && record->status.state == OPD_FOUND_RUNNABLE &&
		   !phase->fallback.time) {
		phase->fallback = (struct opd_waking_seen){ .time = record->time,
							    .waker.waker = OP_WAKER_UNKNOWN };
	}
	line->heard = MAX(line->heard, record->status.poll_start);
}

static void take_status(struct opd_wall *wall, const struct opd_record *record)
{
	struct opd_timeline *line = find_line(wall, record->tid);

	if (!line)
		return;
	if (record->status.has_run_queue)
		opd_run_queue_read(&line->run_queue, wall->all.rows, record->status.run_queue_ns,
				   record->status.poll_start);
	if (record->status.state == OPD_NOT_ASKED || line->heard > record->status.poll_start)
		return;
	if (record->status.state == OPD_FOUND_GONE)
		end_line(wall, line, line->heard);
	else
		take_state(wall, line, record);
}

/* A ring tells of a loss once it has room again. The loss began after its last record. */
static void take_lost_switches(struct opd_wall *wall, const struct opd_record *record)
{
	uint64_t began = OP_SLOT(wall->last_switches, uint64_t, record->cpu);
	GHashTableIter entries;
	struct opd_timeline *line;

	EACH_LINE(line, &entries, wall)
	{
		if (!line->phase.is_lost)
			opd_timeline_interrupt(&wall->all, line,
					       line->phase.state == OPD_RUNNING ? line->heard
										: began);
	}
}

/* A new thread waits for a CPU. One that had its tid before has ended unseen. */
static void take_fork(struct opd_wall *wall, const struct opd_record *record)
{
	struct opd_timeline *line = find_line(wall, record->tid);
	struct opd_timeline *parent = find_line(wall, record->parent.tid);

	if (parent && parent != line)
		opd_timeline_find_running(&wall->all, parent, record->time);
	if (line)
		end_line(wall, line, line->heard);
	if (is_of_thread(record))
		add_line(wall, record, OPD_PREEMPTED);
}

/* An exec ends all threads of the old program, and one goes on in the new. */
static void take_exec(struct opd_wall *wall, const struct opd_record *record)
{
	GHashTableIter entries;
	struct opd_timeline *line;

	EACH_LINE(line, &entries, wall)
	{
		if (line->pid == record->pid && line->tid != record->tid) {
			tell_end(wall, line,
				 may_have_lost_exit(wall, line) ? line->heard : record->time);
			g_hash_table_iter_remove(&entries);
		}
	}
	line = find_line(wall, record->tid);
	if (!line) {
		if (is_of_thread(record))
			add_line(wall, record, OPD_RUNNING);
		return;
	}
	opd_timeline_close(&wall->all, line, record->time);
	line->phase = (struct opd_phase){ .state = OPD_RUNNING, .since = line->settled };
	line->heard = line->settled;
	line->last_sampled = 0;
	g_clear_pointer(&line->stand_ins, g_free);
	OPD_TELL(&wall->all.listeners, executed, line->tid, line->settled);
}

static void take_exit(struct opd_wall *wall, const struct opd_record *record)
{
	struct opd_timeline *line = get_line(wall, record);

	if (line)
		end_line(wall, line, record->time);
}

/* Settles the threads that the mark affects, so that their time so far keeps its labels. */
static void take_mark(struct opd_wall *wall, const struct opd_record *record)
{
	enum opd_mark_scope scope = opd_mark_scope(record);
	struct opd_timeline *line =
		scope == OPD_MARK_AFFECTS_THREAD ? get_line(wall, record) : NULL;
	GHashTableIter entries;

	if (line)
		opd_timeline_settle(&wall->all, line, record->time);
	if (scope <= OPD_MARK_AFFECTS_THREAD)
		return;
	EACH_LINE(line, &entries, wall)
	{
		if ((scope == OPD_MARK_AFFECTS_ALL || line->pid == record->pid) &&
		    !may_have_lost_exit(wall, line))
			opd_timeline_settle(&wall->all, line, record->time);
		if (scope == OPD_MARK_AFFECTS_ALL)
			opd_run_queue_give_up(&line->run_queue, wall->all.rows);
	}
}

static void take_lost_task_records(struct opd_wall *wall, const struct opd_record *record)
{
	wall->last_task_loss = record->time;
}

static void before_tasks(void *state, const struct opd_record *record)
{
	static void (*const takers[])(struct opd_wall *, const struct opd_record *) = {
		[OPD_SWITCH] = take_switch,
		[OPD_SWITCH_STACK] = take_switch_stack,
		[OPD_POLLED_STACK] = take_polled_stack,
		[OPD_WAIT_CALL] = take_call,
		[OPD_WAKE_UP] = take_wake_up,
		[OPD_THREAD_STATUS] = take_status,
		[OPD_LOST_SWITCHES] = take_lost_switches,
		[OPD_LOST_TASK_RECORDS] = take_lost_task_records,
		[OPD_FORK] = take_fork,
		[OPD_EXEC] = take_exec,
		[OPD_EXIT] = take_exit,
		[OPD_MARK] = take_mark,
	};

	if (record->type < G_N_ELEMENTS(takers) && takers[record->type])
		takers[record->type](state, record);
}

/* Returns up to when the state of @line is known at @time. */
static uint64_t known_until(const struct opd_wall *wall, const struct opd_timeline *line,
			    uint64_t time)
{
	const struct opd_phase *phase = &line->phase;

	if (may_have_ended(line) || wall->terms.may_leave)
		return line->heard;
	if (phase->state != OPD_BLOCKED)
		return time;
	/* A wait that has only just begun may yet get a stack. */
	if (!phase->site.stack && time < phase->since + OPD_LONGEST_STOOD_IN)
		return 0;
	if (!wall->all.reads_run_queues)
		return time;
	return MAX(phase->blocked_until,
		   phase->fallback.time ? 0 : op_sub_saturating(time, LONGEST_PATIENCE));
}

static void flush(void *state, uint64_t time)
{
	struct opd_wall *wall = state;
	GHashTableIter entries;
	struct opd_timeline *line;

	EACH_LINE(line, &entries, wall)
	{
		opd_timeline_settle(&wall->all, line, MIN(time, known_until(wall, line, time)));
		if (op_sub_saturating(time, opd_run_queue_oldest(&line->run_queue)) >
		    LONGEST_PATIENCE)
			opd_run_queue_give_up(&line->run_queue, wall->all.rows);
	}
	OPD_TELL(&wall->all.listeners, flush, time);
}

static void finish(void *state, uint64_t time)
{
	struct opd_wall *wall = state;
	GHashTableIter entries;
	struct opd_timeline *line;

	EACH_LINE(line, &entries, wall)
	{
		if (may_have_lost_exit(wall, line))
			tell_end(wall, line, line->heard);
		else
			opd_timeline_close(&wall->all, line, MIN(time, wall->stopped));
	}
	g_hash_table_remove_all(wall->lines);
	OPD_TELL(&wall->all.listeners, finish, time);
}

void opd_wall_expect_polls(struct opd_wall *wall, struct opd_poll_terms terms)
{
	wall->terms = terms;
	wall->all.reads_run_queues = !terms.has_wake_ups;
}

void opd_wall_stop(struct opd_wall *wall, uint64_t time)
{
	wall->stopped = time;
}

GArray *opd_wall_take_unpolled(struct opd_wall *wall)
{
	GArray *questions = g_array_new(FALSE, FALSE, sizeof(struct opd_question));
	GHashTableIter entries;
	struct opd_timeline *line;

	EACH_LINE(line, &entries, wall)
	{
		struct opd_question question = { .pid = line->pid, .tid = line->tid };

		if (line->phase.state == OPD_BLOCKED && line->phase.wants_poll) {
			line->phase.wants_poll = false;
			g_array_append_val(questions, question);
		}
	}
	return questions;
}

static bool wants_state(const struct opd_wall *wall, const struct opd_timeline *line, uint64_t time)
{
	const struct opd_phase *phase = &line->phase;
	uint64_t silence = op_sub_saturating(time, line->heard);

	if (phase->is_lost || may_have_lost_exit(wall, line))
		return silence >= SHORTEST_SILENCE;
	if (phase->state == OPD_BLOCKED && wall->all.reads_run_queues && !phase->fallback.time)
		return silence >= g_hash_table_size(wall->lines) * SILENCE_FOR_EACH_THREAD ||
		       silence >= CLAMP((line->heard - phase->since) / PART_BETWEEN_QUESTIONS,
					SHORTEST_SILENCE, LONGEST_SILENCE);
	return (phase->state == OPD_RUNNING || wall->terms.may_leave) && silence >= LONGEST_SILENCE;
}

GArray *opd_wall_list_questions(const struct opd_wall *wall, uint64_t time)
{
	GArray *questions = g_array_new(FALSE, FALSE, sizeof(struct opd_question));
	GHashTableIter entries;
	const struct opd_timeline *line;

	EACH_LINE(line, &entries, wall)
	{
		struct opd_question question = {
			.pid = line->pid,
			.tid = line->tid,
			.wants_state = wants_state(wall, line, time),
			.wants_run_queue = wall->all.reads_run_queues &&
					   opd_run_queue_wants_reading(&line->run_queue, time),
		};

		if (question.wants_state || question.wants_run_queue)
			g_array_append_val(questions, question);
	}
	return questions;
}

static void *create(struct opd_recording *recording)
{
	struct opd_wall *wall = g_new0(struct opd_wall, 1);
	struct opd_timelines *all = &wall->all;
	uint64_t target = recording->headers->target;

	wall->is_by_cpu = target == OP_TARGET_SYSTEM || target == OP_TARGET_CGROUP;
	wall->stopped = UINT64_MAX;
	all->recording = recording;
	all->deferred = opd_deferred_rows_new(recording);
	all->reasons = opd_reasons_new(recording);
	all->rows = opd_wall_rows_new(recording, all->deferred, all->reasons);
	all->unsampled_periods =
		wall->is_by_cpu ? MOST_UNSAMPLED_PERIODS_BY_CPU : MOST_UNSAMPLED_PERIODS;
	opd_listeners_init(&all->listeners, recording, all->deferred);
	wall->stacks = opd_wait_stacks_new(recording, all->deferred);
	wall->lines = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)opd_timeline_free);
	wall->last_switches = OP_SLOTS_NEW(uint64_t);
	return wall;
}

static void free_wall(void *state)
{
	struct opd_wall *wall = state;

	opd_listeners_clear(&wall->all.listeners);
	g_array_unref(wall->last_switches);
	g_hash_table_unref(wall->lines);
	opd_wait_stacks_free(wall->stacks);
	opd_wall_rows_free(wall->all.rows);
	opd_reasons_free(wall->all.reasons);
	opd_deferred_rows_free(wall->all.deferred);
	g_free(wall);
}

const struct opd_kind_ops opd_wall_kind = {
	.needs = {
		.events = OPD_CLOCK_EVENT,
		.stacks = true,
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
