#include "daemon/language/memory.h"

#include <errno.h>
#include <sys/uio.h>
#include <unistd.h>

#include "libop/files.h"
#include "libop/host.h"
#include "libop/privilege/access.h"

#define REOPEN_NS (100 * OP_MILLISECOND)

/* A process that is ending refuses too, so it takes two, some time apart, to be sure. */
static void open_memory(struct opd_vm_memory *memory)
{
	g_autofree char *path = g_strdup_printf("/proc/%u/mem", memory->tid);
	struct op_task_status status;

	memory->fd = op_open(AT_FDCWD, path, 0);
	memory->opened_by = memory->tid;
	memory->has_given_bytes = false;

	bool is_refused = memory->fd < 0 && op_read_thread_status(memory->tid, &status) &&
			  status.state != 'Z';

	if (is_refused && memory->was_refused && op_now() < memory->next_open)
		return;
	memory->next_open = op_now() + (memory->is_denied ? OP_SECOND : REOPEN_NS);
	memory->is_denied = is_refused && memory->was_refused;
	memory->was_refused = is_refused;
}

static size_t fetch(void *data, uint64_t address, void *buffer, size_t size)
{
	struct opd_vm_memory *memory = data;

	/* A brief thread, such as a JVM has at its start, is no reason to wait with the others. */
	bool has_new_way = !memory->is_denied && memory->tid != memory->opened_by;

	if (memory->fd < 0 && (has_new_way || op_now() >= memory->next_open))
		open_memory(memory);

	ssize_t got = memory->fd < 0 ? 0 : pread(memory->fd, buffer, size, (off_t)address);

	/* Older kernels open the memory of a thread that has just ended, and find it empty. */
	if (!got && !memory->has_given_bytes)
		op_close(&memory->fd);
	memory->has_given_bytes |= got > 0;
	return (size_t)MAX(got, 0);
}

/* A part costs about a third of what a read of the descriptor does. */
static size_t gather(void *data, const struct opd_remote_part *parts, size_t count)
{
	struct opd_vm_memory *memory = data;
	struct iovec local[OPD_REMOTE_MOST_PARTS] = { 0 }, remote[OPD_REMOTE_MOST_PARTS] = { 0 };
	size_t whole = 0;

	if (memory->cannot_gather)
		return 0;
	count = MIN(count, OPD_REMOTE_MOST_PARTS);
	for (size_t i = 0; i < count; i++) {
		local[i] = (struct iovec){ parts[i].buffer, parts[i].size };
		remote[i] = (struct iovec){ GSIZE_TO_POINTER(parts[i].address), parts[i].size };
	}

	ssize_t got = process_vm_readv((pid_t)memory->tid, local, count, remote, count, 0);

	memory->cannot_gather = got < 0 && errno != EFAULT && errno != ESRCH;
	for (size_t left = (size_t)MAX(got, 0); whole < count && parts[whole].size <= left; whole++)
		left -= parts[whole].size;
	return whole;
}

struct opd_remote opd_vm_memory_remote(struct opd_vm_memory *memory)
{
	return (struct opd_remote){
		.fetch = fetch, .gather = gather, .inner_tid = op_read_inner_tid, .data = memory
	};
}

bool opd_vm_memory_is_denied(struct opd_vm_memory *memory)
{
	if (memory->is_denied && op_now() >= memory->next_open)
		open_memory(memory);
	return memory->is_denied;
}
