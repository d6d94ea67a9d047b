/*
 * Settings are saved in a key file that people also edit. GKeyFile takes quotes and trailing
 * comments for part of a value, so they are handled here, and a line that could be read in two ways
 * is refused.
 */

#include "libop/control/settings.h"

#include <pwd.h>
#include <stdlib.h>

#include "libop/files.h"
#include "libop/patterns.h"
#include "libop/privilege/access.h"
#include "libop/text.h"

#define GROUP "daemon"
#define LARGEST_FILE (64 << 10)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
/* Without DOTALL, a dot stops at the byte 0x85, which is part of many UTF-8 characters. */
#define ANY_BYTES (G_REGEX_RAW | G_REGEX_DOTALL)
#define COMMENT "\\s+[#;].*"

const char *const op_setting_names[] = {
	[OP_SET_SESSION_DIR] = "session-dir",
	[OP_SET_EVENT] = "event",
	[OP_SET_FREQUENCY] = "frequency",
	[OP_SET_SEPARATE] = "separate",
	[OP_SET_CALLGRAPH] = "callgraph",
	[OP_SET_UNWIND] = "unwind",
	[OP_SET_STACK_SIZE] = "stack-size",
	[OP_SET_VMLINUX] = "vmlinux",
	[OP_SET_IMAGE] = "image",
	[OP_SET_PID] = "pid",
	[OP_SET_CHILDREN] = "children",
	[OP_SET_CGROUP] = "cgroup",
	[OP_SET_RETAIN] = "retain",
	[OP_SET_MAX_SIZE] = "max-size",
	[OP_SET_METRICS_FILE] = "metrics-file",
	[OP_SET_PUSH_STATE_DIR] = "push-state-dir",
	[OP_SET_PRIVATE] = "private",
	[OP_SET_KEEP_IMAGES] = "keep-images",
	[OP_SET_KEEP_QUOTA] = "keep-quota",
	[OP_SET_RING_SIZE] = "ring-size",
	[OP_SET_SERVICE] = "service",
	[OP_SETTINGS] = NULL,
};

static const char *const words_for_nothing[OP_SETTINGS] = {
	[OP_SET_METRICS_FILE] = "none", [OP_SET_SEPARATE] = "none", [OP_SET_VMLINUX] = "none",
	[OP_SET_IMAGE] = "all",		[OP_SET_PID] = "all",	    [OP_SET_CGROUP] = "all",
	[OP_SET_RETAIN] = "none",	[OP_SET_MAX_SIZE] = "none", [OP_SET_CHILDREN] = "yes",
	[OP_SET_SERVICE] = "none",
};

void op_settings_clear(struct op_settings *settings)
{
	for (enum op_setting setting = 0; setting < OP_SETTINGS; setting++)
		g_clear_pointer(&settings->values[setting], g_free);
}

/* The daemon has another working directory, so paths are resolved as they are set. */
static char *resolve_images(const char *list)
{
	g_auto(GStrv) names = op_split_list(list);
	g_autoptr(GPtrArray) patterns = g_ptr_array_new_with_free_func(g_free);
	GString *joined = g_string_new(NULL);

	for (char **name = names; *name; name++)
		op_add_image_pattern(patterns, *name);
	OP_EACH(char, pattern, patterns) {
		g_autoptr(GString) item = g_string_new(pattern);

		g_string_replace(item, ",", "\\,", 0);
		g_string_append_printf(joined, "%s%s", joined->len ? "," : "", item->str);
	}
	return g_string_free(joined, FALSE);
}

static bool takes_path(enum op_setting setting)
{
	return setting == OP_SET_SESSION_DIR || setting == OP_SET_VMLINUX ||
	       setting == OP_SET_METRICS_FILE || setting == OP_SET_PUSH_STATE_DIR;
}

static bool means_nothing(enum op_setting setting, const char *value)
{
	g_autofree char *text = g_strstrip(g_strdup(value));
	const char *nothing = words_for_nothing[setting];

	return !*text || !g_ascii_strcasecmp(text, "default") ||
	       (nothing && !g_ascii_strcasecmp(text, nothing));
}

