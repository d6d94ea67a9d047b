/* The cost of each application, and of the images that ran in it. */
#pragma once

#include "libpp/profile/profile.h"

struct pp_summary {
	const char *path;
	struct pp_cost *costs; /* by class */
	GPtrArray *parts;      /* struct pp_summary, the costliest first */
};

/*
 * Returns the whole profile, whose parts are applications, whose parts are images. Parts under
 * @threshold percent of the profile are left out, and @reverse puts the cheapest first.
 */
struct pp_summary *pp_summarise(const struct pp_profile *profile, double threshold, bool reverse);
void pp_summary_free(struct pp_summary *summary);
OP_DEFINE_AUTO(pp_summary, pp_summary_free)
