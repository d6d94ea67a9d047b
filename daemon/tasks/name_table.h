/* All names of one ELF file, in a form that outlives the file and takes little memory. */
#pragma once

#include "libop/elf/functions.h"

struct opd_name_table;

/*
 * Reads the functions of @image from its @file and its @debug file, which may be NULL. A large
 * table is spooled in the open @directory. The table never changes, so any thread may read it.
 * Returns NULL if a file changed meanwhile, or the disk failed.
 */
struct opd_name_table *opd_name_table_read(const struct op_image *image, struct op_elf *file,
					   struct op_elf *debug, int directory);
void opd_name_table_free(struct opd_name_table *table);

/* Returns the number of functions. Their ids count from 1. */
uint32_t opd_name_table_count(const struct opd_name_table *table);

/* Returns the id of the function that holds @address, or 0. */
uint32_t opd_name_table_find(const struct opd_name_table *table, uint64_t address);

/*
 * Returns the next function in the family of @id. A family is a ring of the functions that a diff
 * must see together to match any one of them, so following this leads back to @id.
 */
uint32_t opd_name_table_relative(const struct opd_name_table *table, uint32_t id);

/* Returns the function @id. A name that is made up is put in @scratch. */
struct op_stored_symbol opd_name_table_get(const struct opd_name_table *table, uint32_t id,
					   GString *scratch);

/* Whether look-ups may page in so much of @table that it should rest between them. */
bool opd_name_table_is_large(const struct opd_name_table *table);

/* Gives back the memory that look-ups have paged in. */
void opd_name_table_rest(const struct opd_name_table *table);
