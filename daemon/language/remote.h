/*
 * Reads the memory of another process, which is untrusted and may change or vanish at any moment.
 * Each read spends a part of an allowance, so a loop that stops at a failed read always ends.
 */
#pragma once

#include "libop/base.h"

/* The allowance. A read that fails is charged too. */
#define OPD_REMOTE_READS 16384
#define OPD_REMOTE_BYTES (16 << 20)

/* One of several reads that are made together. */
struct opd_remote_part {
	uint64_t address;
	void *buffer;
	size_t size;
	size_t got; /* The result, as opd_remote_read_some() gives it. */
};

#define OPD_REMOTE_MOST_PARTS 64

struct opd_remote {
	/*
	 * Copies up to @size bytes, and returns how many there were before the first that cannot be
	 * read. Tests and fuzz targets put their own function here.
	 */
	size_t (*fetch)(void *data, uint64_t address, void *buffer, size_t size);
	/* Copies the first parts at less cost, and returns how many are whole. It may be NULL. */
	size_t (*gather)(void *data, const struct opd_remote_part *parts, size_t count);
	/* Returns the id that the thread @tid has in the process's own pid namespace, or 0. */
	uint32_t (*inner_tid)(uint32_t tid);
	void *data;
	size_t reads_left, bytes_left;
};

static inline void opd_remote_renew(struct opd_remote *remote)
{
	remote->reads_left = OPD_REMOTE_READS;
	remote->bytes_left = OPD_REMOTE_BYTES;
}

/* Reads up to @size bytes, and returns how many it got. The rest of @buffer is zeroed. */
size_t opd_remote_read_some(struct opd_remote *remote, uint64_t address, void *buffer, size_t size);

/* Reads @count @parts in their order. There may be up to OPD_REMOTE_MOST_PARTS. */
void opd_remote_gather(struct opd_remote *remote, struct opd_remote_part *parts, size_t count);

/* Returns whether all @size bytes were read. */
static inline bool opd_remote_read(struct opd_remote *remote, uint64_t address, void *buffer,
				   size_t size)
{
	return opd_remote_read_some(remote, address, buffer, size) == size;
}

/* Returns the unsigned number of @size bytes, at most 8, at @address, or 0 if it cannot be read. */
uint64_t opd_remote_number(struct opd_remote *remote, uint64_t address, size_t size);

/* Reads a C string into @buffer. Returns false unless it ends within @size bytes. */
bool opd_remote_string(struct opd_remote *remote, uint64_t address, char *buffer, size_t size);
