#include "libop/privilege/access.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/uio.h>
#include <unistd.h>

#define OWN_FOLDER "/proc/self/"
#define LONGEST_TEXT 4096

/* Only as much of @path is sent as is used. The directory, if any, comes as a descriptor. */
struct place {
	int flags;
	char path[PATH_MAX];
};

struct range {
	uint64_t tid, address;
};

/* Returns the place that @request names, and sets *@directory, or returns NULL. */
static const struct place *place_in(const struct op_parcel *request, int *directory)
{
	const char *bytes = request->bytes;

	*directory = request->fd_count ? request->fds[0] : AT_FDCWD;
	errno = EINVAL;
	return request->size > offsetof(struct place, path) && !bytes[request->size - 1]
		       ? request->bytes
		       : NULL;
}

/*
 * Nothing is opened before it is known to be a regular file or a directory, since the opening of a
 * FIFO or a device has effects. O_NONBLOCK keeps a lease from holding it up.
 */
int op_open_errand(const struct op_parcel *request, struct op_parcel *answer)
{
	int directory;
	const struct place *place = place_in(request, &directory);
	struct stat status;
	char link[sizeof(OWN_FOLDER "fd/2147483647")];

	answer->size = 0;
	if (!place || place->flags & ~(O_PATH | O_DIRECTORY | O_NOFOLLOW | O_NONBLOCK))
		return -1;

	int handle = openat(directory, place->path, place->flags | O_PATH | O_CLOEXEC);
	struct op_parcel found = { .fds = { handle }, .fd_count = 1 };

	if (handle < 0)
		return -1;
	g_snprintf(link, sizeof(link), OWN_FOLDER "fd/%d", handle);
	errno = ENXIO;
	if (!fstat(handle, &status) && (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode))) {
		answer->fds[0] = open(link, (place->flags & O_PATH) | O_NONBLOCK | O_CLOEXEC);
		answer->fd_count = answer->fds[0] >= 0;
	}
	op_parcel_close(&found);
	return answer->fd_count ? 0 : -1;
}

int op_stat_errand(const struct op_parcel *request, struct op_parcel *answer)
{
	int directory;
	const struct place *place = place_in(request, &directory);
	bool is_found =
		place && answer->size == sizeof(struct stat) &&
		!fstatat(directory, place->path, answer->bytes, place->flags & AT_SYMLINK_NOFOLLOW);

	return is_found ? 0 : -1;
}

/* Ends an errand that has put @size bytes in @answer, or has failed if that is negative. */
static int give(struct op_parcel *answer, ssize_t size)
{
	answer->size = (size_t)MAX(size, 0);
	return (int)size;
}

int op_read_link_errand(const struct op_parcel *request, struct op_parcel *answer)
{
	int directory;
	const struct place *place = place_in(request, &directory);

	return give(answer,
		    place ? readlinkat(directory, place->path, answer->bytes, answer->size) : -1);
}

int op_read_text_errand(const struct op_parcel *request, struct op_parcel *answer)
{
	struct op_parcel file = { 0 };
	ssize_t size = op_open_errand(request, &file)
			       ? -1
			       : read(file.fds[0], answer->bytes, answer->size);

	op_parcel_close(&file);
	return give(answer, size);
}

int op_read_entries_errand(const struct op_parcel *request, struct op_parcel *answer)
{
	int directory = request->fd_count ? request->fds[0] : -1;

	return give(answer, getdents64(directory, answer->bytes, answer->size));
}

int op_read_process_errand(const struct op_parcel *request, struct op_parcel *answer)
{
	const struct range *range = request->bytes;

	errno = EINVAL;
	if (request->size != sizeof(*range))
		return -1;

	struct iovec here = { answer->bytes, answer->size };
	struct iovec there = { GSIZE_TO_POINTER(range->address), answer->size };

	return give(answer, process_vm_readv((pid_t)range->tid, &here, 1, &there, 1, 0));
}

