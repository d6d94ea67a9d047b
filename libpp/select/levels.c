/*
 * A level is an amount that holds at a moment, and is stored as its rises and falls. Each sample
 * file stands alone: its first changes raise the levels from 0 to where the file before left them.
 * So the level at a time is the sum of the changes up to then in one file, the latest that has any.
 *
 * Readers want changes that they can simply add up. So when a later file of a recording gives its
 * first change, all that the earlier one had added is taken back. For one stack:
 *
 *	file 1	+50 at 0 s, +20 at 100 s
 *	file 2	+70 at 300 s, -5 at 310 s
 *	given	+50 at 0 s, +20 at 100 s, -70 and +70 at 300 s, -5 at 310 s
 *
 * The result is the same whether or not file 1 is read, and a loss in it ends with it.
 *
 * A recording keeps its last levels, since those are what there is to know of a program that has
 * ended, or whose recorder was killed. They end only when another recording begins.
 */
#include "libpp/select/levels.h"

#include "libop/pairs.h"
#include "libop/store/origin.h"

struct recording {
	struct op_pair time;  /* When it began, and the latest time that it is known to have had. */
	uint64_t file;	      /* The number of the recorder's file that @amounts are from. */
	struct op_pairs keys; /* (series, context << 32 | stack) */
	GArray *amounts;      /* A uint64_t for each of @keys. It wraps around. */
};

struct pp_levels {
	pp_level_sink *sink;
	void *data;
	GHashTable *recordings; /* Those that have not ended, by id. */
	struct recording *current;
	uint64_t file; /* The number of the file that is being read. */
};

static void free_recording(void *pointer)
{
	struct recording *recording = pointer;

	op_pairs_clear(&recording->keys);
	g_array_unref(recording->amounts);
	g_free(recording);
}

struct pp_levels *pp_levels_new(pp_level_sink *sink, void *data)
{
	struct pp_levels *levels = g_new(struct pp_levels, 1);

	*levels = (struct pp_levels){
		.sink = sink,
		.data = data,
		.recordings = g_hash_table_new_full(NULL, NULL, NULL, free_recording),
	};
	return levels;
}

void pp_levels_free(struct pp_levels *levels)
{
	g_hash_table_unref(levels->recordings);
	g_free(levels);
}

void pp_levels_turn_to(struct pp_levels *levels, const char *recording,
		       const struct op_header *header, const char *path)
{
	levels->file = op_source_range(path, header).first;
	levels->current = g_hash_table_lookup(levels->recordings, recording);
	if (levels->current)
		return;
	levels->current = g_new(struct recording, 1);
	*levels->current = (struct recording){
		.time = { header->start_time, header->start_time },
		.amounts = OP_SLOTS_NEW(uint64_t),
	};
	g_hash_table_insert(levels->recordings, (void *)recording, levels->current);
}

static void take_back(const struct pp_levels *levels, struct recording *recording, uint64_t time)
{
	for (uint32_t id = 1; id <= recording->keys.count; id++) {
		struct op_pair pair = recording->keys.items[id];
		struct pp_level_key key = { .series = (uint32_t)pair.first,
					    .context = (uint32_t)(pair.second >> 32),
					    .stack = (uint32_t)pair.second };
		uint64_t amount = g_array_index(recording->amounts, uint64_t, id);

		if (amount)
			levels->sink(levels->data, key, time, (int64_t)-amount);
	}
	op_pairs_clear(&recording->keys);
	g_array_set_size(recording->amounts, 0);
}

void pp_levels_change(struct pp_levels *levels, struct pp_level_key key, uint64_t time,
		      int64_t change)
{
	struct recording *recording = levels->current;

	/* An archive can get an earlier file after a later one. */
	if (!change || levels->file < recording->file)
		return;
	if (levels->file > recording->file)
		take_back(levels, recording, time);
	recording->file = levels->file;

	uint32_t id = op_pairs_intern(&recording->keys, key.series,
				      (uint64_t)key.context << 32 | key.stack);

	OP_SLOT(recording->amounts, uint64_t, id) += (uint64_t)change;
	levels->sink(levels->data, key, time, change);
}

void pp_levels_reach(struct pp_levels *levels, uint64_t time)
{
	levels->current->time.second = MAX(levels->current->time.second, time);
}

void pp_levels_end_earlier(struct pp_levels *levels, uint64_t delay_ns)
{
	g_autoptr(GArray) starts = OP_SLOTS_NEW(uint64_t);
	GHashTableIter entries;
	void *value;

	for (g_hash_table_iter_init(&entries, levels->recordings);
	     g_hash_table_iter_next(&entries, NULL, &value);)
		g_array_append_val(starts, ((struct recording *)value)->time.first);
	g_array_sort(starts, op_compare_keys);
	for (g_hash_table_iter_init(&entries, levels->recordings);
	     g_hash_table_iter_next(&entries, NULL, &value);) {
		struct recording *recording = value;
		uint64_t end = recording->time.second;
		size_t next = op_upper_bound(starts->data, starts->len, sizeof(end), end);

		if (next == starts->len)
			continue;
		take_back(levels, recording,
			  MIN(end + delay_ns, g_array_index(starts, uint64_t, next)));
		g_hash_table_iter_remove(&entries);
	}
	levels->current = NULL;
}
