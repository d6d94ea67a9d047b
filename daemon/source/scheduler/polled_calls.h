/* Finds in /proc what the system call of a blocked thread waits for. */
#pragma once

#include "daemon/source/scheduler/calls.h"

/* What /proc/PID/task/TID/syscall says. */
struct opd_polled_call {
	enum {
		OPD_POLL_FAILED,
		OPD_POLL_RUNNABLE,
		OPD_POLL_BLOCKED,
	} outcome;
	struct opd_seen_call seen;
	uint64_t stack_pointer, program_counter;
};

/* @text is the content of that file, or NULL. */
struct opd_polled_call opd_parse_polled_call(const char *text);

/* Returns the path of the object of @seen for g_free(), or NULL, and sets its file. */
char *opd_poll_object(uint32_t tid, struct opd_seen_call *seen, uint64_t *socket_inode);

/* Remembers sockets, since the kernel's lists of them are slow to read. */
struct opd_sockets;

struct opd_sockets *opd_sockets_new(void);
void opd_sockets_free(struct opd_sockets *sockets);

/* Adds to @seen what is known of the socket @inode of @tid. Its path lasts until the next call. */
void opd_sockets_find(struct opd_sockets *sockets, uint32_t tid, uint64_t inode,
		      struct opd_seen_call *seen);

/* Adds the sockets in @text, which is the file @name of /proc/net. */
void opd_sockets_parse(struct opd_sockets *sockets, const char *name, char *text);
