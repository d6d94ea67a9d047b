/*
 * The owner of a file says too little, since whoever unpacks someone else's session owns it. So a
 * recorder stamps each header with a number made from the inode and the birth time of the session
 * directory. Renaming keeps both. Copying and unpacking make a new directory, whose time of birth
 * the sender cannot know to the nanosecond.
 *
 * Files of version 0.1.0 have no stamp. Such a file is ours if it names this host and was born as
 * its recording began.
 */

#include "libop/store/origin.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "libop/files.h"
#include "libop/privilege/access.h"

/* A recorder creates its first file within this time. */
#define FIRST_FILE_NS (3 * OP_SECOND)
/* The clock of file times is coarse, and may lag by this much. */
#define CLOCK_LAG_NS (20 * OP_MILLISECOND)

/* Returns 0 if the file system does not keep the time. */
static uint64_t birth_of(const struct statx *status)
{
	return status->stx_mask & STATX_BTIME
		       ? (uint64_t)status->stx_btime.tv_sec * OP_SECOND + status->stx_btime.tv_nsec
		       : 0;
}

static bool read_status(int parent, const char *path, struct statx *status)
{
	OP_AUTO_FD fd = op_open(parent, path, O_PATH);

	return fd >= 0 &&
	       !statx(fd, "", AT_EMPTY_PATH, STATX_INO | STATX_UID | STATX_BTIME, status);
}

uint64_t op_directory_stamp(int parent, const char *path)
{
	struct statx status;

	if (!read_status(parent, path, &status))
		return 0;
	return MAX(status.stx_ino + birth_of(&status), OP_ARCHIVE_STAMP + 1);
}

bool op_is_own_recording(const char *path, const struct op_header *header, uint64_t stamp)
{
	struct statx status;

	if (!read_status(AT_FDCWD, path, &status) ||
	    (status.stx_uid && status.stx_uid != geteuid()))
		return false;
	if (header->directory_stamp)
		return header->directory_stamp == stamp;
	return !g_strcmp0(header->host, g_get_host_name()) && birth_of(&status) &&
	       birth_of(&status) + CLOCK_LAG_NS - header->start_time < FIRST_FILE_NS;
}

struct op_file_range op_source_range(const char *path, const struct op_header *header)
{
	struct op_file_range range = { .first = header->first_source, .last = header->last_source };

	/* An archive numbers its files anew, and those of version 0.1.0 have no stamp to say so. */
	if (header->directory_stamp > OP_ARCHIVE_STAMP)
		range = op_file_range(path);
	return range.first && range.first <= range.last ? range : (struct op_file_range){ 0 };
}
