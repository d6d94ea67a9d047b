#include "libpp/push/sample_span.h"

#include <inttypes.h>

void pp_sample_span_add(struct pp_sample_span *sum, struct pp_sample_span span)
{
	sum->start = sum->end ? MIN(sum->start, span.start) : span.start;
	sum->end = MAX(sum->end, span.end);
	sum->count += span.count;
}

void pp_sample_span_add_row(struct pp_sample_span *sum, const struct pp_profile *profile,
			    const struct pp_row *row)
{
	const struct pp_series *series = profile->series->pdata[row->series_index];

	pp_sample_span_add(
		sum, (struct pp_sample_span){ .count = series->place || op_is_level(series->measure)
							       ? 0
							       : row->cost.count,
					      .start = row->time,
					      .end = pp_row_end(profile, row) });
}

char *pp_sample_span_describe(struct pp_sample_span span)
{
	g_autofree char *start = pp_format_time(span.start), *end = pp_format_time(span.end);

	if (!span.count)
		return g_strdup_printf("the samples from %s to %s", start, end);
	return g_strdup_printf("%" PRIu64 " sample%s from %s to %s", span.count,
			       span.count == 1 ? "" : "s", start, end);
}
