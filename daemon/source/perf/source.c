/*
 * rings.c opens the events, and a thread of drain.c empties their rings into batches. This file
 * emits the batches, on the collector's thread.
 *
 * It also keeps the part of the account that no record gives: wall time, CPU time, the number of
 * events, and how long each event had a counter. These are read as totals before each flush, and
 * the collector gets what a total has grown by. Nothing that it got can be taken back, so a total
 * must never run ahead of its final value. The same readings give the clock speed of each CPU.
 */

#include "daemon/source/perf/source.h"

#include <sys/epoll.h>

#include "daemon/source/perf/drain.h"
#include "daemon/source/perf/elapsed.h"
#include "daemon/source/perf/hotplug.h"
#include "daemon/source/perf/rings.h"
#include "daemon/source/perf/speeds.h"
#include "daemon/source/perf/usage.h"
#include "daemon/source/sources.h"
#include "libop/event/probe.h"
#include "libop/files.h"
#include "libop/host.h"
#include "libop/pairs.h"

/* The least time between passes over the rings: for chosen processes, and for whole CPUs. */
#define PROMPT_PASS_NS (4 * OP_MILLISECOND)
#define RELAXED_PASS_NS (50 * OP_MILLISECOND)
/*
 * The queue takes memory only while the collector is held up. Whole CPUs are what a daemon records,
 * at a low rate and under a limit on its memory.
 */
#define LARGE_QUEUE_BYTES (512 << 20)
#define SMALL_QUEUE_BYTES (96 << 20)
#define MOST_STREAMS_NOTED (1 << 20)

/* The counter of one event, summed over its rings. */
struct tally {
	struct opd_reading first;	/* At the start. Attached events are on before that. */
	struct opd_reading retired;	/* The last readings of CPUs that have gone offline. */
	struct opd_reading total;	/* Since the start, as of the last reading. */
	uint64_t skipped;		/* Samples that were due but never taken. */
	uint64_t other_cores_ns;	/* The CPU time where a hardware event was not open. */
	uint64_t reported[OP_COUNTERS]; /* What the collector has been given. */
	struct opd_speeds *speeds;	/* NULL unless its samples are cycles that get a time. */
};

struct perf_source {
	struct opd_source source;
	const struct opd_source_options *options;
	struct opd_rings *rings;
	struct opd_captures *captures;
	struct opd_drain *drain;
	int hotplug; /* -1 unless whole CPUs are sampled and the kernel tells of new ones. */
	int either;  /* It is readable when @hotplug or the drain is. -1 without @hotplug. */

	struct tally tallies[OP_MOST_EVENTS + OPD_MOST_OTHER_EVENTS]; /* By opd_rings_index(). */
	struct opd_elapsed elapsed;
	uint64_t stopped;			   /* When the events were disabled, or 0. */
	struct op_machine_time first_machine_time; /* At the start, for the whole system. */
	struct opd_usage *processes; /* NULL unless the target is a command or processes. */
	struct opd_cpu_usage usage;  /* The most that the target is known to have used. */
	GArray *cpu_times;	     /* The last result of op_read_cpu_times(), if any is needed. */
	bool knows_idle_task;	     /* No other task has the pid 0. */

	GHashTable
		*announced; /* The set of attached pids that were read from /proc at the start. */
	uint64_t announced_at;

	/* For a thread that is watched twice, only the stream of its first record is used. */
	struct op_pairs writers; /* (tid, the ring's event and CPU) */
	GArray *streams;	 /* The stream of each writer, or 0 before its first record. */
};

static struct perf_source *perf_source_of(const struct opd_source *source)
{
	return (struct perf_source *)source;
}

static struct tally *tally_of(struct perf_source *perf, const struct opd_ring *ring)
{
	return &perf->tallies[opd_rings_index(perf->rings, ring->event)];
}

