/* Both ends of the control protocol, on a socket in the scratch directory. */
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "libop/control/protocol.h"
#include "libop/files.h"
#include "tests/fuzz/fuzz.h"

struct daemon {
	int listener;
	struct op_cursor reply;
};

static void send_request(int listener, struct op_cursor message)
{
	OP_AUTO_FD client = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	struct sockaddr_un address = { AF_UNIX, "control.sock" };
	OP_SCOPED(op_request_clear) struct op_request request = { 0 };

	g_assert_no_errno(connect(client, (struct sockaddr *)&address, sizeof(address)));
	send(client, message.at, message.left, 0);

	OP_AUTO_FD connection = op_control_accept(listener, &request);

	if (connection >= 0)
		op_control_reply(connection, &(struct op_reply){ .events = request.name }, NULL);
}

/* A client asks again after an empty reply, so this answers until the listener is shut down. */
static void *send_replies(void *data)
{
	const struct daemon *daemon = data;

	for (;;) {
		poll(&(struct pollfd){ daemon->listener, POLLIN }, 1, -1);

		OP_AUTO_FD connection = accept4(daemon->listener, NULL, NULL, SOCK_CLOEXEC);

		if (connection < 0)
			return NULL;
		recv(connection, &(char){ 0 }, 1, 0);
		send(connection, daemon->reply.at, daemon->reply.left, MSG_NOSIGNAL);
	}
}

/* The input is sent as a request, and then as a reply. */
FUZZ(control)
{
	OP_AUTO_FD directory = open(".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	OP_AUTO_FD listener = op_control_listen(directory, NULL);
	OP_SCOPED(op_reply_clear) struct op_reply reply = { 0 };
	struct daemon daemon = { listener, in };
	g_autoptr(GError) error = NULL;

	send_request(listener, in);

	GThread *thread = g_thread_new("daemon", send_replies, &daemon);
	bool is_answered = op_control(".", &(struct op_request){ 0 }, &reply, &error);

	shutdown(listener, SHUT_RDWR);
	g_thread_join(thread);
	g_assert_true(is_answered == !error);
}
