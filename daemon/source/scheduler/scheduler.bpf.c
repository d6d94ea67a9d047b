/* SPDX-License-Identifier: MIT */
/*
 * These programs run in the kernel, on the scheduler's raw tracepoints, which need no tracefs. When
 * a watched thread leaves its CPU, they send its stacks and what it waits for. When one is woken,
 * they send who did it, with that thread's stack if it is watched too.
 *
 * A wake-up in an interrupt is not the doing of the thread that the interrupt landed on. Small
 * programs on the tracepoints of interrupts therefore note what each CPU is in the middle of. One
 * soft interrupt is an exception: a packet to this machine is received in a soft interrupt that its
 * sender raises, and runs before it goes on. That counts as the sender's work, unless a device has
 * raised the same soft interrupt meanwhile.
 *
 * A stack is copied only up to its top, where that is known, so most messages are small. Both main
 * programs run with interrupts off, so they can share one buffer for each CPU.
 */

#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "daemon/source/bpf/kernel.bpf.h"
#include "daemon/source/scheduler/shared.h"

#define DEEPEST_CGROUP 32
#define MOST_PATH_STEPS 40
#define PAGE_BYTES 4096
#define ABOVE_FIRST_STACK 64
#define UNIX_PATH_BYTES 108
#define LARGEST_HEAD                                                                               \
	(8 * (OPD_SAVED_WORDS + OPD_DEEPEST_CHAIN) + OPD_LONGEST_OBJECT + OPD_LONGEST_NAME)

/* The kernel's own numbers. */
#define PF_EXITING 0x4
#define PF_IO_WORKER 0x10
#define PF_KTHREAD 0x200000
#define STOPPED_OR_TRACED 0xc
#define TIMER_SOFTIRQ 1
#define NET_RX_SOFTIRQ 3
#define HRTIMER_SOFTIRQ 8
#define S_IFMT 0170000
#define S_IFSOCK 0140000
#define AF_UNIX 1

/* The kernel's structures, as far as they are used. libbpf finds the true offsets. */
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct kernfs_node {
	uint64_t id;
};

struct cgroup {
	struct kernfs_node *kn;
};

struct cgroup_subsys_state {
	struct cgroup *cgroup;
	struct cgroup_subsys_state *parent;
};

struct css_set {
	struct cgroup_subsys_state *subsys[1];
};

struct qstr {
	const unsigned char *name;
};

struct dentry {
	struct dentry *d_parent;
	struct qstr d_name;
};

struct vfsmount {
	struct dentry *mnt_root;
};

struct mount {
	struct mount *mnt_parent;
	struct dentry *mnt_mountpoint;
	struct vfsmount mnt;
};

struct path {
	struct vfsmount *mnt;
	struct dentry *dentry;
};

struct inode {
	unsigned short i_mode;
};

struct file {
	struct path f_path;
	struct inode *f_inode;
	void *private_data;
};

struct fdtable {
	unsigned int max_fds;
	struct file **fd;
};

struct files_struct {
	struct fdtable *fdt;
};

struct sock_common {
	uint16_t skc_dport, skc_num;
	unsigned short skc_family;
};

struct sock {
	/* NOLINTNEXTLINE(bugprone-reserved-identifier): it is the kernel's name. */
	struct sock_common __sk_common;
	uint16_t sk_protocol;
};

struct socket {
	struct sock *sk;
};

struct sockaddr_un {
	char sun_path[UNIX_PATH_BYTES];
};

struct unix_address {
	struct sockaddr_un name[1];
};

struct unix_sock {
	struct unix_address *addr;
	struct sock *peer;
};

struct mm_struct {
	unsigned long start_stack;
};

struct thread_struct {
	unsigned long fsbase; /* x86-64 */
	struct {
		unsigned long tp_value; /* aarch64 */
	} uw;
};

struct task_struct {
	/* NOLINTNEXTLINE(bugprone-reserved-identifier): it is the kernel's name. */
	unsigned int __state, flags;
	int pid, tgid;
	struct task_struct *group_leader;
	struct pid *thread_pid;
	struct mm_struct *mm;
	struct files_struct *files;
	struct css_set *cgroups;
	struct thread_struct thread;
};
#pragma clang attribute pop

