#include "daemon/language/pages.h"

#include <string.h>

/* Returns the index of a new page, which has yet to be read. */
static size_t add(struct opd_pages *pages, uint64_t address)
{
	size_t i = pages->taken++ % OPD_MOST_PAGES;

	pages->parts[i] = (struct opd_remote_part){ .address = address,
						    .buffer = pages->bytes[i],
						    .size = OPD_PAGE_BYTES };
	pages->is_used[i] = false;
	return i;
}

void opd_pages_begin(struct opd_pages *pages, struct opd_remote *memory,
		     const struct opd_page_list *expected, struct opd_remote_part *others,
		     size_t count)
{
	struct opd_remote_part all[OPD_REMOTE_MOST_PARTS];

	g_assert(count <= OPD_REMOTE_MOST_PARTS - OPD_MOST_PAGES);
	pages->memory = memory;
	pages->taken = 0;
	memcpy(all, others, count * sizeof(*all));
	for (size_t i = 0; i < expected->count; i++)
		all[count + i] = pages->parts[add(pages, expected->addresses[i])];
	opd_remote_gather(memory, all, count + expected->count);
	memcpy(others, all, count * sizeof(*all));
	memcpy(pages->parts, all + count, expected->count * sizeof(*all));
}

/* Returns the bytes of the page at @address, or NULL if it cannot be read. */
static const uint8_t *find(struct opd_pages *pages, uint64_t address)
{
	size_t count = MIN(pages->taken, OPD_MOST_PAGES), i = 0;

	while (i < count && pages->parts[i].address != address)
		i++;
	if (i == count) {
		i = add(pages, address);
		opd_remote_gather(pages->memory, &pages->parts[i], 1);
	}
	pages->is_used[i] = pages->parts[i].got == OPD_PAGE_BYTES;
	return pages->is_used[i] ? pages->bytes[i] : NULL;
}

size_t opd_pages_read(struct opd_pages *pages, uint64_t address, void *buffer, size_t size)
{
	size_t done = 0;

	while (done < size) {
		size_t skipped = (address + done) % OPD_PAGE_BYTES;
		size_t part = MIN(size - done, OPD_PAGE_BYTES - skipped);
		const uint8_t *page = find(pages, address + done - skipped);

		if (!page)
			break;
		memcpy((uint8_t *)buffer + done, page + skipped, part);
		done += part;
	}
	memset((uint8_t *)buffer + done, 0, size - done);
	return done;
}

struct opd_page_list opd_pages_used(const struct opd_pages *pages)
{
	struct opd_page_list list = { 0 };

	for (size_t i = 0; i < MIN(pages->taken, OPD_MOST_PAGES); i++) {
		if (pages->is_used[i])
			list.addresses[list.count++] = pages->parts[i].address;
	}
	return list;
}
