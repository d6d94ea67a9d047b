#include "libpp/profile/stable_names.h"

#include <string.h>

/* Removes what @pattern matches. *@regex keeps it compiled. */
static char *without(const char *text, const char *pattern, GRegex **regex)
{
	if (g_once_init_enter(regex))
		g_once_init_leave(regex, g_regex_new(pattern, G_REGEX_RAW, 0, NULL));
	return g_regex_replace_literal(*regex, text, -1, 0, "", 0, NULL);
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

	return strchr(name, '.') ? without(name,
					   "(\\.(constprop|isra|part|cold|lto_priv|llvm|__uniq|"
					   "localalias|specialized)(\\.[0-9A-F]+)?)+$",
					   &regex)
				 : g_strdup(name);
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
