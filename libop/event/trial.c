#include "libop/event/trial.h"

#include <sys/syscall.h>

#include "libop/files.h"

int op_perf_open_errand(const struct op_parcel *request, struct op_parcel *answer)
{
	struct op_event_request *event = request->bytes;
	bool is_cgroup = request->fd_count;

	answer->size = 0;
	answer->fds[0] = (int)syscall(
		SYS_perf_event_open, &event->attr, is_cgroup ? request->fds[0] : event->pid,
		event->cpu, -1, PERF_FLAG_FD_CLOEXEC | (is_cgroup ? PERF_FLAG_PID_CGROUP : 0));
	answer->fd_count = answer->fds[0] >= 0;
	return answer->fd_count ? 0 : -1;
}

int op_perf_open(const struct perf_event_attr *attr, pid_t pid, int cpu, unsigned long flags)
{
	struct op_event_request event = { .attr = *attr, .pid = pid, .cpu = cpu };
	struct op_parcel request = { .bytes = &event,
				     .size = sizeof(event),
				     .fds = { pid },
				     .fd_count = !!(flags & PERF_FLAG_PID_CGROUP) };
	struct op_parcel answer = { 0 };

	return op_run_errand(op_perf_open_errand, &request, &answer) ? -1 : answer.fds[0];
}

bool op_can_open(const struct perf_event_attr *attr, pid_t pid, int cpu)
{
	OP_AUTO_FD fd = op_perf_open(attr, pid, cpu, 0);

	return fd >= 0;
}

struct perf_event_attr op_plain_attr(uint32_t type, uint64_t config)
{
	return (struct perf_event_attr){
		.size = sizeof(struct perf_event_attr),
		.type = type,
		.config = config,
		.disabled = 1,
		.exclude_kernel = 1,
		.exclude_hv = 1,
	};
}

bool op_has_hardware_counters(void)
{
	struct perf_event_attr cycles = op_plain_attr(PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES);

	/* Apple's PMUs insist on this. */
	cycles.exclude_guest = 1;
	return op_can_open(&cycles, 0, -1);
}
