#include "daemon/source/bpf/forecast.h"

#include "libop/files.h"
#include "libop/privilege/access.h"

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

bool opd_command_suggests_python(const char *command)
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

bool opd_processes_suggest_python(const GArray *pids)
{
	for (guint i = 0; i < pids->len; i++) {
		g_autofree char *link =
			g_strdup_printf("/proc/%u/exe", g_array_index(pids, uint32_t, i));
		g_autofree char *program = op_read_link(link);

		if (program && strstr(program, "/python"))
			return true;
	}
	return false;
}
