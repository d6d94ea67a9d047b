/* What people type, and names. */
#include "libop/text.h"
#include "libop/control/settings.h"
#include "libop/event/spec.h"
#include "libpp/image/demangle.h"
#include "libpp/select/spec.h"
#include "libpp/select/window.h"
#include "tests/fuzz/fuzz.h"

static void apply(const struct pp_spec *spec)
{
	const GPtrArray *time = spec->values[PP_TAG_TIME];
	struct pp_window window, session = { EPOCH, EPOCH + 100 * OP_SECOND };

	pp_spec_check_event(spec,
			    &(struct op_header){ .event = "cycles", .unit_mask_name = "any" });
	pp_spec_check_context(spec, &(struct op_context){ .application = "/a",
							  .thread_name = "a",
							  .cgroup = "/a/b",
							  .range = "a\nb" });
	pp_spec_check_image(spec, "/bin/a",
			    &(struct op_image){ .kind = OP_IMAGE_SCRIPT, .path = "lib/b.py" });
	if (time && pp_window_parse(time->pdata[0], session, &window, NULL))
		g_assert_cmpuint(window.start, <, window.end);
}

/* A word on each line. */
FUZZ(profile_spec)
{
	g_autofree char *text = text_of(in);
	g_auto(GStrv) words = g_strsplit(text, "\n", -1);
	g_autoptr(GError) error = NULL;
	OP_AUTO(pp_spec) spec = pp_spec_parse((const char *const *)words, &error);

	g_assert_true(!spec != !error);
	if (spec)
		apply(spec);
}

FUZZ(event_spec)
{
	uint8_t choice = op_take_u8(&in);
	g_autofree char *text = text_of(in);
	g_autoptr(GError) error = NULL;
	OP_AUTO(op_event_spec) spec = op_event_spec_parse(
		text, choice & 1 ? OP_FOR_COUNTING : OP_FOR_SAMPLING, choice >> 1, &error);

	g_assert_true(!spec != !error);
	g_free(spec ? op_event_spec_format(spec) : NULL);
}

FUZZ(quantities)
{
	g_autofree char *text = text_of(in);
	g_autoptr(GArray) numbers = op_parse_ranges(text, "", NULL);
	uint64_t value;
	double percent;

	for (guint i = 1; numbers && i < numbers->len; i++)
		g_assert_cmpuint(g_array_index(numbers, uint32_t, i - 1), <,
				 g_array_index(numbers, uint32_t, i));
	if (op_parse_number(text, "", 2, 1000, &value, NULL))
		g_assert_true(value >= 2 && value <= 1000);
	if (op_parse_percent(text, "", 100, &percent, NULL))
		g_assert_true(percent >= 0 && percent <= 100);
	if (op_parse_duration(text, "", &value, NULL))
		g_free(op_format_duration(value));
	op_parse_size(text, "", &value, NULL);
}

FUZZ(names)
{
	g_autofree char *name = text_of(in), *shown = op_escape(name, ";");

	g_assert_true(g_utf8_validate(shown, -1, NULL) && !strpbrk(shown, ";\n\r\033"));
	g_free(pp_shorten_name(name));
	g_free(pp_bare_name(name));
	for (enum op_language language = 0; language <= OP_LANGUAGE_OCAML; language++)
		g_free(pp_demangle_with(name, (struct pp_name_hint){ .language = language },
					PP_DEMANGLE_NORMAL));
}

/* Settings that can be read must mean the same once they are saved. */
FUZZ(settings)
{
	OP_SCOPED(op_settings_clear) struct op_settings settings = { 0 }, again = { 0 };
	g_autofree char *path = op_settings_path();
	g_autoptr(GError) error = NULL;

	g_assert_true(g_str_has_prefix(path, g_getenv("OPSIGHT_FUZZ_SCRATCH")));
	write_file(path, in);
	if (!op_settings_load(&settings, NULL))
		return;
	g_free(op_settings_describe(&settings));
	if (!op_settings_save(&settings, NULL))
		return;
	op_settings_load(&again, &error);
	g_assert_no_error(error);
	for (enum op_setting setting = 0; setting < OP_SETTINGS; setting++) {
		if (setting != OP_SET_IMAGE)
			g_assert_cmpstr(settings.values[setting], ==, again.values[setting]);
	}
}
