/* Facts about this machine. */
#pragma once

#include "libop/error.h"
#include "libop/store/schema.h"

/* Sets the host's fields of @header. Their text is put in @strings. */
void op_describe_host(struct op_header *header, GStringChunk *strings);

/* Returns the CPU numbers, as uint32_t, in the kernel's list @which: "online" or "present". */
GArray *op_list_cpus(const char *which);

/*
 * Returns the threads of the process @pid, or all processes if @pid is 0, as uint32_t. The list is
 * empty if the process is gone.
 */
GArray *op_list_tasks(uint32_t pid);

/* Whether this is the first pid namespace. In any other, the processes outside have the pid 0. */
bool op_sees_all_processes(void);

/* Whether this process may run on just one CPU. */
bool op_has_one_cpu(void);

/* Succeeds if each of @pids is a process, and no mere thread. */
bool op_check_processes(const GArray *pids, GError **error);

struct op_task_status {
	char name[64];
	char state;
	uint32_t parent, threads;
	bool is_kernel_thread;
	uint64_t user_ns, system_ns; /* The CPU time of the whole process. */
	/* That of the children that it has waited for. */
	uint64_t children_user_ns, children_system_ns;
	uint64_t start; /* In nanoseconds since boot. */
};

/* Reads /proc/@tid/stat. False if the task is gone. */
bool op_read_task_status(uint32_t tid, struct op_task_status *status);

/*
 * The same, but the CPU times are the thread's own. Use it for each of many threads: for the times
 * of a process, the kernel visits all its threads.
 */
bool op_read_thread_status(uint32_t tid, struct op_task_status *status);

/* Returns the id that the thread @tid has in its own pid namespace, or 0 if it is gone. */
uint32_t op_read_inner_tid(uint32_t tid);

/* The time of all CPUs together since boot. */
struct op_machine_time {
	uint64_t busy_ns;
	uint64_t system_ns;    /* The part of @busy_ns that was in the kernel. */
	uint64_t interrupt_ns; /* The part of that in interrupts, also in those of the idle task. */
	uint64_t idle_ns;
	uint64_t steal_ns; /* A CPU had work, and the hypervisor ran something else. */
	uint64_t guest_ns; /* The part of @busy_ns that was in virtual machines. */
};

struct op_machine_time op_read_machine_time(void);

/* Returns the struct op_machine_time of each CPU, by its number. An offline one has zeros. */
GArray *op_read_cpu_times(void);

/* Whether this is a virtual machine. Only x86 tells. */
bool op_is_guest(void);

/* Returns how long the thread @tid has waited for a CPU, or 0 if the kernel does not say. */
uint64_t op_read_run_queue_time(uint32_t tid);

/* The same, but returns whether the kernel did say. */
bool op_read_run_queue(uint32_t tid, uint64_t *nanoseconds);

/* Returns where the cgroup hierarchy that perf_event uses is mounted, or NULL. */
char *op_cgroup_root(void);

/* Opens a cgroup, given as its directory or as its path in the hierarchy. Returns -1 or the fd. */
int op_open_cgroup(const char *path, GError **error);

/* Returns the processes, as uint32_t, in the open cgroup @directory and those below it. */
GArray *op_list_cgroup_processes(int directory);
