/* Reads one sample file, which may be growing, cut short or damaged. */
#pragma once

#include "libop/error.h"
#include "libop/store/decoder.h"

struct op_reader;

enum op_file_state {
	OP_FILE_COMPLETE,
	OP_FILE_GROWING,
	OP_FILE_ABANDONED, /* Its writer died, or its end was cut off. */
};

/*
 * Opens the file and reads its header. Fails with OP_ERROR_BUSY if its writer has not written that
 * yet, with OP_ERROR_NO_SAMPLES if it never did, and with OP_ERROR_UNSUPPORTED if it has a newer
 * format.
 */
struct op_reader *op_reader_open(int directory, const char *path, GError **error);
void op_reader_close(struct op_reader *reader);
OP_DEFINE_AUTO(op_reader, op_reader_close)

/* Returns the file's header, which lives as long as the reader. */
const struct op_header *op_reader_header(const struct op_reader *reader);

/* Whether the file's writer still has it open. */
bool op_reader_is_growing(const struct op_reader *reader);

/*
 * Finds the time that the file covers. If the file has no end block, this uses up the reader, and
 * op_reader_read() will not visit those blocks again. Returns whether it has one.
 */
bool op_reader_find_span(struct op_reader *reader, uint64_t *start, uint64_t *end);

/*
 * Visits the blocks that no earlier call has visited. Damaged blocks are skipped and counted, and
 * what refers to their definitions gets OP_PLACEHOLDER_DAMAGED instead.
 */
enum op_file_state op_reader_read(struct op_reader *reader, const struct op_visitor *visitor);

/* Makes @reader skip the rows before @point. It still visits all counters and marks. */
void op_reader_resume(struct op_reader *reader, struct op_resume_point point);

/* Returns what has been read so far. */
struct op_reader_progress op_reader_progress(const struct op_reader *reader);

/*
 * Returns the context @id of a row, for a visitor that has set @leaves_contexts. It lasts until
 * that row's visit ends.
 */
const struct op_context *op_reader_context(const struct op_reader *reader, uint32_t id);

/* Returns how many blocks were skipped so far, as damaged or as past a limit. */
unsigned op_reader_damaged_blocks(const struct op_reader *reader);

/* Returns a sentence on what was wrong so far with the file, which it calls @path, or NULL. */
char *op_reader_describe_damage(const struct op_reader *reader, const char *path);
