#include "daemon/collect/recording.h"

#include "daemon/tasks/services/services.h"
#include "libop/store/fields.h"

void opd_recording_count_scripts(const struct opd_recording *recording, size_t event, uint64_t time,
				 const struct opd_stack *stack, uint64_t samples)
{
	static const struct {
		enum opd_script_outcome outcome;
		enum op_counter counter;
	} counted[] = {
		{ OPD_SCRIPT_FOUND, OP_COUNT_SCRIPT_STACKS },
		{ OPD_SCRIPT_IN_DOUBT, OP_COUNT_SCRIPTS_IN_DOUBT },
		{ OPD_SCRIPT_READ_LATER, OP_COUNT_SCRIPTS_READ_LATER },
		{ OPD_SCRIPT_UNREAD, OP_COUNT_SCRIPTS_UNREAD },
	};

	for (size_t i = 0; stack->script_outcome && i < G_N_ELEMENTS(counted); i++) {
		if (stack->script_outcome & counted[i].outcome)
			opd_recording_count_event(recording, event, time, counted[i].counter,
						  samples);
	}
}

void opd_recording_count_stack(const struct opd_recording *recording, uint64_t time,
			       struct opd_stack stack, uint64_t samples)
{
	opd_recording_count(recording, time, stack.ending, samples);
	opd_recording_count_scripts(recording, 0, time, &stack, samples);
	if (stack.is_unmapped)
		opd_recording_count(recording, time, OP_COUNT_UNMAPPED, samples);
}

uint64_t opd_recording_process_start(const struct opd_recording *recording,
				     struct opd_process *process)
{
	/* Set once, so that the label stays the same when the real-time clock is adjusted. */
	if (!process->real_start)
		process->real_start = process->start + recording->clock_offset;
	return process->real_start;
}

void opd_recording_describe(const struct opd_recording *recording, const struct opd_thread *thread,
			    struct op_context *context)
{
	struct opd_process *process = thread->process;

	context->application =
		process->application ? process->application : OPD_UNKNOWN_APPLICATION;
	context->pid = process->pid;
	context->process_start = opd_recording_process_start(recording, process);
	context->is_command = process->is_command;
	context->tid = thread->tid;
	context->thread_name = thread->name;
	context->range = thread->marked.range_path;
	context->iteration = thread->marked.iteration;
	if (recording->knows_idle_task && !process->pid)
		context->service = OP_IDLE_SERVICE;
	else if (recording->services)
		opd_services_describe(recording->services, thread,
				      opd_cgroups_find(recording->cgroups, thread->cgroup),
				      context);
}
