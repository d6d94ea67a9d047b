#include "daemon/tasks/services/reading.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>

#include "daemon/tasks/procfs.h"
#include "libop/files.h"
#include "libop/privilege/access.h"

#define VARIABLE "OTEL_SERVICE_NAME="
#define LARGEST_PROCESS_FILE (1 << 20)
#define LARGEST_RUNTIME_FILE (2 << 20)
/*
 * The kernel tells of an exec before it has laid out the arguments, and that news may take the CPU
 * from the process. So they are waited for, in pauses that double, for about 130 ms.
 */
#define MOST_PAUSES 9
#define FIRST_PAUSE_US 250UL

/* Returns at most about @most bytes of @fd. */
static GString *read_up_to(int fd, size_t most)
{
	GString *text = g_string_new(NULL);
	char buffer[16384];

	for (ssize_t size; text->len < most && (size = read(fd, buffer, sizeof(buffer))) > 0;)
		g_string_append_len(text, buffer, size);
	return text;
}

static int open_process_file(uint32_t tid, const char *name)
{
	g_autofree char *path = g_strdup_printf("/proc/%u/%s", tid, name);

	return op_open(AT_FDCWD, path, 0);
}

/* The result is empty if the file cannot be read. */
static GString *read_process_file(uint32_t tid, const char *name)
{
	OP_AUTO_FD fd = open_process_file(tid, name);

	return fd < 0 ? g_string_new(NULL) : read_up_to(fd, LARGEST_PROCESS_FILE);
}

static char **read_arguments(uint32_t tid)
{
	g_autoptr(GString) text = read_process_file(tid, "cmdline");

	if (!text->len)
		return NULL;

	GPtrArray *words = g_ptr_array_new();

	for (size_t at = 0; at < text->len; at += strlen(text->str + at) + 1)
		g_ptr_array_add(words, g_strdup(text->str + at));
	g_ptr_array_add(words, NULL);
	return (char **)g_ptr_array_free(words, FALSE);
}

/* The environment holds secrets, so nothing but the one value leaves this function. */
static char *read_declared_name(uint32_t tid)
{
	g_autoptr(GString) text = read_process_file(tid, "environ");

	for (size_t at = 0; at < text->len; at += strlen(text->str + at) + 1) {
		if (g_str_has_prefix(text->str + at, VARIABLE))
			return g_strdup(text->str + at + strlen(VARIABLE));
	}
	return NULL;
}

/* The path lies above the environment, so it outlasts a title that overwrites the arguments. */
static char *read_executed_path(uint32_t tid)
{
	g_autoptr(GString) vector = read_process_file(tid, "auxv");
	char path[PATH_MAX];
	Elf64_auxv_t entry;

	for (size_t at = 0; at + sizeof(entry) <= vector->len; at += sizeof(entry)) {
		memcpy(&entry, vector->str + at, sizeof(entry));
		if (entry.a_type != AT_EXECFN)
			continue;

		OP_AUTO_FD memory = open_process_file(tid, "mem");
		ssize_t size =
			memory < 0 ? 0 : pread(memory, path, sizeof(path), (off_t)entry.a_un.a_val);

		return size > 0 && *path && memchr(path, 0, (size_t)size) ? g_strdup(path) : NULL;
	}
	return NULL;
}

/* A container sees its program under another path than we do, so only the names are compared. */
static bool runs(uint32_t tid, const char *application)
{
	g_autofree char *path = opd_read_application(tid);

	return path && !g_strcmp0(strrchr(path, '/'), strrchr(application, '/'));
}

bool opd_view_process(uint32_t tid, const char *application, struct opd_process_view *view)
{
	g_autofree char *link = g_strdup_printf("/proc/%u/cwd", tid);

	for (int pauses = 0; !(view->arguments = read_arguments(tid)); pauses++) {
		if (pauses == MOST_PAUSES || !runs(tid, application))
			return false;
		g_usleep(FIRST_PAUSE_US << pauses);
	}
	view->executed = read_executed_path(tid);
	view->declared = read_declared_name(tid);
	view->directory = op_read_link(link);
	view->cgroups = g_string_free(read_process_file(tid, "cgroup"), FALSE);
	return runs(tid, application);
}

void opd_process_view_clear(struct opd_process_view *view)
{
	g_free(view->executed);
	g_strfreev(view->arguments);
	g_free(view->directory);
	g_free(view->declared);
	g_free(view->cgroups);
}

char *opd_read_own_cgroups(void)
{
	return op_read_text("/proc/self/cgroup");
}

char *opd_read_runtime_file(const char *root, const char *path)
{
	g_autofree char *whole = g_build_filename(root, path, NULL);
	OP_AUTO_FD fd = op_open_regular(AT_FDCWD, whole, NULL);
	GString *text = fd < 0 ? NULL : read_up_to(fd, LARGEST_RUNTIME_FILE);

	return text ? g_string_free(text, text->len >= LARGEST_RUNTIME_FILE) : NULL;
}

GPtrArray *opd_list_runtime_directory(const char *root, const char *path)
{
	g_autofree char *whole = g_build_filename(root, path, NULL);
	GPtrArray *names = op_list_directory(AT_FDCWD, whole, NULL);

	return names ? names : g_ptr_array_new();
}
