/* File access that neither hangs on a special file nor follows another user's link. */
#pragma once

#include <sys/stat.h>
#include <unistd.h>

#include "libop/base.h"
#include "libop/error.h"

/* Closes *@fd unless it is negative, and sets it to -1. errno is kept. */
void op_close(int *fd);

#define OP_AUTO_FD OP_SCOPED(op_close) int

/* Whether the open file or directory @fd has lost its last name. */
bool op_is_removed(int fd);

/*
 * Whether the open file @fd may have other contents than when its status was @before. A file that
 * only lost its name, as in a package upgrade, still has them. A ctime of 0 is not compared.
 */
bool op_has_changed(int fd, const struct stat *before);

/*
 * Whether the path @real, which has no links, lies below @folder in @directory. @folder may be "".
 * Links in @directory are followed, and links in @folder are not.
 */
bool op_is_below(const char *real, const char *directory, const char *folder);

/* Whether @path lies where only the distribution's packages put files. */
bool op_is_distribution_path(const char *path);

/*
 * Opens a regular file for reading, and returns its descriptor or -1. FIFOs and devices are refused
 * without being opened.
 */
int op_open_regular(int directory, const char *path, GError **error);

/*
 * Opens the directory @path, first creating what is missing if @create is set. A symbolic link on
 * the way is followed only if it belongs to root or to us. Returns -1 or the descriptor.
 */
int op_open_trusted_directory(const char *path, bool create, GError **error);

/* Opens the directory @name in @parent, never through a link. A nonzero @mode creates it. */
int op_open_subdirectory(int parent, const char *name, mode_t mode, GError **error);

/* Returns the sorted names in the directory @path below @parent, except hidden ones. */
GPtrArray *op_list_directory(int parent, const char *path, GError **error);

/* Removes @name and all below it, following no link. A missing @name is success. */
bool op_remove_tree(int parent, const char *name, GError **error);

/* Writes all of @data, or returns false with errno set. */
bool op_write_all(int fd, const void *data, size_t size);

/* Is asked between the steps of a long job on a file, and can call it off. */
struct op_permit {
	bool (*may_go_on)(void *data);
	void *data;
};

/* A NULL @permit allows everything. A refusal sets errno to ECANCELED. */
bool op_is_permitted(const struct op_permit *permit);

/* Does what op_copy_contents() does, for as long as @permit allows. */
bool op_copy_while(int from, int to, const struct op_permit *permit);

/* Copies the whole file @from into the empty file @to, or returns false with errno set. */
bool op_copy_contents(int from, int to);

/* Returns the trimmed contents of a small file, such as one in /proc, or NULL. */
G_GNUC_PRINTF(1, 2)
char *op_read_text(const char *path_format, ...);

/* The same for the open file @fd, which it closes. @fd may be -1. */
char *op_take_text(int fd);

/* Returns the number that the file @path starts with, or @fallback if it cannot be read. */
int64_t op_read_number(const char *path, int64_t fallback);

/* Raises the soft limit on open files to the hard one. */
void op_raise_file_limit(void);
