/* SPDX-License-Identifier: MIT */
/*
 * A ring has megabytes in the channel, but a program with many threads cannot spare that for each.
 * So a thread maps only a window at the ring's start. At the window's end it either doubles the
 * window, or skips the rest of the ring with one record of padding. The collector need not know.
 *
 * A window grows while the collector lags, by at most half of what is left of the process's budget.
 * One busy thread thus gets a large window, and many get small ones.
 */

#include "daemon/runtime/link.h"

#define FIRST_WINDOW (32 << 10)
#define BUDGET (4 << 20)
/* A mapping also has the slot, and room for the start of the padding. */
#define OVERHEAD (sizeof(struct opr_slot) + 8)

static size_t window_of(const struct opr_view *view)
{
	return view->ring.size - OVERHEAD;
}

static bool resize_window(struct opr_view *view, size_t window)
{
	size_t old = window_of(view);

	if (window != old && !opr_resize(&view->ring, window + OVERHEAD))
		return false;
	OPR_ADD(opr_process.ring_growth, window - old);
	return true;
}

bool opr_open_ring(struct opr_view *view)
{
	if (view->ring.start)
		return resize_window(view, FIRST_WINDOW);

	struct opr_area ring = { .start = view->slot };

	if (opr_resize(&ring, FIRST_WINDOW + OVERHEAD))
		view->ring = ring;
	return view->ring.start;
}

/* Takes back what the windows of threads that have ended had of the budget. */
static void shrink_unused_windows(void)
{
	uint32_t used = OPR_LOAD(opr_head->slots_used);

	for (uint32_t index = 0; index < used && index < OPR_MOST_SLOTS; index++) {
		struct opr_view *view = &opr_process.views[index];
		uint32_t *is_taken = &opr_head->owners[index].is_taken;

		if (!OPR_LOAD(view->slot) || OPR_LOAD(*is_taken) ||
		    __atomic_exchange_n(is_taken, 1, __ATOMIC_ACQ_REL))
			continue;
		if (view->ring.start)
			resize_window(view, FIRST_WINDOW);
		OPR_STORE(*is_taken, 0);
	}
}

static bool can_afford(size_t growth)
{
	return OPR_LOAD(opr_process.ring_growth) + 2 * growth <= BUDGET;
}

/* Doubles the window, at whose end a record of @size has no room, if that is called for. */
static bool grow_window(size_t size, uint64_t unread)
{
	size_t window = window_of(opr_thread.view);
	bool is_wanted = opr_thread.has_lacked_room || unread > window / 4 || size > window / 4;

	if (opr_thread.has_lacked_room && !can_afford(window))
		shrink_unused_windows();
	opr_thread.has_lacked_room = false;
	return 2 * window <= opr_terms.ring_size &&
	       (size > window || (is_wanted && can_afford(window))) &&
	       resize_window(opr_thread.view, 2 * window);
}

static size_t record_size(size_t extra)
{
	return (sizeof(struct opr_record) + extra + 7) / 8 * 8;
}

/* The size of a ring is a power of two. */
static size_t position(void)
{
	return opr_thread.written & (opr_terms.ring_size - 1);
}

static void publish(size_t size)
{
	opr_thread.written += size;
	OPR_STORE(opr_thread.slot->written, opr_thread.written);
}

struct opr_record *opr_reserve(size_t extra)
{
	for (size_t size = record_size(extra);;) {
		size_t at = position(), window = window_of(opr_thread.view);
		uint64_t unread = opr_thread.written - OPR_LOAD(opr_thread.slot->read);
		struct opr_record *record = (void *)(opr_ring(opr_thread.view->ring.start) + at);

		if (OPR_LIKELY(at + size <= window && unread <= opr_terms.ring_size - size))
			return record;
		if (at + size > window && unread <= at) {
			if (grow_window(size, unread))
				continue;
			if (size > window)
				break;
			record->size = (uint32_t)(opr_terms.ring_size - at);
			record->type = OPR_PADDING;
			publish(opr_terms.ring_size - at);
			continue;
		}
		opr_thread.has_lacked_room = true;
		if (!opr_call(OPR_AWAITS_ROOM))
			break;
	}
	OPR_ADD(opr_head->tallies[OPR_LOST_RECORDS], 1);
	return NULL;
}

/* The collector is called at the start of each lap but the first, and in its middle. */
void opr_commit(struct opr_record *record, size_t extra)
{
	size_t size = record_size(extra), at = position(), half = window_of(opr_thread.view) / 2;
	bool is_due = at ? at < half && at + size >= half : opr_thread.written != 0;

	record->size = (uint32_t)size;
	publish(size);
	if (!OPR_LIKELY(!is_due) && !OPR_LOAD(opr_thread.slot->call))
		opr_call(OPR_RING_FILLS);
}

void opr_send(struct opr_record record)
{
	struct opr_record *place = opr_reserve(0);

	if (place) {
		*place = record;
		place->time = record.time ? record.time : opr_now();
		opr_commit(place, 0);
	}
}
