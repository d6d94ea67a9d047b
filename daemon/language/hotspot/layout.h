/* Where a HotSpot JVM keeps what the module reads, as the JVM itself describes it. */
#pragma once

#include "daemon/language/remote.h"
#include "libop/elf/elf.h"

/* Every field that is read lies within this many bytes of the start of its structure. */
#define OPD_JVM_LARGEST_STRUCTURE 512
#define OPD_JVM_MOST_HEAPS 8

/* The variables that libjvm.so exports, each without its "gHotSpotVM". */
enum opd_jvm_export {
	OPD_JVM_STRUCTS,
	OPD_JVM_STRUCT_STRIDE,
	OPD_JVM_STRUCT_TYPE_NAME,
	OPD_JVM_STRUCT_FIELD_NAME,
	OPD_JVM_STRUCT_TYPE_STRING,
	OPD_JVM_STRUCT_IS_STATIC,
	OPD_JVM_STRUCT_OFFSET,
	OPD_JVM_STRUCT_ADDRESS,
	OPD_JVM_TYPES,
	OPD_JVM_TYPE_STRIDE,
	OPD_JVM_TYPE_NAME,
	OPD_JVM_TYPE_IS_UNSIGNED,
	OPD_JVM_TYPE_SIZE,
	OPD_JVM_EXPORTS
};

struct opd_jvm_build {
	uint16_t machine;
	uint64_t exports[OPD_JVM_EXPORTS]; /* Their ELF addresses, or 0. */
	uint64_t sweeps, marking_epoch;	   /* The same for two variables that are not exported. */
};

/* layout.c has HotSpot's name for each, and the versions that have it. */
enum opd_jvm_field {
	OPD_JVM_BLOCK_USED,
	OPD_JVM_BLOB_NAME,
	OPD_JVM_BLOB_SIZE,
	OPD_JVM_BLOB_FRAME_SIZE,
	OPD_JVM_BLOB_FRAME_COMPLETE,
	OPD_JVM_BLOB_OOP_MAPS,
	OPD_JVM_BLOB_CODE_BEGIN,
	OPD_JVM_BLOB_CODE_OFFSET,
	OPD_JVM_BLOB_DATA_OFFSET,
	OPD_JVM_BLOB_MUTABLE_DATA,
	OPD_JVM_BLOB_RELOCATION_SIZE,
	OPD_JVM_OOP_MAP_COUNT,
	OPD_JVM_NMETHOD_METHOD,
	OPD_JVM_NMETHOD_COMPILE_ID,
	OPD_JVM_NMETHOD_STATE,
	OPD_JVM_NMETHOD_STUB_OFFSET,
	OPD_JVM_NMETHOD_ORIG_PC_OFFSET,
	OPD_JVM_NMETHOD_DEOPT_BEGIN,
	OPD_JVM_NMETHOD_DEOPT_MH_BEGIN,
	OPD_JVM_NMETHOD_DEOPT_OFFSET,
	OPD_JVM_NMETHOD_DEOPT_MH_OFFSET,
	OPD_JVM_NMETHOD_METADATA_OFFSET,
	OPD_JVM_NMETHOD_PCS_OFFSET,
	OPD_JVM_NMETHOD_DEPENDENCIES_OFFSET,
	OPD_JVM_NMETHOD_SCOPES_BEGIN,
	OPD_JVM_NMETHOD_SCOPES_OFFSET,
	OPD_JVM_NMETHOD_IMMUTABLE_DATA,
	OPD_JVM_PC_OFFSET,
	OPD_JVM_PC_SCOPE,
	OPD_JVM_METHOD_CONST,
	OPD_JVM_CONST_POOL,
	OPD_JVM_CONST_WORDS,
	OPD_JVM_CONST_FLAGS,
	OPD_JVM_CONST_CODE_SIZE,
	OPD_JVM_CONST_NAME_INDEX,
	OPD_JVM_POOL_HOLDER,
	OPD_JVM_POOL_LENGTH,
	OPD_JVM_POOL_SOURCE_INDEX,
	OPD_JVM_CLASS_SOURCE_INDEX,
	OPD_JVM_CLASS_NAME,
	OPD_JVM_CLASS_LOADER,
	OPD_JVM_LOADER_OBJECT,
	OPD_JVM_LOADER_NEXT,
	OPD_JVM_LOADER_IS_HIDDEN,
	OPD_JVM_SYMBOL_LENGTH,
	OPD_JVM_SYMBOL_BODY,
	OPD_JVM_QUEUE_BUFFER,
	OPD_JVM_QUEUE_END,
	OPD_JVM_CODELET_SIZE,
	OPD_JVM_CODELET_DESCRIPTION,
	OPD_JVM_HEAP_COLLECTIONS,
	OPD_JVM_COUNTERS_ACCESSIBLE,
	OPD_JVM_COUNTERS_USED,
	OPD_JVM_COUNTERS_FIRST,
	OPD_JVM_COUNTER_LENGTH,
	OPD_JVM_COUNTER_NAME,
	OPD_JVM_COUNTER_DATA,
	OPD_JVM_FIELDS
};

