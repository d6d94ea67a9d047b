#include "daemon/tasks/spool.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/statvfs.h>

#include "daemon/tasks/descriptors.h"
#include "libop/files.h"
#include "libop/privilege/writing.h"

#define LARGEST_IN_MEMORY (32 << 10)
/* A spool takes at most one part in this many of the free space. */
#define LARGEST_SHARE_OF_DISK 16

struct opd_spool opd_spool_new(int directory)
{
	return (struct opd_spool){ .directory = directory, .fd = -1, .rest = g_string_new(NULL) };
}

void opd_spool_clear(struct opd_spool *spool)
{
	op_close(&spool->fd);
	g_string_free(g_steal_pointer(&spool->rest), TRUE);
}

static bool write_rest(struct opd_spool *spool)
{
	struct statvfs disk;

	if (spool->directory < 0 || fstatvfs(spool->directory, &disk) ||
	    opd_spool_size(spool) > disk.f_bavail * disk.f_frsize / LARGEST_SHARE_OF_DISK)
		return false;
	if (spool->fd < 0) {
		spool->fd = op_create_at(spool->directory, ".", O_TMPFILE | O_RDWR, 0600);
		if (spool->fd >= 0 && !opd_leaves_spare_descriptors(spool->fd))
			op_close(&spool->fd);
	}
	if (spool->fd < 0 || !op_write_all(spool->fd, spool->rest->str, spool->rest->len))
		return false;
	spool->written += spool->rest->len;
	g_string_truncate(spool->rest, 0);
	return true;
}

void opd_spool_append(struct opd_spool *spool, const void *bytes, size_t size)
{
	g_string_append_len(spool->rest, bytes, (gssize)size);
	if (spool->rest->len > LARGEST_IN_MEMORY && !write_rest(spool))
		spool->directory = -1;
}

bool opd_spool_read(const struct opd_spool *spool, uint64_t offset, void *bytes, size_t size)
{
	size_t in_file = MIN(size, op_sub_saturating(spool->written, offset));

	if (size > in_file)
		memcpy((char *)bytes + in_file,
		       spool->rest->str + (offset + in_file - spool->written), size - in_file);
	return !in_file || pread(spool->fd, bytes, in_file, (off_t)offset) == (ssize_t)in_file;
}

bool opd_spool_end(struct opd_spool *spool, struct opd_spooled *result)
{
	size_t size = opd_spool_size(spool);
	void *bytes = spool->written && write_rest(spool)
			      ? mmap(NULL, size, PROT_READ, MAP_SHARED, spool->fd, 0)
			      : MAP_FAILED;

	*result = (struct opd_spooled){ .bytes = bytes == MAP_FAILED ? g_malloc(size) : bytes,
					.size = size,
					.is_mapped = bytes != MAP_FAILED };
	return result->is_mapped || opd_spool_read(spool, 0, result->bytes, size);
}

void opd_spooled_clear(struct opd_spooled *spooled)
{
	if (spooled->is_mapped)
		munmap(spooled->bytes, spooled->size);
	else
		g_free(spooled->bytes);
}

void opd_spooled_rest(const struct opd_spooled *spooled)
{
	if (spooled->is_mapped)
		madvise(spooled->bytes, spooled->size, MADV_DONTNEED);
}
