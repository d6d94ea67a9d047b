#include "libpp/output/text.h"

#include <inttypes.h>

#include "libop/text.h"

struct pp_percent pp_format_percent(double percent)
{
	struct pp_percent result = { "      0" };

	if (percent >= 99.99995)
		g_snprintf(result.text, sizeof(result.text), "%7.3f", percent);
	else if (percent >= 0.001)
		g_snprintf(result.text, sizeof(result.text), "%7.4f", percent);
	else if (percent > 0)
		g_snprintf(result.text, sizeof(result.text), "%7.1e", percent);
	return result;
}

void pp_text_column(struct pp_text *text, size_t width, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *raw = g_strdup_vprintf(format, arguments);
	va_end(arguments);

	g_autofree char *shown = op_escape(raw, NULL);

	fprintf(text->out, "%*s%s", (int)text->padding, "", shown);
	text->padding = MAX(op_excess(width, (uint64_t)g_utf8_strlen(shown, -1)), 1);
}

void pp_text_percent(struct pp_text *text, size_t width, struct pp_cost cost, struct pp_cost total)
{
	pp_text_column(text, width, "%s", pp_format_percent(pp_cost_percent(cost, total)).text);
}

void pp_text_cost(struct pp_text *text, struct pp_cost cost, struct pp_cost total)
{
	pp_text_column(text, PP_NUMBER_WIDTH, "%" PRIu64, cost.count);
	pp_text_percent(text, PP_NUMBER_WIDTH, cost, total);
}

void pp_text_cost_titles(struct pp_text *text, const char *title)
{
	pp_text_column(text, PP_NUMBER_WIDTH, "%s", title);
	pp_text_column(text, PP_NUMBER_WIDTH, "%%");
}

void pp_text_source(struct pp_text *text, struct pp_source source)
{
	if (source.file)
		pp_text_column(text, PP_SOURCE_WIDTH, "%s:%u", pp_text_path(text, source.file),
			       source.line);
	else
		pp_text_column(text, PP_SOURCE_WIDTH, PP_NO_LOCATION);
}

void pp_text_end_line(struct pp_text *text)
{
	fputc('\n', text->out);
	text->padding = 0;
}

const char *pp_text_path(const struct pp_text *text, const char *path)
{
	const char *slash = text->long_names ? NULL : strrchr(path, '/');

	return slash && slash[1] ? slash + 1 : path;
}

static void describe_event(struct pp_text *text, const struct op_header *header, const char *prefix)
{
	g_autofree char *rate = header->period	     ? g_strdup_printf("%" PRIu64, header->period)
				: !header->frequency ? g_strdup("0 (no fixed count was recorded)")
						     : g_strdup_printf("0 (it varies, for %" PRIu64
								       " samples a second)",
								       header->frequency);

	pp_text_column(text, 0,
		       "%sCounted %s events (%s) with a unit mask of 0x%02" PRIx64 " (%s) count %s",
		       prefix, header->event,
		       header->description ? header->description : "no description",
		       header->unit_mask,
		       header->unit_mask_name ? header->unit_mask_name : "No unit mask", rate);
	pp_text_end_line(text);
}

static void describe_class(FILE *out, const struct pp_class *class, const char *prefix)
{
	if (!class->labels)
		return;
	if (class->labels & PP_LABEL_THREAD)
		fprintf(out, "%sProcesses with a thread ID of %" PRIu64, prefix, class->tid);
	else if (class->labels & PP_LABEL_PROCESS)
		fprintf(out, "%sProcesses with a thread group ID of %" PRIu64, prefix, class->pid);
	else
		fprintf(out, "%sSamples", prefix);
	if (class->labels & PP_LABEL_CPU)
		fprintf(out, " on CPU %" PRId64, (int64_t) class->cpu);
	fputc('\n', out);
}

void pp_text_describe(FILE *out, const struct pp_profile *profile, const char *prefix)
{
	const struct op_header *first = &((struct pp_series *)profile->series->pdata[0])->header;
	const char *model = first->cpu_model ? first->cpu_model : first->architecture;
	struct pp_text text = { .out = out };

	pp_text_column(&text, 0, "%sCPU: %s, speed %g MHz (estimated)", prefix,
		       model ? model : "unknown", (double)first->cpu_khz / 1000);
	pp_text_end_line(&text);
	for (size_t i = 0; i < profile->class_count; i++) {
		const struct pp_class *class = pp_class_at(profile, i);

		if (!i || class->series != class[-1].series)
			describe_event(&text, &class->series->header, prefix);
		describe_class(out, class, prefix);
	}
}
