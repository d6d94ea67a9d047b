/*
 * Preloaded into a recorder, this makes a call hang for as long as a file exists: a write to a
 * sample file while there is "hold-writes", and fsync() while there is "hold-syncs". The file
 * "held", if there is one, gets a 1 once a call hangs. It is mapped, as root's parser cannot open
 * it.
 */

#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define REAL(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

static char *held;

__attribute__((constructor)) static void map_file(void)
{
	int fd = open("held", O_RDWR | O_CLOEXEC);

	held = fd < 0 ? NULL : mmap(NULL, 1, PROT_WRITE, MAP_SHARED, fd, 0);
	close(fd);
}

static void hang_while(const char *name)
{
	while (!access(name, F_OK)) {
		if (held)
			*held = '1';
		usleep(20000);
	}
}

ssize_t write(int fd, const void *buf, size_t n)
{
	char link[32], path[4096] = "";

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	if (readlink(link, path, sizeof(path) - 1) > 0 && strstr(path, ".ops"))
		hang_while("hold-writes");
	return REAL(write)(fd, buf, n);
}

int fsync(int fd)
{
	hang_while("hold-syncs");
	return REAL(fsync)(fd);
}
