/* What each thread did over time, in few enough stretches to be drawn. */
#pragma once

#include "libpp/profile/profile.h"

/* One thread, through all the programs that it ran. */
struct pp_lane {
	GArray *contexts; /* Their uint32_t ids. The last is the one in which it ended. */
	/* Each is an array of struct op_stretch, in order of time. */
	GArray *states, *critical;
	uint64_t weight; /* How much of its time it ran or was on the critical path. */
};

struct pp_lanes {
	GPtrArray
		*lanes;	 /* Processes are in the order of their starts, and so are their threads. */
	size_t left_out; /* The lanes of least weight, if there are too many. */
};

struct pp_lanes_options {
	struct pp_window time;
	size_t most_lanes;
	size_t most_stretches; /* Of all lanes. It is passed only if each has as few as it can. */
};

/* Makes the lanes of @profile, which must retain PP_LABEL_THREAD and PP_LABEL_STRETCHES. */
struct pp_lanes *pp_lanes_new(const struct pp_profile *profile, struct pp_lanes_options options);
void pp_lanes_free(struct pp_lanes *lanes);
OP_DEFINE_AUTO(pp_lanes, pp_lanes_free)

static inline const struct op_context *pp_lane_context(const struct pp_profile *profile,
						       const struct pp_lane *lane)
{
	return op_context_at(profile->tables,
			     g_array_index(lane->contexts, uint32_t, lane->contexts->len - 1));
}
