/*
 * The runtime samples allocated bytes, with exponential gaps whose mean is the period T. A block of
 * s bytes is thus sampled with the chance p = 1 - exp(-(s + 1) / T), and stands for 1/p blocks.
 * With T = 512 KiB, a sampled block of 1 KiB stands for 512 such blocks, and one of 8 MiB for
 * itself. The runtime also reports the release of each block that it sampled.
 *
 * Each process has an arena, which holds its live sampled blocks and sums their bytes by site. A
 * site is a stack with its labels. All the rows of a block go to its site, at these times:
 *
 *   columns                  stored when                  in the bucket of
 *   bytes, count and sizes   it is allocated              the allocation
 *   lifetimes                it or its process ends       that end
 *   leaked bytes and count   its process ends before it   the allocation
 *   peak bytes of its site   its process ends             the process's peak
 *   rise of the live bytes   it is allocated              the allocation
 *   fall of the live bytes   it or its process ends       that end
 *
 * The live bytes of an arena are always the sum of its sites', and of its blocks'. They are a
 * level, and so are the bytes that the program has mapped itself (address_space.c). Each sample
 * file begins with the levels of all sites.
 *
 * At the very end of a command nothing is left, which tells nobody anything. So the processes that
 * end with the command keep their levels. The fall at an exit waits for that reason, until a new
 * program or process begins or LAST_MOMENT_NS have passed, and is dropped if the command ends
 * first. The processes that keep their levels were thus all alive at one time.
 *
 * Millions of blocks can come and go in a second, so the values of the latest bucket are summed by
 * site before they become rows.
 *
 * A growing process sets a new peak with nearly every allocation, so the sites are not copied at
 * each peak. The peaks are numbered instead. A site that has not changed since the latest peak
 * still has the bytes that it had then, and saves them just before its next change.
 */

#include "daemon/collect/kinds/heap.h"

#include <math.h>

#include "daemon/collect/kinds/address_space.h"
#include "daemon/collect/kinds/heap_stacks.h"
#include "daemon/runtime/mapping_tag.h"
#include "libop/pairs.h"
#include "libop/store/kinds/heap.h"

#define YOUNG_BLOCKS 256
#define LAST_MOMENT_NS (500 * OP_MILLISECOND)

struct site {
	struct opd_row_key key;
	uint64_t live;	      /* The bytes that are allocated here and not released. */
	uint64_t mapped;      /* The bytes that are mapped here and not unmapped. */
	uint64_t at_peak;     /* What @live was at the peak with @peak_number. */
	uint64_t peak_number; /* The arena's latest peak when the site was last visited. */
	uint32_t sum;	      /* The index of its struct sum plus 1, or 0 if it has none. */
};

struct block {
	uint64_t time;	/* Of the allocation. */
	uint64_t bytes; /* The bytes that the block stands for. */
	uint64_t count; /* The blocks that it stands for. */
	uint32_t site;	/* 0 if the entry is free. */
	uint32_t next_free;
};

struct young_block {
	uint64_t serial;
	uint32_t index; /* 0 if the entry is free. */
};

/* What one site has for its row in the latest bucket. */
struct sum {
	struct arena *arena;
	uint32_t site;
	uint64_t time;
	uint64_t values[OP_MOST_COLUMNS];
};

struct arena {
	struct op_pairs site_ids; /* (labels and stack, iteration) */
	GArray *sites;		  /* By id. */
	GArray *blocks;		  /* struct block, from the index 1 on. */
	uint32_t first_free;	  /* The index of the first free entry, or 0. */
	/* That of each live block, by its serial. Most blocks die young, and get only into @young.
	 */
	GHashTable *indexes;
	struct young_block young[YOUNG_BLOCKS];
	uint64_t live;
	uint64_t peak, peak_number, peak_time; /* The most that @live has been, and when. */
	struct opd_address_space *space;
	uint64_t end; /* When its process ended, or 0. */
};

struct heap {
	struct opd_recording *recording;
	struct opd_deferred_rows *rows;
	struct opd_heap_stacks *stacks;
	GHashTable *arenas;  /* By pid. */
	GQueue ended;	     /* The arenas whose levels have yet to fall, the earliest first. */
	bool keeps_levels;   /* The command or the recording has ended. */
	uint64_t rotated_at; /* When the latest sample file was begun, or 0 for the first. */
	struct arena *last_arena; /* That of @last_pid, or NULL. */
	uint32_t last_pid;
	GArray *likely_sites; /* By stack, the id of the site that it last had in any arena. */
	GArray *sums;
	uint64_t bucket; /* The number of the bucket that @sums are for. */
	GRand *random;
};

