/* The running kernel's vDSOs, as files. All processes of one word size share one. */
#pragma once

#include "libop/elf/elf.h"
#include "libop/privilege/errand.h"

#define OPD_VDSO "[vdso]"

/* Returns the vDSO of a process that has it at @address, or NULL if there is no way to get it. */
struct op_elf *opd_open_vdso(uint64_t address);

op_errand opd_32_bit_vdso_errand;
