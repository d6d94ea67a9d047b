/*
 * A mapping record has a path, but by the time it is read the path may name another file or none,
 * or may be valid only in a container. So a file is sought in several places, and is accepted only
 * if it is the one that was mapped: it has the record's build id or, without one, the record's
 * inode, and it has not changed since the mapping. A live recording tries, in order:
 *
 *     /proc/TID/root/PATH       the path as the process sees it
 *     PATH                      the path as the recorder sees it
 *     /proc/TID/map_files/...   the mapping itself, which needs privileges
 *     /proc/TID/exe             the program, even if it was deleted
 *     /proc/PARENT/root/PATH    for a process in a container that has exited
 *     /proc/TID/fd/...          a deleted file or a memfd that is still open
 */

#include "daemon/tasks/file_search.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>

#include "daemon/tasks/descriptors.h"
#include "daemon/tasks/vdso.h"
#include "libop/bytes.h"
#include "libop/elf/identity.h"
#include "libop/files.h"
#include "libop/privilege/access.h"
#include "libop/privilege/failures.h"

/* One attempt to find the file of a mapping. */
struct search {
	const struct opd_record *record;
	struct opd_image *image;
	/* Why the first file that seemed to fit could not be used, or NULL. */
	char *problem;
	bool has_met_successor; /* A file had the build id, but came after the mapping. */
	int *other; /* It gets the descriptor of the mapped file if that is no ELF file. */
};

static bool note_problem(struct search *search, const char *problem)
{
	if (!search->problem)
		search->problem = g_strdup(problem);
	return false;
}

/* @mapped is on the monotonic clock and a file's time is not, so their ages are compared. */
bool opd_is_after_mapping(struct timespec file_time, uint64_t mapped)
{
	uint64_t now = op_clock(CLOCK_REALTIME), then = op_nanoseconds(file_time);

	return mapped && then <= now && now - then < op_sub_saturating(op_now(), mapped);
}

/* How a path leads to a file. */
enum route {
	BY_NAME,    /* Another file may have taken the name. */
	BY_PROCESS, /* It is a link in /proc to a file that the process holds. */
};

/* Takes the file at @path if it is the one that was mapped. */
G_GNUC_PRINTF(3, 4)
static bool try_path(struct search *search, enum route route, const char *format, ...)
{
	const struct opd_record *record = search->record;
	const char *build_id = search->image->build_id;
	g_autoptr(GError) error = NULL;
	struct stat status;
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *path = g_strdup_vprintf(format, arguments);
	va_end(arguments);

	if (op_is_wary())
		return note_problem(search, OP_WARY);

	OP_AUTO_FD fd = op_open_regular(AT_FDCWD, path, &error);

	if (fd < 0 || fstat(fd, &status))
		return g_error_matches(error, OP_ERROR, OP_ERROR_CRASHED) &&
		       note_problem(search, OP_SHUNNED);
	/* Devices are not compared, as overlayfs and btrfs give stat() and perf different ones. */
	if (!build_id && (status.st_ino != record->mapped.inode ||
			  opd_is_after_mapping(status.st_mtim, record->time)))
		return false;
	if (!opd_leaves_spare_descriptors(fd))
		return note_problem(search, OPD_TOO_FEW_DESCRIPTORS);

	OP_PARSING(&status);
	OP_AUTO(op_elf) elf =
		op_has_elf_magic(fd)
			? op_elf_adopt(g_steal_fd(&fd), search->image->path, OP_ELF_READ, NULL)
			: NULL;

	if (!elf && !build_id && *search->other < 0)
		*search->other = g_steal_fd(&fd);
	if (!elf)
		return build_id ? false : note_problem(search, OPD_NOT_ELF);
	if (build_id && g_strcmp0(build_id, elf->build_id) != 0)
		return false;
	if (build_id && route == BY_NAME && opd_is_after_mapping(status.st_ctim, record->time)) {
		search->has_met_successor = true;
		return false;
	}
	opd_image_set_file(search->image, g_steal_pointer(&elf));
	return true;
}

/* The path is compared, as a program and its libraries may all have one build id. */
static bool try_program(struct search *search)
{
	g_autofree char *link = g_strdup_printf("/proc/%u/exe", search->record->tid);
	g_autofree char *target = op_read_link(link);

	return target &&
	       (!search->image->build_id || g_str_has_prefix(target, search->image->path)) &&
	       try_path(search, BY_PROCESS, "%s", link);
}

