/* Gives samples what the BPF program read at their instant. */
#pragma once

#include "daemon/language/cpython/capture.h"
#include "daemon/source/perf/rings.h"

struct opd_captures;

/* Returns the size of the ring that @cpus share. @rate is that of opd_steady_rate(). */
uint32_t opd_captures_ring_size(size_t cpus, uint64_t rate);

/* Without @whole_stacks, just enough frames are read to find the innermost function. */
struct opd_captures *opd_captures_new(bool whole_stacks, uint64_t rate);
void opd_captures_free(struct opd_captures *captures);
OP_DEFINE_AUTO(opd_captures, opd_captures_free)

/* Loads the program, unless that was tried before. Returns its descriptor, or -1. */
int opd_captures_load(struct opd_captures *captures);

/* Gives @rings the program whenever there is a use for it, if they have none and can take it. */
void opd_captures_load_on_demand(struct opd_captures *captures, struct opd_rings *rings);

/* Takes that program off the rings, or puts it back. Call this often while they are enabled. */
void opd_captures_review(struct opd_captures *captures);

/* Returns what picks the processes. It lasts as long as @captures. */
struct opd_capturer *opd_captures_capturer(struct opd_captures *captures);

/* The functions below may be used on another thread, by one at a time. */

/* Returns a descriptor that is readable when opd_captures_pair() should be called soon. */
int opd_captures_fd(const struct opd_captures *captures);

/*
 * Replaces each sample in @records that has a capture by a copy that holds it. @records must be
 * drained already, and have all samples from before @horizon that no earlier call had.
 */
void opd_captures_pair(struct opd_captures *captures, GPtrArray *records, uint64_t horizon);