static struct arena *find_arena(struct heap *heap, uint32_t pid)
{
	if (!heap->last_arena || heap->last_pid != pid)
		heap->last_arena = g_hash_table_lookup(heap->arenas, GUINT_TO_POINTER(pid));
	heap->last_pid = pid;
	return heap->last_arena;
}

static guint hash_serial(const void *serial)
{
	return (guint)((uintptr_t)serial + ((uintptr_t)serial >> 32) * 0x9e3779b1);
}

static struct arena *get_arena(struct heap *heap, uint32_t pid)
{
	struct arena *arena = find_arena(heap, pid);

	if (arena)
		return arena;
	arena = g_new0(struct arena, 1);
	arena->sites = OP_SLOTS_NEW(struct site);
	arena->blocks = g_array_set_size(OP_SLOTS_NEW(struct block), 1);
	arena->indexes = g_hash_table_new(hash_serial, NULL);
	arena->space = opd_address_space_new();
	g_hash_table_insert(heap->arenas, GUINT_TO_POINTER(pid), arena);
	return arena;
}

static void free_arena(void *pointer)
{
	struct arena *arena = pointer;

	op_pairs_clear(&arena->site_ids);
	g_array_unref(arena->sites);
	g_array_unref(arena->blocks);
	g_hash_table_unref(arena->indexes);
	opd_address_space_free(arena->space);
	g_free(arena);
}

/* Rounds up as often as the fraction says, so that sums have no bias. */
static uint64_t round_randomly(struct heap *heap, double value)
{
	int64_t whole = (int64_t)MIN(value, 0x1p62);
	double fraction = value - (double)whole;

	return (uint64_t)whole + (fraction > 0 && g_rand_int(heap->random) < fraction * 0x1p32);
}

/* Returns the site with @id, after saving what it had at the arena's latest peak. */
static struct site *visit_site(struct arena *arena, uint32_t id)
{
	struct site *site = &g_array_index(arena->sites, struct site, id);

	if (site->peak_number != arena->peak_number)
		site->at_peak = site->live;
	site->peak_number = arena->peak_number;
	return site;
}

static void store_sums(struct heap *heap)
{
	for (guint i = 0; i < heap->sums->len; i++) {
		const struct sum *sum = &g_array_index(heap->sums, struct sum, i);
		struct site *site = &g_array_index(sum->arena->sites, struct site, sum->site);

		opd_deferred_rows_add(heap->rows, sum->time, site->key, sum->values);
		site->sum = 0;
	}
	g_array_set_size(heap->sums, 0);
}

/*
 * Returns the values of the row that the site @id has at @time, for the caller to add to. A late
 * change must not precede the levels that its file opens with.
 */
static uint64_t *row_of(struct heap *heap, struct arena *arena, uint32_t id, uint64_t time)
{
	const struct opd_recording *recording = heap->recording;
	struct site *site = &g_array_index(arena->sites, struct site, id);

	time = MAX(time, heap->rotated_at);

	uint64_t bucket =
		op_sub_saturating(time + recording->clock_offset, recording->headers->start_time) /
		OP_BUCKET_NS;

	if (bucket != heap->bucket)
		store_sums(heap);
	heap->bucket = bucket;
	if (!site->sum)
		site->sum = g_array_append_vals(
				    heap->sums,
				    &(struct sum){ .arena = arena, .site = id, .time = time }, 1)
				    ->len;
	return g_array_index(heap->sums, struct sum, site->sum - 1).values;
}