void op_settings_set(struct op_settings *settings, enum op_setting setting, const char *value)
{
	g_autofree char *text = g_strstrip(g_strdup(value ? value : ""));
	char **slot = &settings->values[setting];

	g_clear_pointer(slot, g_free);
	if (means_nothing(setting, text))
		return;
	if (setting == OP_SET_PID)
		g_strdelimit(text, " \t\n", ',');
	if (takes_path(setting))
		*slot = g_canonicalize_filename(text, NULL);
	else
		*slot = setting == OP_SET_IMAGE ? resolve_images(text) : g_steal_pointer(&text);
}

/*
 * Returns our folder in the XDG directory @usual or, if that is another user's, in @below_home of
 * our own home. sudo may keep the caller's HOME, and root must not take settings from there.
 */
static char *own_directory(const char *usual, const char *below_home)
{
	g_autofree char *existing = g_strdup(usual);
	struct stat status = { 0 };

	while (op_stat(existing, &status) && strlen(existing) > 1) {
		g_autofree char *child = existing;

		existing = g_path_get_dirname(child);
	}

	const struct passwd *user = status.st_uid == geteuid() ? NULL : getpwuid(geteuid());

	if (user)
		return g_build_filename(user->pw_dir, below_home, "opsight", NULL);
	return g_build_filename(usual, "opsight", NULL);
}

static const char *chosen_home(void)
{
	const char *home = g_getenv(OP_HOME_VARIABLE);

	return home && *home ? home : NULL;
}

char *op_settings_path(void)
{
	g_autofree char *directory = chosen_home()
					     ? g_strdup(chosen_home())
					     : own_directory(g_get_user_config_dir(), ".config");

	return g_build_filename(directory, "daemon.conf", NULL);
}

char *op_settings_directory(const struct op_settings *settings)
{
	if (settings->values[OP_SET_SESSION_DIR])
		return g_strdup(settings->values[OP_SET_SESSION_DIR]);
	if (chosen_home())
		return g_canonicalize_filename(chosen_home(), NULL);
	return geteuid() ? own_directory(g_get_user_data_dir(), ".local/share")
			 : g_strdup(OP_SYSTEM_DIRECTORY);
}

/* Returns @typed without its quotes and comment, which a key file would take for part of it. */
static char *bare_value(enum op_setting setting, const char *typed, GError **error)
{
	g_auto(GStrv) quoted =
		g_regex_split_simple("^([\"'])(.*?)\\1(?:" COMMENT "|\\s*)$", typed, ANY_BYTES, 0);
	g_auto(GStrv) plain = g_regex_split_simple(COMMENT, typed, ANY_BYTES, 0);
	bool is_quoted = g_strv_length(quoted) > 2;
	bool is_path = takes_path(setting);
	const char *unquoted = *plain ? *plain : "";
	const char *value = is_quoted ? quoted[2] : unquoted;

	if (!is_quoted && g_strv_length(plain) > 1 &&
	    (is_path || setting == OP_SET_IMAGE || setting == OP_SET_CGROUP))
		op_fail(error, OP_ERROR_FORMAT,
			"%s=%s may end in a comment; put the path in quotes",
			op_setting_names[setting], typed);
	else if (is_path && *value != '/' && !means_nothing(setting, value))
		op_fail(error, OP_ERROR_FORMAT, "%s=%s must be a path that begins with /",
			op_setting_names[setting], typed);
	else
		return g_strdup(value);
	return NULL;
}

/* Escapes are checked here, as some releases of GLib give both text and an error for a bad one. */
static char *get_text(GKeyFile *file, const char *group, const char *key, GError **error)
{
	g_autofree char *raw = g_key_file_get_value(file, group, key, NULL);

	for (const char *at = raw; at && (at = strchr(at, '\\')); at += 2) {
		if (!at[1] || !strchr("sntr\\", at[1])) {
			op_fail(error, OP_ERROR_FORMAT,
				"%s=%s has a backslash that must be doubled", key, raw);
			return NULL;
		}
	}
	return g_key_file_get_string(file, group, key, error);
}

