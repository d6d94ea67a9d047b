#include "libpp/profile/focus.h"

#include "libpp/profile/function_patterns.h"

uint8_t *pp_mark_calls(const struct pp_calls *calls, const char *const *focus,
		       const char *const *ignore, unsigned *seen)
{
	g_autofree uint8_t *functions = g_new0(uint8_t, calls->functions->len);
	uint8_t *marks = g_new0(uint8_t, calls->tree.count + 1);

	for (guint id = 1; id < calls->functions->len; id++) {
		const struct pp_function *function = calls->functions->pdata[id];

		functions[id] = (focus && pp_function_matches(function, focus) ? PP_IN_FOCUS : 0) |
				(ignore && pp_function_matches(function, ignore) ? PP_IGNORED : 0);
		*seen |= functions[id];
	}
	for (uint32_t call = 1; call <= calls->tree.count; call++)
		marks[call] = marks[pp_call_parent(calls, call)] |
			      functions[pp_call_function(calls, call)->id];
	return marks;
}

/* Measures have different units, so only the first is counted. */
static uint64_t figure_of(const struct pp_profile *profile, const struct pp_row *row)
{
	if (!row->cost.measure || !pp_cost_adds_up(row->cost))
		return row->cost.count;
	return pp_class_at(profile, row->class_index)->series->place ? 0 : row->cost.weight;
}

bool pp_focus(struct pp_profile *profile, const char *const *focus, const char *const *ignore,
	      enum pp_demangling demangling, GError **error)
{
	if (!focus && !ignore)
		return true;

	/* A function is on a stack whether or not the compiler inlined it there. */
	OP_AUTO(pp_calls) calls =
		pp_calls_new(profile, &(struct pp_calls_options){ demangling, true, true });
	unsigned seen = 0;
	g_autofree uint8_t *marks = pp_mark_calls(calls, focus, ignore, &seen);
	uint64_t before = 0, after = 0;
	guint kept = 0;

	if (focus && !(seen & PP_IN_FOCUS))
		return pp_fail_no_function(calls, "--focus", focus, error);
	pp_check_patterns(calls, "--focus", focus);
	pp_check_patterns(calls, "--ignore", ignore);
	g_free(profile->totals);
	profile->totals = pp_new_totals(profile);
	PP_EACH_ROW(row, profile) {
		before += figure_of(profile, row);
		if (marks[pp_row_call(calls, row)] != (focus ? PP_IN_FOCUS : 0))
			continue;
		after += figure_of(profile, row);
		pp_cost_add(&profile->totals[row->class_index], row->cost);
		g_array_index(profile->rows, struct pp_row, kept++) = *row;
	}
	g_array_set_size(profile->rows, kept);
	g_ptr_array_add(profile->notes,
			g_strdup_printf("%s %.1f%% of the samples, and percentages are of those%s",
					!ignore ? "--focus keeps"
					: focus ? "--focus and --ignore keep"
						: "--ignore leaves",
					op_percent(after, before),
					pp_profile_has_stacks(profile)
						? ""
						: "; without operf -g, callers are not known"));
	return kept || op_fail(error, OP_ERROR_NO_SAMPLES, "--ignore leaves no samples");
}