/* Stores the lifetime of @block, which ends at @time, and a fall of the live bytes by @freed. */
static void end_block(struct heap *heap, struct arena *arena, const struct block *block,
		      uint64_t time, uint64_t freed)
{
	uint64_t lifetime_ns = op_sub_saturating(time, block->time);
	double lifetime_us = (double)lifetime_ns / 1000;
	uint64_t *row = row_of(heap, arena, block->site, time);

	row[OP_HEAP_LIFETIMES] += block->count;
	row[OP_HEAP_TOTAL_LIFETIME] += round_randomly(heap, lifetime_us * (double)block->count);
	row[OP_HEAP_LEAST_LIFETIME] = op_aggregate(OP_AGGREGATE_LEAST, row[OP_HEAP_LEAST_LIFETIME],
						   lifetime_ns / 1000 + 1);
	row[OP_HEAP_GREATEST_LIFETIME] =
		MAX(row[OP_HEAP_GREATEST_LIFETIME], (lifetime_ns + 999) / 1000);
	row[OP_HEAP_LIVE_OUT] += freed;
	visit_site(arena, block->site)->live -= freed;
	arena->live -= freed;
}

/* A leak has the time of its allocation, so that a stretch of time shows what it leaked. */
static void leak_block(struct heap *heap, struct arena *arena, const struct block *block,
		       uint64_t time)
{
	uint64_t values[OP_MOST_COLUMNS] = {
		[OP_HEAP_LEAKED_BYTES] = block->bytes,
		[OP_HEAP_LEAKED_COUNT] = block->count,
	};

	end_block(heap, arena, block, time, 0);
	opd_deferred_rows_add(heap->rows, block->time, visit_site(arena, block->site)->key, values);
}

/* Stores the leaks and the peak of a process that ends at @time. */
static void end_arena(struct heap *heap, struct arena *arena, uint64_t time)
{
	for (guint i = 1; i < arena->blocks->len; i++) {
		const struct block *block = &g_array_index(arena->blocks, struct block, i);

		if (block->site)
			leak_block(heap, arena, block, time);
	}
	store_sums(heap);
	for (uint32_t id = 1; id <= arena->site_ids.count; id++) {
		const struct site *site = visit_site(arena, id);
		uint64_t values[OP_MOST_COLUMNS] = { [OP_HEAP_PEAK_BYTES] = site->at_peak };

		if (site->at_peak)
			opd_deferred_rows_add(heap->rows, arena->peak_time, site->key, values);
	}
	arena->end = time;
	heap->last_arena = NULL;
}

/* Stores the levels of @arena as falls at @time. With a @sign of -1, they are an opening level. */
static void store_levels(struct heap *heap, const struct arena *arena, uint64_t time, int sign)
{
	for (uint32_t id = 1; id <= arena->site_ids.count; id++) {
		const struct site *site = &g_array_index(arena->sites, struct site, id);
		uint64_t values[OP_MOST_COLUMNS] = {
			[OP_HEAP_LIVE_OUT] = (uint64_t)sign * site->live,
			[OP_HEAP_UNMAPPED] = (uint64_t)sign * site->mapped,
		};

		if (site->live || site->mapped)
			opd_deferred_rows_add(heap->rows, time, site->key, values);
	}
}

/* Lets the levels fall of the processes that ended by @time, unless the command has ended. */
static void drop_ended(struct heap *heap, uint64_t time)
{
	for (struct arena *arena; !heap->keeps_levels &&
				  (arena = g_queue_peek_head(&heap->ended)) &&
				  arena->end <= time;) {
		store_levels(heap, arena, MAX(arena->end, heap->rotated_at), 1);
		free_arena(g_queue_pop_head(&heap->ended));
	}
}

/* Returns the id of the site of @key in @arena. */
static uint32_t intern_site(struct heap *heap, struct arena *arena, struct opd_row_key key)
{
	uint32_t *id = &OP_SLOT(heap->likely_sites, uint32_t, key.stack);

	if (*id && *id <= arena->site_ids.count &&
	    !memcmp(&g_array_index(arena->sites, struct site, *id).key, &key, sizeof(key)))
		return *id;
	*id = op_pairs_intern(&arena->site_ids, opd_pack(key.labels, key.stack), key.iteration);
	OP_SLOT(arena->sites, struct site, *id).key = key;
	return *id;
}

static void keep_block(struct arena *arena, uint64_t serial, const struct block *block)
{
	uint32_t index = arena->first_free ? arena->first_free : arena->blocks->len;
	struct block *entry = &OP_SLOT(arena->blocks, struct block, index);

	arena->first_free = entry->next_free;
	*entry = *block;

	struct young_block *young = &arena->young[serial % YOUNG_BLOCKS];

	if (young->index)
		g_hash_table_insert(arena->indexes, GSIZE_TO_POINTER(young->serial),
				    GUINT_TO_POINTER(young->index));
	*young = (struct young_block){ serial, index };
}

