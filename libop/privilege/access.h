/*
 * Reads files and processes that may be another user's. Each function acts as its namesake in the C
 * library does, and the parser of a split recorder asks its broker where it is denied.
 * op_open_regular(), op_list_directory() and op_read_text() in files.h do so too.
 */
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include "libop/privilege/errand.h"

/* Opens @path for reading. @flags may have O_PATH, O_DIRECTORY, O_NOFOLLOW and O_NONBLOCK. */
int op_open(int directory, const char *path, int flags);

/* The same, for a file such as /proc/kallsyms, which opens for all and shows most to root. */
int op_open_privileged(int directory, const char *path, int flags);

int op_stat_at(int directory, const char *path, struct stat *status, int flags);

static inline int op_stat(const char *path, struct stat *status)
{
	return op_stat_at(AT_FDCWD, path, status, 0);
}

static inline bool op_exists(int directory, const char *path)
{
	return !op_stat_at(directory, path, &(struct stat){ 0 }, 0);
}

/* Does getdents64() for the open @directory at @path. /proc chooses by who reads, not who opens. */
ssize_t op_read_entries(int directory, const char *path, void *bytes, size_t size);

/* Returns what realpath() does, for g_free(). */
char *op_real_path(const char *path);

/* Returns the target of the link @path, or NULL. */
char *op_read_link(const char *path);

/* Returns the trimmed start of a file in /proc that checks its reader at each read, or NULL. */
char *op_read_privileged_text(const char *path);

/* Copies up to @size bytes at @address of the thread @tid, as process_vm_readv() does. */
ssize_t op_read_process(pid_t tid, uint64_t address, void *bytes, size_t size);

/* Whether the broker might succeed where a call for @path has just failed. errno is kept. */
bool op_may_ask_broker(const char *path);

op_errand op_open_errand, op_stat_errand, op_read_link_errand, op_read_text_errand,
	op_read_entries_errand, op_read_process_errand;