/* Returns whether @record is from the second of two events that watch one thread. */
static bool is_duplicate(struct perf_source *perf, const struct opd_record *record)
{
	uint32_t writer = record->type == OPD_FORK ? record->parent.tid : record->tid;

	if (!perf->rings->may_watch_twice || !record->stream)
		return false;
	if (perf->writers.count >= MOST_STREAMS_NOTED) {
		op_pairs_clear(&perf->writers);
		g_array_set_size(perf->streams, 0);
	}
	/* A new thread may have an old one's id. */
	if (record->type == OPD_FORK) {
		OP_EACH(struct opd_ring, ring, perf->rings->list) {
			uint32_t id = op_pairs_find(&perf->writers, record->tid,
						    opd_pack(ring->event, ring->cpu));

			OP_SLOT(perf->streams, uint64_t, id) = 0;
		}
	}

	uint32_t id = op_pairs_intern(&perf->writers, writer, opd_pack(record->event, record->cpu));
	uint64_t *chosen = &OP_SLOT(perf->streams, uint64_t, id);

	if (!*chosen)
		*chosen = record->stream;
	return *chosen != record->stream;
}

/*
 * A parent reports the birth of a child even if the child inherits no events. And a child that was
 * born during the attach may have been announced already, and must not count twice.
 */
static bool is_unwanted_birth(const struct perf_source *perf, const struct opd_record *record)
{
	if (record->type != OPD_FORK || record->pid == record->parent.pid)
		return false;
	return perf->options->omits_children ||
	       (record->time < perf->announced_at &&
		g_hash_table_contains(perf->announced, GUINT_TO_POINTER(record->pid)));
}

static void count_sampled_cycles(struct perf_source *perf, const struct opd_record *record)
{
	if (record->type == OPD_SAMPLE && record->event < perf->options->events->len &&
	    perf->tallies[record->event].speeds)
		opd_speeds_count_sample(perf->tallies[record->event].speeds, record->cpu,
					record->sample.period,
					!record->pid && perf->knows_idle_task);
}

/* Takes over @records. */
static void emit_records(struct perf_source *perf, GPtrArray *records)
{
	OP_EACH(struct opd_record, record, records) {
		opd_elapsed_observe(&perf->elapsed, record);
		if (is_unwanted_birth(perf, record) || is_duplicate(perf, record)) {
			g_free(record);
			continue;
		}
		if (perf->rings->family && record->type == OPD_EXIT && record->tid == record->pid)
			opd_family_check_exit(perf->rings->family, record->pid);
		if (perf->processes)
			opd_usage_observe(perf->processes, record);
		count_sampled_cycles(perf, record);
		opd_source_emit(&perf->source, record);
	}
	g_ptr_array_unref(records);
}

static int get_fd(const struct opd_source *source)
{
	const struct perf_source *perf = perf_source_of(source);

	return perf->either >= 0 ? perf->either : opd_drain_fd(perf->drain);
}

static bool feed(struct opd_source *source)
{
	struct perf_source *perf = perf_source_of(source);
	struct opd_batch batch;

	if (!opd_drain_take(perf->drain, &batch))
		return false;
	emit_records(perf, batch.records);
	source->horizon = batch.horizon;
	return true;
}

static void catch_up(struct opd_source *source)
{
	opd_drain_now(perf_source_of(source)->drain);
}

static void add_reading(struct opd_reading *total, struct opd_reading part)
{
	total->value += part.value;
	total->enabled_ns += part.enabled_ns;
	total->running_ns += part.running_ns;
}

/* The target has used @ns on @cpu, which may lack some of the hardware events. */
static void add_cpu_time(struct perf_source *perf, uint32_t cpu, uint64_t ns)
{
	for (uint32_t i = 0; ns && i < perf->options->events->len; i++) {
		const struct op_event_spec *spec = perf->options->events->pdata[i];

		if (spec->bindings.count && !opd_rings_cover(perf->rings, i, cpu))
			perf->tallies[i].other_cores_ns += ns;
		if (perf->tallies[i].speeds)
			opd_speeds_count_time(perf->tallies[i].speeds, cpu, ns);
	}
}

static bool needs_cpu_times(const struct perf_source *perf)
{
	bool is_system = perf->options->target == OP_TARGET_SYSTEM;

	for (guint i = 0; i < perf->options->events->len; i++) {
		const struct op_event_spec *spec = perf->options->events->pdata[i];

		if (perf->tallies[i].speeds || (is_system && spec->bindings.missed))
			return true;
	}
	return false;
}

