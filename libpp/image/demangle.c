/*
 * libiberty, through libbfd, reads the names of C++, Rust, D, Ada and gcj's Java. The others are
 * read here:
 *
 *     gfortran      __grid_MOD_relax                      grid::relax
 *     OCaml         camlStdlib__List__map_236             Stdlib.List.map
 *     Free Pascal   P$APP$_$TGRID_$__$$_STEP$LONGINT      APP.TGRID.STEP(LONGINT)
 *
 * In each language, what a compiler or the linker adds to a name is shown as it is in C++.
 */

#include "libpp/image/demangle.h"

#include <bfd.h>
#include <stdlib.h>

/* The flags are those of libiberty's demangle.h, which not every distribution installs. */
#define WITH_PARAMETERS 1
#define WITH_QUALIFIERS 2
#define AS_JAVA (1 << 2)
#define AS_ADA (1 << 15)
#define AS_D (1 << 16)

/* libiberty's reader of D has no limit of its own on nesting. */
#define LONGEST_D_NAME 4096
#define DIGITS "0123456789"

const char *const pp_demangling_names[] = { "normal", "none", "smart", NULL };

/* libbfd must be initialised before any call to it, here or in the disassembler. */
__attribute__((constructor)) static void start_bfd(void)
{
	bfd_init();
}

/* Only gcj marks the result of a method, with a J after its name. */
static bool is_java(const char *name)
{
	char *at = (char *)name + strlen("_ZN");

	if (!g_str_has_prefix(name, "_ZN"))
		return false;
	while (g_ascii_isdigit(*at)) {
		size_t length = strtoul(at, &at, 10);

		at += strnlen(at, length);
	}
	return g_str_has_prefix(at, "EJ");
}

static char *demangle_ada(const char *name)
{
	g_autofree char *demangled = bfd_demangle(NULL, name, AS_ADA);

	if (demangled && *demangled != '<')
		return g_steal_pointer(&demangled);
	if (!g_ascii_islower(*name))
		return NULL;

	/* libiberty does not know all the routines that GNAT generates. */
	GString *dotted = g_string_new(name);

	g_string_replace(dotted, "__", ".", 0);
	return g_string_free(dotted, FALSE);
}

static char *demangle_fortran_module(const char *name)
{
	const char *mark = g_str_has_prefix(name, "__") ? strstr(name, "_MOD_") : NULL;

	if (!mark || !g_ascii_islower(name[2]) || !mark[strlen("_MOD_")])
		return NULL;
	return g_strdup_printf("%.*s::%s", (int)(mark - name - 2), name + 2,
			       mark + strlen("_MOD_"));
}

/* Outside a module, the compiler adds an underscore. MAIN__ says more than "MAIN_" would. */
static char *demangle_fortran(const char *name)
{
	bool has_underscore = g_ascii_islower(*name) && g_str_has_suffix(name, "_");

	return g_strndup(name, strlen(name) - has_underscore);
}

/* Modules begin with a capital. The value ends in a number, which changes with each edit. */
static char *demangle_ocaml(const char *name)
{
	if (!g_str_has_prefix(name, "caml"))
		return NULL;

	GString *plain = g_string_new(NULL);
	const char *at = name + strlen("caml"), *end = name + strlen(name),
		   *number = strrchr(name, '_');

	if (number && number[1] && !number[1 + strspn(number + 1, DIGITS)])
		end = number;
	for (bool is_module = true; at < end; at++) {
		if (is_module && (*at == '.' || g_str_has_prefix(at, "__"))) {
			at += *at != '.';
			is_module = g_ascii_isupper(at[1]);
			g_string_append_c(plain, '.');
		} else if (*at == '$' && strchr("234567", at[1]) && at[1] &&
			   g_ascii_isxdigit(at[2])) {
			g_string_append_c(plain, (char)(g_ascii_xdigit_value(at[1]) * 16 +
							g_ascii_xdigit_value(at[2])));
			at += 2;
		} else {
			g_string_append_c(plain, *at);
		}
	}
	return g_string_free(plain, !plain->len);
}

/* Appends the unit, and the classes and routines around a routine, each with a dot after it. */
static void append_pascal_scopes(GString *plain, const char *scopes)
{
	g_auto(GStrv) halves =
		g_strsplit(scopes + (g_str_has_prefix(scopes, "P$") ? 2 : 0), "$_$", 2);
	g_auto(GStrv) inner = g_strsplit(halves[0] && halves[1] ? halves[1] : "", "_$_", -1);

	g_string_append_printf(plain, "%s.", halves[0] ? halves[0] : "");
	/* A routine around it is followed by its parameters, and a generic class by its arguments.
	 */
	for (char **scope = inner; *scope; scope++) {
		int length = (int)strcspn(*scope, "$");

		if (length)
			g_string_append_printf(plain, "%.*s.", length, *scope);
	}
}