enum opd_jvm_type {
	OPD_JVM_HEAP_BLOCK,
	OPD_JVM_PC_DESC,
	OPD_JVM_CONST_METHOD,
	OPD_JVM_CONSTANT_POOL,
	OPD_JVM_TYPE_COUNT
};

/* A part of the code cache. Its map has a byte for each segment. */
struct opd_jvm_heap {
	uint64_t start, end, map;
	unsigned segment_bits;
};

struct opd_jvm_layout {
	unsigned version; /* As in "Java 17". */
	struct opd_jvm_place {
		uint16_t offset;
		uint8_t size; /* 0 if this version lacks the field. */
		bool is_unsigned;
	} fields[OPD_JVM_FIELDS];
	uint16_t sizes[OPD_JVM_TYPE_COUNT]; /* None is 0 or above OPD_JVM_LARGEST_STRUCTURE. */
	struct opd_jvm_heap heaps[OPD_JVM_MOST_HEAPS];
	size_t heap_count;
	uint64_t code_start, code_end; /* Around all heaps. */
	uint64_t interpreter;	       /* Its StubQueue. */
	bool keeps_frame_pointers;     /* -XX:+PreserveFramePointer. */
	bool polls_in_all_loops;       /* -XX:+UseCountedLoopSafepoints. */
	uint64_t heap;		       /* That of Java's objects. */
	uint64_t counters;	       /* The performance counters, or 0. */
	/* The addresses of variables. The last two may be 0. */
	uint64_t interpreter_variable, may_redefine, sweeps, marking_epoch;
};

/* Returns NULL unless @elf is HotSpot. g_free() releases the result. */
struct opd_jvm_build *opd_jvm_recognise(struct op_elf *elf);

enum opd_jvm_reading {
	OPD_JVM_NOT_DESCRIBED, /* There is no description, or not yet. */
	OPD_JVM_NOT_STARTED,
	OPD_JVM_NOT_KNOWN, /* *@problem says why, and is the caller's to free. */
	OPD_JVM_READY,
};

/* @layout starts zeroed, and keeps what makes the next try cheap. */
enum opd_jvm_reading opd_jvm_read_layout(struct opd_jvm_layout *layout,
					 const struct opd_jvm_build *build, uint64_t bias,
					 struct opd_remote *memory, char **problem);

/* Returns @field of the copy @structure, or 0 if this version lacks it. */
uint64_t opd_jvm_field_in(const struct opd_jvm_layout *layout, enum opd_jvm_field field,
			  const uint8_t structure[OPD_JVM_LARGEST_STRUCTURE]);

/* The same for the structure at @address. It is 0 too if that cannot be read. */
uint64_t opd_jvm_field_at(const struct opd_jvm_layout *layout, enum opd_jvm_field field,
			  struct opd_remote *memory, uint64_t address);

/* Reads a number in HotSpot's UNSIGNED5 coding, which has avoided null bytes since Java 20. */
uint32_t opd_jvm_take_number(const struct opd_jvm_layout *layout, struct op_cursor *in);
