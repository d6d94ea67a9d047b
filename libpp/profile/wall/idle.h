/* Finds the threads of a server that only wait for work, and takes their rows out. */
#pragma once

#include "libpp/profile/rows.h"

struct pp_idle;

struct pp_idle *pp_idle_new(void);
void pp_idle_free(struct pp_idle *idle);

/* Whether @request sets aside the idle threads of a file with @header. Its rows need threads then.
 */
bool pp_sets_idle_aside(const struct pp_request *request, const struct op_header *header);

/* Takes a selected @row of such a file, which is of @context. */
void pp_idle_add(struct pp_idle *idle, const struct op_tables *tables,
		 const struct op_context *context, const struct op_row *row);

/* Removes each struct pp_row of an idle thread from @rows, unless none would be left. */
struct pp_set_aside pp_idle_remove_rows(const struct pp_idle *idle, const struct op_tables *tables,
					GArray *rows);

/* Returns a sentence on what @profile has set aside, or NULL if that is nothing. */
char *pp_describe_set_aside(const struct pp_profile *profile);
