/* Reads a large .eh_frame one entry at a time, where libdw would hold all of it in memory. */
#pragma once

#include <elfutils/libdw.h>

#include "libop/elf/elf.h"

struct opd_frame_entries;

/* Returns NULL if the section of @file is small, or lacks the usual search table. */
struct opd_frame_entries *opd_frame_entries_new(const struct op_elf *file);
void opd_frame_entries_free(struct opd_frame_entries *entries);

/* Returns rules that hold those for @address if it has any, or NULL. They last until the next call.
 */
Dwarf_CFI *opd_frame_entries_find(struct opd_frame_entries *entries, uint64_t address);
