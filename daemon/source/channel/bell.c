#include "daemon/source/channel/bell.h"

#include <stdatomic.h>
#include <sys/eventfd.h>

#include "daemon/runtime/channel.h"
#include "libop/files.h"

/* A program can put the word back, and so make the thread miss its end. */
#define LONGEST_SLEEP_NS (500 * OP_MILLISECOND)

struct opd_bell {
	uint32_t *word;
	int fd;
	atomic_bool is_stopping;
	GThread *thread;
};

static void *listen_to(void *data)
{
	struct opd_bell *bell = data;

	for (uint32_t heard = OPR_LOAD(*bell->word); !bell->is_stopping;) {
		eventfd_write(bell->fd, 1);
		opr_sleep_on(bell->word, heard, LONGEST_SLEEP_NS);
		heard = OPR_LOAD(*bell->word);
	}
	return NULL;
}

struct opd_bell *opd_bell_new(uint32_t *word)
{
	struct opd_bell *bell = g_new0(struct opd_bell, 1);

	bell->word = word;
	bell->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	bell->thread = g_thread_new("bell", listen_to, bell);
	return bell;
}

void opd_bell_free(struct opd_bell *bell)
{
	bell->is_stopping = true;
	OPR_ADD(*bell->word, 1);
	opr_wake(bell->word);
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
