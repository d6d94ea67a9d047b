/* A body of code as the collector holds it: shared by its mappings, and open while any exists. */
#pragma once

#include <sys/stat.h>

#include "daemon/tasks/findings.h"
#include "libop/elf/elf.h"

#define OPD_NOT_ELF "it is not an ELF file"
#define OPD_TOO_FEW_DESCRIPTORS "the limit on open files (ulimit -n) was too low to hold it"

struct opd_script_function {
	uint32_t first_line;
	char name[];
};

struct opd_image {
	unsigned references;
	uint64_t serial;	     /* No other image ever has this number. */
	struct op_image description; /* Complete only after opd_image_describe(). */
	bool is_described;
	char *path, *build_id;
	char *problem; /* Why its code cannot be named, or NULL. */

	struct op_elf *elf;  /* NULL if it has no file, or the file could not be opened. */
	struct stat opened;  /* The file's status when it was opened. */
	uint64_t intact_at;  /* When the file was last seen to be unchanged. */
	bool is_distributed; /* The file is one of the distribution's, and lay at its path when
				opened. */
	/* The file was closed to free its mount. @elf still has what was read from it before. */
	bool is_let_go;
	int users;	  /* The mappings of it in running processes. */
	bool is_deferred; /* It is in a sample that has yet to be added to a series. */

	/* Its file is no program but memory for generated code, such as a memfd. */
	bool is_scratch;
	/* Where it lies in another file, from which @elf is a copy. Otherwise this is all zeros. */
	struct {
		uint64_t start, size;
		char *container_path;
		uint64_t container_stamp;
	} member;

	/* Other places for its debug file: below @root, or in @folders. Either may be NULL. */
	char *root;
	const char *const *folders;
	struct opd_findings *findings; /* NULL until it is sampled. */

	struct opd_jit *jit;	 /* Set for generated code, while its process is known. */
	struct opd_rules *rules; /* Made when a stack walk first passes through the image. */
	GArray *frame_ranges; /* The bounds of its functions, once a precise sample needs them. */

	/* What a language module has made of the file, if it is that of a virtual machine. */
	struct {
		bool was_sought;
		struct opd_vm_file *file;
		GDestroyNotify free_file;
	} vm;
	/* This is all zeros unless the image is a script. */
	struct {
		GHashTable *functions; /* Each struct opd_script_function, by its first offset. */
		size_t name_bytes;
		char *source; /* The path of its file, or NULL if none was found. */
		uint32_t
			root; /* A thread below whose root that path is, or 0 for the recorder's. */
	} script;

	/* The symbols of kernel code, sorted by offset. NULL if there are none. */
	GArray *symbols;
	GStringChunk *names;
	/* Set if the image is provisional, and its offsets are kernel addresses (kernel.h). */
	struct opd_kernel *settler;
};

/* Where a sample or a caller was. */
struct opd_location {
	struct opd_image *image;
	uint64_t offset;
	uint64_t base;	/* The address at which offset 0 was mapped. */
	bool is_return; /* The call is the instruction before @offset. */
};

struct opd_image *opd_image_new(enum op_image_kind kind, const char *path);
struct opd_image *opd_image_ref(struct opd_image *image);
void opd_image_unref(struct opd_image *image);
OP_DEFINE_AUTO(opd_image, opd_image_unref)

/* Whether the file that was opened is the distribution's, and lies at the path of @image. */
bool opd_image_lies_in_distribution(const struct opd_image *image);

/* Takes over @elf as the image's file. */
void opd_image_set_file(struct opd_image *image, struct op_elf *elf);

/* Closes the file, and gives whoever still reads it a short time to finish. */
void opd_image_let_go(struct opd_image *image);

/* Undoes opd_image_let_go(), with @fd as the same file opened again. */
void opd_image_take_back(struct opd_image *image, int fd);

/* Whether the open file has been written to since it was opened. */
bool opd_image_was_overwritten(const struct opd_image *image);

/* Returns what the store is to say of @image. A file's hashes come later, with its findings. */
const struct op_image *opd_image_describe(struct opd_image *image);

/* Names a range of @image. */
void opd_image_add_symbol(struct opd_image *image, uint64_t offset, uint64_t size,
			  const char *name);

/* Returns the function at @offset if @image is a script, and otherwise NULL. */
const struct opd_script_function *opd_image_script_function(const struct opd_image *image,
							    uint64_t offset);

/* Fills in the added @symbol that holds @offset. Returns false if there is none. */
bool opd_image_find_symbol(const struct opd_image *image, uint64_t offset,
			   struct op_stored_symbol *symbol);
