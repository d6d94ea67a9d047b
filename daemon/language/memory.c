#include "daemon/language/memory.h"

#include <unistd.h>

#include "libop/files.h"
#include "libop/host.h"
#include "libop/privilege/access.h"

#define REOPEN_NS (100 * OP_MILLISECOND)

/* A process that is ending refuses too, so it takes two refusals by a living one to be sure. */
static void open_memory(struct opd_vm_memory *memory)
{
	g_autofree char *path = g_strdup_printf("/proc/%u/mem", memory->tid);
	struct op_task_status status;

	memory->fd = op_open(AT_FDCWD, path, 0);
	memory->opened_by = memory->tid;
	memory->has_given_bytes = false;

	bool is_refused = memory->fd < 0 && op_read_thread_status(memory->tid, &status) &&
			  status.state != 'Z';

	memory->next_open = op_now() + (memory->is_denied ? OP_SECOND : REOPEN_NS);
	memory->is_denied = is_refused && memory->was_refused;
	memory->was_refused = is_refused;
}

size_t opd_vm_memory_fetch(void *data, uint64_t address, void *buffer, size_t size)
{
	struct opd_vm_memory *memory = data;

	/* A brief thread, such as a JVM has at its start, is no reason to wait with the others. */
	bool has_new_way = !memory->was_refused && memory->tid != memory->opened_by;

	if (memory->fd < 0 && (has_new_way || op_now() >= memory->next_open))
		open_memory(memory);

	ssize_t got = memory->fd < 0 ? 0 : pread(memory->fd, buffer, size, (off_t)address);

	/* Older kernels open the memory of a thread that has just ended, and find it empty. */
	if (!got && !memory->has_given_bytes)
		op_close(&memory->fd);
	memory->has_given_bytes |= got > 0;
	return (size_t)MAX(got, 0);
}

bool opd_vm_memory_is_denied(struct opd_vm_memory *memory)
{
	if (memory->is_denied && op_now() >= memory->next_open)
		open_memory(memory);
	return memory->is_denied;
}
