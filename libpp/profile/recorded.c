/*
 * Cores in use are CPU time divided by the time that was recorded. That is known from the wall time
 * that recorders count, and never from the samples, since an idle machine gives none.
 *
 * The time of several recordings is their union. So a restart adds its parts and leaves a gap, and
 * the cores of hosts that recorded side by side add up. A row for one host counts by that host's
 * own time.
 *
 * A row belongs to the window or the slice that holds the middle of its bucket, and time goes with
 * its bucket. For example, minutes that begin at 20 s past count for the slices of whole minutes
 * that begin 20 s earlier, so their time is moved there too.
 */
#include "libpp/profile/recorded.h"

#include "libop/store/account.h"

struct long_buckets {
	uint64_t first, last, length;
};

struct pp_recorded pp_recorded_new(void)
{
	return (struct pp_recorded){
		.stretches = OP_SLOTS_NEW(struct pp_window),
		.span = { .start = UINT64_MAX },
		.missed = OP_SLOTS_NEW(uint64_t),
		.hosts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
					       (GDestroyNotify)g_array_unref),
		.ends = OP_SLOTS_NEW(uint64_t),
		.long_buckets = OP_SLOTS_NEW(struct long_buckets),
	};
}

void pp_recorded_clear(struct pp_recorded *recorded)
{
	g_array_unref(recorded->stretches);
	g_array_unref(recorded->missed);
	g_hash_table_unref(recorded->hosts);
	g_array_unref(recorded->ends);
	g_array_unref(recorded->long_buckets);
	op_pairs_clear(&recorded->recordings);
}

static void add_stretch(GArray *stretches, struct pp_window stretch)
{
	struct pp_window *last =
		stretches->len ? &g_array_index(stretches, struct pp_window, stretches->len - 1)
			       : NULL;

	if (last && last->start <= stretch.start && stretch.start <= last->end)
		last->end = MAX(last->end, stretch.end);
	else
		g_array_append_val(stretches, stretch);
}

static GArray *stretches_of(struct pp_recorded *recorded, const char *host)
{
	GArray *stretches = g_hash_table_lookup(recorded->hosts, host);

	if (!stretches) {
		stretches = OP_SLOTS_NEW(struct pp_window);
		g_hash_table_insert(recorded->hosts, g_strdup(host), stretches);
	}
	return stretches;
}

static void count_wall_time(struct pp_recorded *recorded, const struct pp_bucket_count *count,
			    const struct pp_request *request, struct pp_window window)
{
	const struct op_header *header = count->header;
	uint32_t id = op_pairs_intern(&recorded->recordings, (uintptr_t)count->recording,
				      header->event_index);
	uint64_t *until = &OP_SLOT(recorded->ends, uint64_t, id);

	*until = MAX(*until, header->start_time);

	uint64_t start = op_place_wall_time(header, count->time, count->amount, until);
	struct pp_window stretch = { MAX(start, pp_bucket_edge(header, window.start)),
				     MIN(*until, pp_bucket_edge(header, window.end)) };

	if (stretch.start >= stretch.end)
		return;
	recorded->span.start = MIN(recorded->span.start, stretch.start);
	recorded->span.end = MAX(recorded->span.end, stretch.end);
	if (request->most_slices) {
		struct pp_slicing slicing = request->slicing;
		uint64_t edge = pp_slice_start(slicing, stretch.end) + slicing.length_ns;
		uint64_t shift = edge - pp_bucket_edge(header, edge); /* It may wrap around. */

		stretch = (struct pp_window){ stretch.start + shift, stretch.end + shift };
	}
	add_stretch(recorded->stretches, stretch);
	if (header->host)
		add_stretch(stretches_of(recorded, header->host), stretch);
}

static bool counts_missed_samples(enum op_counter counter)
{
	return counter == OP_COUNT_LOST_SAMPLES || counter == OP_COUNT_DISK_FULL_SAMPLES ||
	       counter == OP_COUNT_SKIPPED_SAMPLES || counter == OP_COUNT_FILTERED ||
	       counter == OP_COUNT_PAUSED;
}

void pp_recorded_count(struct pp_recorded *recorded, const struct pp_bucket_count *count,
		       const struct pp_request *request, struct pp_window window)
{
	uint64_t middle = count->time + count->header->bucket_ns / 2;

	if (count->counter == OP_COUNT_WALL_NS)
		count_wall_time(recorded, count, request, window);
	if (!request->most_slices || !counts_missed_samples(count->counter) ||
	    middle < window.start || middle >= window.end)
		return;

	uint64_t slice = MIN(pp_slice_index(request->slicing, middle), request->most_slices);

	OP_SLOT(recorded->missed, uint64_t, slice) += count->amount;
}

void pp_recorded_add_bucket(struct pp_recorded *recorded, uint64_t time, uint64_t length)
{
	GArray *all = recorded->long_buckets;
	struct long_buckets *last =
		all->len ? &g_array_index(all, struct long_buckets, all->len - 1) : NULL;
	struct long_buckets own = { .first = time, .last = time, .length = length };

	if (length <= OP_BUCKET_NS)
		return;
	if (last && last->length == length && time >= last->first &&
	    !((time - last->first) % length))
		last->last = MAX(last->last, time);
	else
		g_array_append_val(all, own);
}

uint64_t pp_recorded_bucket_end(const struct pp_recorded *recorded, uint64_t time)
{
	uint64_t length = OP_BUCKET_NS;

	for (guint i = 0; i < recorded->long_buckets->len; i++) {
		struct long_buckets each =
			g_array_index(recorded->long_buckets, struct long_buckets, i);

		if (each.first <= time && time <= each.last && !((time - each.first) % each.length))
			length = MAX(length, each.length);
	}
	return time + length;
}

void pp_join_stretches(GArray *stretches)
{
	g_array_sort(stretches, op_compare_keys);

	g_autoptr(GArray) parts = g_array_copy(stretches);

	g_array_set_size(stretches, 0);
	for (guint i = 0; i < parts->len; i++)
		add_stretch(stretches, g_array_index(parts, struct pp_window, i));
}

uint64_t pp_time_within(const GArray *stretches, struct pp_window window)
{
	uint64_t sum = 0;

	for (guint i = 0; i < stretches->len; i++) {
		struct pp_window each = g_array_index(stretches, struct pp_window, i);

		sum += op_sub_saturating(MIN(each.end, window.end), MAX(each.start, window.start));
	}
	return sum;
}
