#include "daemon/run/plan.h"

#include "daemon/run/metrics.h"
#include "daemon/source/arguments.h"
#include "daemon/source/blocked.h"
#include "daemon/source/bpf/forecast.h"
#include "daemon/source/perf/sizes.h"
#include "daemon/source/perf/source.h"
#include "daemon/source/scheduler/source.h"
#include "daemon/tasks/services/rules.h"
#include "daemon/unwind/walker.h"
#include "libop/event/probe.h"
#include "libop/event/refusal.h"
#include "libop/files.h"
#include "libop/host.h"
#include "libop/privilege/parser.h"
#include "libop/rights.h"
#include "libop/text.h"

#define SEGMENTS_IN_A_BOUND 10
#define SHORTEST_RETENTION (4 * OP_SECOND)
#define SMALLEST_STORE (64 << 10)
#define LARGEST_RING (1 << 30)
#define ROOT_CGROUP_INODE 1

static const char *const answers[] = { "no", "yes", NULL };

/* Adds the bits that @list names to @separation. The word "none" clears those before it. */
static bool parse_separation(const char *list, unsigned *separation, GError **error)
{
	static const char *const names[] = { "none",   "lib", "library", "kernel",
					     "thread", "cpu", "all",	 NULL };
	static const unsigned bits[] = {
		0,
		OP_SEPARATE_LIBRARY,
		OP_SEPARATE_LIBRARY,
		OP_SEPARATE_LIBRARY | OP_SEPARATE_KERNEL,
		OP_SEPARATE_THREAD,
		OP_SEPARATE_CPU,
		OP_SEPARATE_LIBRARY | OP_SEPARATE_KERNEL | OP_SEPARATE_THREAD | OP_SEPARATE_CPU,
	};
	g_auto(GStrv) items = op_split_list(list ? list : "");

	for (char **item = items; *item; item++) {
		int choice = op_parse_choice(*item, "--separate", names, error);

		if (choice < 0)
			return false;
		*separation = choice ? *separation | bits[choice] : 0;
	}
	return true;
}

static bool plan_retention(struct opd_plan *plan, GError **error)
{
	const char *age = plan->settings.values[OP_SET_RETAIN],
		   *size = plan->settings.values[OP_SET_MAX_SIZE];
	struct opd_collector_options *collector = &plan->options.collector;
	struct op_retention *retention = &plan->retention;

	if ((age && !op_parse_duration(age, "--retain", &retention->age_ns, error)) ||
	    (size && !op_parse_size(size, "--max-size", &retention->bytes, error)))
		return false;
	if (age && retention->age_ns < SHORTEST_RETENTION)
		return op_fail(error, OP_ERROR_USAGE, "--retain must be at least 4s, or \"none\"");
	if (size && retention->bytes < SMALLEST_STORE)
		return op_fail(error, OP_ERROR_USAGE,
			       "--max-size must be at least 64K, or \"none\"");
	/* Whole files are removed, so each must be a small part of a bound. */
	plan->options.is_bounded = age || size;
	collector->series.segment_ns = retention->age_ns / SEGMENTS_IN_A_BOUND;
	collector->series.segment_bytes = retention->bytes / SEGMENTS_IN_A_BOUND;
	collector->series.segment_memory = age || size ? OP_HISTORY_FILE_MEMORY : 0;
	if (size)
		collector->keep_quota = MIN(collector->keep_quota, retention->bytes / 2);
	return true;
}

static bool plan_storage(struct opd_plan *plan, GError **error)
{
	char *const *values = plan->settings.values;
	struct opd_collector_options *collector = &plan->options.collector;
	int keep = values[OP_SET_KEEP_IMAGES]
			   ? op_parse_choice(values[OP_SET_KEEP_IMAGES], "--keep-images",
					     opd_keep_names, error)
			   : OPD_KEEP_AUTO;

	if (keep < 0)
		return false;
	collector->keep = (enum opd_keep)keep;
	collector->keep_quota = OPD_DEFAULT_KEEP_QUOTA;
	plan->privacy = -1;
	if (values[OP_SET_PRIVATE]) {
		plan->privacy =
			op_parse_choice(values[OP_SET_PRIVATE], "--private", answers, error);
		if (plan->privacy < 0)
			return false;
	}
	return (!values[OP_SET_KEEP_QUOTA] ||
		op_parse_size(values[OP_SET_KEEP_QUOTA], "--keep-quota", &collector->keep_quota,
			      error)) &&
	       parse_separation(values[OP_SET_SEPARATE], &plan->options.separation, error) &&
	       opd_metrics_check_name(values[OP_SET_METRICS_FILE], error) &&
	       plan_retention(plan, error);
}

