/*
 * The critical path is defined backwards. Start at the end of the command, and go back along its
 * thread. Where a wait was ended by another thread, go on along that one. Where a thread was
 * created, go on along its creator. Each moment of elapsed time is then on exactly one thread.
 *
 * It is found forwards, so that no history is needed. Each thread has the path that a walk from its
 * present would give. Its time extends that path, a new thread starts with its creator's, and a
 * woken thread drops its own for its waker's:
 *
 *     main     ====....................===|      = on the path of main's end
 *     first        ------------                  - running
 *     second       ====================          . blocked
 *
 * Three rules go beyond the wake-ups that are seen.
 *
 * A thread that meets another at a lock for a moment is not held back by all that the other did
 * before. So running earns a thread the right to keep its own path through waits, of a hundredth of
 * that time. Such waits stay on the path, and are at most a hundredth of it.
 *
 * A wake-up by an exit may not be seen, and an ordinary user sees none. So a wait with an unknown
 * waker is put down to the last exit during it, of a thread of the same process or of a child
 * process. That exit must be recent, unless the wait is known to be for a child.
 *
 * When a process exits, the kernel kills its other threads, and any of them may be the last to go.
 * So a thread that ends after the first thread of its process has that one's path, unless it has
 * shown that it lived on.
 */

#include "daemon/collect/path/critical.h"

#define RUNNING_FOR_EACH_WAITED 100
/* From the record of an exit until the thread that waits for it runs, or a killed thread does. */
#define LONGEST_EXIT (50 * OP_MILLISECOND)
/* A killed thread is out of its own code by this time. */
#define LONGEST_KILL OP_MILLISECOND
/* An exit that frees much memory wakes the parent this long after its record. */
#define LONGEST_REMEMBERED (2 * OP_SECOND)

/* A path that an exit has left behind. */
struct legacy {
	struct opd_path *path; /* NULL if there is none. */
	uint64_t time;
};

/* Its threads and its children each hold a reference. */
struct process {
	uint32_t pid;
	struct process *parent; /* NULL if that is not recorded, or this one is long gone. */
	bool is_command;
	unsigned live_threads;
	struct legacy last_exit;    /* Of one of its threads, or of a child process. */
	struct legacy first_thread; /* Once that has ended. */
};

struct thread {
	uint32_t tid;
	struct process *process;
	struct opd_path *path;
	uint64_t reached;	/* Where @path ends, or @wait if there is one. */
	struct opd_row_key key; /* Its last known labels. */
	bool is_running, has_ended;
	bool has_lived_on; /* It went on after the first thread of its process. */

	/* The latest part of a wait whose waker is not known yet. It is not on @path. */
	struct opd_step wait;
	bool is_waiting; /* It has not run since @waiting_since. */
	uint64_t waiting_since;
	uint64_t running_ns; /* What it has run, and not yet spent on keeping its path. */
};

struct opd_critical {
	struct opd_critical_options options;
	struct opd_paths *paths;
	GHashTable *threads;   /* By tid. Those that have ended stay for a while. */
	GHashTable *processes; /* By pid, those that have a thread in @threads. */
	unsigned live_threads, live_commands;
	bool has_begun;
	uint64_t start;	    /* When the first thread was found. */
	uint64_t last_exit; /* When any thread last ended. */
	struct legacy end;  /* Of the last command to end. */
};

static void bequeath(struct opd_critical *critical, struct legacy *legacy,
		     const struct thread *thread)
{
	if (legacy->path && legacy->time > thread->reached)
		return;
	if (!legacy->path)
		legacy->path = opd_path_new(critical->paths);
	opd_path_assign(legacy->path, thread->path);
	legacy->time = thread->reached;
}

static void clear_legacy(struct legacy *legacy)
{
	g_clear_pointer(&legacy->path, opd_path_free);
}

static void release_process(void *process);

static void clear_process(void *data)
{
	struct process *process = data;

	g_clear_pointer(&process->parent, release_process);
	clear_legacy(&process->last_exit);
	clear_legacy(&process->first_thread);
}

static void release_process(void *process)
{
	g_rc_box_release_full(process, clear_process);
}

static void free_thread(void *data)
{
	struct thread *thread = data;

	opd_path_free(thread->path);
	release_process(thread->process);
	g_free(thread);
}

struct opd_critical *opd_critical_new(struct opd_critical_options options)
{
	struct opd_critical *critical = g_new(struct opd_critical, 1);

	*critical = (struct opd_critical){
		.options = options,
		.paths = opd_paths_new(options.paths),
		.threads = g_hash_table_new_full(NULL, NULL, NULL, free_thread),
		.processes = g_hash_table_new_full(NULL, NULL, NULL, release_process),
	};
	return critical;
}

