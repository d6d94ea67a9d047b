/* Names without what changes from one build or run to the next. */
#pragma once

#include "libop/base.h"

/* A file's name without its directory, version and hash. */
char *pp_stable_image_name(const char *path);

/* A linker name without the suffixes that compilers add to the parts and clones of a function. */
char *pp_stable_linker_name(const char *name);

/* A demangled name without the hash that ends it in Rust. */
char *pp_without_rust_hash(const char *name);

/* Drops V8's tier and position, a script's directory, and what numbers a Java lambda. */
char *pp_stable_generated_name(const char *name);
