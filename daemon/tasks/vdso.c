/*
 * The recorder has the 64-bit vDSO in its own memory. For that of 32-bit x86, a child gives up its
 * vDSO and asks the kernel for the other, as programs do that restore a checkpoint. Unlike the
 * memory of a profiled process, that copy can be trusted, and is still there for an import.
 */

#include "daemon/tasks/vdso.h"

#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "libop/files.h"

static bool write_own(int fd)
{
	const Elf64_Ehdr *header = GSIZE_TO_POINTER(getauxval(AT_SYSINFO_EHDR));

	return header &&
	       op_write_all(fd, header,
			    header->e_shoff + (size_t)header->e_shnum * header->e_shentsize);
}

#ifdef __x86_64__
#include <asm/prctl.h>

#define PAGE 4096
#define ROOM (1 << 20) /* For the vDSO and the pages of data that lie below it. */

/* It runs in a child that libc does not know of, and so makes only bare system calls. */
static bool map_and_write(int fd, const GArray *own_ranges, uint64_t room)
{
	const uint64_t *ranges = (const uint64_t *)own_ranges->data;
	uint64_t end = room;

	for (guint i = 0; i < own_ranges->len; i += 2)
		syscall(SYS_munmap, ranges[i], ranges[i + 1] - ranges[i]);
	syscall(SYS_munmap, room, ROOM);

	long size = syscall(SYS_arch_prctl, ARCH_MAP_VDSO_32, room);

	while (!syscall(SYS_msync, end, PAGE, MS_ASYNC))
		end += PAGE;
	return size > 0 && end > room && syscall(SYS_write, fd, end - (uint64_t)size, size) == size;
}

/* Returns the start and the end of each mapping that belongs to our vDSO. */
static GArray *find_own_ranges(void)
{
	GArray *ranges = g_array_new(FALSE, FALSE, sizeof(uint64_t));
	g_autofree char *text = op_read_text("/proc/self/maps");
	g_auto(GStrv) lines = g_strsplit(text ? text : "", "\n", -1);

	for (char **line = lines; *line; line++) {
		char *dash;
		uint64_t start = g_ascii_strtoull(*line, &dash, 16);

		if (!strchr(*line, '/') &&
		    (strstr(*line, " [vvar") || strstr(*line, " " OPD_VDSO))) {
			uint64_t end = g_ascii_strtoull(dash + 1, NULL, 16);

			g_array_append_val(ranges, start);
			g_array_append_val(ranges, end);
		}
	}
	return ranges;
}

static bool write_32_bit(int fd)
{
	g_autoptr(GArray) ranges = find_own_ranges();
	void *room = mmap(NULL, ROOM, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int status = -1;

	if (room == MAP_FAILED)
		return false;

	/* The child sends no signal when it ends, so no wait for the command can find it. */
	long child = syscall(SYS_clone, 0, 0, 0, 0, 0);

	if (!child)
		syscall(SYS_exit, !map_and_write(fd, ranges, (uintptr_t)room));
	if (child > 0)
		TEMP_FAILURE_RETRY(waitpid((pid_t)child, &status, __WALL));
	munmap(room, ROOM);
	return !status;
}
#else
static bool write_32_bit(G_GNUC_UNUSED int fd)
{
	return false;
}
#endif

int opd_32_bit_vdso_errand(G_GNUC_UNUSED const struct op_parcel *request, struct op_parcel *answer)
{
	OP_AUTO_FD fd = memfd_create("vdso", MFD_CLOEXEC);

	answer->size = 0;
	if (fd < 0 || !write_32_bit(fd))
		return -1;
	answer->fds[answer->fd_count++] = g_steal_fd(&fd);
	return 0;
}

static int copy_vdso(uint64_t address)
{
	struct op_parcel answer = { 0 };

	/* A parser may start no process. */
	if (address <= UINT32_MAX)
		return op_run_errand(opd_32_bit_vdso_errand, &(struct op_parcel){ 0 }, &answer)
			       ? -1
			       : answer.fds[0];

	OP_AUTO_FD fd = memfd_create("vdso", MFD_CLOEXEC);

	return fd >= 0 && write_own(fd) ? g_steal_fd(&fd) : -1;
}

struct op_elf *opd_open_vdso(uint64_t address)
{
	int fd = copy_vdso(address);

	return fd < 0 ? NULL : op_elf_adopt(fd, OPD_VDSO, OP_ELF_READ, NULL);
}
