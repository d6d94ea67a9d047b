/* Gives critical-time a row for the elapsed time of each recording that has no critical path. */
#pragma once

#include "libpp/profile/rows.h"

struct pp_unknown_path;

struct pp_unknown_path *pp_unknown_path_new(const struct pp_profile *profile);
void pp_unknown_path_free(struct pp_unknown_path *unknown);

/* Begins a file of @recording, whose rows go to the @series with those uint32_t indices. */
void pp_unknown_path_begin(struct pp_unknown_path *unknown, const char *recording,
			   const GArray *series);

/* Takes each row of that file, whether or not it is selected. */
void pp_unknown_path_see_row(struct pp_unknown_path *unknown, const struct op_row *row);

/* Takes each of its counters. @run is the number that rows have for the run, or 0. */
void pp_unknown_path_count(struct pp_unknown_path *unknown, const struct pp_bucket_count *count,
			   uint64_t run);

/* Appends a struct pp_row for each such recording to @rows, or one for each bucket or slice. */
void pp_unknown_path_add_rows(const struct pp_unknown_path *unknown, GArray *rows);
