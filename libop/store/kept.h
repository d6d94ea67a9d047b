/* Copies of sampled files, shared by the sessions of a directory and named by identity. */
#pragma once

#include "libop/store/schema.h"
#include "libop/store/store.h"

#define OP_KEPT_DEBUG_SUFFIX ".debug"
#define OP_KEPT_SHARED_SUFFIX ".dwz"

/* The file name of @image's copy followed by @suffix, or NULL if it has no identity. */
char *op_kept_name(const struct op_image *image, const char *suffix);

/* Where the session directory @directory would hold that file, or NULL. */
char *op_kept_path(const char *directory, const struct op_image *image, const char *suffix);

/* The bytes that the kept files take. */
uint64_t op_kept_size(const struct op_store *store);

/* Removes the kept files that no session names. Does nothing unless all sessions are readable. */
void op_kept_prune(struct op_store *store);

/*
 * Copies the open file @from into the store under a hidden name, no more readable than it is, and
 * returns the copy's descriptor or -1. A process makes one copy at a time.
 */
int op_kept_start_copy(struct op_store *store, int from, GError **error);

/* Gives that copy its @name, or removes it if that is NULL. */
bool op_kept_finish_copy(struct op_store *store, const char *name, GError **error);
