/* A sampled image as reports see it: the file that ran, if it can be found, and its symbols. */
#pragma once

#include "libop/elf/symtab.h"
#include "libop/store/tables.h"
#include "libpp/image/late_symbols.h"
#include "libpp/image/locate.h"
#include "libpp/image/sources.h"

struct pp_image {
	const struct op_image_entry *entry;
	const char *path;
	const char *short_path; /* The end of @path that names it, if it is a script. Else NULL. */
	const struct pp_search *search;

	/* The fields below are filled in when they are first needed. */
	bool is_open;
	struct op_elf *file;  /* The file that ran, or NULL. */
	struct op_elf *debug; /* Its separate debug file, or NULL. */
	GError *missing;      /* Why there is no @file, until a note has said so. */
	uint64_t kernel_text; /* The address of offset 0 in a vmlinux. It is 0 in other images. */
	struct pp_stored_names names;
	struct op_functions functions;
	/*
	 * The named ones of @functions. If the file is gone, they are those that were sampled, with
	 * their namesakes and the closures that are numbered with them.
	 */
	GArray *symbols;
	struct pp_late_symbols late_symbols;
	GHashTable *codes; /* The struct op_stored_code of generated functions, by address. */
	bool has_sought_sources;
	char *kept;	    /* Where the session would have its copy. @sources refers to this. */
	bool lacks_inlines; /* The note that inlined functions are missing has been made. */
	struct pp_sources *sources; /* NULL if the image has no DWARF. */
};

/* Opens nothing yet. The arguments must outlive the image. */
struct pp_image *pp_image_new(const struct op_image_entry *entry, const struct pp_search *search);
void pp_image_free(struct pp_image *image);

/* Returns the virtual address of the stored @offset, or @offset itself if that is unknown. */
uint64_t pp_image_address(struct pp_image *image, uint64_t offset);

/* Returns the function that holds @address, or NULL. It lives as long as the image. */
const struct op_symbol *pp_image_symbol(struct pp_image *image, uint64_t address);

/* Like that, but returns the function itself if @address is in a part of it, such as f.cold. */
const struct op_symbol *pp_image_whole_symbol(struct pp_image *image, uint64_t address);

bool pp_image_is_go(const struct pp_image *image);

static inline bool pp_image_is_script(const struct pp_image *image)
{
	return image->entry->image.kind == OP_IMAGE_SCRIPT;
}

/* Looks for the image's file and debug file, once. The other functions here do so as needed. */
void pp_image_open(struct pp_image *image);

/* Whether the image has debug data, and so little that reading it takes no noticeable time. */
bool pp_image_has_quick_sources(struct pp_image *image);

/* Returns the dwz file that holds a part of the image's debug data, or NULL. */
const struct op_elf *pp_image_shared_file(struct pp_image *image);

/* Returns the .dwo file or .dwp package that describes the code at @address, or NULL. */
const struct pp_split_file *pp_image_split_file(struct pp_image *image, uint64_t address);

/* Returns the file and line of @address, as far as they are known. */
struct pp_source pp_image_line(struct pp_image *image, uint64_t address);

/* Returns the name and declaration of the function compiled at @address, as far as known. */
struct pp_source pp_image_function(struct pp_image *image, uint64_t address);

/*
 * Returns the file and line at which the function that starts at @address begins. If its first
 * instruction belongs to inlined code or to another file, that is the line of its declaration.
 */
struct pp_source pp_image_start(struct pp_image *image, uint64_t address);

/*
 * Fills @chain, a GArray of struct pp_source, with the inline chain of @address, innermost first.
 * The chain has at least one step.
 */
void pp_image_chain(struct pp_image *image, uint64_t address, GArray *chain);

/* Makes pp_image_chain() quicker for the @count @addresses. */
void pp_image_read_ahead(struct pp_image *image, const uint64_t *addresses, size_t count);

/*
 * Returns @size bytes from @address, or as many as its segment or generated function has left. The
 * cursor is empty if there are none, and lasts until the next call.
 */
struct op_cursor pp_image_code(struct pp_image *image, uint64_t address, uint64_t size);

/* Returns where in the image's file @address is, or 0 if it is not there. */
uint64_t pp_image_file_offset(struct pp_image *image, uint64_t address);

/* Whether the image is the kernel's, a module's or a BPF program's. */
bool pp_image_is_kernel(const struct pp_image *image);
