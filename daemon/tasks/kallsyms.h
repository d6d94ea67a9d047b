/* Reads the kernel's lists of symbols, modules and BPF programs. */
#pragma once

#include "libop/base.h"

struct opd_kallsym {
	uint64_t address;
	const char *name;
	const char *owner; /* a module or "bpf"; NULL for the kernel itself */
	bool is_code;
};

struct opd_module {
	uint64_t start, size;
	const char *name;
};

/*
 * The symbols in @root/proc/kallsyms by address, the best name for an address last. Empty if the
 * addresses are hidden. Their text is put in @strings.
 */
GArray *opd_read_kallsyms(const char *root, GStringChunk *strings);

/* The modules in @root/proc/modules. Their text is put in @strings. */
GArray *opd_read_modules(const char *root, GStringChunk *strings);

/* The sizes of the loaded BPF functions, by address. Empty without the right to ask. */
GHashTable *opd_read_bpf_sizes(void);
