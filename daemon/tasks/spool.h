/*
 * A growing run of bytes that takes little memory: all but its end lies in a file without a name.
 * Where no such file can be made, or the disk is short of room, the bytes stay in memory.
 */
#pragma once

#include "libop/base.h"

struct opd_spool {
	int directory; /* Where the file is to be made. It is -1 once nothing more may go there. */
	int fd;	       /* -1 while there is no file. */
	uint64_t written;
	GString *rest; /* What follows the @written bytes. */
};

/* The bytes of a spool that has ended, at one address. */
struct opd_spooled {
	char *bytes;
	size_t size;
	bool is_mapped;
};

/* @directory is open for as long as the spool grows, or is -1. */
struct opd_spool opd_spool_new(int directory);
void opd_spool_clear(struct opd_spool *spool);

static inline uint64_t opd_spool_size(const struct opd_spool *spool)
{
	return spool->written + spool->rest->len;
}

void opd_spool_append(struct opd_spool *spool, const void *bytes, size_t size);

/* Copies the @size bytes at @offset, which must have been appended. False if the disk fails. */
bool opd_spool_read(const struct opd_spool *spool, uint64_t offset, void *bytes, size_t size);

/* Gives @result the bytes, which need no descriptor from then on. False if the disk fails. */
bool opd_spool_end(struct opd_spool *spool, struct opd_spooled *result);
void opd_spooled_clear(struct opd_spooled *spooled);

/* Gives back the memory that reading has paged in. */
void opd_spooled_rest(const struct opd_spooled *spooled);
