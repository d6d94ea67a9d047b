/* Decides which sampled files are copied into the session directory, and copies them. */
#pragma once

#include "daemon/tasks/image.h"
#include "libop/files.h"
#include "libop/store/store.h"

#define OPD_DEFAULT_KEEP_QUOTA (UINT64_C(2) << 30)

enum opd_keep {
	OPD_KEEP_AUTO, /* All but the distribution's files, and toolchains without lines. */
	OPD_KEEP_ALL,
	OPD_KEEP_NONE,
};

/* The policies by name, in the order of their enum, NULL-terminated. */
extern const char *const opd_keep_names[];

struct opd_image_copier {
	struct op_store *store;
	enum opd_keep policy;
	uint64_t quota; /* The most bytes that all kept files in @store may take. */
};

/* One file to copy. */
struct opd_copy {
	const struct op_image *image; /* With its hashes. */
	struct op_elf *file;
	const struct stat *status; /* Of @file, when it was hashed. */
	bool is_public;		   /* All who can read the store may see @file, wherever it lies. */
	struct opd_findings *findings;
	const struct op_permit *permit;
};

/* Whether the policy may ask for a copy of @image. This reads nothing of its file. */
bool opd_may_want_copy(const struct opd_image_copier *copier, const struct opd_image *image);

/* Copies the file and its debug file, if the policy asks for that and the store lacks them. */
bool opd_keep_copy(const struct opd_image_copier *copier, const struct opd_copy *copy,
		   GError **error);

/* Copies the source @fd of a script, unless the store has it. @copy needs no file. */
bool opd_keep_script(const struct opd_image_copier *copier, const struct opd_copy *copy, int fd,
		     GError **error);

/* Stores the names in @findings where only we can read them, unless the store has them. */
bool opd_keep_private_names(struct op_store *store, const struct op_image *image,
			    const struct opd_findings *findings, GError **error);
