/* What the files of the module share about one JVM. */
#pragma once

#include "daemon/language/hotspot/history.h"
#include "daemon/language/hotspot/layout.h"
#include "daemon/unwind/arch.h"

#define OPD_JVM_REMEMBERED_CLASSES 512
/* About what the allocator and a table add to each thing that is cached. */
#define OPD_JVM_OVERHEAD 64

/* A number in the JVM that starts at 0 and only grows. */
struct opd_jvm_counter {
	uint64_t value;
	uint64_t since;		 /* When it was first seen with @value. */
	uint64_t one_less_since; /* When it was first seen with at least @value - 1. */
};

/* What frees.c has read. It starts zeroed. */
struct opd_jvm_frees {
	struct opd_jvm_counter collections, unloads, sweeps, markings, compiles;
	/* The addresses of two performance counters, or 0. */
	uint64_t unloads_address, compiles_address;
	bool has_sought_all;
};

struct opd_jvm {
	struct opd_remote *memory;
	const struct opd_arch *arch;
	struct opd_jvm_layout layout;
	size_t *bytes; /* What the caches take. Other JVMs add to it too. */
	uint64_t time; /* That of the sample in hand. */
	bool wants_only_innermost;
	bool is_walking; /* Addresses are those of its frames, and not any words of its stack. */

	struct opd_jvm_frees frees;
	struct opd_jvm_history methods, blobs;
	/* The classes that were looked at last, by their constant pools. */
	struct opd_jvm_class {
		uint64_t pool, seen;
		uint64_t identity; /* It is 0 if there was no class. */
		uint64_t source, pool_length, holder;
		char *name; /* As in com/shop/Cart. */
		/* The rest is read when a method of it is, and not for a mere look. */
		bool is_described, is_permanent;
		char *file;
	} classes[OPD_JVM_REMEMBERED_CLASSES];
	GArray *codelets; /* The parts of the interpreter, by address. */
};

static inline uint64_t opd_jvm_read(struct opd_jvm *jvm, enum opd_jvm_field field, uint64_t address)
{
	return opd_jvm_field_at(&jvm->layout, field, jvm->memory, address);
}

/* Whether @address is in the code cache. */
static inline bool opd_jvm_has_code(const struct opd_jvm *jvm, uint64_t address)
{
	return address >= jvm->layout.code_start && address < jvm->layout.code_end;
}

/* It is false once the process has ended, or the allowance is spent. */
static inline bool opd_jvm_is_readable(struct opd_jvm *jvm)
{
	uint8_t byte;

	return opd_remote_read(jvm->memory, jvm->layout.interpreter, &byte, 1);
}