static void read_cpu_times(struct perf_source *perf)
{
	if (!needs_cpu_times(perf))
		return;

	g_autoptr(GArray) before = g_steal_pointer(&perf->cpu_times);

	perf->cpu_times = op_read_cpu_times();
	/* For the whole system, the tracking event counts idle time too, so this takes its place.
	 */
	if (!before || perf->options->target != OP_TARGET_SYSTEM)
		return;
	for (guint cpu = 0; cpu < MIN(before->len, perf->cpu_times->len); cpu++) {
		uint64_t last = g_array_index(before, struct op_machine_time, cpu).busy_ns;
		uint64_t now = g_array_index(perf->cpu_times, struct op_machine_time, cpu).busy_ns;

		if (last)
			add_cpu_time(perf, cpu, op_sub_saturating(now, last));
	}
}

/* Passes on what @ring has counted on its CPU between its last reading and @reading. */
static void take_growth(struct perf_source *perf, struct opd_ring *ring, struct opd_reading reading)
{
	struct opd_speeds *speeds = tally_of(perf, ring)->speeds;
	uint64_t ns = op_sub_saturating(reading.running_ns, ring->last.running_ns);

	if (ring->event == OPD_TASK_RECORDS && perf->options->target != OP_TARGET_SYSTEM)
		add_cpu_time(perf, ring->cpu, ns);
	if (speeds) {
		const struct op_event_spec *spec = perf->options->events->pdata[ring->event];

		opd_speeds_count(speeds, ring->cpu, op_kind_of_core(&spec->bindings, ring->cpu),
				 op_sub_saturating(reading.value, ring->last.value), ns);
	}
	ring->last = reading;
}

/* Sets the total of each tally, adds losses to @records, and replaces the rings of dead CPUs. */
static void read_rings(struct perf_source *perf, GPtrArray *records)
{
	GPtrArray *list = perf->rings->list;

	for (uint32_t i = 0; i < perf->rings->attr_count; i++) {
		struct tally *tally = &perf->tallies[i];

		tally->total = tally->retired;
		tally->total.value -= tally->first.value;
		tally->total.enabled_ns -= tally->first.enabled_ns;
		tally->total.running_ns -= tally->first.running_ns;
	}
	for (guint i = list->len; i--;) {
		struct opd_ring *ring = list->pdata[i];
		struct tally *tally = tally_of(perf, ring);
		uint64_t lost;
		/* This asks other CPUs, once for each thread, so the drain thread must not wait. */
		struct opd_reading reading = opd_ring_read(ring, &lost);
		bool is_dead = !perf->stopped && opd_rings_on_whole_cpu(perf->rings, ring->event) &&
			       opd_ring_has_lost_cpu(ring, reading);

		take_growth(perf, ring, reading);
		opd_drain_lock(perf->drain);
		if (perf->stopped)
			opd_ring_drain_last(ring, records);
		tally->skipped += opd_ring_account_for(ring, lost, records);
		add_reading(&tally->total, reading);
		if (is_dead) {
			opd_ring_drain(ring, records);
			add_reading(&tally->retired, reading);
			g_ptr_array_remove_index(list, i);
		}
		opd_drain_unlock(perf->drain);
	}
	if (!perf->stopped && opd_samples_whole_cpus(perf->options->target)) {
		opd_drain_lock(perf->drain);
		opd_rings_cover_new_cpus(perf->rings);
		opd_drain_unlock(perf->drain);
	}
}

static struct opd_reading tracking_total(const struct perf_source *perf)
{
	return perf->tallies[opd_rings_index(perf->rings, OPD_TASK_RECORDS)].total;
}

/* Returns the CPU time of the target since the start as /proc has it, or zeros for a cgroup. */
static struct opd_cpu_usage read_usage(struct perf_source *perf)
{
	/* An attached parent may wait for a child that is not recorded, and gain its whole time. */
	uint64_t most_ns = perf->rings->family ? tracking_total(perf).value : UINT64_MAX;

	if (perf->options->target != OP_TARGET_SYSTEM)
		return perf->processes ? opd_usage_read(perf->processes, most_ns)
				       : (struct opd_cpu_usage){ 0 };

	struct op_machine_time now = op_read_machine_time();

	return (struct opd_cpu_usage){
		.cpu_ns = op_sub_saturating(now.busy_ns, perf->first_machine_time.busy_ns),
		.system_ns = op_sub_saturating(now.system_ns, perf->first_machine_time.system_ns),
	};
}

