/*
 * A thread is running, blocked, or waiting for a CPU. Switches and wake-ups take it from one state
 * to the next, and to "settle" its timeline is to account for its time up to some moment.
 *
 * Off-CPU time is exact, since those records bound it. A wait is stored under the first of these
 * stacks that exists:
 *
 *   1. The stack at the switch, which the kernel gives only to privileged users.
 *   2. A stack that was polled from /proc during the wait (daemon/source/blocked.c).
 *   3. An estimate: the thread's last clock sample for a preemption, and else one of stand_ins.h.
 *   4. The placeholder [unseen wait].
 *
 * A woken thread waits for a CPU under the stack that it was blocked in. Where wake-ups are not
 * seen, run_queue.h finds that part afterwards.
 *
 * On-CPU time is stored by the clock samples, one period for each. Running adds to the timeline's
 * unsampled_ns, and each sample subtracts its period. Whatever builds up beyond a few periods, or
 * is left when the thread ends, is stored as [not sampled]. That is mostly time in a kernel that
 * the user may not sample, and the time of threads that end within a period.
 *
 * While the state is unknown, time is stored as [lost]. Waits in the middle of an exec are put off
 * until the new program is mapped, so that they carry its name, and are stored as [unseen wait].
 *
 * So every nanosecond of a thread is stored once, and its rows add up to its wall time. They exceed
 * that only if its samples stand for more CPU time than it had. For example, with a period of 1 ms,
 * a thread that starts at 0:
 *
 *   ms    record                 what is stored                 unsampled_ns
 *   1.0   sample in compute()    1 ms of CPU in compute()       -1.0 ms
 *   1.4   stack in read()                                       -1.0 ms
 *   1.4   switch out, blocked                                    0.4 ms
 *   8.4   wake-up                7 ms blocked in read()          0.4 ms
 *   9.4   switch in              1 ms preempted in read()        0.4 ms
 *   9.7   exit                   0.7 ms of CPU, [not sampled]    0
 */

#include "daemon/collect/kinds/wall/timeline.h"

/* A wake-up can come this long before the switch of a thread that is already on its way off the
 * CPU. */
#define LONGEST_OVERTAKING OP_MILLISECOND

static enum opd_span_state span_state(const struct opd_phase *phase)
{
	if (phase->is_lost)
		return OPD_SPAN_LOST;
	if (phase->state == OPD_RUNNING)
		return OPD_SPAN_RUNNING;
	return phase->state == OPD_BLOCKED ? OPD_SPAN_BLOCKED : OPD_SPAN_RUNNABLE;
}

struct opd_timeline *opd_timeline_new(struct opd_timelines *all, const struct opd_record *record,
				      enum opd_thread_state state)
{
	struct opd_timeline *line = g_new(struct opd_timeline, 1);
	bool is_new = record->type == OPD_FORK;

	*line = (struct opd_timeline){
		.pid = record->pid,
		.tid = record->tid,
		.settled = record->time,
		.heard = record->time,
		.phase = { .state = state, .since = record->time, .wants_poll = true },
		.run_queue.has_total = is_new,
	};
	if (is_new)
		line->phase.site.stack =
			opd_deferred_rows_placeholder(all->deferred, OP_PLACEHOLDER_NEW_THREAD);

	struct opd_life_start start = {
		.pid = record->pid,
		.tid = record->tid,
		.parent_tid = is_new ? record->parent.tid : 0,
		.time = record->time,
		.state = span_state(&line->phase),
	};

	OPD_TELL(&all->listeners, started, &start);
	return line;
}

void opd_timeline_free(struct opd_timeline *line)
{
	g_clear_pointer(&line->run_queue.held, g_array_unref);
	g_free(line->stand_ins);
	g_free(line);
}

static struct opd_thread *thread_of(struct opd_timelines *all, const struct opd_timeline *line)
{
	struct opd_record who = { .pid = line->pid, .tid = line->tid, .time = line->settled };

	return opd_tasks_thread(all->recording->tasks, &who);
}

static struct opd_row_key placeholder_key(struct opd_timelines *all,
					  const struct opd_thread *thread, const char *placeholder)
{
	return opd_deferred_rows_key(all->deferred, thread,
				     opd_deferred_rows_placeholder(all->deferred, placeholder));
}

/* Returns the piece of the present wait from where @line is settled until @end. */
static struct opd_wait piece_until(struct opd_timelines *all, const struct opd_timeline *line,
				   const struct opd_thread *thread, uint64_t end)
{
	const struct opd_phase *phase = &line->phase;
	struct opd_wait wait = {
		.reason = phase->state == OPD_PREEMPTED ? OP_WAIT_CPU
							: MAX(phase->site.reason, OP_WAIT_UNKNOWN),
		.certainty = phase->is_approximate ? OPD_STACK_APPROXIMATE : OPD_STACK_EXACT,
		.from = line->settled,
		.to = end,
		.earlier_ns = phase->stored_ns,
	};

	if (phase->site.stack) {
		wait.key = opd_deferred_rows_key(all->deferred, thread, phase->site.stack);
	} else {
		wait.key = placeholder_key(all, thread, OP_PLACEHOLDER_UNSEEN_WAIT);
		wait.certainty = OPD_STACK_UNSEEN;
	}
	return wait;
}