void opd_critical_free(struct opd_critical *critical)
{
	g_hash_table_unref(critical->threads);
	g_hash_table_unref(critical->processes);
	clear_legacy(&critical->end);
	opd_paths_free(critical->paths);
	g_free(critical);
}

static struct thread *find_thread(const struct opd_critical *critical, uint32_t tid)
{
	return tid ? g_hash_table_lookup(critical->threads, GUINT_TO_POINTER(tid)) : NULL;
}

static struct thread *find_live_thread(const struct opd_critical *critical, uint32_t tid)
{
	struct thread *thread = find_thread(critical, tid);

	return thread && !thread->has_ended ? thread : NULL;
}

/* Puts the open part of the wait of @thread on its path, as a step of @type. */
static void close_wait(struct thread *thread, enum opd_step_type type)
{
	if (!thread->wait.ns)
		return;
	if (thread->wait.type != OPD_STEP_PAUSED)
		thread->wait.type = type;
	opd_path_extend(thread->path, &thread->wait);
	thread->wait.ns = 0;
}

/* Extends the path of @thread until @time, with a step of @type under @key. */
static void extend(struct thread *thread, uint64_t time, enum opd_step_type type,
		   struct opd_row_key key)
{
	close_wait(thread, OPD_STEP_UNKNOWN_WAKER);
	if (time <= thread->reached)
		return;

	struct opd_step step = { .from = thread->reached,
				 .to = time,
				 .ns = time - thread->reached,
				 .key = key,
				 .type = type,
				 .bursts = type == OPD_STEP_RUNNING && !thread->is_running };

	opd_path_extend(thread->path, &step);
	thread->reached = time;
	thread->is_running = type == OPD_STEP_RUNNING;
	if (thread->is_running) {
		thread->running_ns += step.ns;
		thread->is_waiting = false;
	}
}

static struct opd_row_key without_stack(struct opd_row_key key)
{
	key.stack = 0;
	return key;
}

/* Extends the path of @thread, which is doing something at @time. Returns whether that is stored.
 */
static bool catch_up(const struct opd_critical *critical, struct thread *thread, uint64_t time)
{
	struct opd_span span = { .pid = thread->process->pid, .tid = thread->tid, .to = time };

	if (thread->has_ended) {
		extend(thread, time, OPD_STEP_EXITING, thread->key);
		return false;
	}
	critical->options.describe(critical->options.data, &span);
	thread->key = span.key;
	extend(thread, time, span.is_paused ? OPD_STEP_PAUSED : OPD_STEP_RUNNING, span.key);
	return !span.is_paused;
}

/* Gives @thread the @path that ends at @time, in place of its own. */
static void take_over(struct thread *thread, const struct opd_path *path, uint64_t time)
{
	opd_path_assign(thread->path, path);
	thread->reached = time;
	thread->wait.ns = thread->running_ns = 0;
	thread->is_running = false;
}

/* Returns the process of a thread that has just begun, with a reference and that thread counted. */
static struct process *join_process(struct opd_critical *critical, uint32_t pid,
				    const struct thread *creator, bool is_command)
{
	struct process *process = g_hash_table_lookup(critical->processes, GUINT_TO_POINTER(pid));

	if (!process || (creator && creator->process != process)) {
		process = g_rc_box_new0(struct process);
		process->pid = pid;
		process->parent = creator ? g_rc_box_acquire(creator->process) : NULL;
		process->is_command = is_command && !creator;
		g_hash_table_insert(critical->processes, GUINT_TO_POINTER(pid), process);
	}
	critical->live_commands += process->is_command && !process->live_threads;
	process->live_threads++;
	return g_rc_box_acquire(process);
}

/* Notes that @thread was alive at @time, as a killed one may seem for so @long_after. */
static void note_life(struct thread *thread, uint64_t time, uint64_t long_after)
{
	const struct legacy *first = &thread->process->first_thread;

	thread->has_lived_on |= first->path && time > first->time + long_after;
}

/* Begins the path of a @thread that was found at @time, and whose creator is unknown. */
static void begin_unannounced(const struct opd_critical *critical, struct thread *thread,
			      uint64_t time)
{
	const struct legacy *exit = &thread->process->last_exit;

	/* After an exec by another thread than the first, the process goes on under that one's tid.
	 */
	if (exit->path && thread->tid == thread->process->pid) {
		take_over(thread, exit->path, exit->time);
		return;
	}
	/* The threads that an attach finds were in their first state since the recording began. */
	thread->reached = critical->start;
	if (time > critical->start + LONGEST_EXIT) {
		struct opd_span span = { .pid = thread->process->pid,
					 .tid = thread->tid,
					 .to = time };

		critical->options.describe(critical->options.data, &span);
		extend(thread, time, OPD_STEP_LOST, span.key);
	}
}

