/* Decompresses sections. libelf's own way is slow, and not every build of it knows zstd. */
#pragma once

#include "libop/elf/elf.h"

/* Replaces the data of those @sections that are compressed. A damaged one stays as it is. */
void op_elf_unpack(struct op_elf *file, Elf_Scn *const *sections, size_t count);
