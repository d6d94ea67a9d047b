/* Perf maps and jitdump files, from their bytes to the report on the code that they name. */
#include <fcntl.h>
#include <unistd.h>

#include "daemon/tasks/jit/jit.h"
#include "libop/store/session.h"
#include "libop/store/writer.h"
#include "tests/fuzz/fuzz.h"

#define DUMP "jit-1.dump"
#define MAP "perf.map"

static void name_code(void *tables, struct opd_image *image, uint64_t from, uint64_t to,
		      const struct op_stored_code *code)
{
	uint32_t id = op_intern_image(tables, opd_image_describe(image));

	if (code)
		op_add_code(tables, id, code);
	op_add_alias(tables, id, from, to);
}

static void add_samples(struct op_writer *writer, struct opd_jit *jit, struct op_cursor samples)
{
	struct op_tables *tables = op_writer_tables(writer);
	uint32_t image = op_intern_image(tables, opd_image_describe(opd_jit_image(jit)));
	uint32_t context = op_intern_context(tables, &(struct op_context){ "/runtime" });

	while (samples.left) {
		uint64_t address = op_take_u64(&samples), time = op_take_u64(&samples);
		struct op_frame frame = {
			.image = image,
			.is_return = time & 1,
			.offset = opd_jit_offset(jit, address, time & 1, time),
		};
		uint32_t stack = op_intern_stack(tables, 0, op_intern_frame(tables, frame));

		op_writer_add_row(writer, &(struct op_row){ .time = EPOCH,
							    .context = context,
							    .stack = stack,
							    .values = (uint64_t[]){ 1 } });
		op_writer_count(writer, EPOCH, 1, OP_COUNT_SAMPLES, 1);
	}
}

/* A view, the addresses and times of samples, and the file, which is read half-written too. */
static void name_samples(struct op_cursor in, bool is_dump)
{
	OP_AUTO(op_store) store = empty_store(SESSIONS);
	struct op_header header = { .event = "cpu-clock",
				    .recording = "",
				    .bucket_ns = OP_BUCKET_NS,
				    .column_count = 1,
				    .columns = { { OP_COLUMN_SAMPLES, OP_UNIT_COUNT } } };
	OP_AUTO(op_writer) writer = op_writer_new(
		op_store_create_file(store, OP_CURRENT_SESSION, header.event, NULL), &header);
	g_autofree char *path = g_canonicalize_filename(is_dump ? DUMP : MAP, NULL);
	struct opd_jit *jit = opd_jit_new((uint32_t)getpid(), 0, is_dump, -1);
	unsigned view = op_take_u8(&in);
	struct op_cursor samples = take_piece(&in);

	write_file(path, op_cursor_over(in.at, in.left / 2));
	if (is_dump)
		opd_jit_announce_dump(
			jit, &(struct opd_record){ .tid = (uint32_t)getpid(), .text = path });
	else
		opd_jit_adopt_map(jit, open(path, O_RDONLY | O_CLOEXEC));
	add_samples(writer, jit, samples);
	opd_jit_resolve(jit, false, UINT64_MAX, name_code, op_writer_tables(writer));
	write_file(path, in);
	opd_jit_resolve(jit, true, UINT64_MAX, name_code, op_writer_tables(writer));
	opd_jit_free(jit);
	g_assert_true(op_writer_finish(writer, NULL));
	check_and_report(view);
}

FUZZ(jitdump)
{
	name_samples(in, true);
}

FUZZ(perf_map)
{
	name_samples(in, false);
}
