/* Archives: session directories that hold every file which their reports need. */
#pragma once

#include <stdio.h>

#include "libop/store/store.h"
#include "libpp/view/needs.h"

enum pp_archive_contents {
	PP_ARCHIVE_BINARIES, /* The samples, the images and their debug files. */
	PP_ARCHIVE_SOURCES,  /* Those, and the sampled source files. */
	/* No archive is made. The session itself gets the sources of the images that it keeps. */
	PP_ARCHIVE_SOURCES_IN_PLACE,
};

/* Returns what an archive needs of its rows, and makes @spec choose files as an archive does. */
struct pp_needs pp_archive_prepare(enum pp_archive_contents contents, struct pp_spec *spec);

/* Writes the path of each file that pp_archive() would take, on a line of its own. */
void pp_archive_list(FILE *out, const struct pp_rows *rows, enum pp_archive_contents contents);

/* Makes the archive @directory of @rows, or adds to it. @contents are not the sources in place. */
bool pp_archive(const char *directory, const struct pp_rows *rows,
		enum pp_archive_contents contents, GError **error);

/*
 * Adds the sources of the kept images that @request selects to @store, which is the one that they
 * are from. A time alone selects all the samples of the files that it touches.
 */
bool pp_archive_in_place(struct op_store *store, const struct pp_request *request, GError **error);
