/*
 * MemProf keeps sums for each stack and no times, so it knows of no peaks, leaks or live bytes. The
 * measures that it shares with operf --heap have the same names and units.
 *
 * No density is stored. It is the accesses of any set of rows divided by their bytes, so a large
 * block weighs more in it than a small one.
 */

#include "libop/store/kinds/accesses.h"

#include <inttypes.h>

/* clang-format off */
#define MEASURE(name_, unit_, title_, column, ...) \
	{ .name = name_, .unit = OP_UNIT_##unit_, .title = title_, \
	  .columns = OP_COLUMN_BIT(column), __VA_ARGS__ }

static const struct op_measure measures[] = {
	MEASURE("alloc-bytes", BYTES, "alloc bytes", OP_WEIGHT_COLUMN),
	MEASURE("alloc-count", COUNT, "allocations", OP_SAMPLES_COLUMN),
	MEASURE("access-count", COUNT, "accesses", OP_ACCESSES_COUNT),
	MEASURE("access-density", MILLIONTHS, "accesses/byte", OP_ACCESSES_COUNT,
		.join = OP_JOIN_MEAN, .divisor = OP_WEIGHT_COLUMN),
	MEASURE("cold-bytes", BYTES, "cold bytes", OP_ACCESSES_COLD_BYTES),
	MEASURE("least-size", BYTES, "least bytes", OP_ACCESSES_LEAST_SIZE, .join = OP_JOIN_LEAST),
	MEASURE("mean-size", BYTES, "mean bytes", OP_WEIGHT_COLUMN,
		.join = OP_JOIN_MEAN, .divisor = OP_SAMPLES_COLUMN),
	MEASURE("greatest-size", BYTES, "most bytes", OP_ACCESSES_GREATEST_SIZE,
		.join = OP_JOIN_GREATEST),
	MEASURE("total-lifetime", MICROSECONDS, "all lives ms", OP_ACCESSES_TOTAL_LIFETIME),
	MEASURE("least-lifetime", MICROSECONDS, "least life ms", OP_ACCESSES_LEAST_LIFETIME,
		.join = OP_JOIN_LEAST),
	MEASURE("mean-lifetime", MICROSECONDS, "mean life ms", OP_ACCESSES_TOTAL_LIFETIME,
		.join = OP_JOIN_MEAN, .divisor = OP_SAMPLES_COLUMN),
	MEASURE("greatest-lifetime", MICROSECONDS, "most life ms", OP_ACCESSES_GREATEST_LIFETIME,
		.join = OP_JOIN_GREATEST, .counts_calls = true),
	{ 0 },
};
/* clang-format on */

static char *summarize(G_GNUC_UNUSED const struct op_header *header, const uint64_t *counters)
{
	uint64_t count = counters[OP_COUNT_SAMPLES];
	g_autofree char *bytes =
		g_format_size_full(counters[OP_COUNT_WEIGHT], G_FORMAT_SIZE_IEC_UNITS);

	return g_strdup_printf("%" PRIu64 " allocation%s of %s", count, count == 1 ? "" : "s",
			       bytes);
}

static void explain(G_GNUC_UNUSED const struct op_header *header,
		    G_GNUC_UNUSED const uint64_t *counters, struct op_notes *notes)
{
	op_note(notes, OP_NOTE_HOW_TO_READ,
		"MemProf leaves out blocks of 128 KiB or more that were never freed; operf --heap "
		"has them");
}

const struct op_kind_ops op_accesses_kind = {
	.event = "heap",
	.description = "allocations and their accesses, by MemProf",
	.columns = {
		[OP_SAMPLES_COLUMN] = { OP_COLUMN_SAMPLES, OP_UNIT_COUNT },
		[OP_WEIGHT_COLUMN] = { OP_COLUMN_WEIGHT, OP_UNIT_BYTES },
		[OP_ACCESSES_COUNT] = { "accesses", OP_UNIT_COUNT },
		[OP_ACCESSES_COLD_BYTES] = { "cold", OP_UNIT_BYTES },
		[OP_ACCESSES_LEAST_SIZE] = { "least-size", OP_UNIT_BYTES, OP_AGGREGATE_LEAST },
		[OP_ACCESSES_GREATEST_SIZE] = { "greatest-size", OP_UNIT_BYTES,
						OP_AGGREGATE_GREATEST },
		[OP_ACCESSES_TOTAL_LIFETIME] = { "lifetime", OP_UNIT_MICROSECONDS },
		[OP_ACCESSES_LEAST_LIFETIME] = { "least-lifetime", OP_UNIT_MICROSECONDS,
						 OP_AGGREGATE_LEAST },
		[OP_ACCESSES_GREATEST_LIFETIME] = { "greatest-lifetime", OP_UNIT_MICROSECONDS,
						    OP_AGGREGATE_GREATEST },
	},
	.measures = measures,
	.weighs_allocations = true,
	.offers_all_measures = true,
	.total_title = "Bytes allocated",
	.summarize = summarize,
	.explain = explain,
};
