/* Copies of sampled files, shared by the sessions of a directory and named by identity. */
#pragma once

#include <inttypes.h>

#include "libop/store/schema.h"
#include "libop/store/store.h"

#define OP_KEPT_DEBUG_SUFFIX ".debug"
#define OP_KEPT_SHARED_SUFFIX ".dwz"
#define OP_KEPT_PACKAGE_SUFFIX ".dwp"
#define OP_KEPT_OBJECT_SUFFIX ".dwo-%016" PRIx64 /* A format, for the id of the unit. */
#define OP_KEPT_NAMES_SUFFIX ".names"

/* Returns the name of the copy of @image followed by @suffix, or NULL if it has no identity. */
char *op_kept_name(const struct op_image *image, const char *suffix);

/* Returns the suffix of the copy of the source file @name, which may have changed since it ran. */
char *op_kept_source_suffix(const char *name, bool is_newer);

/* Returns the path of op_kept_name() in the session directory @directory, or NULL. */
char *op_kept_path(const char *directory, const struct op_image *image, const char *suffix);

/* Returns the bytes that the kept files take. */
uint64_t op_kept_size(const struct op_store *store);

/* Removes the kept files that no session names. Does nothing unless all sessions are readable. */
void op_kept_prune(struct op_store *store);

struct op_kept_request {
	const struct op_image
		*image; /* The copy is for this image, whose other files are spared. */
	uint64_t size;
	uint64_t quota;	 /* The most bytes that all kept files may take. */
	bool may_remove; /* The copies that were used longest ago may go to make room. */
};

/* Succeeds if a new copy fits within the quota and on the disk. No image loses its names for it. */
bool op_kept_make_room(struct op_store *store, const struct op_kept_request *request,
		       GError **error);

/* Whether there is a kept file @name. If so, it counts as used now. */
bool op_kept_touch(const struct op_store *store, const char *name);

/* Whether all who can get at @store may see what is in the open file @fd. */
bool op_kept_may_show(const struct op_store *store, int fd);

/*
 * Creates a kept file under a hidden name, and returns its descriptor or -1. Only we can read it,
 * unless @is_shown. A process can make only one at a time, and ends it with op_kept_finish_copy().
 */
int op_kept_start_file(struct op_store *store, bool is_shown, GError **error);

/* Starts a kept file with the contents of @from. Others can read it only if they can reach @from.
 */
int op_kept_start_copy(struct op_store *store, int from, GError **error);

/* Gives the hidden copy its @name, or removes it if @name is NULL. */
bool op_kept_finish_copy(struct op_store *store, const char *name, GError **error);

/* Gives the copy in progress the modification time @time. */
void op_kept_date_copy(const struct op_store *store, struct timespec time);
