/*
 * The reader steps through the blocks of a file and hands their payloads to the decoder. It keeps
 * its place, so reading a growing file again visits only the new blocks. It stops before a block
 * that is unfinished, and skips and counts one that is damaged.
 *
 * A writer holds a lock on its file. A file without an end block is therefore growing if it is
 * locked, and abandoned if not. A complete file has its time span in its last bytes, so files can
 * be chosen by time without being read.
 */

#include "libop/store/reader.h"

#include <sys/file.h>

#include "libop/files.h"
#include "libop/privilege/failures.h"
#include "libop/store/block.h"
#include "libop/store/fields.h"
#include "libop/store/kinds/kinds.h"

/* Blocks that unpack to over HIGHEST_RATIO times their size may give only this much in a file. */
#define MOST_DENSE_BYTES (16U << 20)
#define HIGHEST_RATIO 4096

struct op_reader {
	int fd;
	struct op_header header;
	GStringChunk *strings;
	uint64_t offset;       /* Where the next unread block begins. */
	uint64_t looked_ahead; /* The blocks of hashes before this offset have been decoded. */
	bool ended;	       /* The end block has been read. */
	bool is_final;	       /* The last read found the file complete or abandoned. */
	unsigned damaged_blocks;
	bool is_repaired;	    /* A flipped bit in the preamble or the header was put right. */
	const char *exceeded_limit; /* The last limit that made a block be skipped, or NULL. */
	uint32_t dense;		    /* How many bytes have come from blocks above HIGHEST_RATIO. */
	GByteArray *payload;
	struct op_decoder *decoder;
};

bool op_reader_is_growing(const struct op_reader *reader)
{
	if (flock(reader->fd, LOCK_SH | LOCK_NB))
		return true;
	flock(reader->fd, LOCK_UN);
	return false;
}

static enum op_block_status read_header(struct op_reader *reader, GError **error)
{
	enum op_block_status status = op_check_preamble(reader->fd, &reader->is_repaired, error);
	struct op_block_head head;

	if (status != OP_BLOCK_OK)
		return status;
	status = op_read_first_block(reader->fd, &head, reader->payload, &reader->is_repaired);
	if (status == OP_BLOCK_OK) {
		struct op_cursor in = op_cursor_over(reader->payload->data, reader->payload->len);

		op_take_header(&in, &reader->header);
		op_header_own_text(&reader->header, reader->strings);
		reader->offset = OP_PREAMBLE_SIZE + OP_BLOCK_HEAD_SIZE + (uint64_t)head.stored_size;
		if (in.failed || head.type != OP_BLOCK_HEADER)
			status = OP_BLOCK_DAMAGED;
	}
	if (status != OP_BLOCK_OK)
		op_fail(error, OP_ERROR_FORMAT, "its header is damaged");
	return status;
}

struct op_reader *op_reader_open(int directory, const char *path, GError **error)
{
	OP_AUTO(op_reader) reader = g_new0(struct op_reader, 1);
	g_autoptr(GError) cause = NULL;

	reader->strings = g_string_chunk_new(512);
	reader->decoder = op_decoder_new(&reader->header);
	reader->payload = g_byte_array_new();
	reader->fd = op_open_regular(directory, path, error);
	if (reader->fd < 0)
		return NULL;

	bool blank = lseek(reader->fd, 0, SEEK_END) == 0;
	enum op_block_status status = read_header(reader, &cause);

	if (status == OP_BLOCK_OK && op_is_known_kind(&reader->header))
		return g_steal_pointer(&reader);
	if (status == OP_BLOCK_OK)
		op_fail(error, OP_ERROR_UNSUPPORTED,
			"%s holds a kind of profile that needs a newer Opsight", path);
	else if (status == OP_BLOCK_UNFINISHED && op_reader_is_growing(reader))
		op_fail(error, OP_ERROR_BUSY, "%s is only just being written", path);
	else if (blank)
		op_fail(error, OP_ERROR_NO_SAMPLES, "%s is empty", path);
	else
		g_propagate_prefixed_error(error, g_steal_pointer(&cause),
					   "cannot read %s: ", path);
	return NULL;
}

