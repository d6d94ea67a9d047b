/*
 * A kept image is named IDENTITY-SIZE-HASH, and its other files add a suffix that begins with a
 * dot. A copy gets its name only once it is complete. Nothing counts references: pruning reads the
 * images of all sessions, and removes the files that belong to none.
 *
 * Sessions store the names of their functions, so a copy adds only lines and code, and may go when
 * space is short. That is not so for the files named IDENTITY-SIZE, without a hash. They belong to
 * older sessions, which have their names from them, or to generated code.
 */

#include "libop/store/kept.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/statvfs.h>

#include "libop/files.h"
#include "libop/privilege/access.h"
#include "libop/privilege/writing.h"
#include "libop/reach.h"
#include "libop/store/reader.h"

#define LONGEST_IDENTITY 128

char *op_kept_name(const struct op_image *image, const char *suffix)
{
	g_autofree char *stamp = g_strdup_printf("%016" PRIx64, image->stamp);
	const char *hash = image->hash ? image->hash : stamp;
	const char *identity = image->build_id ? image->build_id : image->content_hash;

	if (image->hash || image->stamp)
		return g_strdup_printf("%.*s-%" PRIu64 "-%.*s%s", LONGEST_IDENTITY,
				       identity ? identity : hash, image->size, OP_HASH_DIGITS,
				       hash, suffix);
	/* Only an archive keeps the source of a script that the recorder did not find. */
	if (!identity && image->kind == OP_IMAGE_SCRIPT)
		identity = "0";
	/* The size tells a stripped file from the same build with its symbols. */
	return identity ? g_strdup_printf("%.*s-%" PRIu64 "%s", LONGEST_IDENTITY, identity,
					  image->size, suffix)
			: NULL;
}

char *op_kept_source_suffix(const char *name, bool is_newer)
{
	g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA1, name, -1);

	return g_strconcat(".source-", hash, is_newer ? ".newer" : NULL, NULL);
}

/* Returns the part of the file name @name before its suffix, or NULL if it is not one of ours. */
static char *stem_of(const char *name)
{
	g_autofree char *stem = g_strndup(name, strcspn(name, "."));

	return strchr(stem, '-') && !stem[strspn(stem, "0123456789abcdef-")]
		       ? g_steal_pointer(&stem)
		       : NULL;
}

char *op_kept_path(const char *directory, const struct op_image *image, const char *suffix)
{
	g_autofree char *name = op_kept_name(image, suffix);

	return name ? g_build_filename(directory, OP_IMAGES_DIRECTORY, name, NULL) : NULL;
}

uint64_t op_kept_size(const struct op_store *store)
{
	g_autoptr(GPtrArray) names = op_list_directory(store->images, ".", NULL);
	uint64_t size = 0;
	struct stat status;

	for (guint i = 0; names && i < names->len; i++) {
		if (!op_stat_at(store->images, names->pdata[i], &status, AT_SYMLINK_NOFOLLOW))
			size += (uint64_t)status.st_size;
	}
	return size;
}

/* The copies that belong to one image: a run of the sorted names in the folder. */
struct copies {
	uint64_t last_used; /* The sort key. */
	uint64_t size;
	guint first, end;
};

static bool holds_names(const char *name)
{
	return g_str_has_suffix(name, OP_KEPT_NAMES_SUFFIX);
}

/* Returns the struct copies of each image in @names that can do without them, except @spared. */
static GArray *list_dispensable(const struct op_store *store, const GPtrArray *names,
				const char *spared)
{
	GArray *list = OP_SLOTS_NEW(struct copies);
	g_autofree char *last_stem = NULL;
	struct stat status;

	for (guint i = 0; i < names->len; i++) {
		g_autofree char *stem = stem_of(names->pdata[i]);

		if (!stem || strchr(stem, '-') == strrchr(stem, '-') || !g_strcmp0(stem, spared) ||
		    holds_names(names->pdata[i]) ||
		    op_stat_at(store->images, names->pdata[i], &status, AT_SYMLINK_NOFOLLOW))
			continue;
		if (g_strcmp0(stem, last_stem) != 0)
			g_array_append_vals(list, &(struct copies){ .first = i }, 1);

		struct copies *copies = &g_array_index(list, struct copies, list->len - 1);

		copies->last_used = MAX(copies->last_used, op_nanoseconds(status.st_ctim));
		copies->size += (uint64_t)status.st_size;
		copies->end = i + 1;
		g_free(last_stem);
		last_stem = g_steal_pointer(&stem);
	}
	g_array_sort(list, op_compare_keys);
	return list;
}

/* Removes the least recently used copies until @wanted bytes are free, or none if that cannot be.
 */
static bool free_bytes(struct op_store *store, uint64_t wanted, const struct op_image *spared)
{
	g_autoptr(GPtrArray) names = op_list_directory(store->images, ".", NULL);
	g_autofree char *stem = spared ? op_kept_name(spared, "") : NULL;
	g_autoptr(GArray) list = names ? list_dispensable(store, names, stem) : NULL;
	uint64_t freed = 0;
	guint count = 0;

	while (list && count < list->len && freed < wanted)
		freed += g_array_index(list, struct copies, count++).size;
	while (freed >= wanted && count--) {
		const struct copies *copies = &g_array_index(list, struct copies, count);

		for (guint i = copies->first; i < copies->end; i++) {
			if (!holds_names(names->pdata[i]))
				op_unlink_at(store->images, names->pdata[i], 0);
		}
	}
	return freed >= wanted;
}

