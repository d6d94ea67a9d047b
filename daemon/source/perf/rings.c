/*
 * There is one ring for each event on each CPU. An event of whole CPUs has one descriptor in each
 * of its rings. An event of threads has one for every thread that exists when it is opened, and
 * threads that are born later inherit from those. Attaching to 3 threads on 2 CPUs, with one
 * sampled event and the tracking event, thus gives 4 rings with 3 descriptors each.
 *
 * An attach races with the births of threads and child processes. A thread whose parent had not
 * been reached yet has inherited nothing, so the threads are listed again until no new one shows. A
 * new one may instead have inherited its events, and nothing tells which. It is then watched twice,
 * and source.c drops the second copy of its records.
 *
 * Rings are locked in memory. If the user's limit refuses one, all are mapped anew, smaller.
 */

#include "daemon/source/perf/rings.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/utsname.h>

#include "daemon/source/bpf/load.h"
#include "libop/event/precision.h"
#include "libop/event/probe.h"
#include "libop/event/refusal.h"
#include "libop/event/trial.h"
#include "libop/files.h"
#include "libop/host.h"
#include "libop/rights.h"

#define MOST_ATTACH_PASSES 4
/* Besides its events, a recorder keeps the mapped files open. */
#define SPARE_FILES 1024

static uint32_t event_count(const struct opd_rings *rings)
{
	return rings->options->events->len;
}

/* Returns the event of the rings whose attributes are at @index. */
static uint32_t event_at(const struct opd_rings *rings, uint32_t index)
{
	return index < event_count(rings) ? index : OPD_TASK_RECORDS - (index - event_count(rings));
}

uint32_t opd_rings_index(const struct opd_rings *rings, uint32_t event)
{
	return event < event_count(rings) ? event : event_count(rings) + (OPD_TASK_RECORDS - event);
}

bool opd_rings_on_whole_cpu(const struct opd_rings *rings, uint32_t event)
{
	return event == OPD_TASK_RECORDS ? opd_tracks_whole_cpus(rings->options->target)
					 : opd_samples_whole_cpus(rings->options->target);
}

static bool fail_open(const struct opd_rings *rings, const struct opd_ring *ring, GError **error)
{
	if (!event_count(rings))
		return op_perf_fail("task-clock", false, error);

	const struct op_event_spec *spec =
		rings->options->events->pdata[ring->event < event_count(rings) ? ring->event : 0];

	return op_event_fail(spec, error);
}

/* Returns NULL for an event that is not sampled. */
static const struct op_bindings *bindings_of(const struct opd_rings *rings, uint32_t event)
{
	GPtrArray *events = rings->options->events;

	return event < events->len ? &((struct op_event_spec *)events->pdata[event])->bindings
				   : NULL;
}

/* Returns whether the one event of @ring has taken the linked program. */
static bool link_program(const struct opd_rings *rings, struct opd_ring *ring)
{
	struct op_parcel request = { .fds = { rings->linked, g_array_index(ring->fds, int, 0) },
				     .fd_count = 2 };
	struct op_parcel answer = { 0 };

	if (rings->linked >= 0 && ring->attr->sample_period &&
	    !op_run_errand(opd_bpf_link_errand, &request, &answer))
		ring->link = answer.fds[0];
	return ring->link >= 0;
}

static int open_event(const struct opd_rings *rings, const struct opd_ring *ring, pid_t pid,
		      unsigned long flags)
{
	const struct op_bindings *bindings = bindings_of(rings, ring->event);
	int fd = bindings ? op_bindings_open(bindings, ring->attr, pid, ring->cpu, flags)
			  : op_perf_open(ring->attr, pid, (int)ring->cpu, flags);

	if (fd >= 0 && rings->program >= 0 && ring->attr->sample_period)
		ioctl(fd, PERF_EVENT_IOC_SET_BPF, rings->program);
	return fd;
}

/*
 * Whether errno says no more than that the CPU of @ring is offline, or lacks the event as its trial
 * showed. The time on such a CPU goes into the account.
 */
static bool is_excused(const struct opd_rings *rings, const struct opd_ring *ring)
{
	const struct op_bindings *bindings = bindings_of(rings, ring->event);

	if (errno != ENOENT || !bindings || !bindings->count)
		return errno == ENODEV;
	if (!op_binding_on(bindings, ring->cpu))
		return true;

	g_autofree char *online = op_read_text("/sys/devices/system/cpu/cpu%u/online", ring->cpu);

	errno = ENOENT;
	return !g_strcmp0(online, "0");
}

