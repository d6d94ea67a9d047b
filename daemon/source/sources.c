/*
 * The collector moves in steps. In each step:
 *
 *   1. Every source that queues batches emits its oldest one, and the other sources observe those
 *      records. The channel learns in this way which threads have ended.
 *   2. The lowest of those sources' horizons becomes the horizon of the step.
 *   3. Every source that is read on demand emits what it has up to that horizon.
 *   4. The collector advances to the horizon.
 *
 * So no record is processed while any source still holds an earlier one. A program's mark, say, is
 * always applied before the kernel's samples that follow it.
 */

#include "daemon/source/sources.h"

#include <poll.h>

struct opd_sources {
	GPtrArray *all;
	GPtrArray *observers; /* Those that have observe(). */
	GPtrArray *foreseers; /* Those that have foresee(). It stays whole while @all is freed. */
	struct opd_collector *collector;
};

/* Calls @operation, with any further arguments, for each source that has it. */
#define CALL_EACH(sources, operation, ...)                                                         \
	OP_EACH(struct opd_source, each, (sources)->all) {                                         \
		if (each->ops->operation)                                                          \
			each->ops->operation(each, ##__VA_ARGS__);                                 \
	}

struct opd_sources *opd_sources_new(void)
{
	struct opd_sources *sources = g_new0(struct opd_sources, 1);

	sources->all = g_ptr_array_new_with_free_func((GDestroyNotify)opd_source_free);
	sources->observers = g_ptr_array_new();
	sources->foreseers = g_ptr_array_new();
	return sources;
}

void opd_sources_free(struct opd_sources *sources)
{
	g_ptr_array_unref(sources->observers);
	g_ptr_array_unref(sources->all);
	g_ptr_array_unref(sources->foreseers);
	g_free(sources);
}

void opd_sources_add(struct opd_sources *sources, struct opd_source *source)
{
	source->peers = sources;
	g_ptr_array_add(sources->all, source);
	if (source->ops->observe)
		g_ptr_array_add(sources->observers, source);
	if (source->ops->foresee)
		g_ptr_array_add(sources->foreseers, source);
}

void opd_sources_start(struct opd_sources *sources, struct opd_collector *collector)
{
	sources->collector = collector;
	OP_EACH(struct opd_source, source, sources->all)
		source->collector = collector;
	CALL_EACH(sources, start);
}

void opd_sources_foresee(struct opd_sources *sources, const struct opd_record *record)
{
	OP_EACH(struct opd_source, source, sources->foreseers)
		source->ops->foresee(source, record);
}

void opd_source_emit(struct opd_source *source, struct opd_record *record)
{
	OP_EACH(struct opd_source, observer, source->peers->observers) {
		if (observer != source)
			observer->ops->observe(observer, record);
	}
	opd_collector_add(source->collector, record);
}

/* Takes one batch from each source that is not past @limit. Returns false if none had any. */
static bool feed_each(struct opd_sources *sources, uint64_t limit)
{
	bool has_fed = false;

	OP_EACH(struct opd_source, source, sources->all) {
		if (source->ops->feed && source->horizon <= limit)
			has_fed |= source->ops->feed(source);
	}
	return has_fed;
}

static uint64_t lowest_horizon(const struct opd_sources *sources)
{
	uint64_t horizon = UINT64_MAX;

	OP_EACH(struct opd_source, source, sources->all) {
		if (source->ops->feed)
			horizon = MIN(horizon, source->horizon);
	}
	return horizon;
}

/* A busy system may never let a queue run dry, so this ends at the time of its call. */
static void advance(struct opd_sources *sources)
{
	uint64_t limit = op_now();

	while (feed_each(sources, limit)) {
		uint64_t horizon = lowest_horizon(sources);

		CALL_EACH(sources, before_advance, horizon);
		opd_collector_advance(sources->collector, horizon);
	}
}

bool opd_sources_run(struct opd_sources *sources, int fd, uint64_t deadline)
{
	g_autofree struct pollfd *polled = g_new(struct pollfd, 1 + sources->all->len);
	nfds_t count = 0;

	polled[count++] = (struct pollfd){ .fd = fd, .events = POLLIN };
	OP_EACH(struct opd_source, source, sources->all) {
		uint64_t due = source->ops->poll ? source->ops->poll(source) : UINT64_MAX;

		deadline = MIN(deadline, due);
		if (source->ops->fd)
			polled[count++] =
				(struct pollfd){ .fd = source->ops->fd(source), .events = POLLIN };
	}

	uint64_t wait = op_sub_saturating(deadline, op_now());
	struct timespec timeout = { .tv_sec = (time_t)(wait / OP_SECOND),
				    .tv_nsec = (long)(wait % OP_SECOND) };

	ppoll(polled, count, &timeout, NULL);
	advance(sources);
	return polled[0].revents;
}

void opd_sources_catch_up(struct opd_sources *sources)
{
	CALL_EACH(sources, catch_up);
	if (!sources->all->len)
		opd_collector_advance(sources->collector, op_now());
	advance(sources);
}

void opd_sources_sync(struct opd_sources *sources)
{
	CALL_EACH(sources, read_counters);
	opd_sources_catch_up(sources);
	CALL_EACH(sources, report_counters);
}

void opd_sources_finish(struct opd_sources *sources, struct opd_cpu_usage usage)
{
	CALL_EACH(sources, stop, usage);
	CALL_EACH(sources, read_counters);
	opd_sources_catch_up(sources);
	/* What that step read on demand has the time of the reading, which is past its horizon. */
	opd_sources_catch_up(sources);
	CALL_EACH(sources, report_counters);
}

bool opd_sources_all_targets_exited(const struct opd_sources *sources)
{
	OP_EACH(struct opd_source, source, sources->all) {
		if (source->ops->all_targets_exited && source->ops->all_targets_exited(source))
			return true;
	}
	return false;
}
