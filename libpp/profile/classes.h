/* Divides rows into classes: a column for each event and measure, and each CPU or thread. */
#pragma once

#include "libpp/profile/rows.h"

#define PP_MOST_CLASSES 1024

/*
 * Puts the series of @profile in the order that they were recorded, and returns @items, an array of
 * its rows, as a selection. Takes @items. Fails if there would be too many columns.
 */
struct pp_rows *pp_classify(struct pp_profile *profile, GArray *items, GError **error);

/* Sorts the series likewise, and returns a selection that has a class for each, but no rows. */
struct pp_rows *pp_classify_without_rows(struct pp_profile *profile);
