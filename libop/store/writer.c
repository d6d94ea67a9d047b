/*
 * Between flushes, the writer sums rows and counters in hash tables, so a stack that is sampled a
 * hundred times in a bucket is one row. A flush appends the definitions that are new, then the
 * rows, marks and counters, and forgets the sums. Definitions stay in memory for the life of the
 * file, and each is written once, before anything that refers to it. Rows are sorted and stored
 * column by column, mostly as differences, which compresses well.
 *
 * A flush encodes its blocks first, and then writes them all. If that fails, the file is cut back
 * to its former size, and the blocks are kept for the next try. So the file holds whole flushes,
 * unless the process dies during one.
 *
 * A recorder must be able to say what it lost when the disk is full. Its writer therefore keeps
 * disk space allocated past the end of the file, and a flush fails sooner than use that up. Only
 * the definitions of such a flush are kept for the next try, so that its rows can be counted as
 * lost.
 */

#include "libop/store/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/resource.h>

#include "libop/files.h"
#include "libop/store/block.h"
#include "libop/store/definitions.h"
#include "libop/store/fields.h"
#include "libop/store/stretch.h"

/* Room for some hundred blocks of counters, and the part of it that is for the last one. */
#define RESERVED_BYTES (32U << 10)
#define LAST_COUNTERS_BYTES 1024U
#define BYTES_AN_ENTRY 32
#define BYTES_A_NAME 224

struct op_writer {
	int fd;
	struct op_header header;
	struct op_tables *tables;
	struct op_definitions *definitions;

	struct op_pairs rows;	  /* (bucket, context << 32 | stack). Both ids have 32 bits. */
	GArray *values;		  /* The columns of each row, by its id. */
	struct op_pairs counters; /* (bucket, run * OP_COUNTERS + counter) */
	GArray *amounts;	  /* The sum of each counter, by its id. */
	uint64_t first_bucket, last_bucket;
	GByteArray *mark_blocks; /* The whole blocks of marks and stretches since the last flush. */
	GByteArray *marks;	 /* The payload of the next block of marks. */
	/* The last mark in that payload. The next is stored relative to it. */
	struct op_mark last_mark;
	GByteArray *stretches; /* The payload of the next block of stretches. */
	uint64_t last_stretch; /* As op_put_stretch() takes it. */

	GByteArray *processes; /* The payload of the next block of processes. */

	GByteArray *payload; /* The block that is being built. */
	GByteArray *encoded; /* The blocks that are not yet in the file. */
	uint64_t size;

	bool keeps_room;
	bool has_failed;   /* The last flush did. */
	uint64_t room_end; /* The size up to which the file can surely grow. */
};

struct op_writer *op_writer_new(int fd, const struct op_header *header)
{
	struct op_writer *writer = g_new0(struct op_writer, 1);

	writer->fd = fd;
	writer->header = *header;
	writer->tables = op_tables_new();
	op_header_own_text(&writer->header, writer->tables->strings);
	writer->values = g_array_new(FALSE, TRUE, (guint)(header->column_count * sizeof(uint64_t)));
	writer->amounts = OP_SLOTS_NEW(uint64_t);
	writer->first_bucket = UINT64_MAX;
	writer->payload = g_byte_array_new();
	writer->marks = g_byte_array_new();
	writer->stretches = g_byte_array_new();
	writer->processes = g_byte_array_new();
	writer->mark_blocks = g_byte_array_new();
	writer->encoded = g_byte_array_new();
	writer->definitions = op_definitions_new(writer->tables, writer->encoded);

	/* The lock tells readers that the file is still growing. */
	flock(fd, LOCK_EX);
	op_put_preamble(writer->encoded);
	op_put_header(writer->payload, &writer->header);
	op_put_block(writer->encoded, OP_BLOCK_HEADER, writer->payload);
	return writer;
}

struct op_writer *op_writer_new_stamped(int fd, const struct op_header *header,
					uint64_t directory_stamp)
{
	struct op_header stamped = *header;

	stamped.directory_stamp = directory_stamp;
	return op_writer_new(fd, &stamped);
}

