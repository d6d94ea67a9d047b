/*
 * The candidates for an image are, in order: the session's copy, the recorded path below the root,
 * the recorded path itself, and any file of that name in the search folders. The first that is the
 * recorded build is used, or an unstripped one if the reader named places to look. If none is, the
 * error is the first that says more than "not found", such as that the file was rebuilt.
 *
 * A candidate is the recorded build if it is
 *
 *  - the session's copy, or a file with the recorded stamp. Neither has to be read;
 *  - a file with the recorded hash; or
 *  - that file with more or less debug data, as before or after strip. It then has another size,
 * but the same build id and code, and any symbols that it has agree with the stored names.
 *
 * Older sessions, and images whose file the recorder could not open, have only a build id or a
 * SHA-256 to go by.
 */

#include "libpp/image/locate.h"

#include <fts.h>
#include <unistd.h>

#include "libop/elf/debug_file.h"
#include "libop/elf/identity.h"
#include "libop/privilege/access.h"
#include "libop/store/kept.h"
#include "libpp/image/debuginfod.h"

/* Returns the path of the kept file of @image with @suffix, or NULL if it does not exist. */
static char *find_kept(const struct op_image *image, const char *suffix,
		       const struct pp_search *search)
{
	g_autofree char *path = op_kept_path(search->store, image, suffix);

	return path && op_exists(AT_FDCWD, path) ? g_steal_pointer(&path) : NULL;
}

/* Adds the files called @name in and below @directories. */
static void add_files_named(GPtrArray *paths, const char *const *directories, const char *name)
{
	FTS *tree =
		directories && *directories
			? fts_open((char *const *)directories,
				   FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_NOSTAT, NULL)
			: NULL;

	if (!tree)
		return;
	for (FTSENT *entry; (entry = fts_read(tree));) {
		if (g_str_equal(entry->fts_name, name))
			g_ptr_array_add(paths, g_strdup(entry->fts_path));
	}
	fts_close(tree);
}

static const char *usual_path(const struct op_image *image, const struct pp_search *search)
{
	if (image->kind == OP_IMAGE_KERNEL)
		return search->vmlinux;
	return image->kind == OP_IMAGE_FILE ? image->path : NULL;
}

static GPtrArray *list_candidates(const struct op_image *image, const char *kept,
				  const struct pp_search *search)
{
	GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
	const char *path = usual_path(image, search);
	g_autofree char *name = g_path_get_basename(path ? path : "vmlinux");

	if (kept)
		g_ptr_array_add(paths, g_strdup(kept));
	if (path && search->root)
		g_ptr_array_add(paths, g_build_filename(search->root, path, NULL));
	if (path)
		g_ptr_array_add(paths, g_strdup(path));
	if (path || image->kind == OP_IMAGE_KERNEL)
		add_files_named(paths, search->directories, name);
	return paths;
}

static bool has_recorded_hash(const struct op_elf *file, const struct op_image *image)
{
	struct op_hashes hashes;

	return op_hash_file(file->fd, &hashes, NULL) && g_str_equal(hashes.file, image->hash);
}

/* Whether @file, which has the recorded build id, may differ from that build in debug data alone.
 */
static bool is_variant(const struct op_elf *file, struct pp_stored_names *names)
{
	const char *code_hash = names->entry->image.code_hash;
	struct op_hashes hashes;

	if (code_hash &&
	    (!op_hash_code(file, &hashes, NULL) || !g_str_equal(hashes.code, code_hash)))
		return false;
	return (code_hash || pp_stored_names_list(names)->len) && pp_stored_names_fit(names, file);
}

static bool check_build(struct op_elf *file, bool is_kept, struct pp_stored_names *names,
			GError **error)
{
	const struct op_image *image = &names->entry->image;
	struct stat status = { 0 };

	if (!image->stamp)
		return op_elf_check_identity(file, image, error);
	if (image->build_id && !op_elf_check_identity(file, image, error))
		return false;
	fstat(file->fd, &status);

	bool has_size = (uint64_t)status.st_size == image->size;

	if (has_size && (is_kept || op_file_stamp(&status) == image->stamp))
		return true;
	if (has_size && image->hash ? has_recorded_hash(file, image)
				    : image->build_id && is_variant(file, names))
		return true;
	return op_fail(error, OP_ERROR_FORMAT, "%s %s", file->path,
		       image->hash ? "is another build (its contents differ)"
				   : "has changed since it ran");
}

