/*
 * A unit's id does not prove that it is from the right build, since compilers hash only a part of
 * what they describe. So the surest places come first: the session's copy of the .dwo file, and the
 * place where the compiler wrote that, unless it was written again after the program was linked.
 * Then come packages, which a build may have forgotten to renew, and .dwo files that were moved.
 * LLVM's ids leave out line numbers, so these two are judged as make would: one that is older than
 * a source file which the program was then built from is outdated.
 *
 * A package can take gigabytes, so it is mapped, and stays open to be checked for changes. A
 * program can have thousands of .dwo files, so each is read into memory and its descriptor closed.
 */

#include "libpp/image/split_files.h"

#include <dwarf.h>
#include <inttypes.h>

#include "libop/elf/debug_file.h"
#include "libop/elf/dwarf.h"
#include "libop/files.h"
#include "libop/privilege/access.h"
#include "libop/store/kept.h"

struct package {
	struct pp_split_file source;
	struct op_cursor index;
	struct pp_split_sections sections;
};

struct pp_split_files {
	const struct pp_debug_origin *origin;
	const char *folder;
	GPtrArray *packages; /* struct package. It is NULL until a unit is sought. */
	GPtrArray *objects;  /* The struct pp_split_file of each .dwo file that is in use. */
	GPtrArray *units;
};

static void free_file(void *pointer)
{
	struct pp_split_file *source = pointer;

	op_elf_close(source->file);
	g_free(source->kept_suffix);
	g_free(source);
}

struct pp_split_files *pp_split_files_new(const struct pp_debug_origin *origin, const char *folder)
{
	struct pp_split_files *files = g_new(struct pp_split_files, 1);

	*files = (struct pp_split_files){
		.origin = origin,
		.folder = folder,
		.objects = g_ptr_array_new_with_free_func(free_file),
		.units = g_ptr_array_new_with_free_func((GDestroyNotify)pp_split_unit_close),
	};
	return files;
}

void pp_split_files_free(struct pp_split_files *files)
{
	g_ptr_array_unref(files->units);
	g_ptr_array_unref(files->objects);
	g_clear_pointer(&files->packages, g_ptr_array_unref);
	g_free(files);
}

bool pp_split_files_are_intact(struct pp_split_files *files)
{
	for (guint i = 0; files->packages && i < files->packages->len; i++) {
		const struct package *package = files->packages->pdata[i];

		if (!pp_search_is_intact(files->origin->search, package->source.file))
			return false;
	}
	return true;
}

/* Adds the path @name in @folder, unless @folder is NULL or @paths has it. */
static void add_path(GPtrArray *paths, const char *folder, const char *name)
{
	g_autofree char *path = folder ? g_build_filename(folder, name, NULL) : NULL;

	if (path && !g_ptr_array_find_with_equal_func(paths, path, g_str_equal, NULL))
		g_ptr_array_add(paths, g_steal_pointer(&path));
}

/* Adds @path, which a build gave, and the places where the file may have been put since. */
static void add_places(GPtrArray *paths, const struct pp_split_files *files, const char *path)
{
	const struct pp_search *search = files->origin->search;
	g_autofree char *name = g_path_get_basename(path),
			*home = g_path_get_dirname(files->origin->path);

	add_path(paths, search->root, path);
	add_path(paths, "", path);
	add_path(paths, home, name);
	add_path(paths, files->folder, name);
	for (const char *const *folder = search->directories; folder && *folder; folder++)
		add_path(paths, *folder, name);
}

static struct op_cursor contents_of(struct op_elf *file, const char *name)
{
	return op_elf_contents(file, op_elf_section(file, name, NULL));
}

/* In a mapped file, the headers of the sections follow the strings and have the 0 that they need.
 */
static struct op_cursor strings_of(struct op_elf *file)
{
	struct op_cursor strings = contents_of(file, ".debug_str.dwo");
	size_t size = file->mapping ? (size_t)file->opened.st_size : 0;
	size_t end = (uintptr_t)strings.at - (uintptr_t)file->mapping + strings.left;

	if (!strings.left ||
	    (end >= strings.left && end < size && memchr(file->mapping + end, 0, size - end)))
		return strings;

