/*
 * A dump is little-endian and packed. Its header has six u64: the magic number, the version, the
 * size of the dump, and the offsets of three tables. Each table begins with a u64 count:
 *
 *     segments    start, end, base, the size of the build id, and 32 bytes for that
 *     sites       the id of a stack, 144 bytes of sums, and a histogram of accesses by offset
 *     stacks      its id, its depth, and that many addresses
 *
 * Versions 4 and 5 differ only in an entry of a histogram, which has 8 bytes and then 2.
 */

#include "daemon/import/memprof/raw.h"

#include <inttypes.h>

#include "libop/pairs.h"

#define MAGIC UINT64_C(0xff6d70726f667281)
#define HEADER_SIZE 48
#define SEGMENT_SIZE 64
#define SITE_SIZE 152
#define LEAST_STACK_SIZE 16
#define MOST_SEGMENTS 65536
#define MOST_STACKS (1 << 22)
#define DEEPEST_STACK 4096

/* Reads the count of a table of @name, whose entries have at least @size bytes. */
static bool take_count(struct op_cursor *table, const char *name, size_t size, size_t most,
		       uint64_t *count, GError **error)
{
	*count = op_take_u64(table);
	if (table->failed || *count > table->left / size)
		return op_fail(error, OP_ERROR_FORMAT, "its table of %s is damaged", name);
	return *count <= most ||
	       op_fail(error, OP_ERROR_FORMAT, "it has more than the limit of %zu %s", most, name);
}

static bool take_segments(struct op_cursor table, struct opd_memprof_dump *dump, GError **error)
{
	uint64_t count;

	if (!take_count(&table, "segments", SEGMENT_SIZE, MOST_SEGMENTS, &count, error))
		return false;
	for (uint64_t i = 0; i < count; i++) {
		struct opd_memprof_segment segment = { .start = op_take_u64(&table) };

		segment.end = op_take_u64(&table);
		segment.base = op_take_u64(&table);

		uint64_t size = op_take_u64(&table);
		const void *id = op_take(&table, OPD_MEMPROF_LONGEST_BUILD_ID);

		if (size > OPD_MEMPROF_LONGEST_BUILD_ID || segment.end < segment.start)
			return op_fail(error, OP_ERROR_FORMAT, "its table of segments is damaged");

		g_autofree char *digits = op_hex(id, size);

		g_strlcpy(segment.build_id, digits, sizeof(segment.build_id));
		g_array_append_val(dump->segments, segment);
	}
	if (!count)
		return op_fail(error, OP_ERROR_FORMAT, "it lists no program");
	dump->program = g_array_index(dump->segments, struct opd_memprof_segment, 0);
	g_array_sort(dump->segments, op_compare_keys);
	return true;
}

/* Gives each stack's id its index plus 1 in @ids. */
static bool take_stacks(struct op_cursor table, struct opd_memprof_dump *dump, struct op_pairs *ids,
			GError **error)
{
	uint64_t count;

	if (!take_count(&table, "stacks", LEAST_STACK_SIZE, MOST_STACKS, &count, error))
		return false;
	for (uint64_t i = 0; i < count; i++) {
		uint64_t id = op_take_u64(&table), depth = op_take_u64(&table);

		if (depth > DEEPEST_STACK)
			return op_fail(error, OP_ERROR_FORMAT,
				       "it has a stack of more than the limit of %d frames",
				       DEEPEST_STACK);

		struct op_cursor addresses = op_take_cursor(&table, depth * sizeof(uint64_t));

		if (table.failed || op_pairs_intern(ids, id, 0) != i + 1)
			return op_fail(error, OP_ERROR_FORMAT, "its table of stacks is damaged");
		g_array_append_val(dump->stacks, addresses);
	}
	return true;
}

