/* Names of generated code, from made-up perf maps and jitdumps whose truth is known. */

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "daemon/tasks/jit/files.h"
#include "daemon/tasks/jit/jit.h"
#include "libop/store/tables.h"
#include "tests/unit/fixture.h"

#define CODE UINT64_C(0x7f0000000000)
#define SIZE UINT64_C(32)

/* A runtime's file, and what a session would have of its code. */
struct runtime {
	struct fixture *fixture;
	struct opd_jit *jit;
	FILE *file;
	struct op_tables *tables;
	uint32_t image;
	GHashTable *names; /* By the offset of their code. The first stays, as in a session. */
};

static guint hash_offset(const void *offset)
{
	return (guint)(GPOINTER_TO_SIZE(offset) +
		       (GPOINTER_TO_SIZE(offset) >> OP_JIT_ADDRESS_BITS));
}

static void take_name(void *data, struct opd_image *image, uint64_t from, uint64_t to,
		      const struct op_stored_code *code)
{
	struct runtime *runtime = data;

	g_assert_true(image == opd_jit_image(runtime->jit));
	op_add_alias(runtime->tables, runtime->image, from, to);
	if (code && !g_hash_table_contains(runtime->names, GSIZE_TO_POINTER(code->symbol.offset)))
		g_hash_table_insert(runtime->names, GSIZE_TO_POINTER(code->symbol.offset),
				    g_strdup(code->symbol.name));
}

static void start(struct runtime *runtime, bool is_dump)
{
	const uint32_t header[10] = { 0x4a695444, 1, sizeof(header) };

	*runtime = (struct runtime){
		.fixture = fixture_new(),
		.tables = op_tables_new(),
		.image = 1,
		.names = g_hash_table_new_full(hash_offset, NULL, NULL, g_free),
	};

	g_autofree char *path = g_build_filename(runtime->fixture->directory, "jit-1.dump", NULL);

	runtime->jit =
		opd_jit_new((uint32_t)getpid(), op_now(), true, runtime->fixture->store->images);
	runtime->file = fopen(path, "we");
	if (is_dump) {
		fwrite(header, sizeof(header), 1, runtime->file);
		opd_jit_announce_dump(runtime->jit, &(struct opd_record){ .tid = (uint32_t)getpid(),
									  .text = path });
	} else {
		opd_jit_adopt_map(runtime->jit, open(path, O_RDONLY | O_CLOEXEC));
	}
}

static void stop(struct runtime *runtime)
{
	fclose(runtime->file);
	opd_jit_free(runtime->jit);
	op_tables_free(runtime->tables);
	g_hash_table_unref(runtime->names);
	fixture_free(runtime->fixture);
}

/* Publishes code whose name is @number. */
static void load(struct runtime *runtime, bool is_dump, uint64_t address, uint64_t time,
		 unsigned number)
{
	struct {
		uint32_t type, size;
		uint64_t time, ids, address, start, code_size, index;
		char name_and_code[16 + SIZE];
	} record = { .size = sizeof(record), .time = time, .start = address, .code_size = SIZE };

	g_snprintf(record.name_and_code, 16, "%u", number);
	if (is_dump)
		fwrite(&record, sizeof(record), 1, runtime->file);
	else
		fprintf(runtime->file, "%" PRIx64 " %" PRIx64 " %u\n", address, SIZE, number);
}

static bool resolve(struct runtime *runtime, bool is_last, uint64_t deadline)
{
	fflush(runtime->file);
	return opd_jit_resolve(runtime->jit, is_last, deadline, take_name, runtime);
}

/* Returns the number that names the frame at @offset, or -1 if it has no name. */
static int64_t number_at(const struct runtime *runtime, uint64_t offset)
{
	uint64_t target = op_follow_alias(runtime->tables, runtime->image, offset);
	const char *name = g_hash_table_lookup(runtime->names, GSIZE_TO_POINTER(target & -SIZE));

	return name ? g_ascii_strtoll(name, NULL, 10) : -1;
}

/* One address is sampled in every epoch, and gets new code in every third. */
TEST(long_run, "/jit/names-stay-right-after-the-epochs-run-out")
{
	for (int is_dump = 0; is_dump < 2; is_dump++) {
		struct runtime runtime;
		uint64_t nowhere = 0;

		start(&runtime, is_dump);
		for (unsigned epoch = 0; epoch < OP_JIT_TAGS + 100; epoch++) {
			uint64_t time = op_now() + epoch * OP_SECOND;
			bool is_return = epoch % 2;

			if (epoch % 3 == 0)
				load(&runtime, is_dump, CODE, time, epoch / 3);

			uint64_t offset = opd_jit_offset(runtime.jit, CODE + 8, is_return, time);

			if (epoch > OP_JIT_TAGS)
				nowhere = opd_jit_offset(runtime.jit, CODE - 8, false, time);
			load(&runtime, is_dump, CODE + SIZE, time + 1, 0);
			g_assert_true(resolve(&runtime, false, UINT64_MAX));
			g_assert_cmpint(number_at(&runtime, offset - is_return), ==, epoch / 3);
		}
		g_assert_true(resolve(&runtime, true, UINT64_MAX));
		g_assert_cmphex(op_follow_alias(runtime.tables, runtime.image, nowhere), ==,
				OP_JIT_UNNAMED | (CODE - 8));
		stop(&runtime);
	}
}

