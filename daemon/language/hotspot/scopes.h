/* Which Java frames an address of a compiled method stands for. */
#pragma once

#include "daemon/language/hotspot/blobs.h"

#define OPD_JVM_DEEPEST_INLINING 128

/* The records of a compiled method. Each ties an address to a scope. */
struct opd_jvm_records {
	struct opd_jvm *jvm;
	const struct opd_jvm_blob *blob;
	size_t count;
	struct opd_jvm_record {
		uint64_t address;
		uint32_t scope;
	} * items; /* By address. g_free() releases them. */
};

/* Returns false if they cannot be read. */
bool opd_jvm_read_records(struct opd_jvm_records *records, struct opd_jvm *jvm,
			  const struct opd_jvm_blob *blob);

/* Returns the record of just @address, or NULL. */
const struct opd_jvm_record *opd_jvm_find_record(const struct opd_jvm_records *records,
						 uint64_t address);

/*
 * Fills in the frames at @address, the innermost first, and returns their number, which is at
 * least 1. It takes no references.
 */
size_t opd_jvm_frames_at(const struct opd_jvm_records *records, uint64_t address,
			 struct opd_jvm_frame frames[OPD_JVM_DEEPEST_INLINING]);
