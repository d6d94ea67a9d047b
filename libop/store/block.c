/*
 * A sample file is a preamble followed by blocks, and is only ever appended to. A block has a head
 * of fixed size with its own CRC, and a payload with another, so damage costs only the blocks that
 * it touches. After a bad payload the head still says where the next block is. After a bad head,
 * the next one is found by its magic number and CRC. A file that ends inside a block is not damaged
 * but unfinished, since its writer may still be at work.
 *
 * Nothing can be read without the preamble and the header block, so in those a single flipped bit
 * is found from the CRC and put right. doc/format.md has the layout.
 */

#include "libop/store/block.h"

#include <libdeflate.h>
#include <unistd.h>
#include <zstd.h>

#include "libop/mapping.h"
#include "libop/store/schema.h"

#define FILE_MAGIC "\x89OPS\r\n\x1a\n"
#define FILE_MAGIC_SIZE 8
#define BLOCK_MAGIC 0xb10c
#define CHECKSUM_SIZE 4
#define CRC_POLYNOMIAL 0xedb88320
/* In more bytes, other damage could pass for one bit. */
#define LARGEST_REPAIRED (64 << 10)
#define COMPRESSION_LEVEL 3
/* To spare memory, all blocks get the level's tables for a small one. Its largest take 768 KiB. */
#define HASH_BITS 15
#define CHAIN_BITS 14
#define SMALLEST_COMPRESSED 64

static void free_compressor(void *context)
{
	ZSTD_freeCCtx(context);
}

static void free_decompressor(void *context)
{
	ZSTD_freeDCtx(context);
}

/* Contexts are costly to make, so each thread keeps its own. */
static GPrivate compressor = G_PRIVATE_INIT(free_compressor);
static GPrivate decompressor = G_PRIVATE_INIT(free_decompressor);

static ZSTD_CCtx *own_compressor(void)
{
	ZSTD_CCtx *context = g_private_get(&compressor);

	if (context)
		return context;
	context = ZSTD_createCCtx();
	ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
	if (op_spares_memory()) {
		ZSTD_CCtx_setParameter(context, ZSTD_c_hashLog, HASH_BITS);
		ZSTD_CCtx_setParameter(context, ZSTD_c_chainLog, CHAIN_BITS);
	}
	g_private_set(&compressor, context);
	return context;
}

static uint32_t checksum(const uint8_t *data, size_t size)
{
	return libdeflate_crc32(0, data, size);
}

/* Appends the checksum of the last @size bytes of @out. */
static void append_checksum(GByteArray *out, size_t size)
{
	op_put_fixed(out, checksum(out->data + out->len - size, size), CHECKSUM_SIZE);
}

/* Whether @bytes end in the checksum of what comes before. */
static bool ends_in_checksum(const uint8_t *bytes, size_t size)
{
	struct op_cursor tail = op_cursor_over(bytes + size - CHECKSUM_SIZE, CHECKSUM_SIZE);

	return op_take_u32(&tail) == checksum(bytes, size - CHECKSUM_SIZE);
}

/*
 * If @data differs in one bit from having the checksum @expected, puts that right and returns true.
 * The bit may also be in @expected itself, and then @data is left alone.
 */
static bool repair_bit(uint8_t *data, size_t size, uint32_t expected)
{
	uint32_t difference = checksum(data, size) ^ expected, effect = 1;

	if (__builtin_popcount(difference) <= 1)
		return difference;
	/*
	 * A CRC is linear, so the change that a flipped bit makes depends only on its distance from
	 * the end. Try each distance in turn.
	 */
	for (size_t bit = size <= LARGEST_REPAIRED ? 8 * size : 0; bit--;) {
		effect = effect >> 1 ^ (effect & 1 ? CRC_POLYNOMIAL : 0);
		if (effect == difference) {
			data[bit / 8] ^= (uint8_t)(1U << bit % 8);
			return true;
		}
	}
	return false;
}

