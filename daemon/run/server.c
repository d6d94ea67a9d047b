/*
 * The broker holds the session directory and the control socket, and hears the signals. Its parser
 * answers the requests and records. While one parser gives way to the next, requests wait.
 */

#include "daemon/run/server.h"

#include <inttypes.h>
#include <sys/epoll.h>

#include "daemon/privileged/errands.h"
#include "daemon/run/service.h"
#include "libop/files.h"
#include "libop/privilege/failures.h"
#include "libop/privilege/parser.h"
#include "libop/relay.h"

struct opd_server {
	const struct opd_server_options *options;
	struct opd_service *service;
	int listener, signals;
	struct op_cue shutdown;
	struct op_parser *parser; /* NULL until a step needs one. */
};

static void log_failure(const struct opd_server *server, const GError *error)
{
	OP_AUTO(op_notes) notes = op_notes_new();

	op_note(notes, error->code == OP_ERROR_CRASHED ? OP_NOTE_OUTAGE : OP_NOTE_RECORDING_STOPPED,
		"%s", error->message);
	server->options->log(notes);
}

/* Has @step run, in as many parsers as it takes. Only one that @lasts is never given up. */
static bool call(struct opd_server *server, op_step *step, bool lasts)
{
	struct op_parser_options options = { .data = server,
					     .store = opd_service_store(server->service),
					     .rules = opd_recorder_errands,
					     .kept = &server->listener };

	for (;;) {
		g_autoptr(GError) error = NULL;

		if (!server->parser)
			server->parser = op_parser_start(options, &error);
		if (server->parser &&
		    op_parser_call(server->parser, step, lasts ? &server->shutdown : NULL, &error))
			return true;
		if (error)
			log_failure(server, error);
		if (!g_error_matches(error, OP_ERROR, OP_ERROR_CRASHED))
			return false;
		g_clear_pointer(&server->parser, op_parser_end);
		if (op_keeps_failing() && (!lasts || server->shutdown.has_come))
			return false;
		op_cue_await(&server->shutdown, op_now() + op_back_off_ns());
	}
}

static bool is_told_to_end(void *server)
{
	return op_relay_handle(((struct opd_server *)server)->signals, NULL);
}

struct opd_server *opd_server_open(const struct opd_server_options *options, GError **error)
{
	OP_AUTO(opd_server) server = g_new(struct opd_server, 1);

	*server = (struct opd_server){ .options = options,
				       .listener = -1,
				       .signals = op_relay_catch() };
	server->shutdown =
		(struct op_cue){ .fd = server->signals, .ends = is_told_to_end, .data = server };
	op_raise_file_limit();
	server->service = opd_service_new(options->settings, options->follows_saved, error);
	if (server->service)
		server->listener = op_control_listen(opd_server_directory(server), error);
	return server->listener >= 0 ? g_steal_pointer(&server) : NULL;
}

static bool end_step(void *server, G_GNUC_UNUSED struct op_cue *cue, G_GNUC_UNUSED GError **error)
{
	opd_service_end(((struct opd_server *)server)->service);
	return true;
}

/* The parser's end tells the client of a shutdown that the directory is free, so that comes first.
 */
void opd_server_close(struct opd_server *server)
{
	if (server->service)
		call(server, end_step, false);
	op_close(&server->listener);
	if (server->service)
		opd_service_unlock(server->service);
	g_clear_pointer(&server->parser, op_parser_end);
	g_clear_pointer(&server->service, opd_service_free);
	op_close(&server->signals);
	g_free(server);
}

int opd_server_directory(const struct opd_server *server)
{
	return opd_service_store(server->service)->directory;
}

/* Carries out @request, replies on @connection unless that is -1, and logs what there is to say. */
static bool serve(struct opd_server *server, const struct op_request *request, int connection)
{
	OP_SCOPED(op_reply_clear) struct op_reply reply = { 0 };
	g_autoptr(GError) error = NULL;

	opd_service_handle(server->service, request, &reply, &error);
	if (connection >= 0)
		op_control_reply(connection, &reply, error);
	if (request->command == OP_COMMAND_STATUS)
		return true;
	if (server->options->logs_requests)
		op_note(reply.notes, OP_NOTE_REQUEST_SERVED, "%s: %" PRIu64 " samples so far",
			op_command_names[request->command], reply.samples);
	if (error)
		op_note(reply.notes, OP_NOTE_REQUEST_FAILED, "%s", error->message);
	server->options->log(reply.notes);
	return !error;
}

static bool start_step(void *server, G_GNUC_UNUSED struct op_cue *cue, G_GNUC_UNUSED GError **error)
{
	return serve(server, &(struct op_request){ .command = OP_COMMAND_START }, -1);
}

bool opd_server_start_recording(struct opd_server *server)
{
	return call(server, start_step, false);
}

/* The socket may have gone with the directory, and then no opcontrol could stop the daemon. */
static bool check_directory(const struct opd_server *server, struct op_notes *notes)
{
	g_autoptr(GError) error = NULL;

	if (opd_service_check_directory(server->service, &error))
		return true;
	op_note(notes, OP_NOTE_RECORDING_STOPPED, "%s", error->message);
	return false;
}

static bool serve_step(void *data, struct op_cue *cue, G_GNUC_UNUSED GError **error)
{
	struct opd_server *server = data;
	/* The service waits on one descriptor, which stands for these two. */
	OP_AUTO_FD either = epoll_create1(EPOLL_CLOEXEC);
	struct epoll_event readable = { .events = EPOLLIN };
	OP_AUTO(op_notes) notes = op_notes_new();

	epoll_ctl(either, EPOLL_CTL_ADD, server->listener, &readable);
	epoll_ctl(either, EPOLL_CTL_ADD, cue->fd, &readable);
	/* If even a wary parser fails at once, the daemon must still take a waiting request. */
	if (!op_keeps_failing())
		opd_service_resume(server->service, notes);
	for (;;) {
		bool is_called = opd_service_run(server->service, either, notes);
		bool has_directory = check_directory(server, notes);

		server->options->log(notes);
		if (!has_directory)
			return false;
		if (!is_called) {
			opd_service_resume(server->service, notes);
			continue;
		}
		if (op_cue_await(cue, 0))
			return serve(server, &(struct op_request){ .command = OP_COMMAND_SHUTDOWN },
				     -1);

		OP_SCOPED(op_request_clear) struct op_request request = { 0 };
		int connection = op_control_accept(server->listener, &request);

		if (connection < 0)
			continue;

		bool is_done = serve(server, &request, connection);

		/* This connection stays open, so that its client sees when the daemon has gone. */
		if (request.command == OP_COMMAND_SHUTDOWN)
			return is_done;
		op_close(&connection);
	}
}

bool opd_server_run(struct opd_server *server)
{
	bool has_ended_well = call(server, serve_step, true);

	op_control_unlink(opd_server_directory(server));
	return has_ended_well;
}
