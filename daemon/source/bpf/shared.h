/* SPDX-License-Identifier: MIT */
/* What the recorder and the BPF program share: a table in mapped memory, and a ring of messages. */
#pragma once

#include "daemon/language/cpython/capture.h"

/* A process is in one of the ways of the set that its pid picks. */
#define OPD_BPF_SETS 1024
#define OPD_BPF_WAYS 8
/* This bounds the time in the interrupt. */
#define OPD_BPF_MOST_FRAMES 512
/* The kernel gives a CPU no more room than this to build a message in. */
#define OPD_BPF_LARGEST_MESSAGE (32 << 10)

struct opd_bpf_process {
	struct opd_cpython_probe probe;
	/* How much to read of each structure. A read past its end could meet an absent page. */
	uint16_t thread_bytes, frame_bytes, code_bytes;
	uint16_t serial; /* Tells it from an earlier process or program with its pid. */
};

struct opd_bpf_table {
	uint32_t pids[OPD_BPF_SETS][OPD_BPF_WAYS]; /* 0 for a free way. */
	struct opd_bpf_process processes[OPD_BPF_SETS * OPD_BPF_WAYS];
	uint32_t pid_namespace; /* The inode of the recorder's, or 0 if that is the first one. */
	uint32_t most_frames;
	uint32_t ring_bytes;
};

/* A capture follows it, unless it only says that this sample has none. */
struct opd_bpf_message {
	uint64_t earliest, latest; /* The bounds on the time of its sample. */
	uint32_t cpu, tid;
};