/* Returns the number of entries in the site's histogram, which comes next. */
static uint64_t take_sums(struct op_cursor *in, struct opd_memprof_site *site)
{
	site->count = op_take_u32(in);
	site->accesses = op_take_u64(in);
	op_take(in, 16); /* the least and greatest accesses of one block */
	site->bytes = op_take_u64(in);
	site->least_size = op_take_u32(in);
	site->greatest_size = op_take_u32(in);
	op_take(in, 8); /* when the last block came and went */
	site->lifetime_ms = op_take_u64(in);
	site->least_lifetime_ms = op_take_u32(in);
	site->greatest_lifetime_ms = op_take_u32(in);
	op_take(in, 64); /* CPUs, a type, and sums of each block's rounded densities */

	uint64_t entries = op_take_u32(in);

	op_take(in, 8); /* where the histogram was in memory */
	return entries;
}

static bool take_sites(struct op_cursor table, uint64_t version, const struct op_pairs *ids,
		       struct opd_memprof_dump *dump, GError **error)
{
	uint64_t count;

	if (!take_count(&table, "allocation sites", SITE_SIZE, MOST_STACKS, &count, error))
		return false;
	for (uint64_t i = 0; i < count; i++) {
		uint32_t stack = op_pairs_find(ids, op_take_u64(&table), 0);
		struct opd_memprof_site site = { .stack = stack - 1 };
		uint64_t entries = take_sums(&table, &site);

		op_take(&table, entries * (version == 4 ? 8 : 2));
		if (table.failed || !stack || !site.count)
			return op_fail(error, OP_ERROR_FORMAT,
				       "its table of allocation sites is damaged");
		dump->has_histograms |= entries > 0;
		g_array_append_val(dump->sites, site);
	}
	return true;
}

static struct op_cursor take_table(struct op_cursor *header, struct op_cursor whole)
{
	op_take(&whole, op_take_u64(header));
	return whole;
}

bool opd_memprof_take_dump(struct op_cursor *in, struct opd_memprof_dump *dump, GError **error)
{
	struct op_cursor header = *in;
	uint64_t magic = op_take_u64(&header), version = op_take_u64(&header);

	*dump = (struct opd_memprof_dump){ .segments = OP_SLOTS_NEW(struct opd_memprof_segment),
					   .sites = OP_SLOTS_NEW(struct opd_memprof_site),
					   .stacks = OP_SLOTS_NEW(struct op_cursor) };
	if (magic != MAGIC)
		return op_fail(error, OP_ERROR_FORMAT,
			       "something else follows its profile, such as text that the program "
			       "wrote to the same file");
	if (!header.failed && version != 4 && version != 5)
		return op_fail(error, OP_ERROR_UNSUPPORTED,
			       "it is a MemProf profile of version %" PRIu64
			       ", and only versions 4 "
			       "and 5 can be read; clang 19 and clang 22 write those",
			       version);

	uint64_t size = op_take_u64(&header);

	if (in->left < HEADER_SIZE || size > in->left)
		return op_fail(
			error, OP_ERROR_FORMAT,
			"it is cut short; the program must exit normally to write all of it");
	if (size < HEADER_SIZE)
		return op_fail(error, OP_ERROR_FORMAT, "its header is damaged");

	struct op_cursor whole = op_take_cursor(in, size);
	struct op_cursor segments = take_table(&header, whole);
	struct op_cursor sites = take_table(&header, whole);
	struct op_cursor stacks = take_table(&header, whole);
	OP_SCOPED(op_pairs_clear) struct op_pairs ids = { 0 };

	return take_segments(segments, dump, error) && take_stacks(stacks, dump, &ids, error) &&
	       take_sites(sites, version, &ids, dump, error);
}

void opd_memprof_dump_clear(struct opd_memprof_dump *dump)
{
	g_clear_pointer(&dump->segments, g_array_unref);
	g_clear_pointer(&dump->sites, g_array_unref);
	g_clear_pointer(&dump->stacks, g_array_unref);
}

const struct opd_memprof_segment *opd_memprof_segment_at(const struct opd_memprof_dump *dump,
							 uint64_t address)
{
	size_t before = op_upper_bound(dump->segments->data, dump->segments->len,
				       sizeof(struct opd_memprof_segment), address);
	const struct opd_memprof_segment *segment =
		before ? &g_array_index(dump->segments, struct opd_memprof_segment, before - 1)
		       : NULL;

	return segment && address < segment->end ? segment : NULL;
}
