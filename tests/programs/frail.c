/*
 * Preloaded into a recorder, this acts whenever libelf is given a file, as a flaw there might.
 *
 *   FRAIL_CRASH  It crashes if the file's path has this text.
 *   FRAIL_TELL   It says who is parsing, with what capabilities and what filter.
 *   FRAIL_TRY    Once, it tries to change this file of the test's and more, and says how that went.
 */

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <libelf.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/xattr.h>
#include <unistd.h>

#define TRY(name, call) dprintf(STDERR_FILENO, "tried %s: %d\n", name, (call) < 0 ? errno : 0)

static void tell(const char *path)
{
	char status[8192] = "";
	int fd = open("/proc/self/status", O_RDONLY | O_CLOEXEC);

	if (read(fd, status, sizeof(status) - 1) > 0)
		dprintf(STDERR_FILENO, "parsed with %.16s %.1s: %s\n",
			strstr(status, "CapPrm:") + 8, strstr(status, "Seccomp:") + 9, path);
	close(fd);
}

static int make_child(void)
{
	pid_t child = fork();

	if (!child)
		_exit(0);
	return child;
}

static void overreach(const char *file)
{
	int fd = open(file, O_RDONLY | O_CLOEXEC), pair[2];
	void *page = mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct iovec byte = { &(char){ 0 }, 1 };

	TRY("read", fd);
	TRY("write", open(file, O_WRONLY | O_CLOEXEC));
	TRY("empty", open(file, O_RDONLY | O_TRUNC | O_CLOEXEC));
	TRY("truncate", truncate(file, 0));
	TRY("create", open("made", O_RDONLY | O_CREAT | O_CLOEXEC, 0600));
	TRY("mkdir", mkdir("made", 0700));
	TRY("link", link(file, "made"));
	TRY("symlink", symlink(file, "made"));
	TRY("chmod", fchmod(fd, 0666));
	TRY("times", futimens(fd, NULL));
	TRY("xattr", fsetxattr(fd, "user.made", "", 0, 0));
	TRY("rename", rename(file, "made"));
	TRY("unlink", unlink(file));
	TRY("socket", socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
	TRY("datagrams", socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, pair));
	TRY("signal", kill(getppid(), SIGWINCH));
	TRY("owner", fcntl(fd, F_SETOWN, getpid()));
	TRY("memory", process_vm_writev(getpid(), &byte, 1, &byte, 1, 0));
	TRY("code", mprotect(page, 1, PROT_READ | PROT_EXEC));
	TRY("fork", make_child());
	TRY("exec", execl("/bin/true", "true", NULL));
}

Elf *elf_begin(int fildes, Elf_Cmd cmd, Elf *ref)
{
	static atomic_flag has_tried;
	const char *poison = getenv("FRAIL_CRASH"), *file = getenv("FRAIL_TRY");
	char link[32], path[4096] = "";

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fildes);
	if (readlink(link, path, sizeof(path) - 1) > 0 && poison && strstr(path, poison))
		__builtin_trap();
	if (getenv("FRAIL_TELL"))
		tell(path);
	if (file && !atomic_flag_test_and_set(&has_tried))
		overreach(file);
	return ((__typeof__(&elf_begin))dlsym(RTLD_NEXT, "elf_begin"))(fildes, cmd, ref);
}
