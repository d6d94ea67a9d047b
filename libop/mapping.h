/*
 * Mapped memory: reading a file that someone may cut short meanwhile, without dying of SIGBUS, and
 * what malloc maps.
 */
#pragma once

#include "libop/base.h"

/* Until op_guard_end(), this thread reads zeros where a mapped file has lost its pages. */
void op_guard_begin(void);

/* Returns false if that happened, so that whatever was read must be thrown away. */
bool op_guard_end(void);

/* Has malloc give freed memory back to the kernel at once, at the price of more page faults. */
void op_spare_memory(void);

/* Returns whether that was called, so that other uses of memory can be modest too. */
bool op_spares_memory(void);
