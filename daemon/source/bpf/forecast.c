#include "daemon/source/bpf/forecast.h"

#include <fcntl.h>

#include "daemon/source/perf/family.h"
#include "libop/files.h"

#define MOST_WORDS 8
#define SCRIPT_HEAD_BYTES 4096

static bool speaks_of_python(const char *text)
{
	return g_regex_match_simple("python|\\.py\\b", text, G_REGEX_RAW | G_REGEX_CASELESS, 0);
}

static bool is_such_a_script(const char *word)
{
	g_autofree char *program = g_find_program_in_path(word);
	OP_AUTO_FD fd = op_open_regular(AT_FDCWD, program ? program : word, NULL);
	char head[SCRIPT_HEAD_BYTES + 1] = "";
	struct stat status;

	/* The files of /proc have no size, and reading some of them waits or takes their data. */
	return fd >= 0 && !fstat(fd, &status) && status.st_size &&
	       read(fd, head, SCRIPT_HEAD_BYTES) > 0 && g_str_has_prefix(head, "#!") &&
	       speaks_of_python(head);
}

static bool suggests_python(const char *command)
{
	g_auto(GStrv) words = NULL;

	if (speaks_of_python(command))
		return true;
	g_shell_parse_argv(command, NULL, &words, NULL);
	for (size_t i = 0; words && words[i] && i < MOST_WORDS; i++) {
		if (is_such_a_script(words[i]))
			return true;
	}
	return false;
}

static bool has_mapped_python(const struct opd_source_options *options)
{
	OP_AUTO(opd_family) family = opd_family_new(options->pids, !options->omits_children);

	for (guint i = 0; i < family->pids->len; i++) {
		g_autofree char *maps =
			op_read_text("/proc/%u/maps", g_array_index(family->pids, uint32_t, i));

		if (maps && strstr(maps, "python"))
			return true;
	}
	return false;
}

bool opd_expects_python(const struct opd_source_options *options, const char *command)
{
	if (!options->events->len)
		return false;
	if (options->target == OP_TARGET_PROCESSES)
		return has_mapped_python(options);
	return op_target_is_launched(options->target) && command && suggests_python(command);
}
