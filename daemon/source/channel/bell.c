#include "daemon/source/channel/bell.h"

#include <stdatomic.h>
#include <sys/eventfd.h>

#include "libop/files.h"
#include "libop/privilege/threads.h"

/* The longest time between two heartbeats. */
#define LONGEST_SLEEP_NS (500 * OP_MILLISECOND)

struct opd_bell {
	struct opr_head *head;
	struct robust_list_head robust_list;
	struct robust_list entry;
	int fd;
	atomic_bool is_stopping;
	GThread *thread;
};

/*
 * The kernel marks the robust futexes of a thread that dies. A robust mutex would have its links in
 * memory that the programs can write, so the list is made here.
 */
static void have_death_marked(struct opd_bell *bell)
{
	bell->robust_list.list.next = &bell->entry;
	bell->robust_list.futex_offset =
		(long)((uintptr_t)&bell->head->listener - (uintptr_t)&bell->entry);
	bell->entry.next = &bell->robust_list.list;
	OPR_STORE(bell->head->listener, (uint32_t)gettid());
	syscall(SYS_set_robust_list, &bell->robust_list, sizeof(bell->robust_list));
}

static void *listen_to(void *data)
{
	struct opd_bell *bell = data;

	op_hurry_thread();
	have_death_marked(bell);
	for (uint32_t heard = OPR_LOAD(bell->head->bell); !bell->is_stopping;) {
		OPR_ADD(bell->head->heartbeat, 1);
		eventfd_write(bell->fd, 1);
		opr_sleep_on(&bell->head->bell, heard, LONGEST_SLEEP_NS);
		heard = OPR_LOAD(bell->head->bell);
	}
	return NULL;
}

struct opd_bell *opd_bell_new(struct opr_head *head)
{
	struct opd_bell *bell = g_new0(struct opd_bell, 1);

	bell->head = head;
	bell->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	bell->thread = g_thread_new("bell", listen_to, bell);
	return bell;
}

void opd_bell_free(struct opd_bell *bell)
{
	bell->is_stopping = true;
	OPR_ADD(bell->head->bell, 1);
	opr_wake(&bell->head->bell);
	g_thread_join(bell->thread);
	op_close(&bell->fd);
	g_free(bell);
}

int opd_bell_fd(const struct opd_bell *bell)
{
	return bell->fd;
}

void opd_bell_answer(const struct opd_bell *bell)
{
	eventfd_t ignored;

	eventfd_read(bell->fd, &ignored);
}
