#include "libop/store/kinds/heap.h"

#include <inttypes.h>

#include "libop/text.h"

#define FEWEST_TELLING_ALLOCATIONS 100

static const struct op_measure measures[] = {
	{ .name = "alloc-bytes",
	  .unit = OP_UNIT_BYTES,
	  .title = "alloc bytes",
	  .columns = OP_COLUMN_BIT(OP_WEIGHT_COLUMN) },
	{ .name = "alloc-count",
	  .unit = OP_UNIT_COUNT,
	  .title = "allocations",
	  .columns = OP_COLUMN_BIT(OP_HEAP_COUNT) },
	{ .name = "live-bytes",
	  .unit = OP_UNIT_BYTES,
	  .title = "live bytes",
	  .columns = OP_COLUMN_BIT(OP_HEAP_LIVE_IN),
	  .falls = OP_COLUMN_BIT(OP_HEAP_LIVE_OUT) },
	{ .name = "peak-bytes",
	  .unit = OP_UNIT_BYTES,
	  .title = "peak bytes",
	  .columns = OP_COLUMN_BIT(OP_HEAP_PEAK_BYTES),
	  .awaits_exit = true,
	  .window_caveat = "has only the processes that reached their peak in this time" },
	{ .name = "leaked-bytes",
	  .unit = OP_UNIT_BYTES,
	  .title = "leaked bytes",
	  .columns = OP_COLUMN_BIT(OP_HEAP_LEAKED_BYTES),
	  .awaits_exit = true },
	{ .name = "leaked-count",
	  .unit = OP_UNIT_COUNT,
	  .title = "leaks",
	  .columns = OP_COLUMN_BIT(OP_HEAP_LEAKED_COUNT),
	  .awaits_exit = true },
	{ .name = "least-size",
	  .unit = OP_UNIT_BYTES,
	  .title = "least bytes",
	  .columns = OP_COLUMN_BIT(OP_HEAP_LEAST_SIZE),
	  .join = OP_JOIN_LEAST },
	{ .name = "mean-size",
	  .unit = OP_UNIT_BYTES,
	  .title = "mean bytes",
	  .columns = OP_COLUMN_BIT(OP_WEIGHT_COLUMN),
	  .join = OP_JOIN_MEAN,
	  .divisor = OP_HEAP_COUNT },
	{ .name = "greatest-size",
	  .unit = OP_UNIT_BYTES,
	  .title = "most bytes",
	  .columns = OP_COLUMN_BIT(OP_HEAP_GREATEST_SIZE),
	  .join = OP_JOIN_GREATEST },
	{ .name = "total-lifetime",
	  .unit = OP_UNIT_MICROSECONDS,
	  .title = "all lives ms",
	  .columns = OP_COLUMN_BIT(OP_HEAP_TOTAL_LIFETIME) },
	{ .name = "least-lifetime",
	  .unit = OP_UNIT_MICROSECONDS,
	  .title = "least life ms",
	  .columns = OP_COLUMN_BIT(OP_HEAP_LEAST_LIFETIME),
	  .join = OP_JOIN_LEAST },
	{ .name = "mean-lifetime",
	  .unit = OP_UNIT_MICROSECONDS,
	  .title = "mean life ms",
	  .columns = OP_COLUMN_BIT(OP_HEAP_TOTAL_LIFETIME),
	  .join = OP_JOIN_MEAN,
	  .divisor = OP_HEAP_LIFETIMES },
	{ .name = "greatest-lifetime",
	  .unit = OP_UNIT_MICROSECONDS,
	  .title = "most life ms",
	  .columns = OP_COLUMN_BIT(OP_HEAP_GREATEST_LIFETIME),
	  .join = OP_JOIN_GREATEST },
	{ .name = "mmap-bytes",
	  .unit = OP_UNIT_BYTES,
	  .title = "mmap bytes",
	  .columns = OP_COLUMN_BIT(OP_HEAP_MAPPED),
	  .is_exact = true },
	{ .name = "mapped-bytes",
	  .unit = OP_UNIT_BYTES,
	  .title = "mapped bytes",
	  .columns = OP_COLUMN_BIT(OP_HEAP_MAPPED),
	  .falls = OP_COLUMN_BIT(OP_HEAP_UNMAPPED),
	  .is_exact = true },
	{ 0 },
};

