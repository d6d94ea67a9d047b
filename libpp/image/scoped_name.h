/* What tells functions of C++ apart where DWARF has no linker name, or that has only a number. */
#pragma once

#include <elfutils/libdw.h>
#include <glib.h>
#include <stdbool.h>

/* The entry that first declared the function that @die defines, or is an inlined copy of. */
Dwarf_Die pp_first_declaration(Dwarf_Die die);

/* The table @children of the functions below. It remembers those of each entry that they visit. */
GHashTable *pp_children_new(void);

/* Finds what declares the first lambda among the type arguments of @declaration or its class. */
bool pp_find_lambda_argument(GHashTable *children, Dwarf_Die *declaration, Dwarf_Die *lambda);

/*
 * The name of @declaration after those of the namespaces, types and functions around it, as in
 * main::{lambda}::operator(). Sets *@parent to the innermost of them, or else to the unit.
 */
char *pp_scoped_name(GHashTable *children, Dwarf_Die *declaration, Dwarf_Die *parent);