void op_reader_close(struct op_reader *reader)
{
	op_close(&reader->fd);
	g_string_chunk_free(reader->strings);
	op_decoder_free(reader->decoder);
	g_byte_array_unref(reader->payload);
	g_free(reader);
}

const struct op_header *op_reader_header(const struct op_reader *reader)
{
	return &reader->header;
}

void op_reader_resume(struct op_reader *reader, struct op_resume_point point)
{
	op_decoder_resume(reader->decoder, point);
}

struct op_reader_progress op_reader_progress(const struct op_reader *reader)
{
	struct op_reader_progress progress = op_decoder_progress(reader->decoder);

	progress.is_final = reader->is_final;
	return progress;
}

const struct op_context *op_reader_context(const struct op_reader *reader, uint32_t id)
{
	return op_decoder_context(reader->decoder, id);
}

unsigned op_reader_damaged_blocks(const struct op_reader *reader)
{
	return reader->damaged_blocks;
}

char *op_reader_describe_damage(const struct op_reader *reader, const char *path)
{
	if (reader->exceeded_limit)
		return g_strdup_printf("%s has more than the limit of %s, so samples may be "
				       "missing or appear as " OP_PLACEHOLDER_DAMAGED,
				       path, reader->exceeded_limit);
	if (reader->damaged_blocks)
		return g_strdup_printf(
			"%s is damaged: %u of its blocks had to be skipped, so "
			"samples may be missing or appear as " OP_PLACEHOLDER_DAMAGED,
			path, reader->damaged_blocks);
	return reader->is_repaired
		       ? g_strdup_printf("%s is damaged: a flipped bit in its header was "
					 "put right, and nothing is missing",
					 path)
		       : NULL;
}

/* Reads the span from the end block. Returns false if the file has none. */
static bool read_span(struct op_reader *reader, uint64_t *start, uint64_t *end)
{
	uint64_t size = (uint64_t)lseek(reader->fd, 0, SEEK_END);
	uint64_t offset = op_sub_saturating(size, OP_BLOCK_HEAD_SIZE + OP_END_PAYLOAD_SIZE);
	struct op_block_head head;

	if (op_read_block_head(reader->fd, offset, &head) != OP_BLOCK_OK ||
	    head.type != OP_BLOCK_END ||
	    op_read_block_payload(reader->fd, offset, &head, reader->payload) != OP_BLOCK_OK)
		return false;

	struct op_cursor in = op_cursor_over(reader->payload->data, reader->payload->len);

	*start = op_bucket_time(&reader->header, op_take_u64(&in));
	*end = op_bucket_time(&reader->header, op_take_u64(&in) + 1);
	return !in.failed;
}

static bool is_needed(unsigned type, const struct op_visitor *visitor)
{
	if (type == OP_BLOCK_PROCESSES)
		return visitor->processes;
	return visitor->row || type == OP_BLOCK_IMAGES || type == OP_BLOCK_HASHES ||
	       type == OP_BLOCK_COUNTERS || type == OP_BLOCK_END ||
	       (type < 32 && visitor->more_blocks >> type & 1);
}

static bool is_dense(const struct op_block_head *head)
{
	return head->size / HIGHEST_RATIO > head->stored_size;
}

/* Decodes the blocks of hashes that lie ahead. Damage is left to be counted in its turn. */
static void read_hashes_ahead(struct op_reader *reader, const struct op_visitor *visitor)
{
	g_autoptr(GByteArray) payload = g_byte_array_new();
	struct op_block_head head;
	const char *limit;

	reader->looked_ahead = MAX(reader->looked_ahead, reader->offset);
	while (op_read_block_head(reader->fd, reader->looked_ahead, &head) == OP_BLOCK_OK) {
		if (head.type == OP_BLOCK_HASHES && !is_dense(&head) &&
		    op_read_block_payload(reader->fd, reader->looked_ahead, &head, payload) ==
			    OP_BLOCK_OK)
			op_decode_block(reader->decoder, head.type,
					op_cursor_over(payload->data, payload->len), visitor,
					&limit);
		reader->looked_ahead += OP_BLOCK_HEAD_SIZE + (uint64_t)head.stored_size;
	}
}

