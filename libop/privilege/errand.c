/*
 * Each thread of the parser has a connection of its own, which a thread of the broker serves. So an
 * errand that hangs on a file system holds up only the thread that asked for it.
 *
 * The parser is a fork of the broker, so an errand is named by its address.
 */

#include "libop/privilege/errand.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

union rights {
	struct cmsghdr header;
	char room[CMSG_SPACE(OP_PARCEL_FDS * sizeof(int))];
};

static void hang_up(void *connection)
{
	close(GPOINTER_TO_INT(connection));
}

/* A process has one set of credentials, so this belongs to the whole process too. */
static pid_t broker_pid;
static int broker_door;
static GPrivate own_connection = G_PRIVATE_INIT(hang_up);

pid_t op_broker(void)
{
	return broker_pid;
}

pid_t op_recorder_pid(void)
{
	return broker_pid ? broker_pid : getpid();
}

uint64_t op_recorder_cpu_ns(void)
{
	clockid_t clock;
	bool has_broker = broker_pid && !clock_getcpuclockid(broker_pid, &clock);

	return op_clock(CLOCK_PROCESS_CPUTIME_ID) + (has_broker ? op_clock(clock) : 0);
}

void op_parcel_close(struct op_parcel *parcel)
{
	int number = errno;

	while (parcel->fd_count)
		close(parcel->fds[--parcel->fd_count]);
	errno = number;
}

bool op_send_parcel(int socket, const void *head, size_t head_size, const struct op_parcel *parcel)
{
	struct iovec parts[] = { { (void *)head, head_size },
				 { parcel ? parcel->bytes : NULL, parcel ? parcel->size : 0 } };
	struct msghdr message = { .msg_iov = parts, .msg_iovlen = G_N_ELEMENTS(parts) };
	union rights rights = { .room = { 0 } };

	if (parcel && parcel->fd_count) {
		size_t size = parcel->fd_count * sizeof(int);

		rights.header.cmsg_len = CMSG_LEN(size);
		rights.header.cmsg_level = SOL_SOCKET;
		rights.header.cmsg_type = SCM_RIGHTS;
		memcpy(rights.room + CMSG_LEN(0), parcel->fds, size);
		message.msg_control = &rights;
		message.msg_controllen = CMSG_SPACE(size);
	}
	return TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL)) >= 0;
}

bool op_receive_parcel(int socket, void *head, size_t head_size, struct op_parcel *parcel)
{
	struct iovec parts[] = { { head, head_size }, { parcel->bytes, parcel->size } };
	union rights rights = { .room = { 0 } };
	struct msghdr message = { .msg_iov = parts,
				  .msg_iovlen = G_N_ELEMENTS(parts),
				  .msg_control = &rights,
				  .msg_controllen = CMSG_LEN(sizeof(parcel->fds)) };
	ssize_t size = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));

	parcel->size = parcel->fd_count = 0;
	if (size >= 0 && message.msg_controllen && rights.header.cmsg_level == SOL_SOCKET &&
	    rights.header.cmsg_type == SCM_RIGHTS) {
		parcel->fd_count = (rights.header.cmsg_len - CMSG_LEN(0)) / sizeof(int);
		memcpy(parcel->fds, rights.room + CMSG_LEN(0), parcel->fd_count * sizeof(int));
	}
	if (size >= (ssize_t)head_size && !(message.msg_flags & (MSG_TRUNC | MSG_CTRUNC))) {
		parcel->size = (size_t)size - head_size;
		return true;
	}
	op_parcel_close(parcel);
	if (size <= 0)
		errno = EPIPE;
	else
		errno = message.msg_flags & MSG_CTRUNC ? EMFILE : EBADMSG;
	return false;
}

/* Returns this thread's connection to the broker, or -1. */
static int connection(void)
{
	int own = GPOINTER_TO_INT(g_private_get(&own_connection)), ends[2];

	if (own)
		return own;
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return -1;

	struct op_parcel other_end = { .fds = { ends[1] }, .fd_count = 1 };

	/* If this fails, the connection is found closed. */
	op_send_parcel(broker_door, "", 1, &other_end);
	op_parcel_close(&other_end);
	g_private_set(&own_connection, GINT_TO_POINTER(ends[0]));
	return ends[0];
}

bool op_use_broker(pid_t broker, int door)
{
	broker_pid = broker;
	broker_door = door;
	/* Later, events may have taken all descriptors. */
	return connection() >= 0;
}

int op_run_errand(op_errand *errand, const struct op_parcel *request, struct op_parcel *answer)
{
	struct op_parcel unwanted = { 0 };

	if (!answer)
		answer = &unwanted;
	if (!broker_pid)
		return errand(request, answer);

	struct op_errand_call call = { .errand = errand, .room = answer->size };
	struct op_errand_result result;
	int socket = connection();

	if (socket < 0 || !op_send_parcel(socket, &call, sizeof(call), request) ||
	    !op_receive_parcel(socket, &result, sizeof(result), answer)) {
		int number = errno;

		if (number == EPIPE)
			g_private_replace(&own_connection, NULL);
		answer->size = 0;
		errno = number;
		return -1;
	}
	errno = result.error;
	return result.value;
}
