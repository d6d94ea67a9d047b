/*
 * Divides a recording into slots, within which the order of events is not kept. A slot is a bucket
 * or a half, a quarter and so on of one. Slots get longer as the recording goes on, so that what is
 * kept of it grows ever more slowly. Times are on the clock of the records.
 */
#pragma once

#include "libop/base.h"

#define OPD_MOST_HALVINGS 7
/* A slot is at most one part in this many of the time before it, unless it is the shortest. */
#define OPD_FEWEST_SLOTS 512

struct opd_grid {
	uint64_t origin; /* When the first bucket begins. */
	uint64_t bucket_ns;
};

/* Returns the length of the slot that holds @time. */
static inline uint64_t opd_slot_length(struct opd_grid grid, uint64_t time)
{
	uint64_t elapsed = op_sub_saturating(time, grid.origin), length = grid.bucket_ns;

	for (int i = 0; i < OPD_MOST_HALVINGS && length * OPD_FEWEST_SLOTS > elapsed; i++)
		length /= 2;
	return length;
}

/* Returns when the slot or bucket of @length that holds @time begins. The first has no start. */
static inline uint64_t opd_grid_floor(struct opd_grid grid, uint64_t time, uint64_t length)
{
	return time < grid.origin + length ? 0 : time - (time - grid.origin) % length;
}