static bool read_group(struct op_settings *settings, GKeyFile *file, const char *group,
		       GError **error)
{
	g_auto(GStrv) keys = g_key_file_get_keys(file, group, NULL, NULL);

	if (g_ascii_strcasecmp(group, GROUP) != 0)
		return op_fail(error, OP_ERROR_FORMAT, "the section must be [" GROUP "], not [%s]",
			       group);
	for (char **key = keys; *key; key++) {
		int setting = op_parse_choice(*key, "a key", op_setting_names, error);
		g_autofree char *typed = setting < 0 ? NULL : get_text(file, group, *key, error);
		g_autofree char *value =
			typed ? bare_value((enum op_setting)setting, typed, error) : NULL;

		if (!value)
			return false;
		op_settings_set(settings, (enum op_setting)setting, value);
	}
	return true;
}

static bool parse(GKeyFile *file, char *text, size_t size, GError **error)
{
	size_t skipped = g_str_has_prefix(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;

	if (strlen(text) != size)
		return op_fail(error, OP_ERROR_FORMAT, "it is not UTF-8 text");
	return g_key_file_load_from_data(file, g_strdelimit(text + skipped, "\r", '\n'),
					 size - skipped, G_KEY_FILE_NONE, error);
}

static char *read_file(const char *path, size_t *size, GError **error)
{
	OP_AUTO_FD fd = op_open(AT_FDCWD, path, O_NONBLOCK);
	g_autofree char *text = g_malloc0(LARGEST_FILE + 1);
	ssize_t got = fd < 0 ? -1 : read(fd, text, LARGEST_FILE);

	*size = (size_t)MAX(got, 0);
	return got >= 0 || op_fail_errno(error, "it is unreadable") ? g_steal_pointer(&text) : NULL;
}

bool op_settings_load(struct op_settings *settings, GError **error)
{
	g_autofree char *path = op_settings_path();
	g_autoptr(GKeyFile) file = g_key_file_new();
	g_autoptr(GError) cause = NULL;
	g_autofree char *text = NULL;
	struct stat status;
	size_t size;

	/* The daemon has another working directory. */
	if (chosen_home() && !g_path_is_absolute(chosen_home()))
		return op_fail(error, OP_ERROR_USAGE,
			       OP_HOME_VARIABLE "=%s must be a path that begins with /",
			       chosen_home());
	if (op_stat(path, &status))
		return true;
	if (!S_ISREG(status.st_mode) || status.st_size > LARGEST_FILE)
		op_fail(&cause, OP_ERROR_FORMAT, "it is not a regular file of at most 64 KiB");
	else if ((text = read_file(path, &size, &cause)))
		parse(file, text, size, &cause);

	g_auto(GStrv) groups = g_key_file_get_groups(file, NULL);

	for (char **group = groups; *group && !cause; group++)
		read_group(settings, file, *group, &cause);
	return !cause || op_fail(error, OP_ERROR_FORMAT,
				 "cannot read the settings in %s: %s; mend or remove the file",
				 path, cause->message);
}

/* Returns @value in quotes if bare_value() would otherwise change it. */
static char *quote(const char *value)
{
	const char *delimiter = strchr(value, '"') ? "'" : "\"";

	return g_regex_match_simple("^[\"']|" COMMENT, value, ANY_BYTES, 0)
		       ? g_strconcat(delimiter, value, delimiter, NULL)
		       : g_strdup(value);
}

bool op_settings_save(const struct op_settings *settings, GError **error)
{
	g_autofree char *path = op_settings_path();
	g_autofree char *directory = g_path_get_dirname(path);
	g_autoptr(GKeyFile) file = g_key_file_new();

	for (enum op_setting setting = 0; setting < OP_SETTINGS; setting++) {
		g_autofree char *value =
			settings->values[setting] ? quote(settings->values[setting]) : NULL;

		if (value)
			g_key_file_set_string(file, GROUP, op_setting_names[setting], value);
	}
	if (g_mkdir_with_parents(directory, 0700))
		return op_fail_errno(error, "cannot save the settings in %s", directory);
	return g_key_file_save_to_file(file, path, error);
}

char *op_settings_describe(const struct op_settings *settings)
{
	g_autoptr(GPtrArray) words = g_ptr_array_new_with_free_func(g_free);

	for (enum op_setting setting = 0; setting < OP_SETTINGS; setting++) {
		if (settings->values[setting])
			g_ptr_array_add(words, g_strdup_printf("--%s=%s", op_setting_names[setting],
							       settings->values[setting]));
	}
	g_ptr_array_add(words, NULL);
	return op_quote_command((const char *const *)words->pdata);
}
