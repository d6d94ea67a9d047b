/* The jitdump file of this process. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct opr_dump {
	int fd; /* -1 until it is made. */
	off_t size;
};

/* Makes the file, and maps it so that a recorder hears of it. Returns false with errno set. */
bool opr_dump_open(struct opr_dump *dump);

/* Appends all of @bytes, or else none. */
bool opr_dump_append(struct opr_dump *dump, const void *bytes, size_t size);

/* Returns the time on the clock of the samples. */
uint64_t opr_dump_time(void);
