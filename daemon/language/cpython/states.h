/* Finds a thread's state from outside its process, and follows the frames from there. */
#pragma once

#include "daemon/language/cpython/layout.h"
#include "daemon/language/pages.h"

#define OPD_CPYTHON_MOST_FRAMES 1024 /* Python's usual limit on recursion is 1000. */

/* The interpreters of one process. */
struct opd_cpython_runtime {
	const struct opd_cpython_layout *layout;
	struct opd_remote *memory;
	uint64_t address;	   /* That of _PyRuntime. */
	uint64_t only_interpreter; /* The last in the list, to which new ones are prepended. */
};

/* What is remembered of one thread. It starts as all zeros but for @inner_tid. */
struct opd_cpython_thread {
	uint32_t inner_tid; /* The kernel's id for it in its own pid namespace. */
	uint64_t pthread;   /* Its pthread_t, once that is known. */
	uint64_t state;	    /* Where it last had frames, or 0. */
	uint64_t next_search;
	struct opd_page_list pages; /* Where those frames were. The caller sets it. */
};

/* What has been read of one thread state. The caller sets the first three fields. */
struct opd_cpython_reading {
	uint64_t stack_pointer;
	/* A copy of the C stack from there up, which stands in for the stack itself. */
	const uint8_t *stack;
	size_t stack_size;

	uint64_t next_frame;
	struct opd_cpython_capture capture; /* Its cframe is the innermost anchor, or 0. */
	struct opd_cpython_raw_frame frames[OPD_CPYTHON_MOST_FRAMES];
	struct opd_pages pages;
};

enum opd_cpython_finding {
	OPD_CPYTHON_HAS_FRAMES,
	OPD_CPYTHON_HAS_NONE,
	OPD_CPYTHON_NOT_FOUND, /* Not all states could be looked at. */
};

/* Reads the innermost frames of @thread into @reading, up to @most. They have no stamps yet. */
enum opd_cpython_finding opd_cpython_read_thread(struct opd_cpython_runtime *runtime,
						 struct opd_cpython_thread *thread, size_t most,
						 struct opd_cpython_reading *reading);
