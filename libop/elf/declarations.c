/*
 * Reading names must stay quick, in the recorder as in a report. So DWARF is opened only when the
 * symbols leave a question, and only if it is of modest size. Data that continues in a dwz file is
 * left alone, because libdw would open whatever has that file's path.
 */

#include "libop/elf/declarations.h"

#include <dwarf.h>

#include "libop/elf/dwarf.h"
#include "libop/mapping.h"

#define LARGEST_DEBUG_INFO (32 << 20)
#define USUAL_COMPRESSION 4
#define DEEPEST_NESTING 16
#define MOST_RANGES (1U << 20)

static Dwarf *dwarf_of(struct op_declarations *declarations)
{
	struct op_elf *file = declarations->file;
	GElf_Shdr header;

	if (declarations->is_sought || !file || !op_elf_section(file, ".debug_info", &header) ||
	    header.sh_size > LARGEST_DEBUG_INFO /
				     (header.sh_flags & SHF_COMPRESSED ? USUAL_COMPRESSION : 1) ||
	    op_elf_section(file, ".gnu_debugaltlink", NULL) ||
	    op_elf_section(file, ".debug_sup", NULL))
		return declarations->dwarf;
	declarations->is_sought = true;
	if (file->access == OP_ELF_MAP)
		op_guard_begin();
	declarations->dwarf = op_elf_open_dwarf(file);
	return declarations->dwarf;
}

void op_declarations_clear(struct op_declarations *declarations)
{
	g_clear_pointer(&declarations->defined, g_hash_table_unref);
	g_clear_pointer(&declarations->signs.units, g_hash_table_unref);
	dwarf_end(g_steal_pointer(&declarations->dwarf));
	if (declarations->is_sought && declarations->file->access == OP_ELF_MAP)
		declarations->file->has_changed |= !op_guard_end();
}

enum op_language op_language_of_unit(int language)
{
	switch (language) {
	case DW_LANG_C89:
	case DW_LANG_C:
	case DW_LANG_C99:
	case DW_LANG_C11:
	case 0x2c: /* C17 */
	case DW_LANG_C_plus_plus:
	case DW_LANG_C_plus_plus_03:
	case DW_LANG_C_plus_plus_11:
	case DW_LANG_C_plus_plus_14:
		return OP_LANGUAGE_C;
	case DW_LANG_Ada83:
	case DW_LANG_Ada95:
	case 0x2e: /* Ada 2005 */
	case 0x2f: /* Ada 2012 */
		return OP_LANGUAGE_ADA;
	case DW_LANG_Fortran77:
	case DW_LANG_Fortran90:
	case DW_LANG_Fortran95:
	case DW_LANG_Fortran03:
	case DW_LANG_Fortran08:
	case 0x2d: /* Fortran 2018 */
		return OP_LANGUAGE_FORTRAN;
	default:
		return OP_LANGUAGE_UNKNOWN;
	}
}

static const char *text_of(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;

	return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

typedef void function_visitor(Dwarf_Die *function, void *data);

/* Visits the functions that are defined in @parent, in its modules and in those functions. */
static void visit_functions(Dwarf_Die *parent, function_visitor *visit, void *data, unsigned depth)
{
	Dwarf_Die die;

	for (int status = dwarf_child(parent, &die); !status && depth < DEEPEST_NESTING;
	     status = dwarf_siblingof(&die, &die)) {
		bool is_function = dwarf_tag(&die) == DW_TAG_subprogram &&
				   !dwarf_hasattr(&die, DW_AT_declaration);

		if (is_function)
			visit(&die, data);
		if (is_function || dwarf_tag(&die) == DW_TAG_module)
			visit_functions(&die, visit, data, depth + 1);
	}
}

static void add_name(Dwarf_Die *function, void *names)
{
	const char *name = text_of(function, DW_AT_linkage_name);

	name = name ? name : text_of(function, DW_AT_name);
	if (name)
		g_hash_table_add(names, g_strdup(name));
}

bool op_is_defined(struct op_declarations *declarations, const char *name)
{
	Dwarf *dwarf = dwarf_of(declarations);
	g_autofree char *stem = g_strndup(name, strcspn(name, ".@"));
	Dwarf_Die die;

	if (dwarf && !declarations->defined) {
		declarations->defined =
			g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
		for (Dwarf_CU *unit = NULL;
		     !dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &die, NULL);)
			visit_functions(&die, add_name, declarations->defined, DEEPEST_NESTING - 1);
	}
	return dwarf && g_hash_table_contains(declarations->defined, stem);
}

const char *op_declared_fortran_name(Dwarf_Die *die, const char *linker_name)
{
	const char *name = text_of(die, DW_AT_name);

	/* An OpenMP region has no name of its own, and is given that of its symbol. */
	return name && *name && !strstr(linker_name, "_MOD_") && !strchr(name, '.') ? name : NULL;
}

struct reader {
	GArray *symbols;
	GStringChunk *strings;
};

static void name_procedure(Dwarf_Die *function, void *data)
{
	const struct reader *reader = data;
	Dwarf_Addr base, start, end;

	for (ptrdiff_t at = 0; (at = dwarf_ranges(function, at, &base, &start, &end)) > 0;) {
		struct op_symbol *symbol = op_symtab_find(reader->symbols, start);
		const char *name = symbol && symbol->address == start
					   ? op_declared_fortran_name(function, symbol->name)
					   : NULL;

		if (name)
			symbol->declared_name = g_string_chunk_insert_const(reader->strings, name);
	}
}

/* @budget bounds the work on damaged data, in which every unit could claim every symbol. */
static void set_language(GArray *symbols, Dwarf_Die *unit, enum op_language language,
			 size_t *budget)
{
	struct op_symbol *all = (struct op_symbol *)(void *)symbols->data;
	Dwarf_Addr base, start, end;

	for (ptrdiff_t at = 0; *budget && (at = dwarf_ranges(unit, at, &base, &start, &end)) > 0;) {
		--*budget;
		/* The linker moves the ranges of code that it drops to 0 or 1. */
		for (size_t i = op_upper_bound(all, symbols->len, sizeof(*all), start - 1);
		     *budget && start > 1 && i < symbols->len && all[i].address < end;
		     i++, --*budget)
			all[i].language = (uint8_t)language;
	}
}

void op_read_languages(struct op_declarations *declarations, GArray *symbols, GStringChunk *strings)
{
	struct reader reader = { .symbols = symbols, .strings = strings };
	Dwarf *dwarf = dwarf_of(declarations);
	size_t budget = symbols->len + (size_t)MOST_RANGES;
	Dwarf_Die die;
	uint8_t type;

	for (Dwarf_CU *unit = NULL;
	     dwarf && !dwarf_get_units(dwarf, unit, &unit, NULL, &type, &die, NULL);) {
		enum op_language language = type == DW_UT_compile
						    ? op_language_of_unit(dwarf_srclang(&die))
						    : OP_LANGUAGE_UNKNOWN;

		/* GCC calls it C when link-time optimisation has mixed several languages. */
		if (!language ||
		    (language == OP_LANGUAGE_C && !g_strcmp0(dwarf_diename(&die), "<artificial>")))
			continue;
		set_language(symbols, &die, language, &budget);
		if (language == OP_LANGUAGE_FORTRAN)
			visit_functions(&die, name_procedure, &reader, 0);
	}
}