enum cgroup_subsys_id {
	perf_event_cgrp_id
};

/* What one CPU is in the middle of. Flags do not drift, as counts would if a program were skipped.
 */
struct activity {
	uint32_t sender; /* The task that has raised the soft interrupt for packets, or 0. */
	bool has_device_packets; /* An interrupt has raised it. */
	bool in_interrupt, in_timer;
	bool in_soft_interrupt;
	uint8_t soft_type; /* The enum opd_message_type of a wake-up in it. */
};

/* One CPU's message, and what its loops carry along, where the verifier does not follow it. */
struct work {
	struct dentry *dentry;
	struct vfsmount *mount;
	struct cgroup_subsys_state *group;
	uint64_t address, end; /* What is left to copy of the stack. */
	uint32_t used;	       /* The bytes of @data. */
	uint32_t level;
	bool is_found;

	struct opd_scheduler_message message;
	union {
		uint64_t saved[OPD_SAVED_WORDS];
		uint8_t data[LARGEST_HEAD + OPD_LARGEST_SENT_STACK + PAGE_BYTES];
	};
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(uint32_t));
	__uint(value_size, sizeof(struct opd_scheduler_table));
} opsight_watch SEC(".maps");

/* A value is too large for a per-CPU map, so the loader gives this an entry for each CPU. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(key_size, sizeof(uint32_t));
	__uint(value_size, sizeof(struct work));
} opsight_buffers SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(uint32_t));
	__uint(value_size, sizeof(struct activity));
} opsight_doing SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
} opsight_waits SEC(".maps");

/* What each step of a loop gets. */
struct context {
	struct work *work;
	struct opd_scheduler_table *table;
	struct pid *pid;
};

static __always_inline struct activity *own_activity(void)
{
	return bpf_map_lookup_elem(&opsight_doing, &(uint32_t){ 0 });
}

static __always_inline bool begin(struct context *context)
{
	context->table = bpf_map_lookup_elem(&opsight_watch, &(uint32_t){ 0 });
	context->work =
		bpf_map_lookup_elem(&opsight_buffers, &(uint32_t){ bpf_get_smp_processor_id() });
	context->pid = NULL;
	return context->table && context->work;
}

/* Choosing the tasks */

static long try_level(uint32_t index, struct context *context)
{
	struct upid *number = number_at(context->pid, index + 1);

	if (BPF_CORE_READ(number, ns, ns.inum) != context->table->pid_namespace)
		return GO_ON;
	context->work->level = index + 1;
	return STOP;
}

/* Returns the tid that the recorder knows @task by, or 0. */
static __noinline uint32_t id_of(struct context *context, struct task_struct *task)
{
	if (!context->table->pid_namespace)
		return (uint32_t)task->pid;

	struct pid *pid = BPF_CORE_READ(task, thread_pid);

	context->pid = pid;
	context->work->level = 0;
	bpf_loop((uint32_t)at_most(BPF_CORE_READ(pid, level), DEEPEST_NAMESPACE), try_level,
		 context, 0);

	struct upid *number = number_at(pid, context->work->level);

	return context->work->level ? (uint32_t)BPF_CORE_READ(number, nr) : 0;
}

/* Returns the state of the cgroup of @task in the hierarchy that perf_event uses. */
static __always_inline struct cgroup_subsys_state *group_of(struct task_struct *task)
{
	struct cgroup_subsys_state *group = NULL;

	if (bpf_core_enum_value_exists(enum cgroup_subsys_id, perf_event_cgrp_id)) {
		char *first = (char *)BPF_CORE_READ(task, cgroups) +
			      __builtin_preserve_field_info(((struct css_set *)0)->subsys,
							    BPF_FIELD_BYTE_OFFSET);

		bpf_probe_read_kernel(&group, sizeof(void *),
				      first + sizeof(void *) *
						      bpf_core_enum_value(enum cgroup_subsys_id,
									  perf_event_cgrp_id));
	}
	return group;
}