void opd_critical_start(struct opd_critical *critical, const struct opd_life_start *start,
			bool is_command)
{
	opd_critical_end(critical, start->tid, start->time);

	struct thread *creator =
		start->parent_tid == start->tid ? NULL : find_thread(critical, start->parent_tid);
	struct thread *thread = g_new(struct thread, 1);

	if (!critical->has_begun)
		critical->start = start->time;
	critical->has_begun = true;
	critical->live_threads++;
	*thread = (struct thread){
		.tid = start->tid,
		.process = join_process(critical, start->pid, creator, is_command),
		.path = opd_path_new(critical->paths),
	};
	if (start->tid == start->pid)
		clear_legacy(&thread->process->first_thread);
	note_life(thread, start->time, LONGEST_KILL);
	if (creator) {
		catch_up(critical, creator, start->time);
		take_over(thread, creator->path, creator->reached);
		thread->key = creator->key;
	} else {
		begin_unannounced(critical, thread, start->time);
	}
	g_hash_table_insert(critical->threads, GUINT_TO_POINTER(start->tid), thread);
}

static void add_to_wait(struct thread *thread, const struct opd_span *span)
{
	enum opd_step_type type = span->is_paused ? OPD_STEP_PAUSED : OPD_STEP_WAITING;

	if (thread->wait.key.stack != span->key.stack || thread->wait.type != type)
		close_wait(thread, OPD_STEP_WAITING);
	if (!thread->wait.ns)
		thread->wait = (struct opd_step){ .from = thread->reached,
						  .key = span->key,
						  .type = type };
	thread->reached = thread->wait.to = span->to;
	thread->wait.ns = span->to - thread->wait.from;
	thread->is_running = false;
	note_life(thread, span->to, LONGEST_EXIT);
}

void opd_critical_spend(struct opd_critical *critical, const struct opd_span *span)
{
	static const enum opd_step_type types[] = { [OPD_SPAN_RUNNING] = OPD_STEP_RUNNING,
						    [OPD_SPAN_RUNNABLE] = OPD_STEP_WAITING,
						    [OPD_SPAN_LOST] = OPD_STEP_LOST };
	struct thread *thread = find_live_thread(critical, span->tid);

	if (!thread || span->to <= thread->reached)
		return;
	thread->key = without_stack(span->key);
	if (!thread->is_waiting &&
	    (span->state == OPD_SPAN_BLOCKED || span->state == OPD_SPAN_LOST)) {
		thread->is_waiting = true;
		thread->waiting_since = thread->reached;
	}
	if (span->state == OPD_SPAN_BLOCKED)
		add_to_wait(thread, span);
	else
		extend(thread, span->to, span->is_paused ? OPD_STEP_PAUSED : types[span->state],
		       span->key);
}

/* Whether @thread has earned the right to keep its path through a wait that ends at @time. */
static bool keeps_path(struct thread *thread, uint64_t time)
{
	uint64_t waited = thread->is_waiting ? op_sub_saturating(time, thread->waiting_since) : 0;

	if (waited > thread->running_ns / RUNNING_FOR_EACH_WAITED)
		return false;
	thread->running_ns -= waited * RUNNING_FOR_EACH_WAITED;
	return true;
}

static bool may_be_ended_by_thread(enum op_wait_reason reason)
{
	return reason != OP_WAIT_TIMER && reason != OP_WAIT_FILE && reason != OP_WAIT_PAGE_FAULT;
}

/* Returns the exit that is taken to have caused @wake_up of @thread, or NULL. */
static const struct legacy *find_waking_exit(const struct thread *thread,
					     const struct opd_wake_up *wake_up)
{
	const struct legacy *exit = &thread->process->last_exit;

	if (!exit->path || !thread->is_waiting || exit->time < thread->waiting_since ||
	    exit->time > wake_up->time)
		return NULL;
	return wake_up->reason == OP_WAIT_CHILD || wake_up->time - exit->time <= LONGEST_EXIT
		       ? exit
		       : NULL;
}

