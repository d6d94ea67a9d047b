/* Both ends of the control protocol, which doc/daemon.md describes. */

#include "libop/control/protocol.h"

#include <errno.h>
#include <fcntl.h>
#include <stddef.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "libop/files.h"
#include "libop/rights.h"
#include "libop/text.h"

#define SOCKET_NAME "control.sock"
#define GROUP "opsight"
#define LARGEST_MESSAGE (64 << 10)
#define REQUEST_TIMEOUT_S 1
#define REPLY_TIMEOUT_S 120
#define MOST_ATTEMPTS 8

const char *const op_command_names[] = { "status", "start", "stop",	"dump",
					 "save",   "reset", "shutdown", NULL };

static const struct {
	const char *key;
	size_t offset;
} numbers[] = {
	{ "pid", offsetof(struct op_reply, pid) },
	{ "is-recording", offsetof(struct op_reply, is_recording) },
	{ "was-recording", offsetof(struct op_reply, was_recording) },
	{ "follows-saved", offsetof(struct op_reply, follows_saved) },
	{ "samples", offsetof(struct op_reply, samples) },
	{ "lost", offsetof(struct op_reply, lost) },
	{ "recorded-ns", offsetof(struct op_reply, recorded_ns) },
	{ "rate", offsetof(struct op_reply, rate) },
	{ "lost-to-disk", offsetof(struct op_reply, lost_to_disk) },
	{ "stacks", offsetof(struct op_reply, stacks) },
	{ "whole-stacks", offsetof(struct op_reply, whole_stacks) },
	{ "started", offsetof(struct op_reply, started) },
	{ "last-sample", offsetof(struct op_reply, last_sample) },
	{ "cpu-ns", offsetof(struct op_reply, cpu_ns) },
	{ "memory-bytes", offsetof(struct op_reply, memory_bytes) },
	{ "parser-pid", offsetof(struct op_reply, parser_pid) },
	{ "restarts", offsetof(struct op_reply, restarts) },
	{ "outage-ns", offsetof(struct op_reply, outage_ns) },
};

static uint64_t *number_of(const struct op_reply *reply, size_t index)
{
	return (uint64_t *)(void *)((char *)reply + numbers[index].offset);
}

void op_request_clear(struct op_request *request)
{
	g_clear_pointer(&request->name, g_free);
}

void op_reply_clear(struct op_reply *reply)
{
	g_clear_pointer(&reply->events, g_free);
	g_clear_pointer(&reply->settings, g_free);
	g_clear_pointer(&reply->problem, g_free);
	op_settings_clear(&reply->in_use);
	g_clear_pointer(&reply->notes, op_notes_free);
}

/* A socket address holds only about 100 bytes, so it names the directory by its descriptor. */
static struct sockaddr_un address_in(int directory)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	g_snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/" SOCKET_NAME,
		   directory);
	return address;
}

/* Text may be any bytes, and a key file holds only UTF-8. */
static void put_text(GKeyFile *message, const char *key, const char *text)
{
	g_autofree char *escaped = text ? g_uri_escape_string(text, ":/,=\"", FALSE) : NULL;

	if (text)
		g_key_file_set_value(message, GROUP, key, escaped);
}

static char *get_text(GKeyFile *message, const char *key)
{
	g_autofree char *escaped = g_key_file_get_value(message, GROUP, key, NULL);

	return g_uri_unescape_string(escaped, NULL);
}

static char *setting_key(enum op_setting setting)
{
	return g_strconcat("setting-", op_setting_names[setting], NULL);
}

static void send_message(int connection, GKeyFile *message)
{
	gsize size;
	g_autofree char *data = g_key_file_to_data(message, &size, NULL);

	send(connection, data, size, MSG_NOSIGNAL | MSG_DONTWAIT);
}

/* Returns the message, or NULL with errno set. ECONNRESET means that the other side is gone. */
static GKeyFile *receive_message(int connection, time_t timeout_s)
{
	g_autofree char *data = g_malloc(LARGEST_MESSAGE);
	g_autoptr(GKeyFile) message = g_key_file_new();

	setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){ timeout_s, 0 },
		   sizeof(struct timeval));

	ssize_t size = TEMP_FAILURE_RETRY(recv(connection, data, LARGEST_MESSAGE, MSG_TRUNC));

	if (size > 0 && size <= LARGEST_MESSAGE &&
	    g_key_file_load_from_data(message, data, (gsize)size, G_KEY_FILE_NONE, NULL))
		return g_steal_pointer(&message);
	if (size >= 0)
		errno = size ? EBADMSG : ECONNRESET;
	return NULL;
}

static int connect_to(const char *path)
{
	OP_AUTO_FD directory = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	OP_AUTO_FD connection =
		directory < 0 ? -1 : socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	struct sockaddr_un address = address_in(directory);
	struct stat status;

	if (connection < 0 || fstatat(directory, SOCKET_NAME, &status, AT_SYMLINK_NOFOLLOW))
		return -1;
	errno = ENOENT;
	if (!S_ISSOCK(status.st_mode) ||
	    connect(connection, (struct sockaddr *)&address, sizeof(address)))
		return -1;
	return g_steal_fd(&connection);
}

