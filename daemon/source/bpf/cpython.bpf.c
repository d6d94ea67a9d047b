/* SPDX-License-Identifier: MIT */
/*
 * This program runs in the kernel, in the interrupt that takes a sample, and reads the sampled
 * thread's CPython frames. The thread stands still meanwhile, so its frames are consistent.
 *
 * It finds the process in the recorder's table, and then the thread's state in the interpreters'
 * lists. A state has the pthread_t of its thread, and every C library keeps that structure at the
 * thread pointer on x86-64, and just below it on aarch64. This holds whether or not the thread has
 * the GIL, in any pid namespace, and after a fork. No register is used, so it does not matter
 * whether the sample fell in the kernel.
 *
 * The process's memory is hostile, and so is the table: every loop and size has a bound. What the
 * loops carry along is kept in a map, where the verifier does not follow its values, so it checks
 * each loop's body just once.
 */

#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "daemon/source/bpf/kernel.bpf.h"
#include "daemon/source/bpf/shared.h"

#define MOST_THREADS 2048
#define MOST_ANCESTORS 3
#define FORKED_WITHOUT_EXEC 0x40 /* The kernel's PF_FORKNOEXEC. */
#define PTHREAD_BYTES 4096	 /* No C library's structure for a thread is larger. */
#define SAMPLE_HAS_TIME 4	 /* The kernel's PERF_SAMPLE_TIME. */
/* A sample follows the program within a microsecond, unless a hypervisor takes the CPU. */
#define LONGEST_GAP_NS 10000000
#define PAGE_BYTES 4096
#define CODE_TAGS 3
#define OBJECT_HEAD_BYTES 96 /* What a str or bytes object has before its contents, at most. */
#define LARGEST_PIECE 8192
#define LAST_PIECE_OFFSET (21 * 1024)
#define THREAD_BITS 12
#define SENT_BITS 15
/* Code is sent anew every 17 s, in case the message that had it was lost. */
#define RESEND_SHIFT 34

/* The kernel's structures, as far as they are used. libbpf finds the true offsets. */
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct thread_struct {
	unsigned long fsbase; /* x86-64 */
	struct {
		unsigned long tp_value; /* aarch64 */
	} uw;
};

struct task_struct {
	unsigned int flags;
	int pid;
	struct task_struct *real_parent, *group_leader;
	struct pid *thread_pid;
	struct thread_struct thread;
};

struct perf_sample_data {
	uint64_t sample_flags, time;
};

struct bpf_perf_event_data_kern {
	struct perf_sample_data *data;
};
#pragma clang attribute pop

/* Each slot has the last value that hashed to it. A wrong one only costs time. */
struct caches {
	uint64_t threads[1 << THREAD_BITS]; /* Thread states. */
	uint64_t sent[1 << SENT_BITS];	    /* The hashes of code objects that were sent. */
};

/* One CPU's work. The kernel does not run the program inside itself. */
struct work {
	struct opd_bpf_process process;
	uint64_t salt; /* It differs between processes. */
	uint64_t thread_pointer;
	uint64_t period;		     /* It changes when code is to be sent anew. */
	uint64_t interpreter, thread, frame; /* The next of each to visit. */
	uint64_t last_code;
	uint32_t last_stamp;
	uint32_t level, pid; /* The depth of the recorder's pid namespace, and the pid in it. */
	uint32_t slot;	     /* The process's index in the table. */
	uint32_t used;	     /* The bytes of frames and pieces. */
	uint64_t is_open;    /* The last message could be taken for that of the next sample. */
	uint8_t head[OPD_CPYTHON_HEAD_BYTES + 8]; /* The start of the structure last read. */

	struct opd_bpf_message message;
	struct opd_cpython_capture capture;
	union {
		struct opd_cpython_raw_frame frames[OPD_BPF_MOST_FRAMES];
		uint8_t bytes[LAST_PIECE_OFFSET + sizeof(struct opd_cpython_piece) + LARGEST_PIECE];
	};
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(uint32_t));
	__uint(value_size, sizeof(struct opd_bpf_table));
} opsight_table SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(uint32_t));
	__uint(value_size, sizeof(struct caches));
} opsight_caches SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(uint32_t));
	__uint(value_size, sizeof(struct work));
} opsight_work SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
} opsight_ring SEC(".maps");

/* What each step of a loop gets. */
struct context {
	struct work *work;
	struct caches *caches;
	struct opd_bpf_table *table;
	struct task_struct *task;
};

static __always_inline uint64_t mix(uint64_t a, uint64_t b)
{
	return (a ^ b) * 0x9e3779b97f4a7c15;
}

static __always_inline bool read_word(uint64_t *word, uint64_t address)
{
	return !bpf_probe_read_user(word, sizeof(*word), (const void *)address);
}

