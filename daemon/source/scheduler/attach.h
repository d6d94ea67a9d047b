/* The step that needs the right to use BPF. What it gives can be used without that right. */
#pragma once

#include "libop/privilege/errand.h"

#define OPD_SCHEDULER_RING_BYTES (16U << 20)

enum opd_scheduler_descriptor {
	OPD_SCHEDULER_TABLE, /* For mmap(). It is a struct opd_scheduler_table. */
	OPD_SCHEDULER_RING,  /* For mmap(). */
};

/*
 * Loads scheduler.bpf.c and puts it on its tracepoints, with nothing watched yet. The answer has
 * the descriptors above, and then those that keep the programs there until they are closed. It
 * fails if BPF is refused, would do harm here, or is not in this build.
 */
op_errand opd_scheduler_attach_errand;
