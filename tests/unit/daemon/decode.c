/* perf_event records, laid out as perf_event_open(2) describes them. */

#include "daemon/source/perf/decode.h"
#include "tests/unit/fixture.h"

#define HEADER(type, misc) ((uint64_t)(type) | (uint64_t)(misc) << 32)

TEST(sample_fields, "/decode/unused-sample-fields-are-skipped")
{
	struct perf_event_attr attr = {
		.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
			       PERF_SAMPLE_ADDR | PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD |
			       PERF_SAMPLE_READ | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_RAW |
			       PERF_SAMPLE_BRANCH_STACK | PERF_SAMPLE_REGS_USER |
			       PERF_SAMPLE_STACK_USER | PERF_SAMPLE_WEIGHT | PERF_SAMPLE_CGROUP,
		.read_format = PERF_FORMAT_GROUP | PERF_FORMAT_ID,
		.sample_regs_user = 0x5,
	};
	/* clang-format off */
	const uint64_t words[] = {
		HEADER(PERF_RECORD_SAMPLE, PERF_RECORD_MISC_KERNEL), 0x1234, 7 | UINT64_C(8) << 32,
		99, 0, 3, 1000,
		2, 0, 0, 0, 0,		/* two counters */
		2, 0xa, 0xb,		/* the chain */
		4,			/* raw data */
		1, 0, 0, 0,		/* a branch */
		2, 0xc, 0xd,		/* registers */
		16, 0xe, 0xf, 8,	/* a stack, half used */
		0, 42,
	};
	/* clang-format on */
	struct opd_record record;

	g_assert_true(opd_perf_decode(&attr, words, sizeof(words), &record));

	g_autofree struct opd_record *copy = opd_record_copy(&record);

	g_assert_true(copy->pid == 7 && copy->tid == 8 && copy->time == 99 && copy->cpu == 3);
	g_assert_true(copy->sample.mode == OPD_MODE_KERNEL && copy->sample.address == 0x1234);
	g_assert_true(copy->sample.period == 1000 && copy->sample.cgroup == 42);
	g_assert_true(copy->sample.chain_length == 2 && copy->sample.chain[1] == 0xb);
	g_assert_true(copy->sample.registers[1] == 0xd);
	g_assert_true(copy->sample.stack_size == 8 && copy->sample.stack[0] == 0xe);
	for (size_t size = 0; size < sizeof(words); size++)
		g_assert_false(opd_perf_decode(&attr, words, size, &record));
}

TEST(unaligned, "/decode/user-chain-without-registers-is-cut-at-any-alignment")
{
	struct perf_event_attr attr = { .sample_type =
						PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER };
	const uint64_t words[] = {
		HEADER(PERF_RECORD_SAMPLE, PERF_RECORD_MISC_KERNEL),
		3,
		0xa,
		PERF_CONTEXT_USER,
		0xb,
		0,
	};
	char bytes[sizeof(words) + sizeof(*words)];

	for (size_t shift = 0; shift < sizeof(*words); shift++) {
		struct opd_record record;

		memcpy(bytes + shift, words, sizeof(words));
		g_assert_true(opd_perf_decode(&attr, bytes + shift, sizeof(words), &record));
		g_assert_cmpuint(record.sample.chain_length, ==, 1);
	}
}

TEST(mapping_trailer, "/decode/mapping-with-build-id-and-trailer")
{
	struct perf_event_attr attr = { .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
					.sample_id_all = 1,
					.build_id = 1 };
	/* clang-format off */
	const uint64_t words[] = {
		HEADER(PERF_RECORD_MMAP2, PERF_RECORD_MISC_MMAP_BUILD_ID), 7 | UINT64_C(8) << 32,
		0x1000, 0x2000, 0x3000, 2 | UINT64_C(0xbeef) << 32, 0, 0, 0, '/' | 'a' << 8,
		7 | UINT64_C(8) << 32, 99,
	};
	/* clang-format on */
	struct opd_record record;

	g_assert_true(opd_perf_decode(&attr, words, sizeof(words), &record));
	g_assert_true(record.type == OPD_MAPPING && record.time == 99 &&
		      record.mapped.offset == 0x3000);
	g_assert_true(record.mapped.build_id_size == 2 &&
		      !memcmp(record.mapped.build_id, "\xef\xbe", 2));
	g_assert_cmpstr(record.text, ==, "/a");
}