static enum op_block_status read_block(struct op_reader *reader, const struct op_block_head *head,
				       const struct op_visitor *visitor)
{
	if (!is_needed(head->type, visitor))
		return OP_BLOCK_OK;

	uint32_t dense = is_dense(head) ? head->size : 0;

	if (reader->dense + dense > MOST_DENSE_BYTES) {
		reader->exceeded_limit =
			"16 MiB in blocks that unpack to over 4096 times their size";
		return OP_BLOCK_DAMAGED;
	}

	enum op_block_status status =
		op_read_block_payload(reader->fd, reader->offset, head, reader->payload);

	reader->dense += status == OP_BLOCK_UNFINISHED ? 0 : dense;
	if (status != OP_BLOCK_OK)
		return status;
	reader->ended = head->type == OP_BLOCK_END;

	struct op_cursor in = op_cursor_over(reader->payload->data, reader->payload->len);

	if (head->type == OP_BLOCK_IMAGES && op_images_await_hashes(in))
		read_hashes_ahead(reader, visitor);

	bool is_sound =
		op_decode_block(reader->decoder, head->type, in, visitor, &reader->exceeded_limit);

	return is_sound ? OP_BLOCK_OK : OP_BLOCK_DAMAGED;
}

enum op_file_state op_reader_read(struct op_reader *reader, const struct op_visitor *visitor)
{
	/* Ask before reading: a writer that is gone by now has written all that it ever will. */
	bool growing = op_reader_is_growing(reader);
	OP_PARSING_FILE(reader->fd);

	while (!reader->ended) {
		struct op_block_head head;
		enum op_block_status status = op_read_block_head(reader->fd, reader->offset, &head);

		if (status == OP_BLOCK_DAMAGED) {
			reader->damaged_blocks++;
			reader->offset = op_find_next_block(reader->fd, reader->offset);
			if (op_read_block_head(reader->fd, reader->offset, &head) == OP_BLOCK_OK)
				continue;
			break;
		}
		if (status == OP_BLOCK_OK)
			status = read_block(reader, &head, visitor);
		if (status == OP_BLOCK_UNFINISHED)
			break;
		reader->damaged_blocks += status == OP_BLOCK_DAMAGED;
		reader->offset += OP_BLOCK_HEAD_SIZE + (uint64_t)head.stored_size;
	}
	reader->is_final = reader->ended || !growing;
	if (reader->ended)
		return OP_FILE_COMPLETE;
	return growing ? OP_FILE_GROWING : OP_FILE_ABANDONED;
}

static void extend_span(void *data, uint64_t time, G_GNUC_UNUSED uint64_t run,
			G_GNUC_UNUSED enum op_counter counter, G_GNUC_UNUSED uint64_t amount)
{
	struct op_pair *span = data;

	span->first = MIN(span->first, time);
	span->second = MAX(span->second, time);
}

bool op_reader_find_span(struct op_reader *reader, uint64_t *start, uint64_t *end)
{
	if (read_span(reader, start, end))
		return true;

	OP_AUTO(op_tables) tables = op_tables_new();
	struct op_pair span = { UINT64_MAX, op_bucket_origin(&reader->header) };
	struct op_visitor visitor = { .tables = tables, .counter = extend_span, .data = &span };

	/* Every bucket with a row has a counter too. */
	op_reader_read(reader, &visitor);
	*start = MIN(span.first, span.second);
	*end = span.second + reader->header.bucket_ns;
	return false;
}
