/* Writes one sample file: gathers rows in memory and appends them when flushed. */
#pragma once

#include "libop/error.h"
#include "libop/store/tables.h"

struct op_writer;

/* Takes ownership of @fd, an empty file. Nothing is written before the first flush. */
struct op_writer *op_writer_new(int fd, const struct op_header *header);

/* Like op_writer_new(), but the file's header gets @directory_stamp. */
struct op_writer *op_writer_new_stamped(int fd, const struct op_header *header,
					uint64_t directory_stamp);

/* Closes the file, and drops what was not flushed. */
void op_writer_free(struct op_writer *writer);
OP_DEFINE_AUTO(op_writer, op_writer_free)

/* Returns the tables in which the stacks and contexts of this file's rows must be interned. */
struct op_tables *op_writer_tables(struct op_writer *writer);

/* Joins @row with any other of the same bucket, context and stack since the last flush. */
void op_writer_add_row(struct op_writer *writer, const struct op_row *row);

typedef void op_row_reviser(void *data, const struct op_context *context, uint64_t *values);

/* Lets @revise change the values of each row that has not been flushed. */
void op_writer_revise_rows(struct op_writer *writer, op_row_reviser *revise, void *data);

/* Adds @mark with its exact time. */
void op_writer_add_mark(struct op_writer *writer, const struct op_mark *mark);

/* Adds an entry of a process, or what is now known of one that was added before. */
void op_writer_add_process(struct op_writer *writer, const struct op_process *process);

/* Adds @stretch, with its times to the microsecond. */
void op_writer_add_stretch(struct op_writer *writer, const struct op_stretch *stretch);

/* Adds @amount to @counter of @run, in the bucket of @time. */
void op_writer_count(struct op_writer *writer, uint64_t time, uint64_t run, enum op_counter counter,
		     uint64_t amount);

/* Returns a weighted count of definitions and unwritten rows, which gauges the memory in use. */
size_t op_writer_load(const struct op_writer *writer);

/* Returns about how many bytes of memory those take, together with the names. */
size_t op_writer_memory(const struct op_writer *writer);

/* Returns the bytes that have been written to the file. */
uint64_t op_writer_size(const struct op_writer *writer);

/* Whether the file was deleted, so that nobody will read what is written. */
bool op_writer_is_removed(const struct op_writer *writer);

/*
 * Writes the header now, and from here on keeps disk space reserved for op_writer_flush_counters().
 * Call it first, if at all. After a failure, the next flush tries again.
 */
bool op_writer_keep_room(struct op_writer *writer, GError **error);

/*
 * Appends what is new. A failure leaves the file as it was, and the call can be repeated. If the
 * writer keeps room, a failure drops the new rows, marks and counters.
 */
bool op_writer_flush(struct op_writer *writer, GError **error);

/*
 * After a failed flush, writes the counters alone into the reserved room, or else drops them and
 * returns false. With @is_last, it also ends the file, and the other calls leave room for that.
 */
bool op_writer_flush_counters(struct op_writer *writer, bool is_last);

/* Flushes, and writes the end block. Nothing may be added after a success. */
bool op_writer_finish(struct op_writer *writer, GError **error);