TEST(generations, "/jit/bodies-of-code-never-share-an-offset")
{
	struct runtime runtime;
	g_autoptr(GArray) offsets = OP_SLOTS_NEW(uint64_t);

	start(&runtime, true);
	for (unsigned i = 0; i < OP_JIT_TAGS + 10; i++) {
		load(&runtime, true, CODE, (i + 1) * OP_SECOND, i);
		OP_SLOT(offsets, uint64_t, i) =
			opd_jit_offset(runtime.jit, CODE, false, (i + 1) * OP_SECOND + 1);
	}
	g_assert_true(resolve(&runtime, true, UINT64_MAX));
	for (unsigned i = 0; i < offsets->len; i++)
		g_assert_cmpint(number_at(&runtime, g_array_index(offsets, uint64_t, i)), ==,
				i < OP_JIT_TAGS ? (int64_t)i : -1);
	stop(&runtime);
}

TEST(passes, "/jit/a-large-file-is-read-in-many-short-passes")
{
	const unsigned count = 50000, step = 97;

	for (int is_dump = 0; is_dump < 2; is_dump++) {
		struct runtime runtime;
		g_autoptr(GArray) offsets = OP_SLOTS_NEW(uint64_t);
		unsigned passes = 1;

		start(&runtime, is_dump);
		for (unsigned i = 0; i < count; i++) {
			uint64_t address = CODE + (uint64_t)i * 7919 % count * SIZE;

			load(&runtime, is_dump, address, i + 1, i);
			if (i % step == 0)
				OP_SLOT(offsets, uint64_t, i / step) =
					opd_jit_offset(runtime.jit, address + 1, false, i + 1);
		}
		/* The runtime ends while the first look is open. */
		while (!resolve(&runtime, passes > 2, op_now() + OP_MILLISECOND / 10))
			passes++;
		g_assert_cmpuint(passes, >, 10);
		for (unsigned i = 0; i < offsets->len; i++)
			g_assert_cmpint(number_at(&runtime, g_array_index(offsets, uint64_t, i)),
					==, (int64_t)i * step);
		stop(&runtime);
	}
}

TEST(late_map, "/jit/frames-that-wait-for-one-look-share-an-offset")
{
	struct runtime runtime;

	start(&runtime, false);

	uint64_t offset = opd_jit_offset(runtime.jit, CODE, false, 1);

	for (unsigned second = 1; second < 5; second++) {
		resolve(&runtime, false, UINT64_MAX);
		g_assert_cmphex(opd_jit_offset(runtime.jit, CODE, false, second * OP_SECOND), ==,
				offset);
	}
	load(&runtime, false, CODE, 0, 7);
	resolve(&runtime, false, UINT64_MAX);
	g_assert_cmpint(number_at(&runtime, offset), ==, 7);
	g_assert_cmphex(opd_jit_offset(runtime.jit, CODE, false, 5 * OP_SECOND), !=, offset);
	stop(&runtime);
}

TEST(line_ends, "/jit/lines-of-a-map-end-in-any-way")
{
	struct runtime runtime;
	uint64_t offsets[4];

	start(&runtime, false);
	fputs("\xef\xbb\xbf"
	      "1000 20 0\r1020 20 1\r\n1040 20 2\n1060 20 3",
	      runtime.file);
	for (unsigned i = 0; i < G_N_ELEMENTS(offsets); i++)
		offsets[i] = opd_jit_offset(runtime.jit, 0x1000 + i * SIZE, false, 1);
	resolve(&runtime, true, UINT64_MAX);
	for (unsigned i = 0; i < G_N_ELEMENTS(offsets); i++)
		g_assert_cmpint(number_at(&runtime, offsets[i]), ==, i);
	stop(&runtime);
}

