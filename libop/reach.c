/*
 * To read a file, a user needs its read permission and must pass every directory above it. Nothing
 * here knows the users. A file or directory is "open" if its mode admits both its group and all
 * others and it has no access control list, and otherwise it may keep somebody out.
 *
 * A closed directory does not count if the destination is inside it too:
 *
 *     file                 destination           with /home/ann closed
 *     /home/ann/app/run    /home/ann/profiles    as reachable: the same users are kept out of both
 *     /home/ann/app/run    /tmp/profiles         not as reachable
 *
 * A file that has no path in our own mount namespace is taken to be closed.
 */

#include "libop/reach.h"

#include <fcntl.h>
#include <sys/xattr.h>

#include "libop/files.h"
#include "libop/pairs.h"

#define DELETED " (deleted)"

uint64_t op_mount_of(int directory, const char *path)
{
	struct statx status;

	if (statx(directory, path, AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_MNT_ID, &status))
		return 0;
	return status.stx_mask & STATX_MNT_ID ? status.stx_mnt_id + 1 : 0;
}

static bool is_open_to_all(const char *path, const struct stat *status, mode_t needed)
{
	return (status->st_mode & needed) == needed &&
	       getxattr(path, "system.posix_acl_access", NULL, 0) <= 0;
}

/* Adds the device and inode of @directory, and of each directory above it. */
static void list_ancestors(int directory, struct op_pairs *ancestors)
{
	g_autoptr(GString) path = g_string_new(".");
	struct stat status;

	while (!fstatat(directory, path->str, &status, 0) &&
	       !op_pairs_find(ancestors, status.st_dev, status.st_ino)) {
		op_pairs_intern(ancestors, status.st_dev, status.st_ino);
		g_string_append(path, "/..");
	}
}

/* Whether the open file @fd is, or was until its removal, at @path. */
static bool lies_at(int fd, const struct stat *file, const char *path)
{
	g_autofree char *folder = g_path_get_dirname(path);
	struct stat named;

	if (!file->st_nlink && g_str_has_suffix(path, DELETED))
		return op_mount_of(fd, "") && op_mount_of(fd, "") == op_mount_of(AT_FDCWD, folder);
	return !stat(path, &named) && named.st_dev == file->st_dev && named.st_ino == file->st_ino;
}

static bool is_as_reachable(int fd, int directory)
{
	g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", fd);
	g_autofree char *path = g_file_read_link(link, NULL);
	OP_SCOPED(op_pairs_clear) struct op_pairs shared = { 0 };
	struct stat status;

	if (!path || fstat(fd, &status) || !is_open_to_all(link, &status, S_IRGRP | S_IROTH) ||
	    !lies_at(fd, &status, path))
		return false;
	list_ancestors(directory, &shared);
	for (char *slash; (slash = strrchr(path, '/')) && slash != path;) {
		*slash = '\0';
		if (stat(path, &status))
			return false;
		if (op_pairs_find(&shared, status.st_dev, status.st_ino))
			break;
		if (!is_open_to_all(path, &status, S_IXGRP | S_IXOTH))
			return false;
	}
	return true;
}

int op_reach_errand(const struct op_parcel *request, struct op_parcel *answer)
{
	answer->size = 0;
	return request->fd_count == 2 && is_as_reachable(request->fds[0], request->fds[1]);
}

bool op_is_as_reachable(int fd, int directory)
{
	struct op_parcel request = { .fds = { fd, directory }, .fd_count = 2 };

	return op_run_errand(op_reach_errand, &request, NULL) > 0;
}
