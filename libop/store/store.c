/*
 * Readers take no lock, so a session appears and disappears by a rename. A copy is made under a
 * hidden name first, and a session is renamed to a hidden name before it is deleted.
 */

#include "libop/store/store.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>

#include "libop/files.h"
#include "libop/privilege/access.h"
#include "libop/privilege/writing.h"
#include "libop/store/origin.h"
#include "libop/store/reader.h"

#define LOCK_FILE "writer.lock"
#define LONGEST_NAME 200

static mode_t directory_mode(const struct op_store *store)
{
	return store->is_private ? 0700 : 0777;
}

mode_t op_store_file_mode(const struct op_store *store)
{
	return directory_mode(store) & 0666;
}

static bool take_lock(struct op_store *store, int directory, GError **error)
{
	struct stat status;
	bool is_anothers = !fstatat(directory, LOCK_FILE, &status, AT_SYMLINK_NOFOLLOW) &&
			   status.st_uid != geteuid();
	int flags = O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;

	/* Only those who may write can open the file, so no mere reader can block recording. */
	store->lock = openat(directory, LOCK_FILE, flags | O_EXCL, 0620);
	if (store->lock >= 0)
		op_hand_over(store->lock, directory);
	else if (errno == EEXIST)
		store->lock = openat(directory, LOCK_FILE, flags, 0620);
	if (store->lock < 0)
		return errno == EACCES && is_anothers ? op_fail(error, OP_ERROR_PERMISSION,
								"another user has recorded there")
						      : op_fail_errno(error, "%s", LOCK_FILE);
	if (!flock(store->lock, LOCK_EX | LOCK_NB))
		return true;
	if (errno != EWOULDBLOCK)
		return op_fail_errno(error, "cannot lock %s", LOCK_FILE);
	return op_fail(error, OP_ERROR_BUSY, "another recorder is writing there");
}

static bool open_folders(struct op_store *store, bool locks, GError **error)
{
	if (!*store->path)
		return op_fail(error, OP_ERROR_USAGE, "its name is empty");

	int directory = store->directory = op_open_trusted_directory(store->path, true, error);

	if (directory < 0)
		return false;
	if (op_is_oprofile_directory(directory, "."))
		return op_fail(error, OP_ERROR_FORMAT, "it holds sessions written by OProfile");
	store->stamp = op_directory_stamp(directory, ".");
	if (locks && !take_lock(store, directory, error))
		return false;
	store->samples = op_open_subdirectory(directory, OP_SAMPLES_DIRECTORY, 0777, error);
	if (store->samples < 0)
		return false;
	store->images = op_open_subdirectory(directory, OP_IMAGES_DIRECTORY, 0777, error);
	return store->images >= 0 && (!faccessat(store->samples, ".", W_OK, AT_EACCESS) ||
				      op_fail_errno(error, "%s", OP_SAMPLES_DIRECTORY));
}

static struct op_store *open_store(const char *path, bool is_private, bool locks, GError **error)
{
	OP_AUTO(op_store) store = g_new(struct op_store, 1);
	g_autoptr(GError) cause = NULL;

	*store = (struct op_store){
		.path = g_strdup(path),
		.directory = -1,
		.samples = -1,
		.images = -1,
		.lock = -1,
		.is_private = is_private,
	};
	if (open_folders(store, locks, &cause))
		return g_steal_pointer(&store);
	op_fail(error, (enum op_error)cause->code,
		"cannot write to the session directory %s (%s); choose another with --session-dir",
		path, cause->message);
	return NULL;
}

struct op_store *op_store_open(const char *path, bool is_private, GError **error)
{
	return open_store(path, is_private, true, error);
}

struct op_store *op_store_share(const char *path, bool is_private, GError **error)
{
	return open_store(path, is_private, false, error);
}

void op_store_close(struct op_store *store)
{
	op_close(&store->directory);
	op_close(&store->samples);
	op_close(&store->images);
	op_close(&store->lock);
	g_free(store->path);
	g_free(store);
}

bool op_store_is_removed(const struct op_store *store)
{
	return op_is_removed(store->samples);
}

bool op_holds_history(const char *directory)
{
	g_autofree char *session =
		g_build_filename(directory, OP_SAMPLES_DIRECTORY, OP_CURRENT_SESSION, NULL);
	g_autoptr(GPtrArray) files = op_session_files(AT_FDCWD, session, NULL);

	for (guint i = files ? files->len : 0; i--;) {
		OP_AUTO(op_reader) reader = op_reader_open(AT_FDCWD, files->pdata[i], NULL);
		const struct op_header *header = reader ? op_reader_header(reader) : NULL;

		/* In a session of version 0.1.0, only a roll-up shows the bound. */
		if (op_file_range(files->pdata[i]).replaces_files ||
		    (header && header->is_bounded && header->directory_stamp != OP_ARCHIVE_STAMP))
			return true;
	}
	return false;
}