static enum op_wait_reason reason_of(const struct opd_timelines *all, const struct opd_phase *phase)
{
	if (span_state(phase) != OPD_SPAN_BLOCKED || !phase->site.reason)
		return OP_WAIT_UNKNOWN;
	return opd_reasons_at(all->reasons, phase->site.reason)->reason;
}

static void tell_span(struct opd_timelines *all, const struct opd_timeline *line,
		      struct opd_row_key key, uint64_t end)
{
	struct opd_span span = {
		.pid = line->pid,
		.tid = line->tid,
		.from = line->settled,
		.to = end,
		.state = span_state(&line->phase),
		.key = key,
		.reason = reason_of(all, &line->phase),
		.is_paused = all->recording->is_paused,
	};

	if (span.to > span.from)
		OPD_TELL(&all->listeners, spent, &span);
}

static void store_wait(struct opd_timelines *all, struct opd_timeline *line,
		       const struct opd_wait *wait)
{
	if (wait->waker.waker == OP_WAKER_UNKNOWN && all->reads_run_queues &&
	    !all->recording->is_paused)
		opd_run_queue_hold(&line->run_queue, all->rows, wait,
				   op_sub_saturating(wait->to, line->phase.blocked_until));
	else
		opd_wall_rows_add_wait(all->rows, wait);
	if (!all->recording->is_paused)
		line->phase.stored_ns += wait->to - wait->from;
}

/* Stores *@amount nanoseconds of an exec as one wait that has just ended, and clears it. */
static void store_wait_in_exec(struct opd_timelines *all, const struct opd_timeline *line,
			       enum op_wait_reason reason, uint64_t *amount)
{
	if (!*amount)
		return;

	struct opd_wait wait = {
		.key = placeholder_key(all, thread_of(all, line), OP_PLACEHOLDER_UNSEEN_WAIT),
		.reason = reason,
		.certainty = OPD_STACK_UNSEEN,
		.from = line->settled - *amount,
		.to = line->settled,
		.is_last = true,
	};

	opd_wall_rows_add_wait(all->rows, &wait);
	*amount = 0;
}

/* Stores the waits of an exec, and the unsampled CPU time that exceeds @allowance. */
static void store_put_off(struct opd_timelines *all, struct opd_timeline *line, uint64_t allowance)
{
	store_wait_in_exec(all, line, OP_WAIT_UNKNOWN, &line->blocked_in_exec);
	store_wait_in_exec(all, line, OP_WAIT_CPU, &line->preempted_in_exec);
	if (line->unsampled_ns <= (int64_t)allowance)
		return;

	uint64_t excess = (uint64_t)line->unsampled_ns - allowance;
	struct opd_row_key key =
		placeholder_key(all, thread_of(all, line), OP_PLACEHOLDER_NOT_SAMPLED);

	line->unsampled_ns = (int64_t)allowance;
	if (opd_wall_rows_add_cpu(all->rows, line->settled, key, 0, excess))
		opd_recording_count(all->recording, line->settled, OP_COUNT_NOT_SAMPLED_NS, excess);
}

/* Settles @line up to @time. A wait ends there if there is a @waker, which may be all zeros. */
static void settle(struct opd_timelines *all, struct opd_timeline *line, uint64_t time,
		   const struct opd_waker *waker)
{
	const struct opd_thread *thread = thread_of(all, line);
	bool is_in_exec = !thread->process->application;
	uint64_t end = MAX(time, line->settled), passed = end - line->settled;
	struct opd_row_key key;

	if (line->phase.is_lost) {
		key = placeholder_key(all, thread, OP_PLACEHOLDER_LOST);
		if (passed)
			opd_wall_rows_add_lost(all->rows, key, line->settled, end);
	} else if (line->phase.state == OPD_RUNNING) {
		key = opd_deferred_rows_key(all->deferred, thread, 0);
		line->unsampled_ns += (int64_t)passed;
	} else {
		struct opd_wait wait = piece_until(all, line, thread, end);

		key = wait.key;
		wait.is_last = waker;
		wait.waker = waker ? *waker : wait.waker;
		if (line->phase.state == OPD_PREEMPTED)
			line->run_queue.owed_ns -= (int64_t)passed;
		if (!is_in_exec)
			store_wait(all, line, &wait);
		else if (line->phase.state == OPD_BLOCKED)
			line->blocked_in_exec += passed;
		else
			line->preempted_in_exec += passed;
	}
	tell_span(all, line, key, end);
	line->settled = end;
	if (!is_in_exec)
		store_put_off(all, line, all->unsampled_periods * all->recording->headers->period);
}

