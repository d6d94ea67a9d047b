#include "libop/pairs.h"

#define FIRST_SLOT_COUNT 64

static uint32_t *find_slot(const struct op_pairs *pairs, uint64_t first, uint64_t second)
{
	uint64_t hash = first * UINT64_C(0x9e3779b97f4a7c15) + second;

	hash = (hash ^ hash >> 31) * UINT64_C(0xd6e8feb86659fd93);
	for (size_t at = hash >> 32;; at++) {
		uint32_t *slot = &pairs->slots[at & (pairs->slot_count - 1)];

		if (!*slot ||
		    (pairs->items[*slot].first == first && pairs->items[*slot].second == second))
			return slot;
	}
}

static void grow(struct op_pairs *pairs)
{
	pairs->slot_count = MAX(2 * pairs->slot_count, FIRST_SLOT_COUNT);
	pairs->items = g_renew(struct op_pair, pairs->items, pairs->slot_count / 2 + 1);
	pairs->items[0] = (struct op_pair){ 0 };
	g_free(pairs->slots);
	pairs->slots = g_new0(uint32_t, pairs->slot_count);
	for (uint32_t id = 1; id <= pairs->count; id++)
		*find_slot(pairs, pairs->items[id].first, pairs->items[id].second) = id;
}

uint32_t op_pairs_intern(struct op_pairs *pairs, uint64_t first, uint64_t second)
{
	if (pairs->count >= pairs->slot_count / 2)
		grow(pairs);

	uint32_t *slot = find_slot(pairs, first, second);

	if (!*slot) {
		*slot = ++pairs->count;
		pairs->items[*slot] = (struct op_pair){ first, second };
	}
	return *slot;
}

uint32_t op_pairs_find(const struct op_pairs *pairs, uint64_t first, uint64_t second)
{
	return pairs->count ? *find_slot(pairs, first, second) : 0;
}

void op_pairs_clear(struct op_pairs *pairs)
{
	g_free(pairs->items);
	g_free(pairs->slots);
	*pairs = (struct op_pairs){ 0 };
}