static bool open_on_cpu(const struct opd_rings *rings, struct opd_ring *ring)
{
	int fd = open_event(rings, ring, rings->cgroup,
			    rings->cgroup >= 0 ? PERF_FLAG_PID_CGROUP : 0);

	if (fd >= 0)
		opd_ring_add(ring, fd);
	return fd >= 0 && (rings->cgroup < 0 || opd_ring_watch_cpu(ring));
}

/* Adds the rings of the event at @index, and opens it if it belongs to whole CPUs. */
static bool add_rings(struct opd_rings *rings, uint32_t index, GError **error)
{
	uint32_t event = event_at(rings, index);
	bool whole_cpus = opd_rings_on_whole_cpu(rings, event);
	/* A thread's events can wait for a CPU that is offline now. */
	g_autoptr(GArray) cpus = op_list_cpus(whole_cpus ? "online" : "present");

	for (guint i = 0; i < cpus->len; i++) {
		struct opd_ring *ring =
			opd_ring_new(&rings->attrs[index], event, g_array_index(cpus, uint32_t, i));

		g_ptr_array_add(rings->list, ring);
		if (whole_cpus && !open_on_cpu(rings, ring) && !is_excused(rings, ring))
			return fail_open(rings, ring, error);
	}
	return true;
}

/* A child may have run a setuid program since it was listed. That does not spoil the attach. */
static bool count_denied(struct opd_family *family)
{
	family->denied++;
	return true;
}

static bool watch_thread(struct opd_rings *rings, uint32_t tid, GError **error)
{
	OP_EACH(struct opd_ring, ring, rings->list) {
		if (opd_rings_on_whole_cpu(rings, ring->event))
			continue;

		int fd = open_event(rings, ring, (pid_t)tid, 0);

		/* A thread may end at any time. */
		if (fd >= 0)
			opd_ring_add(ring, fd);
		else if (errno == ESRCH)
			return true;
		else if (errno == EACCES && rings->family && rings->family->has_children)
			return count_denied(rings->family);
		else if (!is_excused(rings, ring))
			return fail_open(rings, ring, error);
	}
	return true;
}

/* Refuses an attach that must fail, before it has taken the time and the kernel's memory. */
static bool check_file_limit(const struct opd_rings *rings, guint threads, GError **error)
{
	uint64_t needed = (uint64_t)threads * rings->list->len;
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_NOFILE, &limit);
	return needed < limit.rlim_cur ||
	       op_fail(error, OP_ERROR_SYSTEM,
		       "cannot watch %u threads: each takes %u open files, and the limit is %ju; "
		       "raise \"ulimit -n\" to %" PRIu64 ", or record their cgroup or the whole "
		       "system, which takes none for a thread",
		       threads, rings->list->len, (uintmax_t)limit.rlim_cur, needed + SPARE_FILES);
}

/* Watches the threads that are not in @watched yet. */
static bool watch_new_threads(struct opd_rings *rings, GHashTable *watched, GError **error)
{
	if (!rings->options->pids)
		return true;

	/* A command that waits to start has one thread, even where /proc is another's. */
	g_autoptr(GArray) tids = rings->family ? opd_family_threads(rings->family)
					       : g_array_ref(rings->options->pids);

	if (rings->family && !check_file_limit(rings, tids->len, error))
		return false;
	for (guint i = 0; i < tids->len; i++) {
		uint32_t tid = g_array_index(tids, uint32_t, i);

		if (g_hash_table_add(watched, GUINT_TO_POINTER(tid)) &&
		    !watch_thread(rings, tid, error))
			return false;
	}
	return true;
}

static size_t size_of(const struct opd_rings *rings, const struct opd_ring *ring)
{
	return rings->sizes.bytes[opd_rings_index(rings, ring->event)];
}

static bool fail_map(const struct opd_rings *rings, GError **error)
{
	struct rlimit limit = { 0 };
	uint64_t needed = rings->sizes.locked_bytes;

	if (errno != EPERM)
		return op_fail_errno(error, "cannot map a sample buffer");
	getrlimit(RLIMIT_MEMLOCK, &limit);

	/* The kernel multiplies the sysctl by the CPUs, and shares it among a user's recorders. */
	int64_t allowed = op_read_number("/proc/sys/kernel/perf_event_mlock_kb", 0);
	int64_t more =
		(int64_t)(needed >> 10) / sysconf(_SC_NPROCESSORS_ONLN) + (getpagesize() >> 10);
	g_autofree char *assignment =
		g_strdup_printf("kernel.perf_event_mlock_kb=%" PRId64, allowed + more);
	g_autofree char *command = op_sysctl_command(assignment, op_own_standing());
	g_autofree char *remedy = op_remedy(OP_RIGHT_LOCKED_MEMORY, op_own_standing());

	return op_fail(error, OP_ERROR_PERMISSION,
		       "cannot map a sample buffer: kernel.perf_event_mlock_kb and \"ulimit -l\" "
		       "(%ju KiB) are used up; end your other recorders, allow more with %s, or %s",
		       (uintmax_t)limit.rlim_cur >> 10, command, remedy);
}

