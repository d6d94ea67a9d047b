/*
 * The file must be able to tell of a full disk while it lies on that disk. So the draft of the next
 * version is made as soon as the last one is in place, and at once takes the room that was freed.
 */

#include "daemon/privileged/metrics_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>

#include "libop/files.h"
#include "libop/replace.h"

#define RESERVED_BYTES 8192
#define LONGEST_MESSAGE (2 * PATH_MAX)

enum action {
	OPEN,
	WRITE,
	REMOVE,
};

struct request {
	enum action action;
	char path[PATH_MAX];
	char text[2 * RESERVED_BYTES];
};

/* A daemon has one such file, which outlasts its parsers. */
static struct {
	const struct op_settings *settings;
	GMutex lock;
	char *path;		      /* The file in use, or NULL. */
	struct op_replacement *draft; /* NULL if it could not be made. */
	bool is_allowed;
} file;

void opd_metrics_file_allow(const struct op_settings *settings)
{
	file.settings = settings;
	file.is_allowed = true;
}

static bool check_allowed(const char *path, GError **error)
{
	OP_SCOPED(op_settings_clear) struct op_settings saved = { 0 };

	if (file.is_allowed && !file.settings && !op_settings_load(&saved, error))
		return false;
	return !g_strcmp0(path,
			  (file.settings ? file.settings : &saved)->values[OP_SET_METRICS_FILE]) ||
	       op_fail(error, OP_ERROR_PERMISSION, "the settings name another file");
}

static bool begin_draft(GError **error)
{
	if (file.draft)
		return true;

	g_autofree char *folder = g_path_get_dirname(file.path);
	OP_AUTO_FD parent = op_open_trusted_directory(folder, false, error);

	if (parent >= 0)
		file.draft = op_replace_entry(parent, file.path, S_IWGRP | S_IWOTH, error);
	if (file.draft)
		fallocate(file.draft->fd, FALLOC_FL_KEEP_SIZE, 0, RESERVED_BYTES);
	return file.draft;
}

/* A new file is for all to read, whatever the umask. Later ones keep the mode of the last. */
static bool commit(const char *text, GError **error)
{
	OP_AUTO(op_replacement) draft = g_steal_pointer(&file.draft);
	bool is_new = draft->old < 0;

	if (!op_write_all(draft->fd, text, strlen(text)))
		return op_fail_errno(error, "cannot write %s", draft->path);
	return op_replacement_commit(draft, error) &&
	       (!is_new || !fchmod(draft->fd, 0644) ||
		op_fail_errno(error, "cannot make %s readable", draft->path));
}

static void let_go(void)
{
	g_clear_pointer(&file.draft, op_replacement_free);
	g_clear_pointer(&file.path, g_free);
}

static void carry_out(const struct request *request, GError **error)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&file.lock);
	bool is_in_use = !g_strcmp0(request->path, file.path);

	if (request->action == REMOVE) {
		if (is_in_use && file.draft)
			unlinkat(file.draft->directory, file.draft->name, 0);
		if (is_in_use)
			let_go();
		return;
	}
	if (!is_in_use) {
		if (!check_allowed(request->path, error))
			return;
		let_go();
		file.path = g_strdup(request->path);
	}
	if (begin_draft(error) && request->action == WRITE) {
		commit(request->text, error);
		begin_draft(NULL);
	}
}

/* The answer is the message of an error, or empty. */
int opd_metrics_file_errand(const struct op_parcel *parcel, struct op_parcel *answer)
{
	const struct request *request = parcel->bytes;
	g_autoptr(GError) error = NULL;

	errno = EINVAL;
	if (parcel->size != sizeof(*request) || request->path[sizeof(request->path) - 1] ||
	    request->text[sizeof(request->text) - 1])
		return -1;
	carry_out(request, &error);
	answer->size = error ? strnlen(error->message, answer->size) : 0;
	if (error)
		memcpy(answer->bytes, error->message, answer->size);
	return 0;
}

static bool ask(enum action action, const char *path, const char *text, GError **error)
{
	g_autofree struct request *request = g_new0(struct request, 1);
	char message[LONGEST_MESSAGE];
	struct op_parcel answer = { .bytes = message, .size = sizeof(message) };

	request->action = action;
	errno = E2BIG;
	if (g_strlcpy(request->path, path, sizeof(request->path)) >= sizeof(request->path) ||
	    g_strlcpy(request->text, text, sizeof(request->text)) >= sizeof(request->text) ||
	    op_run_errand(opd_metrics_file_errand,
			  &(struct op_parcel){ .bytes = request, .size = sizeof(*request) },
			  &answer))
		return op_fail_errno(error, "cannot write %s", path);
	return !answer.size || op_fail(error, OP_ERROR_SYSTEM, "%.*s", (int)answer.size, message);
}

bool opd_metrics_file_open(const char *path, GError **error)
{
	return ask(OPEN, path, "", error);
}

bool opd_metrics_file_write(const char *path, const char *text, GError **error)
{
	return ask(WRITE, path, text, error);
}

void opd_metrics_file_remove(const char *path)
{
	ask(REMOVE, path, "", NULL);
}
