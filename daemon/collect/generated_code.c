/*
 * A sample is walked some time after it was taken, when its process may have changed its code or
 * ended. So only code that is mapped without write access is copied. To change that, a program has
 * to change the protection, and the kernel then announces a new mapping. CPython's trampolines are
 * such code. V8 and HotSpot keep theirs writable, and changing_code.c reads that.
 *
 * A copy is made when its mapping is announced, or else when a walk first passes through it. It is
 * read from /proc/TID/mem, which fails where process_vm_readv() would wait for a userfaultfd
 * handler. The bytes stay in memory, and are never stored.
 *
 * Some programs change their protections all the time. So the bytes that are copied each second are
 * limited, and the oldest copies make room for new ones.
 */

#include "daemon/collect/generated_code.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "libop/files.h"
#include "libop/privilege/access.h"

#define LARGEST_MAPPING (1 << 20)
#define MOST_KEPT (8 << 20)
#define BYTES_PER_SECOND (4 << 20)
/* What an attempt counts as, besides the bytes that it gets. */
#define BYTES_PER_COPY 4096

struct copy {
	uint64_t image, start, since; /* These tell its mapping from all others. */
	struct opd_code code;
	size_t size; /* It is 0 if the mapping could not be read. */
	uint8_t *bytes;
};

struct opd_generated_code {
	GHashTable *copies;
	GQueue by_age;
	uint64_t kept;	   /* The bytes of all copies. */
	uint64_t credit;   /* The bytes that may be copied now. */
	uint64_t credited; /* The time up to which @credit has been given. */
};

static guint hash_copy(const void *data)
{
	const struct copy *copy = data;

	return (guint)(copy->image * 65599 + (copy->start >> 12) + copy->since);
}

static gboolean is_same_copy(const void *first, const void *second)
{
	const struct copy *a = first, *b = second;

	return a->image == b->image && a->start == b->start && a->since == b->since;
}

static void free_copy(void *data)
{
	struct copy *copy = data;

	g_free(copy->bytes);
	g_free(copy);
}

struct opd_generated_code *opd_generated_code_new(void)
{
	struct opd_generated_code *generated = g_new0(struct opd_generated_code, 1);

	generated->copies = g_hash_table_new_full(hash_copy, is_same_copy, free_copy, NULL);
	return generated;
}

void opd_generated_code_free(struct opd_generated_code *generated)
{
	g_queue_clear(&generated->by_age);
	g_hash_table_unref(generated->copies);
	g_free(generated);
}

void opd_generated_code_advance(struct opd_generated_code *generated, uint64_t time)
{
	if (time >= generated->credited + OP_SECOND) {
		generated->credited = time;
		generated->credit = BYTES_PER_SECOND;
	}
	while (generated->kept > MOST_KEPT) {
		struct copy *oldest = g_queue_pop_head(&generated->by_age);

		generated->kept -= oldest->size + BYTES_PER_COPY;
		g_hash_table_remove(generated->copies, oldest);
	}
}

static size_t read_copy(void *data, uint64_t address, uint8_t *bytes, size_t size)
{
	const struct copy *copy = data;
	uint64_t offset = address - copy->start;

	if (offset >= copy->size)
		return 0;
	size = MIN(size, copy->size - offset);
	memcpy(bytes, copy->bytes + offset, size);
	return size;
}

static void fill(struct copy *copy, uint32_t tid, size_t size)
{
	g_autofree char *path = g_strdup_printf("/proc/%u/mem", tid);
	g_autofree uint8_t *bytes = g_malloc(size);
	OP_AUTO_FD fd = op_open(AT_FDCWD, path, 0);

	if (fd >= 0 && pread(fd, bytes, size, (off_t)copy->start) == (ssize_t)size) {
		copy->bytes = g_steal_pointer(&bytes);
		copy->size = size;
	}
}

const struct opd_code *opd_generated_code_find(struct opd_generated_code *generated, uint32_t tid,
					       const struct opd_mapping *mapping,
					       const struct opd_arch *arch)
{
	struct copy key = {
		.image = mapping->image->serial,
		.start = mapping->start,
		.since = mapping->since,
	};
	uint64_t size = mapping->end - mapping->start;

	if (!mapping->is_fixed || size > LARGEST_MAPPING)
		return NULL;

	struct copy *copy = g_hash_table_lookup(generated->copies, &key);

	if (!copy && !mapping->until && size + BYTES_PER_COPY <= generated->credit) {
		copy = g_memdup2(&key, sizeof(key));
		copy->code = (struct opd_code){
			.id = opd_new_code_id(),
			.read = read_copy,
			.data = copy,
		};
		fill(copy, tid, size);
		generated->credit -= copy->size + BYTES_PER_COPY;
		generated->kept += copy->size + BYTES_PER_COPY;
		g_hash_table_add(generated->copies, copy);
		g_queue_push_tail(&generated->by_age, copy);
	}
	if (!copy || !copy->size)
		return NULL;
	copy->code.arch = arch;
	return &copy->code;
}
