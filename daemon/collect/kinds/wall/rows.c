/*
 * The time of a wait is spread over the buckets that it touches, in rows whose labels have its
 * reason. The last piece also has the wait's count, its whole length and its waker.
 *
 * A wait that a thread has ended gets one more row, with the waker's stack and labels and with only
 * the column of caused time. Both rows have the same link, by which a report tells where the waker
 * of some waits was.
 */

#include "daemon/collect/kinds/wall/rows.h"

#include "libop/pairs.h"
#include "libop/store/kinds/wall_markers.h"

#define MOST_NAMES 4096
/* Threads may all have names of their own, and all wake each other. */
#define MOST_NAMES_A_SITE 16

struct opd_wall_rows {
	const struct opd_recording *recording;
	struct opd_deferred_rows *deferred;
	const struct opd_reasons *reasons;
	GHashTable *names;
	uint32_t outsider; /* The labels of threads that are not recorded, or 0. */

	struct op_pairs sites;	 /* (a wait's stack, its reason) */
	GArray *name_counts;	 /* How many named wakers each site has had. */
	struct op_pairs endings; /* (a site with an enum op_waker, the waker's name) */
	struct op_pairs keys;	 /* (a thread's labels with a reason, an ending or 0) */
	GArray *labels;		 /* The labels that each of those makes. */
};

struct opd_wall_rows *opd_wall_rows_new(const struct opd_recording *recording,
					struct opd_deferred_rows *deferred,
					const struct opd_reasons *reasons)
{
	struct opd_wall_rows *rows = g_new(struct opd_wall_rows, 1);

	*rows = (struct opd_wall_rows){
		.recording = recording,
		.deferred = deferred,
		.reasons = reasons,
		.names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
		.name_counts = OP_SLOTS_NEW(uint8_t),
		.labels = OP_SLOTS_NEW(uint32_t),
	};
	return rows;
}

void opd_wall_rows_free(struct opd_wall_rows *rows)
{
	g_hash_table_unref(rows->names);
	op_pairs_clear(&rows->sites);
	op_pairs_clear(&rows->endings);
	op_pairs_clear(&rows->keys);
	g_array_unref(rows->name_counts);
	g_array_unref(rows->labels);
	g_free(rows);
}

const char *opd_wall_rows_name(struct opd_wall_rows *rows, const char *name)
{
	char *known = g_hash_table_lookup(rows->names, name);

	if (!known && *name && g_hash_table_size(rows->names) < MOST_NAMES) {
		known = g_strdup(name);
		g_hash_table_add(rows->names, known);
	}
	return known;
}

struct opd_row_key opd_wall_rows_outsider(struct opd_wall_rows *rows)
{
	if (!rows->outsider)
		rows->outsider = opd_deferred_rows_intern_labels(
			rows->deferred,
			&(struct op_context){ .application = OP_PLACEHOLDER_OUTSIDER });
	return (struct opd_row_key){
		.stack = opd_deferred_rows_placeholder(rows->deferred, OP_PLACEHOLDER_OUTSIDER),
		.labels = rows->outsider,
	};
}

/* Returns false if recording is paused. */
static bool add(struct opd_wall_rows *rows, uint64_t time, struct opd_row_key key,
		const uint64_t *values)
{
	if (!rows->recording->is_paused) {
		opd_deferred_rows_add(rows->deferred, time, key, values);
		return true;
	}
	opd_recording_count(rows->recording, time, OP_COUNT_PAUSED, values[OP_SAMPLES_COLUMN]);
	opd_recording_count(rows->recording, time, OP_COUNT_PAUSED_WEIGHT,
			    values[OP_WEIGHT_COLUMN]);
	return false;
}

static void count(struct opd_wall_rows *rows, uint64_t time, enum op_counter counter,
		  uint64_t amount)
{
	if (!rows->recording->is_paused)
		opd_recording_count(rows->recording, time, counter, amount);
}

bool opd_wall_rows_add_cpu(struct opd_wall_rows *rows, uint64_t time, struct opd_row_key key,
			   uint64_t samples, uint64_t amount)
{
	uint64_t values[OP_MOST_COLUMNS] = {
		[OP_SAMPLES_COLUMN] = samples, [OP_WEIGHT_COLUMN] = amount, [OP_WALL_CPU] = amount
	};

	return add(rows, time, key, values);
}

/* Adds the time of @wait to the weight and to @column, in each bucket. The last part also gets
 * @values. */
static void spread(struct opd_wall_rows *rows, const struct opd_wait *wait, struct opd_row_key key,
		   size_t column, uint64_t *values)
{
	const struct op_header *header = rows->recording->headers;

	for (uint64_t from = wait->from;;) {
		uint64_t elapsed =
			op_sub_saturating(from + rows->recording->clock_offset, header->start_time);
		uint64_t part =
			MIN(wait->to - from, header->bucket_ns - elapsed % header->bucket_ns);

		if (from + part == wait->to) {
			values[OP_WEIGHT_COLUMN] = values[column] = part;
			add(rows, from, key, values);
			return;
		}

		uint64_t time[OP_MOST_COLUMNS] = { [OP_WEIGHT_COLUMN] = part };

		time[column] = part;
		add(rows, from, key, time);
		from += part;
	}
}

