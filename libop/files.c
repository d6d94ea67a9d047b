/*
 * Root may record into a directory where another user can plant links. Such a path is resolved one
 * component at a time, each opened with O_NOFOLLOW relative to the one before. A link's owner is
 * checked on the open descriptor, so nothing can be swapped between the check and the use.
 */

#include "libop/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/sendfile.h>

#include "libop/privilege/access.h"
#include "libop/privilege/failures.h"
#include "libop/privilege/writing.h"

#define MOST_LINKS 40
#define COPY_STEP (2 << 20)
#define DEEPEST_TREE 256
#define LISTING_BYTES (32 << 10)

void op_close(int *fd)
{
	int number = errno;

	if (*fd >= 0)
		close(*fd);
	*fd = -1;
	errno = number;
}

bool op_is_removed(int fd)
{
	struct stat status;

	return !fstat(fd, &status) && !status.st_nlink;
}

bool op_has_changed(int fd, const struct stat *before)
{
	struct stat now;

	/* The ctime shows a copy that put the old mtime back. */
	return fstat(fd, &now) || now.st_dev != before->st_dev || now.st_ino != before->st_ino ||
	       now.st_size != before->st_size ||
	       op_nanoseconds(now.st_mtim) != op_nanoseconds(before->st_mtim) ||
	       (before->st_ctim.tv_sec &&
		op_nanoseconds(now.st_ctim) != op_nanoseconds(before->st_ctim) &&
		now.st_nlink == before->st_nlink);
}

bool op_is_below(const char *real, const char *directory, const char *folder)
{
	g_autofree char *resolved = op_real_path(directory);
	g_autofree char *prefix = resolved ? g_build_filename(resolved, folder, NULL) : NULL;

	return prefix && g_str_has_prefix(real, prefix) &&
	       (g_str_equal(prefix, "/") || real[strlen(prefix)] == '/');
}

bool op_is_distribution_path(const char *path)
{
	static const char *const places[] = { "/usr/", "/lib/", "/lib64/", "/bin/", "/sbin/" };

	if (g_str_has_prefix(path, "/usr/local/") || g_str_has_prefix(path, "/usr/src/"))
		return false;
	for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
		if (g_str_has_prefix(path, places[i]))
			return true;
	}
	return false;
}

int op_open_regular(int directory, const char *path, GError **error)
{
	struct stat status;
	OP_AUTO_FD fd = -1;
	bool found = !fstatat(directory, path, &status, 0);

	if (found ? S_ISREG(status.st_mode) : op_may_ask_broker(path)) {
		fd = found ? op_open(directory, path, O_NONBLOCK)
			   : op_open_privileged(directory, path, 0);
		found = fd >= 0 && !fstat(fd, &status);
	}
	if (found && fd >= 0 && op_is_shunned(fd))
		op_fail(error, OP_ERROR_CRASHED, "cannot read %s: " OP_SHUNNED, path);
	else if (found && S_ISREG(status.st_mode))
		return g_steal_fd(&fd);
	else if (found)
		op_fail(error, OP_ERROR_FORMAT, "%s is not a regular file", path);
	else
		op_fail_errno(error, "cannot read %s", path);
	return -1;
}

static bool walk(int *at, const char *path, bool create, unsigned *links, GError **error);

static GPtrArray *list_entries(int parent, const char *path, bool hidden, GError **error)
{
	OP_AUTO_FD fd = op_open(parent, path, O_DIRECTORY);

	if (fd < 0) {
		op_fail_errno(error, "cannot read %s", path);
		return NULL;
	}

	GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
	g_autofree char *entries = g_malloc(LISTING_BYTES);

	for (ssize_t size; (size = op_read_entries(fd, path, entries, LISTING_BYTES)) > 0;) {
		for (ssize_t at = 0; at < size;) {
			const struct dirent64 *entry = (const void *)(entries + at);
			const char *name = entry->d_name;

			if (*name != '.' ||
			    (hidden && !g_str_equal(name, ".") && !g_str_equal(name, "..")))
				g_ptr_array_add(names, g_strdup(name));
			at += entry->d_reclen;
		}
	}
	g_ptr_array_sort(names, op_compare_strings);
	return names;
}

/* Makes the directory @name, unless it exists. */
static bool make_directory(int parent, const char *name, mode_t mode)
{
	return !op_make_directory_at(parent, name, mode) || errno == EEXIST;
}

