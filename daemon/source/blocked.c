/*
 * Reads from /proc what the records do not tell the wall kind.
 *
 * Only a privileged user gets a stack and a reason with each context switch, and no one gets them
 * for a wait that began before an attach. So the kind is asked every few milliseconds which threads
 * are blocked without them. /proc/PID/task/TID/syscall gives the system call, the stack pointer and
 * the program counter of such a thread, and process_vm_readv() copies its stack.
 *
 * The kind also has questions on threads: whether one still exists, is still blocked, and how long
 * it has waited for a CPU. Those get a bounded part of each round, and are asked again if need be.
 *
 * No thread is stopped, so one may wake up while it is read. A record says when the read began and
 * ended, and the kind uses it only if the switch records show one wait throughout.
 */

#include "daemon/source/blocked.h"

#include <errno.h>
#include <sched.h>

#include "daemon/collect/kinds/wall/polled_stack.h"
#include "daemon/collect/kinds/wall/wall.h"
#include "daemon/source/perf/family.h"
#include "daemon/source/scheduler/polled_calls.h"
#include "daemon/source/sources.h"
#include "libop/files.h"
#include "libop/host.h"
#include "libop/privilege/access.h"

/* A poll has no call chain from the kernel to go on with where the copy ends. */
#define SMALLEST_COPY (32 << 10)
#define NS_FOR_QUESTIONS (OPD_POLL_INTERVAL / 10)
#define FRESH_MEMBERS_NS (OP_SECOND / 4)

struct blocked_source {
	struct opd_source source;
	const struct opd_source_options *options;
	uint64_t next_poll;
	struct opd_sockets *sockets;
	uint8_t *stack; /* Room for the copy of one. */
	size_t stack_size;

	int cgroup;	     /* The open directory of the target cgroup, or -1. */
	GHashTable *members; /* The set of its pids. */
	uint64_t members_listed;
};

static struct blocked_source *blocked_source_of(struct opd_source *source)
{
	return (struct blocked_source *)source;
}

static struct opd_wall *wall_of(const struct opd_source *source)
{
	return opd_collector_kind_state(source->collector, &opd_wall_kind);
}

/* Emits the state that each thread of @pid is in now. The kernel's own begin when they first run.
 */
static void announce_states(struct opd_source *source, uint32_t pid)
{
	g_autoptr(GArray) tids = op_list_tasks(pid);
	struct op_task_status status;

	for (guint i = 0; i < tids->len; i++) {
		struct opd_record record = {
			.type = OPD_SWITCH,
			.pid = pid,
			.tid = g_array_index(tids, uint32_t, i),
			.change.is_initial = true,
		};

		if (!op_read_thread_status(record.tid, &status) || status.state == 'Z' ||
		    status.is_kernel_thread)
			continue;
		record.time = op_now();
		record.change.state = status.state == 'R' ? OPD_RUNNING : OPD_BLOCKED;
		opd_source_emit(source, opd_record_copy(&record));
	}
}

/* Returns the pids of the target that are running already, or NULL for a launched command. */
static GArray *list_processes(const struct blocked_source *blocked)
{
	const struct opd_source_options *options = blocked->options;

	if (options->target == OP_TARGET_SYSTEM)
		return op_list_tasks(0);
	if (blocked->cgroup >= 0)
		return op_list_cgroup_processes(blocked->cgroup);
	if (options->target != OP_TARGET_PROCESSES)
		return NULL;

	OP_AUTO(opd_family) family = opd_family_new(options->pids, !options->omits_children);

	return g_array_ref(family->pids);
}

/* A thread that is blocked at the attach may never send a record, and its time would be missing. */
static void start(struct opd_source *source)
{
	struct blocked_source *blocked = blocked_source_of(source);
	g_autoptr(GArray) pids = list_processes(blocked);

	opd_wall_expect_polls(wall_of(source),
			      (struct opd_poll_terms){ .has_wake_ups = blocked->options->tap,
						       .may_leave = blocked->cgroup >= 0 });
	for (guint i = 0; pids && i < pids->len; i++)
		announce_states(source, g_array_index(pids, uint32_t, i));
}