/* Puts right one flipped bit in @bytes, which end in their checksum. Returns whether it did. */
static bool repair_with_checksum(uint8_t *bytes, size_t size)
{
	struct op_cursor tail = op_cursor_over(bytes + size - CHECKSUM_SIZE, CHECKSUM_SIZE);

	if (!repair_bit(bytes, size - CHECKSUM_SIZE, op_take_u32(&tail)))
		return false;

	uint32_t right = GUINT32_TO_LE(checksum(bytes, size - CHECKSUM_SIZE));

	memcpy(bytes + size - CHECKSUM_SIZE, &right, CHECKSUM_SIZE);
	return true;
}

static enum op_block_status read_exactly(int fd, void *buffer, size_t size, uint64_t offset)
{
	ssize_t got = pread(fd, buffer, size, (off_t)offset);

	if (got < 0)
		return OP_BLOCK_DAMAGED;
	return (size_t)got < size ? OP_BLOCK_UNFINISHED : OP_BLOCK_OK;
}

void op_put_preamble(GByteArray *out)
{
	g_byte_array_append(out, (const uint8_t *)FILE_MAGIC, FILE_MAGIC_SIZE);
	op_put_fixed(out, OP_FORMAT_VERSION, 4);
	append_checksum(out, OP_PREAMBLE_SIZE - CHECKSUM_SIZE);
}

enum op_block_status op_check_preamble(int fd, bool *is_repaired, GError **error)
{
	uint8_t bytes[OP_PREAMBLE_SIZE] = { 0 };
	struct op_cursor in = op_cursor_over(bytes + FILE_MAGIC_SIZE, 4);

	if (read_exactly(fd, bytes, sizeof(bytes), 0) == OP_BLOCK_UNFINISHED) {
		op_fail(error, OP_ERROR_FORMAT, "it ends before its header");
		return OP_BLOCK_UNFINISHED;
	}

	*is_repaired |= repair_with_checksum(bytes, sizeof(bytes));

	uint32_t version = op_take_u32(&in);

	if (memcmp(bytes, FILE_MAGIC, FILE_MAGIC_SIZE) != 0 ||
	    !ends_in_checksum(bytes, sizeof(bytes)))
		op_fail(error, OP_ERROR_FORMAT, "it is damaged, or not a sample file");
	else if (version > OP_FORMAT_VERSION)
		op_fail(error, OP_ERROR_UNSUPPORTED,
			"it has format %u and this Opsight reads up to %u; use a newer release",
			version, OP_FORMAT_VERSION);
	else
		return OP_BLOCK_OK;
	return OP_BLOCK_DAMAGED;
}

void op_put_block(GByteArray *out, enum op_block_type type, GByteArray *payload)
{
	g_autofree uint8_t *packed = NULL;
	size_t packed_size = SIZE_MAX;

	if (payload->len >= SMALLEST_COMPRESSED) {
		packed = g_malloc(payload->len);
		/* An error code, as for output that would be no smaller, is a huge number. */
		packed_size = ZSTD_compress2(own_compressor(), packed, payload->len, payload->data,
					     payload->len);
	}

	bool compressed = packed_size < payload->len;
	const uint8_t *stored = compressed ? packed : payload->data;
	guint stored_size = compressed ? (guint)packed_size : payload->len;

	op_put_fixed(out, BLOCK_MAGIC, 2);
	op_put_fixed(out, type, 1);
	op_put_fixed(out, compressed, 1);
	op_put_fixed(out, stored_size, 4);
	op_put_fixed(out, payload->len, 4);
	op_put_fixed(out, checksum(stored, stored_size), CHECKSUM_SIZE);
	append_checksum(out, OP_BLOCK_HEAD_SIZE - CHECKSUM_SIZE);
	g_byte_array_append(out, stored, stored_size);
	g_byte_array_set_size(payload, 0);
}

