/*
 * Root's recorder is two processes: the broker has the capabilities, and the parser has none. An
 * errand is a function that needs a capability. In the parser, op_run_errand() has the broker call
 * it. In any other process, that is a plain call. doc/privileges.md has the whole picture.
 */
#pragma once

#include <sys/types.h>

#include "libop/base.h"

#define OP_PARSER_NAME "op-parser"
#define OP_LARGEST_PARCEL (128 << 10)
#define OP_PARCEL_FDS 20

/* What goes to an errand, or comes back from it. */
struct op_parcel {
	void *bytes;
	size_t size;
	int fds[OP_PARCEL_FDS];
	size_t fd_count;
};

/*
 * Returns a number that is not negative, or -1 with errno set. It may run on any thread, sees none
 * of the parser's memory, and must not trust @request, whose descriptors it only borrows. At the
 * call, the size of @answer is the room in it, and the errand sets it to what it has filled in.
 */
typedef int op_errand(const struct op_parcel *request, struct op_parcel *answer);

/*
 * Calls @errand with privileges, and waits for it. The broker refuses one that is not listed in
 * broker.c or daemon/privileged/errands.c. The caller owns the descriptors in @answer, which may be
 * NULL.
 */
int op_run_errand(op_errand *errand, const struct op_parcel *request, struct op_parcel *answer);

/* Returns the pid of the broker if this process is its parser, and otherwise 0. */
pid_t op_broker(void);

/* Returns the pid that the user knows this recorder by, and whose capabilities count. */
pid_t op_recorder_pid(void);

/* Returns the CPU time of this process, and of its broker if it has one. */
uint64_t op_recorder_cpu_ns(void);

/* Makes this process the parser of @broker, which takes new connections from the socket @door. */
bool op_use_broker(pid_t broker, int door);

/* Sends @head and @parcel, which may be NULL, as one packet. */
bool op_send_parcel(int socket, const void *head, size_t head_size, const struct op_parcel *parcel);

/*
 * Receives a packet into @head and the room in @parcel. On failure, errno is EPIPE if the other
 * side has gone, EMFILE if its descriptors found no room, and EBADMSG if the size is wrong.
 */
bool op_receive_parcel(int socket, void *head, size_t head_size, struct op_parcel *parcel);

/* Closes the descriptors of @parcel, and keeps errno. */
void op_parcel_close(struct op_parcel *parcel);

/* The heads of an errand's two packets. */
struct op_errand_call {
	op_errand *errand;
	size_t room;
};

struct op_errand_result {
	int value, error;
};
