/* The memory of a process with a virtual machine, opened when it is first read. It has no lock. */
#pragma once

#include "daemon/language/remote.h"

struct opd_vm_memory {
	/* The owner keeps this a thread that was alive lately. The main thread may have exited. */
	uint32_t tid;
	int fd;		    /* -1 at first, and whenever the owner has closed it. */
	uint32_t opened_by; /* The thread through which @fd was last tried. */
	uint64_t next_open;
	bool has_given_bytes; /* Since @fd was opened. */
	bool was_refused, is_denied;
	bool cannot_gather; /* A parser may not use process_vm_readv(). */
};

/* Returns what reads @memory, with no allowance yet. */
struct opd_remote opd_vm_memory_remote(struct opd_vm_memory *memory);

/* Whether the recorder may not read @memory. If so, it tries again about once a second. */
bool opd_vm_memory_is_denied(struct opd_vm_memory *memory);
