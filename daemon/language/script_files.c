/*
 * A process can give its code any file name, and the recorder may be able to read more than it can.
 * So a source is taken only if the process's own user could read it. The kernel would also resolve
 * an absolute link below /proc/TID/root from the recorder's root, and lead out of the container.
 * For both reasons, a path is followed one name at a time.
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

/* Appends the numbers on the line of @status that begins with @label. */
static GArray *add_ids(GArray *ids, const char *status, const char *label)
{
	const char *line = status ? strstr(status, label) : NULL;

	for (char *at = line ? (char *)line + strlen(label) : NULL;
	     at && g_ascii_isdigit(at[strspn(at, " \t")]);) {
		uint32_t id = (uint32_t)g_ascii_strtoull(at, &at, 10);

		g_array_append_val(ids, id);
	}
	return ids;
}

struct opd_script_home opd_read_script_home(uint32_t tid)
{
	g_autofree char *root = g_strdup_printf("/proc/%u/root", tid),
			*mounts = g_strdup_printf("/proc/%u/ns/mnt", tid),
			*link = g_strdup_printf("/proc/%u/cwd", tid);
	g_autofree char *root_path = op_read_link(root), *directory = op_read_link(link);
	g_autofree char *status = op_read_text("/proc/%u/status", tid);
	/* The last of the four ids is the one for files. */
	g_autoptr(GArray) users =
		add_ids(g_array_new(FALSE, FALSE, sizeof(uid_t)), status, "\nUid:");
	GArray *groups = add_ids(g_array_new(FALSE, FALSE, sizeof(gid_t)), status, "\nGid:");
	/* After a chroot(), the links give paths from our root. */
	bool has_prefix = root_path && directory && strlen(root_path) > 1 &&
			  g_str_has_prefix(directory, root_path);

	return (struct opd_script_home){
		.has_own_root =
			!is_same_file(root, "/") || !is_same_file(mounts, "/proc/self/ns/mnt"),
		.directory = has_prefix ? g_strconcat("/", directory + strlen(root_path), NULL)
					: g_steal_pointer(&directory),
		.user = users->len ? g_array_index(users, uid_t, users->len - 1) : (uid_t)-1,
		.groups = add_ids(groups, status, "\nGroups:"),
	};
}

void opd_script_home_clear(struct opd_script_home *home)
{
	g_clear_pointer(&home->directory, g_free);
	g_clear_pointer(&home->groups, g_array_unref);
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

/* Whether the mode of the open @fd gives @reader the @right, which is S_IROTH or S_IXOTH. */
static bool admits(int fd, const struct opd_script_home *reader, mode_t right)
{
	struct stat status;

	if (fstat(fd, &status))
		return false;
	if (!reader || !reader->user || reader->user == status.st_uid)
		return true;
	for (guint i = 0; i < reader->groups->len; i++) {
		if (g_array_index(reader->groups, gid_t, i) == status.st_gid)
			return status.st_mode & right << 3;
	}
	return status.st_mode & right;
}

/* Opens @path below the first of @folders, which are the open ones from the root down. */
static int open_below(GArray *folders, const char *path, const struct opd_script_home *reader)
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
		if (!admits(at, reader, S_IXOTH) ||
		    op_stat_at(at, name, &status, AT_SYMLINK_NOFOLLOW))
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
			OP_AUTO_FD fd = S_ISREG(status.st_mode)
						? op_open(at, name, O_NOFOLLOW | O_NONBLOCK)
						: -1;

			return admits(fd, reader, S_IROTH) ? g_steal_fd(&fd) : -1;
		} else {
			int folder = op_open(at, name, O_PATH | O_DIRECTORY | O_NOFOLLOW);

			g_array_append_val(folders, folder);
		}
	}
	return -1;
}

int opd_open_script(uint32_t tid, const char *path, const struct opd_script_home *reader)
{
	g_autofree char *link = tid ? g_strdup_printf("/proc/%u/root", tid) : g_strdup("/");
	g_autoptr(GArray) folders = g_array_new(FALSE, FALSE, sizeof(int));
	int root = op_open(AT_FDCWD, link, O_PATH | O_DIRECTORY);

	g_array_set_clear_func(folders, close_folder);
	return open_below(g_array_append_val(folders, root), path, reader);
}
