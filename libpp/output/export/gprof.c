#include "libpp/output/export/gprof.h"

#include "libop/text.h"

const struct pp_needs pp_gprof_needs = { .merge = PP_TASK_LABELS | PP_LABEL_SCOPE,
					 .interpreter = PP_INTERPRETER_SHOWN,
					 .figures = PP_SUMS };

GPtrArray *pp_gprof_take_names(struct pp_spec *spec)
{
	if (!spec->values[PP_TAG_IMAGE] && !spec->values[PP_TAG_LIB_IMAGE])
		return NULL;
	return g_steal_pointer(&spec->values[PP_TAG_NONE]);
}

/* Returns the costliest file that fits @names, or else the costliest of all, or else NULL. */
static struct pp_image *costliest_file(const struct pp_rows *rows, const GPtrArray *names)
{
	const struct pp_profile *profile = rows->profile;
	g_autofree uint64_t *weights = g_new0(uint64_t, profile->images->len);
	uint32_t best = 0;
	bool best_is_named = false;

	PP_EACH_ROW(row, rows)
		weights[op_frame_at(profile->tables, pp_row_frame(profile, row)).image] +=
			row->cost.weight;
	for (uint32_t id = 1; id < profile->images->len; id++) {
		const struct pp_image *image = profile->images->pdata[id];
		bool is_named = pp_matches_path(names, image->path);
		bool is_better = is_named == best_is_named ? weights[id] > weights[best] : is_named;

		if (weights[id] && image->entry->image.kind == OP_IMAGE_FILE && is_better) {
			best = id;
			best_is_named = is_named;
		}
	}
	return profile->images->pdata[best];
}

/* A name selects a program with its libraries, but here it also means the file of that name. */
static const GPtrArray *image_names(const struct pp_spec *spec)
{
	return spec->values[PP_TAG_NONE] ? spec->values[PP_TAG_NONE] : spec->values[PP_TAG_IMAGE];
}

struct pp_image *pp_gprof_choose_image(const struct pp_rows *rows, const GPtrArray *required,
				       GError **error)
{
	if (!pp_rows_check_one_event(rows, error))
		return NULL;

	struct pp_image *image = costliest_file(
		rows, required ? required : image_names(rows->profile->request.spec));

	if (!image) {
		op_fail(error, OP_ERROR_NO_SAMPLES,
			"no selected sample is in a program or library");
		return NULL;
	}
	if (required && !pp_matches_path(required, image->path)) {
		op_fail(error, OP_ERROR_NO_SAMPLES, "no selected sample is in %s",
			(char *)required->pdata[0]);
		return NULL;
	}
	return image;
}

/* The addresses of another build mean nothing in the program that gprof reads. */
static void note_other_builds(const struct pp_rows *rows, const struct pp_image *chosen)
{
	const struct pp_profile *profile = rows->profile;
	uint64_t all = 0, others = 0;

	PP_EACH_ROW(row, rows) {
		const struct pp_image *image = pp_frame_image(profile, pp_row_frame(profile, row));

		if (image->path != chosen->path)
			continue;
		all += row->cost.weight;
		if (image != chosen)
			others += row->cost.weight;
	}
	if (others)
		op_note(profile->notes, OP_NOTE_SEVERAL_BUILDS,
			"%.0f%% of the samples in %s are from other builds of it, and are left "
			"out; time: can choose one",
			op_percent(others, all), chosen->path);
}

/* gprof drops most local symbols with a dot or dollar sign, and charges the function before. */
static bool has_name_that_gprof_skips(const struct pp_rows *rows, struct pp_image *image)
{
	const struct pp_profile *profile = rows->profile;
	g_autofree bool *is_sampled = pp_rows_sampled_frames(rows);

	for (uint32_t frame = 1; frame <= profile->tables->frames.count; frame++) {
		if (!is_sampled[frame] || pp_frame_image(profile, frame) != image)
			continue;

		const struct op_symbol *symbol =
			pp_image_whole_symbol(image, pp_frame_address(profile, frame));

		if (symbol && strpbrk(symbol->name, ".$"))
			return true;
	}
	return false;
}

static char *quote(const char *word)
{
	return op_quote_command((const char *[]){ word, NULL });
}

static void note_command(const struct pp_rows *rows, struct pp_image *image, const char *gmon)
{
	struct op_notes *notes = rows->profile->notes;
	const char *path = image->file ? image->file->path : image->path;
	g_autofree char *program = quote(path), *output = quote(gmon);
	g_autofree char *with_symbols = quote(image->debug ? image->debug->path : path);

	/* From a list, gprof takes no weak symbols, which templates and inline functions are. */
	if (image->debug || has_name_that_gprof_skips(rows, image))
		op_note(notes, OP_NOTE_GPROF_COMMAND,
			"gprof needs a list of symbols, or it charges the wrong functions; the "
			"samples of %s are for "
			"\"nm %s | sed 's/ W / T /' > gmon.syms && gprof -S gmon.syms %s %s\"",
			image->path, with_symbols, program, output);
	else
		op_note(notes, OP_NOTE_GPROF_COMMAND, "the samples of %s are for \"gprof %s %s\"",
			image->path, program, output);
}

void pp_gprof_note_use(const struct pp_rows *rows, struct pp_image *image, const char *gmon)
{
	note_other_builds(rows, image);
	note_command(rows, image, gmon);
}