void opd_timeline_settle(struct opd_timelines *all, struct opd_timeline *line, uint64_t time)
{
	settle(all, line, time, NULL);
}

/* A blocked wait of @length has ended. It lends its site to others, or borrows what it lacks. */
static void complete_site(struct opd_timeline *line, uint64_t length)
{
	struct opd_wait_site *site = &line->phase.site;

	if (site->stack && site->reason) {
		opd_stand_ins_note(&line->stand_ins, length, *site);
		return;
	}

	struct opd_wait_site other = opd_stand_ins_take(line->stand_ins, length);

	if (site->stack && site->stack == other.stack) {
		site->reason = other.reason;
	} else if (!site->stack && other.stack && (!site->reason || site->reason == other.reason)) {
		*site = other;
		line->phase.is_approximate = true;
	}
}

/* Ends the blocked wait of @line, which from then on waits for a CPU in the same place. */
static void end_blocked_wait(struct opd_timelines *all, struct opd_timeline *line,
			     struct opd_waking_seen waking)
{
	settle(all, line, waking.time, &waking.waker);

	struct opd_wake_up wake_up = {
		.tid = line->tid,
		.time = line->settled,
		.reason = reason_of(all, &line->phase),
		.waker = waking.waker.waker,
		.waker_tid = waking.waker_tid,
		.waker_key = waking.waker.key,
	};

	OPD_TELL(&all->listeners, woken, &wake_up);
	line->phase = (struct opd_phase){
		.state = OPD_PREEMPTED,
		.since = line->settled,
		.site = line->phase.site,
		.is_approximate = line->phase.is_approximate,
	};
}

static void end_phase(struct opd_timelines *all, struct opd_timeline *line, uint64_t time,
		      bool has_run)
{
	if (span_state(&line->phase) == OPD_SPAN_BLOCKED) {
		struct opd_waking_seen unseen = { .time = time, .waker.waker = OP_WAKER_UNKNOWN };

		complete_site(line, op_sub_saturating(time, line->phase.since));
		if (line->phase.fallback.time && (has_run || all->reads_run_queues))
			end_blocked_wait(all, line, line->phase.fallback);
		else if (has_run)
			end_blocked_wait(all, line, unseen);
	}
	settle(all, line, time, &(struct opd_waker){ 0 });
}

void opd_timeline_interrupt(struct opd_timelines *all, struct opd_timeline *line, uint64_t time)
{
	end_phase(all, line, time, false);
	line->phase.is_lost = true;
}

void opd_timeline_close(struct opd_timelines *all, struct opd_timeline *line, uint64_t time)
{
	end_phase(all, line, time, false);
	opd_run_queue_give_up(&line->run_queue, all->rows);
	store_put_off(all, line, 0);
}

void opd_timeline_switch(struct opd_timelines *all, struct opd_timeline *line,
			 enum opd_thread_state state, uint64_t time)
{
	struct opd_phase *phase = &line->phase;
	struct opd_waking_seen early =
		phase->state == OPD_RUNNING ? phase->fallback : (struct opd_waking_seen){ 0 };

	/* Two switches off the CPU in a row mean that the one between them was dropped. */
	phase->is_lost |= state != OPD_RUNNING && phase->state != OPD_RUNNING;
	end_phase(all, line, time, true);
	*phase = state == OPD_RUNNING ? (struct opd_phase){ 0 } : line->next;
	phase->state = state;
	phase->since = line->heard = line->settled;
	phase->wants_poll = !phase->site.stack || !phase->site.reason || phase->lacks_scripts;
	if (state == OPD_BLOCKED && early.time && early.time + LONGEST_OVERTAKING > time)
		phase->fallback = early;
	if (state == OPD_PREEMPTED && !phase->site.stack) {
		phase->site.stack = line->last_sampled;
		phase->is_approximate = true;
	}
	line->next = (struct opd_phase){ 0 };
}

/*
 * The wake-up of a running thread either keeps it from blocking, or has overtaken its switch. Only
 * the lack of a later one shows which.
 */
void opd_timeline_wake(struct opd_timelines *all, struct opd_timeline *line,
		       const struct opd_waking_seen *waking)
{
	if (line->phase.is_lost)
		return;
	if (line->phase.state == OPD_RUNNING) {
		line->phase.fallback = *waking;
	} else if (line->phase.state == OPD_BLOCKED) {
		complete_site(line, op_sub_saturating(waking->time, line->phase.since));
		end_blocked_wait(all, line, *waking);
		line->heard = line->settled;
	}
}

void opd_timeline_find_running(struct opd_timelines *all, struct opd_timeline *line, uint64_t time)
{
	if (span_state(&line->phase) == OPD_SPAN_RUNNING)
		return;
	line->phase.is_lost = true;
	opd_timeline_switch(all, line, OPD_RUNNING, time);
}
