/*
 * C programs have names like Ada's grid__relax, OCaml's camlGrid__relax_81 and Fortran's relax_,
 * and one program can mix these languages. So the shape of a name only raises the question. The
 * answer is the language of its unit in the debug data. Without that, it comes from
 *
 *  - the name of its source file, which the symbol table has for a local function; or
 *  - the other symbols that the compiler makes for a unit: camlGrid__frametable in OCaml, and
 *    grid_E, gridS or gridB in a program with GNAT's run-time library.
 *
 * The names of D, of Free Pascal and of Fortran's modules are too odd for chance, and need no
 * language. Only a unit or a file in C speaks against them.
 */

#include "libop/elf/languages.h"

#include "libop/elf/window.h"

#define OCAML_MARK "frametable"

static enum op_language language_of_file(const char *file)
{
	static const struct {
		const char *suffix;
		enum op_language language;
	} kinds[] = {
		{ ".c", OP_LANGUAGE_C },	 { ".adb", OP_LANGUAGE_ADA },
		{ ".ads", OP_LANGUAGE_ADA },	 { ".f", OP_LANGUAGE_FORTRAN },
		{ ".for", OP_LANGUAGE_FORTRAN }, { ".f90", OP_LANGUAGE_FORTRAN },
		{ ".f95", OP_LANGUAGE_FORTRAN }, { ".f03", OP_LANGUAGE_FORTRAN },
		{ ".f08", OP_LANGUAGE_FORTRAN },
	};
	const char *suffix = file ? strrchr(file, '.') : NULL;

	for (size_t i = 0; suffix && i < G_N_ELEMENTS(kinds); i++) {
		if (!g_ascii_strcasecmp(suffix, kinds[i].suffix))
			return kinds[i].language;
	}
	return OP_LANGUAGE_UNKNOWN;
}

static bool looks_like_ada(const char *name)
{
	return g_str_has_prefix(name, "_ada_") || (g_ascii_islower(*name) && strstr(name, "__"));
}

static bool looks_like_ocaml(const char *name)
{
	return g_str_has_prefix(name, "caml") && g_ascii_isupper(name[strlen("caml")]);
}

/* Whether reports demangle @name without being told its language, though it is not C++ or Rust. */
static bool needs_no_language(const char *name)
{
	if (*name != '_')
		return strstr(name, "_$$_");
	return name[1] == 'D' || (name[1] == '_' && strstr(name, "_MOD_"));
}

static bool raises_question(const struct op_symbol *symbol)
{
	const char *name = symbol->name;

	return !symbol->is_cplusplus_or_rust &&
	       (looks_like_ada(name) || looks_like_ocaml(name) || needs_no_language(name) ||
		g_str_has_suffix(name, "_") ||
		language_of_file(symbol->file) == OP_LANGUAGE_FORTRAN);
}

/* The unit of grid__cells__relax is grid, and the program _ada_solve is the unit solve. */
static char *ada_unit_of(const char *name)
{
	name += g_str_has_prefix(name, "_ada_") ? strlen("_ada_") : 0;

	const char *end = strstr(name, "__");

	return g_strndup(name, end ? (size_t)(end - name) : strlen(name));
}

static void read_sign(struct op_language_signs *signs, const GElf_Sym *entry, const char *name)
{
	if (GELF_ST_TYPE(entry->st_info) == STT_FILE)
		signs->has_fortran |= language_of_file(name) == OP_LANGUAGE_FORTRAN;
	signs->has_fortran |= g_str_has_prefix(name, "_gfortran_");
	signs->has_gnat |= g_str_has_prefix(name, "__gnat_");
	if (looks_like_ocaml(name) && g_str_has_suffix(name, OCAML_MARK))
		g_hash_table_add(signs->units, g_strndup(name, strlen(name) - strlen(OCAML_MARK)));
	if (GELF_ST_TYPE(entry->st_info) != STT_OBJECT || !g_ascii_islower(*name))
		return;

	size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_");

	if (name[length] && !name[length + 1] && strchr("BES", name[length])) {
		g_autofree char *unit = g_strndup(name, length - (name[length] == 'E'));

		g_hash_table_add(signs->units, ada_unit_of(unit));
	}
}

static void read_signs(struct op_language_signs *signs, const struct op_elf *file)
{
	Elf_Scn *section = op_elf_section(file, ".symtab", NULL);
	GElf_Sym entry;

	section = section ? section : op_elf_section(file, ".dynsym", NULL);

	OP_SCOPED(op_symbol_windows_clear)
	struct op_symbol_windows table = op_symbol_windows_on(file, section, OP_LONG_PIECE);

	signs->units = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	for (size_t i = 1; op_window_symbol(&table.entries, i, &entry); i++) {
		/* The names of the file's own functions, which are most, show nothing. */
		bool is_own_function =
			GELF_ST_TYPE(entry.st_info) == STT_FUNC && entry.st_shndx != SHN_UNDEF;
		const char *name =
			is_own_function ? NULL : op_window_string(&table.names, entry.st_name);

		if (name && strncmp(name, "_Z", 2) != 0)
			read_sign(signs, &entry, name);
	}
}

/* A module's name is followed by "__", or from OCaml 5.1 on by a dot. */
static bool is_in_ocaml_unit(const struct op_language_signs *signs, const char *name)
{
	g_autofree char *unit = g_strndup(name, 256);

	for (size_t length = strlen(unit); length; unit[--length] = '\0') {
		if (strchr("_.", unit[length - 1]) && g_hash_table_contains(signs->units, unit))
			return true;
	}
	return false;
}

static enum op_language infer_language(const struct op_language_signs *signs,
				       const struct op_symbol *symbol)
{
	if (looks_like_ocaml(symbol->name) && is_in_ocaml_unit(signs, symbol->name))
		return OP_LANGUAGE_OCAML;
	if (language_of_file(symbol->file) || !signs->has_gnat || !looks_like_ada(symbol->name))
		return language_of_file(symbol->file);

	g_autofree char *unit = ada_unit_of(symbol->name);

	return g_hash_table_contains(signs->units, unit) ? OP_LANGUAGE_ADA : OP_LANGUAGE_UNKNOWN;
}

void op_find_languages(GArray *symbols, const struct op_elf *file,
		       struct op_declarations *declarations, GStringChunk *strings)
{
	struct op_symbol *all = (struct op_symbol *)(void *)symbols->data;
	struct op_language_signs *signs = &declarations->signs;
	bool has_question = false, has_odd_name = false;

	for (guint i = 0; i < symbols->len; i++) {
		if (all[i].language || !raises_question(&all[i]))
			continue;
		if (!signs->units)
			read_signs(signs, file);
		has_question = true;
		has_odd_name |= needs_no_language(all[i].name);
		all[i].language = (uint8_t)infer_language(signs, &all[i]);
	}
	if (has_odd_name || (has_question && (signs->has_gnat || signs->has_fortran)))
		op_read_languages(declarations, symbols, strings);
}
