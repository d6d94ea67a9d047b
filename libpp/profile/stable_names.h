/* Names without what changes from one build or run to the next. */
#pragma once

#include "libpp/image/image.h"

/* A file's name without its directory, version and hash. */
char *pp_stable_image_name(const char *path);

/* A linker name without the suffixes that compilers add to the parts and clones of a function. */
char *pp_stable_linker_name(const char *name);

/* The same for a function of @image. In Go, such a suffix is part of the name. */
char *pp_whole_linker_name(const struct pp_image *image, const char *name);

/* The number that tells a function from a namesake, as in helper.5, or -1. */
long pp_namesake_number(const char *linker_name);

/* A demangled name without the numbers that count lambdas, closures and Go's init functions. */
char *pp_without_closure_numbers(const char *name);

/* The hash in a linker name of Rust's first scheme, or NULL. */
char *pp_rust_hash(const char *linker_name);

/* A demangled name without the hash that ends it in Rust. */
char *pp_without_rust_hash(const char *name);

/* Drops V8's tier and position, a script's directory, and what numbers a Java lambda. */
char *pp_stable_generated_name(const char *name);