bool op_store_check_replaceable(const struct op_store *store, GError **error)
{
	return !op_holds_history(store->path) ||
	       op_fail(error, OP_ERROR_USAGE,
		       "%s holds the history of an always-on daemon, which a new session would "
		       "push out; choose another directory with --session-dir",
		       store->path);
}

static bool has_session(const struct op_store *store, const char *name)
{
	struct stat status;

	return !op_stat_at(store->samples, name, &status, AT_SYMLINK_NOFOLLOW);
}

/* Returns N if @name is that of the older unsaved session N, and otherwise 0. */
static uint64_t unsaved_number(const char *name)
{
	size_t start = strlen(OP_UNSAVED_PREFIX);
	guint64 number = 0;

	if (g_str_has_prefix(name, OP_UNSAVED_PREFIX) && name[start] != '0')
		g_ascii_string_to_unsigned(name + start, 10, 1, G_MAXINT64, &number, NULL);
	return number;
}

bool op_store_check_new_name(const struct op_store *store, const char *name, GError **error)
{
	if (!*name || *name == '.' || strpbrk(name, "/,") || strlen(name) > LONGEST_NAME)
		return op_fail(error, OP_ERROR_USAGE,
			       "\"%s\" cannot name a session: use 1 to %d characters, no slash or "
			       "comma, and no leading dot",
			       name, LONGEST_NAME);
	if (g_str_equal(name, OP_CURRENT_SESSION) || g_str_equal(name, OP_PREVIOUS_SESSION))
		return op_fail(error, OP_ERROR_USAGE,
			       "the session \"%s\" is replaced by each run; choose another name",
			       name);
	if (unsaved_number(name))
		return op_fail(error, OP_ERROR_USAGE,
			       "names like \"%s\" are for older runs, which later runs remove; "
			       "choose another name",
			       name);
	if (has_session(store, name))
		return op_fail(error, OP_ERROR_USAGE,
			       "session \"%s\" exists; choose another name, or remove %s/%s/%s",
			       name, store->path, OP_SAMPLES_DIRECTORY, name);
	return true;
}

static bool rename_session(struct op_store *store, const char *from, const char *to, GError **error)
{
	return !op_rename_in(store->samples, from, to) ||
	       op_fail_errno(error, "cannot rename session \"%s\" in %s", from, store->path);
}

bool op_store_remove(struct op_store *store, const char *name, GError **error)
{
	g_autofree char *hidden = g_strdup_printf(".removed-%" PRIu64, op_clock(CLOCK_REALTIME));

	if (!has_session(store, name))
		return true;
	/* Readers see all of the session or none. What root wrote here may be beyond removal. */
	if (!rename_session(store, name, hidden, error))
		return false;
	op_remove_tree(store->samples, hidden, NULL);
	return true;
}

static char *unsaved_name(uint64_t number)
{
	return g_strdup_printf(OP_UNSAVED_PREFIX "%" PRIu64, number);
}

/*
 * Gives the previous session the next number among the unsaved ones, and removes the oldest of
 * them. A session keeps its number for as long as it exists, so a name from a listing stays right.
 */
static bool retire_previous(struct op_store *store, GError **error)
{
	g_autoptr(GPtrArray) names = op_list_directory(store->samples, ".", error);
	g_autoptr(GArray) numbers = g_array_new(FALSE, FALSE, sizeof(uint64_t));
	uint64_t next = 1;

	if (!names)
		return false;
	OP_EACH(char, name, names) {
		uint64_t number = unsaved_number(name);

		if (number)
			g_array_append_val(numbers, number);
		next = MAX(next, number + 1);
	}

	g_autofree char *retired = unsaved_name(next);

	if (!rename_session(store, OP_PREVIOUS_SESSION, retired, error))
		return false;
	g_array_sort(g_array_append_val(numbers, next), op_compare_keys);
	/* Two more sessions are to come: the previous one and the new current one. */
	for (guint i = 0; numbers->len - i + 2 > OP_MOST_UNSAVED_SESSIONS; i++) {
		g_autofree char *oldest = unsaved_name(g_array_index(numbers, uint64_t, i));

		if (!op_store_remove(store, oldest, error))
			return false;
	}
	return true;
}

bool op_store_rotate(struct op_store *store, GError **error)
{
	if (!has_session(store, OP_CURRENT_SESSION))
		return true;
	return (!has_session(store, OP_PREVIOUS_SESSION) || retire_previous(store, error)) &&
	       rename_session(store, OP_CURRENT_SESSION, OP_PREVIOUS_SESSION, error);
}

