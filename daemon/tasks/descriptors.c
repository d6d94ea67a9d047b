#include "daemon/tasks/descriptors.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sendfile.h>

#include "libop/files.h"
#include "libop/reach.h"

#define SPARE_DESCRIPTORS 12
#define MOST_MOVED_BYTES (256 << 20)

bool opd_pins_mount(int fd)
{
	if (fd < 0)
		return false;

	uint64_t mount = op_mount_of(fd, "");

	/* A process cannot help holding its root and its working directory. */
	return !mount ||
	       (mount != op_mount_of(AT_FDCWD, "/") && mount != op_mount_of(AT_FDCWD, ""));
}

void opd_vacate(int fd)
{
	OP_AUTO_FD empty = fd < 0 ? -1 : open("/dev/null", O_RDONLY | O_CLOEXEC);

	if (empty >= 0)
		dup3(empty, fd, O_CLOEXEC);
}

void opd_move_to_memory(int fd, uint64_t start)
{
	OP_AUTO_FD copy = memfd_create("moved", MFD_CLOEXEC);
	off_t offset = (off_t)start;

	if (copy < 0 || lseek(copy, offset, SEEK_SET) < 0 ||
	    sendfile(copy, fd, &offset, MOST_MOVED_BYTES) < 0 || dup3(copy, fd, O_CLOEXEC) < 0)
		opd_vacate(fd);
}

bool opd_leaves_spare_descriptors(int fd)
{
	struct rlimit limit;

	return getrlimit(RLIMIT_NOFILE, &limit) || (rlim_t)fd + SPARE_DESCRIPTORS < limit.rlim_cur;
}
