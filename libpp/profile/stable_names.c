#include "libpp/profile/stable_names.h"

#include <stdlib.h>
#include <string.h>

/* Replaces what @pattern matches. *@regex keeps it compiled. */
static char *replace(const char *text, const char *pattern, const char *replacement, GRegex **regex)
{
	if (g_once_init_enter(regex))
		g_once_init_leave(regex, g_regex_new(pattern, G_REGEX_RAW, 0, NULL));
	return g_regex_replace_literal(*regex, text, -1, 0, replacement, 0, NULL);
}

static char *without(const char *text, const char *pattern, GRegex **regex)
{
	return replace(text, pattern, "", regex);
}

char *pp_stable_image_name(const char *path)
{
	static GRegex *regex;
	g_autofree char *name = g_path_get_basename(path);

	return without(name, "-[0-9a-f]{16}(?=\\.so|$)|-[0-9][0-9.]*(?=\\.so)|(?<=\\.so)[.0-9]+$",
		       &regex);
}

char *pp_stable_linker_name(const char *name)
{
	static GRegex *regex;

	/* The dots of sym@GLIBC_2.2.5 are those of a version. */
	return strchr(name, '.') && !strchr(name, '@')
		       ? without(name,
				 "(\\.(constprop|isra|part|cold|lto_priv|llvm|__uniq|"
				 "localalias|specialized)(\\.[0-9A-F]+)?|\\.\\d+)+$",
				 &regex)
		       : g_strdup(name);
}

char *pp_whole_linker_name(const struct pp_image *image, const char *name)
{
	bool is_go = image->file && strchr(name, '.') &&
		     op_elf_section(image->file, ".go.buildinfo", NULL);

	return is_go ? g_strdup(name) : pp_stable_linker_name(name);
}

long pp_namesake_number(const char *linker_name)
{
	const char *dot = strchr(linker_name, '.');

	return dot && g_ascii_isdigit(dot[1]) && !strchr(linker_name, '@')
		       ? strtol(dot + 1, NULL, 10)
		       : -1;
}

char *pp_without_closure_numbers(const char *name)
{
	static GRegex *in_cplusplus, *elsewhere;

	/* Each pattern needs one of these, and most names are spared the search. */
	if (!strpbrk(name, "#$."))
		return g_strdup(name);

	g_autofree char *plain =
		replace(name, "\\{lambda(\\((?:[^()]++|(?1))*\\))#\\d+\\}|(?<![\\w$])\\$_\\d+",
			"{lambda}", &in_cplusplus);

	return without(plain,
		       "(?<=\\{closure|\\{unnamed type)#\\d+|"
		       "(?<=\\.func|\\.gowrap|\\.deferwrap)\\d+(\\.\\d+)*|(?<=\\.init)\\.\\d+|"
		       "_ZZ\\w*Ul\\w*(?=\\.Frame)",
		       &elsewhere);
}

char *pp_rust_hash(const char *linker_name)
{
	const char *mark =
		g_str_has_prefix(linker_name, "_ZN") ? g_strrstr(linker_name, "17h") : NULL;

	return mark && strspn(mark + 3, "0123456789abcdef") == 16 && mark[19] == 'E'
		       ? g_strndup(mark + 2, 17)
		       : NULL;
}

char *pp_without_rust_hash(const char *name)
{
	static GRegex *regex;

	return strstr(name, "::h") ? without(name, "::h[0-9a-f]{16}$", &regex) : g_strdup(name);
}

char *pp_stable_generated_name(const char *name)
{
	static GRegex *regex;

	return without(name,
		       "^[A-Za-z]+:\\K[~^*+]'?|(?<=[ :])(file://)?/.*/|:\\d+(:\\d+)?$|"
		       "(?<=\\$\\$Lambda)(\\$\\d+)?/0x[0-9a-f]+",
		       &regex);
}
