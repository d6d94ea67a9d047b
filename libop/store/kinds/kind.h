/*
 * A kind is a sort of recording: samples of an event, wall time, allocations, traced calls or
 * imported amounts. All kinds store the same rows, each a stack and a context with a number in
 * every column. The kind says what the columns are, which measures a report can make of them, and
 * what its account means.
 *
 * Reports do not ask which kind they have. They read the traits below, so a new kind is one file in
 * this folder, and its collector in daemon/collect/kinds/.
 */
#pragma once

#include "libop/note.h"
#include "libop/store/schema.h"

/* The columns of every kind that operf records begin with these two. */
#define OP_SAMPLES_COLUMN 0
#define OP_WEIGHT_COLUMN 1
/* Samples of cycles at a frequency have two more. */
#define OP_TIMED_WEIGHT_COLUMN 2
#define OP_TIME_COLUMN 3
#define OP_COLUMN_BIT(column) (1U << (column))

/* How the figures of several rows make one. */
enum op_join_rule {
	OP_JOIN_SUM,
	OP_JOIN_LEAST,
	OP_JOIN_GREATEST,
	OP_JOIN_MEAN,
};

/* A figure that --measure can pick, made from the stored columns. */
struct op_measure {
	const char *name, *unit;
	const char *title; /* The head of its column in text, with the unit that it is shown in. */
	uint32_t columns;  /* A bit for each stored column that adds to it. */
	/*
	 * The columns that take from it. A measure that has any is a level: an amount that holds at
	 * a moment, whose rises and falls are stored. Reports give it as of the end of their time.
	 */
	uint32_t falls;
	enum op_join_rule join;
	unsigned divisor; /* The column that a mean is divided by. It may be in millionths. */

	bool has_callees;  /* A function's figure includes the functions that it calls. */
	bool is_of_calls;  /* An arc has only what was counted at its callee, and nothing below. */
	bool counts_calls; /* A row's calls count even where the figure is 0. */
	bool has_stored_count;	   /* A row may have a figure without any sample. */
	bool is_on_cpu;		   /* It is a time that no wait adds to. */
	bool is_exact;		   /* It is not estimated, whatever the period. */
	bool awaits_exit;	   /* A process adds to it only when it ends. */
	const char *window_caveat; /* What the figure means when time: narrows it, or NULL. */
};

/* Whether @measure, which may be NULL, is a level. */
static inline bool op_is_level(const struct op_measure *measure)
{
	return measure && measure->falls;
}

struct op_kind_ops {
	const char *option; /* The option of operf that records it. NULL for samples and imports. */
	const char *event, *description;
	struct op_column columns[OP_MOST_COLUMNS];
	/* If not 0, earlier versions wrote only so many, and a file may lack any after those. */
	size_t first_columns;
	const struct op_measure *measures; /* The usual one is first, and a nameless one last. */

	/* Time off the CPU has rows too, so what was lost or hidden is still in the total. */
	bool covers_elapsed_time;
	/* The weight is bytes, and stacks end in the allocator. An empty profile is valid. */
	bool weighs_allocations;
	/* The program's own hooks count every call, even inlined ones. Nothing is sampled. */
	bool traces_calls;
	/* Each column of a file after its samples is a measure, with the column's name and unit. */
	bool has_own_measures;
	/* Its measures say little alone, so an output with a menu of measures has them all. */
	bool offers_all_measures;

	const char *total_title;    /* What the weights add up to, in the account. */
	const char *running_caveat; /* What the figures lack while the program runs, or NULL. */

	/* Returns the recording in one line. @counters are indexed by enum op_counter. */
	char *(*summarize)(const struct op_header *header, const uint64_t *counters);
	/* Returns a phrase on what is estimated in the figures, or NULL. May itself be NULL. */
	char *(*describe_estimate)(const struct op_header *header);
	/* Adds the notes that only this kind has. */
	void (*explain)(const struct op_header *header, const uint64_t *counters,
			struct op_notes *notes);
};

/* The shares of the whole at which a note is made: of a fault, and of what is to be expected. */
#define OP_NOTICEABLE_PERCENT 1
#define OP_LARGE_PERCENT 10
