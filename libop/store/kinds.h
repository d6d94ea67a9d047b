/* The columns of wall-clock, heap and call profiles. All begin with "samples" and "weight". */
#pragma once

#include "libop/store/schema.h"

/* A sample is one of the clock, or a wait. The weight is wall time, the sum of the three below. */
enum op_wall_column {
	OP_WALL_CPU = 2,
	OP_WALL_BLOCKED,
	OP_WALL_PREEMPTED,
};

/*
 * A sample is a recorded allocation, and the weight the bytes that it stands for. The least values
 * are stored plus one, since 0 is none.
 */
enum op_heap_column {
	OP_HEAP_COUNT = 2,
	OP_HEAP_PEAK_BYTES,
	OP_HEAP_LEAKED_BYTES,
	OP_HEAP_LEAKED_COUNT,
	OP_HEAP_LEAST_SIZE,
	OP_HEAP_GREATEST_SIZE,
	OP_HEAP_LIFETIMES, /* how many blocks the three below are of */
	OP_HEAP_TOTAL_LIFETIME,
	OP_HEAP_LEAST_LIFETIME,
	OP_HEAP_GREATEST_LIFETIME,
};

/* A sample is a call, and the weight is the time in the function itself. */
enum op_trace_column {
	OP_TRACE_DEPTH = 2,
};

#define OP_SAMPLES_COLUMN 0
#define OP_WEIGHT_COLUMN 1

/* The option of operf that records @kind, or NULL for plain samples. */
const char *op_kind_option(enum op_kind kind);

/* Gives @header the event name and the columns of @kind, which is not OP_KIND_SAMPLES. */
void op_describe_kind(struct op_header *header, enum op_kind kind);

/* Whether this version knows the kind of @header, and finds its columns in their places. */
bool op_is_known_kind(const struct op_header *header);
