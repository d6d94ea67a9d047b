/* Finds the source file of a script, as its process sees it. */
#pragma once

#include <sys/types.h>

#include "libop/base.h"

/* Where the paths of one process lead, and who it is. */
struct opd_script_home {
	bool has_own_root; /* Its root is not the recorder's, as in a container. */
	char *directory;   /* Its working directory, or NULL. */
	uid_t user;
	GArray *groups; /* gid_t */
};

struct opd_script_home opd_read_script_home(uint32_t tid);
void opd_script_home_clear(struct opd_script_home *home);

/* Returns the absolute paths at which the source that a machine calls @name may lie. */
GPtrArray *opd_list_script_paths(const struct opd_script_home *home, const char *name);

/*
 * Opens the regular file @path below the root of the thread @tid, or below ours if that is 0.
 * Unless
 * @reader is NULL, the modes of the file and its folders must let that user read it.
 */
int opd_open_script(uint32_t tid, const char *path, const struct opd_script_home *reader);
