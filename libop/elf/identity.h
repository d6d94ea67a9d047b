/*
 * What tells one file from another. A build id does not suffice: some files have none, and some
 * build systems give every build the same.
 */
#pragma once

#include "libop/elf/elf.h"
#include "libop/files.h"

/*
 * Returns a number, never 0, that stays the same until the file with @status is changed, moved or
 * copied. A file that still has a known stamp need not be read to be recognised.
 */
uint64_t op_file_stamp(const struct stat *status);

/* Whether two statuses of one inode show the same contents. Links and modes do not count. */
bool op_is_unwritten(const struct stat *then, const struct stat *now);

/* Fills in the hash of the whole file @fd. Fails with errno set. @permit may be NULL. */
bool op_hash_file(int fd, struct op_hashes *hashes, const struct op_permit *permit);

/* Fills in the hash of the machine code in @file. Fails with errno set. @permit may be NULL. */
bool op_hash_code(const struct op_elf *file, struct op_hashes *hashes,
		  const struct op_permit *permit);

/* Whether an address means the same code in both images. */
bool op_is_same_code(const struct op_image *a, const struct op_image *b);