static void raise_usage(struct perf_source *perf, uint64_t cpu_ns, uint64_t system_ns)
{
	perf->usage.cpu_ns = MAX(perf->usage.cpu_ns, cpu_ns);
	perf->usage.system_ns = MAX(perf->usage.system_ns, system_ns);
}

static void update_usage(struct perf_source *perf)
{
	struct opd_cpu_usage now = read_usage(perf);

	read_cpu_times(perf);
	raise_usage(perf, now.cpu_ns, now.system_ns);
}

static void read_counters(struct opd_source *source)
{
	struct perf_source *perf = perf_source_of(source);
	GPtrArray *records = g_ptr_array_new();

	read_rings(perf, records);
	if (!perf->stopped)
		opd_captures_review(perf->captures);
	opd_drain_lock(perf->drain);
	opd_captures_pair(perf->captures, records, 0);
	opd_drain_unlock(perf->drain);
	emit_records(perf, records);
	update_usage(perf);
}

/* A CPU gets work as soon as it is online, so its events cannot wait for the next flush. */
static uint64_t follow_hotplug(struct opd_source *source)
{
	struct perf_source *perf = perf_source_of(source);

	/* It takes two readings to see that the CPU's old events stand still. */
	if (perf->hotplug >= 0 && opd_hotplug_take(perf->hotplug)) {
		read_counters(source);
		read_counters(source);
	}
	return UINT64_MAX;
}

/* Gives the collector what @counter of @event has grown by, if it is now @total. */
static void report(struct perf_source *perf, size_t event, enum op_counter counter, uint64_t total)
{
	uint64_t *reported = &perf->tallies[event].reported[counter];

	opd_collector_count(perf->source.collector, event, counter,
			    op_sub_saturating(total, *reported));
	*reported = MAX(*reported, total);
}

/* The target has used @user_ns in user code, and the events could count for @tracked_ns. */
static void report_speeds(struct perf_source *perf, uint64_t tracked_ns, uint64_t user_ns)
{
	for (size_t i = 0; i < perf->options->events->len; i++) {
		struct opd_speeds *speeds = perf->tallies[i].speeds;

		if (!speeds)
			continue;
		opd_speeds_update(speeds, perf->cpu_times, op_sub_saturating(tracked_ns, user_ns));
		opd_collector_set_speeds(perf->source.collector, i, opd_speeds_cycle_ns(speeds));
	}
}

static void report_counters(struct opd_source *source)
{
	struct perf_source *perf = perf_source_of(source);
	enum op_target target = perf->options->target;
	size_t count = perf->options->events->len;
	struct opd_reading tracking = tracking_total(perf);
	uint64_t end = perf->stopped ? perf->stopped : source->horizon;
	uint64_t wall_ns = opd_elapsed_until(&perf->elapsed, end, perf->stopped != 0);
	/*
	 * The tracking event misses the end of an exit, and the usage misses children that were not
	 * waited for, so the larger is taken. For the whole system, the event counts idle time too.
	 */
	uint64_t cpu_ns = MAX(target == OP_TARGET_SYSTEM ? 0 : tracking.value, perf->usage.cpu_ns);

	report_speeds(perf, tracking.value, op_sub_saturating(cpu_ns, perf->usage.system_ns));
	/* A kind without events still has one series. */
	for (size_t i = 0; i < MAX(count, 1); i++) {
		report(perf, i, OP_COUNT_WALL_NS, wall_ns);
		report(perf, i, OP_COUNT_CPU_NS, cpu_ns);
		report(perf, i, OP_COUNT_SYSTEM_NS, perf->usage.system_ns);
		if (perf->rings->family)
			report(perf, i, OP_COUNT_DENIED_PROCESSES, perf->rings->family->denied);
	}
	for (size_t i = 0; i < count; i++) {
		const struct op_event_spec *spec = perf->options->events->pdata[i];
		struct opd_reading total = perf->tallies[i].total;
		uint64_t elsewhere = perf->tallies[i].other_cores_ns;

		report(perf, i, OP_COUNT_SKIPPED_SAMPLES, perf->tallies[i].skipped);
		/* With --per-cpu the counter includes other programs. */
		if (target != OP_TARGET_COMMAND_PER_CPU)
			report(perf, i, OP_COUNT_EVENTS, total.value);
		if (!op_event_needs_counter(spec->descr))
			continue;
		/*
		 * A thread's event for one CPU counts as enabled while the thread runs on another.
		 * The time that the tracking event ran on its CPUs is the time that it could have.
		 */
		report(perf, i, OP_COUNT_ENABLED_NS,
		       opd_samples_whole_cpus(target)
			       ? total.enabled_ns
			       : op_sub_saturating(tracking.running_ns, elsewhere));
		report(perf, i, OP_COUNT_OTHER_CORES_NS, elsewhere);
		report(perf, i, OP_COUNT_RUNNING_NS, total.running_ns);
	}
}

