/* The steps that need the right to use BPF. What they give can be used without that right. */
#pragma once

#include "libop/privilege/errand.h"

/* The size of the ring is a power of two between these. */
#define OPD_BPF_SMALLEST_RING (256U << 10)
#define OPD_BPF_LARGEST_RING (16U << 20)

enum opd_bpf_descriptor {
	OPD_BPF_PROGRAM, /* For PERF_EVENT_IOC_SET_BPF. */
	OPD_BPF_TABLE,	 /* For mmap(). It is a struct opd_bpf_table. */
	OPD_BPF_RING,	 /* For mmap(). */
	OPD_BPF_DESCRIPTORS,
};

/*
 * Loads cpython.bpf.c. The request is the size of its ring, as a uint32_t, and the answer has the
 * descriptors above. It fails if BPF is refused, would do harm here, or is not in this build.
 */
op_errand opd_bpf_load_errand;

/*
 * The request has the descriptors of the program and of an event. The answer has that of a link,
 * which keeps the program on the event until it is closed.
 */
op_errand opd_bpf_link_errand;

/* Returns 1 if a program is loaded whose cost ours would hide, and otherwise 0. */
op_errand opd_bpf_tracers_errand;
