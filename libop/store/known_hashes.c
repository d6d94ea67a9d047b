/*
 * The file is a table with a fixed number of slots. A stamp picks its slot and replaces what was
 * there, so the file needs no lock and no pruning. A slot has a checksum, and a torn one is empty.
 */

#include "libop/store/known_hashes.h"

#include <fcntl.h>
#include <xxhash.h>

#include "libop/files.h"
#include "libop/privilege/writing.h"

#define SLOTS 509

struct slot {
	uint64_t checksum; /* Of @hashes, with the stamp as its seed. */
	struct op_hashes hashes;
};

/* Root may record where another user can plant files, so only one of our own is used. */
static int open_table(const struct op_store *store, int flags)
{
	OP_AUTO_FD fd = op_create_at(store->directory, OP_HASHES_FILE, flags, 0600);
	struct stat status;
	bool is_ours = fd >= 0 && !fstat(fd, &status) && status.st_uid == geteuid();

	return is_ours ? g_steal_fd(&fd) : -1;
}

static off_t place_of(uint64_t stamp)
{
	return (off_t)(stamp % SLOTS * sizeof(struct slot));
}

static uint64_t checksum_of(const struct op_hashes *hashes, uint64_t stamp)
{
	return XXH3_64bits_withSeed(hashes, sizeof(*hashes), stamp);
}

bool op_recall_hashes(const struct op_store *store, uint64_t stamp, struct op_hashes *hashes)
{
	OP_AUTO_FD fd = open_table(store, O_RDONLY);
	struct slot slot;

	if (fd < 0 || pread(fd, &slot, sizeof(slot), place_of(stamp)) != sizeof(slot) ||
	    slot.checksum != checksum_of(&slot.hashes, stamp))
		return false;
	*hashes = slot.hashes;
	return true;
}

void op_remember_hashes(const struct op_store *store, uint64_t stamp,
			const struct op_hashes *hashes)
{
	OP_AUTO_FD fd = open_table(store, O_WRONLY | O_CREAT);
	struct slot slot;

	memset(&slot, 0, sizeof(slot));
	slot.checksum = checksum_of(hashes, stamp);
	slot.hashes = *hashes;
	if (fd >= 0 && lseek(fd, place_of(stamp), SEEK_SET) >= 0)
		op_write_all(fd, &slot, sizeof(slot));
}