/* Returns the pids of the target that are running already, or NULL for a launched command. */
static GArray *list_running(const struct perf_source *perf)
{
	switch (perf->options->target) {
	case OP_TARGET_SYSTEM:
		return op_list_tasks(0);
	case OP_TARGET_CGROUP:
		return op_list_cgroup_processes(perf->rings->cgroup);
	case OP_TARGET_PROCESSES:
		return g_array_ref(perf->rings->family->pids);
	default:
		return NULL;
	}
}

static void announce_processes(struct perf_source *perf)
{
	const GArray *named = perf->options->pids;
	g_autoptr(GArray) running = list_running(perf);

	for (guint i = 0; named && i < named->len; i++)
		opd_collector_set_command(perf->source.collector,
					  g_array_index(named, uint32_t, i));
	for (guint i = 0; running && i < running->len; i++) {
		uint32_t pid = g_array_index(running, uint32_t, i);

		/* A child that has ended since the attach is known from its records alone. */
		if (perf->rings->family && !opd_is_alive(pid))
			continue;
		opd_collector_scan(perf->source.collector, pid);
		if (perf->rings->family)
			g_hash_table_add(perf->announced, GUINT_TO_POINTER(pid));
	}
	perf->announced_at = op_now();
}

/* The system time of children matters only if some event leaves out the kernel or user code. */
static void start_usage(struct perf_source *perf)
{
	const struct opd_source_options *options = perf->options;
	bool hides_code = false;

	OP_EACH(struct op_event_spec, spec, options->events)
		hides_code |= (spec->scope & OP_SCOPE_BOTH) != OP_SCOPE_BOTH;
	if (options->target == OP_TARGET_SYSTEM)
		perf->first_machine_time = op_read_machine_time();
	else if (options->target != OP_TARGET_CGROUP)
		perf->processes = opd_usage_new(perf->rings->family ? perf->rings->family->pids
								    : options->pids,
						hides_code && !options->omits_children);
}

static void start_speeds(struct perf_source *perf)
{
	enum op_target target = perf->options->target;
	bool is_cgroup = target == OP_TARGET_CGROUP;

	for (guint i = 0; i < perf->options->events->len; i++) {
		const struct op_event_spec *spec = perf->options->events->pdata[i];

		/* A cgroup has no separate system time. */
		if (op_event_spec_is_timed(spec) && !(is_cgroup && ~spec->scope & OP_SCOPE_BOTH))
			perf->tallies[i].speeds = opd_speeds_new(
				spec->scope, opd_samples_whole_cpus(target) && !is_cgroup);
	}
	perf->knows_idle_task = op_sees_all_processes();
	read_cpu_times(perf);
	report_speeds(perf, 0, 0);
}

/* Only the events of whole CPUs are enabled here. The others are on, or come on at the exec. */
static void start(struct opd_source *source)
{
	struct perf_source *perf = perf_source_of(source);

	if (op_target_is_launched(perf->options->target))
		perf->elapsed.command = g_array_index(perf->options->pids, uint32_t, 0);
	opd_languages_use_capturer(opd_collector_languages(source->collector),
				   opd_captures_capturer(perf->captures));
	/* The events of whole CPUs get their BPF program on demand, which is the collector's job.
	 */
	if (!opd_samples_whole_cpus(perf->options->target))
		opd_languages_look_ahead(opd_collector_languages(source->collector));
	opd_drain_use_languages(perf->drain, opd_collector_languages(source->collector));
	perf->elapsed.started = op_now();
	start_usage(perf);
	start_speeds(perf);
	OP_EACH(struct opd_ring, ring, perf->rings->list) {
		uint64_t lost;

		if (perf->options->target == OP_TARGET_PROCESSES) {
			struct opd_reading first = opd_ring_read(ring, &lost);

			add_reading(&tally_of(perf, ring)->first, first);
			ring->last = first;
		}
		if (opd_rings_on_whole_cpu(perf->rings, ring->event))
			opd_ring_control(ring, PERF_EVENT_IOC_ENABLE);
	}
	announce_processes(perf);
}