/* A deleted file or a memfd may still be open in the process. */
static bool try_descriptors(struct search *search)
{
	g_autofree char *folder = g_strdup_printf("/proc/%u/fd", search->record->tid);
	g_autoptr(GPtrArray) names = op_list_directory(AT_FDCWD, folder, NULL);

	for (guint i = 0; names && i < names->len; i++) {
		g_autofree char *link = g_build_filename(folder, names->pdata[i], NULL);
		g_autofree char *target = op_read_link(link);

		if (target && g_str_has_prefix(target, search->image->path) &&
		    try_path(search, BY_PROCESS, "%s", link))
			return true;
	}
	return false;
}

bool opd_search_file(struct opd_image *image, const struct opd_record *record, bool is_live,
		     uint32_t parent, int *other)
{
	struct search search = { .record = record, .image = image, .other = other };
	const struct opd_mapped *mapped = &record->mapped;
	const char *path = image->path;
	bool found = is_live && try_path(&search, BY_NAME, "/proc/%u/root%s", record->tid, path);

	if (found)
		image->root = g_strdup_printf("/proc/%u/root", record->pid);
	/* What we see under the path is no substitute for a file that the process has seen
	 * replaced. */
	found = found || (!search.has_met_successor && try_path(&search, BY_NAME, "%s", path));
	if (!found && is_live)
		found = try_path(&search, BY_PROCESS, "/proc/%u/map_files/%" PRIx64 "-%" PRIx64,
				 record->tid, mapped->start, mapped->start + mapped->size) ||
			try_program(&search) ||
			try_path(&search, BY_NAME, "/proc/%u/root%s", parent, path) ||
			try_descriptors(&search);
	if (found) {
		g_free(search.problem);
		return false;
	}

	g_autoptr(GError) error = NULL;
	OP_AUTO_FD fd = op_open_regular(AT_FDCWD, path, &error);

	note_problem(&search,
		     fd < 0 && error->code == OP_ERROR_PERMISSION
			     ? "the recorder had no permission to read it"
			     : "it was gone or replaced before the recorder could open it");
	image->problem = search.problem;
	/* Reports would otherwise take the later file for this one. */
	if (search.has_met_successor)
		g_clear_pointer(&image->build_id, g_free);
	return search.has_met_successor;
}

void opd_search_vdso(struct opd_image *image, const struct opd_record *record)
{
	struct op_elf *elf = op_is_wary() ? NULL : opd_open_vdso(record->mapped.start);

	if (elf)
		opd_image_set_file(image, elf);
}

GPtrArray *opd_import_origin_paths(const struct opd_import_origin *origin, const char *path,
				   const char *build_id)
{
	GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
	g_autofree char *name = g_path_get_basename(path);

	if (origin->root)
		g_ptr_array_add(paths, g_build_filename(origin->root, path, NULL));
	g_ptr_array_add(paths, g_strdup(path));
	for (const char *const *folder = origin->folders; folder && *folder; folder++)
		g_ptr_array_add(paths, g_build_filename(*folder, name, NULL));
	if (origin->perf_cache && build_id)
		g_ptr_array_add(paths, g_strdup_printf("%s/.build-id/%.2s/%s/%s",
						       origin->perf_cache, build_id, build_id + 2,
						       *path == '/' ? "elf" : "vdso"));
	return paths;
}

void opd_search_imported(const struct opd_import_origin *origin, struct opd_image *image,
			 const struct opd_record *record, int *other)
{
	struct opd_record timeless = *record;
	struct search search = { .record = &timeless, .image = image, .other = other };
	g_autoptr(GPtrArray) paths = opd_import_origin_paths(origin, image->path, image->build_id);

	timeless.time = 0;
	image->root = g_strdup(origin->root);
	image->folders = origin->folders;
	if (image->description.kind == OP_IMAGE_VDSO) {
		OP_AUTO(opd_image) own = opd_image_new(OP_IMAGE_VDSO, OPD_VDSO);

		opd_search_vdso(own, record);
		if (own->elf && (image->build_id ? !g_strcmp0(own->elf->build_id, image->build_id)
						 : origin->is_this_boot))
			opd_image_set_file(image, g_steal_pointer(&own->elf));
	}
	for (guint i = 0; i < paths->len && !image->elf; i++)
		try_path(&search, BY_NAME, "%s", (char *)paths->pdata[i]);
	if (!image->elf) {
		note_problem(
			&search,
			image->build_id
				? "the import found no file with its build id; give the "
				  "folder of one with --image-path"
				: "the recording has no build id for it, and nothing shows "
				  "that a file here is the one that ran; import with its folder in "
				  "--image-path, or record with perf's --buildid-mmap");
		image->problem = g_steal_pointer(&search.problem);
	}
	g_free(search.problem);
}
