/* Reads /proc and /sys. */

#include "libop/host.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <mntent.h>
#include <sched.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/utsname.h>

#include "libop/files.h"
#include "libop/privilege/access.h"
#include "libop/text.h"

#define KERNEL_THREAD_FLAG 0x00200000
#define FIRST_PID_NAMESPACE_INODE 0xeffffffc

/* Fields of /proc/PID/stat, counted from the one after the name. */
enum {
	STAT_STATE = 0,
	STAT_PARENT = 1,
	STAT_FLAGS = 6,
	STAT_USER = 11,
	STAT_SYSTEM = 12,
	STAT_CHILDREN_USER = 13,
	STAT_CHILDREN_SYSTEM = 14,
	STAT_THREADS = 17,
	STAT_START = 19,
};

/* Fields of the first line of /proc/stat. */
enum {
	CPU_USER,
	CPU_NICE,
	CPU_SYSTEM,
	CPU_IDLE,
	CPU_IO_WAIT,
	CPU_IRQ,
	CPU_SOFT_IRQ,
	CPU_STEAL,
	CPU_GUEST,
	CPU_NICE_GUEST,
	CPU_FIELDS
};

static void describe_processor(struct op_header *header, GStringChunk *strings)
{
	FILE *file = fopen("/proc/cpuinfo", "re");
	char line[256];

	/* The first processor is enough, and reading on is slow on a large machine. */
	while (file && fgets(line, sizeof(line), file) && *line != '\n') {
		char *value = strchr(line, ':');

		if (value && g_str_has_prefix(line, "model name"))
			header->cpu_model = g_string_chunk_insert(strings, g_strstrip(value + 1));
		else if (value && g_str_has_prefix(line, "cpu MHz"))
			header->cpu_khz = (uint64_t)(1000 * g_ascii_strtod(value + 1, NULL));
	}
	if (file)
		fclose(file);
	if (!header->cpu_khz)
		header->cpu_khz = (uint64_t)op_read_number(
			"/sys/devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq", 0);
}

bool op_is_guest(void)
{
	FILE *file = fopen("/proc/cpuinfo", "re");
	g_autofree char *line = NULL;
	bool is_guest = false;

	for (size_t size = 0; file && getline(&line, &size, file) > 1;)
		is_guest |= g_str_has_prefix(line, "flags") && strstr(line, " hypervisor");
	if (file)
		fclose(file);
	return is_guest;
}

void op_describe_host(struct op_header *header, GStringChunk *strings)
{
	struct utsname names = { 0 };

	uname(&names);
	header->host = g_string_chunk_insert(strings, names.nodename);
	header->architecture = g_string_chunk_insert(strings, names.machine);
	header->kernel_release = g_string_chunk_insert(strings, names.release);
	header->cpu_count = (uint64_t)sysconf(_SC_NPROCESSORS_ONLN);
	describe_processor(header, strings);
}

GArray *op_list_cpus(const char *which)
{
	g_autofree char *list = op_read_text("/sys/devices/system/cpu/%s", which);
	g_autofree char *all = g_strdup_printf("0-%ld", sysconf(_SC_NPROCESSORS_CONF) - 1);
	GArray *cpus = list ? op_parse_ranges(list, which, NULL) : NULL;

	return cpus ? cpus : op_parse_ranges(all, which, NULL);
}

GArray *op_list_tasks(uint32_t pid)
{
	g_autofree char *path = pid ? g_strdup_printf("/proc/%u/task", pid) : g_strdup("/proc");
	g_autoptr(GPtrArray) names = op_list_directory(AT_FDCWD, path, NULL);
	GArray *tasks = g_array_new(FALSE, FALSE, sizeof(uint32_t));

	for (guint i = 0; names && i < names->len; i++) {
		uint32_t task = (uint32_t)g_ascii_strtoull(names->pdata[i], NULL, 10);

		if (task)
			g_array_append_val(tasks, task);
	}
	return tasks;
}

