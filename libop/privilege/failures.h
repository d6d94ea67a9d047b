/* What a broker remembers of the parsers that have failed, so that the next one does not. */
#pragma once

#include <sys/stat.h>

#include "libop/base.h"

#define OP_SHUNNED "the recorder's parser failed on it twice, so it was left unread"
#define OP_WARY "the recorder's parser had failed again and again, so it read no files"

/* A parser sees these as they were at its start. */
struct op_failures {
	uint64_t count;
	unsigned in_a_row; /* Those since a parser last ran for a good while. */
	uint64_t cpu_ns;   /* The CPU time of those parsers. */
	unsigned shunned;  /* The files that are left unread. */
};

const struct op_failures *op_failures(void);

/* Returns memory full of zeros that a process shares with the parsers that it starts later. */
void *op_share(size_t size);
void op_unshare(void *memory, size_t size);

/* The broker calls this before it starts a parser. */
void op_failures_prepare(void);

/* The broker calls this when a parser has failed, after @age_ns and with @cpu_ns of CPU time. */
void op_failures_add(uint64_t age_ns, uint64_t cpu_ns);

/* Whether to give up a step that must end. One that goes on until it is stopped is never given up.
 */
bool op_keeps_failing(void);

/* Returns how long to wait before the next parser is started. */
uint64_t op_back_off_ns(void);

/* A file. Another can get its inode, so one of the times is set too, and the other is 0. */
struct op_suspect {
	uint64_t device, inode, modified, born;
};

struct op_suspect op_suspect(const struct stat *status);
struct op_suspect op_suspect_file(int fd);
void op_acquit(const struct op_suspect *earlier);

/* Makes the file of @status a suspect, should the parser fail before the end of this scope. */
#define OP_PARSING(status)                                                                         \
	G_GNUC_UNUSED OP_SCOPED(op_acquit)                                                         \
	struct op_suspect earlier_suspect = op_suspect(status)

/* The same for the open file @fd, which may grow without becoming another. */
#define OP_PARSING_FILE(fd)                                                                        \
	G_GNUC_UNUSED OP_SCOPED(op_acquit)                                                         \
	struct op_suspect earlier_suspect = op_suspect_file(fd)

/* Whether the open file @fd must be left unread. */
bool op_is_shunned(int fd);

/* Whether all files and all code of the recorded programs must be left unread for the present. */
bool op_is_wary(void);
