/*
 * Records a command with stacks, keeps its records in memory, and times the collector's own
 * locator on them: once with empty caches, and then warm.
 */

#include <poll.h>
#include <stdio.h>

#include "daemon/collect/locator.h"
#include "daemon/collect/order.h"
#include "daemon/run/child.h"
#include "daemon/run/plan.h"
#include "daemon/source/perf/rings.h"
#include "daemon/unwind/walker.h"

struct replay {
	struct opd_tasks *tasks;
	struct opd_locator *locator;
	GPtrArray *samples;
};

static void take_record(void *data, const struct opd_record *record)
{
	struct replay *replay = data;

	if (record->type == OPD_SAMPLE)
		g_ptr_array_add(replay->samples, opd_record_copy(record));
	else if (record->type != OPD_EXIT)
		opd_tasks_apply(replay->tasks, record);
}

static void time_pass(const struct replay *replay, const char *label)
{
	uint64_t start = op_clock(CLOCK_THREAD_CPUTIME_ID), frames = 0;

	OP_EACH(struct opd_record, sample, replay->samples)
		frames +=
			opd_locate_stack(replay->locator, sample,
					 opd_tasks_thread(replay->tasks, sample), OPD_DEEPEST_STACK)
				.depth;
	printf("%s: %.2f us a sample, with %.1f frames, over %u samples\n", label,
	       (double)(op_clock(CLOCK_THREAD_CPUTIME_ID) - start) / 1e3 / replay->samples->len,
	       (double)frames / replay->samples->len, replay->samples->len);
}

int main(G_GNUC_UNUSED int argc, char **argv)
{
	struct opd_plan_request request = { .target = OP_TARGET_COMMAND, .stacks = true };
	struct opd_plan *plan =
		opd_plan_new(&(struct op_settings){ 0 }, &request, op_notes_new(), NULL);
	struct opd_child *child = opd_child_fork((const char *const *)argv + 1, NULL, NULL);
	struct replay replay = { opd_tasks_new(true, NULL), .samples = g_ptr_array_new() };
	struct opd_order *order = opd_order_new();
	int signals = op_relay_catch();

	opd_plan_set_command(plan, (uint32_t)child->job.pid);
	replay.locator =
		opd_locator_new(replay.tasks, opd_kernel_new("/"), opd_native_arch(), false);

	struct opd_rings *rings = opd_rings_open(&plan->options.sources, -1, NULL);

	if (!rings || !opd_child_run(child, signals, NULL))
		return 1;
	while (!poll(&(struct pollfd){ signals, POLLIN, 0 }, 1, 10) ||
	       !op_relay_handle(signals, &child->job)) {
		g_autoptr(GPtrArray) records = g_ptr_array_new();
		uint64_t horizon = op_now();

		OP_EACH(struct opd_ring, ring, rings->list)
			opd_ring_drain(ring, records);
		OP_EACH(struct opd_record, record, records)
			opd_order_add(order, record);
		opd_order_release(order, horizon, take_record, &replay);
	}
	time_pass(&replay, "cold");
	time_pass(&replay, "warm");
	return 0;
}
