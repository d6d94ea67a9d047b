/*
 * A sample is complete when it is taken, so it goes straight to its event's series. One that is
 * left out, by a pause or by the filter on images, is counted with its weight.
 */

#include "daemon/collect/kinds/samples.h"

#include "daemon/collect/kinds/marks.h"
#include "libop/patterns.h"

/* What the labels of a sample are made from. */
struct origin {
	const struct opd_recording *recording;
	const struct opd_thread *thread;
	uint32_t cpu;
};

static void describe_context(const void *data, struct op_context *context)
{
	const struct origin *origin = data;

	opd_recording_describe(origin->recording, origin->thread, context);
	context->cpu_plus_one = origin->cpu + 1;
	context->cgroup = opd_cgroups_find(origin->recording->cgroups, origin->thread->cgroup);
}

static void count(const struct opd_recording *recording, const struct opd_record *record,
		  enum op_counter counter, uint64_t amount)
{
	opd_recording_count_event(recording, record->event, record->time, counter, amount);
}

static bool is_listed(const char *const *patterns, const char *path)
{
	for (; *patterns && path; patterns++) {
		if (op_path_matches(*patterns, path))
			return true;
	}
	return false;
}

static bool is_wanted(const char *const *patterns, const struct opd_thread *thread,
		      const struct opd_stack *stack)
{
	const struct opd_location *script =
		stack->script_outcome ? opd_innermost_script(stack->frames, stack->depth) : NULL;

	return is_listed(patterns, thread->process->application) ||
	       is_listed(patterns, stack->frames->image->path) ||
	       (script && is_listed(patterns, script->image->path));
}

static void add_sample(void *state, const struct opd_record *record, struct opd_thread *thread,
		       const struct opd_stack *stack, uint64_t weight)
{
	const struct opd_recording *recording = state;
	const struct op_header *header = &recording->headers[record->event];

	if (recording->knows_idle_task && !record->pid)
		count(recording, record, OP_COUNT_IDLE_WEIGHT, weight);
	if (recording->is_paused) {
		count(recording, record, OP_COUNT_PAUSED, 1);
		count(recording, record, OP_COUNT_PAUSED_WEIGHT, weight);
		return;
	}
	if (recording->images && !is_wanted(recording->images, thread, stack)) {
		count(recording, record, OP_COUNT_FILTERED, 1);
		count(recording, record, OP_COUNT_FILTERED_WEIGHT, weight);
		return;
	}
	/* No record announces a move to another cgroup, so only the samples show it. */
	if (thread->cgroup != record->sample.cgroup) {
		thread->cgroup = record->sample.cgroup;
		opd_tasks_relabel(recording->tasks, thread);
	}

	struct origin origin = { .recording = recording, .thread = thread, .cpu = record->cpu };
	struct opd_located_sample sample = {
		.time = record->time + recording->clock_offset,
		.record_time = record->time,
		.frames = stack->frames,
		.depth = stack->depth,
		.values =
			(uint64_t[OP_TIME_COLUMN + 1]){
				[OP_SAMPLES_COLUMN] = 1, [OP_WEIGHT_COLUMN] = weight },
		.context_key = { thread->serial, record->cpu },
		.describe = describe_context,
		.data = &origin,
	};

	opd_series_add(recording->series->pdata[record->event], &sample);
	if (header->unwind)
		count(recording, record, stack->ending, 1);
	if (header->unwind && !header->period && stack->ending != OP_COUNT_STACKS_WHOLE)
		count(recording, record, OP_COUNT_CUT_WEIGHT, weight);
	opd_recording_count_scripts(recording, record->event, record->time, stack, 1);
	if (stack->is_unmapped)
		count(recording, record, OP_COUNT_UNMAPPED, 1);
}

/* The kind has no state of its own. */
static void *create(struct opd_recording *recording)
{
	return recording;
}

const struct opd_kind_ops opd_samples_kind = {
	.needs = { .events = OPD_CHOSEN_EVENTS, .runtime = &opd_marks_runtime },
	.create = create,
	.add_sample = add_sample,
};
