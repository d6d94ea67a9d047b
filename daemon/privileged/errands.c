#include "daemon/privileged/errands.h"

#include "daemon/privileged/metrics_file.h"
#include "daemon/privileged/sources.h"
#include "daemon/source/bpf/load.h"
#include "daemon/source/perf/hotplug.h"
#include "daemon/source/scheduler/attach.h"
#include "daemon/tasks/kallsyms.h"
#include "daemon/tasks/vdso.h"
#include "libop/event/refusal.h"
#include "libop/event/trial.h"
#include "libop/files.h"
#include "libop/privilege/access.h"

static bool is_of_pmu(const struct perf_event_attr *attr, const char *name)
{
	g_autofree char *path = g_strdup_printf("/sys/bus/event_source/devices/%s/type", name);

	return attr->type >= PERF_TYPE_MAX && attr->type == op_read_number(path, -1);
}

/* Probes and breakpoints change the code that they watch, and sigtrap signals its threads. */
static bool only_observes(const struct op_parcel *request,
			  G_GNUC_UNUSED const struct op_grant *grant)
{
	const struct op_event_request *event = request->bytes;

	return request->size == sizeof(*event) && event->attr.size <= sizeof(event->attr) &&
	       !event->attr.sigtrap && event->attr.type != PERF_TYPE_BREAKPOINT &&
	       !is_of_pmu(&event->attr, "kprobe") && !is_of_pmu(&event->attr, "uprobe");
}

const struct op_errand_rule opd_recorder_errands[] = {
	{ op_perf_open_errand, only_observes },
	{ op_has_filter_errand },
	{ opd_hotplug_errand },
	{ opd_scheduler_attach_errand },
	{ opd_bpf_load_errand },
	{ opd_bpf_link_errand },
	{ opd_bpf_tracers_errand },
	{ opd_bpf_sizes_errand },
	{ opd_32_bit_vdso_errand },
	{ opd_metrics_file_errand },
	{ opd_keep_sources_errand },
	{ 0 },
};
