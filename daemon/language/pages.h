/*
 * Whole pages of another process, kept for the time of one read of many small structures. The next
 * such read mostly needs the same pages, so it can get them in one call.
 */
#pragma once

#include "daemon/language/remote.h"

#define OPD_PAGE_BYTES 4096
#define OPD_MOST_PAGES 16

struct opd_page_list {
	size_t count;
	uint64_t addresses[OPD_MOST_PAGES];
};

struct opd_pages {
	struct opd_remote *memory;
	size_t taken; /* How many pages have been read. The newest replace the oldest. */
	struct opd_remote_part parts[OPD_MOST_PAGES];
	bool is_used[OPD_MOST_PAGES];
	uint8_t bytes[OPD_MOST_PAGES][OPD_PAGE_BYTES];
};

/* Starts @pages with those that are @expected. The @count @others are read with them, first. */
void opd_pages_begin(struct opd_pages *pages, struct opd_remote *memory,
		     const struct opd_page_list *expected, struct opd_remote_part *others,
		     size_t count);

/* Does what opd_remote_read_some() does. */
size_t opd_pages_read(struct opd_pages *pages, uint64_t address, void *buffer, size_t size);

/* Returns the pages that opd_pages_read() has used, as far as they are still kept. */
struct opd_page_list opd_pages_used(const struct opd_pages *pages);
