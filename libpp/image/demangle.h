/* Turns C++ and Rust linker names into the names of the source. */
#pragma once

enum pp_demangling {
	PP_DEMANGLE_NORMAL,
	PP_DEMANGLE_NONE,
	PP_DEMANGLE_SMART,
};

/* The styles by name, in the order of their enum, NULL-terminated. */
extern const char *const pp_demangling_names[];

/* Returns a copy of @name, for g_free(), demangled if it can be. */
char *pp_demangle(const char *name, enum pp_demangling style);

/* Drops the standard library's namespace and default arguments, then deep templates if need be. */
char *pp_shorten_name(const char *name);

/* A demangled name without its return type, template arguments, parameters and qualifiers. */
char *pp_bare_name(const char *name);
