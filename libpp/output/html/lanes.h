/* The lanes of a page. page/data.js has the type of their data. */
#pragma once

#include "libpp/output/html/page.h"

/* Returns the page's number for the profile's @context. */
typedef uint32_t pp_context_numberer(void *data, uint32_t context);

/* Adds the lanes that @profile has within @time, if there are any. */
void pp_page_add_lanes(struct pp_page *page, const struct pp_profile *profile,
		       struct pp_window time, pp_context_numberer *number, void *data);
