/* Opens the DWARF data of an ELF file, however its sections are compressed. */
#pragma once

#include <elfutils/libdw.h>

#include "libop/elf/elf.h"

/* Returns NULL if @file has none. End the result with dwarf_end() before closing @file. */
Dwarf *op_elf_open_dwarf(struct op_elf *file);
