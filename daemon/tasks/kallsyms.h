/* Reads the kernel's lists of symbols, modules and BPF programs. */
#pragma once

#include "libop/base.h"
#include "libop/privilege/errand.h"

struct opd_kallsym {
	uint64_t address;
	const char *name;
	const char *owner; /* A module's name or "bpf". NULL for the kernel itself. */
	bool is_code;
};

struct opd_module {
	uint64_t start, size;
	const char *name;
};

/*
 * Returns the struct opd_kallsym of @root/proc/kallsyms, sorted by address, with the best name for
 * an address last. It is empty if the addresses are hidden. The text is put in @strings.
 * With @only_owned, the kernel's own symbols are left out.
 */
GArray *opd_read_kallsyms(const char *root, bool only_owned, GStringChunk *strings);

/* Returns the struct opd_module of @root/proc/modules. The text is put in @strings. */
GArray *opd_read_modules(const char *root, GStringChunk *strings);

/* Returns the sizes of the loaded BPF functions by address, or none without the right to ask. */
GHashTable *opd_read_bpf_sizes(void);

/* Describes the functions of the next program after the one with a uint32_t id. */
op_errand opd_bpf_sizes_errand;

/* Symbols in order of offset, of which memory holds only the first offset of each block. */
struct opd_symbol_spool;

/* @directory is as for a spool (spool.h). */
struct opd_symbol_spool *opd_symbol_spool_new(int directory);
void opd_symbol_spool_free(struct opd_symbol_spool *symbols);

/* Adds a symbol that starts after all earlier ones. */
void opd_symbol_spool_add(struct opd_symbol_spool *symbols, uint64_t offset, uint64_t size,
			  const char *name);

/* Returns the name of the symbol that holds *@offset, or NULL, and sets its *@offset and *@size. */
char *opd_symbol_spool_find(const struct opd_symbol_spool *symbols, uint64_t *offset,
			    uint64_t *size);