void op_writer_free(struct op_writer *writer)
{
	op_close(&writer->fd);
	op_tables_free(writer->tables);
	op_pairs_clear(&writer->rows);
	op_pairs_clear(&writer->counters);
	g_array_unref(writer->values);
	g_array_unref(writer->amounts);
	op_definitions_free(writer->definitions);
	g_byte_array_unref(writer->payload);
	g_byte_array_unref(writer->marks);
	g_byte_array_unref(writer->stretches);
	g_byte_array_unref(writer->processes);
	g_byte_array_unref(writer->mark_blocks);
	g_byte_array_unref(writer->encoded);
	g_free(writer);
}

struct op_tables *op_writer_tables(struct op_writer *writer)
{
	return writer->tables;
}

static uint64_t use_bucket(struct op_writer *writer, uint64_t time)
{
	uint64_t bucket = op_sub_saturating(time, op_bucket_origin(&writer->header)) /
			  writer->header.bucket_ns;

	writer->first_bucket = MIN(writer->first_bucket, bucket);
	writer->last_bucket = MAX(writer->last_bucket, bucket);
	return bucket;
}

static uint64_t *values_of(struct op_writer *writer, uint32_t row)
{
	return op_slot(writer->values, row, writer->header.column_count * sizeof(uint64_t));
}

void op_writer_add_row(struct op_writer *writer, const struct op_row *row)
{
	uint64_t *values =
		values_of(writer, op_pairs_intern(&writer->rows, use_bucket(writer, row->time),
						  (uint64_t)row->context << 32 | row->stack));

	for (size_t i = 0; i < writer->header.column_count; i++)
		values[i] = op_aggregate(writer->header.columns[i].aggregation, values[i],
					 row->values[i]);
}

void op_writer_revise_rows(struct op_writer *writer, op_row_reviser *revise, void *data)
{
	for (uint32_t id = 1; id <= writer->rows.count; id++) {
		uint32_t context = (uint32_t)(writer->rows.items[id].second >> 32);

		revise(data, op_context_at(writer->tables, context), values_of(writer, id));
	}
}

static void encode_marks(struct op_writer *writer)
{
	if (writer->marks->len)
		op_put_block(writer->mark_blocks, OP_BLOCK_MARKS, writer->marks);
	writer->last_mark = (struct op_mark){ 0 };
}

void op_writer_add_mark(struct op_writer *writer, const struct op_mark *mark)
{
	use_bucket(writer, mark->time);
	op_put_varint(writer->marks, mark->type);
	op_put_signed_varint(writer->marks, (int64_t)(mark->time - writer->last_mark.time));
	op_put_varint(writer->marks, mark->run);
	op_put_signed_varint(writer->marks,
			     (int64_t)(mark->iteration - writer->last_mark.iteration));
	op_put_varint(writer->marks, mark->tid);
	op_put_signed_varint(writer->marks, mark->value);
	op_put_string(writer->marks, mark->name ? mark->name : "");
	writer->last_mark = *mark;
	if (writer->marks->len >= OP_BYTES_A_BLOCK)
		encode_marks(writer);
}

static void encode_stretches(struct op_writer *writer)
{
	if (writer->stretches->len)
		op_put_block(writer->mark_blocks, OP_BLOCK_STRETCHES, writer->stretches);
	writer->last_stretch = 0;
}

void op_writer_add_stretch(struct op_writer *writer, const struct op_stretch *stretch)
{
	use_bucket(writer, stretch->start);
	use_bucket(writer, MAX(stretch->start, op_sub_saturating(stretch->end, 1)));
	op_put_stretch(writer->stretches, stretch, &writer->last_stretch);
	if (writer->stretches->len >= OP_BYTES_A_BLOCK)
		encode_stretches(writer);
}

/* Like definitions, processes are kept for the next try if a flush fails. */
static void encode_processes(struct op_writer *writer)
{
	if (writer->processes->len)
		op_put_block(writer->encoded, OP_BLOCK_PROCESSES, writer->processes);
}

void op_writer_add_process(struct op_writer *writer, const struct op_process *process)
{
	op_put_process(writer->processes, process);
	if (writer->processes->len >= OP_BYTES_A_BLOCK)
		encode_processes(writer);
}

