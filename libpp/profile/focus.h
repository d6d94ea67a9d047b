/* Keeps or drops the samples whose stacks pass through some functions. */
#pragma once

#include "libpp/profile/calls.h"

/*
 * Whether @function fits one of the NULL-terminated @patterns: its name, with or without its
 * parameters, or its linker name, either exactly or as a glob.
 */
bool pp_function_matches(const struct pp_function *function, const char *const *patterns);

/* Applies @focus and @ignore, either of which may be NULL, to the rows and totals of @profile. */
bool pp_focus(struct pp_profile *profile, const char *const *focus, const char *const *ignore,
	      enum pp_demangling demangling, GError **error);

/* Says that no function of @calls fits the @patterns of @option. Returns false. */
bool pp_fail_no_function(const struct pp_calls *calls, const char *option,
			 const char *const *patterns, GError **error);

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
