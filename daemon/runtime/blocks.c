/* SPDX-License-Identifier: MIT */
/*
 * Every free() must learn whether its block was sampled, and nearly all were not. A counting filter
 * answers that with one load and no lock: each 512 bytes of addresses map to one of 65,536
 * counters, and a counter of 0 means that no sampled block starts there. Only otherwise is the
 * table asked.
 *
 * The table is split into shards, each a hash table with linear probing under its own spin lock.
 * Its memory comes from mmap(), since this code runs inside malloc().
 */

#include "daemon/runtime/blocks.h"

#include <errno.h>
#include <sys/mman.h>

#define FIRST_CAPACITY 256
#define MOST_SPINS 100
#define NAP_NS 100000

struct opr_block {
	const void *address;
	uint64_t serial;
};

struct opr_blocks opr_blocks;

static size_t hash(const void *address)
{
	return (size_t)((uintptr_t)address * UINT64_C(0x9e3779b97f4a7c15) >> 24);
}

/* All addresses of one filter counter have the same shard, whose lock also guards that counter. */
static struct opr_shard *lock_shard(const void *address)
{
	struct opr_shard *shard =
		&opr_blocks.shards[(size_t)(opr_filter_count(address) - opr_blocks.filter) %
				   OPR_SHARDS];

	for (unsigned tries = 0; __atomic_exchange_n(&shard->lock, 1, __ATOMIC_ACQUIRE); tries++) {
		int number = errno;

		/* Its holder must have been preempted. */
		if (tries > MOST_SPINS)
			opr_sleep_on(&shard->lock, 1, NAP_NS);
		errno = number;
	}
	return shard;
}

/* A counter that has reached its limit stays there, which costs time but never hides a block. */
static void update_filter(const void *address, int change)
{
	uint8_t *count = opr_filter_count(address);

	if (*count != UINT8_MAX)
		__atomic_store_n(count, (uint8_t)(*count + change), __ATOMIC_RELAXED);
}

/* Returns the entry of @address, or else the empty one where it belongs. */
static struct opr_block *find(const struct opr_shard *shard, const void *address)
{
	for (size_t i = hash(address);; i++) {
		struct opr_block *block = &shard->blocks[i & (shard->capacity - 1)];

		if (!block->address || block->address == address)
			return block;
	}
}

static bool make_room(struct opr_shard *shard)
{
	if (2 * shard->count < shard->capacity)
		return true;

	struct opr_shard grown = { .capacity =
					   shard->capacity ? 2 * shard->capacity : FIRST_CAPACITY };

	grown.blocks = opr_map(grown.capacity * sizeof(*grown.blocks));
	if (!grown.blocks)
		return false;
	for (size_t i = 0; i < shard->capacity; i++) {
		if (shard->blocks[i].address)
			*find(&grown, shard->blocks[i].address) = shard->blocks[i];
	}
	if (shard->blocks)
		munmap(shard->blocks, shard->capacity * sizeof(*shard->blocks));
	shard->blocks = grown.blocks;
	shard->capacity = grown.capacity;
	return true;
}

bool opr_add_block(const void *address, uint64_t serial)
{
	struct opr_shard *shard = lock_shard(address);
	struct opr_block *block = make_room(shard) ? find(shard, address) : NULL;

	if (block && !block->address) {
		shard->count++;
		update_filter(address, 1);
	}
	if (block)
		*block = (struct opr_block){ address, serial };
	OPR_STORE(shard->lock, 0);
	return block;
}

/* Empties the entry @gap, and moves back the entries that had to probe past it. */
static void vacate(struct opr_shard *shard, size_t gap)
{
	size_t mask = shard->capacity - 1;

	for (size_t i = (gap + 1) & mask; shard->blocks[i].address; i = (i + 1) & mask) {
		if (((i - hash(shard->blocks[i].address)) & mask) >= ((i - gap) & mask)) {
			shard->blocks[gap] = shard->blocks[i];
			gap = i;
		}
	}
	shard->blocks[gap] = (struct opr_block){ 0 };
	shard->count--;
}

uint64_t opr_remove_block(const void *address)
{
	struct opr_shard *shard = lock_shard(address);
	struct opr_block *block = shard->count ? find(shard, address) : NULL;
	uint64_t serial = block ? block->serial : 0;

	if (serial) {
		vacate(shard, (size_t)(block - shard->blocks));
		update_filter(address, -1);
	}
	OPR_STORE(shard->lock, 0);
	return serial;
}