static long try_cgroup(__attribute__((unused)) uint32_t index, struct context *context)
{
	struct work *work = context->work;
	struct cgroup_subsys_state *group = work->group;

	work->is_found = BPF_CORE_READ(group, cgroup, kn, id) == context->table->cgroup;
	work->group = BPF_CORE_READ(group, parent);
	return work->is_found || !work->group;
}

static __always_inline uint64_t *word_of(struct opd_scheduler_table *table, uint32_t pid)
{
	return &table->pids[at_most(pid / 64, OPD_MOST_PIDS / 64 - 1)];
}

static __noinline bool is_watched(struct context *context, struct task_struct *task)
{
	uint32_t watched = context->table->watched, pid = id_of(context, task->group_leader);

	if (!pid || watched == OPD_WATCH_NOTHING)
		return false;
	if (watched != OPD_WATCH_CGROUP)
		return watched == OPD_WATCH_ALL || *word_of(context->table, pid) >> pid % 64 & 1;
	context->work->group = group_of(task);
	bpf_loop(DEEPEST_CGROUP, try_cgroup, context, 0);
	return context->work->is_found;
}

/* A new process may have the pid of one that was watched, so its bit is always written. */
SEC("tp_btf/sched_process_fork")
int opsight_fork(uint64_t *arguments)
{
	struct task_struct *parent = (void *)arguments[0], *child = (void *)arguments[1];
	struct context context;

	if (child->pid != child->tgid || !begin(&context))
		return 0;

	uint32_t pid = id_of(&context, child);

	if (context.table->watched == OPD_WATCH_FAMILIES && is_watched(&context, parent))
		__atomic_fetch_or(word_of(context.table, pid), UINT64_C(1) << pid % 64,
				  __ATOMIC_RELAXED);
	else
		__atomic_fetch_and(word_of(context.table, pid), ~(UINT64_C(1) << pid % 64),
				   __ATOMIC_RELAXED);
	return 0;
}

/* The object of a system call */

static __always_inline uint8_t *end_of_text(struct work *work)
{
	return &work->data[at_most(work->used + work->message.text_bytes, LARGEST_HEAD)];
}

static long add_name(__attribute__((unused)) uint32_t index, struct context *context)
{
	struct work *work = context->work;
	struct dentry *dentry = work->dentry;
	struct vfsmount *mounted = work->mount;

	if (dentry == BPF_CORE_READ(mounted, mnt_root)) {
		uint32_t offset = __builtin_preserve_field_info(((struct mount *)0)->mnt,
								BPF_FIELD_BYTE_OFFSET);
		struct mount *mount = (struct mount *)((char *)mounted - offset);
		struct mount *parent = BPF_CORE_READ(mount, mnt_parent);

		work->dentry = BPF_CORE_READ(mount, mnt_mountpoint);
		work->mount = (struct vfsmount *)((char *)parent + offset);
		work->message.is_cut = parent != mount;
		return parent == mount;
	}

	long size = bpf_probe_read_kernel_str(end_of_text(work), OPD_LONGEST_NAME,
					      BPF_CORE_READ(dentry, d_name.name));

	if (size <= 0)
		return STOP;
	work->message.text_bytes += (uint16_t)size;
	work->dentry = BPF_CORE_READ(dentry, d_parent);
	work->message.file.is_pseudo = work->dentry == dentry;
	return work->dentry == dentry || work->message.text_bytes >= OPD_LONGEST_OBJECT;
}

static __always_inline void add_socket(struct work *work, struct socket *socket)
{
	struct opd_open_file *file = &work->message.file;
	struct sock *sock = BPF_CORE_READ(socket, sk);

	file->family = BPF_CORE_READ(sock, __sk_common.skc_family);
	file->protocol = BPF_CORE_READ(sock, sk_protocol);
	file->local_port = BPF_CORE_READ(sock, __sk_common.skc_num);
	file->remote_port = bpf_ntohs(BPF_CORE_READ(sock, __sk_common.skc_dport));
	if (file->family != AF_UNIX || !bpf_core_type_exists(struct unix_sock))
		return;

	struct unix_sock *own = (struct unix_sock *)sock;
	struct unix_sock *peer = (struct unix_sock *)BPF_CORE_READ(own, peer);
	struct unix_address *address = BPF_CORE_READ(own, addr);

	address = address ? address : BPF_CORE_READ(peer, addr);

	/* The path follows the two bytes of the family. */
	long size = bpf_probe_read_kernel_str(
		end_of_text(work), UNIX_PATH_BYTES,
		(char *)address +
			__builtin_preserve_field_info(((struct unix_address *)0)->name,
						      BPF_FIELD_BYTE_OFFSET) +
			2);

	work->message.text_bytes = size > 0 ? (uint16_t)size : 0;
}