static bool parse_head(const uint8_t *bytes, struct op_block_head *head)
{
	struct op_cursor in = op_cursor_over(bytes, OP_BLOCK_HEAD_SIZE);

	if (op_take_u16(&in) != BLOCK_MAGIC || !ends_in_checksum(bytes, OP_BLOCK_HEAD_SIZE))
		return false;
	head->type = op_take_u8(&in);
	head->compressed = op_take_u8(&in);
	head->stored_size = op_take_u32(&in);
	head->size = op_take_u32(&in);
	head->checksum = op_take_u32(&in);
	return head->size <= OP_LARGEST_BLOCK &&
	       (head->compressed ? head->stored_size < head->size
				 : head->stored_size == head->size);
}

enum op_block_status op_read_block_head(int fd, uint64_t offset, struct op_block_head *head)
{
	uint8_t bytes[OP_BLOCK_HEAD_SIZE];
	enum op_block_status status = read_exactly(fd, bytes, sizeof(bytes), offset);

	return status == OP_BLOCK_OK && !parse_head(bytes, head) ? OP_BLOCK_DAMAGED : status;
}

/* A flipped bit is put right if @is_repaired is not NULL. */
static enum op_block_status read_payload(int fd, uint64_t offset, const struct op_block_head *head,
					 GByteArray *payload, bool *is_repaired)
{
	g_autofree uint8_t *packed = head->compressed ? g_malloc(head->stored_size) : NULL;

	g_byte_array_set_size(payload, head->size);

	uint8_t *stored = head->compressed ? packed : payload->data;
	enum op_block_status status =
		read_exactly(fd, stored, head->stored_size, offset + OP_BLOCK_HEAD_SIZE);

	if (status != OP_BLOCK_OK)
		return status;
	if (is_repaired && repair_bit(stored, head->stored_size, head->checksum))
		*is_repaired = true;
	else if (checksum(stored, head->stored_size) != head->checksum)
		return OP_BLOCK_DAMAGED;
	if (!head->compressed)
		return OP_BLOCK_OK;
	if (!g_private_get(&decompressor))
		g_private_set(&decompressor, ZSTD_createDCtx());

	size_t size = ZSTD_decompressDCtx(g_private_get(&decompressor), payload->data, head->size,
					  packed, head->stored_size);

	return size == head->size ? OP_BLOCK_OK : OP_BLOCK_DAMAGED;
}

enum op_block_status op_read_block_payload(int fd, uint64_t offset,
					   const struct op_block_head *head, GByteArray *payload)
{
	return read_payload(fd, offset, head, payload, NULL);
}

enum op_block_status op_read_first_block(int fd, struct op_block_head *head, GByteArray *payload,
					 bool *is_repaired)
{
	uint8_t bytes[OP_BLOCK_HEAD_SIZE];
	enum op_block_status status = read_exactly(fd, bytes, sizeof(bytes), OP_PREAMBLE_SIZE);

	if (status != OP_BLOCK_OK)
		return status;
	*is_repaired |= repair_with_checksum(bytes, sizeof(bytes));
	return parse_head(bytes, head)
		       ? read_payload(fd, OP_PREAMBLE_SIZE, head, payload, is_repaired)
		       : OP_BLOCK_DAMAGED;
}

uint64_t op_find_next_block(int fd, uint64_t offset)
{
	uint8_t window[4096];
	struct op_block_head head;

	for (offset++;; offset += sizeof(window) - OP_BLOCK_HEAD_SIZE) {
		ssize_t got = pread(fd, window, sizeof(window), (off_t)offset);

		for (ssize_t at = 0; at + OP_BLOCK_HEAD_SIZE <= got; at++) {
			if (parse_head(window + at, &head))
				return offset + (uint64_t)at;
		}
		if (got < (ssize_t)sizeof(window))
			return (uint64_t)MAX(lseek(fd, 0, SEEK_END), (off_t)offset);
	}
}