static char *summarize(const struct op_header *header, const uint64_t *counters)
{
	uint64_t samples = counters[OP_COUNT_SAMPLES];
	const char *plural = samples == 1 ? "" : "s";
	g_autofree char *wall = op_format_duration(counters[OP_COUNT_WALL_NS]),
			*bytes = g_format_size_full(counters[OP_COUNT_WEIGHT],
						    G_FORMAT_SIZE_IEC_UNITS);

	if (header->period == 1)
		return g_strdup_printf("%" PRIu64 " allocation%s of %s, in %s wall time", samples,
				       plural, bytes, wall);
	return g_strdup_printf("%" PRIu64 " sampled allocation%s for about %s, in %s wall time",
			       samples, plural, bytes, wall);
}

static char *describe_estimate(const struct op_header *header)
{
	if (header->period <= 1)
		return NULL;
	return g_strdup_printf("estimated from a sample each %" PRIu64 " bytes", header->period);
}

static void explain(const struct op_header *header, const uint64_t *counters,
		    struct op_notes *notes)
{
	double paused = op_percent(counters[OP_COUNT_PAUSED_NS], counters[OP_COUNT_WALL_NS]);

	if (counters[OP_COUNT_PAUSED_NS])
		op_note(notes, OP_NOTE_PAUSED,
			"the allocations of %.0f%% of the wall time are missing: recording was "
			"paused",
			MIN(paused, 100));
	if (header->period > 1 && counters[OP_COUNT_SAMPLES] < FEWEST_TELLING_ALLOCATIONS)
		op_note(notes, OP_NOTE_FEW_SAMPLES,
			"only %" PRIu64 " allocations were sampled, so the figures are rough; "
			"--heap=1 records all",
			counters[OP_COUNT_SAMPLES]);
}

const struct op_kind_ops op_heap_kind = {
	.option = "--heap",
	.event = "heap",
	.description = "allocations by malloc and new",
	.columns = {
		[OP_SAMPLES_COLUMN] = { OP_COLUMN_SAMPLES, OP_UNIT_COUNT },
		[OP_WEIGHT_COLUMN] = { OP_COLUMN_WEIGHT, OP_UNIT_BYTES },
		[OP_HEAP_COUNT] = { "count", OP_UNIT_COUNT },
		[OP_HEAP_PEAK_BYTES] = { "peak", OP_UNIT_BYTES },
		[OP_HEAP_LEAKED_BYTES] = { "leaked", OP_UNIT_BYTES },
		[OP_HEAP_LEAKED_COUNT] = { "leaks", OP_UNIT_COUNT },
		[OP_HEAP_LEAST_SIZE] = { "least-size", OP_UNIT_BYTES, OP_AGGREGATE_LEAST },
		[OP_HEAP_GREATEST_SIZE] = { "greatest-size", OP_UNIT_BYTES, OP_AGGREGATE_GREATEST },
		[OP_HEAP_LIFETIMES] = { "lifetimes", OP_UNIT_COUNT },
		[OP_HEAP_TOTAL_LIFETIME] = { "lifetime", OP_UNIT_MICROSECONDS },
		[OP_HEAP_LEAST_LIFETIME] = { "least-lifetime", OP_UNIT_MICROSECONDS,
					     OP_AGGREGATE_LEAST },
		[OP_HEAP_GREATEST_LIFETIME] = { "greatest-lifetime", OP_UNIT_MICROSECONDS,
						OP_AGGREGATE_GREATEST },
		[OP_HEAP_LIVE_IN] = { "live-in", OP_UNIT_BYTES },
		[OP_HEAP_LIVE_OUT] = { "live-out", OP_UNIT_BYTES },
		[OP_HEAP_MAPPED] = { "mapped", OP_UNIT_BYTES },
		[OP_HEAP_UNMAPPED] = { "unmapped", OP_UNIT_BYTES },
	},
	.first_columns = OP_HEAP_LIVE_IN,
	.measures = measures,
	.weighs_allocations = true,
	.total_title = "Bytes allocated",
	.running_caveat = "peaks and leaks are counted when their process ends, and a lifetime when "
			  "its block is freed",
	.summarize = summarize,
	.describe_estimate = describe_estimate,
	.explain = explain,
};
