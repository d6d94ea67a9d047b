/* Finds files of which nothing is known but their build ids. */
#pragma once

#include "daemon/import/job.h"

/*
 * The keys of @images are build ids, and its values are NULL. Each whose file is found gets a
 * struct opd_image as its value, which the table must release.
 */
void opd_search_build_ids(const struct opd_job *job, GHashTable *images);
