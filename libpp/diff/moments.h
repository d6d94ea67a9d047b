/*
 * Two moments of one heap share the blocks that were live at both. Those were sampled once, so
 * their error is the same on both sides, and is no part of the error of the change.
 *
 * Sessions keep no single blocks. But if a stack holds 100 MB at the later moment, and allocated
 * 15 MB in between, then at least 85 MB are shared. The loader works that out for the selected
 * time, so the later side is loaded from the earlier moment on. That does not change its levels.
 */
#pragma once

#include "libpp/diff/match/matching.h"

/* Whether @profiles are sampled levels of one run. If so, sets which side ends *@later. */
bool pp_are_moments(const struct pp_profile *const profiles[PP_SIDES], enum pp_side *later);

/* Returns the value of "time:" that leads from the end of @earlier to the end of @later. */
char *pp_time_between(const struct pp_profile *earlier, const struct pp_profile *later);

/* Whether what @later holds from before its selected time was also live at the end of @earlier. */
bool pp_inherits_blocks(const struct pp_profile *earlier, const struct pp_profile *later);
