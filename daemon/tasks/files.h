/* Opens the file behind a mapping while it still exists, and shares it between processes. */
#pragma once

#include "daemon/record.h"
#include "daemon/tasks/image.h"

struct opd_files;

/* With @is_live, the processes of the records run on this machine now. */
struct opd_files *opd_files_new(bool is_live);
void opd_files_free(struct opd_files *files);

/*
 * The image that the OPD_MAPPING @record maps; it lives until the next sweep unless referenced.
 * The record's time is 0 if the mapping was read from /proc. @parent is its process's parent.
 */
struct opd_image *opd_files_find(struct opd_files *files, const struct opd_record *record,
				 uint32_t parent);

/* Whether a mapping of @path is memory that a program may fill with code. */
bool opd_is_anonymous(const char *path);

/* Closes the files that nothing maps any more. */
void opd_files_sweep(struct opd_files *files);