	uint8_t *copy = memcpy(g_malloc0(strings.left + 1), strings.at, strings.left);

	g_ptr_array_add(file->unpacked, copy);
	return op_cursor_over(copy, strings.left);
}

static struct pp_split_sections sections_of(struct op_elf *file)
{
	return (struct pp_split_sections){
		.info = contents_of(file, ".debug_info.dwo"),
		.abbreviations = contents_of(file, ".debug_abbrev.dwo"),
		.strings = strings_of(file),
		.string_offsets = contents_of(file, ".debug_str_offsets.dwo"),
		.range_lists = contents_of(file, ".debug_rnglists.dwo"),
	};
}

static void open_package(struct pp_split_files *files, const char *path)
{
	struct op_elf *file = pp_search_open_elf(files->origin->search, path, NULL);

	if (!file)
		return;
	op_elf_map_debug_sections(file);

	struct package package = {
		.source = { .file = file, .kept_suffix = g_strdup(OP_KEPT_PACKAGE_SUFFIX) },
		.index = contents_of(file, ".debug_cu_index"),
		.sections = sections_of(file),
	};

	g_ptr_array_add(files->packages, g_memdup2(&package, sizeof(package)));
}

/* A package has the name of its program with .dwp added. */
static void open_packages(struct pp_split_files *files)
{
	const struct pp_debug_origin *origin = files->origin;
	g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
	g_autofree char *beside = g_strconcat(origin->path, ".dwp", NULL);

	if (origin->kept)
		g_ptr_array_add(paths, g_strconcat(origin->kept, OP_KEPT_PACKAGE_SUFFIX, NULL));
	add_places(paths, files, beside);
	add_path(paths, OP_SYSTEM_DEBUG_DIRECTORY, beside);
	files->packages = g_ptr_array_new_with_free_func(free_file);
	OP_EACH(const char, path, paths)
		open_package(files, path);
}

/* Whether a source of @unit was edited after @file was written, and before the program was. */
static bool is_outdated(const struct pp_split_files *files, const struct op_elf *file,
			const struct pp_split_unit *unit, const struct pp_split_query *query)
{
	uint64_t written = op_nanoseconds(file->opened.st_mtim), linked = files->origin->modified;
	Dwarf_Die die = pp_split_unit_die(unit);
	Dwarf_Attribute attribute;
	const char *producer = dwarf_formstring(dwarf_attr(&die, DW_AT_producer, &attribute));
	struct stat status;

	/* GCC's ids change with the lines. */
	if (written >= linked || (producer && g_str_has_prefix(producer, "GNU ")))
		return false;

	const GPtrArray *sources = query->list_sources(query->data);

	for (guint i = 0; i < sources->len; i++) {
		if (sources->pdata[i] && !op_stat(sources->pdata[i], &status) &&
		    op_nanoseconds(status.st_mtim) > written &&
		    op_nanoseconds(status.st_mtim) <= linked)
			return true;
	}
	return false;
}

/* @doubted is the file of the @sections, or NULL if its age need not be checked. */
static const struct pp_split_unit *try_sections(struct pp_split_files *files,
						const struct pp_split_sections *sections,
						const struct pp_split_query *query,
						struct pp_split_file *doubted)
{
	struct pp_split_unit *unit = pp_split_unit_open(sections, &query->skeleton);

	if (unit && doubted && is_outdated(files, doubted->file, unit, query)) {
		doubted->is_outdated = true;
		g_clear_pointer(&unit, pp_split_unit_close);
	}
	if (unit && !query->fits(query->data, unit))
		g_clear_pointer(&unit, pp_split_unit_close);
	if (unit)
		g_ptr_array_add(files->units, unit);
	return unit;
}

static const struct pp_split_unit *find_in_packages(struct pp_split_files *files,
						    const struct pp_split_query *query,
						    const struct pp_split_file **source)
{
	if (!files->packages)
		open_packages(files);
	OP_EACH(struct package, package, files->packages) {
		struct pp_split_sections sections = package->sections;
		const struct pp_split_unit *unit =
			pp_find_in_package(package->index, query->skeleton.id, &sections)
				? try_sections(files, &sections, query, &package->source)
				: NULL;

		if (unit) {
			*source = &package->source;
			return unit;
		}
	}
	return NULL;
}

