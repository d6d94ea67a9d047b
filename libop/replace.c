/*
 * The new contents go to a draft without a name, which the kernel discards however the process
 * ends. The draft lies in the file's folder, or in memory if that cannot hold such a file. The
 * commit gives it the old file's owner and permissions, names it, and renames it over the old file.
 * Signals wait meanwhile, so only SIGKILL between those two calls can leave a name behind.
 *
 * Some files can be written but not replaced: the folder is closed to us, the file is a mount
 * point, or we cannot give a new file to its owner. The finished draft is then copied into the
 * file, after the space for it has been reserved.
 */

#include "libop/replace.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <sys/xattr.h>

#include "libop/files.h"

#define MOST_LINKS 40
#define ACCESS_LIST "system.posix_acl_access"

static struct op_replacement *new_replacement(const char *path, mode_t denied)
{
	struct op_replacement *replacement = g_new(struct op_replacement, 1);

	*replacement = (struct op_replacement){
		.fd = -1,
		.path = g_strdup(path),
		.directory = -1,
		.old = -1,
		.denied = denied,
	};
	return replacement;
}

void op_replacement_free(struct op_replacement *replacement)
{
	op_close(&replacement->fd);
	op_close(&replacement->directory);
	op_close(&replacement->old);
	g_free(replacement->path);
	g_free(replacement->name);
	g_free(replacement);
}

static bool fail(const struct op_replacement *replacement, GError **error)
{
	return op_fail_errno(error, "cannot write %s", replacement->path);
}

static bool open_draft(struct op_replacement *replacement)
{
	replacement->fd = openat(replacement->directory, ".", O_TMPFILE | O_RDWR | O_CLOEXEC,
				 0666 & ~replacement->denied);
	replacement->is_in_memory =
		replacement->fd < 0 && (errno == EOPNOTSUPP || replacement->old >= 0);
	if (replacement->is_in_memory)
		replacement->fd = memfd_create("draft", MFD_CLOEXEC);
	return replacement->fd >= 0;
}

/*
 * Sets the folder and name that the path leads to, which need not exist. A link in /proc, such as
 * the one behind /dev/stderr, stands for an open file and not for a name. It sets no folder.
 */
