/* SPDX-License-Identifier: MIT */
/* The keys of the stacks and the Python code that threads have sent. It may forget any of them. */
#pragma once

#include "daemon/runtime/link.h"

bool opr_was_sent(uint64_t key);
void opr_note_sent(uint64_t key);

/* Copies whole words. A sanitizer in the program would stop memcpy() at the gaps between objects.
 */
static inline void opr_copy_words(void *to, uintptr_t from, size_t size)
{
	for (size_t word = 0; word < size / sizeof(uint64_t); word++)
		((uint64_t *)to)[word] = ((const volatile uint64_t *)from)[word];
}
