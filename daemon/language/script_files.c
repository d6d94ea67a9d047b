/*
 * The kernel would resolve an absolute link below /proc/TID/root from the recorder's own root, and
 * so lead out of the container. A path there is therefore followed one name at a time.
 */

#include "daemon/language/script_files.h"

#include "libop/files.h"
#include "libop/privilege/access.h"

#define MOST_LINKS 16

static bool is_same_file(const char *one, const char *other)
{
	struct stat a, b;

	return !op_stat(one, &a) && !op_stat(other, &b) && a.st_dev == b.st_dev &&
	       a.st_ino == b.st_ino;
}

struct opd_script_home opd_read_script_home(uint32_t tid)
{
	g_autofree char *root = g_strdup_printf("/proc/%u/root", tid),
			*mounts = g_strdup_printf("/proc/%u/ns/mnt", tid),
			*link = g_strdup_printf("/proc/%u/cwd", tid);
	g_autofree char *root_path = op_read_link(root), *directory = op_read_link(link);
	/* After a chroot(), the links give paths from our root. */
	bool has_prefix = root_path && directory && strlen(root_path) > 1 &&
			  g_str_has_prefix(directory, root_path);

	return (struct opd_script_home){
		.has_own_root =
			!is_same_file(root, "/") || !is_same_file(mounts, "/proc/self/ns/mnt"),
		.directory = has_prefix ? g_strconcat("/", directory + strlen(root_path), NULL)
					: g_steal_pointer(&directory),
	};
}

GPtrArray *opd_list_script_paths(const struct opd_script_home *home, const char *name)
{
	static const char *const folders[] = { "", "src", "src/main/java" };
	GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);

	if (*name == '/')
		g_ptr_array_add(paths, g_strdup(name));
	for (size_t i = 0; *name != '/' && home->directory && i < G_N_ELEMENTS(folders); i++)
		g_ptr_array_add(paths, g_build_filename(home->directory, folders[i], name, NULL));
	return paths;
}

static void close_folder(void *fd)
{
	op_close(fd);
}

/* Opens @path below the first of @folders, which are the open ones from the root down. */
static int open_below(GArray *folders, const char *path)
{
	g_autoptr(GString) rest = g_string_new(path);

	for (unsigned links = 0; rest->len && links <= MOST_LINKS;) {
		int at = g_array_index(folders, int, folders->len - 1);
		g_autofree char *name = g_strndup(rest->str, strcspn(rest->str, "/"));
		g_autofree char *link = g_strdup_printf("/proc/self/fd/%d/%s", at, name);
		struct stat status;

		g_string_erase(rest, 0, (gssize)MIN(strlen(name) + 1, rest->len));
		if (!*name || g_str_equal(name, "..")) {
			g_array_set_size(folders, MAX(folders->len - (*name != '\0'), 1));
			continue;
		}
		if (op_stat_at(at, name, &status, AT_SYMLINK_NOFOLLOW))
			break;
		if (S_ISLNK(status.st_mode)) {
			g_autofree char *target = op_read_link(link);

			if (!target)
				break;
			if (*target == '/')
				g_array_set_size(folders, 1);
			g_string_prepend(rest->len ? g_string_prepend_c(rest, '/') : rest, target);
			links++;
		} else if (!rest->len) {
			return S_ISREG(status.st_mode) ? op_open(at, name, O_NOFOLLOW | O_NONBLOCK)
						       : -1;
		} else {
			int folder = op_open(at, name, O_PATH | O_DIRECTORY | O_NOFOLLOW);

			g_array_append_val(folders, folder);
		}
	}
	return -1;
}

int opd_open_script(uint32_t tid, const char *path)
{
	if (!tid)
		return op_open_regular(AT_FDCWD, path, NULL);

	g_autofree char *link = g_strdup_printf("/proc/%u/root", tid);
	g_autoptr(GArray) folders = g_array_new(FALSE, FALSE, sizeof(int));
	int root = op_open(AT_FDCWD, link, O_PATH | O_DIRECTORY);

	g_array_set_clear_func(folders, close_folder);
	return open_below(g_array_append_val(folders, root), path);
}
