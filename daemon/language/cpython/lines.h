/* Decodes co_linetable, which gives the source line of each instruction of a code object. */
#pragma once

#include "libop/base.h"
#include "libop/bytes.h"

/*
 * Returns the line of the instruction @offset bytes into the code, or 0 if @table does not reach
 * it. An instruction that the compiler added has no line, and gets that of the one before it.
 */
uint32_t opd_cpython_line(unsigned minor, struct op_cursor table, uint32_t first_line,
			  uint64_t offset);