static bool follow_links(struct op_replacement *replacement)
{
	OP_AUTO_FD at = AT_FDCWD;
	char path[PATH_MAX + 1];

	g_strlcpy(path, replacement->path, sizeof(path));
	for (unsigned links = 0; links <= MOST_LINKS; links++) {
		g_autofree char *folder = g_path_get_dirname(path);
		g_autofree char *name = g_path_get_basename(path);
		OP_AUTO_FD parent = at;
		struct statfs system;

		at = openat(parent, folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
		if (at < 0 || fstatfs(at, &system))
			return false;
		if (system.f_type == PROC_SUPER_MAGIC)
			return true;

		ssize_t length = readlinkat(at, name, path, sizeof(path) - 1);

		if (length < 0) {
			replacement->directory = g_steal_fd(&at);
			replacement->name = g_steal_pointer(&name);
			return true;
		}
		path[length] = '\0';
	}
	errno = ELOOP;
	return false;
}

static bool begin_at_path(struct op_replacement *replacement)
{
	struct stat status = { .st_mode = S_IFREG };

	/* This has the kernel decide whether the file may be written, and its links followed. */
	replacement->old = open(replacement->path, O_WRONLY | O_NOCTTY | O_CLOEXEC);
	if (replacement->old < 0 ? errno != ENOENT || !*replacement->path
				 : fstat(replacement->old, &status))
		return false;
	if (S_ISREG(status.st_mode) && !follow_links(replacement))
		return false;
	if (replacement->directory >= 0)
		return open_draft(replacement);
	replacement->fd = g_steal_fd(&replacement->old);
	errno = ENOENT;
	return replacement->fd >= 0 &&
	       (!S_ISREG(status.st_mode) || !fcntl(replacement->fd, F_SETFL, O_APPEND));
}

struct op_replacement *op_replace_path(const char *path, mode_t denied, GError **error)
{
	OP_AUTO(op_replacement) replacement = new_replacement(path, denied);

	return begin_at_path(replacement) || fail(replacement, error)
		       ? g_steal_pointer(&replacement)
		       : NULL;
}

struct op_replacement *op_replace_entry(int directory, const char *path, mode_t denied,
					GError **error)
{
	OP_AUTO(op_replacement) replacement = new_replacement(path, denied);
	const char *name = replacement->name = g_path_get_basename(path);
	struct stat status;

	if (!fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) && S_ISREG(status.st_mode))
		replacement->old =
			openat(directory, name, O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	replacement->directory = fcntl(directory, F_DUPFD_CLOEXEC, 0);
	return (replacement->directory >= 0 && open_draft(replacement)) || fail(replacement, error)
		       ? g_steal_pointer(&replacement)
		       : NULL;
}

/* Whether the old file's owner may keep it. Anyone can plant a file where a secret will go. */
static bool keeps_owner(const struct op_replacement *replacement, const struct stat *old)
{
	return !replacement->denied || old->st_uid == geteuid();
}

/* Gives the new file @fd the owner and permissions of the old one, and puts it on the disk. */
static bool inherit(const struct op_replacement *replacement, int fd)
{
	struct stat old;

	if (replacement->old < 0 || fstat(replacement->old, &old) ||
	    !keeps_owner(replacement, &old))
		return true;

	g_autofree char *list = g_malloc(XATTR_SIZE_MAX);
	ssize_t size = fgetxattr(replacement->old, ACCESS_LIST, list, XATTR_SIZE_MAX);

	fremovexattr(fd, ACCESS_LIST);
	if (fchown(fd, old.st_uid, old.st_gid) ||
	    (size > 0 && fsetxattr(fd, ACCESS_LIST, list, (size_t)size, 0)) ||
	    fchmod(fd, old.st_mode & 0777 & ~replacement->denied))
		return false;
	return !fdatasync(fd);
}

/* Gives the draft, or else a copy of it, the name @hidden. Returns -1 or that file's descriptor. */
static int name_draft(const struct op_replacement *replacement, const char *hidden)
{
	g_autofree char *draft = g_strdup_printf("/proc/self/fd/%d", replacement->fd);

	if (!replacement->is_in_memory && !inherit(replacement, replacement->fd))
		return -1;
	if (!replacement->is_in_memory &&
	    !linkat(AT_FDCWD, draft, replacement->directory, hidden, AT_SYMLINK_FOLLOW))
		return fcntl(replacement->fd, F_DUPFD_CLOEXEC, 0);

	OP_AUTO_FD copy =
		openat(replacement->directory, hidden, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
		       0666 & ~replacement->denied);

	/* A network file system tells of a full disk only when the data is sent. */
	return copy >= 0 && inherit(replacement, copy) && op_copy_contents(replacement->fd, copy) &&
			       !fdatasync(copy)
		       ? g_steal_fd(&copy)
		       : -1;
}

/* Returns the descriptor of the new file, or -1. */
static int rename_over(const struct op_replacement *replacement)
{
	g_autofree char *hidden = g_strdup_printf(".opsight-%016" PRIx64, op_random_number());
	OP_AUTO_FD fd = name_draft(replacement, hidden);

	if (fd >= 0 &&
	    !renameat(replacement->directory, hidden, replacement->directory, replacement->name))
		return g_steal_fd(&fd);

	int cause = errno;

	unlinkat(replacement->directory, hidden, 0);
	errno = cause;
	return -1;
}

static bool overwrite(const struct op_replacement *replacement)
{
	int fd = replacement->old;
	struct stat old, draft;

	if (fstat(fd, &old) || fstat(replacement->fd, &draft))
		return false;
	errno = EPERM;
	if (!keeps_owner(replacement, &old) ||
	    (old.st_mode & replacement->denied && fchmod(fd, old.st_mode & ~replacement->denied)))
		return false;
	if (draft.st_size && fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, draft.st_size) &&
	    errno != EOPNOTSUPP)
		return false;
	return op_copy_contents(replacement->fd, fd) && !ftruncate(fd, draft.st_size);
}

bool op_replacement_commit(struct op_replacement *replacement, GError **error)
{
	sigset_t all, before;

	if (replacement->directory < 0)
		return true;
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &before);

	int fd = rename_over(replacement);
	bool is_refused = fd < 0 && (errno == EACCES || errno == EPERM || errno == EBUSY ||
				     errno == EROFS || errno == EINVAL);

	if (is_refused && replacement->old >= 0 && overwrite(replacement))
		fd = g_steal_fd(&replacement->old);
	if (fd < 0)
		fail(replacement, error);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (fd < 0)
		return false;
	op_close(&replacement->fd);
	replacement->fd = fd;
	lseek(fd, 0, SEEK_END);
	return true;
}
