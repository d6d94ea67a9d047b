/* The few facts about functions that are taken from DWARF when names are read, and so are stored.
 */
#pragma once

#include <elfutils/libdw.h>

#include "libop/elf/symtab.h"

/* Set @file to the one with the debug data, or to NULL. Nothing is read before it is needed. */
struct op_declarations {
	struct op_elf *file;

	bool is_sought;
	Dwarf *dwarf;
	GHashTable *defined; /* The names of the functions that the sources define. */

	/* What all symbols of the image show, those of data and the undefined ones too. */
	struct op_language_signs {
		bool has_gnat, has_fortran;
		/* "camlGrid__" for a module of OCaml, "grid" for a unit of Ada. NULL until read. */
		GHashTable *units;
	} signs;
};

/* If the file changed while it was read, op_elf_has_changed() says so after this. */
void op_declarations_clear(struct op_declarations *declarations);

/* Whether the sources define a function with the linker name @name. False if that is unknown. */
bool op_is_defined(struct op_declarations *declarations, const char *name);

/*
 * Gives each of the finished @symbols the language of its unit, and a declared name where it needs
 * one, with the text in @strings. Those that no unit of a known language holds stay as they are.
 */
void op_read_languages(struct op_declarations *declarations, GArray *symbols,
		       GStringChunk *strings);

/* Converts a DW_LANG constant. */
enum op_language op_language_of_unit(int language);

/* Returns the name of the Fortran procedure @die if @linker_name does not show it, or else NULL. */
const char *op_declared_fortran_name(Dwarf_Die *die, const char *linker_name);
