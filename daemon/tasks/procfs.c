#include "daemon/tasks/procfs.h"

#include "libop/files.h"

/* Parses "start-end perms offset major:minor inode   path". */
static bool parse_line(char *line, struct opd_record *record)
{
	struct opd_mapped *mapped = &record->mapped;

	mapped->start = g_ascii_strtoull(line, &line, 16);
	if (*line != '-')
		return false;
	mapped->size = g_ascii_strtoull(line + 1, &line, 16) - mapped->start;
	if (strnlen(line, 6) < 6 || line[3] != 'x')
		return false;
	mapped->offset = g_ascii_strtoull(line + 5, &line, 16);
	mapped->device = g_ascii_strtoull(line, &line, 16) << 32;
	if (*line != ':')
		return false;
	mapped->device |= g_ascii_strtoull(line + 1, &line, 16);
	mapped->inode = g_ascii_strtoull(line, &line, 10);
	record->text = g_strchug(line);
	return true;
}

bool opd_scan_mappings(uint32_t pid, uint32_t tid,
		       void (*found)(void *data, const struct opd_record *record), void *data)
{
	g_autofree char *text = op_read_text("/proc/%u/maps", tid);
	char *rest = text;
	bool any = false;

	for (char *line; (line = strsep(&rest, "\n"));) {
		struct opd_record record = { .type = OPD_MAPPING, .pid = pid, .tid = tid };

		if (!parse_line(line, &record))
			continue;

		g_autoptr(GString) path = g_string_new(record.text);

		g_string_replace(path, "\\012", "\n", 0);
		record.text = path->str;
		found(data, &record);
		any = true;
	}
	return any;
}
