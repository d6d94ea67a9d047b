/* Gives samples what the BPF program read at their instant. */
#pragma once

#include "daemon/language/cpython/capture.h"
#include "daemon/source/perf/ring.h"

struct opd_captures;

/*
 * @rings is a list of struct opd_ring, which must outlive the result. Without @whole_stacks, just
 * enough frames are read to find the innermost function. Nothing is loaded yet.
 */
struct opd_captures *opd_captures_new(GPtrArray *rings, bool whole_stacks);
void opd_captures_free(struct opd_captures *captures);

/* Returns what picks the processes. It lasts as long as @captures. */
struct opd_capturer *opd_captures_capturer(struct opd_captures *captures);

/*
 * Loads and attaches the program, unless that was tried before, and returns whether it is there.
 * Watching a process does this too. A thread that has inherited its events by then goes without.
 */
bool opd_captures_load(struct opd_captures *captures);

/* Attaches a program that is loaded to the rings that are new in the list. */
void opd_captures_cover_rings(struct opd_captures *captures);

/* The functions below may be used on another thread, by one at a time. */

/* Returns a descriptor that is readable when opd_captures_pair() should be called soon. */
int opd_captures_fd(const struct opd_captures *captures);

/*
 * Replaces each sample in @records that has a capture by a copy that holds it. @records must be
 * drained already, and have all samples from before @horizon that no earlier call had.
 */
void opd_captures_pair(struct opd_captures *captures, GPtrArray *records, uint64_t horizon);
