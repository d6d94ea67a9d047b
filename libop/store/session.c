/*
 * A sample file lies at DIRECTORY/samples/SESSION/EVENT/NUMBER.ops. Readers take no lock. Whatever
 * is being made or removed has a name that begins with a dot, and they do not see it.
 */

#include "libop/store/session.h"

#include <fcntl.h>
#include <stdlib.h>

#include "libop/files.h"
#include "libop/privilege/access.h"
#include "libop/rights.h"
#include "libop/text.h"

static bool holds(int parent, const char *folder, const char *name, const char *below)
{
	g_autofree char *path = g_build_filename(folder, name, below, NULL);

	return !faccessat(parent, path, F_OK, 0);
}

bool op_is_oprofile_directory(int parent, const char *path)
{
	g_autofree char *samples = g_build_filename(path, OP_SAMPLES_DIRECTORY, NULL);
	g_autoptr(GPtrArray) names = op_list_directory(parent, samples, NULL);

	for (guint i = 0; names && i < names->len; i++) {
		if (holds(parent, samples, names->pdata[i], "{root}") ||
		    holds(parent, samples, names->pdata[i], "{kern}"))
			return true;
	}
	return false;
}

static void fail_private(const char *directory, GError **error)
{
	g_autofree char *remedy = op_remedy(OP_RIGHT_CLOSED_FILES, op_own_standing());

	op_fail(error, OP_ERROR_PERMISSION, "the sessions in %s are private; %s", directory,
		remedy);
}

GPtrArray *op_session_names(const char *directory, GError **error)
{
	g_autofree char *samples = g_build_filename(directory, OP_SAMPLES_DIRECTORY, NULL);
	g_autoptr(GError) cause = NULL;
	g_autoptr(GPtrArray) names = op_list_directory(AT_FDCWD, samples, &cause);

	if (op_is_oprofile_directory(AT_FDCWD, directory))
		op_fail(error, OP_ERROR_FORMAT,
			"%s was written by OProfile, whose sample files have another format; "
			"convert it with \"opimport --session-dir=NEW %s\"",
			directory, directory);
	else if (names && names->len)
		return g_steal_pointer(&names);
	else if (!names && g_regex_match_simple("/" OP_SAMPLES_DIRECTORY "/[^/]+/*$", directory,
						G_REGEX_RAW, 0))
		op_fail(error, OP_ERROR_NO_SESSION,
			"%s is one session; give the directory that holds " OP_SAMPLES_DIRECTORY
			"/, and session:NAME",
			directory);
	else if (names || cause->code == OP_ERROR_NOT_FOUND)
		op_fail(error, OP_ERROR_NO_SESSION,
			"no session in %s; record one with \"operf COMMAND\" or \"opcontrol "
			"--start\", or give "
			"--session-dir",
			directory);
	else if (cause->code == OP_ERROR_PERMISSION)
		fail_private(directory, error);
	else
		g_propagate_error(error, g_steal_pointer(&cause));
	return NULL;
}

struct op_file_range op_file_range(const char *path)
{
	const char *slash = strrchr(path, '/');
	char *end;
	uint64_t first = g_ascii_strtoull(slash ? slash + 1 : path, &end, 10);
	bool replaces_files = *end == '-';

	return (struct op_file_range){
		.first = first,
		.last = replaces_files ? g_ascii_strtoull(end + 1, NULL, 10) : first,
		.replaces_files = replaces_files,
	};
}

char *op_file_session(const char *path)
{
	g_autofree char *series = g_path_get_dirname(path);

	return g_path_get_dirname(series);
}

GPtrArray *op_series_files(int parent, const char *path, GError **error)
{
	GPtrArray *names = op_list_directory(parent, path, error);
	uint64_t covered = 0;

	/* "-" sorts before ".", so a file comes before all that it replaces. */
	for (guint i = 0; names && i < names->len;) {
		const char *name = names->pdata[i];
		struct op_file_range range = op_file_range(name);

		if (!g_str_has_suffix(name, OP_SAMPLE_SUFFIX) ||
		    (range.last && range.last <= covered)) {
			g_ptr_array_remove_index(names, i);
			continue;
		}
		if (range.replaces_files)
			covered = range.last;
		i++;
	}
	return names;
}

GPtrArray *op_session_files(int parent, const char *path, GError **error)
{
	g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GPtrArray) events = op_list_directory(parent, path, error);

	if (!events)
		return NULL;
	OP_EACH(char, event, events) {
		g_autofree char *folder = g_build_filename(path, event, NULL);
		g_autoptr(GError) cause = NULL;
		g_autoptr(GPtrArray) names = op_series_files(parent, folder, &cause);

		if (!names && cause->code == OP_ERROR_PERMISSION) {
			g_propagate_error(error, g_steal_pointer(&cause));
			return NULL;
		}
		for (guint i = 0; names && i < names->len; i++)
			g_ptr_array_add(files, g_build_filename(folder, names->pdata[i], NULL));
	}
	return g_steal_pointer(&files);
}

/* A link in someone else's directory must not bring in the reader's own profiles. */
static bool check_inside(const GPtrArray *files, const char *directory, GError **error)
{
	OP_EACH(char, path, files) {
		g_autofree char *real = op_real_path(path);

		if (real && !op_is_below(real, directory, ""))
			return op_fail(
				error, OP_ERROR_FORMAT,
				"%s is reached through a link that leads out of %s; give the "
				"directory that really holds it",
				path, directory);
	}
	return true;
}

struct op_session *op_session_open(const char *directory, const char *name, GError **error)
{
	g_autoptr(GPtrArray) names = op_session_names(directory, error);

	if (!names)
		return NULL;
	if (!g_ptr_array_find_with_equal_func(names, name, g_str_equal, NULL)) {
		g_autofree char *known = op_join(names, ", ");

		op_fail(error, OP_ERROR_NO_SESSION, "no session \"%s\" in %s, which has %s", name,
			directory, known);
		return NULL;
	}

	g_autofree char *path = g_build_filename(directory, OP_SAMPLES_DIRECTORY, name, NULL);
	g_autoptr(GPtrArray) files = op_session_files(AT_FDCWD, path, error);

	if (!files) {
		g_autofree char *remedy = op_remedy(OP_RIGHT_CLOSED_FILES, op_own_standing());

		if (error && (*error)->code == OP_ERROR_PERMISSION)
			g_prefix_error(error,
				       "session \"%s\" is private (%s; or its owner can share it "
				       "with chmod -R a+rX, or record with --private=no): ",
				       name, remedy);
		return NULL;
	}
	if (!check_inside(files, directory, error))
		return NULL;

	struct op_session *session = g_new(struct op_session, 1);

	*session = (struct op_session){
		.directory = g_strdup(directory),
		.name = g_strdup(name),
		.files = g_steal_pointer(&files),
	};
	return session;
}

void op_session_close(struct op_session *session)
{
	g_free(session->directory);
	g_free(session->name);
	g_ptr_array_unref(session->files);
	g_free(session);
}
