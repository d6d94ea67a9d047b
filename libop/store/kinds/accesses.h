/* Heap profiles that LLVM's MemProf recorded: allocations, and how often their blocks were used. */
#pragma once

#include "libop/store/kinds/kind.h"

/*
 * A sample is an allocation, and the weight is its bytes. The least size and lifetime are stored
 * plus one, since 0 means that there is none.
 */
enum op_accesses_column {
	OP_ACCESSES_COUNT = 2,
	OP_ACCESSES_COLD_BYTES,
	OP_ACCESSES_LEAST_SIZE,
	OP_ACCESSES_GREATEST_SIZE,
	OP_ACCESSES_TOTAL_LIFETIME,
	OP_ACCESSES_LEAST_LIFETIME,
	OP_ACCESSES_GREATEST_LIFETIME,
};

extern const struct op_kind_ops op_accesses_kind;