static void take_unknown_waker(const struct opd_critical *critical, struct thread *thread,
			       const struct opd_wake_up *wake_up)
{
	const struct legacy *exit = find_waking_exit(thread, wake_up);
	bool had_company =
		critical->live_threads > 1 || critical->last_exit > thread->waiting_since;

	if (!exit) {
		close_wait(thread, had_company ? OPD_STEP_UNKNOWN_WAKER : OPD_STEP_WAITING);
		return;
	}

	struct opd_step rest = thread->wait;

	take_over(thread, exit->path, exit->time);
	if (rest.ns)
		extend(thread, wake_up->time, (enum opd_step_type)rest.type, rest.key);
	else
		extend(thread, wake_up->time, OPD_STEP_LOST, thread->key);
}

void opd_critical_wake(struct opd_critical *critical, const struct opd_wake_up *wake_up)
{
	struct thread *thread = find_live_thread(critical, wake_up->tid);
	bool is_by_thread = wake_up->waker == OP_WAKER_THREAD;
	struct thread *waker = is_by_thread ? find_thread(critical, wake_up->waker_tid) : NULL;
	bool is_unknown = !waker && (is_by_thread || (wake_up->waker == OP_WAKER_UNKNOWN &&
						      may_be_ended_by_thread(wake_up->reason)));

	if (!thread)
		return;
	if (wake_up->waker == OP_WAKER_OUTSIDE) {
		close_wait(thread, OPD_STEP_OUTSIDE_WAKER);
	} else if ((!waker && !is_unknown) || waker == thread ||
		   keeps_path(thread, wake_up->time)) {
		close_wait(thread, OPD_STEP_WAITING);
	} else if (is_unknown) {
		take_unknown_waker(critical, thread, wake_up);
	} else {
		catch_up(critical, waker, wake_up->time);
		take_over(thread, waker->path, waker->reached);
	}
	thread->is_waiting = false;
}

void opd_critical_sample(struct opd_critical *critical, const struct opd_record *sample,
			 struct opd_row_key key, uint64_t weight)
{
	struct thread *thread = find_live_thread(critical, sample->tid);

	if (!thread || !catch_up(critical, thread, sample->time))
		return;
	if (sample->sample.mode == OPD_MODE_USER)
		note_life(thread, sample->time, LONGEST_KILL);

	/* It belongs to the running time before it, and so to that time's bucket. */
	uint64_t time = op_sub_saturating(thread->reached, 1);

	opd_path_extend(thread->path, &(struct opd_step){ .from = time,
							  .to = time,
							  .ns = weight,
							  .key = key,
							  .type = OPD_STEP_SAMPLE });
}

static void end_process(struct opd_critical *critical, const struct thread *last)
{
	struct process *process = last->process;

	if (process->parent)
		bequeath(critical, &process->parent->last_exit, last);
	if (process->is_command) {
		critical->live_commands--;
		bequeath(critical, &critical->end, last);
	}
}

void opd_critical_end(struct opd_critical *critical, uint32_t tid, uint64_t time)
{
	struct thread *thread = find_live_thread(critical, tid);

	if (!thread)
		return;

	struct process *process = thread->process;
	const struct legacy *first = &process->first_thread;

	extend(thread, time, OPD_STEP_LOST, thread->key);
	if (first->path && !thread->has_lived_on) {
		time = thread->reached;
		take_over(thread, first->path, first->time);
		extend(thread, time, OPD_STEP_EXITING, thread->key);
	}
	thread->has_ended = true;
	critical->live_threads--;
	critical->last_exit = MAX(critical->last_exit, thread->reached);
	bequeath(critical, &process->last_exit, thread);
	if (tid == process->pid)
		bequeath(critical, &process->first_thread, thread);
	if (!--process->live_threads)
		end_process(critical, thread);
}

void opd_critical_sweep(struct opd_critical *critical, uint64_t time)
{
	GHashTableIter entries;
	struct thread *thread;
	struct process *process;

	for (g_hash_table_iter_init(&entries, critical->threads);
	     g_hash_table_iter_next(&entries, NULL, (void **)&thread);) {
		if (thread->has_ended && thread->reached + LONGEST_REMEMBERED < time)
			g_hash_table_iter_remove(&entries);
	}
	for (g_hash_table_iter_init(&entries, critical->processes);
	     g_hash_table_iter_next(&entries, NULL, (void **)&process);) {
		if (process->live_threads || process->last_exit.time + LONGEST_REMEMBERED >= time)
			continue;
		g_clear_pointer(&process->parent, release_process);
		g_hash_table_iter_remove(&entries);
	}
}

struct opd_path *opd_critical_path(const struct opd_critical *critical)
{
	return critical->live_commands ? NULL : critical->end.path;
}

size_t opd_critical_memory(const struct opd_critical *critical)
{
	return opd_paths_memory(critical->paths);
}