bool op_check_processes(const GArray *pids, GError **error)
{
	for (guint i = 0; i < pids->len; i++) {
		uint32_t pid = g_array_index(pids, uint32_t, i);
		g_autofree char *status = op_read_text("/proc/%u/status", pid);
		const char *line = status ? strstr(status, "\nTgid:") : NULL;
		uint64_t process = line ? g_ascii_strtoull(line + strlen("\nTgid:"), NULL, 10) : 0;

		if (!process)
			return op_fail(error, OP_ERROR_NOT_FOUND, "there is no process %u", pid);
		if (process != pid)
			return op_fail(error, OP_ERROR_USAGE,
				       "%u is a thread; give its process, %u", pid,
				       (uint32_t)process);
	}
	return true;
}

static uint64_t ticks_to_ns(uint64_t ticks)
{
	return ticks * (OP_SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
}

static void parse_numbers(char *text, uint64_t *numbers, size_t count)
{
	for (size_t i = 0; i < count; i++)
		numbers[i] = g_ascii_strtoull(text, &text, 10);
}

bool op_sees_all_processes(void)
{
	struct stat status;

	return !stat("/proc/self/ns/pid", &status) && status.st_ino == FIRST_PID_NAMESPACE_INODE;
}

bool op_has_one_cpu(void)
{
	cpu_set_t allowed;

	return !sched_getaffinity(0, sizeof(allowed), &allowed) && CPU_COUNT(&allowed) == 1;
}

static bool parse_status(char *text, struct op_task_status *status)
{
	char *open = text ? strchr(text, '(') : NULL, *close = open ? strrchr(open, ')') : NULL;
	uint64_t fields[STAT_START + 1];

	if (!close || strlen(close) < 4)
		return false;
	*close = '\0';
	g_strlcpy(status->name, open + 1, sizeof(status->name));
	status->state = close[2];
	parse_numbers(close + 3, fields + STAT_PARENT, STAT_START);
	status->parent = (uint32_t)fields[STAT_PARENT];
	status->threads = (uint32_t)fields[STAT_THREADS];
	status->is_kernel_thread = fields[STAT_FLAGS] & KERNEL_THREAD_FLAG;
	status->user_ns = ticks_to_ns(fields[STAT_USER]);
	status->system_ns = ticks_to_ns(fields[STAT_SYSTEM]);
	status->children_user_ns = ticks_to_ns(fields[STAT_CHILDREN_USER]);
	status->children_system_ns = ticks_to_ns(fields[STAT_CHILDREN_SYSTEM]);
	status->start = ticks_to_ns(fields[STAT_START]);
	return true;
}

bool op_read_task_status(uint32_t tid, struct op_task_status *status)
{
	g_autofree char *text = op_read_text("/proc/%u/stat", tid);

	return parse_status(text, status);
}

bool op_read_thread_status(uint32_t tid, struct op_task_status *status)
{
	g_autofree char *text = op_read_text("/proc/%u/task/%u/stat", tid, tid);

	return parse_status(text, status);
}

uint32_t op_read_inner_tid(uint32_t tid)
{
	g_autofree char *status = op_read_text("/proc/%u/status", tid);
	char *ids = status ? strstr(status, "\nNSpid:") : NULL;

	for (char *at = ids ? ids + strlen("\nNSpid:") : NULL; at && *at == '\t';)
		tid = (uint32_t)g_ascii_strtoull(at, &at, 10);
	return status ? tid : 0;
}

static struct op_machine_time parse_machine_time(char *numbers)
{
	uint64_t ticks[CPU_FIELDS] = { 0 };

	parse_numbers(numbers, ticks, CPU_FIELDS);

	uint64_t interrupt_ns = ticks_to_ns(ticks[CPU_IRQ] + ticks[CPU_SOFT_IRQ]);
	uint64_t system_ns = ticks_to_ns(ticks[CPU_SYSTEM]) + interrupt_ns;

	return (struct op_machine_time){
		.busy_ns = system_ns + ticks_to_ns(ticks[CPU_USER] + ticks[CPU_NICE]),
		.system_ns = system_ns,
		.interrupt_ns = interrupt_ns,
		.idle_ns = ticks_to_ns(ticks[CPU_IDLE] + ticks[CPU_IO_WAIT]),
		.steal_ns = ticks_to_ns(ticks[CPU_STEAL]),
		.guest_ns = ticks_to_ns(ticks[CPU_GUEST] + ticks[CPU_NICE_GUEST]),
	};
}

struct op_machine_time op_read_machine_time(void)
{
	OP_AUTO_FD fd = open("/proc/stat", O_RDONLY | O_CLOEXEC);
	char line[256] = "";

	if (fd < 0 || read(fd, line, sizeof(line) - 1) <= 0)
		return (struct op_machine_time){ 0 };
	return parse_machine_time(line + strlen("cpu"));
}

GArray *op_read_cpu_times(void)
{
	g_autofree char *text = op_read_text("/proc/stat");
	GArray *times = g_array_new(FALSE, TRUE, sizeof(struct op_machine_time));

	for (char *at = text; at && (at = strstr(at, "\ncpu"));) {
		guint cpu = (uint16_t)g_ascii_strtoull(at + strlen("\ncpu"), &at, 10);

		g_array_set_size(times, MAX(times->len, cpu + 1));
		g_array_index(times, struct op_machine_time, cpu) = parse_machine_time(at);
	}
	return times;
}

bool op_read_run_queue(uint32_t tid, uint64_t *nanoseconds)
{
	g_autofree char *text = op_read_text("/proc/%u/schedstat", tid);
	uint64_t running_and_waiting[2] = { 0 };

	if (text)
		parse_numbers(text, running_and_waiting, G_N_ELEMENTS(running_and_waiting));
	*nanoseconds = running_and_waiting[1];
	return text;
}

uint64_t op_read_run_queue_time(uint32_t tid)
{
	uint64_t nanoseconds;

	op_read_run_queue(tid, &nanoseconds);
	return nanoseconds;
}

char *op_cgroup_root(void)
{
	FILE *mounts = setmntent("/proc/self/mounts", "re");
	char *root = NULL, buffer[2 * PATH_MAX];
	struct mntent mount;

	/* The controller is on the unified hierarchy unless an old-style one has claimed it. */
	while (mounts && getmntent_r(mounts, &mount, buffer, sizeof(buffer))) {
		if ((g_str_equal(mount.mnt_type, "cgroup") && hasmntopt(&mount, "perf_event")) ||
		    (g_str_equal(mount.mnt_type, "cgroup2") && !root)) {
			g_free(root);
			root = g_strdup(mount.mnt_dir);
		}
	}
	if (mounts)
		endmntent(mounts);
	return root;
}

static int open_cgroup_directory(const char *path)
{
	OP_AUTO_FD fd = op_open(AT_FDCWD, path, O_DIRECTORY);
	struct statfs status;
	bool is_cgroup =
		fd >= 0 && !fstatfs(fd, &status) &&
		(status.f_type == CGROUP2_SUPER_MAGIC || status.f_type == CGROUP_SUPER_MAGIC);

	return is_cgroup ? g_steal_fd(&fd) : -1;
}

int op_open_cgroup(const char *path, GError **error)
{
	g_autofree char *root = op_cgroup_root();
	g_autofree char *below = root ? g_build_filename(root, path, NULL) : NULL;
	int fd = below ? open_cgroup_directory(below) : -1;

	fd = fd < 0 ? open_cgroup_directory(path) : fd;
	if (fd < 0)
		op_fail(error, OP_ERROR_NOT_FOUND, "no cgroup \"%s\" in %s", path,
			root ? root : "any mounted hierarchy");
	return fd;
}

GArray *op_list_cgroup_processes(int directory)
{
	GArray *pids = g_array_new(FALSE, FALSE, sizeof(uint32_t));
	g_autofree char *text = op_read_text("/proc/self/fd/%d/cgroup.procs", directory);
	g_autoptr(GPtrArray) names = op_list_directory(directory, ".", NULL);
	char *at = text;

	for (uint32_t pid; at && (pid = (uint32_t)g_ascii_strtoull(at, &at, 10));)
		g_array_append_val(pids, pid);
	for (guint i = 0; names && i < names->len; i++) {
		OP_AUTO_FD child = op_open_subdirectory(directory, names->pdata[i], 0, NULL);
		g_autoptr(GArray) below = child < 0 ? NULL : op_list_cgroup_processes(child);

		if (below)
			g_array_append_vals(pids, below->data, below->len);
	}
	return pids;
}
