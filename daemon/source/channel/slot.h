/* Reads one thread's slot of the channel. The program can write anything there, at any time. */
#pragma once

#include "daemon/record.h"
#include "daemon/runtime/channel.h"

/* Turns the runtime's ticks into time. */
struct opd_tick_clock {
	uint64_t tick, time; /* One moment, on both clocks. */
	double ns_per_tick;
};

/* What the recorder knows of a slot, in its own memory. */
struct opd_slot {
	struct opr_slot *shared; /* NULL until the slot is first taken. */
	const struct opr_terms *terms;
	uint32_t pid, tid;     /* Its owner. */
	uint64_t since;	       /* When the owner took it, or 0 while it is free. */
	uint64_t read;	       /* The bytes that have been read from its ring. */
	GArray *nodes;	       /* The checked copy of its call tree, or NULL. */
	uint64_t traced_calls; /* The calls in its deltas so far, less those during a pause. */
	uint64_t forked_at;    /* As in struct opr_owner, until its pid has been checked. */
	bool is_foreign;       /* Its ids are of another pid namespace, so nothing in it is used. */
	bool is_bad;	       /* It has held something that the runtime would never write. */
};

/* Moves what is in the ring of @slot to @records, as results of opd_record_copy(). */
void opd_slot_drain(struct opd_slot *slot, const struct opd_tick_clock *clock, GPtrArray *records);

/*
 * Adds to @records a delta for each node of the call tree that has grown, and one for the time of
 * the running call up to @until. @changes is that field of the slot as it was before the ring was
 * last drained. If it has changed since, nothing is added, unless the thread @has_ended.
 */
void opd_slot_read_tree(struct opd_slot *slot, const struct opd_tick_clock *clock, uint64_t until,
			uint64_t changes, bool has_ended, GPtrArray *records);

/* Forgets the owner of @slot, and keeps its mapping. */
void opd_slot_reset(struct opd_slot *slot);