static __noinline void add_file(struct context *context, struct task_struct *task,
				uint32_t descriptor)
{
	struct work *work = context->work;
	struct fdtable *files = task->files->fdt;
	struct file *file = NULL;

	if (descriptor < files->max_fds)
		bpf_probe_read_kernel(&file, sizeof(void *), BPF_CORE_READ(files, fd) + descriptor);
	if (!file)
		return;
	work->message.file.is_known = true;
	work->message.file.mode = BPF_CORE_READ(file, f_inode, i_mode);
	if ((work->message.file.mode & S_IFMT) == S_IFSOCK) {
		add_socket(work, BPF_CORE_READ(file, private_data));
		return;
	}
	work->dentry = BPF_CORE_READ(file, f_path.dentry);
	work->mount = BPF_CORE_READ(file, f_path.mnt);
	work->message.has_names = work->message.is_cut = true;
	bpf_loop(MOST_PATH_STEPS, add_name, context, 0);
}

static __always_inline uint64_t saved_word(const struct work *work, uint64_t index)
{
	return work->saved[at_most(index, OPD_SAVED_WORDS - 1)];
}

static __noinline void add_object(struct context *context, struct task_struct *task)
{
	struct work *work = context->work;
	const struct opd_scheduler_table *table = context->table;
	uint64_t number = (uint32_t)saved_word(work, table->saved.call_number);
	uint64_t first = saved_word(work, table->saved.arguments[0]);
	uint64_t second = saved_word(work, table->saved.arguments[1]);
	uint8_t object = table->objects[at_most(number, OPD_CALL_NUMBERS - 1)];
	uint32_t descriptor = (uint32_t)first;

	if (object == OPD_DESCRIPTOR ||
	    (object == OPD_POLL_ARRAY && second == 1 &&
	     !bpf_probe_read_user(&descriptor, sizeof(descriptor), (const void *)first))) {
		add_file(context, task, descriptor);
	} else if (object == OPD_FIRST_PATH || object == OPD_SECOND_PATH) {
		long size = bpf_probe_read_user_str(
			end_of_text(work), OPD_LONGEST_OBJECT,
			(const void *)(object == OPD_FIRST_PATH ? first : second));

		work->message.text_bytes = size > 0 ? (uint16_t)size : 0;
	}
	work->used += (work->message.text_bytes + 7U) & ~7U;
}

/* The stacks */

static long copy_page(__attribute__((unused)) uint32_t index, struct context *context)
{
	struct work *work = context->work;
	uint64_t size = at_most(work->end - work->address, PAGE_BYTES - work->address % PAGE_BYTES);

	if (bpf_probe_read_user(
		    &work->data[at_most(work->used, LARGEST_HEAD + OPD_LARGEST_SENT_STACK)],
		    (uint32_t)at_most(size, PAGE_BYTES), (const void *)work->address)) {
		work->message.has_stack_end = true;
		return STOP;
	}
	work->address += size;
	work->used += (uint32_t)size;
	work->message.stack_bytes += (uint32_t)size;
	return work->address == work->end;
}

static __always_inline void stop_copy_at(struct work *work, uint64_t top)
{
	if (top > work->address && top < work->end) {
		work->end = top;
		work->message.has_stack_end = true;
	}
}

