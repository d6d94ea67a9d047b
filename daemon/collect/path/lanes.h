/* Joins what each thread did into stretches, no more than a few for each slot, and stores them. */
#pragma once

#include "daemon/collect/kinds/deferred_rows.h"
#include "daemon/collect/path/grid.h"

struct opd_lanes;

/* @rows must outlive the result. */
struct opd_lanes *opd_lanes_new(struct opd_deferred_rows *rows, struct opd_grid grid);
/* Drops what was not flushed. */
void opd_lanes_free(struct opd_lanes *lanes);
OP_DEFINE_AUTO(opd_lanes, opd_lanes_free)

/*
 * Adds @stretch to the lane with any number @lane. Its context is the labels of a row key, and its
 * times are on the clock of the records. A lane's stretches come in order of time, or in reverse.
 */
void opd_lanes_add(struct opd_lanes *lanes, uint32_t lane, const struct op_stretch *stretch);

/* Stores the stretches that could still have grown. */
void opd_lanes_flush(struct opd_lanes *lanes);
