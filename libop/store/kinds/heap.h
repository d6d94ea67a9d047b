/* Heap profiles: allocations, with their sizes and lifetimes. */
#pragma once

#include "libop/store/kinds/kind.h"

/*
 * A sample is a recorded allocation, and the weight is the bytes that it stands for. The least size
 * and lifetime are stored plus one, since 0 means that there is none.
 */
enum op_heap_column {
	OP_HEAP_COUNT = 2,
	OP_HEAP_PEAK_BYTES,
	OP_HEAP_LEAKED_BYTES,
	OP_HEAP_LEAKED_COUNT,
	OP_HEAP_LEAST_SIZE,
	OP_HEAP_GREATEST_SIZE,
	OP_HEAP_LIFETIMES, /* The number of blocks whose lifetime is known. */
	OP_HEAP_TOTAL_LIFETIME,
	OP_HEAP_LEAST_LIFETIME,
	OP_HEAP_GREATEST_LIFETIME,
	/* The rises and falls of two levels. A file's opening level is stored as a negative fall.
	 */
	OP_HEAP_LIVE_IN,
	OP_HEAP_LIVE_OUT,
	OP_HEAP_MAPPED,
	OP_HEAP_UNMAPPED,
};

extern const struct op_kind_ops op_heap_kind;
