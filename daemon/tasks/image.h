/* A body of code as the collector holds it: shared by its mappings, and open while any exists. */
#pragma once

#include <sys/stat.h>

#include "libop/elf/elf.h"

struct opd_image {
	unsigned references;
	uint64_t serial; /* never used for another image */
	struct op_image description;
	bool is_described;
	char *path, *build_id, *problem;

	struct op_elf *elf; /* NULL if it has no file, or the file could not be opened */
	struct stat opened; /* the file as it was then */
	uint64_t intact_at; /* when it was last seen to be still so */

	struct opd_jit *jit;	 /* of generated code, while its process is known */
	struct opd_rules *rules; /* made when a stack first passes through it */

	GArray *symbols; /* struct op_stored_symbol by offset, for code without a file; or NULL */
	GStringChunk *names;
	bool has_adopted_names;
};

/* Where a sample or a caller was. */
struct opd_location {
	struct opd_image *image;
	uint64_t offset;
	uint64_t base; /* the address of offset 0 */
	bool is_return;
};

struct opd_image *opd_image_new(enum op_image_kind kind, const char *path);
struct opd_image *opd_image_ref(struct opd_image *image);
void opd_image_unref(struct opd_image *image);
OP_DEFINE_AUTO(opd_image, opd_image_unref)

/* Takes over @elf as the image's file. */
void opd_image_set_file(struct opd_image *image, struct op_elf *elf);

/* Whether the open file has been written to since it was opened. */
bool opd_image_was_overwritten(const struct opd_image *image);

/* Whether the open file is one of the distribution's, and still lies at its path. */
bool opd_image_lies_in_distribution(const struct opd_image *image);

/* What the store is to say of @image. The first call may read the whole file. */
const struct op_image *opd_image_describe(struct opd_image *image);

/* Takes over @names, which holds the names of all symbols to come, so that none is copied. */
void opd_image_adopt_names(struct opd_image *image, GStringChunk *names);

/* Symbols must be added in order of offset. */
void opd_image_add_symbol(struct opd_image *image, uint64_t offset, uint64_t size,
			  const char *name);

/* The added symbol that holds @offset, or NULL. */
const struct op_stored_symbol *opd_image_find_symbol(const struct opd_image *image,
						     uint64_t offset);
