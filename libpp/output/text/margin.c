#include "libpp/output/text/margin.h"

#include <inttypes.h>

#include "libop/text.h"
#include "libpp/output/text/text.h"

#define SAMPLES_WIDTH 6
#define HOT_PERCENT 10
#define WARM_PERCENT 1
#define RED "\033[1;31m"
#define YELLOW "\033[33m"
#define PLAIN "\033[0m"

static void clear_line(void *line)
{
	g_free(((struct pp_margin_line *)line)->text);
}

GArray *pp_margin_lines_new(void)
{
	GArray *lines = g_array_new(FALSE, FALSE, sizeof(struct pp_margin_line));

	g_array_set_clear_func(lines, clear_line);
	return lines;
}

void pp_margin_add(GArray *lines, const struct pp_cost *counts, const char *prefix,
		   const char *text)
{
	g_autofree char *copy = g_strdup(text);
	GString *shown = g_string_new(prefix);

	for (char *rest = copy, *part; (part = strsep(&rest, "\t"));) {
		g_autofree char *harmless = op_escape_message(part);

		g_string_append(g_string_append(shown, part == copy ? "" : "\t"), harmless);
	}

	struct pp_margin_line line = { .counts = counts, .text = g_string_free(shown, FALSE) };

	g_array_append_val(lines, line);
}

static int figure_width(const struct pp_symbols *symbols, size_t class)
{
	return symbols->totals[class].measure ? PP_MEASURE_WIDTH - 2 : SAMPLES_WIDTH;
}

static int margin_width(const struct pp_symbols *symbols)
{
	int width = -1;

	for (size_t i = 0; i < symbols->rows->class_count; i++)
		width += figure_width(symbols, i) + PP_NUMBER_WIDTH;
	return width;
}

char *pp_margin_counts(const struct pp_annotation *annotation, const struct pp_cost *counts)
{
	const struct pp_symbols *symbols = annotation->symbols;
	GString *text = g_string_new(NULL);

	for (size_t i = 0; i < symbols->rows->class_count; i++)
		g_string_append_printf(text, "%s%*s %s", i ? " " : "", figure_width(symbols, i),
				       pp_format_figure(counts[i], symbols->totals[i]).text,
				       pp_format_share(counts[i], symbols->totals[i]).text);
	return g_string_free(text, FALSE);
}

static bool reaches(const struct pp_annotation *annotation, const struct pp_cost *counts,
		    const struct pp_cost *whole, double percent)
{
	size_t classes = annotation->symbols->rows->class_count;

	/* A low mean can be just what is sought, so it hides no line and makes none hot. */
	for (size_t i = 0; counts && i < classes; i++) {
		if (pp_cost_adds_up(annotation->symbols->totals[i])
			    ? pp_cost_percent(counts[i], whole[i]) >= percent
			    : counts[i].count && percent < HOT_PERCENT)
			return true;
	}
	return false;
}

static const char *colour_of(const struct pp_annotation *annotation, const struct pp_cost *counts,
			     const struct pp_cost *whole)
{
	if (!annotation->style.colour)
		return "";
	if (reaches(annotation, counts, whole, HOT_PERCENT))
		return RED;
	return reaches(annotation, counts, whole, WARM_PERCENT) ? YELLOW : "";
}

static void write_line(const struct pp_annotation *annotation, const struct pp_margin_line *line,
		       const struct pp_cost *whole)
{
	int width = margin_width(annotation->symbols);
	g_autofree char *counts = reaches(annotation, line->counts, whole, DBL_MIN)
					  ? pp_margin_counts(annotation, line->counts)
					  : NULL;
	const char *colour = colour_of(annotation, line->counts, whole);

	fprintf(annotation->out, "%s%*s :%s%s\n", colour, width, counts ? counts : "", line->text,
		*colour ? PLAIN : "");
}

/* Returns for each line whether it is within the context of a warm one, before or after it. */
static bool *choose_lines(const struct pp_annotation *annotation, const GArray *lines,
			  const struct pp_cost *whole)
{
	bool *shown = g_new0(bool, lines->len + 1);

	for (int backwards = 0; backwards <= 1; backwards++) {
		uint64_t distance = UINT64_MAX;

		for (guint step = 0; step < lines->len; step++) {
			guint i = backwards ? lines->len - 1 - step : step;

			if (reaches(annotation,
				    g_array_index(lines, struct pp_margin_line, i).counts, whole,
				    WARM_PERCENT))
				distance = 0;
			shown[i] |= distance <= annotation->style.context;
			distance += distance < UINT64_MAX;
		}
	}
	return shown;
}

void pp_margin_write(const struct pp_annotation *annotation, const GArray *lines,
		     const struct pp_cost *whole)
{
	size_t classes = annotation->symbols->rows->class_count;
	g_autofree bool *shown = choose_lines(annotation, lines, whole);

	for (guint i = 0; i < lines->len;) {
		if (shown[i]) {
			write_line(annotation, &g_array_index(lines, struct pp_margin_line, i++),
				   whole);
			continue;
		}

		/* A folded stretch keeps its samples, so that the margin still adds up. */
		g_autofree struct pp_cost *sums = g_new0(struct pp_cost, classes);
		guint first = i;

		for (; i < lines->len && !shown[i]; i++) {
			const struct pp_cost *counts =
				g_array_index(lines, struct pp_margin_line, i).counts;

			for (size_t class = 0; counts && class < classes; class ++)
				pp_cost_add(&sums[class], counts[class]);
		}

		g_autofree char *text = g_strdup_printf("/* ... %u cold line%s ... */", i - first,
							i - first == 1 ? "" : "s");

		write_line(annotation, &(struct pp_margin_line){ .counts = sums, .text = text },
			   whole);
	}
}