/* Forgets the index of the block with @serial, and returns it, or 0. */
static uint32_t take_index(struct arena *arena, uint64_t serial)
{
	struct young_block *young = &arena->young[serial % YOUNG_BLOCKS];
	void *index = GUINT_TO_POINTER(young->index);

	if (index && young->serial == serial)
		young->index = 0;
	else if (!g_hash_table_steal_extended(arena->indexes, GSIZE_TO_POINTER(serial), NULL,
					      &index))
		return 0;
	return GPOINTER_TO_UINT(index);
}

static void take_allocation(struct heap *heap, const struct opd_record *record)
{
	struct arena *arena = get_arena(heap, record->pid);
	struct opd_row_key key = opd_heap_stacks_find(heap->stacks, record);
	uint64_t size = record->block.size, period = heap->recording->headers->period;
	double scale = period > 1 ? -1 / expm1(-((double)size + 1) / (double)period) : 1;
	struct block block = {
		.time = record->time,
		.bytes = round_randomly(heap, scale * (double)size),
		.count = round_randomly(heap, scale),
		.site = intern_site(heap, arena, key),
	};
	uint64_t *row = row_of(heap, arena, block.site, record->time);

	row[OP_SAMPLES_COLUMN]++;
	row[OP_WEIGHT_COLUMN] += block.bytes;
	row[OP_HEAP_COUNT] += block.count;
	row[OP_HEAP_LEAST_SIZE] =
		op_aggregate(OP_AGGREGATE_LEAST, row[OP_HEAP_LEAST_SIZE], size + 1);
	row[OP_HEAP_GREATEST_SIZE] = MAX(row[OP_HEAP_GREATEST_SIZE], size);
	row[OP_HEAP_LIVE_IN] += block.bytes;
	visit_site(arena, block.site)->live += block.bytes;
	arena->live += block.bytes;
	if (arena->live > arena->peak) {
		arena->peak = arena->live;
		arena->peak_number++;
		arena->peak_time = record->time;
	}
	keep_block(arena, record->block.serial, &block);
}

static void take_release(struct heap *heap, const struct opd_record *record)
{
	struct arena *arena = find_arena(heap, record->pid);
	uint32_t index = arena ? take_index(arena, record->block.serial) : 0;

	if (!index)
		return;

	struct block *block = &g_array_index(arena->blocks, struct block, index);

	end_block(heap, arena, block, record->time, block->bytes);
	*block = (struct block){ .next_free = arena->first_free };
	arena->first_free = index;
}

struct mapping_change {
	struct heap *heap;
	struct arena *arena;
	uint64_t time;
};

static void change_mapped(void *data, uint32_t id, int64_t bytes)
{
	const struct mapping_change *change = data;
	uint64_t *row = row_of(change->heap, change->arena, id, change->time);

	row[bytes > 0 ? OP_HEAP_MAPPED : OP_HEAP_UNMAPPED] += (uint64_t)ABS(bytes);
	g_array_index(change->arena->sites, struct site, id).mapped += (uint64_t)bytes;
}

static void take_mapping(struct heap *heap, const struct opd_record *record)
{
	struct arena *arena = get_arena(heap, record->pid);
	struct mapping_change change = { .heap = heap, .arena = arena, .time = record->time };
	uint32_t site =
		record->type == OPD_ALLOCATION
			? intern_site(heap, arena, opd_heap_stacks_find(heap->stacks, record))
			: 0;

	opd_address_space_apply(arena->space, record, site, change_mapped, &change);
}

/* A fork that gives out the pid again shows that its last owner's exit went unrecorded. */
static bool ends_process(const struct heap *heap, const struct opd_record *record)
{
	return record->type == OPD_EXEC ||
	       (record->type == OPD_FORK && record->pid != record->parent.pid) ||
	       (record->type == OPD_EXIT &&
		!opd_tasks_thread(heap->recording->tasks, record)->process->live_threads);
}

