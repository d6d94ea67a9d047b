/* Names for the C++ functions that g++ gives no linker name in DWARF: those of one file only. */
#pragma once

#include <elfutils/libdw.h>

/* The entry that first declared the function that @die defines, or is an inlined copy of. */
Dwarf_Die pp_first_declaration(Dwarf_Die die);

/*
 * The name of @declaration after those of the namespaces, types and functions around it, as in
 * main::{lambda}::operator(). Sets *@parent to the innermost of them, or else to the unit.
 */
char *pp_scoped_name(Dwarf_Die *declaration, Dwarf_Die *parent);