static __always_inline bool read_head(struct work *work, uint64_t address, uint64_t size)
{
	return !bpf_probe_read_user(work->head, (uint32_t)at_most(size, OPD_CPYTHON_HEAD_BYTES),
				    (const void *)address);
}

/* Returns the 8 bytes at @offset in the structure last read, or 0 if the field is absent. */
static __always_inline uint64_t field(const struct work *work, uint64_t offset)
{
	/* There is no branch, since each would double the paths for the verifier. */
	uint64_t is_present = (offset - OPD_CPYTHON_HEAD_BYTES) >> 63;

	barrier_var(is_present);
	return *(const uint64_t *)&work->head[offset % OPD_CPYTHON_HEAD_BYTES] & -is_present;
}

/* Finding the process */

/* Returns the numbering of @task in the pid namespace at @level. It may only be probed. */
static __always_inline struct upid *numbering(struct task_struct *task, uint32_t level)
{
	return number_at(BPF_CORE_READ(task, thread_pid), level);
}

/* Returns the id that perf_event gives @task for the recorder. */
static __noinline uint32_t id_of(struct task_struct *task, uint32_t level)
{
	struct upid *id = numbering(task, level);

	return (uint32_t)BPF_CORE_READ(id, nr);
}

static long try_level(uint32_t index, struct context *context)
{
	struct upid *id = numbering(context->task, index + 1);

	if (BPF_CORE_READ(id, ns, ns.inum) != context->table->pid_namespace)
		return GO_ON;
	context->work->level = index + 1;
	return STOP;
}

/* Sets the ids of the current task. Returns false if the recorder cannot see it. */
static __always_inline bool identify(struct context *context)
{
	struct work *work = context->work;
	uint64_t ids = bpf_get_current_pid_tgid();

	work->level = 0;
	work->pid = (uint32_t)(ids >> 32);
	work->message.tid = (uint32_t)ids;
	if (!context->table->pid_namespace)
		return work->pid;
	bpf_loop((uint32_t)at_most(context->task->thread_pid->level, DEEPEST_NAMESPACE), try_level,
		 context, 0);
	if (!work->level)
		return false;
	work->pid = id_of(context->task->group_leader, work->level);
	work->message.tid = id_of(context->task, work->level);
	return true;
}

static __noinline bool look_up(struct work *work, const struct opd_bpf_table *table, uint32_t pid)
{
	uint32_t set = pid % OPD_BPF_SETS;

	for (uint32_t way = 0; pid && way < OPD_BPF_WAYS; way++) {
		if (table->pids[set][way] == pid) {
			work->slot = set * OPD_BPF_WAYS + way;
			return true;
		}
	}
	return false;
}

/* A forked child is like its parent, so it need not wait until the recorder has heard of it. */
static __always_inline bool find_process(struct context *context)
{
	struct work *work = context->work;
	struct task_struct *leader = context->task->group_leader;
	uint32_t pid = work->pid;

	for (int i = 0; !look_up(work, context->table, pid); i++) {
		if (i == MOST_ANCESTORS || !(leader->flags & FORKED_WITHOUT_EXEC))
			return false;
		leader = leader->real_parent->group_leader;
		pid = id_of(leader, work->level);
	}
	return true;
}

static __noinline bool is_watched(struct context *context)
{
	return identify(context) && find_process(context);
}

/* Finding the thread */

static __always_inline bool is_x86(void)
{
	return bpf_core_field_exists(((struct thread_struct *)0)->fsbase);
}

/*
 * On aarch64 a thread sets its own pointer, and the kernel learns of it at the next switch. Until
 * then the first thread has 0 here.
 */
static __always_inline uint64_t thread_pointer_of(struct task_struct *task)
{
	if (is_x86())
		return task->thread.fsbase;
	return task->thread.uw.tp_value;
}

/* Takes the state just read, which is at @address, if it is this thread's and has a frame. */
static __always_inline bool take_thread(struct work *work, uint64_t address)
{
	const struct opd_cpython_probe *probe = &work->process.probe;
	uint64_t frame = field(work, probe->thread_frame), cframe = 0;
	uint64_t reach = is_x86() ? 0 : PTHREAD_BYTES;
	bool is_oldest = !field(work, probe->thread_next);

	if (work->thread_pointer ? work->thread_pointer - field(work, probe->thread_id) > reach
				 : !is_oldest)
		return false;
	if (frame && probe->cframe_frame != OPD_CPYTHON_ABSENT) {
		cframe = frame;
		/* If this fails, the first frame is found unreadable. */
		frame = read_word(&work->frame, cframe + probe->cframe_frame) ? work->frame : 1;
	}
	if (!frame || frame == field(work, probe->thread_base_frame))
		return false;
	work->frame = frame;
	work->capture.thread = address;
	work->capture.cframe = cframe;
	return true;
}

