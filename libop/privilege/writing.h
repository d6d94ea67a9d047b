/*
 * Changes the entry @name of an open directory, and follows no link. A parser can change no file by
 * itself, and its broker does so only in the store. Each function returns what its system call
 * does.
 */
#pragma once

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "libop/privilege/errand.h"

/* Opens a regular file with no other name. @flags has a way of access, and O_CREAT or the like. */
int op_create_at(int directory, const char *name, int flags, mode_t mode);

/* Makes a directory. Unless it is private, it is handed over. */
int op_make_directory_at(int directory, const char *name, mode_t mode);

int op_rename_in(int directory, const char *name, const char *new_name);
int op_unlink_at(int directory, const char *name, int flags);
int op_set_times_at(int directory, const char *name, const struct timespec times[2]);

/* Sets the mode of @fd, which is the file @name, open for writing. */
int op_set_mode_at(int directory, const char *name, int fd, mode_t mode);

/*
 * If we are root, gives the new and empty file or directory @fd to the owner of its directory
 * @parent, who could have made it. So a user can remove and reuse what "sudo" left in their home.
 */
void op_hand_over(int fd, int parent);

/* The request of op_change_errand(). The directory is its first descriptor. */
struct op_change {
	enum {
		OP_CHANGE_CREATE,
		OP_CHANGE_MAKE_DIRECTORY,
		OP_CHANGE_RENAME,
		OP_CHANGE_UNLINK,
		OP_CHANGE_TIMES,
		OP_CHANGE_MODE,
	} action;
	int flags;
	mode_t mode;
	struct timespec times[2];
	char name[NAME_MAX + 1], new_name[NAME_MAX + 1];
};

op_errand op_change_errand;
