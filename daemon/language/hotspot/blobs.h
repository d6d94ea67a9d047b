/* The blobs of the code cache: compiled methods, the interpreter, and stubs. */
#pragma once

#include "daemon/language/hotspot/methods.h"

enum opd_jvm_code {
	OPD_JVM_COMPILED,
	OPD_JVM_WRAPPER, /* It calls a native method for compiled code. */
	OPD_JVM_LINK, /* It passes a call on to the target of a method handle, and has no frame. */
	OPD_JVM_INTERPRETER,
	OPD_JVM_ADAPTER,  /* It moves arguments between the two conventions, and has no frame. */
	OPD_JVM_DISPATCH, /* It picks the target of a call, and has no frame. */
	OPD_JVM_STUB,
};

struct opd_jvm_blob {
	struct opd_jvm_tenant tenant;
	uint64_t identity;
	size_t bytes, *all_bytes;
	GHashTable *sites; /* sites.c fills it, and adds to @bytes. */

	enum opd_jvm_code kind;
	uint64_t code, code_end;
	uint32_t frame_size; /* In bytes and with the return address, or 0. */

	/* The rest is for compiled methods and wrappers. */
	uint64_t read_at, method_address;
	struct opd_jvm_method *method; /* NULL until sites.c has been able to read it. */
	uint64_t frame_complete;       /* The end of the prologue. */
	uint64_t stubs;		       /* From here on, the code only passes calls on. */
	/* A frame that is to be deoptimised returns to one of these, and keeps its own address. */
	uint64_t deopt_handlers[2];
	uint64_t own_address_offset;
	uint64_t records, records_end, scopes, metadata, oop_maps;
};

/* A part of the interpreter. */
struct opd_jvm_codelet {
	uint64_t start, end;
	enum opd_jvm_role {
		OPD_JVM_BYTECODE,  /* It runs in a frame that has been made. */
		OPD_JVM_ENTRY,	   /* It makes a frame. */
		OPD_JVM_INTRINSIC, /* It stands in for a method, and makes no frame. */
		OPD_JVM_RESUME,	   /* Callees return here, though no call comes before. */
	} role;
};

extern const struct opd_jvm_history_ops opd_jvm_blob_ops;

/* Whether @blob is still there, and what it points to has not been freed. */
bool opd_jvm_is_intact(struct opd_jvm *jvm, const struct opd_jvm_blob *blob);

/* Returns a codelet without an end if the interpreter has none at @address. */
struct opd_jvm_codelet opd_jvm_find_codelet(struct opd_jvm *jvm, uint64_t address);
