/* Where a report looks for the files that a session names, and which of them it may read. */
#pragma once

#include "libop/elf/elf.h"
#include "libop/note.h"

/* Where to look for images, debug files and sources. Each list ends with NULL, or is NULL. */
struct pp_search {
	const char *store;		/* The session directory, which holds the kept files. */
	const char *const *directories; /* Images are sought by name in and below these. */
	const char *root;		/* Recorded paths are tried below this first. */
	const char *const *source_directories;
	/* Prefixes to take off the path of a source file before it is tried in those folders. */
	const char *const *base_directories;
	const char *vmlinux;
	uint64_t debuginfod_timeout_ns; /* 0 unless debuginfod servers may be asked. */
	struct op_notes *notes;		/* Each file that is missing or refused adds a note here. */
	bool is_foreign; /* Some sample file is not one that we or root recorded in @store. */
};

enum pp_file_role {
	PP_FILE_BINARY, /* It is used only if it has the identity that the session gives. */
	PP_FILE_SOURCE,
};

/* Whether even a foreign session may have the open file @fd read. */
bool pp_search_allows_foreign(const struct pp_search *search, int fd, enum pp_file_role role);

/* Opens the regular file @path if the session may have it read. Returns -1 or the descriptor. */
int pp_search_open(const struct pp_search *search, const char *path, enum pp_file_role role,
		   GError **error);

/* Opens the image or debug file @path if the session may have it read. */
struct op_elf *pp_search_open_elf(const struct pp_search *search, const char *path, GError **error);

/* Whether @file, which may be NULL, is as it was when opened. If not, a note says so. */
bool pp_search_is_intact(const struct pp_search *search, struct op_elf *file);
