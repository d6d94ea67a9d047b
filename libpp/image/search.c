/*
 * A session names files by path: images, and through them debug files and sources. Whoever made a
 * foreign session chose those paths, and may get to see the report. So such a session has only
 * these files read:
 *
 *  - its own kept files;
 *  - files below the folders that the reader named;
 *  - the distribution's binaries and debug files, which are no secret.
 *
 * What counts is where a file really is, after links and "..". The kernel is asked that about the
 * open file, so nothing can be swapped between the check and the use.
 */

#include "libpp/image/search.h"

#include <fcntl.h>

#include "libop/files.h"
#include "libop/store/session.h"

static bool is_below_any(const char *real, const char *const *folders)
{
	for (; folders && *folders; folders++) {
		if (op_is_below(real, *folders, ""))
			return true;
	}
	return false;
}

bool pp_search_allows_foreign(const struct pp_search *search, int fd, enum pp_file_role role)
{
	g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", fd);
	g_autofree char *real = g_file_read_link(link, NULL);
	struct stat status;

	if (!real || fstat(fd, &status))
		return false;
	return op_is_below(real, search->store, OP_IMAGES_DIRECTORY) ||
	       (search->root && op_is_below(real, search->root, "")) ||
	       is_below_any(real, search->directories) ||
	       is_below_any(real, search->source_directories) ||
	       (role == PP_FILE_BINARY && op_is_distribution_path(real) &&
		status.st_mode & S_IROTH);
}

int pp_search_open(const struct pp_search *search, const char *path, enum pp_file_role role,
		   GError **error)
{
	OP_AUTO_FD fd = op_open_regular(AT_FDCWD, path, error);

	if (fd < 0 || !search->is_foreign || pp_search_allows_foreign(search, fd, role))
		return g_steal_fd(&fd);
	op_fail(error, OP_ERROR_PERMISSION,
		"%s is read for an archive or someone else's session only if --image-path names "
		"its folder",
		path);
	return -1;
}

struct op_elf *pp_search_open_elf(const struct pp_search *search, const char *path, GError **error)
{
	int fd = pp_search_open(search, path, PP_FILE_BINARY, error);
	struct op_elf *file = fd < 0 ? NULL : op_elf_adopt(fd, path, OP_ELF_MAP, error);
	g_autofree char *kept = g_build_filename(search->store, OP_IMAGES_DIRECTORY, NULL);

	/* A recorder may mark a kept copy as used, or change its mode, while we read it. */
	if (file && *kept && g_str_has_prefix(path, kept))
		file->opened.st_ctim.tv_sec = 0;
	return file;
}

bool pp_search_is_intact(const struct pp_search *search, struct op_elf *file)
{
	if (!file || !op_elf_has_changed(file))
		return true;
	op_note(search->notes, OP_NOTE_FILE_CHANGED,
		"%s changed while it was being read, so some of its names, lines or code are "
		"missing",
		file->path);
	return false;
}