/* Newer interpreters come first, so a thread that has entered a subinterpreter is found there. */
static long visit_thread(__attribute__((unused)) uint32_t index, struct context *context)
{
	struct work *work = context->work;
	const struct opd_cpython_probe *probe = &work->process.probe;
	uint64_t interpreter = work->interpreter, thread = work->thread;

	if (!thread && !interpreter) {
		work->capture.ending = OPD_CPYTHON_WHOLE;
		return STOP;
	}
	if (!thread)
		return !read_word(&work->thread, interpreter + probe->interpreter_threads) ||
		       !read_word(&work->interpreter, interpreter + probe->interpreter_next);
	if (!read_head(work, thread, work->process.thread_bytes) || take_thread(work, thread))
		return STOP;
	work->thread = field(work, probe->thread_next);
	return GO_ON;
}

/* Sets the thread of the capture, or else its ending. */
static __noinline void find_thread(struct context *context)
{
	struct work *work = context->work;
	const struct opd_cpython_probe *probe = &work->process.probe;
	uint64_t *cached =
		&context->caches
			 ->threads[mix(work->salt, work->thread_pointer) >> (64 - THREAD_BITS)];
	uint64_t known = *cached;

	if (!read_word(&work->interpreter, probe->runtime + probe->runtime_interpreters))
		return;
	/* With one interpreter, a thread has one state. It may have been freed since it was found.
	 */
	if (known && read_word(&work->thread, work->interpreter + probe->interpreter_next) &&
	    !work->thread && read_head(work, known, work->process.thread_bytes) &&
	    field(work, probe->thread_interpreter) == work->interpreter && take_thread(work, known))
		return;
	work->thread = 0;
	bpf_loop(MOST_THREADS, visit_thread, context, 0);
	*cached = work->capture.thread;
}

/* Reading the frames */

static __always_inline uint32_t read_stamp(struct work *work, uint64_t code)
{
	const struct opd_cpython_probe *probe = &work->process.probe;

	if (!read_head(work, code, work->process.code_bytes))
		return 0;
	return opd_cpython_stamp(field(work, probe->code_name), field(work, probe->code_file),
				 field(work, probe->code_lines),
				 (uint32_t)field(work, probe->code_first_line));
}

static long visit_frame(uint32_t index, struct context *context)
{
	struct work *work = context->work;
	const struct opd_cpython_probe *probe = &work->process.probe;
	struct opd_cpython_raw_frame *frame = &work->frames[index % OPD_BPF_MOST_FRAMES];

	if (!read_head(work, work->frame, work->process.frame_bytes)) {
		work->capture.ending = OPD_CPYTHON_UNREADABLE;
		return STOP;
	}
	frame->address = work->frame;
	frame->code = field(work, probe->frame_code) & ~(uint64_t)CODE_TAGS;
	frame->instruction = field(work, probe->frame_instruction);
	frame->tlbc = (uint16_t)field(work, probe->frame_tlbc);
	frame->owner = (uint8_t)field(work, probe->frame_owner);
	frame->is_entry = (uint8_t)field(work, probe->frame_is_entry);
	work->frame = field(work, probe->frame_previous);
	if (frame->code != work->last_code) {
		work->last_code = frame->code;
		work->last_stamp = read_stamp(work, frame->code);
	}
	frame->stamp = work->last_stamp;
	work->capture.frame_count++;
	if (work->frame)
		return GO_ON;
	work->capture.ending = OPD_CPYTHON_WHOLE;
	return STOP;
}

/* Sending new code */

/* Appends @size bytes from @address. Their last page may be absent, if @size is too generous. */
static __noinline void add_piece(struct work *work, uint64_t address, uint64_t size)
{
	if (work->used > LAST_PIECE_OFFSET)
		return;

	struct opd_cpython_piece *piece =
		(struct opd_cpython_piece *)&work->bytes[at_most(work->used, LAST_PIECE_OFFSET)];

	size = at_most((size + 7) & ~(uint64_t)7, LARGEST_PIECE);
	if (bpf_probe_read_user(piece + 1, (uint32_t)size, (const void *)address)) {
		size = at_most((size - (address + size) % PAGE_BYTES) & ~(uint64_t)7,
			       LARGEST_PIECE);
		if (!size || bpf_probe_read_user(piece + 1, (uint32_t)size, (const void *)address))
			return;
	}
	piece->address = address;
	piece->size = size;
	work->used += (uint32_t)(sizeof(*piece) + size);
}

/* Appends the name, the file or the line table of the code object that was last read. */
static long add_object(uint32_t index, struct context *context)
{
	struct work *work = context->work;
	const struct opd_cpython_probe *probe = &work->process.probe;
	uint64_t object = field(work, index == 0   ? probe->code_name
				      : index == 1 ? probe->code_file
						   : probe->code_lines);
	uint64_t length, item_bytes = index < 2 ? 4 : 1;

	if (read_word(&length, object + probe->object_size))
		add_piece(work, object, OBJECT_HEAD_BYTES + length * item_bytes);
	return GO_ON;
}

