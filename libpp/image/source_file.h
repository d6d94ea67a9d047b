/* Finds the source file that an image was built from: the session's copy, or the one on disk. */
#pragma once

#include "libpp/image/image.h"

struct pp_source_file {
	const struct pp_search *search;
	const struct op_image *script; /* The script that the file is sought for, or NULL. */
	char *path;		       /* Where it was found, or NULL. */
	struct stat status;	       /* That of the file at @path when it was read. */
	GPtrArray *tried;	       /* The paths at which it was not found. */
	bool is_kept;		       /* The file is the session's own copy. */
	bool is_withheld;	       /* A private file has the script's name, and not its text. */
	bool has_changed; /* The file is newer than the image, so its lines may have moved. */
	uint64_t changed; /* When it last changed, in nanoseconds since 1970. */
	char **lines;	  /* The lines, without their line breaks. */
	size_t line_count;
};

/* Reads the file that the debug data calls @name. If it is not found, @path is NULL. */
struct pp_source_file *pp_source_file_open(const struct pp_image *image, const char *name);
void pp_source_file_close(struct pp_source_file *file);
OP_DEFINE_AUTO(pp_source_file, pp_source_file_close)

/*
 * Strips the white space around @line, in place, and returns its text. Returns "" if there is no
 * such line or the file may have changed.
 */
const char *pp_source_file_trim_line(struct pp_source_file *file, unsigned line);

/* Returns an empty cache for pp_source_file_get(). The cache owns its files. */
GHashTable *pp_source_files_new(void);

/* Returns the source file @name of @image from the cache @files, and opens it the first time. */
struct pp_source_file *pp_source_file_get(GHashTable *files, const struct pp_image *image,
					  const char *name);

/* Returns a warning for the user if @file is missing or has changed, and otherwise NULL. */
char *pp_source_file_warning(const struct pp_source_file *file, const struct pp_image *image,
			     const char *name);

/* Returns the suffix for op_kept_path() under which the source file @name of @image is kept. */
char *pp_kept_source_suffix(const struct pp_image *image, const char *name, bool has_changed);
