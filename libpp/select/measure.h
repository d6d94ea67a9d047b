/* Turns the names given to --measure into the measures of a kind. */
#pragma once

#include "libop/error.h"
#include "libop/store/kinds/kinds.h"

#define PP_MEASURE_CYCLES "cycles"

/* Which measures an output can show. Each value includes the values before it. */
enum pp_figures {
	PP_SUMS,	     /* Measures that add up along a stack. */
	PP_ANY_JOIN,	     /* Also minima, maxima and means. */
	PP_FUNCTION_FIGURES, /* Also measures that include a function's callees. */
};

/*
 * Returns the struct op_measure that @names, a NULL-terminated list, picks from a file with
 * @header. If @names is NULL they are the usual ones, and "all" is all that the output can show. A
 * NULL item stands for plain samples. Names that the file lacks are passed over.
 */
GPtrArray *pp_choose_measures(const struct op_header *header, const char *const *names,
			      enum pp_figures figures);

/* Adds to @chosen the levels that a file with @header has. */
void pp_add_levels(const struct op_header *header, GPtrArray *chosen);

/* Returns the first measure in @names that the kind of a file with @header has, and it lacks. */
const struct op_measure *pp_lacking_measure(const struct op_header *header,
					    const char *const *names);

/* Returns the option of operf that records the measure @name, or NULL. */
const char *pp_recording_option(const char *name);

/*
 * Fails unless the output can show the measure @name, and it is among the names in @own or one of
 * @kinds, a bit for each, has it.
 */
bool pp_check_measure(const char *name, unsigned kinds, const GPtrArray *own,
		      enum pp_figures figures, GError **error);

/* Whether @names has a measure that includes callees. */
bool pp_measures_have_callees(const char *const *names);
