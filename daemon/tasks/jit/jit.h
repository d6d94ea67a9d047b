/* Names the code that one process generates at run time. */
#pragma once

#include "daemon/record.h"
#include "daemon/tasks/image.h"

struct opd_jit;

/*
 * @start is when the process began. With @is_live, the files of the process @pid are sought. A
 * large perf map is spooled in @directory, unless that is -1.
 */
struct opd_jit *opd_jit_new(uint32_t pid, uint64_t start, bool is_live, int directory);
void opd_jit_free(struct opd_jit *jit);

/* Returns the image of all its anonymous code, which lives as long as @jit unless referenced. */
struct opd_image *opd_jit_image(const struct opd_jit *jit);

/* Takes over @fd, which is -1 or the perf map of a process that ran earlier. */
void opd_jit_adopt_map(struct opd_jit *jit, int fd);

/* Whether @path is that of a jitdump file, which a runtime maps in order to announce it. */
bool opd_is_jitdump(const char *path);

bool opd_jit_has_dump(const struct opd_jit *jit);

/* Opens the jitdump file of the OPD_MAPPING @record. */
void opd_jit_announce_dump(struct opd_jit *jit, const struct opd_record *record);

/* Returns the offset to store for @address at @time, and remembers it until it can be named. */
uint64_t opd_jit_offset(struct opd_jit *jit, uint64_t address, bool is_return, uint64_t time);

/* Says that the process has ended, and closes those of its files that would keep a mount busy. */
void opd_jit_let_go(struct opd_jit *jit);

/*
 * Receives a result: frames with the offset @from were at the offset @to, which lies in @code.
 * @code is NULL if they have no name.
 */
typedef void opd_jit_namer(void *data, struct opd_image *image, uint64_t from, uint64_t to,
			   const struct op_stored_code *code);

/*
 * Reads what the runtime has added to its files, and calls @name for each remembered offset that is
 * now known. @is_last says that the runtime will write no more. Returns false if work was left for
 * the next call, because op_now() reached @deadline.
 */
bool opd_jit_resolve(struct opd_jit *jit, bool is_last, uint64_t deadline, opd_jit_namer *name,
		     void *data);
