/* The next batch of samples that a pusher has not yet turned into requests. */
#pragma once

#include "libpp/live/cursor.h"
#include "libpp/profile/rows.h"
#include "libpp/push/sample_span.h"

struct pp_unsent {
	const struct pp_rows *rows;    /* They have their times. There may be none. */
	struct pp_sample_span too_old; /* The samples that the server would no longer take. */
	GPtrArray *files;	       /* The paths of the files whose rows were read. */
	GPtrArray *gaps;	       /* A sentence for each gap that the cursor found. */
	bool has_moved;		       /* The cursor has to be saved, even if there are no rows. */
	bool has_finished_file;	       /* A file was read to its end, so its account is whole. */
	bool has_more;		       /* Files are waiting, so the next batch is due at once. */
};

/*
 * Loads the rows that @cursor has not given, and moves it past them. Rows before the time @oldest
 * are only counted. If the request selects no file, this fails and leaves the cursor where it was.
 * After a failure with OP_ERROR_USAGE the cursor may have moved, and must not be saved.
 */
bool pp_unsent_load(struct pp_unsent *unsent, const struct pp_request *request,
		    struct pp_cursor *cursor, uint64_t oldest, GError **error);
void pp_unsent_clear(struct pp_unsent *unsent);
