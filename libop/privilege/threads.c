#include "libop/privilege/threads.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#define HIGHEST_PRIORITY (-20)
#define SHORTEST_SLICE_NS 100000

int op_hurry_errand(const struct op_parcel *request, struct op_parcel *answer)
{
	const pid_t *tid = request->bytes;
	/* The kernel's struct sched_attr, whose header clashes with those of the C library. */
	struct {
		uint32_t size, policy;
		uint64_t flags;
		int32_t nice;
		uint32_t priority;
		uint64_t runtime, deadline, period;
	} attr = { 0 };

	answer->size = 0;
	if (syscall(SYS_sched_getattr, *tid, &attr, sizeof(attr), 0) || attr.policy != SCHED_OTHER)
		return 0;
	attr.runtime = SHORTEST_SLICE_NS;
	syscall(SYS_sched_setattr, *tid, &attr, 0);
	attr.nice = HIGHEST_PRIORITY;
	syscall(SYS_sched_setattr, *tid, &attr, 0);
	return 0;
}

void op_hurry_thread(void)
{
	pid_t tid = gettid();

	op_run_errand(op_hurry_errand, &(struct op_parcel){ .bytes = &tid, .size = sizeof(tid) },
		      NULL);
}

int op_real_time_errand(const struct op_parcel *request, struct op_parcel *answer)
{
	const pid_t *tid = request->bytes;

	op_hurry_errand(request, answer);
	if (sched_getscheduler(*tid) == SCHED_OTHER)
		sched_setscheduler(*tid, SCHED_FIFO | SCHED_RESET_ON_FORK,
				   &(struct sched_param){ .sched_priority = 1 });
	return 0;
}

void op_make_thread_real_time(void)
{
	pid_t tid = gettid();

	op_run_errand(op_real_time_errand,
		      &(struct op_parcel){ .bytes = &tid, .size = sizeof(tid) }, NULL);
}

int op_own_signals_errand(const struct op_parcel *request, struct op_parcel *answer)
{
	struct f_owner_ex owner = { .type = F_OWNER_TID, .pid = *(const pid_t *)request->bytes };

	answer->size = 0;
	errno = EBADF;
	return request->fd_count ? fcntl(request->fds[0], F_SETOWN_EX, &owner) : -1;
}

bool op_own_signals(int fd)
{
	pid_t tid = gettid();
	struct op_parcel request = {
		.bytes = &tid, .size = sizeof(tid), .fds = { fd }, .fd_count = 1
	};

	return !op_run_errand(op_own_signals_errand, &request, NULL);
}
