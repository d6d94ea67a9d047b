/* Joins sample files into one: read, re-intern, write. */
#pragma once

#include "libop/store/reader.h"
#include "libop/store/writer.h"

/* Chooses what op_merge() copies. Ids are those of @tables, which belong to the input. */
struct op_sieve {
	/* It may point the values of @row at others. A row that it rejects leaves no trace. */
	bool (*keeps_row)(void *data, const struct op_tables *tables, struct op_row *row);
	bool (*keeps_mark)(void *data, const struct op_mark *mark);
	/* It is asked after all rows. */
	bool (*keeps_process)(void *data, const struct op_process *process);
	bool (*keeps_stretch)(void *data, const struct op_tables *tables,
			      const struct op_stretch *stretch);
	/* Whether to copy the names of an @image that no kept row is in. */
	bool (*keeps_names)(void *data, const struct op_tables *tables, uint32_t image);
	/* Receives the counters, which are then not copied. */
	void (*counter)(void *data, uint64_t time, uint64_t run, enum op_counter counter,
			uint64_t amount);
};

/* Removes from @context the labels that a file with @header lacks because it is rolled up. */
void op_coarsen_context(const struct op_header *header, struct op_context *context);

/*
 * Adds what @reader holds to @writer, whose @header must have the same columns. Contexts are made
 * as coarse as @header says. A NULL @sieve keeps everything.
 */
enum op_file_state op_merge(struct op_writer *writer, const struct op_header *header,
			    struct op_reader *reader, const struct op_sieve *sieve, void *data);