/* No frame lies above where the first thread began, or above a thread's own control block. */
static __noinline void add_user_stack(struct context *context, struct task_struct *task,
				      uint32_t most)
{
	struct work *work = context->work;

	/* The last quarter of the ring is kept for messages without stacks. */
	if (!most || bpf_ringbuf_query(&opsight_waits, BPF_RB_AVAIL_DATA) >
			     context->table->ring_bytes / 4 * 3)
		return;
	work->message.has_stack = true;
	work->address = saved_word(work, context->table->saved.stack_pointer);
	work->end = work->address + at_most(most, OPD_LARGEST_SENT_STACK);
	stop_copy_at(work, task->mm->start_stack + ABOVE_FIRST_STACK);
	if (bpf_core_field_exists(((struct thread_struct *)0)->fsbase))
		stop_copy_at(work, task->thread.fsbase);
	else
		stop_copy_at(work, task->thread.uw.tp_value);
	bpf_loop(OPD_LARGEST_SENT_STACK / PAGE_BYTES + 1, copy_page, context, 0);
}

static __always_inline void add_kernel_stack(struct work *work, void *arguments)
{
	long size = bpf_get_stack(arguments, &work->data[at_most(work->used, 8 * OPD_SAVED_WORDS)],
				  8 * OPD_DEEPEST_CHAIN, 0);

	work->message.chain_bytes = size > 0 ? (uint16_t)size : 0;
	work->used += work->message.chain_bytes;
}

/* Returns false if @task has no user code to go back to. */
static __always_inline bool add_registers(struct context *context, struct task_struct *task)
{
	struct work *work = context->work;
	uint32_t size = (uint32_t)at_most(8U * context->table->saved.words, sizeof(work->saved));

	if (work->message.is_kernel_thread || work->message.is_exiting ||
	    bpf_probe_read_kernel(work->saved, size, (void *)bpf_task_pt_regs(task)))
		return false;
	work->used = work->message.register_bytes = (uint16_t)size;
	return true;
}

/* The messages */

static __noinline void begin_message(struct context *context, struct task_struct *task,
				     enum opd_message_type type)
{
	struct work *work = context->work;

	work->used = 0;
	__builtin_memset(&work->message, 0, sizeof(work->message));
	work->message.time = bpf_ktime_get_ns();
	work->message.type = (uint8_t)type;
	work->message.cpu = bpf_get_smp_processor_id();
	work->message.pid = id_of(context, task->group_leader);
	work->message.tid = id_of(context, task);
	work->message.is_kernel_thread = task->flags & (PF_KTHREAD | PF_IO_WORKER);
	work->message.is_exiting = task->flags & PF_EXITING;
}

/* The reader is woken by the message with which the ring passes an eighth of its size. */
static __noinline void send(struct context *context)
{
	struct work *work = context->work;
	uint64_t size = sizeof(work->message) + at_most(work->used, sizeof(work->data));
	uint64_t before = bpf_ringbuf_query(&opsight_waits, BPF_RB_AVAIL_DATA);
	uint64_t eighth = context->table->ring_bytes / 8;
	bool wakes = before / eighth != (before + size + 2 * BPF_RINGBUF_HDR_SZ) / eighth;

	bpf_ringbuf_output(&opsight_waits, &work->message, size,
			   wakes ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
}

SEC("tp_btf/sched_switch")
int opsight_switch(uint64_t *arguments)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct activity *activity = own_activity();
	struct context context;

	if (!activity || !begin(&context))
		return 0;
	activity->in_interrupt = activity->in_timer = activity->in_soft_interrupt = false;
	if (!is_watched(&context, task))
		return 0;

	struct work *work = context.work;
	bool is_blocked = !(bool)(uint8_t)arguments[0] && task->__state;

	begin_message(&context, task, is_blocked ? OPD_MESSAGE_BLOCKED : OPD_MESSAGE_PREEMPTED);
	work->message.is_stopped = task->__state & STOPPED_OR_TRACED;
	if (context.table->watched >= OPD_WATCH_CGROUP) {
		struct cgroup_subsys_state *group = group_of(task);

		work->message.cgroup = BPF_CORE_READ(group, cgroup, kn, id);
	}

	bool has_user_code = add_registers(&context, task);

	if (is_blocked || !has_user_code)
		add_kernel_stack(work, arguments);
	if (is_blocked && has_user_code)
		add_object(&context, task);
	if (has_user_code)
		add_user_stack(&context, task, context.table->switch_stack_bytes);
	send(&context);
	return 0;
}