static long send_code(uint32_t index, struct context *context)
{
	struct work *work = context->work;
	const struct opd_cpython_raw_frame *frame = &work->frames[index % OPD_BPF_MOST_FRAMES];
	uint64_t hash = mix(mix(work->salt, frame->code), frame->stamp);
	uint64_t *slot = &context->caches->sent[hash >> (64 - SENT_BITS)];
	uint64_t mark = hash + work->period;

	if (!frame->stamp || *slot == mark ||
	    !read_head(work, frame->code, work->process.code_bytes))
		return GO_ON;
	add_piece(work, frame->code, OPD_CPYTHON_HEAD_BYTES);
	bpf_loop(3, add_object, context, 0);
	if (work->used > LAST_PIECE_OFFSET)
		return STOP;
	*slot = mark;
	return GO_ON;
}

/* Returns false if the thread's state could not be sought to the end. */
static __noinline bool fill_capture(struct context *context)
{
	struct work *work = context->work;
	const struct opd_bpf_table *table = context->table;

	work->process = table->processes[work->slot % (OPD_BPF_SETS * OPD_BPF_WAYS)];
	work->salt = mix(work->pid, (uint64_t)work->process.serial << 32);
	work->thread_pointer = thread_pointer_of(context->task);
	work->period = bpf_ktime_get_ns() >> RESEND_SHIFT;
	work->capture = (struct opd_cpython_capture){ .ending = OPD_CPYTHON_UNREADABLE };
	work->last_code = work->last_stamp = work->used = 0;
	find_thread(context);
	if (!work->capture.thread)
		return work->capture.ending == OPD_CPYTHON_WHOLE;
	work->capture.ending = OPD_CPYTHON_TOO_DEEP;
	bpf_loop((uint32_t)at_most(table->most_frames, OPD_BPF_MOST_FRAMES), visit_frame, context,
		 0);
	work->used = work->capture.frame_count * (uint32_t)sizeof(work->frames[0]);
	bpf_loop(work->capture.frame_count, send_code, context, 0);
	return true;
}

/* Sending the message */

/* Returns the time of the sample, or 0 if the kernel has yet to note it. */
static __always_inline uint64_t time_of(struct bpf_perf_event_data_kern *sample)
{
	struct perf_sample_data *data = BPF_CORE_READ(sample, data);

	if (!bpf_core_field_exists(data->sample_flags) ||
	    !(BPF_CORE_READ(data, sample_flags) & SAMPLE_HAS_TIME))
		return 0;
	return BPF_CORE_READ(data, time);
}

/* Sends the message, with the first @size bytes of what follows it. */
static __noinline void send(struct context *context, uint64_t time, uint64_t size)
{
	struct work *work = context->work;
	bool wakes = bpf_ringbuf_query(&opsight_ring, BPF_RB_AVAIL_DATA) >=
		     context->table->ring_bytes / 4;

	work->message.cpu = bpf_get_smp_processor_id();
	work->message.earliest = time ? time : bpf_ktime_get_ns();
	work->message.latest = time ? time : work->message.earliest + LONGEST_GAP_NS;
	if (!bpf_ringbuf_output(&opsight_ring, &work->message,
				sizeof(work->message) +
					at_most(size, sizeof(work->capture) + sizeof(work->bytes)),
				wakes ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP))
		work->is_open = size && !time;
}

/* The rest of the ring is kept for other CPUs that find room at once, and for empty messages. */
static __always_inline bool has_room(const struct opd_bpf_table *table)
{
	return bpf_ringbuf_query(&opsight_ring, BPF_RB_AVAIL_DATA) < table->ring_bytes / 4 * 3;
}

/* The result of 1 has the kernel take its sample as usual. */
SEC("perf_event")
int opsight_cpython(void *sample)
{
	uint32_t zero = 0;
	struct context context = {
		.work = bpf_map_lookup_elem(&opsight_work, &zero),
		.caches = bpf_map_lookup_elem(&opsight_caches, &zero),
		.table = bpf_map_lookup_elem(&opsight_table, &zero),
		.task = bpf_get_current_task_btf(),
	};

	if (!context.work || !context.caches || !context.table)
		return 1;
	if (is_watched(&context) && has_room(context.table) && fill_capture(&context))
		send(&context, time_of(sample), sizeof(context.work->capture) + context.work->used);
	else if (context.work->is_open)
		send(&context, 0, 0);
	return 1;
}

/* Only a program whose licence agrees with the kernel's, GPL version 2, may read memory. */
char opsight_license[] SEC("license") = "Dual MIT/GPL";