static bool plan_sampling(struct opd_plan *plan, struct op_notes *notes, GError **error)
{
	char *const *values = plan->settings.values;
	struct opd_source_options *sources = &plan->options.sources;
	const char *const lists[] = {
		[OPD_CHOSEN_EVENTS] = values[OP_SET_EVENT],
		[OPD_CLOCK_EVENT] = "cpu-clock",
		/* Task records need perf_event too. A count keeps limits on the rate out of it. */
		[OPD_NO_EVENTS] = "cpu-clock:1000000",
	};
	size_t needed = opd_kind_needs(sources->kind)->events;
	const char *events = lists[needed];
	OP_AUTO(op_notes) unsaid = op_notes_new();
	g_autoptr(GError) cause = NULL;
	uint64_t frequency = 0;

	if ((values[OP_SET_FREQUENCY] && !op_parse_number(values[OP_SET_FREQUENCY], "--frequency",
							  1, INT64_MAX, &frequency, error)) ||
	    (values[OP_SET_RING_SIZE] &&
	     !op_parse_size(values[OP_SET_RING_SIZE], "--ring-size", &sources->ring_bytes, error)))
		return false;
	if (sources->ring_bytes > LARGEST_RING)
		return op_fail(error, OP_ERROR_USAGE, "--ring-size can be at most 1G");
	/* What the event may not sample makes no difference if it takes no samples. */
	sources->events =
		op_events_choose((const char *[]){ events, NULL }, OP_FOR_SAMPLING, frequency,
				 needed == OPD_NO_EVENTS ? unsaid : notes, &cause);
	/* The target may need more rights than the events, and the remedy must grant those too. */
	if (cause && (cause->code != OP_ERROR_PERMISSION || opd_plan_check_target(plan, error)))
		g_propagate_error(error, g_steal_pointer(&cause));
	return sources->events;
}

/* Stacks are recorded if they are @wanted or any setting concerns them, unless the depth is 0. */
static bool plan_stacks(struct opd_plan *plan, bool wanted, GError **error)
{
	static const char *const methods[] = { "fp", "dwarf", NULL };
	char *const *values = plan->settings.values;
	const char *depth = values[OP_SET_CALLGRAPH], *size = values[OP_SET_STACK_SIZE];
	struct opd_source_options *sources = &plan->options.sources;
	int method = op_parse_choice(values[OP_SET_UNWIND] ? values[OP_SET_UNWIND] : "dwarf",
				     "--unwind", methods, error);
	uint64_t callers =
		wanted || depth || size || values[OP_SET_UNWIND] ? OPD_DEEPEST_STACK - 1 : 0;

	if (method < 0 ||
	    (size && !op_parse_size(size, "--stack-size", &sources->stack_size, error)) ||
	    (depth && g_ascii_strcasecmp(depth, "all") != 0 &&
	     !op_parse_number(depth, "--callgraph", 0, OPD_DEEPEST_STACK - 1, &callers, error)))
		return false;
	if (size && (sources->stack_size < 8 || sources->stack_size > OPD_LARGEST_STACK_COPY + 8))
		return op_fail(error, OP_ERROR_USAGE,
			       "--stack-size must be from 8 to 64K, the kernel's limit");
	if (callers && !opd_native_arch())
		return op_fail(error, OP_ERROR_UNSUPPORTED,
			       "stacks can be recorded only on x86-64 and aarch64");
	plan->options.collector.deepest_stack = callers + 1;
	if (callers)
		sources->unwind = method ? OP_UNWIND_RULES : OP_UNWIND_FRAME_POINTERS;
	sources->stack_size =
		callers ? MIN(sources->stack_size, OPD_LARGEST_STACK_COPY) / 8 * 8 : 0;
	if (opd_kind_needs(sources->kind)->events != OPD_NO_EVENTS)
		opd_fit_stacks(sources);
	return true;
}

