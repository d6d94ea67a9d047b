/*
 * Only the function that a sample was in counts, since a caller without a name hides no cost.
 *
 * Two sorts of image have notes of their own, which give better advice: generated code
 * (profile/notes.c), and a file that could not be read at all (libpp/image/image.c). The note here
 * is about the rest.
 */

#include "libpp/view/unnamed.h"

#include "libop/files.h"

static bool lacks_name(const struct pp_function *function)
{
	return function->symbol ? function->symbol->is_made_up
				: function->image->entry->image.kind != OP_IMAGE_PLACEHOLDER;
}

static bool is_unread(const struct pp_image *image)
{
	const struct op_image *recorded = &image->entry->image;

	return recorded->kind == OP_IMAGE_FILE && !image->file &&
	       (recorded->problem || !image->names.symbols || !image->names.symbols->len);
}

static int compare_images(const void *left, const void *right)
{
	const struct pp_unnamed_image *a = left, *b = right;

	return a->weight != b->weight ? OP_COMPARE(b->weight, a->weight)
				      : strcmp(a->image->path, b->image->path);
}

struct pp_unnamed pp_sum_unnamed(const struct pp_calls *calls, const struct pp_series *series)
{
	struct pp_unnamed unnamed = { .images = OP_SLOTS_NEW(struct pp_unnamed_image) };
	g_autoptr(GHashTable) places = g_hash_table_new(g_str_hash, g_str_equal); /* From 1 on. */

	PP_EACH_ROW(row, calls->rows) {
		if (pp_class_at(calls->rows, row->class_index)->series != series ||
		    !pp_cost_adds_up(row->cost))
			continue;

		const struct pp_function *function = pp_row_host(calls, row);

		unnamed.total += row->cost.weight;
		if (!row->cost.weight || !lacks_name(function))
			continue;

		guint place = GPOINTER_TO_UINT(g_hash_table_lookup(places, function->image->path));

		if (!place) {
			place = unnamed.images->len + 1;
			OP_SLOT(unnamed.images, struct pp_unnamed_image, place - 1).image =
				function->image;
			g_hash_table_insert(places, (void *)function->image->path,
					    GUINT_TO_POINTER(place));
		}
		g_array_index(unnamed.images, struct pp_unnamed_image, place - 1).weight +=
			row->cost.weight;
		unnamed.weight += row->cost.weight;
		unnamed.unread += is_unread(function->image) ? row->cost.weight : 0;
	}
	g_array_sort(unnamed.images, compare_images);
	return unnamed;
}

void pp_unnamed_clear(struct pp_unnamed *unnamed)
{
	g_clear_pointer(&unnamed->images, g_array_unref);
}

/* Returns how to get the names of @image, or NULL if another note says that or nothing would help.
 */
static const char *advice_on(const struct pp_image *image)
{
	const struct op_image *recorded = &image->entry->image;

	if (op_image_is_described(recorded))
		return "the imported file has none for it, so give the tool that wrote that file "
		       "the "
		       "symbols";
	if (recorded->kind != OP_IMAGE_FILE)
		return NULL;
	if (!image->file && g_str_has_suffix(image->path, ".dll"))
		return "if it is precompiled .NET code, record with DOTNET_ReadyToRun=0 and "
		       "DOTNET_PerfMapEnabled=1";
	if (is_unread(image))
		return NULL;
	if (!recorded->build_id)
		return "it is stripped and has no build id, so record a build that is not stripped";
	if (op_is_distribution_path(image->path) && !strchr(image->path, '!'))
		return "install its package's debug symbols (-dbgsym or -debuginfo) or give "
		       "--debuginfod, and report again";
	return "it is stripped, so give the folder of its unstripped build or its debug file with "
	       "--image-path, or record a build that is not stripped";
}

/* Returns whether it made the note. */
static bool note_series(const struct pp_calls *calls, const struct pp_series *series)
{
	OP_SCOPED(pp_unnamed_clear) struct pp_unnamed unnamed = pp_sum_unnamed(calls, series);
	const struct pp_unnamed_image *worst = NULL;
	uint64_t unexplained = unnamed.weight;

	for (guint i = 0; i < unnamed.images->len; i++) {
		const struct pp_unnamed_image *each =
			&g_array_index(unnamed.images, struct pp_unnamed_image, i);

		if (advice_on(each->image))
			worst = worst ? worst : each;
		else if (pp_is_notably_unnamed(each->weight, unnamed.total))
			unexplained -= each->weight;
	}
	if (!worst || !pp_is_notably_unnamed(unexplained, unnamed.total))
		return false;

	double percent = op_percent(worst->weight, unnamed.total);
	g_autofree char *all = op_percent(unnamed.weight, unnamed.total) < percent + 1
				       ? g_strdup("")
				       : g_strdup_printf(" (%.0f%% in all images)",
							 op_percent(unnamed.weight, unnamed.total));

	op_note(calls->profile->notes, OP_NOTE_STRIPPED_CODE,
		"%.0f%% of the cost is in code of %s that has no names%s; %s", percent,
		worst->image->path, all, advice_on(worst->image));
	return true;
}

void pp_note_stripped_code(const struct pp_calls *calls)
{
	OP_EACH(struct pp_series, series, calls->profile->series) {
		if (note_series(calls, series))
			return;
	}
}
