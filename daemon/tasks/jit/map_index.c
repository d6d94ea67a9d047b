/*
 * A runtime never takes a line out of its perf map, so that of a service grows to hundreds of
 * megabytes, of which few lines are ever asked for. The entries are therefore copied to a spool,
 * since the map itself may be rewritten or unmounted, and memory holds only a way to find them.
 *
 * Addresses are divided into regions, of 32 KiB at level 0 and sixteen times as much at each next
 * level. An entry is filed at the lowest level whose regions are as large as it is, in the region
 * where it starts. So all that cover an address are in its own region or the one before, at some
 * level. The entries of a region form a list from the newest to the oldest, whose head is in
 * memory. An entry's id is its place in the spool, plus 1.
 */

#include "daemon/tasks/jit/map_index.h"

#define SMALLEST_REGION_BITS 15
#define BITS_A_LEVEL 4
#define MOST_NAMED (1 << 22)
#define MOST_NAME_BYTES (256 << 20)
/* Once there is no room to note what is hidden, no entry can be trusted. */
#define MOST_ENTRIES (2 * MOST_NAMED)

struct opd_map_index opd_map_index_new(int directory)
{
	return (struct opd_map_index){ .spool = opd_spool_new(directory),
				       .newest = OP_SLOTS_NEW(uint64_t) };
}

void opd_map_index_clear(struct opd_map_index *index)
{
	opd_spool_clear(&index->spool);
	op_pairs_clear(&index->regions);
	g_array_unref(index->newest);
}

static unsigned region_bits(unsigned level)
{
	return SMALLEST_REGION_BITS + BITS_A_LEVEL * level;
}

void opd_map_index_add(struct opd_map_index *index, uint64_t start, uint32_t size, const char *name,
		       size_t length)
{
	unsigned level = 0;

	if (++index->count > MOST_ENTRIES)
		return;
	if (index->count > MOST_NAMED || index->name_bytes + length > MOST_NAME_BYTES)
		length = 0;
	while (size > UINT64_C(1) << region_bits(level))
		level++;

	uint64_t *newest =
		&OP_SLOT(index->newest, uint64_t,
			 op_pairs_intern(&index->regions, start >> region_bits(level), level));
	struct opd_map_entry entry = {
		.id = opd_spool_size(&index->spool) + 1,
		.start = start,
		.size = size,
		.name_length = (uint32_t)length,
		.previous = *newest,
	};

	*newest = entry.id;
	index->levels |= 1U << level;
	index->name_bytes += length;
	opd_spool_append(&index->spool, &entry, sizeof(entry));
	opd_spool_append(&index->spool, name, length);
}

struct search {
	uint64_t address, start, end;
	struct opd_map_entry found;
};

/* Goes through the entries of a region that are newer than the one that was found so far. */
static void search_region(const struct opd_map_index *index, struct search *search, uint64_t number,
			  unsigned level)
{
	uint32_t region = op_pairs_find(&index->regions, number, level);
	struct opd_map_entry entry;

	for (uint64_t id = region ? g_array_index(index->newest, uint64_t, region) : 0;
	     id > search->found.id; id = entry.previous) {
		/* An entry that cannot be read may hide any older one. */
		if (!opd_spool_read(&index->spool, id - 1, &entry, sizeof(entry)))
			entry = (struct opd_map_entry){ .id = id,
							.start = search->address,
							.size = 1 };

		uint64_t end = entry.start + entry.size;

		if (entry.start > search->address) {
			search->end = MIN(search->end, entry.start);
		} else if (end <= search->address) {
			search->start = MAX(search->start, end);
		} else {
			search->found = entry;
			search->start = MAX(search->start, entry.start);
			search->end = MIN(search->end, end);
		}
	}
}

struct opd_map_entry opd_map_index_find(const struct opd_map_index *index, uint64_t address,
					uint64_t *start, uint64_t *end)
{
	uint64_t smallest = UINT64_C(1) << region_bits(0);
	struct search search = { .address = address, .start = address / smallest * smallest };

	search.end = search.start + smallest;
	for (unsigned level = 0; index->levels >> level && index->count <= MOST_ENTRIES; level++) {
		search_region(index, &search, address >> region_bits(level), level);
		search_region(index, &search, (address >> region_bits(level)) - 1, level);
	}
	*start = search.start;
	*end = search.end;
	return search.found;
}

char *opd_map_index_name(const struct opd_map_index *index, const struct opd_map_entry *entry)
{
	g_autofree char *name = g_malloc0(entry->name_length + (size_t)1);

	return entry->name_length && opd_spool_read(&index->spool, entry->id - 1 + sizeof(*entry),
						    name, entry->name_length)
		       ? g_steal_pointer(&name)
		       : NULL;
}