/* Moves the O_PATH descriptor *@at to its entry @name. */
static bool step(int *at, const char *name, bool create, unsigned *links, GError **error)
{
	OP_AUTO_FD next = openat(*at, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	char target[PATH_MAX] = "";
	struct stat status;

	if (next < 0 && errno == ENOENT && create && make_directory(*at, name, 0777))
		next = openat(*at, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	if (next < 0 || fstat(next, &status))
		return op_fail_errno(error, "%s", name);
	if (!S_ISLNK(status.st_mode)) {
		op_close(at);
		*at = g_steal_fd(&next);
		return true;
	}
	if (status.st_uid && status.st_uid != geteuid())
		return op_fail(error, OP_ERROR_PERMISSION,
			       "%s is a link that belongs to user %u, so it is not followed", name,
			       status.st_uid);
	errno = ELOOP;
	if (++*links > MOST_LINKS || readlinkat(next, "", target, sizeof(target) - 1) < 0)
		return op_fail_errno(error, "%s", name);
	return walk(at, target, false, links, error);
}

static bool walk(int *at, const char *path, bool create, unsigned *links, GError **error)
{
	g_auto(GStrv) names = g_strsplit(path, "/", -1);

	if (*path == '/' && !step(at, "/", false, links, error))
		return false;
	for (char **name = names; *name; name++) {
		if (**name && !step(at, *name, create, links, error))
			return false;
	}
	return true;
}

int op_open_trusted_directory(const char *path, bool create, GError **error)
{
	OP_AUTO_FD at = AT_FDCWD;
	unsigned links = 0;

	if (!walk(&at, path, create, &links, error))
		return -1;

	int fd = openat(at, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0)
		op_fail_errno(error, "%s", path);
	return fd;
}

int op_open_subdirectory(int parent, const char *name, mode_t mode, GError **error)
{
	if (mode && !make_directory(parent, name, mode)) {
		op_fail_errno(error, "cannot create %s", name);
		return -1;
	}

	int fd = op_open(parent, name, O_DIRECTORY | O_NOFOLLOW);

	if (fd < 0 && errno == ENOTDIR)
		op_fail(error, OP_ERROR_FORMAT, "%s is a link or a file, not a directory", name);
	else if (fd < 0)
		op_fail_errno(error, "cannot open %s", name);
	return fd;
}

GPtrArray *op_list_directory(int parent, const char *path, GError **error)
{
	return list_entries(parent, path, false, error);
}

static bool remove_tree(int parent, const char *name, unsigned depth, GError **error)
{
	OP_AUTO_FD fd = depth < DEEPEST_TREE ? op_open_subdirectory(parent, name, 0, NULL) : -1;
	g_autoptr(GPtrArray) names = fd < 0 ? NULL : list_entries(fd, ".", true, NULL);

	for (guint i = 0; names && i < names->len; i++) {
		if (!remove_tree(fd, names->pdata[i], depth + 1, error))
			return false;
	}
	return !op_unlink_at(parent, name, fd < 0 ? 0 : AT_REMOVEDIR) || errno == ENOENT ||
	       op_fail_errno(error, "cannot remove %s", name);
}

bool op_remove_tree(int parent, const char *name, GError **error)
{
	return remove_tree(parent, name, 0, error);
}

bool op_write_all(int fd, const void *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t written = write(fd, (const char *)data + done, size - done);

		if (written < 0 && errno != EINTR)
			return false;
		done += (size_t)MAX(written, 0);
	}
	return true;
}

bool op_is_permitted(const struct op_permit *permit)
{
	if (!permit || permit->may_go_on(permit->data))
		return true;
	errno = ECANCELED;
	return false;
}

bool op_copy_while(int from, int to, const struct op_permit *permit)
{
	off_t offset = 0;
	ssize_t sent;

	if (!ioctl(to, FICLONE, from))
		return true;
	while ((sent = sendfile(to, from, &offset, COPY_STEP)) > 0) {
		if (sent == COPY_STEP && !op_is_permitted(permit))
			return false;
	}
	return sent == 0;
}

bool op_copy_contents(int from, int to)
{
	return op_copy_while(from, to, NULL);
}

char *op_take_text(int fd)
{
	GString *text = g_string_new(NULL);
	char buffer[8192];
	ssize_t size = -1;

	while (fd >= 0 && (size = TEMP_FAILURE_RETRY(read(fd, buffer, sizeof(buffer)))) > 0)
		g_string_append_len(text, buffer, size);
	op_close(&fd);
	g_strstrip(text->str);
	return g_string_free(text, size < 0);
}

char *op_read_text(const char *path_format, ...)
{
	va_list arguments;

	va_start(arguments, path_format);
	g_autofree char *path = g_strdup_vprintf(path_format, arguments);
	va_end(arguments);

	return op_take_text(op_open(AT_FDCWD, path, 0));
}

int64_t op_read_number(const char *path, int64_t fallback)
{
	g_autofree char *text = op_read_text("%s", path);

	return text ? g_ascii_strtoll(text, NULL, 10) : fallback;
}

void op_raise_file_limit(void)
{
	struct rlimit limit;

	if (!getrlimit(RLIMIT_NOFILE, &limit)) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}
