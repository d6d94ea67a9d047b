/* SPDX-License-Identifier: MIT */
/* A thunk stands in for one function of an allocator or of libc, and records what that does. */
#pragma once

#include "daemon/runtime/functions.h"

#define OPR_MOST_THUNKS 384

/*
 * Returns the thunk for the function at @target, or 0 if all are in use. Unless it @counts, it
 * records only what is given back.
 */
uintptr_t opr_thunk_for(uintptr_t target, struct opr_shape shape, bool counts);

/* Returns the function that the thunk at @address stands in for, or @address if that is none. */
uintptr_t opr_target_of(uintptr_t address);