/* Returns false if the rings are as small as they can be. */
static bool shrink(struct opd_rings *rings)
{
	struct opd_ring_room room = opd_ring_room_of(rings->options);
	uint64_t refused = rings->sizes.locked_bytes;

	room.lockable_bytes = refused / 4 * 3;
	rings->sizes = opd_size_rings(rings->options, room);
	return rings->sizes.locked_bytes < refused;
}

static bool map_rings(struct opd_rings *rings, GError **error)
{
	for (guint i = 0; i < rings->list->len;) {
		struct opd_ring *ring = rings->list->pdata[i++];

		if (opd_ring_map(ring, size_of(rings, ring)))
			continue;

		int number = errno;
		bool has_shrunk = (number == EPERM || number == ENOMEM) && shrink(rings);

		OP_EACH(struct opd_ring, other, rings->list)
			opd_ring_unmap(other);
		errno = number;
		if (!has_shrunk)
			return fail_map(rings, error);
		i = 0;
	}
	OP_EACH(struct opd_ring, ring, rings->list)
		opd_ring_share(ring);
	return true;
}

/* Removes the rings that got no descriptor. Fails if that is all the rings of some event. */
static bool drop_unopened(struct opd_rings *rings, GError **error)
{
	for (uint32_t index = 0; index < rings->attr_count; index++) {
		bool is_open = false;

		OP_EACH(struct opd_ring, ring, rings->list)
			is_open |= ring->event == event_at(rings, index) && ring->fds->len;
		if (!is_open)
			return op_fail(error, OP_ERROR_NOT_FOUND, "the process has ended");
	}
	for (guint i = rings->list->len; i--;) {
		if (!((struct opd_ring *)rings->list->pdata[i])->fds->len)
			g_ptr_array_remove_index(rings->list, i);
	}
	return true;
}

/* Watches the threads that were born while the others were being reached. */
static bool watch_late_threads(struct opd_rings *rings, GHashTable *watched, GError **error)
{
	for (int pass = 1; rings->family && pass < MOST_ATTACH_PASSES; pass++) {
		guint before = g_hash_table_size(watched);

		opd_family_update(rings->family);
		if (!watch_new_threads(rings, watched, error))
			return false;
		if (g_hash_table_size(watched) == before)
			break;
		rings->may_watch_twice = true;
	}
	return true;
}

/* An older kernel gives switch records too, but does not tell preemption from blocking. */
static bool check_switch_records(GError **error)
{
	struct utsname host;

	uname(&host);
	return strverscmp(host.release, "4.17") >= 0 ||
	       op_fail(error, OP_ERROR_UNSUPPORTED,
		       "--wall needs Linux 4.17 or later, and this is %s", host.release);
}

static struct perf_event_attr attr_of(const struct opd_rings *rings, uint32_t event,
				      struct opd_features features)
{
	const struct opd_source_options *options = rings->options;

	switch (event) {
	case OPD_TASK_RECORDS:
		return opd_tracking_attr(options, features);
	case OPD_SWITCH_RECORDS:
	case OPD_SWITCH_STACKS:
		return opd_switch_attr(options, event == OPD_SWITCH_STACKS, features);
	default:
		return opd_sampling_attr(options, options->events->pdata[event],
					 rings->sizes.bytes[event], features);
	}
}

static bool choose_precision(struct opd_rings *rings, uint32_t index, GError **error)
{
	if (index >= event_count(rings))
		return true;

	struct op_event_spec *spec = rings->options->events->pdata[index];
	bool has_rivals = false;

	OP_EACH(struct op_event_spec, other, rings->options->events)
		has_rivals |= other != spec && other->bindings.count;
	if (!op_choose_precision(spec, &rings->attrs[index], opd_rings_on_whole_cpu(rings, index),
				 has_rivals, error))
		return false;
	/* Each binding opens the event at its own level. The decoder needs to know of any. */
	for (size_t i = 0; i < spec->bindings.count; i++)
		rings->attrs[index].precise_ip |= spec->bindings.each[i].precise_ip > 0;
	return true;
}

