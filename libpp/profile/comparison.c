#include "libpp/profile/comparison.h"

#include "libop/text.h"

#define BOTH_SCOPES (OP_SCOPE_USER | OP_SCOPE_KERNEL)

bool pp_is_same_event(const struct pp_series *a, const struct pp_series *b)
{
	return a->header.kind == b->header.kind && a->measure == b->measure &&
	       a->header.perf_type == b->header.perf_type &&
	       a->header.perf_config == b->header.perf_config &&
	       a->header.unit_mask == b->header.unit_mask &&
	       g_str_equal(pp_series_unit(a), pp_series_unit(b));
}

static bool has_event(const struct pp_profile *profile, const struct pp_series *wanted)
{
	OP_EACH(struct pp_series, series, profile->series) {
		if (pp_is_same_event(series, wanted))
			return true;
	}
	return false;
}

static char *list_events(const struct pp_profile *profile)
{
	g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);

	OP_EACH(struct pp_series, series, profile->series) {
		const char *mask = series->header.unit_mask_name;

		g_ptr_array_add(names,
				g_strconcat(pp_series_name(series), mask ? ":" : NULL, mask, NULL));
	}
	return op_join(names, " and ");
}

static bool check_events(struct pp_profile *const *profiles, GError **error)
{
	g_autofree char *before = list_events(profiles[PP_BEFORE]),
			*after = list_events(profiles[PP_AFTER]);

	for (enum pp_side side = 0; side < PP_SIDES; side++) {
		OP_EACH(struct pp_series, series, profiles[side]->series) {
			if (!has_event(profiles[!side], series))
				return op_fail(error, OP_ERROR_USAGE,
					       "different events cannot be compared: the earlier "
					       "profile has %s, and the "
					       "later has %s; record both alike, or choose a "
					       "common one with event:NAME",
					       before, after);
		}
	}
	return true;
}

/* Code that only one side could see would read as new or gone, so it is left out. */
static bool keep_common_scope(struct pp_profile *const *profiles, GError **error)
{
	uint64_t scopes[PP_SIDES] = { 0 };

	for (enum pp_side side = 0; side < PP_SIDES; side++) {
		OP_EACH(struct pp_series, series, profiles[side]->series)
			scopes[side] |= series->header.scope & BOTH_SCOPES;
	}

	uint64_t common = scopes[PP_BEFORE] & scopes[PP_AFTER];
	struct pp_profile *wider = profiles[scopes[PP_BEFORE] == common];
	guint kept = 0;

	if (scopes[PP_BEFORE] == scopes[PP_AFTER])
		return true;
	if (!common)
		return op_fail(error, OP_ERROR_USAGE,
			       "one profile has only user code, and the other only the kernel");
	PP_EACH_ROW(row, wider) {
		if (pp_image_is_kernel(pp_frame_image(wider, pp_row_frame(wider, row))) ==
		    (common == OP_SCOPE_KERNEL))
			g_array_index(wider->rows, struct pp_row, kept++) = *row;
	}
	g_array_set_size(wider->rows, kept);
	g_ptr_array_add(wider->notes,
			g_strdup_printf("only this side has samples of %s, so they are left out",
					common == OP_SCOPE_USER ? "the kernel" : "user code"));
	return true;
}

static void clear_class(void *pointer)
{
	for (enum pp_side side = 0; side < PP_SIDES; side++)
		g_array_unref(((struct pp_compared_class *)pointer)->runs[side]);
}

static size_t get_class(struct pp_comparison *comparison, const struct pp_class *model)
{
	for (size_t i = 0; i < comparison->classes->len; i++) {
		const struct pp_class *other = pp_compared_class_at(comparison, i)->model;

		if (pp_is_same_event(other->series, model->series) && other->cpu == model->cpu)
			return i;
	}

	struct pp_compared_class class = { model, g_str_equal(pp_series_unit(model->series),
							      OP_UNIT_NANOSECONDS) };

	for (enum pp_side side = 0; side < PP_SIDES; side++) {
		class.runs[side] = OP_SLOTS_NEW(uint64_t);
		OP_EACH(struct pp_series, series, comparison->profiles[side]->series) {
			for (uint32_t id = 1;
			     pp_is_same_event(series, model->series) && id <= series->runs.count;
			     id++)
				g_array_append_val(class.runs[side], series->runs.items[id].first);
		}
		g_array_sort(class.runs[side], op_compare_keys);
		/* One run may have recorded the event twice, as user and as kernel code. */
		for (guint i = class.runs[side]->len; i-- > 1;) {
			if (g_array_index(class.runs[side], uint64_t, i) ==
			    g_array_index(class.runs[side], uint64_t, i - 1))
				g_array_remove_index(class.runs[side], i);
		}
		class.first_run[side] = comparison->run_count;
		comparison->run_count += class.runs[side]->len;
	}
	return g_array_append_val(comparison->classes, class)->len - 1;
}

struct pp_comparison *pp_comparison_new(struct pp_profile *before, struct pp_profile *after,
					const struct pp_calls_options *options, GError **error)
{
	struct pp_profile *profiles[] = { before, after };

	if (!check_events(profiles, error) || !keep_common_scope(profiles, error))
		return NULL;
	if ((pp_class_at(before, 0)->labels ^ pp_class_at(after, 0)->labels) & PP_LABEL_CPU) {
		op_fail(error, OP_ERROR_USAGE,
			"only one profile is split by CPU; add --merge=cpu or --separate=cpu");
		return NULL;
	}

	struct pp_comparison *comparison = g_new(struct pp_comparison, 1);

	*comparison = (struct pp_comparison){ { before, after },
					      .classes = OP_SLOTS_NEW(struct pp_compared_class) };
	g_array_set_clear_func(comparison->classes, clear_class);
	for (enum pp_side side = 0; side < PP_SIDES; side++) {
		comparison->calls[side] = pp_calls_new(profiles[side], options);
		comparison->class_of[side] = g_new(size_t, profiles[side]->class_count);
		for (size_t i = 0; i < profiles[side]->class_count; i++)
			comparison->class_of[side][i] =
				get_class(comparison, pp_class_at(profiles[side], i));
		PP_EACH_ROW(row, profiles[side])
			pp_cost_add(
				&pp_compared_class_at(comparison,
						      comparison->class_of[side][row->class_index])
					 ->totals[side],
				row->cost);
	}
	comparison->matcher = pp_matcher_new(comparison->calls);
	return comparison;
}

void pp_comparison_free(struct pp_comparison *comparison)
{
	pp_matcher_free(comparison->matcher);
	for (enum pp_side side = 0; side < PP_SIDES; side++) {
		pp_calls_free(comparison->calls[side]);
		g_free(comparison->class_of[side]);
	}
	g_array_unref(comparison->classes);
	g_free(comparison);
}

size_t pp_comparison_run(const struct pp_comparison *comparison, enum pp_side side,
			 const struct pp_row *row)
{
	const struct pp_compared_class *class =
		pp_compared_class_at(comparison, comparison->class_of[side][row->class_index]);
	uint64_t run = op_context_at(comparison->profiles[side]->tables, row->context)->run;

	return class->first_run[side] +
	       op_count_up_to(class->runs[side]->data, class->runs[side]->len, sizeof(run), run) -
	       1;
}