bool op_store_publish(struct op_store *store, const char *hidden, GError **error)
{
	return op_store_rotate(store, error) &&
	       rename_session(store, hidden, OP_CURRENT_SESSION, error);
}

/* Opens the folder for @event in @session, creating both. Returns -1 or the descriptor. */
static int open_series(struct op_store *store, const char *session, const char *event,
		       GError **error)
{
	g_autofree char *name = g_strcanon(g_strndup(event, LONGEST_NAME),
					   G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-", '_');
	OP_AUTO_FD folder =
		op_open_subdirectory(store->samples, session, directory_mode(store), error);

	return folder < 0 ? -1 : op_open_subdirectory(folder, name, directory_mode(store), error);
}

/* Returns the name of the next file in the folder @series, or NULL if that is -1 or unreadable. */
static char *next_file_name(int series, GError **error)
{
	g_autoptr(GPtrArray) names = series < 0 ? NULL : op_list_directory(series, ".", error);
	uint64_t last = 0;

	if (!names)
		return NULL;
	OP_EACH(char, existing, names)
		last = MAX(last, op_file_range(existing).last);
	return g_strdup_printf("%08" PRIu64 OP_SAMPLE_SUFFIX, last + 1);
}

struct op_replacement *op_store_draft_file(struct op_store *store, const char *session,
					   const char *event, GError **error)
{
	OP_AUTO_FD series = open_series(store, session, event, error);
	g_autofree char *name = next_file_name(series, error);

	return name ? op_replace_entry(series, name, 0777 & ~directory_mode(store), error) : NULL;
}

int op_store_create_file(struct op_store *store, const char *session, const char *event,
			 GError **error)
{
	OP_AUTO_FD series = open_series(store, session, event, error);
	g_autofree char *name = next_file_name(series, error);

	if (!name)
		return -1;

	int fd = op_create_at(series, name, O_WRONLY | O_CREAT | O_EXCL, op_store_file_mode(store));

	if (fd < 0)
		op_fail_errno(error, "cannot create a sample file in %s", store->path);
	return fd;
}

static bool copy_current(struct op_store *store, const char *name, GError **error)
{
	g_autoptr(GPtrArray) files = op_session_files(store->samples, OP_CURRENT_SESSION, error);

	if (!files)
		return false;
	OP_EACH(char, file, files) {
		g_auto(GStrv) parts = g_strsplit(file, "/", 3);
		OP_AUTO_FD series = open_series(store, OP_CURRENT_SESSION, parts[1], error);
		OP_AUTO_FD from = -1;
		OP_AUTO_FD target = series < 0 ? -1 : open_series(store, name, parts[1], error);
		struct stat status;

		if (target < 0)
			return false;

		/* Cursors and archives know the files of a recording by their numbers. */
		OP_AUTO_FD to = openat(target, parts[2], O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
				       op_store_file_mode(store));

		from = openat(series, parts[2], O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
		if (to < 0 || from < 0 || fstat(from, &status) ||
		    fchmod(to, status.st_mode & 0666) || !op_copy_contents(from, to))
			return op_fail_errno(error, "cannot copy %s", file);
	}
	return true;
}

bool op_store_save(struct op_store *store, const char *name, bool also_current, GError **error)
{
	static const char partial[] = ".saving";

	if (!op_store_check_new_name(store, name, error))
		return false;
	if (!has_session(store, OP_CURRENT_SESSION))
		return op_fail(error, OP_ERROR_NO_SESSION, "%s has no current session to save",
			       store->path);
	if (!also_current)
		return rename_session(store, OP_CURRENT_SESSION, name, error);
	return op_remove_tree(store->samples, partial, error) &&
	       copy_current(store, partial, error) && rename_session(store, partial, name, error);
}

static void note_run(void *highest, G_GNUC_UNUSED uint64_t time, uint64_t run,
		     G_GNUC_UNUSED enum op_counter counter, G_GNUC_UNUSED uint64_t amount)
{
	*(uint64_t *)highest = MAX(*(uint64_t *)highest, run);
}

uint64_t op_store_next_run(const struct op_store *store, const char *session)
{
	g_autoptr(GPtrArray) files = op_session_files(store->samples, session, NULL);
	OP_AUTO(op_tables) tables = op_tables_new();
	uint64_t highest = 0;
	struct op_visitor visitor = { .tables = tables, .counter = note_run, .data = &highest };

	for (guint i = 0; files && i < files->len; i++) {
		OP_AUTO(op_reader) reader = op_reader_open(store->samples, files->pdata[i], NULL);

		if (reader)
			op_reader_read(reader, &visitor);
	}
	return highest + 1;
}
