/*
 * A row in a library or the kernel is listed either under the application that it ran for, or under
 * its image as if that were an application. It stays with its application if the recording or the
 * request separates such code, or if the report follows stacks.
 *
 * For example, a sample of shop in libc.so.6 is a part of shop with --separate=lib, and a part of
 * libc.so.6 with --merge=lib. The specification's tags always see the application that really ran.
 */
#include "libpp/profile/attribution.h"

#include "libpp/profile/scripts.h"

/* Whether the specification accepts an application with an image. Each pair is judged once. */
enum verdict {
	UNDECIDED,
	WANTED,
	UNWANTED,
};

static bool is_operator_new(const struct pp_profile *profile, uint32_t frame)
{
	const struct op_symbol *symbol =
		pp_image_symbol(pp_frame_image(profile, frame), pp_frame_address(profile, frame));

	return symbol &&
	       (g_str_has_prefix(symbol->name, "_Znw") || g_str_has_prefix(symbol->name, "_Zna"));
}

/* Gives what a heap profile has in C++'s operator new to the function that called it. */
static void skip_allocators(const struct pp_profile *profile, GArray *items)
{
	PP_EACH_ROW_IN(, row, items) {
		const struct pp_series *series = profile->series->pdata[row->series_index];

		while (op_kind_of(&series->header)->weighs_allocations &&
		       op_stack_caller(profile->tables, row->stack) &&
		       is_operator_new(profile, pp_row_frame(profile, row)))
			row->stack = op_stack_caller(profile->tables, row->stack);
	}
}

static enum verdict judge_image(const struct pp_profile *profile, const char *application,
				const struct op_image *sampled, struct pp_rejected *rejected)
{
	const char *image = sampled->path;
	enum pp_tag tag = pp_spec_check_image(profile->request.spec, application, sampled);

	if (tag == PP_TAGS && profile->request.exclude_dependent &&
	    pp_is_dependent(sampled, application)) {
		rejected->has_dependents = true;
		return UNWANTED;
	}
	if (tag == PP_TAGS)
		return WANTED;

	g_autofree char *name = g_path_get_basename(tag == PP_TAG_IMAGE ? application : image);

	pp_rejected_add(rejected, tag, name);
	return UNWANTED;
}

/* Whether the report follows stacks. Those cross images, and must not be listed under the last. */
static bool follows_stacks(const struct pp_profile *profile)
{
	OP_EACH(struct pp_series, series, profile->series) {
		if (series->measure && series->measure->has_callees)
			return true;
	}
	return profile->request.follows_stacks;
}

/* Drops the rows of unwanted images, and gives the others the application they are listed under. */
static void filter_images(struct pp_profile *profile, GArray *items, struct pp_rejected *rejected)
{
	OP_SCOPED(op_pairs_clear) struct op_pairs pairs = { 0 };
	g_autoptr(GArray) verdicts = OP_SLOTS_NEW(enum verdict);
	bool keeps_applications = follows_stacks(profile);
	guint kept = 0;

	PP_EACH_ROW_IN(, row, items) {
		const struct pp_series *series = profile->series->pdata[row->series_index];
		const struct op_image *image =
			pp_selected_image(&profile->request, profile->tables, row->stack);
		const char *application = op_context_at(profile->tables, row->context)->application;
		enum verdict *verdict =
			&OP_SLOT(verdicts, enum verdict,
				 op_pairs_intern(&pairs, (uintptr_t)application, (uintptr_t)image));
		unsigned label = op_image_is_kernel(image) ? PP_LABEL_KERNEL : PP_LABEL_LIBRARY;
		bool stays = keeps_applications ||
			     pp_splitting_labels(&profile->request, &series->header) & label;

		if (*verdict == UNDECIDED)
			*verdict = judge_image(profile, application, image, rejected);
		row->application = stays ? application : image->path;
		profile->splits_applications |= stays;
		if (*verdict == WANTED)
			g_array_index(items, struct pp_row, kept++) = *row;
	}
	g_array_set_size(items, kept);
}

void pp_attribute_rows(struct pp_profile *profile, GArray *items, struct pp_rejected *rejected)
{
	for (uint32_t id = profile->images->len; id < profile->tables->images->len; id++)
		g_ptr_array_add(profile->images, id ? pp_image_new(op_image_at(profile->tables, id),
								   &profile->search)
						    : NULL);
	skip_allocators(profile, items);
	filter_images(profile, items, rejected);
	if (!pp_profile_has_scripts(profile))
		return;
	pp_shorten_script_paths(profile);
	pp_note_unread_scripts(profile, items);
	PP_EACH_ROW_IN(, row, items)
		row->stack = pp_shown_stack(profile, row->stack);
}
