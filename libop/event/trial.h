/* Opens events, to keep them or only to learn whether they open. */
#pragma once

#include <linux/perf_event.h>
#include <sys/types.h>

#include "libop/privilege/errand.h"

/* perf_event_open(2), close-on-exec. Returns -1 with errno set, or the descriptor. */
int op_perf_open(const struct perf_event_attr *attr, pid_t pid, int cpu, unsigned long flags);

/* Opens an event and closes it. If it does not open, errno says why. */
bool op_can_open(const struct perf_event_attr *attr, pid_t pid, int cpu);

/* Returns a disabled event that counts user code only, which needs the fewest rights. */
struct perf_event_attr op_plain_attr(uint32_t type, uint64_t config);

bool op_has_hardware_counters(void);

/* In a parser, the @pid 0 stands for a thread of its broker. A cgroup comes as a descriptor. */
struct op_event_request {
	struct perf_event_attr attr;
	pid_t pid;
	int cpu;
};

op_errand op_perf_open_errand;
