/*
 * Only a privileged user gets a stack with each context switch, and no one gets one for a wait that
 * began before an attach. So the wall kind is asked every few milliseconds which threads are
 * blocked without a stack. /proc/PID/task/TID/syscall gives the stack pointer and the program
 * counter of such a thread, and process_vm_readv() copies its stack.
 *
 * No thread is stopped, so one may wake up while it is read. The record says when the read began
 * and ended, and the wall kind uses it only if the switch records show one wait throughout.
 */

#include "daemon/source/blocked.h"

#include <sys/uio.h>

#include "daemon/collect/kinds/wall/polled_stack.h"
#include "daemon/collect/kinds/wall/wall.h"
#include "daemon/source/perf/family.h"
#include "daemon/source/sources.h"
#include "libop/files.h"
#include "libop/host.h"
#include "libop/privilege/access.h"

/* A poll has no call chain from the kernel to go on with where the copy ends. */
#define SMALLEST_COPY (32 << 10)

struct blocked_source {
	struct opd_source source;
	const struct opd_source_options *options;
	uint64_t next_poll;
};

static struct blocked_source *blocked_source_of(struct opd_source *source)
{
	return (struct blocked_source *)source;
}

/* Emits the state that each thread of @pid is in now. */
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

		if (!op_read_thread_status(record.tid, &status) || status.state == 'Z')
			continue;
		record.time = op_now();
		record.change.state = status.state == 'R' ? OPD_RUNNING : OPD_BLOCKED;
		opd_source_emit(source, opd_record_copy(&record));
	}
}

/* A thread that is blocked at the attach may never send a record, and its time would be missing. */
static void start(struct opd_source *source)
{
	const struct opd_source_options *options = blocked_source_of(source)->options;

	if (options->target != OP_TARGET_PROCESSES)
		return;

	OP_AUTO(opd_family) family = opd_family_new(options->pids, !options->omits_children);

	for (guint i = 0; i < family->pids->len; i++)
		announce_states(source, g_array_index(family->pids, uint32_t, i));
}

/* The file ends in the stack pointer and the program counter, or says "running". */
static bool read_registers(struct opd_thread_id thread, uint64_t registers[2])
{
	g_autofree char *path = g_strdup_printf("/proc/%u/task/%u/syscall", thread.pid, thread.tid);
	g_autofree char *text = op_read_privileged_text(path);

	for (int i = 2; text && i--;) {
		char *space = strrchr(text, ' ');

		if (!space)
			return false;
		*space = '\0';
		registers[i] = g_ascii_strtoull(space + 1, NULL, 16);
	}
	return text && registers[1];
}

/* Emits the stack of @thread, if it is still blocked. @buffer has room for the copy. */
static void poll_thread(struct opd_source *source, struct opd_thread_id thread, struct iovec buffer)
{
	uint64_t registers[2];
	struct opd_record record = {
		.type = OPD_POLLED_STACK,
		.pid = thread.pid,
		.tid = thread.tid,
		.sample = { .registers = registers,
			    .register_mask = opd_polled_registers(),
			    .stack = buffer.iov_base },
		.poll_start = op_now(),
	};

	if (!read_registers(thread, registers))
		return;

	ssize_t size =
		op_read_process((pid_t)thread.tid, registers[0], buffer.iov_base, buffer.iov_len);

	record.sample.stack_size = (size_t)MAX(size, 0);
	record.sample.has_stack_end = record.sample.stack_size < buffer.iov_len;
	record.time = op_now();

	/* The capture is a part of the read, so it too counts only if the wait has lasted. */
	struct opd_record *copy = opd_languages_capture_one(
		opd_collector_languages(source->collector), opd_record_copy(&record));

	copy->time = op_now();
	opd_source_emit(source, copy);
}

static uint64_t poll_threads(struct opd_source *source)
{
	struct blocked_source *blocked = blocked_source_of(source);
	size_t size = MAX(blocked->options->stack_size, SMALLEST_COPY);

	if (op_now() < blocked->next_poll)
		return blocked->next_poll;
	/* The kind knows who is blocked now only once it has seen all switches so far. */
	opd_sources_catch_up(source->peers);

	g_autoptr(GArray) threads =
		opd_wall_take_unpolled(opd_collector_kind_state(source->collector, &opd_wall_kind));
	g_autofree uint8_t *stack = threads->len ? g_malloc(size) : NULL;

	for (guint i = 0; i < threads->len; i++)
		poll_thread(source, g_array_index(threads, struct opd_thread_id, i),
			    (struct iovec){ .iov_base = stack, .iov_len = size });
	/* The intervals are uneven, so that polls keep step with no loop of the program's. */
	blocked->next_poll =
		op_now() + (uint64_t)(OPD_POLL_INTERVAL * g_random_double_range(0.5, 1.5));
	return blocked->next_poll;
}

static void free_source(struct opd_source *source)
{
	g_free(source);
}

static const struct opd_source_ops ops = {
	.free = free_source,
	.start = start,
	.poll = poll_threads,
};

struct opd_source *opd_blocked_source_new(const struct opd_source_options *options)
{
	struct blocked_source *blocked = g_new(struct blocked_source, 1);

	*blocked = (struct blocked_source){ .source.ops = &ops, .options = options };
	return &blocked->source;
}