static void end_process(struct heap *heap, const struct opd_record *record)
{
	struct arena *arena = find_arena(heap, record->pid);

	if (arena) {
		end_arena(heap, arena, record->time);
		g_hash_table_steal(heap->arenas, GUINT_TO_POINTER(record->pid));
		g_queue_push_tail(&heap->ended, arena);
	}
	if (record->type != OPD_EXIT) {
		drop_ended(heap, UINT64_MAX);
		return;
	}
	drop_ended(heap, op_sub_saturating(record->time, LAST_MOMENT_NS));
	heap->keeps_levels |= opd_tasks_thread(heap->recording->tasks, record)->process->is_command;
}

/* Only once the tasks have seen an exit is it known whether that was the process's last thread. */
static void after_tasks(void *state, const struct opd_record *record)
{
	struct heap *heap = state;
	bool is_of_block = record->type == OPD_ALLOCATION || record->type == OPD_RELEASE;

	opd_heap_stacks_forget(heap->stacks, record);
	if (is_of_block && opr_is_mapping_tag(record->block.serial))
		take_mapping(heap, record);
	else if (record->type == OPD_ALLOCATION)
		take_allocation(heap, record);
	else if (record->type == OPD_RELEASE)
		take_release(heap, record);
	else if (ends_process(heap, record))
		end_process(heap, record);
}

/*
 * The opening levels have the bucket before that of all other changes in their file. A negative
 * fall and a positive one then never share a row, which an archive could not take apart.
 */
static void flush(void *state, uint64_t time)
{
	struct heap *heap = state;
	struct opd_series *series = heap->recording->series->pdata[0];
	uint64_t real_time = time + heap->recording->clock_offset;
	bool is_due = !heap->keeps_levels && opd_series_is_due(series, real_time);
	GHashTableIter entries;
	void *arena;

	store_sums(heap);
	drop_ended(heap, is_due ? UINT64_MAX : op_sub_saturating(time, LAST_MOMENT_NS));
	if (!is_due || !opd_series_rotate(series, real_time))
		return;
	heap->rotated_at = time;
	for (g_hash_table_iter_init(&entries, heap->arenas);
	     g_hash_table_iter_next(&entries, NULL, &arena);)
		store_levels(heap, arena, op_sub_saturating(time, OP_BUCKET_NS), -1);
}

static void finish(void *state, uint64_t time)
{
	struct heap *heap = state;
	GHashTableIter entries;
	void *arena;

	for (g_hash_table_iter_init(&entries, heap->arenas);
	     g_hash_table_iter_next(&entries, NULL, &arena);)
		end_arena(heap, arena, time);
	g_hash_table_remove_all(heap->arenas);
	drop_ended(heap, UINT64_MAX);
	heap->keeps_levels = true;
}

static void *create(struct opd_recording *recording)
{
	struct heap *heap = g_new(struct heap, 1);

	*heap = (struct heap){
		.recording = recording,
		.rows = opd_deferred_rows_new(recording),
		.arenas = g_hash_table_new_full(NULL, NULL, NULL, free_arena),
		.likely_sites = OP_SLOTS_NEW(uint32_t),
		.sums = OP_SLOTS_NEW(struct sum),
		.random = g_rand_new_with_seed(1),
	};
	heap->stacks = opd_heap_stacks_new(recording, heap->rows);
	return heap;
}

static void free_heap(void *state)
{
	struct heap *heap = state;

	g_hash_table_unref(heap->arenas);
	g_queue_clear_full(&heap->ended, free_arena);
	g_array_unref(heap->likely_sites);
	g_array_unref(heap->sums);
	g_rand_free(heap->random);
	opd_heap_stacks_free(heap->stacks);
	opd_deferred_rows_free(heap->rows);
	g_free(heap);
}

static const struct opd_runtime_needs heap_runtime = {
	.library = "libopsight-heap.so",
	.is_preloaded = true,
	.ring_size = 4 << 20,
	/* The channel is not locked in memory, so a copy can be larger than the kernel's. */
	.stack_size = 256 << 10,
	.heap_period = 512 << 10,
};

const struct opd_kind_ops opd_heap_kind = {
	.needs = {
		.events = OPD_NO_EVENTS,
		.stacks = true,
		.follows_threads = true,
		.runtime = &heap_runtime,
	},
	.create = create,
	.free = free_heap,
	.after_tasks = after_tasks,
	.flush = flush,
	.finish = finish,
};
