/* Stretches of a thread's time: how they are joined, and their encoding in a sample file. */
#pragma once

#include "libop/bytes.h"
#include "libop/store/schema.h"

/*
 * Makes @sum reach over @more as well, if they are together no longer than @grain, or if one goes
 * on where the other ends, wholly in the same state and context. Returns whether it did. The result
 * has the context of the later.
 */
bool op_stretch_join(struct op_stretch *sum, const struct op_stretch *more, uint64_t grain);

/* *@last is the start of the stretch before in the block, in the format's unit, and at first 0. */
void op_put_stretch(GByteArray *out, const struct op_stretch *stretch, uint64_t *last);

/* Returns the file's id of the context, which is not set in @stretch. */
uint64_t op_take_stretch(struct op_cursor *in, struct op_stretch *stretch, uint64_t *last);
