/* The framing of a sample file: its preamble, and checksummed, compressed blocks. */
#pragma once

#include "libop/bytes.h"
#include "libop/error.h"

#define OP_PREAMBLE_SIZE 16
#define OP_BLOCK_HEAD_SIZE 20
#define OP_LARGEST_BLOCK (16U << 20)
#define OP_END_PAYLOAD_SIZE 16

enum op_block_type {
	OP_BLOCK_HEADER = 1,
	OP_BLOCK_IMAGES,
	OP_BLOCK_SYMBOLS,
	OP_BLOCK_BASES,
	OP_BLOCK_FRAMES,
	OP_BLOCK_STACKS,
	OP_BLOCK_CONTEXTS,
	OP_BLOCK_ROWS,
	OP_BLOCK_COUNTERS,
	OP_BLOCK_END,
	OP_BLOCK_ALIASES,
	OP_BLOCK_CODE,
	OP_BLOCK_MARKS,
	OP_BLOCK_FUNCTIONS,
	OP_BLOCK_HASHES,
	OP_BLOCK_PLACES,
	OP_BLOCK_PROCESSES,
	OP_BLOCK_STRETCHES,
};

struct op_block_head {
	uint8_t type;
	bool compressed;
	uint32_t stored_size; /* The bytes that follow the head. */
	uint32_t size;	      /* The bytes of the payload once it is unpacked. */
	uint32_t checksum;    /* The CRC of the stored bytes. */
};

enum op_block_status {
	OP_BLOCK_OK,
	OP_BLOCK_UNFINISHED, /* The file ends before the block does. */
	OP_BLOCK_DAMAGED,
};

void op_put_preamble(GByteArray *out);

/* Appends @payload as a block, and empties @payload. */
void op_put_block(GByteArray *out, enum op_block_type type, GByteArray *payload);

/*
 * Checks the preamble. One flipped bit is put right, and sets *@is_repaired. Any result but
 * OP_BLOCK_OK sets @error, to OP_ERROR_UNSUPPORTED if the file has a newer format.
 */
enum op_block_status op_check_preamble(int fd, bool *is_repaired, GError **error);

/* Reads the block after the preamble. One flipped bit is put right, and sets *@is_repaired. */
enum op_block_status op_read_first_block(int fd, struct op_block_head *head, GByteArray *payload,
					 bool *is_repaired);

enum op_block_status op_read_block_head(int fd, uint64_t offset, struct op_block_head *head);

/* Reads the payload of the block at @offset into @payload, unpacked. */
enum op_block_status op_read_block_payload(int fd, uint64_t offset,
					   const struct op_block_head *head, GByteArray *payload);

/* Returns the offset of the first sound block head after @offset, or else the end of the file. */
uint64_t op_find_next_block(int fd, uint64_t offset);
