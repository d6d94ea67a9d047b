/* What the file of a CPython interpreter, a program or libpython, says about itself. */
#pragma once

#include "daemon/language/cpython/layout.h"
#include "libop/elf/elf.h"

/* The eval loop, and the parts that the compiler has moved out of it. */
#define OPD_CPYTHON_LOOP_PARTS 3

/* Its addresses are those of the ELF file. */
struct opd_cpython_build {
	char problem[128]; /* Why it cannot be read. If this is empty, the rest is set. */
	struct opd_cpython_layout layout;
	uint64_t runtime;   /* _PyRuntime */
	uint64_t code_type; /* PyCode_Type */
	struct {
		uint64_t start, size;
	} loop[OPD_CPYTHON_LOOP_PARTS];
};

/* Returns NULL if @elf is not CPython. g_free() releases the result. */
struct opd_cpython_build *opd_cpython_examine(struct op_elf *elf);

bool opd_cpython_is_in_loop(const struct opd_cpython_build *build, uint64_t address);