static void emit_status(struct opd_source *source, struct opd_question thread,
			struct opd_thread_status status)
{
	struct opd_record record = { .type = OPD_THREAD_STATUS,
				     .pid = thread.pid,
				     .tid = thread.tid,
				     .time = op_now(),
				     .status = status };

	opd_source_emit(source, opd_record_copy(&record));
}

/* Returns the record of the stack, without its time. */
static struct opd_record *read_stack(struct blocked_source *blocked, struct opd_record record,
				     const struct opd_polled_call *call)
{
	uint64_t registers[] = { call->stack_pointer, call->program_counter };
	ssize_t size = op_read_process((pid_t)record.tid, call->stack_pointer, blocked->stack,
				       blocked->stack_size);

	record.sample = (struct opd_sample){
		.registers = registers,
		.register_mask = opd_polled_registers(),
		.stack = blocked->stack,
		.stack_size = (size_t)MAX(size, 0),
		.has_stack_end = (size_t)MAX(size, 0) < blocked->stack_size,
	};
	record.time = op_now();
	return opd_languages_capture_one(opd_collector_languages(blocked->source.collector),
					 opd_record_copy(&record));
}

/* Emits the stack and the reason of @thread, if it is still blocked. */
static void poll_thread(struct blocked_source *blocked, struct opd_question thread)
{
	struct opd_record record = { .type = OPD_POLLED_STACK,
				     .pid = thread.pid,
				     .tid = thread.tid,
				     .poll_start = op_now() };
	g_autofree char *file = g_strdup_printf("/proc/%u/task/%u/syscall", thread.pid, thread.tid);
	g_autofree char *text = op_read_privileged_text(file);
	struct opd_polled_call call = opd_parse_polled_call(text);
	uint64_t socket = 0;

	if (call.outcome == OPD_POLL_RUNNABLE)
		emit_status(&blocked->source, thread,
			    (struct opd_thread_status){ .state = OPD_FOUND_RUNNABLE,
							.poll_start = record.poll_start });
	if (call.outcome != OPD_POLL_BLOCKED || !call.program_counter)
		return;

	struct opd_record *stack = read_stack(blocked, record, &call);
	g_autofree char *path = opd_poll_object(thread.tid, &call.seen, &socket);
	struct opd_record reason = { .type = OPD_WAIT_CALL,
				     .pid = thread.pid,
				     .tid = thread.tid,
				     .time = op_now(),
				     .call = { .reason = OP_WAIT_UNKNOWN,
					       .poll_start = record.poll_start } };
	char object[OPD_OBJECT_BYTES];

	/* All that was read so far counts only if the wait has lasted. A socket stays what it is.
	 */
	stack->time = reason.time;
	call.seen.path = path;
	if (socket)
		opd_sockets_find(blocked->sockets, thread.tid, socket, &call.seen);
	/* A 32-bit program has other numbers for its calls. */
	if ((call.stack_pointer | call.program_counter) > UINT32_MAX)
		opd_describe_call(&call.seen, &reason, object);
	opd_source_emit(&blocked->source, stack);
	opd_source_emit(&blocked->source, opd_record_copy(&reason));
}

static void list_members(struct blocked_source *blocked)
{
	g_autoptr(GArray) pids = op_list_cgroup_processes(blocked->cgroup);

	g_hash_table_remove_all(blocked->members);
	for (guint i = 0; i < pids->len; i++)
		g_hash_table_add(blocked->members,
				 GUINT_TO_POINTER(g_array_index(pids, uint32_t, i)));
	blocked->members_listed = op_now();
}

