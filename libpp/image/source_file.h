/* Finds the source file that an image was built from: the session's copy, or the one on disk. */
#pragma once

#include "libpp/image/image.h"

struct pp_source_file {
	char *path;	  /* where it was found, or NULL */
	GPtrArray *tried; /* where it was not */
	bool is_kept;
	bool has_changed; /* since the image was built */
	uint64_t changed; /* when it last did */
	char **lines;	  /* without their ends */
	size_t line_count;
};

/* @name is the path in the debug data. The result says where it looked even if it found nothing. */
struct pp_source_file *pp_source_file_open(const struct pp_image *image, const char *name);
void pp_source_file_close(struct pp_source_file *file);
OP_DEFINE_AUTO(pp_source_file, pp_source_file_close)

/* The text of @line, which loses the space around it; "" if it is missing or may have changed. */
const char *pp_source_file_trim_line(struct pp_source_file *file, unsigned line);

/* A table for pp_source_file_get(), which owns its files. */
GHashTable *pp_source_files_new(void);

/* Opens the file unless @files has it already. */
struct pp_source_file *pp_source_file_get(GHashTable *files, const struct pp_image *image,
					  const char *name);

/* What the reader must be told about @file, or NULL. */
char *pp_source_file_warning(const struct pp_source_file *file, const struct pp_image *image,
			     const char *name);

/* What follows the name of a kept image in that of its kept source file @name. */
char *pp_kept_source_suffix(const char *name);
