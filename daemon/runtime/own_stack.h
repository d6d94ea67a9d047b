/* SPDX-License-Identifier: MIT */
/* The stack that the kernel or libc gave this thread, as opposed to a fiber's or a signal's. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Must be called on the process's first thread before all else here. Later calls do nothing. */
void opr_find_first_stack(void);

bool opr_is_first_thread(void);

/* Returns an address above all frames of the own stack if @pointer is in it, and otherwise 0. */
uintptr_t opr_own_stack_top(uintptr_t pointer);

/* Returns how many of the @size bytes from @pointer, which is in use, can be read. */
size_t opr_readable_bytes(uintptr_t pointer, size_t size);
