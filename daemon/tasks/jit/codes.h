/* The bodies of code that one process has published, and where each is and was. */
#pragma once

#include "daemon/tasks/jit/files.h"
#include "daemon/tasks/jit/map_index.h"
#include "daemon/tasks/space.h"

/* A perf map or a jitdump. */
struct opd_jit_file {
	struct opd_jit_codes *codes;
	int fd;		   /* -1 until the file is found. The codes close it. */
	uint64_t done;	   /* How many of its bytes have been parsed. */
	size_t piece_size; /* How many to read next. */
	/*
	 * A mapping for each body of code in a jitdump, and for each answer that the index of a
	 * perf map has given. In a file without times, they all begin at time 0.
	 */
	struct opd_space space;
};

struct opd_jit_codes {
	struct opd_image *image;
	struct opd_jit_file map, dump;
	struct opd_jitdump parser;
	struct opd_map_index index;
	size_t answers;		 /* How many mappings the space of the map has been given. */
	struct op_pairs fetched; /* (id, 0) for each entry of @index that is in @entries. */
	GArray *places;		 /* The index in @entries for each id in @fetched, plus 1. */
	GArray *entries; /* The bodies of code of the jitdump, and the sampled ones of the map. */
	struct opd_spool spool; /* The names, bytes and lines of the jitdump's code. */
	GStringChunk *strings;
	uint64_t name_bytes, code_bytes;
	/* The addresses of the code that has been described. A mapping's @since is its generation.
	 */
	struct opd_space generations;
};

/* @image must outlive @codes, which must not move. @directory is as for a spool. */
void opd_jit_codes_init(struct opd_jit_codes *codes, struct opd_image *image, int directory);
void opd_jit_codes_clear(struct opd_jit_codes *codes);

/*
 * Reads the next piece of @file into its space, but nothing from the position @end on. @is_last
 * says that the runtime will write no more. Returns whether another piece may follow at once.
 */
bool opd_jit_file_read(struct opd_jit_file *file, uint64_t end, bool is_last);

/* Returns the code that the perf map so far has at @address, or NULL. It lasts until the next call.
 */
const struct opd_mapping *opd_jit_codes_find_in_map(struct opd_jit_codes *codes, uint64_t address);

/*
 * Fills in what the store is to have of the code in @mapping, and the @offset of @address in it.
 * Returns false if the code is past a limit, or cannot be read. The parts of @code live as long as
 * @codes.
 */
bool opd_jit_codes_describe(struct opd_jit_codes *codes, const struct opd_mapping *mapping,
			    uint64_t address, struct op_stored_code *code, uint64_t *offset);
