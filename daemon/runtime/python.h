/* SPDX-License-Identifier: MIT */
/* Copies this thread's CPython frames, as a capture (daemon/language/cpython/capture.h). */
#pragma once

#include "daemon/runtime/link.h"

/* The innermost frame of a thread, and what it was found by. All zeros stands for no frames. */
struct opr_python {
	uint64_t thread, cframe, frame;
};

/*
 * Finds the frames of this thread, whose allocation was asked for at @caller, or 0 if that is not
 * known. Returns false if it may have some that only the collector can read safely.
 */
bool opr_find_python(struct opr_python *python, uintptr_t caller);

/* Whether the collector has found a machine of this @kind in the process. */
bool opr_has_machine(enum opr_machine kind);

/* Adds the frames to @hash. */
uint64_t opr_hash_python(const struct opr_python *python, uint64_t hash);

/* Returns the room for a capture, with the code that has not been sent under @salt. */
size_t opr_measure_capture(const struct opr_python *python, uint64_t salt);

/* Writes the capture into that @room at @to, and returns its size. It must then be sent. */
size_t opr_write_capture(const struct opr_python *python, uint64_t salt, void *to, size_t room);