bool op_kept_make_room(struct op_store *store, const struct op_kept_request *request,
		       GError **error)
{
	uint64_t over_quota =
		op_sub_saturating(op_kept_size(store) + request->size, request->quota);
	struct statvfs disk;
	/* A copy leaves at least its own size free, for the samples. */
	uint64_t over_disk =
		fstatvfs(store->images, &disk) || !disk.f_blocks
			? 0
			: op_sub_saturating(2 * request->size, disk.f_bavail * disk.f_frsize);
	uint64_t wanted = MAX(over_quota, over_disk);

	if (!wanted || (request->may_remove && free_bytes(store, wanted, request->image)))
		return true;
	return op_fail(error, OP_ERROR_DISK_FULL, "%s",
		       over_quota ? "the kept files would exceed --keep-quota"
				  : "the disk is nearly full");
}

bool op_kept_touch(const struct op_store *store, const char *name)
{
	const struct timespec times[] = { { .tv_nsec = UTIME_NOW }, { .tv_nsec = UTIME_OMIT } };
	struct stat status;

	return !op_set_times_at(store->images, name, times) ||
	       !op_stat_at(store->images, name, &status, 0);
}

bool op_kept_may_show(const struct op_store *store, int fd)
{
	return op_is_as_reachable(fd, store->directory);
}

/* Returns the hidden name of a copy in progress. Processes without the lock each need their own. */
static char *partial_name(const struct op_store *store)
{
	return store->lock >= 0 ? g_strdup(".partial") : g_strdup_printf(".partial-%d", getpid());
}

bool op_kept_finish_copy(struct op_store *store, const char *name, GError **error)
{
	g_autofree char *partial = partial_name(store);
	bool is_named = !name || !op_rename_in(store->images, partial, name) ||
			op_fail_errno(error, "cannot name the copy");

	op_unlink_at(store->images, partial, 0);
	return is_named;
}

void op_kept_date_copy(const struct op_store *store, struct timespec time)
{
	g_autofree char *partial = partial_name(store);

	op_set_times_at(store->images, partial, (struct timespec[]){ time, time });
}

int op_kept_start_file(struct op_store *store, bool is_shown, GError **error)
{
	g_autofree char *partial = partial_name(store);

	op_unlink_at(store->images, partial, 0);

	int fd = op_create_at(store->images, partial, O_RDWR | O_CREAT | O_EXCL,
			      op_store_file_mode(store) & (is_shown ? 0644 : 0600));

	if (fd < 0)
		op_fail_errno(error, "cannot copy it");
	return fd;
}

int op_kept_start_copy(struct op_store *store, int from, GError **error)
{
	OP_AUTO_FD to = op_kept_start_file(store, op_kept_may_show(store, from), error);

	if (to < 0 || op_copy_contents(from, to))
		return g_steal_fd(&to);
	op_fail_errno(error, "cannot copy it");
	op_kept_finish_copy(store, NULL, NULL);
	return -1;
}

static bool read_images(const struct op_store *store, const char *session, struct op_tables *tables)
{
	g_autoptr(GPtrArray) files = op_session_files(store->samples, session, NULL);

	if (!files)
		return false;
	OP_EACH(char, file, files) {
		g_autoptr(GError) error = NULL;
		OP_AUTO(op_reader) reader = op_reader_open(store->samples, file, &error);

		if (reader)
			op_reader_read(reader, &(struct op_visitor){ .tables = tables });
		if (reader ? op_reader_damaged_blocks(reader) > 0
			   : error->code != OP_ERROR_NO_SAMPLES && error->code != OP_ERROR_BUSY)
			return false;
	}
	return true;
}

static bool is_new_to_recorder(const struct op_store *store, const char *name)
{
	struct stat status;

	return store->flushed_at &&
	       !op_stat_at(store->images, name, &status, AT_SYMLINK_NOFOLLOW) &&
	       MAX(op_nanoseconds(status.st_ctim), op_nanoseconds(status.st_atim)) >=
		       store->flushed_at;
}

void op_kept_prune(struct op_store *store)
{
	g_autoptr(GPtrArray) kept = op_list_directory(store->images, ".", NULL);
	g_autoptr(GPtrArray) sessions = op_list_directory(store->samples, ".", NULL);
	g_autoptr(GHashTable) named = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	OP_AUTO(op_tables) tables = op_tables_new();

	if (!kept || !kept->len || !sessions)
		return;
	OP_EACH(char, session, sessions) {
		if (!read_images(store, session, tables))
			return;
	}
	for (uint32_t id = 1; id < tables->images->len; id++) {
		char *name = op_kept_name(&op_image_at(tables, id)->image, "");

		if (name)
			g_hash_table_add(named, name);
	}
	OP_EACH(char, name, kept) {
		g_autofree char *stem = stem_of(name);

		if (stem && !g_hash_table_contains(named, stem) && !is_new_to_recorder(store, name))
			op_unlink_at(store->images, name, 0);
	}
}