static void stop(struct opd_source *source, struct opd_cpu_usage usage)
{
	struct perf_source *perf = perf_source_of(source);

	OP_EACH(struct opd_ring, ring, perf->rings->list)
		opd_ring_control(ring, PERF_EVENT_IOC_DISABLE);
	perf->stopped = op_now();
	raise_usage(perf, usage.cpu_ns, usage.system_ns);
}

/* A thread's descriptor hangs up once the thread and all that inherited from it have ended. */
static bool all_targets_exited(struct opd_source *source)
{
	struct perf_source *perf = perf_source_of(source);
	bool have_exited = !opd_tracks_whole_cpus(perf->options->target);

	opd_drain_lock(perf->drain);
	OP_EACH(struct opd_ring, ring, perf->rings->list)
		have_exited &= ring->hung_up == ring->fds->len;
	opd_drain_unlock(perf->drain);
	return have_exited;
}

static void free_source(struct opd_source *source)
{
	struct perf_source *perf = perf_source_of(source);

	op_close(&perf->either);
	op_close(&perf->hotplug);
	opd_drain_free(perf->drain);
	if (source->collector)
		opd_languages_use_capturer(opd_collector_languages(source->collector), NULL);
	opd_rings_close(perf->rings);
	opd_captures_free(perf->captures);
	op_pairs_clear(&perf->writers);
	g_array_unref(perf->streams);
	g_clear_pointer(&perf->processes, opd_usage_free);
	g_clear_pointer(&perf->cpu_times, g_array_unref);
	for (size_t i = 0; i < G_N_ELEMENTS(perf->tallies); i++)
		g_clear_pointer(&perf->tallies[i].speeds, opd_speeds_free);
	g_hash_table_unref(perf->announced);
	g_free(perf);
}

static const struct opd_source_ops ops = {
	.free = free_source,
	.start = start,
	.stop = stop,
	.fd = get_fd,
	.feed = feed,
	.catch_up = catch_up,
	.poll = follow_hotplug,
	.read_counters = read_counters,
	.report_counters = report_counters,
	.all_targets_exited = all_targets_exited,
};

static void listen_for_hotplug(struct perf_source *perf)
{
	struct epoll_event readable = { .events = EPOLLIN };

	perf->hotplug = opd_samples_whole_cpus(perf->options->target) ? opd_hotplug_open() : -1;
	perf->either = perf->hotplug < 0 ? -1 : epoll_create1(EPOLL_CLOEXEC);
	if (perf->either >= 0 &&
	    (epoll_ctl(perf->either, EPOLL_CTL_ADD, perf->hotplug, &readable) ||
	     epoll_ctl(perf->either, EPOLL_CTL_ADD, opd_drain_fd(perf->drain), &readable)))
		op_close(&perf->either);
}

struct opd_source *opd_perf_source_open(const struct opd_source_options *options, GError **error)
{
	op_raise_file_limit();

	OP_AUTO(opd_captures) captures =
		opd_captures_new(options->unwind, opd_steady_rate(options));
	struct opd_rings *rings = opd_rings_open(
		options, options->expects_python ? opd_captures_load(captures) : -1, error);

	if (!rings)
		return NULL;

	struct perf_source *perf = g_new0(struct perf_source, 1);
	bool is_relaxed = opd_tracks_whole_cpus(options->target);

	perf->source.ops = &ops;
	perf->options = options;
	perf->rings = rings;
	perf->captures = g_steal_pointer(&captures);
	opd_captures_load_on_demand(perf->captures, rings);
	perf->streams = OP_SLOTS_NEW(uint64_t);
	perf->announced = g_hash_table_new(NULL, NULL);
	perf->drain = opd_drain_start(rings->list, perf->captures,
				      is_relaxed ? RELAXED_PASS_NS : PROMPT_PASS_NS,
				      is_relaxed ? SMALL_QUEUE_BYTES : LARGE_QUEUE_BYTES);
	listen_for_hotplug(perf);
	return &perf->source;
}
