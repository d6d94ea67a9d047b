/*
 * A record is one thing that happened to a profiled task: a sample, a mapping, a fork, a context
 * switch, an allocation. Every source and importer turns its input into records, and the collector
 * takes nothing else.
 *
 * A record that has just been decoded points into its source's buffer. opd_record_copy() makes one
 * that can be queued.
 */
#pragma once

#include "libop/store/kinds/wall.h"

#define OPD_LONGEST_BUILD_ID 20

/* Each comment names the members of struct opd_record that the type sets. */
enum opd_record_type {
	OPD_SAMPLE,	       /* @sample. */
	OPD_MAPPING,	       /* @mapped, and the path in @text. */
	OPD_NAME,	       /* The thread's new name in @text. */
	OPD_EXEC,	       /* The new program's name in @text. */
	OPD_FORK,	       /* @parent. A new thread is a fork too. */
	OPD_EXIT,	       /* @parent. */
	OPD_KERNEL_CODE,       /* @code, and its name in @text. */
	OPD_CGROUP,	       /* @cgroup, and its path in @text. */
	OPD_LOST_SAMPLES,      /* @lost. */
	OPD_LOST_TASK_RECORDS, /* @lost. */
	OPD_LOST_SWITCHES,     /* @lost. */
	OPD_THROTTLE,	       /* None. @event fired too often on @cpu, and was stopped. */
	OPD_UNTHROTTLE,	       /* None. @event was started again on @cpu. */
	OPD_SWITCH,	       /* @change. */
	OPD_SWITCH_STACK,      /* @sample, taken just before the thread's next switch. */
	OPD_POLLED_STACK,      /* @sample, read from a blocked thread, and @poll_start. */
	OPD_WAIT_CALL,	       /* @call, and the name of its object or NULL in @text. */
	OPD_WAKE_UP,	       /* @waking, and in @sample the waker's stack if that was taken. */
	OPD_THREAD_STATUS,     /* @status. */
	OPD_MARK,	       /* @mark, and the name of a range or counter in @text. */
	OPD_ALLOCATION,	       /* @block, and the allocating stack in @sample. */
	OPD_ARGUMENTS,	       /* @arguments, and in @text what they were when read. */
	OPD_RELEASE,	       /* @block. Only a change of mappings has a size. */
	OPD_TRACE_DELTA,       /* @trace, and the call path in @sample.chain. */
};

enum opd_mode {
	OPD_MODE_USER,
	OPD_MODE_KERNEL,
	OPD_MODE_GUEST,
};

/* Where a thread was, with what is needed to find its callers. */
struct opd_sample {
	enum opd_mode mode;
	uint64_t address;
	uint64_t period; /* The events that it stands for, or 0 for the event's fixed period. */
	uint64_t cgroup; /* The kernel's id of the thread's cgroup, or 0. */
	/*
	 * The kernel's call chain, leaf first. A PERF_CONTEXT_* entry opens its kernel part and its
	 * user part. An OPD_TRACE_DELTA has the addresses of functions here instead, the innermost
	 * first, with 0 in place of callers that were left out.
	 */
	const uint64_t *chain;
	size_t chain_length;
	/* The user registers whose perf_event numbers are set in the mask, in that order. */
	const uint64_t *registers;
	uint64_t register_mask;
	bool is_32_bit;
	/* The processor noted @address before the interrupt at which the stack was taken. */
	bool is_precise;
	bool is_exact; /* The kernel says that @address is the very instruction of the event. */
	/* A copy of the user stack from its pointer up. */
	const uint8_t *stack;
	size_t stack_size;
	bool has_stack_end; /* The copy stops short of its limit, at a page that is absent. */
	bool is_shed;	    /* The recorder was behind, and kept only the top of the copy. */
	/*
	 * The runtime has walked the stack, and made no copy. @chain has the address and the stack
	 * pointer of each frame, up to the root or, if it @is_on_fiber, to the fiber's first.
	 */
	bool is_walked, is_on_fiber;
	/* What BPF or a language module read of a virtual machine, or NULL. Aligned to 8. */
	const void *capture;
	size_t capture_size;
};

/* An executable mapping. The file is identified by its build id, or else by device and inode. */
struct opd_mapped {
	uint64_t start, size, offset;
	uint64_t device, inode;
	uint8_t build_id[OPD_LONGEST_BUILD_ID];
	size_t build_id_size;
	bool is_writable;
	bool is_shared; /* It was mapped with MAP_SHARED. */
};

