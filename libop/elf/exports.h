/* Finds single symbols, of data as well as of code. */
#pragma once

#include "libop/elf/elf.h"

/* Returns false if @file certainly does not export @name. As a rule, that takes three small reads.
 */
bool op_elf_may_export(struct op_elf *file, const char *name);

/* Finds the definition of @name in .dynsym, or else in .symtab. This reads the whole tables. */
bool op_elf_find_symbol(const struct op_elf *file, const char *name, GElf_Sym *symbol);

/*
 * Returns the address of @name in the .symtab of a 64-bit file, or 0. This passes over the tables
 * in pieces, and keeps nothing of them.
 */
uint64_t op_elf_find_local(struct op_elf *file, const char *name);

/*
 * Returns the name of the variable that holds the link-time @address, and sets the @offset in it.
 * Returns NULL if there is none, or if the table is very large. The name lasts as long as @file.
 */
const char *op_elf_name_data(const struct op_elf *file, uint64_t address, uint64_t *offset);
