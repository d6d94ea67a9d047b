/* Machine code as text, through libopcodes. Use it from one thread only. */
#pragma once

#include "libpp/image/demangle.h"
#include "libpp/image/image.h"

struct pp_instruction {
	uint64_t address; /* the virtual address in the file */
	uint64_t size;
	char *text;
	uint64_t target; /* the code address that it names, or 0 */
};

struct pp_disassembler;

/* @options are objdump's -M options, or NULL. Fails if the image has no code that can be read. */
struct pp_disassembler *pp_disassembler_new(struct pp_image *image, const char *options,
					    enum pp_demangling demangling, GError **error);
void pp_disassembler_free(struct pp_disassembler *disassembler);
OP_DEFINE_AUTO(pp_disassembler, pp_disassembler_free)

/* The instruction at @address, which takes at least a byte even if it is none. Free its text. */
struct pp_instruction pp_disassemble(struct pp_disassembler *disassembler, uint64_t address);

/* The name of the section that holds @address, and of the file's format as binutils has it. */
const char *pp_section_name(const struct pp_image *image, uint64_t address);
const char *pp_format_name(const struct pp_image *image);
