#include "libpp/output/text_summary.h"

#include <inttypes.h>

#include "libop/text.h"

#define TITLE_WIDTH 17

static char *title_of(const struct pp_class *class)
{
	if (class->labels & PP_LABEL_THREAD)
		return g_strdup_printf("tid:%" PRIu64, class->tid);
	if (class->labels & PP_LABEL_PROCESS)
		return g_strdup_printf("tgid:%" PRIu64, class->pid);
	if (class->labels & PP_LABEL_CPU)
		return g_strdup_printf("cpu:%" PRId64, (int64_t) class->cpu);
	return g_strdup_printf("%s:%" PRIu64, class->series->header.event,
			       class->series->header.period);
}

static void write_titles(const struct pp_text *text, const struct pp_profile *profile,
			 const char *indent)
{
	if (text->no_header)
		return;
	fputs(indent, text->out);
	for (size_t i = 0; i < profile->class_count; i++) {
		const struct pp_class *class = pp_class_at(profile, i);
		g_autofree char *own = title_of(class);
		g_autofree char *raw =
			g_strconcat(own, class->labels && profile->series->len > 1 ? " " : NULL,
				    class->series->header.event, NULL);
		g_autofree char *title = op_escape(raw, NULL);
		g_autofree char *start =
			g_utf8_substring(title, 0, MIN(g_utf8_strlen(title, -1), TITLE_WIDTH - 3));

		if (g_utf8_strlen(title, -1) > TITLE_WIDTH)
			fprintf(text->out, "%s...|", start);
		else
			fprintf(text->out, "%*s|", TITLE_WIDTH, title);
	}
	fprintf(text->out, "\n%s", indent);
	for (size_t i = 0; i < profile->class_count; i++)
		fputs("  samples|      %|", text->out);
	fprintf(text->out, "\n%s", indent);
	for (size_t i = 0; i < profile->class_count; i++)
		fputs("------------------", text->out);
	fputc('\n', text->out);
}

static void write_row(struct pp_text *text, const struct pp_summary *row,
		      const struct pp_cost *totals, size_t classes)
{
	for (size_t i = 0; i < classes; i++)
		fprintf(text->out, "%9" PRIu64 " %s ", row->costs[i].count,
			pp_format_percent(pp_cost_percent(row->costs[i], totals[i])).text);
	pp_text_column(text, 0, "%s", pp_text_path(text, row->path));
	pp_text_end_line(text);
}

void pp_write_summary(struct pp_text *text, const struct pp_profile *profile,
		      const struct pp_summary *summary, bool whole_totals)
{
	if (!text->no_header)
		pp_text_describe(text->out, profile, "");
	write_titles(text, profile, "");
	OP_EACH(struct pp_summary, application, summary->parts) {
		const GPtrArray *images = application->parts;

		write_row(text, application, summary->costs, profile->class_count);
		if (!images->len ||
		    (images->len == 1 &&
		     ((struct pp_summary *)images->pdata[0])->path == application->path))
			continue;
		write_titles(text, profile, "\t");
		OP_EACH(struct pp_summary, image, images) {
			fputc('\t', text->out);
			write_row(text, image, whole_totals ? summary->costs : application->costs,
				  profile->class_count);
		}
	}
}