void op_writer_count(struct op_writer *writer, uint64_t time, uint64_t run, enum op_counter counter,
		     uint64_t amount)
{
	if (!amount)
		return;

	uint32_t id = op_pairs_intern(&writer->counters, use_bucket(writer, time),
				      run * OP_COUNTERS + counter);

	OP_SLOT(writer->amounts, uint64_t, id) += amount;
}

size_t op_writer_load(const struct op_writer *writer)
{
	const struct op_tables *tables = writer->tables;

	/* Contexts and images take several times the memory of the other entries. */
	return (size_t)tables->frames.count + tables->stacks.count + writer->rows.count +
	       8 * (size_t)tables->contexts->len + 32 * (size_t)tables->images->len;
}

size_t op_writer_memory(const struct op_writer *writer)
{
	const struct op_tables *tables = writer->tables;

	return BYTES_AN_ENTRY * (op_writer_load(writer) + tables->aliases.count) +
	       BYTES_A_NAME * (size_t)tables->symbols.count;
}

uint64_t op_writer_size(const struct op_writer *writer)
{
	return writer->size;
}

bool op_writer_is_removed(const struct op_writer *writer)
{
	return op_is_removed(writer->fd);
}

static void end_block(struct op_writer *writer, enum op_block_type type)
{
	if (writer->payload->len)
		op_put_block(writer->encoded, type, writer->payload);
}

struct sorted_row {
	uint64_t bucket;
	uint32_t context, stack, id;
};

static int compare_rows(const void *left, const void *right)
{
	const struct sorted_row *a = left, *b = right;

	if (a->bucket != b->bucket)
		return OP_COMPARE(a->bucket, b->bucket);
	if (a->context != b->context)
		return OP_COMPARE(a->context, b->context);
	return OP_COMPARE(a->stack, b->stack);
}

static void encode_row_block(struct op_writer *writer, const struct sorted_row *rows, size_t count)
{
	GByteArray *out = writer->payload;

	op_put_varint(out, count);
	for (size_t i = 0; i < count; i++)
		op_put_varint(out, rows[i].bucket - (i ? rows[i - 1].bucket : 0));
	for (size_t i = 0; i < count; i++)
		op_put_varint(out, rows[i].context);
	for (size_t i = 0; i < count; i++) {
		bool continues = i && rows[i].bucket == rows[i - 1].bucket &&
				 rows[i].context == rows[i - 1].context;

		op_put_varint(out, rows[i].stack - (continues ? rows[i - 1].stack : 0));
	}
	for (size_t column = 0; column < writer->header.column_count; column++) {
		for (size_t i = 0; i < count; i++)
			op_put_varint(out, values_of(writer, rows[i].id)[column]);
	}
	end_block(writer, OP_BLOCK_ROWS);
}

static void encode_rows(struct op_writer *writer)
{
	uint32_t count = writer->rows.count;

	if (!count)
		return;

	g_autofree struct sorted_row *rows = g_new(struct sorted_row, count);

	for (uint32_t id = 1; id <= count; id++) {
		struct op_pair key = writer->rows.items[id];

		rows[id - 1] = (struct sorted_row){
			.bucket = key.first,
			.context = (uint32_t)(key.second >> 32),
			.stack = (uint32_t)key.second,
			.id = id,
		};
	}
	qsort(rows, count, sizeof(*rows), compare_rows);
	for (uint32_t done = 0; done < count; done += OP_ITEMS_A_BLOCK)
		encode_row_block(writer, rows + done, MIN(count - done, OP_ITEMS_A_BLOCK));
	op_pairs_clear(&writer->rows);
	g_array_set_size(writer->values, 0);
}

static void encode_counters(struct op_writer *writer)
{
	for (uint32_t id = 1; id <= writer->counters.count; id++) {
		struct op_pair key = writer->counters.items[id];

		op_put_varint(writer->payload, key.first);
		op_put_varint(writer->payload, key.second / OP_COUNTERS);
		op_put_varint(writer->payload, key.second % OP_COUNTERS);
		op_put_varint(writer->payload, OP_SLOT(writer->amounts, uint64_t, id));
		if (writer->payload->len >= OP_BYTES_A_BLOCK)
			end_block(writer, OP_BLOCK_COUNTERS);
	}
	end_block(writer, OP_BLOCK_COUNTERS);
	op_pairs_clear(&writer->counters);
	g_array_set_size(writer->amounts, 0);
}

