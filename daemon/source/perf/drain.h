/* The thread that empties the rings. It waits for nothing but them and its bounded queue. */
#pragma once

#include "daemon/language/languages.h"
#include "daemon/source/bpf/captures.h"
#include "daemon/source/perf/ring.h"

/* What one pass over all rings found. */
struct opd_batch {
	GPtrArray *records; /* The taker frees these and their array. */
	uint64_t horizon;   /* All that happened before this is in this batch or an earlier one. */
	size_t bytes;	    /* The memory that the records take. */
};

struct opd_drain;
struct opd_sources;

/*
 * Starts draining @rings, in passes at least @shortest_ns apart. Samples alone may lie in a ring
 * until it is half full, so the taker should call opd_drain_now() now and then. Draining
 * pauses while the batches that wait take more than @most_bytes. Samples get their @captures.
 */
struct opd_drain *opd_drain_start(GPtrArray *rings, struct opd_captures *captures,
				  uint64_t shortest_ns, size_t most_bytes);
void opd_drain_free(struct opd_drain *drain);

/* From now on, each pass also empties @tap, which outlives the drain. */
void opd_drain_use_tap(struct opd_drain *drain, struct opd_tap *tap);

/* From now on, each pass gives its samples the captures of @languages, which outlive the drain. */
void opd_drain_use_languages(struct opd_drain *drain, struct opd_languages *languages);

/* From now on, each pass lets @sources foresee its task records. */
void opd_drain_tell(struct opd_drain *drain, struct opd_sources *sources);

/* Returns a descriptor that is readable while batches wait that should be taken soon. */
int opd_drain_fd(const struct opd_drain *drain);

/* Takes the oldest batch. Returns false if there is none. */
bool opd_drain_take(struct opd_drain *drain, struct opd_batch *batch);

/* Makes a pass now, on the caller's thread, and queues its batch even if that is empty. */
void opd_drain_now(struct opd_drain *drain);

/* While locked, the caller may change the rings and their list, and pair captures. */
void opd_drain_lock(struct opd_drain *drain);
void opd_drain_unlock(struct opd_drain *drain);

/* Gives their captures to @records, which the caller has drained itself. It takes the lock. */
void opd_drain_pair(struct opd_drain *drain, GPtrArray *records);
