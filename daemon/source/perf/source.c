/*
 * rings.c opens the events, and a thread of drain.c empties their rings into batches. This file
 * emits the batches, on the collector's thread.
 *
 * It also reads the rings' counters for totals.c, and replaces the rings of CPUs that come and go.
 */

#include "daemon/source/perf/source.h"

#include <sys/epoll.h>

#include "daemon/source/perf/drain.h"
#include "daemon/source/perf/elapsed.h"
#include "daemon/source/perf/hotplug.h"
#include "daemon/source/perf/rings.h"
#include "daemon/source/perf/totals.h"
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

struct perf_source {
	struct opd_source source;
	const struct opd_source_options *options;
	struct opd_rings *rings;
	struct opd_captures *captures;
	struct opd_drain *drain;
	int hotplug; /* -1 unless whole CPUs are sampled and the kernel tells of new ones. */
	int either;  /* It is readable when @hotplug or the drain is. -1 without @hotplug. */

	struct opd_totals *totals; /* NULL until the start. */
	struct opd_elapsed elapsed;
	uint64_t stopped; /* When the events were disabled, or 0. */

	GHashTable *announced; /* The attached pids that were read from /proc at the start. */
	uint64_t announced_at;

	/* For a thread that is watched twice, only the stream of its first record is used. */
	struct op_pairs writers; /* (tid, the ring's event and CPU) */
	GArray *streams;	 /* The stream of each writer, or 0 before its first record. */
};

static struct perf_source *perf_source_of(const struct opd_source *source)
{
	return (struct perf_source *)source;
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
		opd_totals_observe(perf->totals, record);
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

/* Adds to the totals, adds losses to @records, and replaces the rings of dead CPUs. */
static void read_rings(struct perf_source *perf, GPtrArray *records)
{
	GPtrArray *list = perf->rings->list;

	for (guint i = list->len; i--;) {
		struct opd_ring *ring = list->pdata[i];
		uint64_t lost;
		/* This asks other CPUs, once for each thread, so the drain thread must not wait. */
		struct opd_reading reading = opd_ring_read(ring, &lost);
		bool is_dead = !perf->stopped && opd_rings_on_whole_cpu(perf->rings, ring->event) &&
			       opd_ring_has_lost_cpu(ring, reading);

		opd_drain_lock(perf->drain);
		if (perf->stopped)
			opd_ring_drain_last(ring, records);
		opd_totals_add_reading(perf->totals, ring, reading,
				       opd_ring_account_for(ring, lost, records));
		if (is_dead) {
			opd_ring_drain(ring, records);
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

static void read_counters(struct opd_source *source)
{
	struct perf_source *perf = perf_source_of(source);
	GPtrArray *records = g_ptr_array_new();

	read_rings(perf, records);
	if (!perf->stopped)
		opd_captures_review(perf->captures);
	opd_drain_pair(perf->drain, records);
	emit_records(perf, records);
	opd_totals_read_usage(perf->totals);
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

static void report_counters(struct opd_source *source)
{
	struct perf_source *perf = perf_source_of(source);
	uint64_t end = perf->stopped ? perf->stopped : source->horizon;

	opd_totals_report(perf->totals, opd_elapsed_until(&perf->elapsed, end, perf->stopped != 0));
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
	opd_drain_tell(perf->drain, source->peers);
	opd_drain_use_languages(perf->drain, opd_collector_languages(source->collector));
	perf->elapsed.started = op_now();
	perf->totals = opd_totals_start(perf->options, perf->rings, source->collector);
	OP_EACH(struct opd_ring, ring, perf->rings->list) {
		uint64_t lost;

		/* What attached events have counted before the start is left out. */
		if (perf->options->target == OP_TARGET_PROCESSES)
			ring->last = opd_ring_read(ring, &lost);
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
	opd_totals_raise_usage(perf->totals, usage);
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
	g_clear_pointer(&perf->totals, opd_totals_free);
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
	opd_drain_use_tap(perf->drain, options->tap);
	listen_for_hotplug(perf);
	return &perf->source;
}
