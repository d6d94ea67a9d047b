/* SPDX-License-Identifier: MIT */
/*
 * A key is salted by its thread, so one table without a lock serves them all. It has sets of one
 * cache line, and is the larger the more often allocations are sampled.
 */

#include "daemon/runtime/sent.h"

#include <sys/mman.h>

#define WAYS 8
#define FEWEST_SETS 512
#define MOST_SETS 65536
#define PERIOD_OF_FEWEST 65536

static uint64_t *table;
static size_t set_count;

static void make_table(void)
{
	size_t count = FEWEST_SETS;
	uint64_t *none = NULL;

	for (uint64_t period = opr_terms.heap_period;
	     period < PERIOD_OF_FEWEST && count < MOST_SETS; period *= 4)
		count *= 2;

	uint64_t *made = opr_map(count * WAYS * sizeof(*made));

	OPR_STORE(set_count, count);
	if (made && !__atomic_compare_exchange_n(&table, &none, made, false, __ATOMIC_ACQ_REL,
						 __ATOMIC_ACQUIRE))
		munmap(made, count * WAYS * sizeof(*made));
}

/* Returns the set of @key, or NULL if there is no table. */
static uint64_t *set_of(uint64_t key)
{
	uint64_t *sets = OPR_LOAD(table);

	return sets ? sets + (key >> 8 & (OPR_LOAD(set_count) - 1)) * WAYS : NULL;
}

bool opr_was_sent(uint64_t key)
{
	const uint64_t *set = set_of(key);
	bool is_there = false;

	for (unsigned way = 0; set && way < WAYS; way++)
		is_there |= __atomic_load_n(&set[way], __ATOMIC_RELAXED) == key;
	return is_there && key;
}

void opr_note_sent(uint64_t key)
{
	if (!OPR_LOAD(table))
		make_table();

	uint64_t *set = set_of(key);
	unsigned way = 0;

	if (!set)
		return;
	while (way < WAYS && OPR_LOAD(set[way]))
		way++;
	OPR_STORE(set[way < WAYS ? way : (key >> 61) % WAYS], key);
}