static void encode_figures(struct op_writer *writer)
{
	encode_rows(writer);
	encode_marks(writer);
	encode_stretches(writer);
	g_byte_array_append(writer->encoded, writer->mark_blocks->data, writer->mark_blocks->len);
	g_byte_array_set_size(writer->mark_blocks, 0);
	encode_counters(writer);
}

static void encode_end(struct op_writer *writer)
{
	op_put_fixed(writer->payload, MIN(writer->first_bucket, writer->last_bucket), 8);
	op_put_fixed(writer->payload, writer->last_bucket, 8);
	end_block(writer, OP_BLOCK_END);
}

/* Removes a partial write, and frees the reserved room. */
static void cut_back(struct op_writer *writer)
{
	if (!ftruncate(writer->fd, (off_t)writer->size))
		lseek(writer->fd, (off_t)writer->size, SEEK_SET);
}

/* Writes the encoded blocks that begin at @start, and on success removes them from memory. */
static bool write_encoded(struct op_writer *writer, guint start, GError **error)
{
	guint size = writer->encoded->len - start;

	if (!op_write_all(writer->fd, writer->encoded->data + start, size)) {
		op_fail_errno(error, "cannot write samples");
		cut_back(writer);
		return false;
	}
	writer->size += size;
	g_byte_array_set_size(writer->encoded, start);
	return true;
}

/* Returns false and sets errno if the file is known to be unable to grow by @bytes. */
static bool allocate(const struct op_writer *writer, uint64_t bytes)
{
	struct rlimit limit;

	if (!getrlimit(RLIMIT_FSIZE, &limit) && writer->size + bytes > limit.rlim_cur) {
		errno = EFBIG;
		return false;
	}
	/* Some file systems cannot reserve space. There, only the write can tell. */
	return !fallocate(writer->fd, FALLOC_FL_KEEP_SIZE, (off_t)writer->size, (off_t)bytes) ||
	       (errno != ENOSPC && errno != EDQUOT);
}

/* Reserves room for the encoded blocks and for later counters. */
static bool make_room(struct op_writer *writer, GError **error)
{
	/* After a failure, a little free space must not pass for a recovery. */
	uint64_t wanted = writer->encoded->len + RESERVED_BYTES * (writer->has_failed ? 2 : 1);

	if (!allocate(writer, wanted))
		return op_fail_errno(error, "cannot write samples");
	writer->room_end = writer->size + wanted;
	return true;
}

bool op_writer_keep_room(struct op_writer *writer, GError **error)
{
	writer->keeps_room = true;
	if (!write_encoded(writer, 0, error))
		return false;
	/* Even without a reserve, the rest of the header's disk block may take some counters. */
	writer->room_end = writer->size + RESERVED_BYTES;
	return make_room(writer, error);
}

bool op_writer_flush(struct op_writer *writer, GError **error)
{
	op_encode_new_definitions(writer->definitions);
	encode_processes(writer);

	guint definitions = writer->encoded->len;

	encode_figures(writer);
	writer->has_failed = (writer->keeps_room && !make_room(writer, error)) ||
			     !write_encoded(writer, 0, error);
	if (writer->has_failed && writer->keeps_room)
		g_byte_array_set_size(writer->encoded, definitions);
	return !writer->has_failed;
}

bool op_writer_flush_counters(struct op_writer *writer, bool is_last)
{
	guint start = writer->encoded->len;

	encode_counters(writer);
	if (is_last)
		encode_end(writer);

	uint64_t end = writer->size + writer->encoded->len - start;
	bool fits = is_last || end + LAST_COUNTERS_BYTES <= writer->room_end;
	/* Nothing may come before the header. */
	bool is_written = writer->size && fits && write_encoded(writer, start, NULL);

	g_byte_array_set_size(writer->encoded, start);
	if (is_last)
		cut_back(writer);
	return is_written;
}

bool op_writer_finish(struct op_writer *writer, GError **error)
{
	if (!op_writer_flush(writer, error))
		return false;
	encode_end(writer);

	bool written = write_encoded(writer, 0, error);

	g_byte_array_set_size(writer->encoded, 0);
	if (writer->keeps_room)
		cut_back(writer);
	return written;
}
