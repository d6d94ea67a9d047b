/*
 * A recorder opens the file a moment after it was mapped, and a brief program may have ended by
 * then. So a process leaves its file behind, and holds a lock on it while it lives. The next one
 * removes those of its user that have no lock and are a minute old.
 */

#include "daemon/runtime/opagent/dump.h"

#include <dirent.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define SUFFIX ".dump"
#define KEPT_SECONDS 60
#define JITDUMP_MAGIC 0x4a695444
#ifdef __aarch64__
#define MACHINE EM_AARCH64
#else
#define MACHINE EM_X86_64
#endif

struct header {
	uint32_t magic, version, size, machine, padding, pid;
	uint64_t time, flags;
};

uint64_t opr_dump_time(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

bool opr_dump_append(struct opr_dump *dump, const void *bytes, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t written = TEMP_FAILURE_RETRY(pwrite(dump->fd, (const char *)bytes + done,
							    size - done, dump->size + (off_t)done));

		if (written < 0) {
			int number = errno;

			errno = ftruncate(dump->fd, dump->size) ? errno : number;
			return false;
		}
		done += (size_t)written;
	}
	dump->size += (off_t)size;
	return true;
}

static void remove_if_stale(int directory, const char *name)
{
	struct stat status;

	if (fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) || !S_ISREG(status.st_mode) ||
	    status.st_uid != geteuid() || status.st_mtime > time(NULL) - KEPT_SECONDS)
		return;

	int fd = openat(directory, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

	if (fd < 0)
		return;
	if (!flock(fd, LOCK_EX | LOCK_NB))
		unlinkat(directory, name, 0);
	close(fd);
}

static void remove_stale_files(const char *folder)
{
	DIR *directory = opendir(folder);

	if (!directory)
		return;
	for (const struct dirent *entry; (entry = readdir(directory));) {
		if (!fnmatch("jit-*-opagent-*" SUFFIX, entry->d_name, 0))
			remove_if_stale(dirfd(directory), entry->d_name);
	}
	closedir(directory);
}

static bool open_in(struct opr_dump *dump, const char *folder)
{
	struct header header = { .magic = JITDUMP_MAGIC,
				 .version = 1,
				 .size = sizeof(header),
				 .machine = MACHINE,
				 .pid = (uint32_t)getpid(),
				 .time = opr_dump_time() };
	char path[PATH_MAX];

	remove_stale_files(folder);
	snprintf(path, sizeof(path), "%s/jit-%u-opagent-XXXXXX" SUFFIX, folder, header.pid);
	*dump = (struct opr_dump){ .fd = mkostemps(path, strlen(SUFFIX), O_CLOEXEC) };
	if (dump->fd < 0)
		return false;

	bool is_ready = !flock(dump->fd, LOCK_SH) && opr_dump_append(dump, &header, sizeof(header));
	void *page = is_ready ? mmap(NULL, sizeof(header), PROT_READ | PROT_EXEC, MAP_PRIVATE,
				     dump->fd, 0)
			      : MAP_FAILED;

	/* A child has a file of its own, and must not show a recorder this one. */
	if (page != MAP_FAILED && !madvise(page, sizeof(header), MADV_DONTFORK))
		return true;

	int number = errno;

	unlink(path);
	close(dump->fd);
	dump->fd = -1;
	errno = number;
	return false;
}

bool opr_dump_open(struct opr_dump *dump)
{
	const char *chosen = secure_getenv("JITDUMPDIR");

	if (chosen && *chosen)
		return open_in(dump, chosen);
	/* A file system that is mounted noexec refuses the mapping. */
	return open_in(dump, "/tmp") || open_in(dump, "/var/tmp");
}