/* Adds to @out the records of code with @size bytes and two lines, of which the last is "same". */
static void put_code_with_lines(GByteArray *out, uint64_t size, uint64_t first, uint64_t second)
{
	const uint64_t lines[] = { 2 | (16 + 16 + 32 + sizeof("/a.c") + sizeof("\xff")) << 32, 1,
				   CODE, 2 };
	const uint64_t load[] = { (16 + 40 + sizeof("f") + size) << 32, 1, 0, CODE, CODE, size, 0 };

	g_byte_array_append(out, (const uint8_t *)lines, sizeof(lines));
	op_put_fixed(out, CODE + first, 8);
	op_put_fixed(out, 1, 8);
	op_put_string(out, "/a.c");
	op_put_fixed(out, CODE + second, 8);
	op_put_fixed(out, 2, 8);
	op_put_string(out, "\xff");
	g_byte_array_append(out, (const uint8_t *)load, sizeof(load));
	op_put_string(out, "f");
	for (uint64_t i = 0; i < size; i++)
		op_put_fixed(out, 0, 1);
}

static void describe_lines(void *text, const struct opd_jit_entry *entry)
{
	g_string_truncate(text, 0);
	for (size_t i = 0; i < entry->line_count; i++)
		g_string_append_printf(text, "%s%s@%" PRIx64, i ? " " : "", entry->lines[i].file,
				       entry->lines[i].offset);
}

TEST(line_bias, "/jit/the-bias-of-lines-is-learnt-from-the-records")
{
	static const struct {
		struct {
			uint64_t size, first, second;
		} codes[2];
		const char *last_lines;
	} dumps[] = {
		{ { { 0x200, 0x40, 0x90 } }, "/a.c@0 /a.c@50" },
		{ { { 0x200, 0x48, 0x90 } }, "/a.c@48 /a.c@90" },
		{ { { 0x60, 0x48, 0x90 } }, "/a.c@8 /a.c@50" },
		{ { { 0x60, 0x40, 0x90 }, { 0x200, 0x48, 0x90 } }, "/a.c@8 /a.c@50" },
		{ { { 0x60, 0x04, 0x20 }, { 0x200, 0x40, 0x90 } }, "/a.c@40 /a.c@90" },
	};
	const uint32_t header[10] = { 0x4a695444, 1, sizeof(header) };

	for (size_t i = 0; i < G_N_ELEMENTS(dumps); i++) {
		g_autoptr(GByteArray) file = g_byte_array_new();
		g_autoptr(GString) text = g_string_new(NULL);
		struct opd_jitdump dump = { 0 };

		g_byte_array_append(file, (const uint8_t *)header, sizeof(header));
		for (size_t j = 0; j < 2 && dumps[i].codes[j].size; j++)
			put_code_with_lines(file, dumps[i].codes[j].size, dumps[i].codes[j].first,
					    dumps[i].codes[j].second);
		opd_parse_jitdump(&dump, op_cursor_over(file->data, file->len), describe_lines,
				  text);
		g_assert_cmpstr(text->str, ==, dumps[i].last_lines);
		opd_jitdump_clear(&dump);
	}
}

/* Bodies of all sizes cover one another, and the map is far larger than what stays in memory. */
TEST(overlaps, "/jit/the-last-line-of-a-map-that-covers-an-address-names-it")
{
	enum {
		CELLS = 1 << 15,
		LINES = 400,
		FRAMES = 200
	};
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	g_autofree int64_t *numbers = g_new0(int64_t, CELLS);
	g_autofree uint64_t *starts = g_new0(uint64_t, CELLS);
	struct runtime runtime;

	start(&runtime, false);
	for (int64_t number = 1; number < 20 * (int64_t)LINES;) {
		uint64_t cells[FRAMES], offsets[FRAMES];

		for (int line = 0; line < LINES; line++, number++) {
			uint64_t first = g_rand_int(random) % CELLS;
			uint64_t count = 1 + g_rand_int(random) % (line % 150 ? 8 : CELLS / 3);

			count = MIN(count, CELLS - first);
			fprintf(runtime.file, "%" PRIx64 " %" PRIx64 " %" PRId64 "\n",
				CODE + first * SIZE, count * SIZE, number);
			for (uint64_t cell = first; cell < first + count; cell++) {
				numbers[cell] = number;
				starts[cell] = first;
			}
		}
		for (int i = 0; i < FRAMES; i++) {
			cells[i] = g_rand_int(random) % CELLS;
			offsets[i] = opd_jit_offset(runtime.jit, CODE + cells[i] * SIZE, false, 1);
		}
		g_assert_true(resolve(&runtime, true, UINT64_MAX));
		for (int i = 0; i < FRAMES; i++) {
			uint64_t cell = cells[i],
				 target = op_follow_alias(runtime.tables, 1, offsets[i]);
			const char *name = g_hash_table_lookup(
				runtime.names,
				GSIZE_TO_POINTER(target - (cell - starts[cell]) * SIZE));

			g_assert_cmpint(name ? g_ascii_strtoll(name, NULL, 10) : 0, ==,
					numbers[cell]);
		}
	}
	stop(&runtime);
}
