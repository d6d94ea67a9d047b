#include "daemon/tasks/procfs.h"

#include <fcntl.h>

#include "daemon/tasks/files.h"
#include "libop/files.h"
#include "libop/privilege/access.h"

/* How many anonymous mappings of code, or gaps, may lie between a mapping and its neighbour. */
#define MOST_BETWEEN 4
/* Counted from the field after the name in /proc/PID/stat. The end of the code follows it. */
#define START_CODE_FIELD 23

struct line {
	struct opd_mapped mapped;
	const char *path;
	bool is_code, is_gap; /* A gap has no access at all. The loader leaves them in libraries. */
};

/* The kernel writes a newline in a path as "\012". */
static char *unescape(char *path)
{
	for (char *at = path; (at = strstr(at, "\\012"));) {
		*at++ = '\n';
		memmove(at, at + 3, strlen(at + 3) + 1);
	}
	return path;
}

/* Parses "start-end perms offset major:minor inode   path". */
static bool parse_line(char *text, struct line *line)
{
	struct opd_mapped *mapped = &line->mapped;

	mapped->start = g_ascii_strtoull(text, &text, 16);
	if (*text != '-')
		return false;
	mapped->size = g_ascii_strtoull(text + 1, &text, 16) - mapped->start;
	if (strnlen(text, 6) < 6)
		return false;
	line->is_code = text[3] == 'x';
	line->is_gap = !strncmp(text + 1, "---", 3);
	mapped->is_writable = text[2] == 'w';
	mapped->is_shared = text[4] == 's';
	mapped->offset = g_ascii_strtoull(text + 5, &text, 16);
	mapped->device = g_ascii_strtoull(text, &text, 16) << 32;
	if (*text != ':')
		return false;
	mapped->device |= g_ascii_strtoull(text + 1, &text, 16);
	mapped->inode = g_ascii_strtoull(text, &text, 10);
	line->path = unescape(g_strchug(text));
	return true;
}

static struct opd_record record_of(const struct line *line, uint32_t pid, uint32_t tid)
{
	return (struct opd_record){ .type = OPD_MAPPING,
				    .pid = pid,
				    .tid = tid,
				    .mapped = line->mapped,
				    .text = line->path };
}

/* Returns the neighbour of @record, which is the line @index, in the direction @step. */
static struct opd_neighbour find_neighbour(const GArray *lines, guint index, int step,
					   const struct opd_record *record)
{
	for (int passed = 0; passed <= MOST_BETWEEN && (index += (guint)step) < lines->len;
	     passed++) {
		const struct line *line = &g_array_index(lines, struct line, index);
		bool is_file = *line->path == '/' && !opd_is_anonymous(line->path) &&
			       !line->mapped.is_shared &&
			       line->mapped.inode != record->mapped.inode;

		if (is_file && !line->is_gap)
			return (struct opd_neighbour){
				.record = record_of(line, record->pid, record->tid),
				.is_code = line->is_code,
			};
		if (!line->is_code && !line->is_gap)
			break;
	}
	return (struct opd_neighbour){ 0 };
}

bool opd_scan_mappings(uint32_t pid, uint32_t tid, opd_scan_visitor *visit, void *data)
{
	g_autofree char *text = op_read_text("/proc/%u/maps", tid);
	g_autoptr(GArray) lines = g_array_new(FALSE, FALSE, sizeof(struct line));
	char *rest = text;
	bool any = false;

	for (char *each; (each = strsep(&rest, "\n"));) {
		struct line line = { 0 };

		if (parse_line(each, &line))
			g_array_append_val(lines, line);
	}
	for (guint i = 0; i < lines->len; i++) {
		const struct line *line = &g_array_index(lines, struct line, i);

		if (!line->is_code)
			continue;

		struct opd_record record = record_of(line, pid, tid);
		struct opd_neighbour neighbours[] = { find_neighbour(lines, i, -1, &record),
						      find_neighbour(lines, i, 1, &record) };

		visit(data, &record, neighbours);
		any = true;
	}
	return any;
}

bool opd_read_program_code(uint32_t tid, struct opd_mapped *code)
{
	g_autofree char *path = g_strdup_printf("/proc/%u/stat", tid);
	g_autofree char *text = op_read_privileged_text(path);
	g_autofree char *link = g_strdup_printf("/proc/%u/exe", tid);
	const char *name_end = text ? strrchr(text, ')') : NULL;
	g_auto(GStrv) fields = g_strsplit(name_end && name_end[1] ? name_end + 2 : "", " ", -1);
	struct stat status;

	if (g_strv_length(fields) <= START_CODE_FIELD + 1 || op_stat(link, &status))
		return false;
	*code = (struct opd_mapped){ .start = g_ascii_strtoull(fields[START_CODE_FIELD], NULL, 10),
				     .inode = status.st_ino };
	code->size = g_ascii_strtoull(fields[START_CODE_FIELD + 1], NULL, 10) - code->start;
	return code->size;
}

char *opd_read_application(uint32_t tid)
{
	g_autofree char *link = g_strdup_printf("/proc/%u/exe", tid);
	char *path = op_read_link(link);

	if (path && opd_is_deleted(path))
		*strrchr(path, ' ') = '\0';
	return path;
}

uint64_t opd_find_end_of_private_data(uint32_t tid, uint64_t address)
{
	g_autofree char *text = op_read_text("/proc/%u/maps", tid);
	char *rest = text;

	for (char *each; (each = strsep(&rest, "\n"));) {
		struct line line = { 0 };
		const struct opd_mapped *mapped = &line.mapped;

		if (parse_line(each, &line) && address - mapped->start < mapped->size)
			return mapped->is_writable && !mapped->is_shared && !mapped->inode
				       ? mapped->start + mapped->size
				       : 0;
	}
	return 0;
}

struct opd_process_memory opd_open_memory(uint32_t tid)
{
	g_autofree char *bytes = g_strdup_printf("/proc/%u/mem", tid);
	g_autofree char *pagemap = g_strdup_printf("/proc/%u/pagemap", tid);

	return (struct opd_process_memory){ .bytes = op_open(AT_FDCWD, bytes, 0),
					    .pagemap = op_open(AT_FDCWD, pagemap, 0) };
}

void opd_close_memory(struct opd_process_memory *memory)
{
	op_close(&memory->bytes);
	op_close(&memory->pagemap);
}

size_t opd_read_pagemap(const struct opd_process_memory *memory, uint64_t address,
			uint64_t *entries, size_t count)
{
	ssize_t size = pread(memory->pagemap, entries, count * sizeof(*entries),
			     (off_t)(address / (uint64_t)getpagesize() * sizeof(*entries)));

	return (size_t)MAX(size, 0) / sizeof(*entries);
}
