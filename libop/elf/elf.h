/* An open ELF file, its identity and its load segments. */
#pragma once

#include <gelf.h>

#include "libop/bytes.h"
#include "libop/error.h"
#include "libop/store/schema.h"

#define OP_PLT_SECTIONS 4

struct op_elf {
	char *path;
	int fd;
	Elf *elf;
	GElf_Ehdr header;
	char *build_id; /* hexadecimal, or NULL */
	char *content_hash;
	GPtrArray *unpacked; /* the contents of sections that libelf could not decompress */
	bool has_sought_plt;
	struct {
		uint64_t address, size;
	} plt[OP_PLT_SECTIONS];
};

enum op_elf_access {
	OP_ELF_MAP,  /* fastest */
	OP_ELF_READ, /* survives the file being cut short under it */
};

struct op_elf *op_elf_open(const char *path, enum op_elf_access access, GError **error);

/* Takes over @fd, also on failure. @path only names the file. */
struct op_elf *op_elf_adopt(int fd, const char *path, enum op_elf_access access, GError **error);

void op_elf_close(struct op_elf *file);
OP_DEFINE_AUTO(op_elf, op_elf_close)

/* Fills in the identity, size, time and segments of @image. Its text lives as long as @file. */
void op_elf_describe(struct op_elf *file, struct op_image *image);

/* Succeeds if @file is the one that @image describes. */
bool op_elf_check_identity(struct op_elf *file, const struct op_image *image, GError **error);

/* The section @name if it has contents, or NULL. @header may be NULL. */
Elf_Scn *op_elf_section(const struct op_elf *file, const char *name, GElf_Shdr *header);

/* The names of the sections that hold PLT stubs, NULL-terminated. */
extern const char *const op_plt_sections[OP_PLT_SECTIONS + 1];

bool op_elf_is_in_plt(struct op_elf *file, uint64_t address);

/* The contents of @section, decompressed. Empty if it is NULL or unreadable. */
struct op_cursor op_elf_contents(struct op_elf *file, Elf_Scn *section);

/* The build id in a file of bare ELF notes, as the kernel shows its own, or NULL. */
char *op_read_build_id(const char *path);

/* Turns a file offset of @image into its link-time address. False if no segment holds it. */
bool op_image_address(const struct op_image *image, uint64_t offset, uint64_t *address);

/* The reverse of op_image_address(). */
bool op_image_offset(const struct op_image *image, uint64_t address, uint64_t *offset);
