/* CPython's line tables, debug offsets and cache. The tables and their lines are from co_lines().
 */

#include "daemon/language/cpython/codes.h"
#include "daemon/language/cpython/lines.h"
#include "tests/unit/fixture.h"

#define VERSION_3_13 0x030d01f0

struct place {
	uint32_t offset, line;
};

static void check_lines(unsigned minor, const char *table, size_t size, const struct place *places,
			size_t count)
{
	for (size_t i = 0; i + 1 < count; i++) {
		for (uint32_t offset = places[i].offset; offset < places[i + 1].offset; offset += 2)
			g_assert_cmpuint(
				opd_cpython_line(minor, op_cursor_over(table, size), 1, offset), ==,
				places[i].line);
	}
	g_assert_cmpuint(
		opd_cpython_line(minor, op_cursor_over(table, size), 1, places[count - 1].offset),
		==, 0);
}

TEST(lines_of_3_10, "/cpython/lines-of-3.10")
{
	static const char table[] =
		"\x08\x01\x04\x01\x02\x01\x06\xff\x00\x7f\x00\x7f\x02\x30\x04\x01\x10\x02";
	static const struct place places[] = {
		{ 0, 2 },    { 8, 3 },	  { 12, 4 },   { 14, 3 },
		{ 20, 305 }, { 22, 306 }, { 26, 308 }, { 42, 0 },
	};

	check_lines(10, table, sizeof(table) - 1, places, G_N_ELEMENTS(places));
}

TEST(lines_of_3_13, "/cpython/lines-of-3.13")
{
	static const char table[] =
		"\x80\x00\xdb\x0d\x0e\x88\x01\xdc\x0c\x0d\x88\x61\xd8\x0e\x0f\xf3"
		"\x03\x01\x0d\x11\x8a\x01\xf1\x03\x00\x0e\x0f\xf0\x5e\x09\x03\x05"
		"\x0c\xd8\x0f\x10\xe4\x08\x09\x8d\x03\xf8\x8c\x01\x8d\x03\xfa";
	static const struct place places[] = {
		{ 0, 1 },  { 2, 2 },	{ 12, 3 },   { 24, 4 },	  { 26, 3 },
		{ 40, 2 }, { 44, 305 }, { 46, 306 }, { 48, 308 }, { 100, 0 },
	};

	check_lines(13, table, sizeof(table) - 1, places, G_N_ELEMENTS(places));
}

static bool is_known(uint32_t version, const uint64_t *words, size_t size)
{
	struct opd_cpython_layout layout;

	return opd_cpython_find_layout(version, op_cursor_over(words, size), &layout);
}

TEST(own_offsets, "/cpython/own-offsets")
{
	uint64_t words[OPD_CPYTHON_DEBUG_OFFSETS_BYTES / 8] = { 0, VERSION_3_13 };
	struct opd_cpython_layout layout;

	g_assert_false(is_known(VERSION_3_13, words, sizeof(words)));
	memcpy(words, &(char[]){ "xdebugpy" }, sizeof(*words));
	/* After the cookie, the version, the flag for free threading, a size and one other offset.
	 */
	words[5] = 1234;
	g_assert_true(opd_cpython_find_layout(VERSION_3_13, op_cursor_over(words, sizeof(words)),
					      &layout));
	g_assert_cmpuint(layout.at.runtime_interpreters, ==, 1234);
	g_assert_false(is_known(VERSION_3_13, words, 64));
	g_assert_false(is_known(VERSION_3_13 + 0x100, words, sizeof(words)));
	words[5] = UINT32_MAX;
	g_assert_false(is_known(VERSION_3_13, words, sizeof(words)));
}

TEST(unknown_versions, "/cpython/unknown-versions")
{
	g_assert_true(is_known(0x030c00c1, NULL, 0));
	g_assert_false(is_known(0x030c00b4, NULL, 0));
	g_assert_false(is_known(0x030900f0, NULL, 0));
	g_assert_false(is_known(0x040c00f0, NULL, 0));
}

#define SPAN 0x20000
#define CODE 0x1000
#define TEXT 0x2000
#define LINES 0x3000
#define LINE_TABLE_BYTES 0x10000
#define CODE_TYPE 8

/* The memory repeats, so one code object has any number of addresses. */
static size_t fetch_repeating(void *data, uint64_t address, void *buffer, size_t size)
{
	size = MIN(size, SPAN - address % SPAN);
	memcpy(buffer, (char *)data + address % SPAN, size);
	return size;
}

static uint64_t *make_code(const struct opd_cpython_layout *layout)
{
	const struct opd_cpython_offsets *at = &layout->at;
	uint64_t *words = g_malloc0(SPAN);

	words[(CODE + at->object_type) / 8] = CODE_TYPE;
	words[(CODE + at->code_name) / 8] = words[(CODE + at->code_file) / 8] = TEXT;
	words[(CODE + at->code_lines) / 8] = LINES;
	words[(TEXT + at->str_state) / 8] =
		1U << layout->str_kind_bit | 1U << layout->str_compact_bit;
	words[(LINES + at->object_size) / 8] = LINE_TABLE_BYTES;
	return words;
}

/* Returns how many of the first @count copies of the code are known, or can be read. */
static size_t get_codes(struct opd_cpython_codes *codes, struct opd_remote *memory, uint32_t stamp,
			size_t count)
{
	size_t found = 0;

	for (size_t i = 0; i < count; i++)
		found += opd_cpython_codes_get(codes, memory, CODE + i * SPAN, stamp, 0) != NULL;
	return found;
}

TEST(one_budget, "/cpython/processes-share-one-budget")
{
	struct opd_cpython_layout layout;
	struct opd_cpython_codes *codes[40];
	uint32_t stamp = opd_cpython_stamp(TEXT, TEXT, LINES, 0);
	size_t kept = 0;

	g_assert_true(opd_cpython_find_layout(0x030b00f0, op_cursor_over(NULL, 0), &layout));

	g_autofree uint64_t *words = make_code(&layout);
	struct opd_remote live = { .fetch = fetch_repeating, .data = words }, gone = { 0 };

	for (size_t i = 0; i < G_N_ELEMENTS(codes); i++) {
		size_t count = i ? 16 : 1;

		codes[i] = opd_cpython_codes_new(&layout, CODE_TYPE, OPD_CPYTHON_CODE_BYTES);
		opd_remote_renew(&live);
		g_assert_cmpuint(get_codes(codes[i], &live, stamp, count), ==, count);
	}
	for (size_t i = 0; i < G_N_ELEMENTS(codes); i++) {
		opd_cpython_codes_trim(codes[i], false);
		kept += get_codes(codes[i], &gone, stamp, 16) * LINE_TABLE_BYTES;
	}
	g_assert_cmpuint(kept, <=, OPD_CPYTHON_CODE_BYTES);
	g_assert_cmpuint(kept, >, OPD_CPYTHON_CODE_BYTES / 2);
	/* A process within its share keeps its code until it is idle. */
	g_assert_cmpuint(get_codes(codes[0], &gone, stamp, 1), ==, 1);
	opd_cpython_codes_trim(codes[0], true);
	g_assert_cmpuint(get_codes(codes[0], &gone, stamp, 1), ==, 0);
	for (size_t i = 0; i < G_N_ELEMENTS(codes); i++)
		opd_cpython_codes_free(codes[i]);
}