struct opd_rings *opd_rings_open(const struct opd_source_options *options, int program,
				 GError **error)
{
	bool has_switches = opd_kind_needs(options->kind)->switch_records;

	if ((has_switches && !check_switch_records(error)) ||
	    (options->omits_children && !opd_check_omitting_children(error)))
		return NULL;

	OP_AUTO(opd_rings) rings = g_new0(struct opd_rings, 1);
	g_autoptr(GHashTable) watched = g_hash_table_new(NULL, NULL);
	struct opd_features features = opd_probe_features();

	rings->options = options;
	rings->program = program;
	rings->linked = -1;
	rings->list = g_ptr_array_new_with_free_func((GDestroyNotify)opd_ring_free);
	rings->sizes = opd_size_rings(options, opd_ring_room_of(options));
	rings->attr_count = (uint32_t)rings->sizes.count;
	rings->attrs = g_new(struct perf_event_attr, rings->attr_count);
	rings->cgroup = options->cgroup ? op_open_cgroup(options->cgroup, error) : -1;
	if (options->cgroup && rings->cgroup < 0)
		return NULL;
	for (uint32_t i = 0; i < rings->attr_count; i++) {
		rings->attrs[i] = attr_of(rings, event_at(rings, i), features);
		if (!choose_precision(rings, i, error) || !add_rings(rings, i, error))
			return NULL;
	}
	if (options->target == OP_TARGET_PROCESSES)
		rings->family = opd_family_new(options->pids, !options->omits_children);
	if (!watch_new_threads(rings, watched, error) || !drop_unopened(rings, error) ||
	    !map_rings(rings, error) || !watch_late_threads(rings, watched, error))
		return NULL;
	return g_steal_pointer(&rings);
}

void opd_rings_close(struct opd_rings *rings)
{
	g_ptr_array_unref(rings->list);
	op_close(&rings->cgroup);
	g_clear_pointer(&rings->family, opd_family_free);
	g_free(rings->attrs);
	g_free(rings);
}

bool opd_rings_cover(const struct opd_rings *rings, uint32_t event, uint32_t cpu)
{
	OP_EACH(struct opd_ring, ring, rings->list) {
		if (ring->event == event && ring->cpu == cpu)
			return true;
	}
	return false;
}

/* The kernel does not pass a program on to the copies that threads have inherited already. */
bool opd_rings_can_attach(const struct opd_rings *rings)
{
	for (uint32_t i = 0; i < rings->attr_count; i++) {
		if (rings->attrs[i].sample_period && rings->attrs[i].inherit)
			return false;
	}
	return event_count(rings);
}

bool opd_rings_attach(struct opd_rings *rings, int program)
{
	bool is_taken = false;

	rings->linked = program;
	OP_EACH(struct opd_ring, ring, rings->list)
		is_taken |= link_program(rings, ring);
	if (!is_taken)
		rings->linked = -1;
	return is_taken;
}

/* An event is off for that moment, so that no interrupt finds its program half removed. */
void opd_rings_detach(struct opd_rings *rings)
{
	rings->linked = -1;
	OP_EACH(struct opd_ring, ring, rings->list) {
		if (ring->link < 0)
			continue;
		opd_ring_control(ring, PERF_EVENT_IOC_DISABLE);
		op_close(&ring->link);
		opd_ring_control(ring, PERF_EVENT_IOC_ENABLE);
	}
}

void opd_rings_cover_new_cpus(struct opd_rings *rings)
{
	g_autoptr(GArray) cpus = op_list_cpus("online");

	for (uint32_t index = 0; index < rings->attr_count; index++) {
		uint32_t event = event_at(rings, index);

		for (guint i = 0; i < cpus->len && opd_rings_on_whole_cpu(rings, event); i++) {
			uint32_t cpu = g_array_index(cpus, uint32_t, i);

			if (opd_rings_cover(rings, event, cpu))
				continue;

			struct perf_event_attr *attr = &rings->attrs[index];
			struct opd_ring *ring = opd_ring_new(attr, event, cpu);

			/* The kernel may have lowered its limit since the start. */
			if (attr->freq && attr->sample_freq > op_frequency_limit())
				attr->sample_freq = op_highest_frequency();
			if (open_on_cpu(rings, ring) && opd_ring_map(ring, size_of(rings, ring))) {
				link_program(rings, ring);
				opd_ring_control(ring, PERF_EVENT_IOC_ENABLE);
				g_ptr_array_add(rings->list, ring);
			} else {
				opd_ring_free(ring);
			}
		}
	}
}
