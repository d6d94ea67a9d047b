/*
 * A pusher may not write to the session directory, so its progress is a key file in its outbox. The
 * file outlives it, which is how a pusher that has died still shows, with a lag that grows.
 */
#include "libop/control/push_progress.h"

#include <fcntl.h>
#include <stdlib.h>

#include "libop/files.h"
#include "libop/privilege/access.h"

#define UNIT_STATE_DIRECTORY "/var/lib/opsight-push"
#define GROUP "progress"
#define LARGEST_FILE 1024

char *op_push_state_directory(void)
{
	const char *base = g_getenv("XDG_STATE_HOME");

	return base && *base
		       ? g_build_filename(base, PACKAGE_TARNAME, NULL)
		       : g_build_filename(g_get_home_dir(), ".local/state", PACKAGE_TARNAME, NULL);
}

/* Unlike the flock() that keeps other pushers out, this lock can be tested without being taken. */
void op_push_mark_running(int outbox)
{
	fcntl(outbox, F_OFD_SETLK, &(struct flock){ .l_type = F_RDLCK });
}

static bool is_marked_running(int outbox)
{
	struct flock lock = { .l_type = F_WRLCK };

	return !fcntl(outbox, F_OFD_GETLK, &lock) && lock.l_type != F_UNLCK;
}

/* Returns text that is the same for every path to @directory. */
static char *identify(const char *directory)
{
	g_autofree char *real = op_real_path(directory);

	return g_compute_checksum_for_string(G_CHECKSUM_SHA256, real ? real : directory, -1);
}

bool op_push_progress_save(const char *outbox, const char *session_directory,
			   const struct op_push_progress *progress, GError **error)
{
	g_autoptr(GKeyFile) file = g_key_file_new();
	g_autofree char *path = g_build_filename(outbox, OP_PUSH_PROGRESS_FILE, NULL);
	g_autofree char *identity = identify(session_directory);

	g_key_file_set_value(file, GROUP, "directory", identity);
	g_key_file_set_uint64(file, GROUP, "done_until", progress->done_until);
	g_key_file_set_uint64(file, GROUP, "sent", progress->sent);
	g_key_file_set_uint64(file, GROUP, "skipped", progress->skipped);
	g_key_file_set_uint64(file, GROUP, "unconfirmed", progress->unconfirmed);

	g_autofree char *text = g_key_file_to_data(file, NULL, NULL);

	return g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_CONSISTENT, 0600,
					error);
}

/* Fails unless the open folder @outbox is that of a pusher of the directory with @identity. */
static bool load(int outbox, const char *identity, struct op_push_progress *progress)
{
	OP_AUTO_FD fd = op_open_regular(outbox, OP_PUSH_PROGRESS_FILE, NULL);
	g_autoptr(GKeyFile) file = g_key_file_new();
	char text[LARGEST_FILE];
	ssize_t size = fd < 0 ? -1 : read(fd, text, sizeof(text));

	if (size <= 0 || !g_key_file_load_from_data(file, text, (gsize)size, G_KEY_FILE_NONE, NULL))
		return false;

	g_autofree char *directory = g_key_file_get_value(file, GROUP, "directory", NULL);

	*progress = (struct op_push_progress){
		.done_until = g_key_file_get_uint64(file, GROUP, "done_until", NULL),
		.sent = g_key_file_get_uint64(file, GROUP, "sent", NULL),
		.skipped = g_key_file_get_uint64(file, GROUP, "skipped", NULL),
		.unconfirmed = g_key_file_get_uint64(file, GROUP, "unconfirmed", NULL),
		.is_running = is_marked_running(outbox),
	};
	return progress->done_until && !g_strcmp0(directory, identity);
}

/* The outbox of a former server stays behind, and must not stand for the pusher that followed. */
static bool tells_more(const struct op_push_progress *a, const struct op_push_progress *b)
{
	if (a->is_running != b->is_running)
		return a->is_running;
	return a->is_running ? a->done_until < b->done_until : a->done_until > b->done_until;
}

static void search(const char *state_directory, const char *identity, struct op_push_progress *best)
{
	OP_AUTO_FD directory = op_open(AT_FDCWD, state_directory, O_DIRECTORY);
	g_autoptr(GPtrArray) names = directory < 0 ? NULL : op_list_directory(directory, ".", NULL);

	for (guint i = 0; names && i < names->len; i++) {
		OP_AUTO_FD outbox =
			g_str_has_prefix(names->pdata[i], OP_OUTBOX_PREFIX)
				? op_open_subdirectory(directory, names->pdata[i], 0, NULL)
				: -1;
		struct op_push_progress found;

		if (outbox >= 0 && load(outbox, identity, &found) && tells_more(&found, best))
			*best = found;
	}
}

bool op_push_progress_find(const char *state_directory, const char *session_directory,
			   struct op_push_progress *progress)
{
	g_autofree char *identity = identify(session_directory), *usual = op_push_state_directory();

	*progress = (struct op_push_progress){ 0 };
	search(state_directory ? state_directory : usual, identity, progress);
	if (!state_directory)
		search(UNIT_STATE_DIRECTORY, identity, progress);
	return progress->done_until;
}
