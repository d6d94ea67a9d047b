/* The entries of a perf map, kept on disk and found by address. */
#pragma once

#include "daemon/tasks/spool.h"
#include "libop/pairs.h"

struct opd_map_index {
	struct opd_spool spool;
	struct op_pairs regions; /* (number, level) */
	GArray *newest;		 /* The id of the last entry of each region. */
	unsigned levels;	 /* A bit for each level that has entries. */
	uint64_t count, name_bytes;
};

struct opd_map_entry {
	uint64_t id; /* A later entry has a higher one. 0 stands for no entry. */
	uint64_t start;
	uint32_t size, name_length;
	uint64_t previous; /* The id of the entry before it in its region, or 0. */
};

/* @directory is as for a spool. */
struct opd_map_index opd_map_index_new(int directory);
void opd_map_index_clear(struct opd_map_index *index);

/* Adds an entry with the @length bytes of @name. Past a limit, it only hides what it covers. */
void opd_map_index_add(struct opd_map_index *index, uint64_t start, uint32_t size, const char *name,
		       size_t length);

/*
 * Returns the last entry that covers @address. Sets *@start and *@end to a range around @address in
 * which the answer is the same, also if it is that there is no entry.
 */
struct opd_map_entry opd_map_index_find(const struct opd_map_index *index, uint64_t address,
					uint64_t *start, uint64_t *end);

/* Returns a copy of the name of @entry, or NULL if it has none. */
char *opd_map_index_name(const struct opd_map_index *index, const struct opd_map_entry *entry);
