#include "libpp/diff/moments.h"

#include <inttypes.h>

static bool is_sampled_level_of(const struct pp_series *series, const struct pp_series *model)
{
	return op_is_level(series->measure) && series->header.period > 1 &&
	       !g_strcmp0(series->header.recording, model->header.recording) &&
	       series->log.runs->len == 1 && model->log.runs->len == 1 &&
	       g_array_index(series->log.runs, struct pp_logged_run, 0).start ==
		       g_array_index(model->log.runs, struct pp_logged_run, 0).start;
}

bool pp_are_moments(const struct pp_profile *const profiles[PP_SIDES], enum pp_side *later)
{
	for (enum pp_side side = 0; side < PP_SIDES; side++) {
		if (!profiles[side]->series->len)
			return false;
		OP_EACH(struct pp_series, series, profiles[side]->series) {
			if (!is_sampled_level_of(series, profiles[PP_BEFORE]->series->pdata[0]))
				return false;
		}
	}

	uint64_t before = profiles[PP_BEFORE]->selection->window.end,
		 after = profiles[PP_AFTER]->selection->window.end;

	*later = before < after ? PP_AFTER : PP_BEFORE;
	return before != after;
}

char *pp_time_between(const struct pp_profile *earlier, const struct pp_profile *later)
{
	uint64_t origin = later->selection->span.start, end = later->selection->window.end;
	uint64_t start_ms =
		op_sub_saturating(earlier->selection->window.end, origin) / OP_MILLISECOND;

	if (end == UINT64_MAX)
		return g_strdup_printf("%" PRIu64 "ms-", start_ms);
	end = op_sub_saturating(end, origin);
	return g_strdup_printf("%" PRIu64 "ms-%" PRIu64 ".%06" PRIu64 "ms", start_ms,
			       end / OP_MILLISECOND, end % OP_MILLISECOND);
}

bool pp_inherits_blocks(const struct pp_profile *earlier, const struct pp_profile *later)
{
	uint64_t moment = earlier->selection->window.end;

	return later->selection->window.start <= moment && moment <= later->selection->window.end;
}
