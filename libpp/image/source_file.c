/*
 * A source file is sought in this order: the session's copy; an absolute path below the root, and
 * as it is; each of the source folders; a relative path beside the image, and in the working
 * directory. A foreign session gets only the files that search.h allows.
 *
 * Only its time can tell that a source no longer fits the image. Times do not survive cp -r or an
 * upload, so the name of a kept copy says what its time said when it was kept. Images without a
 * stamp, which are generated code and those of version 0.1.0, go by the time of the copy.
 *
 * A script is its own source, so its hash tells. The recorder has said if it was too new even then.
 * A process can give its code any file name, and may not be allowed to read what the reader of its
 * profile can. So a file other than the one that the recorder read for it is used only if everyone
 * may read it, or if the reader has named its folder.
 */

#include "libpp/image/source_file.h"

#include <fcntl.h>

#include "libop/elf/identity.h"
#include "libop/files.h"
#include "libop/reach.h"
#include "libop/store/kept.h"
#include "libop/text.h"

#define LARGEST_SOURCE (64 << 20)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

char *pp_kept_source_suffix(const struct pp_image *image, const char *name, bool has_changed)
{
	return op_kept_source_suffix(name, has_changed && image->entry->image.stamp);
}

static void split_lines(struct pp_source_file *file, char *text, size_t size)
{
	g_autoptr(GStrvBuilder) lines = g_strv_builder_new();
	char *at = text + (g_str_has_prefix(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0);

	for (char *end; at < text + size; at = end + 1, file->line_count++) {
		end = memchr(at, '\n', (size_t)(text + size - at));
		end = end ? end : text + size;
		*end = '\0';
		if (end > at && end[-1] == '\r')
			end[-1] = '\0';
		g_strv_builder_add(lines, at);
	}
	file->lines = g_strv_builder_end(lines);
}

/* Returns the text of @fd and a NUL, or NULL if it is empty, too large or being changed. */
static char *read_source(int fd, struct stat *status)
{
	if (fd < 0 || fstat(fd, status) || !status->st_size || status->st_size > LARGEST_SOURCE)
		return NULL;

	g_autofree char *text = g_malloc0((size_t)status->st_size + 1);

	return read(fd, text, (size_t)status->st_size) == status->st_size &&
			       !op_has_changed(fd, status)
		       ? g_steal_pointer(&text)
		       : NULL;
}

/* Whether the open @fd, which has @status, is known to have the text of the recorded @script. */
static bool is_recorded_text(int fd, const struct stat *status, const struct op_image *script)
{
	struct op_hashes hashes;

	return script->stamp &&
	       (op_file_stamp(status) == script->stamp ||
		(op_hash_file(fd, &hashes, NULL) && !g_strcmp0(hashes.file, script->hash)));
}

/* Whether the open @fd may stand for the script of @file. If so, notes whether it has changed. */
static bool admit_script(struct pp_source_file *file, int fd)
{
	bool is_recorded = is_recorded_text(fd, &file->status, file->script);
	OP_AUTO_FD root = open("/", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (!is_recorded && !op_is_as_reachable(fd, root) &&
	    !pp_search_allows_foreign(file->search, fd, PP_FILE_SOURCE)) {
		file->is_withheld = true;
		return false;
	}
	file->has_changed = file->script->problem || (file->script->stamp && !is_recorded);
	return true;
}

/* Reads @path into @file, unless the file has been found already. Takes ownership of @path. */
static bool try_path(struct pp_source_file *file, char *path)
{
	if (file->path || g_ptr_array_find_with_equal_func(file->tried, path, g_str_equal, NULL)) {
		g_free(path);
		return false;
	}

	OP_AUTO_FD fd = pp_search_open(file->search, path, PP_FILE_SOURCE, NULL);
	g_autofree char *text = read_source(fd, &file->status);

	if (!text || (file->script && !file->is_kept && !admit_script(file, fd))) {
		g_ptr_array_add(file->tried, path);
		return false;
	}
	file->path = path;
	/*
	 * The ctime shows an older file that was moved into place, which keeps its mtime. A kept
	 * copy has a new ctime, but its mtime was set to the original's @changed.
	 */
	file->changed = MAX(op_nanoseconds(file->status.st_mtim),
			    file->is_kept ? 0 : op_nanoseconds(file->status.st_ctim));
	split_lines(file, text, (size_t)file->status.st_size);
	return true;
}

/*
 * Tries @name below @directory: first without each of @bases that it begins with, then whole, and
 * then with one leading folder after another taken off.
 */
static void try_directory(struct pp_source_file *file, const char *directory, const char *name,
			  const char *const *bases)
{
	for (; bases && *bases; bases++) {
		if (g_str_has_prefix(name, *bases))
			try_path(file, g_build_filename(directory, name + strlen(*bases), NULL));
	}
	for (const char *end = name; end; end = strchr(end + 1, '/'))
		try_path(file, g_build_filename(directory, end, NULL));
}

static bool try_kept(struct pp_source_file *file, const struct pp_image *image, const char *name,
		     bool has_changed)
{
	g_autofree char *suffix = pp_kept_source_suffix(image, name, has_changed);
	char *path = op_kept_path(image->search->store, &image->entry->image, suffix);

	file->is_kept = true;
	file->is_kept = path && try_path(file, path);
	g_ptr_array_set_size(file->tried, 0);
	return file->is_kept;
}

struct pp_source_file *pp_source_file_open(const struct pp_image *image, const char *name)
{
	const struct pp_search *search = image->search;
	struct pp_source_file *file = g_new0(struct pp_source_file, 1);
	g_autofree char *beside = g_path_get_dirname(image->path);
	const struct op_image *script = pp_image_is_script(image) ? &image->entry->image : NULL;

	file->search = search;
	file->script = script;
	file->tried = g_ptr_array_new_with_free_func(g_free);
	if (script && !op_script_has_source(name))
		return file;
	if (!try_kept(file, image, name, false))
		file->has_changed = try_kept(file, image, name, true);
	file->has_changed |= file->is_kept && script && script->problem;
	if (file->is_kept && image->entry->image.stamp)
		return file;
	if (search->root && *name == '/')
		try_path(file, g_build_filename(search->root, name, NULL));
	if (*name == '/')
		try_path(file, g_strdup(name));
	for (const char *const *directory = search->source_directories;
	     directory && *directory && **directory; directory++)
		try_directory(file, *directory, name, search->base_directories);
	if (*name != '/') {
		try_path(file, g_canonicalize_filename(name, *beside == '/' ? beside : NULL));
		try_path(file, g_canonicalize_filename(name, NULL));
	}
	if (file->path && !script && image->entry->image.modified)
		file->has_changed = file->changed > image->entry->image.modified;
	return file;
}

void pp_source_file_close(struct pp_source_file *file)
{
	g_free(file->path);
	g_ptr_array_unref(file->tried);
	g_strfreev(file->lines);
	g_free(file);
}

const char *pp_source_file_trim_line(struct pp_source_file *file, unsigned line)
{
	return file->has_changed || !line || line > file->line_count
		       ? ""
		       : g_strstrip(file->lines[line - 1]);
}

GHashTable *pp_source_files_new(void)
{
	return g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
				     (GDestroyNotify)pp_source_file_close);
}

struct pp_source_file *pp_source_file_get(GHashTable *files, const struct pp_image *image,
					  const char *name)
{
	g_autofree char *key = g_strdup_printf("%p %s", (const void *)image, name);
	struct pp_source_file *file = g_hash_table_lookup(files, key);

	if (!file) {
		file = pp_source_file_open(image, name);
		g_hash_table_insert(files, g_steal_pointer(&key), file);
	}
	return file;
}

char *pp_source_file_warning(const struct pp_source_file *file, const struct pp_image *image,
			     const char *name)
{
	g_autofree char *tried = op_join(file->tried, ", ");

	if (pp_image_is_script(image) && !op_script_has_source(name))
		return NULL;
	if (!file->path && file->search->is_foreign && !access(name, R_OK))
		return g_strdup_printf("%s is not read; for an archive, someone else's session or "
				       "an imported pprof or perf script, your files are used only "
				       "below the folders in --search-dirs",
				       name);
	if (!file->path && file->is_withheld)
		return g_strdup_printf("%s is not read, as it is private and not known to be the "
				       "text that ran; give its folder with --search-dirs",
				       name);
	if (!file->path)
		return g_strdup_printf(
			"cannot find %s (tried %s); give its folder with --search-dirs", name,
			tried);
	if (!file->has_changed)
		return NULL;

	g_autofree char *origin = image->entry->codes->len || pp_image_is_script(image)
					  ? g_strdup("its process began")
					  : g_strconcat(image->path, " was built", NULL);

	return g_strdup_printf(
		"%s was changed or copied after %s, so its lines may not be the ones "
		"that ran",
		file->is_kept ? name : file->path, origin);
}
