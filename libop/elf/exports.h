/* Finds single symbols by name, of data as well as of code. */
#pragma once

#include "libop/elf/elf.h"

/* Returns false if @file certainly does not export @name. As a rule, that takes three small reads.
 */
bool op_elf_may_export(struct op_elf *file, const char *name);

/* Finds the definition of @name in .dynsym, or else in .symtab. This reads the whole tables. */
bool op_elf_find_symbol(const struct op_elf *file, const char *name, GElf_Sym *symbol);