/* Takes over @file. Returns it, or else an unstripped form of it in a place that the reader named.
 */
static struct op_elf *prefer_unstripped(struct op_elf *file, const GPtrArray *paths,
					struct pp_stored_names *names)
{
	const struct pp_search *search = names->search;

	if ((!search->root && !search->directories) || op_elf_section(file, ".symtab", NULL))
		return file;
	OP_EACH(char, path, paths) {
		OP_AUTO(op_elf) other = pp_search_open_elf(search, path, NULL);

		if (other && op_elf_section(other, ".symtab", NULL) &&
		    check_build(other, false, names, NULL)) {
			op_elf_close(file);
			return g_steal_pointer(&other);
		}
	}
	return file;
}

struct op_elf *pp_locate_file(struct pp_stored_names *names, GError **missing)
{
	const struct pp_search *search = names->search;
	g_autofree char *kept = find_kept(&names->entry->image, "", search);
	g_autoptr(GPtrArray) paths = list_candidates(&names->entry->image, kept, search);
	GError *best_error = NULL;

	OP_EACH(char, path, paths) {
		g_autoptr(GError) error = NULL;
		OP_AUTO(op_elf) file = pp_search_open_elf(search, path, &error);

		if (file && check_build(file, !g_strcmp0(path, kept), names, &error)) {
			g_clear_error(&best_error);
			return prefer_unstripped(g_steal_pointer(&file), paths, names);
		}
		if (!best_error || best_error->code == OP_ERROR_NOT_FOUND) {
			g_clear_error(&best_error);
			best_error = g_steal_pointer(&error);
		}
	}
	if (best_error)
		g_propagate_error(missing, best_error);
	return NULL;
}

static struct op_elf *open_candidate(void *names, const char *path)
{
	return pp_search_open_elf(((struct pp_stored_names *)names)->search, path, NULL);
}

static bool has_stored_names(void *names, const struct op_elf *candidate)
{
	return pp_stored_names_fit(names, candidate);
}

static struct op_elf *fetch_debug_file(struct pp_stored_names *names,
				       const struct pp_search *search)
{
	const struct op_image *image = &names->entry->image;
	g_autoptr(GError) error = NULL;
	g_autofree char *path = pp_fetch_debug_file(image->build_id, image->path,
						    search->debuginfod_timeout_ns, &error);
	OP_AUTO(op_elf) debug = path ? op_elf_open(path, OP_ELF_MAP, &error) : NULL;

	if (debug && op_elf_check_identity(debug, image, &error) &&
	    (pp_stored_names_fit(names, debug) ||
	     op_fail(&error, OP_ERROR_FORMAT, "%s is another build (its symbols differ)", path)))
		return g_steal_pointer(&debug);
	op_note(search->notes, OP_NOTE_NO_DEBUG_FILE, "debuginfod gave no debug file for %s: %s",
		image->path, error->message);
	return NULL;
}

struct op_elf *pp_locate_debug_file(struct pp_stored_names *names, const struct op_elf *file)
{
	const struct op_image *image = &names->entry->image;
	const struct pp_search *search = names->search;
	g_autofree char *kept = find_kept(image, OP_KEPT_DEBUG_SUFFIX, search);
	struct op_debug_search places = {
		.path = image->path,
		.kept = kept,
		.root = search->root,
		.directories = search->directories,
		.open = open_candidate,
		.has_known_names = has_stored_names,
		.data = names,
	};
	g_autoptr(GError) mismatch = NULL;
	struct op_elf *debug = op_find_debug_file(file, &places, &mismatch);

	if (mismatch)
		op_note(search->notes, OP_NOTE_NO_DEBUG_FILE, "%s", mismatch->message);
	if (!debug && search->debuginfod_timeout_ns && image->build_id &&
	    image->kind != OP_IMAGE_VDSO)
		return fetch_debug_file(names, search);
	return debug;
}
