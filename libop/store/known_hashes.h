/* The hashes of large files, remembered from one recording to the next by the files' stamps. */
#pragma once

#include "libop/store/schema.h"
#include "libop/store/store.h"

#define OP_HASHES_FILE "hashes"

/* Fills in @hashes and returns true, if those of the file with @stamp are remembered. */
bool op_recall_hashes(const struct op_store *store, uint64_t stamp, struct op_hashes *hashes);

/* A failure is silent, as it only means that the file will be hashed again. */
void op_remember_hashes(const struct op_store *store, uint64_t stamp,
			const struct op_hashes *hashes);
