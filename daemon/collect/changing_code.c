/*
 * V8, HotSpot and most other JIT compilers keep their code writable, and change it without a
 * record. So it is read a page at a time, as walks need it, and a page is read again for each
 * sample that is newer than its copy. Samples come in batches, which makes that once a batch.
 *
 * A copy thus shows the code shortly after the sample. Runtimes free code only once no thread is in
 * it, so little is replaced in between, and the walker checks what it derives against the stack.
 * When a page turns out to have changed, its mapping gets a new id, and no earlier rule is used.
 *
 * The last copy of a page serves on where no newer one can be had: when the process has ended, or
 * the reads of this second are used up. Absent pages are never read, and the bytes are never
 * stored.
 */

#include "daemon/collect/changing_code.h"

#define PAGE 4096
#define READS_PER_SECOND 4096
#define MOST_KEPT 2048 /* pages and mappings */
#define MOST_OPEN 8    /* processes */

struct page {
	uint64_t read_at;
	bool is_read;
	uint8_t bytes[PAGE];
};

/* One mapping of one process. */
struct area {
	uint64_t pid, image, start, end;
	struct opd_code code;
	GHashTable *pages; /* By their addresses. */
	struct opd_changing_code *owner;
};

struct opd_changing_code {
	GHashTable *areas;
	GHashTable *memories; /* The open struct opd_process_memory of this second's areas. */
	size_t kept;
	uint64_t second;
	unsigned reads; /* Those since @second began. */
	const struct opd_thread *thread;
	uint64_t time;
};

static guint hash_area(const void *data)
{
	const struct area *area = data;

	return (guint)(area->image * 65599 + area->start / PAGE + area->pid);
}

static gboolean is_same_area(const void *first, const void *second)
{
	const struct area *a = first, *b = second;

	return a->pid == b->pid && a->image == b->image && a->start == b->start && a->end == b->end;
}

static void free_area(void *data)
{
	struct area *area = data;

	g_hash_table_unref(area->pages);
	g_free(area);
}

static void free_memory(void *memory)
{
	opd_close_memory(memory);
	g_free(memory);
}

struct opd_changing_code *opd_changing_code_new(void)
{
	struct opd_changing_code *changing = g_new0(struct opd_changing_code, 1);

	changing->areas = g_hash_table_new_full(hash_area, is_same_area, free_area, NULL);
	changing->memories = g_hash_table_new_full(NULL, NULL, NULL, free_memory);
	return changing;
}

void opd_changing_code_free(struct opd_changing_code *changing)
{
	g_hash_table_unref(changing->memories);
	g_hash_table_unref(changing->areas);
	g_free(changing);
}

void opd_changing_code_advance(struct opd_changing_code *changing, const struct opd_thread *thread,
			       uint64_t time)
{
	changing->thread = thread;
	changing->time = time;
	if (time >= changing->second + OP_SECOND) {
		changing->second = time;
		changing->reads = 0;
		g_hash_table_remove_all(changing->memories);
	}
	if (changing->kept > MOST_KEPT) {
		g_hash_table_remove_all(changing->areas);
		changing->kept = 0;
	}
}

/*
 * A parser needs its broker to open a process's memory, so that stays open for a while. It is kept
 * by the pid and the image of @area, since an exec gives the process new memory and a new image.
 */
static const struct opd_process_memory *find_memory(const struct area *area)
{
	const struct opd_thread *thread = area->owner->thread;
	GHashTable *memories = area->owner->memories;
	void *key = GSIZE_TO_POINTER(area->image << 32 | area->pid);
	struct opd_process_memory *memory = g_hash_table_lookup(memories, key);

	if (memory)
		return memory;
	if (g_hash_table_size(memories) == MOST_OPEN)
		g_hash_table_remove_all(memories);
	memory = g_new(struct opd_process_memory, 1);
	*memory = opd_open_memory(thread->tid);
	/* A thread that has ended shows no memory, but its process may live on. */
	if (memory->bytes < 0) {
		opd_close_memory(memory);
		*memory = opd_open_memory(thread->process->pid);
	}
	g_hash_table_insert(memories, key, memory);
	return memory;
}

static bool read_page(const struct area *area, uint64_t address, uint8_t *bytes)
{
	const struct opd_process_memory *memory = find_memory(area);
	uint64_t entry;

	return opd_read_pagemap(memory, address, &entry, 1) && entry & OPD_PAGE_EXISTS &&
	       pread(memory->bytes, bytes, PAGE, (off_t)address) == PAGE;
}

/* Returns the bytes of the page that begins at @address, or NULL. */
static const uint8_t *find_page(struct area *area, uint64_t address)
{
	struct opd_changing_code *changing = area->owner;
	struct page *page = g_hash_table_lookup(area->pages, GSIZE_TO_POINTER(address));
	uint8_t bytes[PAGE];

	if ((page && page->read_at >= changing->time) || changing->reads == READS_PER_SECOND)
		return page && page->is_read ? page->bytes : NULL;

	bool is_new = !page;

	if (is_new) {
		page = g_new0(struct page, 1);
		g_hash_table_insert(area->pages, GSIZE_TO_POINTER(address), page);
		changing->kept++;
	}
	changing->reads++;
	page->read_at = op_now();
	if (read_page(area, address, bytes)) {
		if (!is_new && memcmp(bytes, page->bytes, PAGE) != 0)
			area->code.id = opd_new_code_id();
		memcpy(page->bytes, bytes, PAGE);
		page->is_read = true;
	}
	return page->is_read ? page->bytes : NULL;
}

static size_t read_code(void *data, uint64_t address, uint8_t *bytes, size_t size)
{
	struct area *area = data;
	size_t done = 0;

	while (done < size && address >= area->start && address < area->end) {
		size_t skipped = address % PAGE, part = MIN(size - done, PAGE - skipped);
		const uint8_t *page = find_page(area, address - skipped);

		if (!page)
			break;
		memcpy(bytes + done, page + skipped, part);
		done += part;
		address += part;
	}
	return done;
}

const struct opd_code *opd_changing_code_find(struct opd_changing_code *changing,
					      const struct opd_mapping *mapping, uint64_t address,
					      const struct opd_arch *arch)
{
	struct area key = {
		.pid = changing->thread->process->pid,
		.image = mapping->image->serial,
		.start = mapping->start,
		.end = mapping->end,
	};
	struct area *area = g_hash_table_lookup(changing->areas, &key);

	if (!area) {
		area = g_memdup2(&key, sizeof(key));
		area->code = (struct opd_code){
			.id = opd_new_code_id(),
			.read = read_code,
			.data = area,
		};
		area->pages = g_hash_table_new_full(NULL, NULL, NULL, g_free);
		area->owner = changing;
		g_hash_table_add(changing->areas, area);
		changing->kept++;
	}
	area->code.arch = arch;
	return find_page(area, address / PAGE * PAGE) ? &area->code : NULL;
}
