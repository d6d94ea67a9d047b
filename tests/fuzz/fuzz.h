/* What the fuzz targets share. One program holds them all, and OPSIGHT_FUZZ_TARGET picks one. */
#pragma once

#include "libop/bytes.h"
#include "libop/store/store.h"

/* Defines the target @name, which gets each input as the cursor "in". */
#define FUZZ(name)                                                                                 \
	static void fuzz_##name(struct op_cursor in);                                              \
	__attribute__((constructor)) static void register_##name(void)                             \
	{                                                                                          \
		remember_target(#name, fuzz_##name);                                               \
	}                                                                                          \
	static void fuzz_##name(struct op_cursor in)

/* The working directory is a scratch one, and these are in it. */
#define SESSIONS "sessions"
#define EPOCH (UINT64_C(1800000000) * OP_SECOND)

void remember_target(const char *name, void (*run)(struct op_cursor in));

/* Splits off a 16-bit size and that many bytes, or as many as there are. */
struct op_cursor take_piece(struct op_cursor *in);

/* A copy of @in in a block of just its size, so that a read past its end is caught. */
void *copy_of(struct op_cursor in);

/* A copy of @in up to its first NUL. */
char *text_of(struct op_cursor in);

/* Makes the file @path, and its folders. False if no file can have that name. */
bool write_file(const char *path, struct op_cursor contents);

/* Opens the session directory @path, emptied of samples. */
struct op_store *empty_store(const char *path);

/* Loads the current session of SESSIONS and writes the report number @view, of any kind. */
void report(unsigned view);

/* The same for a session that Opsight wrote: it must be sound, and its account must add up. */
void check_and_report(unsigned view);