static __always_inline enum opd_message_type type_of_wake_up(const struct activity *activity)
{
	if (activity->in_timer)
		return OPD_MESSAGE_WOKEN_BY_TIMER;
	if (activity->in_interrupt)
		return OPD_MESSAGE_WOKEN_BY_DEVICE;
	return activity->in_soft_interrupt ? activity->soft_type : OPD_MESSAGE_WOKEN_BY_TASK;
}

SEC("tp_btf/sched_waking")
int opsight_waking(uint64_t *arguments)
{
	struct task_struct *task = bpf_get_current_task_btf(), *woken = (void *)arguments[0];
	struct activity *activity = own_activity();
	struct context context;

	if (!activity || woken->pid == task->pid || !begin(&context) ||
	    !is_watched(&context, woken))
		return 0;

	struct work *work = context.work;
	enum opd_message_type type = type_of_wake_up(activity);

	/* The idle task wakes others only in interrupts, of which some have no tracepoint. */
	if (type == OPD_MESSAGE_WOKEN_BY_TASK && !task->pid)
		type = OPD_MESSAGE_WOKEN_BY_DEVICE;
	begin_message(&context, task, type);
	work->message.woken_tid = id_of(&context, woken);
	if (type == OPD_MESSAGE_WOKEN_BY_TASK) {
		bpf_get_current_comm(work->message.name, sizeof(work->message.name));
		if (is_watched(&context, task) && add_registers(&context, task))
			add_user_stack(&context, task, context.table->waker_stack_bytes);
	}
	send(&context);
	return 0;
}

/* Interrupts. The loader puts each of these programs on its tracepoints. */

#define SET_FLAG(program, flag, value)                                                             \
	SEC("raw_tp")                                                                              \
	int program(__attribute__((unused)) void *arguments)                                       \
	{                                                                                          \
		struct activity *activity = own_activity();                                        \
                                                                                                   \
		if (activity)                                                                      \
			activity->flag = value;                                                    \
		return 0;                                                                          \
	}

SET_FLAG(opsight_irq_in, in_interrupt, true)
SET_FLAG(opsight_irq_out, in_interrupt, false)
SET_FLAG(opsight_timer_in, in_timer, true)
SET_FLAG(opsight_timer_out, in_timer, false)
SET_FLAG(opsight_soft_out, in_soft_interrupt, false)

SEC("raw_tp")
int opsight_raise(uint64_t *arguments)
{
	struct activity *activity = own_activity();

	if (!activity || (uint32_t)arguments[0] != NET_RX_SOFTIRQ)
		return 0;
	if (type_of_wake_up(activity) == OPD_MESSAGE_WOKEN_BY_TASK)
		activity->sender = (uint32_t)bpf_get_current_pid_tgid();
	else
		activity->has_device_packets = true;
	return 0;
}

SEC("raw_tp")
int opsight_soft_in(uint64_t *arguments)
{
	struct activity *activity = own_activity();
	uint32_t vector = (uint32_t)arguments[0];

	if (!activity)
		return 0;
	activity->soft_type = OPD_MESSAGE_WOKEN_BY_DEVICE;
	if (vector == TIMER_SOFTIRQ || vector == HRTIMER_SOFTIRQ)
		activity->soft_type = OPD_MESSAGE_WOKEN_BY_TIMER;
	if (vector == NET_RX_SOFTIRQ) {
		if (!activity->has_device_packets &&
		    activity->sender == (uint32_t)bpf_get_current_pid_tgid())
			activity->soft_type = OPD_MESSAGE_WOKEN_BY_TASK;
		activity->sender = 0;
		activity->has_device_packets = false;
	}
	activity->in_soft_interrupt = true;
	return 0;
}

/* Only a program whose licence agrees with the kernel's, GPL version 2, may read memory. */
char opsight_license[] SEC("license") = "Dual MIT/GPL";
