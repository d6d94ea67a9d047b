#include "libpp/output/export/formats.h"

#include "libop/text.h"
#include "libpp/output/export/callgrind.h"
#include "libpp/output/export/folded.h"
#include "libpp/output/export/llvm_sample.h"
#include "libpp/output/export/pprof.h"
#include "libpp/output/export/speedscope.h"
#include "libpp/output/export/svg.h"
#include "libpp/view/unnamed.h"

const struct pp_export_format pp_export_formats[] = {
	{ .name = "folded", .write = pp_write_folded },
	{
		.name = "pprof",
		.labels = PP_TASK_LABELS | PP_LABEL_CGROUP | PP_LABEL_SERVICE | PP_LABEL_INSTANCE |
			  PP_LABEL_HOST | PP_LABEL_TIME,
		.inlines = true,
		.is_binary = true,
		.write = pp_write_pprof,
	},
	{
		.name = "speedscope",
		.labels = PP_LABEL_PROCESS | PP_LABEL_THREAD | PP_LABEL_TIME,
		.write = pp_write_speedscope,
	},
	{ .name = "callgrind", .write = pp_write_callgrind },
	{ .name = "svg", .write = pp_write_svg },
	{
		.name = "llvm-sample",
		.interpreter = PP_INTERPRETER_SHOWN,
		.check = pp_check_llvm_sample,
		.write = pp_write_llvm_sample,
	},
	{ 0 },
};

const struct pp_export_format *pp_parse_export_format(const char *text, const char *what,
						      GError **error)
{
	const char *names[G_N_ELEMENTS(pp_export_formats)];

	for (size_t i = 0; i < G_N_ELEMENTS(pp_export_formats); i++)
		names[i] = pp_export_formats[i].name;

	int choice = op_parse_choice(text, what, names, error);

	return choice < 0 ? NULL : &pp_export_formats[choice];
}

/* No format has columns, so all that the recording would split an event by is merged. */
struct pp_needs pp_export_needs(const struct pp_export_format *format)
{
	return (struct pp_needs){
		.stacks = true,
		.inlines = format->inlines,
		.interpreter = format->interpreter,
		.retain = format->labels,
		.merge = PP_TASK_LABELS | PP_LABEL_SCOPE,
		.separate = PP_APPLICATION_LABELS,
		.figures = PP_SUMS,
	};
}

struct pp_calls *pp_export_resolve(const struct pp_export_format *format,
				   const struct pp_rows *rows,
				   const struct pp_calls_options *options, GError **error)
{
	if (!pp_rows_check_one_event(rows, error))
		return NULL;

	OP_AUTO(pp_calls) calls = pp_calls_new(rows, options);

	if (format->check && !format->check(calls, error))
		return NULL;
	pp_note_stripped_code(calls);
	return g_steal_pointer(&calls);
}