/* Only a listing from after @round began shows that a process is not in the cgroup. */
static bool has_left(struct blocked_source *blocked, uint32_t pid, uint64_t round)
{
	if (blocked->cgroup < 0)
		return false;
	if (blocked->members_listed + FRESH_MEMBERS_NS < round ||
	    (blocked->members_listed < round &&
	     !g_hash_table_contains(blocked->members, GUINT_TO_POINTER(pid))))
		list_members(blocked);
	return !g_hash_table_contains(blocked->members, GUINT_TO_POINTER(pid));
}

/* /proc may be closed to us or be another pid namespace's, so its silence does not prove an end. */
static enum opd_found_state find_state(uint32_t tid)
{
	struct op_task_status status;

	if (!op_read_thread_status(tid, &status))
		return sched_getscheduler((pid_t)tid) < 0 && errno == ESRCH ? OPD_FOUND_GONE
									    : OPD_FOUND_ALIVE;
	if (status.state == 'Z' || status.state == 'X')
		return OPD_FOUND_GONE;
	return status.state == 'R' ? OPD_FOUND_RUNNABLE : OPD_FOUND_BLOCKED;
}

/* It begins at any of the questions, so that each gets its turn if there is no time for all. */
static void answer_questions(struct blocked_source *blocked)
{
	g_autoptr(GArray) questions = opd_wall_list_questions(wall_of(&blocked->source), op_now());
	uint64_t round = op_now();
	guint first = g_random_int() % MAX(questions->len, 1);

	for (guint i = 0; i < questions->len && op_now() < round + NS_FOR_QUESTIONS; i++) {
		struct opd_question question =
			g_array_index(questions, struct opd_question, (first + i) % questions->len);
		struct opd_thread_status status = { .poll_start = op_now() };

		if (question.wants_state)
			status.state = has_left(blocked, question.pid, round)
					       ? OPD_FOUND_GONE
					       : find_state(question.tid);
		if (question.wants_run_queue)
			status.has_run_queue =
				op_read_run_queue(question.tid, &status.run_queue_ns);
		emit_status(&blocked->source, question, status);
	}
}

static uint64_t poll_threads(struct opd_source *source)
{
	struct blocked_source *blocked = blocked_source_of(source);

	if (op_now() < blocked->next_poll)
		return blocked->next_poll;
	/* The kind knows who is blocked now only once it has seen all switches so far. */
	opd_sources_catch_up(source->peers);

	g_autoptr(GArray) threads = opd_wall_take_unpolled(wall_of(source));

	for (guint i = 0; i < threads->len; i++)
		poll_thread(blocked, g_array_index(threads, struct opd_question, i));
	answer_questions(blocked);
	/* The intervals are uneven, so that polls keep step with no loop of the program's. */
	blocked->next_poll =
		op_now() + (uint64_t)(OPD_POLL_INTERVAL * g_random_double_range(0.5, 1.5));
	return blocked->next_poll;
}

static void stop(struct opd_source *source, G_GNUC_UNUSED struct opd_cpu_usage usage)
{
	if (source->collector)
		opd_wall_stop(wall_of(source), op_now());
}

static void free_source(struct opd_source *source)
{
	struct blocked_source *blocked = blocked_source_of(source);

	opd_sockets_free(blocked->sockets);
	g_hash_table_unref(blocked->members);
	op_close(&blocked->cgroup);
	g_free(blocked->stack);
	g_free(blocked);
}

static const struct opd_source_ops ops = {
	.free = free_source,
	.start = start,
	.stop = stop,
	.poll = poll_threads,
};

struct opd_source *opd_blocked_source_new(const struct opd_source_options *options)
{
	struct blocked_source *blocked = g_new(struct blocked_source, 1);

	*blocked = (struct blocked_source){
		.source.ops = &ops,
		.options = options,
		.sockets = opd_sockets_new(),
		.stack_size = MAX(options->stack_size, SMALLEST_COPY),
		.cgroup = options->cgroup ? op_open_cgroup(options->cgroup, NULL) : -1,
		.members = g_hash_table_new(NULL, NULL),
	};
	blocked->stack = g_malloc(blocked->stack_size);
	return &blocked->source;
}
