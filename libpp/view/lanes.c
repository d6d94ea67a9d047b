#include "libpp/view/lanes.h"

#include "libop/store/stretch.h"

/* Even a page of few lanes has no use for more stretches than this in one. */
#define FINEST_PARTS 8192

static void free_lane(void *data)
{
	struct pp_lane *lane = data;

	g_array_unref(lane->contexts);
	g_array_unref(lane->states);
	g_array_unref(lane->critical);
	g_free(lane);
}

static struct pp_lane *new_lane(void)
{
	struct pp_lane *lane = g_new(struct pp_lane, 1);

	*lane = (struct pp_lane){ .contexts = OP_SLOTS_NEW(uint32_t),
				  .states = OP_SLOTS_NEW(struct op_stretch),
				  .critical = OP_SLOTS_NEW(struct op_stretch) };
	return lane;
}

/* Cuts @stretch to @time, and its parts in proportion. Returns false if nothing is left. */
static bool clip(struct op_stretch *stretch, struct pp_window time)
{
	uint64_t start = MAX(stretch->start, time.start), end = MIN(stretch->end, time.end);
	uint64_t length = stretch->end - stretch->start;

	if (start >= end)
		return false;
	for (enum op_stretch_part part = 0; part < OP_STRETCH_PARTS; part++)
		stretch->ns[part] = (uint64_t)((double)stretch->ns[part] / (double)length *
						       (double)(end - start) +
					       0.5);
	stretch->start = start;
	stretch->end = end;
	return true;
}

static void add_stretch(struct pp_lane *lane, struct op_stretch stretch)
{
	GArray *contexts = lane->contexts;

	if (!contexts->len ||
	    g_array_index(contexts, uint32_t, contexts->len - 1) != stretch.context) {
		if (!contexts->len || !stretch.ns[OP_STRETCH_CRITICAL])
			g_array_append_val(contexts, stretch.context);
	}
	lane->weight += stretch.ns[OP_STRETCH_RUNNING] + stretch.ns[OP_STRETCH_CRITICAL];
	stretch.context = 0;
	g_array_append_val(stretch.ns[OP_STRETCH_CRITICAL] ? lane->critical : lane->states,
			   stretch);
}

static int compare_starts(const void *a, const void *b)
{
	return OP_COMPARE(((const struct op_stretch *)a)->start,
			  ((const struct op_stretch *)b)->start);
}

/* Returns the lanes in the order of their starts. */
static GPtrArray *gather(const struct pp_profile *profile, struct pp_window time)
{
	GPtrArray *lanes = g_ptr_array_new_with_free_func(free_lane);
	g_autoptr(GArray) stretches = g_array_copy(profile->stretches);
	OP_SCOPED(op_pairs_clear) struct op_pairs threads = { 0 };

	g_array_sort(stretches, compare_starts);
	for (guint i = 0; i < stretches->len; i++) {
		struct op_stretch stretch = g_array_index(stretches, struct op_stretch, i);
		const struct op_context *context = op_context_at(profile->tables, stretch.context);

		if (!clip(&stretch, time))
			continue;

		uint32_t id = op_pairs_intern(&threads, context->pid << 32 | context->tid,
					      context->process_start);

		if (id > lanes->len)
			g_ptr_array_add(lanes, new_lane());
		add_stretch(lanes->pdata[id - 1], stretch);
	}
	return lanes;
}

static int compare_weights(const void *a, const void *b)
{
	return OP_COMPARE((*(struct pp_lane *const *)b)->weight,
			  (*(struct pp_lane *const *)a)->weight);
}

static uint64_t start_of(const struct pp_lane *lane)
{
	const GArray *stretches = lane->states->len ? lane->states : lane->critical;

	return g_array_index(stretches, struct op_stretch, 0).start;
}

static int compare_places(const void *left, const void *right, void *profile)
{
	const struct pp_lane *a = *(struct pp_lane *const *)left,
			     *b = *(struct pp_lane *const *)right;
	const struct op_context *x = pp_lane_context(profile, a), *y = pp_lane_context(profile, b);

	if (x->process_start != y->process_start)
		return OP_COMPARE(x->process_start, y->process_start);
	if (x->pid != y->pid)
		return OP_COMPARE(x->pid, y->pid);
	if (start_of(a) != start_of(b))
		return OP_COMPARE(start_of(a), start_of(b));
	return OP_COMPARE(x->tid, y->tid);
}

/* Joins neighbours that are together no longer than @grain. Returns how many stretches are left. */
static size_t coarsen(GArray *stretches, uint64_t grain)
{
	struct op_stretch *items = (void *)stretches->data;
	guint kept = 0;

	for (guint i = 0; i < stretches->len; i++) {
		if (!kept || !op_stretch_join(&items[kept - 1], &items[i], grain))
			items[kept++] = items[i];
	}
	return g_array_set_size(stretches, kept)->len;
}

struct pp_lanes *pp_lanes_new(const struct pp_profile *profile, struct pp_lanes_options options)
{
	struct pp_lanes *lanes = g_new0(struct pp_lanes, 1);
	uint64_t length = op_sub_saturating(options.time.end, options.time.start);

	lanes->lanes = gather(profile, options.time);
	lanes->left_out = op_sub_saturating(lanes->lanes->len, options.most_lanes);
	g_ptr_array_sort(lanes->lanes, compare_weights);
	g_ptr_array_set_size(lanes->lanes, (int)(lanes->lanes->len - lanes->left_out));
	g_ptr_array_sort_with_data(lanes->lanes, compare_places, (void *)profile);
	for (uint64_t parts = FINEST_PARTS, count = UINT64_MAX;
	     parts && count > options.most_stretches; parts /= 2) {
		count = 0;
		OP_EACH(struct pp_lane, lane, lanes->lanes)
			count += coarsen(lane->states, length / parts) +
				 coarsen(lane->critical, length / parts);
	}
	return lanes;
}

void pp_lanes_free(struct pp_lanes *lanes)
{
	g_ptr_array_unref(lanes->lanes);
	g_free(lanes);
}