void opd_wall_rows_add_lost(struct opd_wall_rows *rows, struct opd_row_key key, uint64_t from,
			    uint64_t to)
{
	spread(rows, &(struct opd_wait){ .from = from, .to = to }, key, OP_WEIGHT_COLUMN,
	       (uint64_t[OP_MOST_COLUMNS]){ 0 });
	count(rows, to, OP_COUNT_LOST_NS, to - from);
}

static uint32_t intern_ending(struct opd_wall_rows *rows, const struct opd_wait *wait)
{
	uint32_t site = op_pairs_intern(&rows->sites, wait->key.stack, wait->reason);
	uint64_t first = opd_pack(site, wait->waker.waker), name = (uintptr_t)wait->waker.name;
	uint32_t ending = op_pairs_find(&rows->endings, first, name);

	if (ending)
		return ending;

	uint8_t *names = &OP_SLOT(rows->name_counts, uint8_t, site);

	if (*names == MOST_NAMES_A_SITE)
		name = 0;
	else if (name)
		++*names;
	return op_pairs_intern(&rows->endings, first, name);
}

/* Each recording numbers its endings from 1, and a report may add up several. */
static uint64_t link_of(const struct opd_wall_rows *rows, uint32_t ending)
{
	const char *recording = rows->recording->headers->recording;

	return opd_pack(recording ? g_str_hash(recording) : 0, ending);
}

/* Returns @key with labels for a wait of @reason and @ending, or for the waker's row if @reason is
 * 0. */
static struct opd_row_key label(struct opd_wall_rows *rows, struct opd_row_key key, uint32_t reason,
				uint32_t ending)
{
	uint32_t *labels =
		&OP_SLOT(rows->labels, uint32_t,
			 op_pairs_intern(&rows->keys, opd_pack(key.labels, reason), ending));

	if (!*labels) {
		struct op_context context = *opd_deferred_rows_labels(rows->deferred, key.labels);
		const struct opd_reason *why = opd_reasons_at(rows->reasons, reason);

		context.wait_reason = why->reason;
		context.wait_call = why->call;
		context.wait_object = why->object;
		context.wait_address = why->address;
		if (ending && reason) {
			context.waker = (uint32_t)rows->endings.items[ending].first;
			context.waker_name = GSIZE_TO_POINTER(rows->endings.items[ending].second);
		}
		if (ending && (!reason || context.waker == OP_WAKER_THREAD))
			context.wait_link = link_of(rows, ending);
		*labels = opd_deferred_rows_intern_labels(rows->deferred, &context);
	}
	key.labels = *labels;
	return key;
}

void opd_wall_rows_add_wait(struct opd_wall_rows *rows, const struct opd_wait *wait)
{
	bool is_blocked = wait->reason != OP_WAIT_CPU;
	uint32_t ending = wait->waker.waker ? intern_ending(rows, wait) : 0;
	uint64_t part = wait->to - wait->from, length = wait->is_last ? wait->earlier_ns + part : 0;
	uint64_t values[OP_MOST_COLUMNS] = {
		[OP_SAMPLES_COLUMN] = length != 0,
		[OP_WALL_WAITS] = length != 0,
		[OP_WALL_ENDED] = length,
		[OP_WALL_LONGEST] = length,
	};

	if (!part && !length)
		return;

	struct opd_row_key key = label(rows, wait->key, wait->reason, ending);
	uint64_t sure_until = wait->to - wait->maybe_woken_ns;

	spread(rows, &(struct opd_wait){ .from = wait->from, .to = sure_until }, key,
	       is_blocked ? OP_WALL_BLOCKED : OP_WALL_PREEMPTED, values);
	if (wait->maybe_woken_ns) {
		key.stack = opd_deferred_rows_top(rows->deferred, key.stack,
						  OP_PLACEHOLDER_MAYBE_WOKEN);
		spread(rows, &(struct opd_wait){ .from = sure_until, .to = wait->to }, key,
		       OP_WALL_BLOCKED, (uint64_t[OP_MOST_COLUMNS]){ 0 });
	}
	count(rows, wait->to, is_blocked ? OP_COUNT_BLOCKED_NS : OP_COUNT_PREEMPTED_NS, part);
	if (wait->certainty != OPD_STACK_EXACT)
		count(rows, wait->to,
		      wait->certainty == OPD_STACK_UNSEEN ? OP_COUNT_UNSEEN_WAIT_NS
							  : OP_COUNT_APPROXIMATE_NS,
		      part);
	if (wait->waker.waker == OP_WAKER_UNKNOWN)
		count(rows, wait->to, OP_COUNT_UNSEEN_WAKER_NS, length);
	if (wait->waker.key.stack)
		add(rows, wait->to, label(rows, wait->waker.key, 0, ending),
		    (uint64_t[OP_MOST_COLUMNS]){ [OP_WALL_CAUSED] = length });
}