static int ask_about(op_errand *errand, int directory, const char *path, int flags,
		     struct op_parcel *answer)
{
	struct place place;
	int length = op_broker() && g_str_has_prefix(path, OWN_FOLDER)
			     ? g_snprintf(place.path, sizeof(place.path), "/proc/%d/%s", getpid(),
					  path + strlen(OWN_FOLDER))
			     : g_snprintf(place.path, sizeof(place.path), "%s", path);
	struct op_parcel request = { .bytes = &place,
				     .size = offsetof(struct place, path) + (size_t)length + 1,
				     .fds = { directory },
				     .fd_count = directory != AT_FDCWD };

	place.flags = flags;
	errno = ENAMETOOLONG;
	return length < PATH_MAX ? op_run_errand(errand, &request, answer) : -1;
}

/* With hidepid, /proc leaves out the processes that its reader may not trace, such as a broker. */
static bool hides_processes(void)
{
	char folder[sizeof("/proc/-2147483648")];
	int number = errno;

	g_snprintf(folder, sizeof(folder), "/proc/%d", op_broker());

	bool is_hidden = access(folder, F_OK);

	errno = number;
	return is_hidden;
}

bool op_may_ask_broker(const char *path)
{
	return op_broker() &&
	       (errno == EACCES || errno == EPERM ||
		(errno == ENOENT && g_str_has_prefix(path, "/proc/") && hides_processes()));
}

int op_open_privileged(int directory, const char *path, int flags)
{
	struct op_parcel answer = { 0 };

	if (!op_broker())
		return openat(directory, path, flags | O_NOCTTY | O_CLOEXEC);
	return ask_about(op_open_errand, directory, path, flags, &answer) ? -1 : answer.fds[0];
}

int op_open(int directory, const char *path, int flags)
{
	int fd = openat(directory, path, flags | O_NOCTTY | O_CLOEXEC);

	return fd < 0 && op_may_ask_broker(path) ? op_open_privileged(directory, path, flags) : fd;
}

int op_stat_at(int directory, const char *path, struct stat *status, int flags)
{
	struct op_parcel answer = { .bytes = status, .size = sizeof(*status) };
	int result = fstatat(directory, path, status, flags);

	return result && op_may_ask_broker(path)
		       ? ask_about(op_stat_errand, directory, path, flags, &answer)
		       : result;
}

ssize_t op_read_entries(int directory, const char *path, void *bytes, size_t size)
{
	struct op_parcel request = { .fds = { directory }, .fd_count = 1 };

	if (!op_broker() || !g_str_equal(path, "/proc"))
		return getdents64(directory, bytes, size);
	return op_run_errand(op_read_entries_errand, &request,
			     &(struct op_parcel){ .bytes = bytes, .size = size });
}

char *op_read_link(const char *path)
{
	char target[PATH_MAX];
	struct op_parcel answer = { .bytes = target, .size = sizeof(target) };
	ssize_t length = readlink(path, target, sizeof(target));

	if (length < 0 && op_may_ask_broker(path))
		length = ask_about(op_read_link_errand, AT_FDCWD, path, 0, &answer);
	return length < 0 ? NULL : g_strndup(target, (size_t)length);
}

char *op_real_path(const char *path)
{
	char *real = realpath(path, NULL);
	int fd = !real && op_may_ask_broker(path) ? op_open_privileged(AT_FDCWD, path, O_PATH) : -1;

	if (fd >= 0) {
		g_autofree char *link = g_strdup_printf(OWN_FOLDER "fd/%d", fd);

		real = op_read_link(link);
		close(fd);
	}
	return real;
}

char *op_read_privileged_text(const char *path)
{
	char text[LONGEST_TEXT];
	struct op_parcel answer = { .bytes = text, .size = sizeof(text) };

	if (ask_about(op_read_text_errand, AT_FDCWD, path, 0, &answer) < 0)
		return NULL;
	return g_strstrip(g_strndup(text, answer.size));
}

ssize_t op_read_process(pid_t tid, uint64_t address, void *bytes, size_t size)
{
	struct range range = { .tid = (uint64_t)tid, .address = address };
	struct op_parcel answer = { .bytes = bytes, .size = MIN(size, OP_LARGEST_PARCEL) };

	return op_run_errand(op_read_process_errand,
			     &(struct op_parcel){ .bytes = &range, .size = sizeof(range) },
			     &answer);
}
