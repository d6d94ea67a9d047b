/* SPDX-License-Identifier: MIT */
/* What the recorder and scheduler.bpf.c share: a table in mapped memory, and a ring of messages. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define OPD_MOST_PIDS (4 << 20) /* The kernel's PID_MAX_LIMIT. */
#define OPD_CALL_NUMBERS 512
#define OPD_SAVED_WORDS 36 /* No pt_regs has anything of use beyond these. */
#define OPD_DEEPEST_CHAIN 56
#define OPD_LONGEST_OBJECT 512
#define OPD_LONGEST_NAME 256
#define OPD_LARGEST_SENT_STACK (64 << 10)

/* Where the arguments of a system call have what it waits for. */
enum opd_call_object {
	OPD_NO_OBJECT,
	OPD_DESCRIPTOR,	 /* The first is a descriptor. */
	OPD_POLL_ARRAY,	 /* The first points to as many struct pollfd as the second says. */
	OPD_SELECT_SETS, /* The first is 0 if the call only sleeps. */
	OPD_FUTEX,	 /* The first is the address. */
	OPD_FIRST_PATH,
	OPD_SECOND_PATH,
};

enum opd_watched {
	OPD_WATCH_NOTHING,
	OPD_WATCH_PIDS,
	OPD_WATCH_FAMILIES, /* The children of those processes are added as they are born. */
	OPD_WATCH_CGROUP,
	OPD_WATCH_ALL,
};

/* Where the kernel saves some of a thread's user registers, as indices of words in pt_regs. */
struct opd_saved_layout {
	uint8_t words, stack_pointer, call_number, arguments[2];
};

struct opd_scheduler_table {
	uint64_t cgroup;	/* The inode of the watched one. */
	uint32_t watched;	/* enum opd_watched */
	uint32_t pid_namespace; /* The inode of the recorder's, or 0 if that is the first one. */
	uint32_t ring_bytes;
	/* The most bytes of stack to copy at a switch, and from a waker. 0 sends no stack. */
	uint32_t switch_stack_bytes, waker_stack_bytes;
	struct opd_saved_layout saved;
	uint8_t objects[OPD_CALL_NUMBERS]; /* The enum opd_call_object of each system call. */
	uint64_t pids[OPD_MOST_PIDS / 64]; /* A bit for each watched process. */
};

enum opd_message_type {
	OPD_MESSAGE_PREEMPTED,
	OPD_MESSAGE_BLOCKED,
	OPD_MESSAGE_WOKEN_BY_TASK,
	OPD_MESSAGE_WOKEN_BY_TIMER,
	OPD_MESSAGE_WOKEN_BY_DEVICE,
};

/* What a descriptor leads to. All zeros is unknown. */
struct opd_open_file {
	uint16_t mode;
	uint16_t family, protocol; /* Of a socket. */
	uint16_t local_port, remote_port;
	bool is_known;
	bool is_pseudo; /* It has a name, but no place in the file system. */
};

/*
 * Tells of the current task, which is leaving its CPU or waking another. The saved registers, the
 * kernel's call chain, the text and the copy of the stack follow it, each padded to 8 bytes.
 */
struct opd_scheduler_message {
	uint64_t time, cgroup;
	uint32_t pid, tid; /* 0 if the recorder's pid namespace does not have the task. */
	uint32_t cpu, woken_tid;
	char name[16];
	uint32_t stack_bytes;
	uint16_t register_bytes, chain_bytes, text_bytes;
	struct opd_open_file file;
	uint8_t type; /* enum opd_message_type */
	bool is_kernel_thread, is_exiting, is_stopped;
	bool has_stack;	    /* The stack was to be copied, even if no byte of it could be. */
	bool has_stack_end; /* The copy has all of it, or stops at an absent page. */
	/* The text is the names in a path from the last to the first, each with its NUL. */
	bool has_names;
	bool is_cut; /* The first names are missing. */
} __attribute__((aligned(8)));

#define OPD_LARGEST_SCHEDULER_MESSAGE                                                              \
	(sizeof(struct opd_scheduler_message) + 8 * (OPD_SAVED_WORDS + OPD_DEEPEST_CHAIN) +        \
	 OPD_LONGEST_OBJECT + OPD_LONGEST_NAME + OPD_LARGEST_SENT_STACK)
