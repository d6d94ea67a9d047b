#include "daemon/source/perf/attr.h"

#include "daemon/source/perf/sizes.h"
#include "daemon/unwind/arch.h"
#include "libop/event/trial.h"
#include "libop/files.h"

/* Returns whether the kernel knows the fields that are set in @attr. */
static bool is_accepted(struct perf_event_attr attr)
{
	attr.size = sizeof(attr);
	attr.type = PERF_TYPE_SOFTWARE;
	attr.config = PERF_COUNT_SW_DUMMY;
	attr.disabled = attr.exclude_kernel = attr.exclude_hv = 1;

	OP_AUTO_FD fd = op_perf_open(&attr, 0, -1, 0);

	return fd >= 0;
}

bool opd_check_omitting_children(GError **error)
{
	return is_accepted((struct perf_event_attr){ .inherit = 1, .inherit_thread = 1 }) ||
	       op_fail(error, OP_ERROR_UNSUPPORTED, "--no-children needs Linux 5.13 or later");
}

struct opd_features opd_probe_features(void)
{
	return (struct opd_features){
		.kernel_code = is_accepted((struct perf_event_attr){ .ksymbol = 1 }),
		.cgroups = is_accepted(
			(struct perf_event_attr){ .cgroup = 1, .sample_type = PERF_SAMPLE_CGROUP }),
		.build_ids = is_accepted((struct perf_event_attr){ .build_id = 1 }),
		.lost_in_reads =
			is_accepted((struct perf_event_attr){ .read_format = PERF_FORMAT_LOST }),
	};
}

static void set_common(struct perf_event_attr *attr, const struct opd_source_options *options,
		       bool whole_cpus, struct opd_features features)
{
	bool is_attached = options->target == OP_TARGET_PROCESSES;

	attr->size = sizeof(*attr);
	attr->sample_type |=
		PERF_SAMPLE_TID | PERF_SAMPLE_TIME | (is_attached ? PERF_SAMPLE_ID : 0);
	attr->read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING |
			    (features.lost_in_reads ? PERF_FORMAT_LOST : 0);
	attr->sample_id_all = 1;
	attr->use_clockid = 1;
	attr->clockid = CLOCK_MONOTONIC;
	attr->inherit = !whole_cpus;
	attr->inherit_thread = options->omits_children;
	/* A thread born during an attach could miss a later enabling, so those events start on. */
	attr->disabled = !is_attached;
	attr->enable_on_exec = !whole_cpus && !is_attached;
}

struct perf_event_attr opd_sampling_attr(const struct opd_source_options *options,
					 const struct op_event_spec *spec, size_t ring_bytes,
					 struct opd_features features)
{
	const struct opd_arch *arch = opd_native_arch();
	struct perf_event_attr attr = op_event_spec_attr(spec);
	bool whole_cpus = opd_samples_whole_cpus(options->target);

	/* A software event that is asked for a fixed period would send a sample each time. */
	attr.sample_type = PERF_SAMPLE_IP | (attr.freq ? PERF_SAMPLE_PERIOD : 0) |
			   (features.cgroups ? PERF_SAMPLE_CGROUP : 0);
	attr.exclude_idle = whole_cpus && spec->descr->kind == OP_EVENT_CLOCK;
	if (options->unwind) {
		attr.sample_type |=
			PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
		/* Newer kernels refuse ordinary users a kernel chain, even an empty one. */
		attr.exclude_callchain_kernel = attr.exclude_kernel;
		attr.sample_regs_user = arch->perf_registers;
		attr.sample_stack_user = (uint32_t)options->stack_size;
		attr.wakeup_events = opd_samples_between_wake_ups(options, spec, ring_bytes);
	} else if (arch && opd_flat_copy_size(spec, ring_bytes)) {
		attr.sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
		attr.sample_regs_user = arch->perf_registers;
		attr.sample_stack_user = opd_flat_copy_size(spec, ring_bytes);
	} else if (attr.exclude_kernel && op_event_needs_counter(spec->descr) && arch) {
		/* A counter's interrupt can come after the kernel was entered. This says where. */
		attr.sample_type |= PERF_SAMPLE_REGS_USER;
		attr.sample_regs_user = opd_perf_bit(arch, arch->program_counter);
	}
	set_common(&attr, options, whole_cpus, features);
	return attr;
}

struct perf_event_attr opd_tracking_attr(const struct opd_source_options *options,
					 struct opd_features features)
{
	bool whole_cpus = opd_tracks_whole_cpus(options->target);
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.config = whole_cpus ? PERF_COUNT_SW_CPU_CLOCK : PERF_COUNT_SW_TASK_CLOCK,
		.exclude_kernel = 1,
		.exclude_hv = 1,
		.mmap = 1,
		.mmap2 = 1,
		.comm = 1,
		.comm_exec = 1,
		.task = 1,
		.ksymbol = features.kernel_code,
		.cgroup = features.cgroups,
		.build_id = features.build_ids,
		/* A mapped file must be opened before it can vanish, so each record wakes us. */
		.watermark = 1,
		.wakeup_watermark = 1,
	};

	set_common(&attr, options, whole_cpus, features);
	return attr;
}

struct perf_event_attr opd_switch_attr(const struct opd_source_options *options, bool stacks,
				       struct opd_features features)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.config = stacks ? PERF_COUNT_SW_CONTEXT_SWITCHES : PERF_COUNT_SW_DUMMY,
		.context_switch = !stacks,
		.exclude_kernel = !stacks,
		.exclude_hv = 1,
	};

	if (stacks) {
		attr.sample_period = 1;
		attr.sample_type =
			PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
		attr.exclude_callchain_kernel = options->tap != NULL;
		attr.sample_regs_user = opd_native_arch()->perf_registers;
		attr.sample_stack_user = (uint32_t)options->stack_size;
	}
	set_common(&attr, options, opd_samples_whole_cpus(options->target), features);
	return attr;
}
