/*
 * The space is a set of disjoint ranges. Each is reserved, or else mapped for a site. A change
 * first splits the ranges at its two ends, and then acts on the whole ranges between. Addresses
 * outside all ranges belong to files, stacks or the allocator, and only a new mapping brings them
 * in.
 *
 * mremap() gives up its old addresses before it returns, so another thread's mapping of them can be
 * recorded before the result is. The ranges are therefore numbered, and the end of a move removes
 * only those that are older than its beginning.
 */
#include "daemon/collect/kinds/address_space.h"

#include "daemon/runtime/mapping_tag.h"

struct range {
	uint64_t end; /* It comes first, as the key. */
	uint64_t start;
	uint64_t number;
	uint32_t site; /* 0 if it is reserved. */
};

struct opd_address_space {
	GTree *ranges;
	uint64_t last_number;
	/* By tid, the struct range that is being moved. It is absent if that is not one of ours. */
	GHashTable *moves;

	/* Those of the change that is being applied. */
	opd_space_listener *listener;
	void *data;
};

static int compare_ends(const void *a, const void *b, G_GNUC_UNUSED void *data)
{
	return op_compare_keys(a, b);
}

struct opd_address_space *opd_address_space_new(void)
{
	struct opd_address_space *space = g_new0(struct opd_address_space, 1);

	space->ranges = g_tree_new_full(compare_ends, NULL, g_free, NULL);
	space->moves = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	return space;
}

void opd_address_space_free(struct opd_address_space *space)
{
	g_tree_unref(space->ranges);
	g_hash_table_unref(space->moves);
	g_free(space);
}

/* Returns the first range that has any of the addresses from @start up to @end, or NULL. */
static struct range *first_in(const struct opd_address_space *space, uint64_t start, uint64_t end)
{
	GTreeNode *node = g_tree_upper_bound(space->ranges, &start);
	struct range *range = node ? g_tree_node_key(node) : NULL;

	return range && MAX(range->start, start) < end ? range : NULL;
}

static struct range *insert(struct opd_address_space *space, struct range range)
{
	struct range *copy = g_memdup2(&range, sizeof(range));

	g_tree_insert(space->ranges, copy, NULL);
	return copy;
}

static void split_at(struct opd_address_space *space, uint64_t address)
{
	struct range *upper = first_in(space, address, address + 1);

	if (!upper || upper->start == address)
		return;

	struct range lower = *upper;

	lower.end = upper->start = address;
	insert(space, lower);
}

static void give(const struct opd_address_space *space, struct range *range, uint32_t site)
{
	int64_t size = (int64_t)(range->end - range->start);

	if (range->site)
		space->listener(space->data, range->site, -size);
	range->site = site;
	if (site)
		space->listener(space->data, site, size);
}

/* Removes what lies in @where and is no newer than it. */
static void unmap(struct opd_address_space *space, struct range where)
{
	split_at(space, where.start);
	split_at(space, where.end);
	for (struct range *range; (range = first_in(space, where.start, where.end));) {
		where.start = range->end;
		if (range->number > where.number)
			continue;
		give(space, range, 0);
		g_tree_remove(space->ranges, range);
	}
}

static void map(struct opd_address_space *space, struct range where, uint32_t site)
{
	unmap(space, where);
	if (where.start < where.end)
		give(space, insert(space, where), site);
}

/* Gives what is reserved in @where to @site or, if that is 0, makes all of it reserved. */
static void protect(struct opd_address_space *space, struct range where, uint32_t site)
{
	split_at(space, where.start);
	split_at(space, where.end);
	for (struct range *range; (range = first_in(space, where.start, where.end));) {
		where.start = range->end;
		if (!site != !range->site)
			give(space, range, site);
	}
}

static void begin_move(struct opd_address_space *space, struct range from, void *tid)
{
	const struct range *first = first_in(space, from.start, from.start + 1);

	from.site = first ? first->site : 0;
	if (first)
		g_hash_table_insert(space->moves, tid, g_memdup2(&from, sizeof(from)));
	else
		g_hash_table_remove(space->moves, tid);
}

static void end_move(struct opd_address_space *space, struct range to, uint32_t site, void *tid)
{
	const struct range *from = g_hash_table_lookup(space->moves, tid);

	if (!from) {
		unmap(space, to);
		return;
	}
	unmap(space, *from);
	map(space, to, from->site ? site : 0);
	g_hash_table_remove(space->moves, tid);
}

void opd_address_space_apply(struct opd_address_space *space, const struct opd_record *record,
			     uint32_t site, opd_space_listener *listener, void *data)
{
	uint64_t limit = UINT64_C(1) << OPR_TAG_ADDRESS_BITS, start = record->block.serial % limit;
	struct range where = { .start = start,
			       .end = start + MIN(record->block.size, limit),
			       .number = ++space->last_number };

	space->listener = listener;
	space->data = data;
	switch (record->block.serial >> OPR_TAG_ADDRESS_BITS) {
	case OPR_MAP:
	case OPR_RESERVE:
		map(space, where, site);
		break;
	case OPR_COMMIT:
	case OPR_DECOMMIT:
		protect(space, where, site);
		break;
	case OPR_MOVE_FROM:
		begin_move(space, where, GUINT_TO_POINTER(record->tid));
		break;
	case OPR_MOVE_TO:
		end_move(space, where, site, GUINT_TO_POINTER(record->tid));
		break;
	default:
		unmap(space, where);
	}
}
