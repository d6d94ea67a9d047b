/* What receives the contents of a sample file as it is read. */
#pragma once

#include "libop/store/processes.h"
#include "libop/store/tables.h"

struct op_visitor {
	/* Definitions are interned here. Every read of one reader must give the same tables. */
	struct op_tables *tables;
	/* If @row is NULL, only images and counters are decoded, which is much faster. */
	void (*row)(void *data, const struct op_row *row);
	/* Receives an increment of a counter. It may be NULL, and so may @mark. */
	void (*counter)(void *data, uint64_t time, uint64_t run, enum op_counter counter,
			uint64_t amount);
	void *data;
	void (*mark)(void *data, const struct op_mark *mark);
	/* It may be NULL. The context of a stretch is like that of a row. */
	void (*stretch)(void *data, const struct op_stretch *stretch);
	struct op_processes *processes; /* It gets the entries of processes, unless it is NULL. */
	/*
	 * Keeps contexts out of @tables, which would otherwise grow with every process of a long
	 * session. The context of a row is then an id for op_reader_context().
	 */
	bool leaves_contexts;
	/* A bit for each further enum op_block_type to decode although @row is NULL. */
	unsigned more_blocks;
};
