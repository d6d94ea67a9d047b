/*
 * A copy gives a session its lines and code after the original has changed. The user's own programs
 * change with every build, so they are copied. A distribution's files can be installed again, and
 * so can a toolchain or a runtime, whose copy would take a hundred times the space of the samples.
 * It is known by having no lines, and by being a large library or lying where version managers
 * install.
 */

#include "daemon/collect/image_copier.h"

#include <fcntl.h>

#include "libop/elf/debug_file.h"
#include "libop/elf/identity.h"
#include "libop/privilege/access.h"
#include "libop/store/kept.h"
#include "libop/store/names_file.h"

#define LARGE_LIBRARY (16 << 20)
#define LARGE_TOOL (1 << 20)
#define NAMES_BETWEEN_RESTS 4096

const char *const opd_keep_names[] = { "auto", "all", "none", NULL };

bool opd_may_want_copy(const struct opd_image_copier *copier, const struct opd_image *image)
{
	/* The vDSO is no file, so there is nowhere else to find it later. */
	return image->description.kind == OP_IMAGE_VDSO || copier->policy == OPD_KEEP_ALL ||
	       (copier->policy == OPD_KEEP_AUTO && !image->is_distributed);
}

static bool is_library(const char *path)
{
	g_autofree char *name = g_path_get_basename(path);

	return g_str_has_suffix(name, ".so") || strstr(name, ".so.");
}

/* Whether @path is in a hidden folder of a home, such as ~/.rustup. Bazel builds in ~/.cache. */
static bool is_installed_in_home(const char *path)
{
	return g_regex_match_simple("^(/root|/home/[^/]+)/\\.(?!cache/)", path, G_REGEX_RAW, 0);
}

static bool may_be_toolchain(const struct op_image *image)
{
	return (image->size >= LARGE_LIBRARY && is_library(image->path)) ||
	       (image->size >= LARGE_TOOL && is_installed_in_home(image->path));
}

static bool wants_debug_file(const struct opd_image_copier *copier, const char *path)
{
	return path && (copier->policy == OPD_KEEP_ALL ||
			!g_str_has_prefix(path, OP_SYSTEM_DEBUG_DIRECTORY));
}

static bool wants_file(const struct opd_image_copier *copier, const struct opd_copy *copy)
{
	return copier->policy == OPD_KEEP_ALL || !may_be_toolchain(copy->image) ||
	       op_elf_section(copy->file, ".debug_line", NULL) ||
	       wants_debug_file(copier, copy->findings->debug_path);
}

/* Keeps the file @from, which is to be as @expected shows it, under @name. */
static bool keep_file(const struct opd_image_copier *copier, const struct opd_copy *copy, int from,
		      const struct stat *expected, const char *name, GError **error)
{
	struct op_store *store = copier->store;
	struct op_kept_request request = {
		.image = copy->image,
		.size = (uint64_t)expected->st_size,
		.quota = copier->quota,
		/* Running programs that do not all fit would otherwise push each other out for
		   ever. */
		.may_remove = !copy->findings->was_copied,
	};
	struct stat status;

	if (!op_kept_make_room(store, &request, error))
		return false;

	OP_AUTO_FD to = op_kept_start_file(
		store, (copy->is_public && from == copy->file->fd) || op_kept_may_show(store, from),
		error);

	if (to < 0)
		return false;
	if (!op_copy_while(from, to, copy->permit))
		op_fail_errno(error, "cannot copy it");
	else if (fstat(from, &status) || !op_is_unwritten(expected, &status))
		op_fail(error, OP_ERROR_FORMAT, "it was overwritten first");
	else
		return op_kept_finish_copy(store, name, error);
	op_kept_finish_copy(store, NULL, NULL);
	return false;
}

/* A debug file beside a program is rebuilt with it. */
static bool keep_debug_file(const struct opd_image_copier *copier, const struct opd_copy *copy,
			    GError **error)
{
	g_autofree char *name = op_kept_name(copy->image, OP_KEPT_DEBUG_SUFFIX);
	const char *path = copy->findings->debug_path;
	struct stat status;

	if (!wants_debug_file(copier, path) || op_kept_touch(copier->store, name))
		return true;

	OP_AUTO_FD from = op_open_regular(AT_FDCWD, path, NULL);

	if (from < 0 || fstat(from, &status) ||
	    op_file_stamp(&status) != copy->findings->debug_stamp)
		return op_fail(error, OP_ERROR_FORMAT, "its debug file was replaced first");
	return keep_file(copier, copy, from, &status, name, error);
}

bool opd_keep_copy(const struct opd_image_copier *copier, const struct opd_copy *copy,
		   GError **error)
{
	g_autofree char *name = op_kept_name(copy->image, "");

	if (!wants_file(copier, copy))
		return true;
	if (!op_kept_touch(copier->store, name) &&
	    !keep_file(copier, copy, copy->file->fd, copy->status, name, error))
		return false;
	if (!keep_debug_file(copier, copy, error))
		return false;
	copy->findings->was_copied = true;
	return true;
}

bool opd_keep_script(const struct opd_image_copier *copier, const struct opd_copy *copy, int fd,
		     GError **error)
{
	g_autofree char *suffix = op_kept_source_suffix(copy->image->path, false);
	g_autofree char *name = op_kept_name(copy->image, suffix);
	bool is_kept = op_kept_touch(copier->store, name) ||
		       keep_file(copier, copy, fd, copy->status, name, error);

	copy->findings->was_copied |= is_kept;
	return is_kept;
}

struct name_source {
	const struct opd_name_table *table;
	GString *scratch;
};

static void get_function(void *data, size_t index, struct op_stored_symbol *symbol)
{
	const struct name_source *source = data;

	if (index % NAMES_BETWEEN_RESTS == 0)
		opd_name_table_rest(source->table);
	*symbol = opd_name_table_get(source->table, (uint32_t)index + 1, source->scratch);
}

/* Whether the kept file @name is there, and was made when the debug file @debug_path was too. */
static bool is_up_to_date(const struct op_store *store, const char *name, const char *debug_path)
{
	struct stat kept, debug;

	return !op_stat_at(store->images, name, &kept, AT_SYMLINK_NOFOLLOW) &&
	       (!debug_path || op_stat(debug_path, &debug) ||
		op_nanoseconds(debug.st_ctim) <= op_nanoseconds(kept.st_mtim));
}

bool opd_keep_private_names(struct op_store *store, const struct op_image *image,
			    const struct opd_findings *findings, GError **error)
{
	g_autofree char *name = op_kept_name(image, OP_KEPT_NAMES_SUFFIX);
	g_autoptr(GString) scratch = g_string_new(NULL);
	struct name_source source = { .table = findings->names, .scratch = scratch };

	if (is_up_to_date(store, name, findings->debug_path))
		return true;

	OP_AUTO_FD fd = op_kept_start_file(store, false, error);
	bool is_written = fd >= 0 && (op_write_names_file(fd, opd_name_table_count(source.table),
							  get_function, &source) ||
				      op_fail_errno(error, "cannot write them"));

	opd_name_table_rest(source.table);
	return op_kept_finish_copy(store, is_written ? name : NULL, error) && is_written;
}
