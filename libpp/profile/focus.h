/* Keeps or drops the samples whose stacks pass through some functions. */
#pragma once

#include "libpp/profile/calls.h"

/* Applies @focus and @ignore, either of which may be NULL, to the rows and totals of @profile. */
bool pp_focus(struct pp_profile *profile, const char *const *focus, const char *const *ignore,
	      enum pp_demangling demangling, GError **error);

enum {
	PP_IN_FOCUS = 1,
	PP_IGNORED = 2
};

/*
 * By call, which of the two lists of patterns match it or a call above it. Either may be NULL.
 * @seen gets the marks that any function has.
 */
uint8_t *pp_mark_calls(const struct pp_calls *calls, const char *const *focus,
		       const char *const *ignore, unsigned *seen);