static bool fail_exchange(const char *directory, GError **error)
{
	if (errno == ENOENT || errno == ENOTDIR || errno == ECONNREFUSED || errno == ECONNRESET)
		return op_fail(error, OP_ERROR_NOT_RUNNING, "no daemon is running in %s",
			       directory);
	if (errno == EACCES)
		return op_fail(error, OP_ERROR_PERMISSION,
			       "the daemon in %s answers only its owner and root%s", directory,
			       geteuid() ? "; " OP_USE_SUDO : "");
	if (errno == EAGAIN)
		return op_fail(error, OP_ERROR_BUSY, "the daemon in %s did not answer within %d s",
			       directory, REPLY_TIMEOUT_S);
	return op_fail_errno(error, "cannot talk to the daemon in %s", directory);
}

static bool read_reply(GKeyFile *message, struct op_reply *reply, GError **error)
{
	g_autofree char *failure = get_text(message, "error");

	op_reply_clear(reply);
	for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
		*number_of(reply, i) = g_key_file_get_uint64(message, GROUP, numbers[i].key, NULL);
	reply->events = get_text(message, "events");
	reply->settings = get_text(message, "settings");
	reply->problem = get_text(message, "problem");
	for (enum op_setting setting = 0; setting < OP_SETTINGS; setting++) {
		g_autofree char *key = setting_key(setting);

		reply->in_use.values[setting] = get_text(message, key);
	}
	reply->notes = op_notes_new();
	for (guint i = 0;; i++) {
		g_autofree char *key = g_strdup_printf("note-%u", i),
				*text = get_text(message, key);

		if (!text)
			break;
		op_note(reply->notes, OP_NOTE_FROM_DAEMON, "%s", text);
	}
	return !failure || op_fail(error, OP_ERROR_SYSTEM, "%s", failure);
}

/* Returns the answer to @request, or NULL with errno set. */
static GKeyFile *exchange(const char *directory, const struct op_request *request)
{
	g_autoptr(GKeyFile) question = g_key_file_new();
	OP_AUTO_FD connection = connect_to(directory);

	if (connection < 0)
		return NULL;
	put_text(question, "command", op_command_names[request->command]);
	put_text(question, "name", request->name);
	send_message(connection, question);

	GKeyFile *answer = receive_message(connection, REPLY_TIMEOUT_S);

	/* The daemon leaves this connection open until it has let go of the directory. */
	if (answer && request->command == OP_COMMAND_SHUTDOWN)
		recv(connection, &(char){ 0 }, 1, 0);
	return answer;
}

bool op_control(const char *directory, const struct op_request *request, struct op_reply *reply,
		GError **error)
{
	g_autoptr(GKeyFile) answer = NULL;

	/* It may be just the daemon's parser that has gone, and then the next one answers. */
	for (int attempt = 0; attempt < MOST_ATTEMPTS && !answer; attempt++) {
		answer = exchange(directory, request);
		if (!answer && errno != ECONNRESET)
			break;
	}
	return answer ? read_reply(answer, reply, error) : fail_exchange(directory, error);
}

void op_control_unlink(int directory)
{
	unlinkat(directory, SOCKET_NAME, 0);
}

bool op_control_has_socket(const char *directory)
{
	g_autofree char *path = g_build_filename(directory, SOCKET_NAME, NULL);
	struct stat status;

	return !lstat(path, &status) && S_ISSOCK(status.st_mode);
}

int op_control_listen(int directory, GError **error)
{
	OP_AUTO_FD listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	struct sockaddr_un address = address_in(directory);

	op_control_unlink(directory);
	/* The socket's file gets this mode when it is bound. */
	if (listener >= 0 && !fchmod(listener, 0600) &&
	    !bind(listener, (struct sockaddr *)&address, sizeof(address)) &&
	    !listen(listener, SOMAXCONN))
		return g_steal_fd(&listener);
	op_fail_errno(error, "cannot create the control socket");
	return -1;
}

static bool read_request(int connection, struct op_request *request, GError **error)
{
	g_autoptr(GKeyFile) message = NULL;
	struct ucred peer;

	if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) ||
	    (peer.uid && peer.uid != geteuid()))
		return false;
	message = receive_message(connection, REQUEST_TIMEOUT_S);

	g_autofree char *name = message ? get_text(message, "command") : NULL;
	int command = op_parse_choice(name ? name : "", "the command", op_command_names, error);

	if (command < 0)
		return false;
	request->command = (enum op_command)command;
	request->name = get_text(message, "name");
	return true;
}

int op_control_accept(int listener, struct op_request *request)
{
	OP_AUTO_FD connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
	g_autoptr(GError) error = NULL;

	if (connection >= 0 && read_request(connection, request, &error))
		return g_steal_fd(&connection);
	if (error)
		op_control_reply(connection, &(struct op_reply){ 0 }, error);
	return -1;
}

void op_control_reply(int connection, const struct op_reply *reply, const GError *failure)
{
	g_autoptr(GKeyFile) message = g_key_file_new();

	for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
		g_key_file_set_uint64(message, GROUP, numbers[i].key, *number_of(reply, i));
	put_text(message, "events", reply->events);
	put_text(message, "settings", reply->settings);
	put_text(message, "problem", reply->problem);
	for (enum op_setting setting = 0; setting < OP_SETTINGS; setting++) {
		g_autofree char *key = setting_key(setting);

		put_text(message, key, reply->in_use.values[setting]);
	}
	put_text(message, "error", failure ? failure->message : NULL);
	for (guint i = 0; reply->notes && i < op_notes_count(reply->notes); i++) {
		g_autofree char *key = g_strdup_printf("note-%u", i);
		const struct op_note *note = reply->notes->items->pdata[i];

		put_text(message, key, note->text);
	}
	send_message(connection, message);
}
