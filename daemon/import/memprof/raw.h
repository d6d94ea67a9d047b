/* Reads the raw profile that a program built with "clang -fmemory-profile" writes at its exit. */
#pragma once

#include "libop/base.h"
#include "libop/bytes.h"
#include "libop/error.h"

#define OPD_MEMPROF_LONGEST_BUILD_ID 32

/* An executable segment of the program or of a library. The profile does not name its file. */
struct opd_memprof_segment {
	uint64_t start, end;
	uint64_t base; /* What the loader added to the addresses in the file. */
	char build_id[2 * OPD_MEMPROF_LONGEST_BUILD_ID + 1]; /* It is empty if there is none. */
};

/* The sums of all blocks that one stack allocated. */
struct opd_memprof_site {
	uint32_t stack; /* Its index among the stacks. */
	uint64_t count, accesses;
	uint64_t bytes, least_size, greatest_size;
	uint64_t lifetime_ms, least_lifetime_ms, greatest_lifetime_ms;
};

/* One writing of the profile. A file has several if the program asked for them. */
struct opd_memprof_dump {
	struct opd_memprof_segment program; /* The first segment that was listed. */
	GArray *segments;		    /* By their start. */
	GArray *sites;
	/* A struct op_cursor over each stack: a u64 inside each call, the allocator's own first. */
	GArray *stacks;
	bool has_histograms;
};

/* Reads the next dump in @in, which @dump then points into. Clear @dump even after a failure. */
bool opd_memprof_take_dump(struct op_cursor *in, struct opd_memprof_dump *dump, GError **error);
void opd_memprof_dump_clear(struct opd_memprof_dump *dump);

/* Returns the segment that holds @address, or NULL. */
const struct opd_memprof_segment *opd_memprof_segment_at(const struct opd_memprof_dump *dump,
							 uint64_t address);