enum opd_thread_state {
	OPD_RUNNING,
	OPD_BLOCKED,
	OPD_PREEMPTED,
};

/* Why a thread is blocked, or is about to be. */
struct opd_wait_call {
	enum op_wait_reason reason;
	const char *name;    /* The interned name of the system call, or NULL. */
	uint64_t address;    /* That of a lock, or 0. */
	uint64_t poll_start; /* When the read of /proc began, or 0 if this comes with the switch. */
};

/* The thread of the record, or an interrupt that landed on it, wakes another. */
struct opd_waking {
	uint32_t woken_tid;
	enum op_waker waker; /* OP_WAKER_THREAD stands for any thread of a program. */
	bool is_exiting;
	char name[16];
};

enum opd_found_state {
	OPD_NOT_ASKED,
	OPD_FOUND_GONE, /* It has ended, or has left the target. */
	OPD_FOUND_ALIVE,
	OPD_FOUND_BLOCKED,
	OPD_FOUND_RUNNABLE,
};

/* What /proc said of a thread between @poll_start and the time of the record. */
struct opd_thread_status {
	enum opd_found_state state;
	bool has_run_queue;
	uint64_t run_queue_ns; /* How long it has waited for a CPU since it began. */
	uint64_t poll_start;
};

/* A sampled heap block. */
struct opd_block {
	uint64_t serial; /* Identifies the block within its process, or is a mapping's tag. */
	uint64_t size;
	/* See daemon/runtime/stack.h. A sample without registers has the stack that had this key.
	 */
	uint64_t stack_key, salt;
	bool lacks_stack, lacks_capture;
};

/* What one call path of a traced thread has gained since it was last reported. */
struct opd_trace_delta {
	uint64_t count;	    /* Calls of the innermost function. */
	uint64_t self_ns;   /* Time in that function itself. */
	uint64_t depth;	    /* The most calls of the function that have been open at once. */
	uint64_t iteration; /* The iteration that the thread knew itself to be in. */
	bool is_paused;	    /* The thread knew recording to be paused. */
	/* If not 0, @self_ns is the one interval from the thread's last hook until this time. */
	uint64_t interval_end;
};

struct opd_record {
	enum opd_record_type type;
	uint32_t event; /* The index of the event that a sample, loss or throttle belongs to. */
	uint32_t pid, tid, cpu;
	uint64_t time;	  /* In nanoseconds of CLOCK_MONOTONIC, or of an imported file's clock. */
	uint64_t stream;  /* The kernel's id of the opened event that wrote it, or 0. */
	const char *text; /* A path or a name. A record with a sample has none. */
	union {
		struct {
			struct opd_sample sample;
			union {
				struct opd_block block;
				struct opd_waking waking;
				struct opd_trace_delta trace;
				uint64_t poll_start; /* The read lasted until @time. */
			};
		};
		struct {
			enum opd_thread_state state; /* The state that the thread enters. */
			bool is_initial; /* No switch happened: an attach found it in @state. */
		} change;
		struct {
			uint64_t type;	/* enum opsight_mark, as the program sent it. */
			uint64_t value; /* An iteration's number, or a counter's value. */
		} mark;
		struct {
			uint64_t read_start; /* The read lasted until @time. */
			char name[16];	     /* That of the main thread, read just before them. */
			bool is_one_string;  /* @text is then not quoted. */
			bool is_cut;
		} arguments;
		struct opd_wait_call call;
		struct opd_thread_status status;
		struct opd_mapped mapped;
		struct {
			uint32_t pid, tid;
		} parent;
		/* A BPF program or a trampoline that has come or gone. */
		struct {
			uint64_t start, size;
			bool is_bpf, is_gone;
		} code;
		uint64_t cgroup;
		uint64_t lost; /* How many records the kernel dropped. */
	};
};

/* Copies @record and all that it points to into one block, which g_free() releases. */
struct opd_record *opd_record_copy(const struct opd_record *record);

/* Returns the bytes that a copy of @record takes. */
size_t opd_record_size(const struct opd_record *record);

/* Makes one key of two 32-bit numbers. The compiler refuses an argument that might not fit. */
static inline uint64_t opd_pack(uint32_t high, uint32_t low)
{
	return (uint64_t)high << 32 | low;
}