/* For a kind whose rows come from the runtime, drops the events and sizes the runtime's copies. */
static void plan_runtime(struct opd_plan *plan, const struct opd_plan_request *request)
{
	const struct opd_kind_needs *needs = opd_kind_needs(request->kind);
	struct opd_source_options *sources = &plan->options.sources;

	if (needs->events != OPD_NO_EVENTS)
		return;
	g_ptr_array_set_size(sources->events, 0);
	sources->heap_period =
		request->heap_period ? request->heap_period : needs->runtime->heap_period;
	if (!needs->runtime->stack_size || !plan->settings.values[OP_SET_STACK_SIZE])
		sources->stack_size = needs->runtime->stack_size;
}

static bool plan_target(struct opd_plan *plan, GError **error)
{
	char *const *values = plan->settings.values;
	struct opd_source_options *sources = &plan->options.sources;

	if (values[OP_SET_CHILDREN] &&
	    op_parse_choice(values[OP_SET_CHILDREN], "--children", answers, error) < 0)
		return false;
	if (values[OP_SET_IMAGE])
		plan->images = op_split_list(values[OP_SET_IMAGE]);
	plan->options.collector.images = (const char *const *)plan->images;
	sources->cgroup = values[OP_SET_CGROUP];
	if (sources->cgroup)
		sources->target = OP_TARGET_CGROUP;
	if (!values[OP_SET_PID])
		return true;
	if (sources->cgroup)
		return op_fail(error, OP_ERROR_USAGE, "--pid and --cgroup exclude each other");
	sources->target = OP_TARGET_PROCESSES;
	/* "yes" is the default, which is not stored. */
	sources->omits_children = values[OP_SET_CHILDREN];
	sources->pids = op_parse_ranges(values[OP_SET_PID], "--pid", error);
	return sources->pids;
}

static bool plan_services(struct opd_plan *plan, GError **error)
{
	const char *rules = plan->settings.values[OP_SET_SERVICE];

	if (rules)
		plan->options.collector.service_rules =
			opd_parse_service_rules(rules, "--service", error);
	return !rules || plan->options.collector.service_rules;
}

static bool check_vmlinux(void *path, G_GNUC_UNUSED struct op_cue *cue, GError **error)
{
	OP_AUTO(op_elf) vmlinux = op_elf_open(path, OP_ELF_READ, error);
	g_autofree char *running = vmlinux ? op_read_build_id("/sys/kernel/notes") : NULL;

	return vmlinux && (!running || !g_strcmp0(running, vmlinux->build_id) ||
			   op_fail(error, OP_ERROR_NOT_RUNNING, "%s is not the running kernel",
				   vmlinux->path));
}

static bool plan_kernel(struct opd_plan *plan, struct op_notes *notes, GError **error)
{
	char *path = plan->settings.values[OP_SET_VMLINUX];
	g_autoptr(GError) cause = NULL;

	plan->options.vmlinux = path;
	if (!path || op_call_confined(check_vmlinux, path, NULL, &cause))
		return true;
	if (cause->code != OP_ERROR_NOT_RUNNING) {
		g_propagate_error(error, g_steal_pointer(&cause));
		return false;
	}
	op_note(notes, OP_NOTE_WRONG_VMLINUX, "%s, so reports will not use it", cause->message);
	return true;
}

struct opd_plan *opd_plan_new(const struct op_settings *settings,
			      const struct opd_plan_request *request, struct op_notes *notes,
			      GError **error)
{
	static const struct opd_plan_request usual = { .kind = OP_KIND_SAMPLES,
						       .target = OP_TARGET_SYSTEM };
	OP_AUTO(opd_plan) plan = g_new0(struct opd_plan, 1);

	if (!request)
		request = &usual;
	for (enum op_setting setting = 0; setting < OP_SETTINGS; setting++)
		plan->settings.values[setting] = g_strdup(settings->values[setting]);
	plan->options.separation = request->separation;
	plan->options.sources.kind = request->kind;
	plan->options.sources.target = request->target;
	plan->options.sources.starts_paused = request->starts_paused;
	if (!plan_storage(plan, error) || !plan_target(plan, error) ||
	    !plan_services(plan, error) || !plan_sampling(plan, notes, error) ||
	    !plan_stacks(plan, request->stacks || opd_kind_needs(request->kind)->stacks, error) ||
	    !plan_kernel(plan, notes, error))
		return NULL;
	plan_runtime(plan, request);
	return g_steal_pointer(&plan);
}