/* With -fdebug-types-section, GCC writes a section of this name for each type before the code's. */
static Elf_Scn *last_info_section(const struct op_elf *file)
{
	Elf_Scn *last = NULL;
	GElf_Shdr header;
	size_t names;

	if (elf_getshdrstrndx(file->elf, &names))
		return NULL;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
		if (gelf_getshdr(section, &header) &&
		    !g_strcmp0(elf_strptr(file->elf, names, header.sh_name), ".debug_info.dwo"))
			last = section;
	}
	return last;
}

static const struct pp_split_unit *find_in_object(struct pp_split_files *files, const char *path,
						  bool is_moved, const struct pp_split_query *query,
						  const struct pp_split_file **source)
{
	OP_AUTO(op_elf) file = pp_search_open_elf(files->origin->search, path, NULL);

	if (!file)
		return NULL;

	struct pp_split_sections sections = sections_of(file);

	sections.info = op_elf_contents(file, last_info_section(file));

	struct pp_split_file candidate = { .file = file };
	const struct pp_split_unit *unit =
		pp_search_is_intact(files->origin->search, file)
			? try_sections(files, &sections, query, is_moved ? &candidate : NULL)
			: NULL;

	if (!unit)
		return NULL;
	elf_cntl(file->elf, ELF_C_FDDONE);
	op_close(&file->fd);

	struct pp_split_file *object = g_new0(struct pp_split_file, 1);

	object->file = g_steal_pointer(&file);
	object->kept_suffix = g_strdup_printf(OP_KEPT_OBJECT_SUFFIX, query->skeleton.id);
	g_ptr_array_add(files->objects, object);
	*source = object;
	return unit;
}

/* A relative directory, as from -fdebug-prefix-map, is taken to start at the program's folder. */
static char *built_path(const struct pp_split_query *query, const char *home)
{
	const char *directory = query->directory && *query->name != '/' ? query->directory : "";
	g_autofree char *path = g_build_filename(directory, query->name, NULL);

	return g_build_filename(*path == '/' ? "" : home, path, NULL);
}

static bool is_same_file(const char *path, const struct stat *other)
{
	struct stat status;

	return !op_stat(path, &status) && status.st_dev == other->st_dev &&
	       status.st_ino == other->st_ino;
}

static const struct pp_split_unit *find_outside_session(struct pp_split_files *files,
							const struct pp_split_query *query,
							const struct pp_split_file **source)
{
	const struct pp_debug_origin *origin = files->origin;
	g_autoptr(GPtrArray) moved = g_ptr_array_new_with_free_func(g_free);
	g_autofree char *home = g_path_get_dirname(origin->path), *built = built_path(query, home);
	struct stat status = { 0 };
	bool is_rebuilt = !op_stat(built, &status) && origin->linked &&
			  op_nanoseconds(status.st_mtim) > origin->linked;
	const struct pp_split_unit *unit =
		is_rebuilt ? NULL : find_in_object(files, built, false, query, source);

	if (!unit)
		unit = find_in_packages(files, query, source);
	add_places(moved, files, built);
	add_path(moved, home, query->name);
	add_path(moved, files->folder, query->name);
	for (const char *const *folder = origin->search->directories; folder && *folder; folder++)
		add_path(moved, *folder, query->name);
	for (guint i = 0; i < moved->len && !unit; i++) {
		if (!is_same_file(moved->pdata[i], &status))
			unit = find_in_object(files, moved->pdata[i], true, query, source);
	}
	return unit;
}

const struct pp_split_unit *pp_split_files_find(struct pp_split_files *files,
						const struct pp_split_query *query,
						const struct pp_split_file **source)
{
	g_autofree char *kept = files->origin->kept
					? g_strdup_printf("%s" OP_KEPT_OBJECT_SUFFIX,
							  files->origin->kept, query->skeleton.id)
					: NULL;
	const struct pp_split_unit *unit =
		kept ? find_in_object(files, kept, false, query, source) : NULL;

	if (unit)
		return unit;
	return query->name ? find_outside_session(files, query, source)
			   : find_in_packages(files, query, source);
}
