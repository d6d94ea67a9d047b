/* What a report asks of the loader: which samples, which measures, and which labels to keep. */
#pragma once

#include "libpp/image/image.h"
#include "libpp/select/measure.h"
#include "libpp/select/selection.h"

/* The labels of a sample that can keep rows or classes apart. */
enum pp_label {
	PP_LABEL_LIBRARY = 1, /* The application that a library ran in. */
	PP_LABEL_KERNEL = 2,  /* The application that the kernel ran for. */
	PP_LABEL_PROCESS = 4,
	PP_LABEL_THREAD = 8,
	PP_LABEL_CPU = 16,
	PP_LABEL_UNIT_MASK = 32,
	PP_LABEL_CGROUP = 64,
	PP_LABEL_RUN = 128,
	PP_LABEL_TIME = 256,
	PP_LABEL_RANGE = 512,
	PP_LABEL_ITERATION = 1024, /* A profile that retains it gets the marks too. */
	PP_LABEL_SCOPE = 2048,	   /* Whether the kernel was sampled, and by which tool. */
	PP_LABEL_SERVICE = 4096,
	PP_LABEL_INSTANCE = 8192,
	PP_LABEL_HOST = 16384,
	PP_LABEL_IDLE = 32768,	      /* Rows of the idle task have the thread name PP_IDLE_TASK. */
	PP_LABEL_WAIT = 1 << 16,      /* The reason of a wait, and its waker. */
	PP_LABEL_COMMAND = 1 << 20,   /* A profile that retains it gets the entries of processes. */
	PP_LABEL_STRETCHES = 1 << 24, /* A profile that retains it gets the stretches of threads. */
};

#define PP_IDLE_TASK "[idle]"

/* Divides time into slices of equal length. Earlier times belong to the first slice. */
struct pp_slicing {
	uint64_t origin, length_ns;
};

/* What becomes of an interpreter's own code, where it ran for a script. */
enum pp_interpreter {
	PP_INTERPRETER_HIDDEN, /* It counts for the script's function. */
	PP_INTERPRETER_SHOWN,
	PP_INTERPRETER_KEPT, /* Rows are selected as if it were hidden, and keep its frames. */
};

struct pp_request {
	const struct pp_spec *spec;
	const char *directory; /* The session directory, or NULL for the usual one. */

	/* These are sets of enum pp_label. Rows that differ only in other labels are summed. */
	unsigned merge;	   /* Labels that do not split classes, even if the recording asked. */
	unsigned separate; /* Labels that split classes, even if the recording did not ask. */
	unsigned retain;   /* Labels that rows keep, without splitting classes. */

	/* If it has a length, each row has the start of its slice as its time. */
	struct pp_slicing slicing;
	unsigned most_slices; /* If not 0, the profile chooses round slices, and at most so many. */

	bool ignores_stacks;	    /* Rows may all have one stack, where no filter needs theirs. */
	bool exclude_dependent;	    /* Samples in libraries and the kernel are left out. */
	bool allows_unsampled_rows; /* A comparison may add rows of CPU time without samples. */
	bool keeps_cycles; /* Weights stay in cycles, even if they could be turned into time. */
	bool adds_levels;  /* Without @measures, all levels are loaded beside the usual measure. */
	bool allow_empty;  /* A profile without rows is no error. */
	bool allows_idle;  /* Nor is it if time was recorded. Each series then has a class. */
	bool follows_stacks; /* Rows stay with their application, whatever is merged. */
	/* A server's idle threads are left out, unless a measure or a thread is asked for. */
	bool sets_idle_aside;
	enum pp_interpreter interpreter;
	struct pp_search search;     /* The loader sets its store and its notes. */
	const char *const *measures; /* As pp_choose_measures() takes them. */
	bool has_menu;		     /* The output shows one measure at a time. */
	enum pp_figures figures;     /* The measures that the output is able to show. */
};

/* The labels that split the classes or the applications of a series with @header. */
unsigned pp_splitting_labels(const struct pp_request *request, const struct op_header *header);

/* Returns the number of the slice that holds @time. */
static inline uint64_t pp_slice_index(struct pp_slicing slicing, uint64_t time)
{
	return op_sub_saturating(time, slicing.origin) / slicing.length_ns;
}

/* Returns the start of the slice that holds @time, or 0 if @slicing has no length. */
uint64_t pp_slice_start(struct pp_slicing slicing, uint64_t time);

/*
 * Divides the time of @selection into at most @most slices of a round length, a multiple of @unit.
 * They begin at round local times or, for a command, at round times since the session's start.
 */
struct pp_slicing pp_round_slicing(const struct pp_selection *selection, uint64_t unit,
				   unsigned most);

/* Returns how many slices it takes to reach the end of the time of @selection. */
uint64_t pp_count_slices(struct pp_slicing slicing, const struct pp_selection *selection);
