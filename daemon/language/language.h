/*
 * A language module gives the frames of a program that runs in a virtual machine, such as CPython
 * or HotSpot. These are script frames: a function, a file and a line, known by name alone.
 *
 * A module is asked once about each file of code, and is attached to each process that maps a file
 * which it knows. A sample of such a process then passes through up to three of its operations:
 *
 *   1. capture(), as soon as the record is out of its ring. It copies what will soon be gone. The
 *      bytes travel with the record. A source may have captured them already, as BPF does.
 *   2. step(), during the walk of the stack, at each frame in generated code.
 *   3. give_frames(), after the walk. It places script frames among the machine frames.
 *
 * A script frame becomes the caller of the machine frame that runs it. With the leaf first:
 *
 *     walked   0 memcpy   1 list_extend   2 eval loop       3 PyObject_Call   4 eval loop
 *     given                               parse, load at 2                    main at 4
 *     stored   memcpy, list_extend, eval loop, parse, load, PyObject_Call, eval loop, main
 *
 * A machine frame in generated code is replaced by the script frames that are given at it. Reports
 * hide the frames of the machine's own file, unless they are asked for.
 *
 * A recording without stacks takes the same way. Its samples have the registers and only the top of
 * the stack, so the walk is short, and just the leaf and the innermost script frame are stored.
 *
 * The operations on one process never run at the same time, so a module needs no locks unless it
 * captures apart, or its processes share something that changes. step() and give_frames() run on
 * the collector's thread. So do all others but capture(), unless the module has is_likely_name().
 */
#pragma once

#include "daemon/language/remote.h"
#include "daemon/record.h"
#include "daemon/tasks/image.h"
#include "daemon/unwind/steps.h"

/* A virtual machine in one process. A fork or an exec makes a new one. */
struct opd_vm {
	const struct opd_language_ops *ops;
	uint32_t pid;
	struct opd_image
		*image;	   /* The recognised file. Only step() and give_frames() may use it. */
	const void *build; /* What recognise() returned for it. */
	uint64_t bias;	   /* An ELF address of that file plus this is an address in memory. */
	struct opd_remote memory; /* It has a new allowance for each capture and each sample. */
	struct opd_remote
		memory_apart; /* capture() uses this instead if the module captures apart. */
	struct opd_capturer
		*capturer;	   /* It takes captures in the kernel. It may be or become NULL. */
	bool wants_only_innermost; /* The recording has no stacks. */
	bool is_frugal;		   /* The recorder is always on, so caches are to be small. */

	/* The module sets the rest. */
	void *state;
	/*
	 * Why no frames can be given, such as "CPython 3.9 is a version that is not known", or
	 * NULL. It must last as long as @state. While it is set, samples stay native and reports
	 * say why.
	 */
	const char *problem;
	/*
	 * How long a sample may lie in its ring before capture() sees it, or 0 if there is no
	 * hurry. This costs wake-ups while the process is being sampled.
	 */
	_Atomic uint64_t haste_ns;
};

/* The text is copied at once. It may be any bytes, and is cut to OPD_LONGEST_SCRIPT_NAME. */
struct opd_script_frame {
	/* With its class, if it has one. NULL stands for one or more frames that are in doubt. */
	const char *function;
	/* Its source as the machine names it: a path, com/shop/Cart.java, <string>, or NULL. */
	const char *file;
	uint32_t first_line; /* Where the function begins, or 0. It tells namesakes apart. */
	uint32_t line;	     /* The line that runs, or 0 if it is not known. */
};

#define OPD_LONGEST_SCRIPT_NAME 1024

/* A sample whose stack has been walked. */
struct opd_script_sample {
	const struct opd_record *record; /* Its sample has the capture, if there is one. */
	const struct opd_walk *walk;	 /* It has the architecture and the copy of the stack. */
	/*
	 * The user's machine frames, the innermost first, with the image and offset of each. Those
	 * that the walker stepped to have their registers. A sample without user state has none.
	 */
	const struct opd_walked_frame *frames;
	const struct opd_location *locations;
	size_t count;
	bool is_whole;		   /* The walk has reached the root. */
	bool wants_only_innermost; /* No more than the first script frame will be stored. */
};

/* Takes the script frames of one sample, the innermost first. */
struct opd_script_sink {
	/*
	 * Adds @frame, which the machine frame with the index @at runs. @at never decreases. The
	 * sample's count stands for machine frames that the walk did not reach. Returns false once
	 * no more frames are wanted.
	 */
	bool (*add)(struct opd_script_sink *sink, size_t at, const struct opd_script_frame *frame);
	/* Leaves out the machine frame @at, which is only glue, such as a trampoline. */
	void (*omit)(struct opd_script_sink *sink, size_t at);
	/* The module sets this if the frames were read after the sample, and checked against it. */
	bool was_read_later;
};

/* is_likely_name(), capture(), brief(), step() and sweep() may be NULL. */
struct opd_language_ops {
	const char *name; /* As in "[unknown Python function]". */
	/* capture() may run beside step() and give_frames(). Only attach() may then set a problem.
	 */
	bool captures_apart;

	/*
	 * Whether a file with the base name @name is worth a look before the collector gets to it.
	 * With this, recognise() and attach() must be brief, and safe on any thread.
	 */
	bool (*is_likely_name)(const char *name);
	/*
	 * Returns what the module needs to know of @elf, or NULL if that is not its virtual
	 * machine. A version that it cannot read is recognised too, and gets a problem in attach().
	 * Every file that is mapped comes here, so a refusal has to be cheap. @elf may be
	 * closed later.
	 */
	void *(*recognise)(struct op_elf *elf);
	void (*free_build)(void *build);

	/* The file may have been mapped only just now, and need not be relocated or started yet. */
	void (*attach)(struct opd_vm *vm);
	void (*detach)(struct opd_vm *vm);
	/* Is called now and then to shrink caches. An idle machine has had no sample for a minute.
	 */
	void (*sweep)(struct opd_vm *vm, bool is_idle);

	/* Appends to the empty @capture what give_frames() will need for the sample of @record. */
	void (*capture)(struct opd_vm *vm, const struct opd_record *record, GByteArray *capture);
	/* Writes what the heap's runtime needs to make such captures itself. It takes no lock. */
	void (*brief)(const struct opd_vm *vm, void *briefing);
	/*
	 * Moves @walker from a frame in generated code to its caller, and sets *@ending as the
	 * steps of steps.h do. Returns false, with @walker unchanged, if the code is not the
	 * machine's.
	 * @record is the sample.
	 */
	bool (*step)(struct opd_vm *vm, const struct opd_record *record, struct opd_walker *walker,
		     enum opd_walk_ending *ending);
	/* Gives no frame if the thread runs no script, as in a collector's thread or at the start.
	 */
	void (*give_frames)(struct opd_vm *vm, const struct opd_script_sample *sample,
			    struct opd_script_sink *sink);
};
