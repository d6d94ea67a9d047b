#include "libpp/output/export/export.h"

#include "libop/store/fields.h"
#include "libop/text.h"
#include "libpp/output/text/text.h"
#include "libpp/profile/weights.h"

const char *pp_weight_name(const struct pp_series *series)
{
	const char *event = series->header.event;
	bool is_time = series->cycle_ns > 0 || g_str_equal(event, "cpu-clock") ||
		       g_str_equal(event, "task-clock");

	return is_time && !series->measure ? "cpu" : pp_series_name(series);
}

struct pp_value_type pp_value_type_of(const struct pp_rows *rows, size_t class_index)
{
	const struct pp_series *series = pp_class_at(rows, class_index)->series;
	const struct op_header *header = &series->header;
	int count = MAX(op_header_find_column(header, OP_COLUMN_SAMPLES), 0);
	struct pp_value_type type = { .header = header,
				      .name = pp_weight_name(series),
				      .unit = pp_series_unit(series),
				      .period = pp_weight_period(series) };

	if (series->measure)
		return type;
	if (rows->totals[class_index].count &&
	    g_str_equal(header->columns[count].unit, OP_UNIT_COUNT))
		type.count_name = header->columns[count].name;
	type.is_uniform = type.count_name && !g_str_equal(type.unit, "bytes");

	/* Without a period, the weights can only be the counts themselves. */
	uint64_t period = MAX(type.period, 1);

	PP_EACH_ROW(row, rows) {
		if (row->class_index == class_index && row->cost.weight != row->cost.count * period)
			type.is_uniform = false;
	}
	return type;
}

void pp_note_value_type(const struct pp_profile *profile, const struct pp_value_type *type)
{
	if (!type->is_uniform)
		op_note(profile->notes, OP_NOTE_HOW_TO_READ,
			"the figures are the weight of %s (%s), not samples",
			type->header->kind ? type->name : type->header->event, type->unit);
}

static char *plain_name(const struct pp_function *function, bool tells_inlined)
{
	if (function->symbol || function->is_inlined)
		return g_strconcat(function->name,
				   tells_inlined ? pp_function_suffix(function) : "", NULL);

	/* Unnamed code of different images must not fold into one frame. */
	g_autofree char *image = g_path_get_basename(function->image->path);

	return g_strdup_printf(*image == '[' ? "%s" : "[%s]", image);
}

char *pp_export_name(const struct pp_function *function, bool tells_inlined, const char *reserved)
{
	g_autofree char *name = plain_name(function, tells_inlined);

	return op_escape(name, reserved);
}

char *pp_export_label(const struct pp_function *function, bool tells_inlined, const char *reserved)
{
	if (!pp_image_is_script(function->image) || *function->image->path == '[')
		return pp_export_name(function, tells_inlined, reserved);

	g_autofree char *label =
		g_strdup_printf("%s (%s)", function->name, function->image->short_path);

	return op_escape(label, reserved);
}

char *pp_export_application(const char *application, const char *reserved)
{
	return op_escape(pp_text_path(&(struct pp_text){ 0 }, application), reserved);
}

char *pp_export_word(const char *text, const char *starters)
{
	if (!*text || !strchr(starters, *text))
		return op_escape(text, NULL);

	g_autofree char *rest = op_escape(text + 1, NULL);

	return g_strdup_printf("\\x%02x%s", (unsigned char)*text, rest);
}

void pp_frame_steps(const struct pp_calls *calls, uint32_t frame, GArray *steps)
{
	g_autoptr(GArray) chain = g_array_new(FALSE, FALSE, sizeof(struct pp_source));
	const uint32_t *ids = &g_array_index(calls->chains, uint32_t,
					     g_array_index(calls->frame_chains, uint32_t, frame));

	pp_image_chain(pp_frame_image(calls->profile, frame),
		       pp_frame_address(calls->profile, frame), chain);
	g_array_set_size(steps, 0);
	/* The ids run from the outermost function inward, and the chain the other way. */
	for (guint i = 0; ids[i]; i++) {
		struct pp_step step = {
			.function = calls->functions->pdata[ids[i]],
			.source = g_array_index(chain, struct pp_source, chain->len - 1 - i),
		};

		g_array_prepend_val(steps, step);
	}
}

struct pp_source pp_function_source(const struct pp_function *function)
{
	if (!function->symbol)
		return (struct pp_source){ .file = function->file, .line = function->line };

	g_autoptr(GArray) chain = g_array_new(FALSE, FALSE, sizeof(struct pp_source));

	/* Its first instruction may belong to a function that was inlined into it. */
	pp_image_chain(function->image, function->address, chain);
	return g_array_index(chain, struct pp_source, chain->len - 1);
}