void opd_plan_free(struct opd_plan *plan)
{
	op_settings_clear(&plan->settings);
	g_clear_pointer(&plan->options.sources.events, g_ptr_array_unref);
	g_clear_pointer(&plan->options.sources.pids, g_array_unref);
	g_clear_pointer(&plan->options.collector.service_rules, g_ptr_array_unref);
	g_strfreev(plan->images);
	g_free(plan);
}

void opd_plan_set_command(struct opd_plan *plan, uint32_t pid)
{
	struct opd_source_options *sources = &plan->options.sources;

	g_clear_pointer(&sources->pids, g_array_unref);
	sources->pids = g_array_append_val(g_array_new(FALSE, FALSE, sizeof(pid)), pid);
}

/* The root cgroup holds the idle tasks too, so its clock is no measure of CPU time. */
static bool plan_cgroup(struct opd_source_options *sources, GError **error)
{
	OP_AUTO_FD fd = op_open_cgroup(sources->cgroup, error);
	struct stat status;

	if (fd >= 0 && !fstat(fd, &status) && status.st_ino == ROOT_CGROUP_INODE) {
		sources->target = OP_TARGET_SYSTEM;
		sources->cgroup = NULL;
	}
	return fd >= 0;
}

bool opd_plan_check_target(struct opd_plan *plan, GError **error)
{
	struct opd_source_options *sources = &plan->options.sources;

	switch (sources->target) {
	case OP_TARGET_COMMAND_PER_CPU:
		return op_check_cpu_access("whole CPUs, as --per-cpu does", error);
	case OP_TARGET_CGROUP:
		return op_check_cpu_access("a cgroup", error) && plan_cgroup(sources, error);
	case OP_TARGET_SYSTEM:
		return op_check_cpu_access("the whole system (--pid=PID needs fewer rights)",
					   error);
	case OP_TARGET_PROCESSES:
		return op_check_process_access(sources->pids, error);
	default:
		return true;
	}
}

void opd_plan_check_memory(const struct opd_plan *plan, struct op_notes *notes)
{
	const struct opd_source_options *sources = &plan->options.sources;
	enum op_right right =
		op_target_is_launched(sources->target) ? OP_RIGHT_CHILD_MEMORY : OP_RIGHT_MEMORY;
	bool polls = opd_kind_needs(sources->kind)->polled_stacks;

	for (guint i = 0; sources->pids && sources->events->len && i < sources->pids->len; i++) {
		uint32_t pid = g_array_index(sources->pids, uint32_t, i);
		g_autofree char *denial = op_explain_unreadable_memory(pid, right);

		if (denial) {
			op_note(notes, polls ? OP_NOTE_UNSEEN_WAITS : OP_NOTE_UNNAMED_CODE,
				"%s, as the memory of process %u cannot be read: %s",
				polls ? "waits may have no stacks"
				      : "code that was moved or generated may lack names and "
					"callers",
				pid, denial);
			return;
		}
	}
}

bool opd_plan_is_private(const struct opd_plan *plan)
{
	return plan->privacy < 0 ? opd_tracks_whole_cpus(plan->options.sources.target)
				 : plan->privacy;
}

struct opd_recorder *opd_plan_open_recorder(struct opd_plan *plan, struct op_store *store,
					    struct opd_source *channel, GError **error)
{
	struct opd_source_options *options = &plan->options.sources;

	options->expects_python = opd_expects_python(options, plan->options.command);

	struct opd_source *scheduler =
		opd_takes_switch_stacks(options) ? opd_scheduler_source_open(options) : NULL;
	struct opd_source *perf = opd_perf_source_open(options, error);

	if (!perf) {
		g_clear_pointer(&scheduler, opd_source_free);
		g_clear_pointer(&channel, opd_source_free);
		return NULL;
	}

	struct opd_sources *sources = opd_sources_new();

	opd_sources_add(sources, perf);
	if (scheduler)
		opd_sources_add(sources, scheduler);
	if (opd_kind_needs(options->kind)->polled_stacks)
		opd_sources_add(sources, opd_blocked_source_new(options));
	plan->options.collector.logs_processes =
		op_target_is_launched(options->target) || plan->options.resumes_command;
	if (plan->options.collector.logs_processes)
		opd_sources_add(sources, opd_arguments_source_new());
	if (channel)
		opd_sources_add(sources, channel);
	plan->options.collector.series.store = store;
	return opd_recorder_new(&plan->options, sources);
}
