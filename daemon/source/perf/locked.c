/*
 * A parser has no CAP_IPC_LOCK, and its limit cannot be lifted where root lacks CAP_SYS_RESOURCE,
 * as in many containers. But the kernel checks the limit only for the first mapping of a ring. So
 * there the broker maps the ring until the parser has it too.
 */

#include "daemon/source/perf/locked.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/uio.h>

#include "libop/rights.h"

static void unmap(void *pointer)
{
	struct iovec *ring = pointer;

	munmap(ring->iov_base, ring->iov_len);
	g_free(ring);
}

static GPrivate held = G_PRIVATE_INIT(unmap);

static void *map(int fd, size_t size)
{
	void *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	return start == MAP_FAILED ? NULL : start;
}

int opd_hold_ring_errand(const struct op_parcel *request, struct op_parcel *answer)
{
	answer->size = 0;
	g_private_replace(&held, NULL);
	if (!request->fd_count)
		return 0;

	struct iovec ring = { .iov_len = *(const size_t *)request->bytes };

	ring.iov_base = map(request->fds[0], ring.iov_len);
	if (!ring.iov_base)
		return -1;
	g_private_set(&held, g_memdup2(&ring, sizeof(ring)));
	return 0;
}

void *opd_map_locked(int fd, size_t size)
{
	struct op_parcel request = {
		.bytes = &size, .size = sizeof(size), .fds = { fd }, .fd_count = 1
	};
	void *start = map(fd, size);
	int number = errno;

	if (!start && number == EPERM && op_broker() && !op_lacks_right(OP_RIGHT_LOCKED_MEMORY)) {
		start = op_run_errand(opd_hold_ring_errand, &request, NULL) ? NULL : map(fd, size);
		number = errno;
		op_run_errand(opd_hold_ring_errand, &(struct op_parcel){ 0 }, NULL);
	}
	errno = number;
	return start;
}
