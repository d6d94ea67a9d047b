/*
 * A run of a command is a fixed amount of work, so its cost can be compared. A window of time, or a
 * recording of something that was running anyway, lasts as long as somebody chose, and only its
 * rate means anything.
 *
 * The variation of a rate comes from slices of the recorded time. Load comes in bursts, so
 * neighbouring moments are alike, and many short slices would seem surer than they are. There are
 * therefore only about ten, however long the time is.
 */

#include "libpp/diff/rates.h"

#define SLICES 10

static bool is_open_ended(const struct pp_profile *profile)
{
	OP_EACH(struct pp_series, series, profile->series) {
		uint64_t target = series->header.target;

		if (!op_target_is_launched(target) && target != OP_TARGET_UNKNOWN)
			return true;
	}
	return profile->request.spec->values[PP_TAG_TIME];
}

/* An import may not say how long it took, and a peak or a level is not made of time. */
static bool has_rate(const struct pp_profile *profile)
{
	OP_EACH(struct pp_series, series, profile->series) {
		const struct op_measure *measure = series->measure;

		if (measure && (measure->join != OP_JOIN_SUM || measure->window_caveat ||
				op_is_level(measure)))
			return false;
	}

	struct pp_window span = pp_recorded_span(profile);

	return span.start < span.end;
}

bool pp_needs_rates(const struct pp_profile *const profiles[PP_SIDES])
{
	return (is_open_ended(profiles[PP_BEFORE]) || is_open_ended(profiles[PP_AFTER])) &&
	       has_rate(profiles[PP_BEFORE]) && has_rate(profiles[PP_AFTER]);
}

struct pp_slicing pp_choose_slicing(const struct pp_profile *profile)
{
	/* The events of a run share its time, so each run has its longest time here. */
	g_autoptr(GArray) by_run = OP_SLOTS_NEW(uint64_t);
	uint64_t bucket = OP_BUCKET_NS, recorded = 0;

	OP_EACH(struct pp_series, series, profile->series) {
		bucket = MAX(bucket, series->log.longest_bucket);
		for (guint i = 0; i < series->log.slices->len; i++) {
			struct pp_logged_slice slice =
				g_array_index(series->log.slices, struct pp_logged_slice, i);
			uint64_t *longest = &OP_SLOT(by_run, uint64_t, slice.run);

			recorded += op_sub_saturating(slice.recorded_ns, *longest);
			*longest = MAX(*longest, slice.recorded_ns);
		}
	}

	struct pp_window span = pp_recorded_span(profile);

	/* Several hosts record at the same time. */
	recorded = MIN(recorded, op_sub_saturating(span.end, span.start));
	return (struct pp_slicing){
		.origin = span.start,
		.length_ns = MAX((recorded / SLICES + bucket / 2) / bucket, 1) * bucket,
	};
}

struct pp_window pp_recorded_span(const struct pp_profile *profile)
{
	struct pp_window span = { .start = UINT64_MAX };

	OP_EACH(struct pp_series, series, profile->series) {
		span.start = MIN(span.start, series->log.span.start);
		span.end = MAX(span.end, series->log.span.end);
	}
	return span;
}
