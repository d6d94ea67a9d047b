#include "libop/privilege/writing.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#define CREATION_FLAGS (O_ACCMODE | O_CREAT | O_EXCL | O_APPEND | O_TMPFILE)

void op_hand_over(int fd, int parent)
{
	struct stat status;

	if (!geteuid() && !fstatat(parent, ".", &status, 0) && status.st_uid &&
	    !(status.st_mode & S_IWOTH) && fchown(fd, status.st_uid, status.st_gid))
		g_debug("what was made stays root's: %s", g_strerror(errno));
}

static bool is_empty(DIR *directory)
{
	for (struct dirent *entry; (entry = readdir(directory));) {
		if (!g_str_equal(entry->d_name, ".") && !g_str_equal(entry->d_name, ".."))
			return false;
	}
	return true;
}

static int make_directory(int parent, const char *name, mode_t mode)
{
	if (mkdirat(parent, name, mode))
		return -1;

	int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	DIR *made = fd < 0 ? NULL : fdopendir(fd);

	/* The owner of @parent may have put another directory in its place. */
	if (made && mode & S_IRWXO && is_empty(made))
		op_hand_over(fd, parent);
	if (made)
		closedir(made);
	else if (fd >= 0)
		close(fd);
	return 0;
}

/* A second name could be a hard link that was planted to a file outside. */
static bool is_plain_file(const struct stat *status)
{
	errno = EPERM;
	return S_ISREG(status->st_mode) && status->st_nlink <= 1;
}

static int create(int directory, const struct op_change *change, struct op_parcel *answer)
{
	int flags =
		(change->flags & CREATION_FLAGS) | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
	struct stat status;

	answer->fds[0] = openat(directory, change->name, flags, change->mode & 0666);
	answer->fd_count = answer->fds[0] >= 0;
	if (answer->fd_count && (fstat(answer->fds[0], &status) || !is_plain_file(&status)))
		op_parcel_close(answer);
	return answer->fd_count ? 0 : -1;
}

static int set_mode(int directory, const struct op_change *change, int fd)
{
	struct stat named, opened;

	if (fstatat(directory, change->name, &named, AT_SYMLINK_NOFOLLOW) || fstat(fd, &opened) ||
	    !is_plain_file(&opened) || named.st_dev != opened.st_dev ||
	    named.st_ino != opened.st_ino || (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY)
		return -1;
	return fchmod(fd, change->mode & 0666);
}

int op_change_errand(const struct op_parcel *request, struct op_parcel *answer)
{
	const struct op_change *change = request->bytes;
	int directory = request->fds[0];

	answer->size = 0;
	switch (change->action) {
	case OP_CHANGE_CREATE:
		return create(directory, change, answer);
	case OP_CHANGE_MAKE_DIRECTORY:
		return make_directory(directory, change->name, change->mode & 0777);
	case OP_CHANGE_RENAME:
		return renameat(directory, change->name, directory, change->new_name);
	case OP_CHANGE_UNLINK:
		return unlinkat(directory, change->name, change->flags & AT_REMOVEDIR);
	case OP_CHANGE_TIMES:
		return utimensat(directory, change->name, change->times, AT_SYMLINK_NOFOLLOW);
	case OP_CHANGE_MODE:
		return set_mode(directory, change, request->fd_count > 1 ? request->fds[1] : -1);
	}
	errno = EINVAL;
	return -1;
}

static bool copy_name(char room[NAME_MAX + 1], const char *name)
{
	errno = ENAMETOOLONG;
	return g_strlcpy(room, name, NAME_MAX + 1) <= NAME_MAX;
}

/* Has @change made to @name, with the file @fd unless that is -1. */
static int ask_for(struct op_change *change, int directory, const char *name, int fd)
{
	struct op_parcel request = { .bytes = change,
				     .size = sizeof(*change),
				     .fds = { directory, fd },
				     .fd_count = fd < 0 ? 1 : 2 };
	struct op_parcel answer = { 0 };

	if (!copy_name(change->name, name) || op_run_errand(op_change_errand, &request, &answer))
		return -1;
	return answer.fd_count ? answer.fds[0] : 0;
}

int op_create_at(int directory, const char *name, int flags, mode_t mode)
{
	struct op_change change = { .action = OP_CHANGE_CREATE, .flags = flags, .mode = mode };

	return ask_for(&change, directory, name, -1);
}

int op_make_directory_at(int directory, const char *name, mode_t mode)
{
	struct op_change change = { .action = OP_CHANGE_MAKE_DIRECTORY, .mode = mode };

	return ask_for(&change, directory, name, -1);
}

int op_rename_in(int directory, const char *name, const char *new_name)
{
	struct op_change change = { .action = OP_CHANGE_RENAME };

	return copy_name(change.new_name, new_name) ? ask_for(&change, directory, name, -1) : -1;
}

int op_unlink_at(int directory, const char *name, int flags)
{
	struct op_change change = { .action = OP_CHANGE_UNLINK, .flags = flags };

	return ask_for(&change, directory, name, -1);
}

int op_set_times_at(int directory, const char *name, const struct timespec times[2])
{
	struct op_change change = { .action = OP_CHANGE_TIMES, .times = { times[0], times[1] } };

	return ask_for(&change, directory, name, -1);
}

int op_set_mode_at(int directory, const char *name, int fd, mode_t mode)
{
	return ask_for(&(struct op_change){ .action = OP_CHANGE_MODE, .mode = mode }, directory,
		       name, fd);
}