/* The routine is followed by "$TYPE" for each parameter and by "$$TYPE" for its result. */
static char *demangle_pascal(const char *name)
{
	const char *mark = strstr(name, "_$$_");

	/* The compiler's own code and data, such as WRPR_$UNIT_$$_..., have another layout. */
	if (!mark || !g_ascii_isupper(*name) ||
	    (strstr(name, "_$") < mark && name[strcspn(name, "$") - 1] == '_') ||
	    !mark[strlen("_$$_")])
		return NULL;

	g_autofree char *scopes = g_strndup(name, (size_t)(mark - name));
	const char *routine = mark + strlen("_$$_");
	/* An operator, as in "$plus", begins with a dollar sign. */
	g_auto(GStrv) words = g_strsplit(routine + (*routine == '$'), "$", -1);
	GString *plain = g_string_new(NULL);
	size_t count = 1;

	append_pascal_scopes(plain, scopes);
	g_string_append(plain, words[0] ? words[0] : "");
	/* A long list of parameters is replaced by its checksum. */
	for (; words[0] && words[count] && *words[count]; count++)
		g_string_append_printf(plain, "%c%s", count == 1 ? '(' : ',',
				       g_str_has_prefix(words[count], "crc") ? "..."
									     : words[count]);
	return g_string_free(g_string_append(plain, count > 1 ? ")" : ""), FALSE);
}

/* Returns NULL unless @stem, a name without a suffix, is mangled as in one of the rarer languages.
 */
static char *demangle_stem(const char *stem, struct pp_name_hint hint)
{
	if (hint.declared_name)
		return g_strdup(hint.declared_name);
	if (hint.language == OP_LANGUAGE_ADA)
		return demangle_ada(stem);
	if (hint.language == OP_LANGUAGE_OCAML)
		return demangle_ocaml(stem);
	if (g_str_has_prefix(stem, "_D") && strlen(stem) <= LONGEST_D_NAME)
		return bfd_demangle(NULL, stem, AS_D | WITH_PARAMETERS);

	char *name = *stem == '_' ? demangle_fortran_module(stem) : demangle_pascal(stem);

	return name || hint.language != OP_LANGUAGE_FORTRAN ? name : demangle_fortran(stem);
}

/* Returns NULL if @name is not mangled. A suffix that is only a number says nothing, and goes. */
static char *demangle(const char *name, struct pp_name_hint hint)
{
	char *known = *name == '_'
			      ? bfd_demangle(NULL, name,
					     WITH_PARAMETERS |
						     (is_java(name) ? AS_JAVA : WITH_QUALIFIERS))
			      : NULL;

	if (known || hint.language == OP_LANGUAGE_C ||
	    (!hint.language && *name != '_' && !strchr(name, '$')))
		return known;

	size_t length = strcspn(name, hint.language == OP_LANGUAGE_OCAML ? "@" : ".@");
	g_autofree char *stem = g_strndup(name, length), *plain = demangle_stem(stem, hint);
	const char *clone = name + length, *version = clone + strcspn(clone, "@");

	if (!plain)
		return NULL;
	while (*clone == '.' && g_ascii_isdigit(clone[1]))
		clone += 1 + strspn(clone + 1, DIGITS);
	if (clone == version)
		return g_strconcat(plain, version, NULL);
	return g_strdup_printf("%s [clone %.*s]%s", plain, (int)(version - clone), clone, version);
}

char *pp_demangle_with(const char *name, struct pp_name_hint hint, enum pp_demangling style)
{
	if (hint.language == OP_LANGUAGE_SCRIPT)
		return g_strdup(name);

	/* "name@@VERSION" is the default version, which .dynsym spells as plain "name". */
	const char *version = strstr(name, "@@");
	g_autofree char *plain =
		version ? g_strndup(name, (size_t)(version - name)) : g_strdup(name);
	g_autofree char *demangled = style == PP_DEMANGLE_NONE ? NULL : demangle(plain, hint);

	/* Debug data has some C++ names only in demangled form, and they are shortened too. */
	if (style == PP_DEMANGLE_SMART && (demangled || strstr(plain, "::")))
		return pp_shorten_name(demangled ? demangled : plain);
	return demangled ? g_steal_pointer(&demangled) : g_steal_pointer(&plain);
}

char *pp_demangle(const char *name, enum pp_demangling style)
{
	return pp_demangle_with(name, (struct pp_name_hint){ 0 }, style);
}
