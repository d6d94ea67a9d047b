/*
 * The broker sends each step as an order, which names it by its address, and the parser answers
 * with a verdict. An order without a step is the cue. The parser ends when its orders do.
 *
 * The parser shares the broker's process group, so it blocks the signals that are meant for the
 * recorder or its command. It dies with the broker, so a kill ends the whole recorder.
 */

#include "libop/privilege/parser.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "libop/files.h"
#include "libop/privilege/failures.h"
#include "libop/privilege/filter.h"
#include "libop/privilege/locked.h"

#define LONGEST_MESSAGE 8192

struct op_parser {
	struct op_parser_options options;
	struct op_broker *broker; /* NULL if steps are plain calls. */
	pid_t pid;		  /* 0 once it has been waited for. */
	int orders;
	uint64_t started;
};

struct order {
	op_step *step;
};

/* The message of an error follows it. */
struct verdict {
	int is_done, code;
};

bool op_cue_take(struct op_cue *cue)
{
	cue->has_come = cue->has_come || !cue->ends || cue->ends(cue->data);
	return cue->has_come;
}

bool op_cue_await(struct op_cue *cue, uint64_t deadline)
{
	for (bool is_first = true; !cue->has_come && (is_first || op_now() < deadline);
	     is_first = false) {
		uint64_t wait = op_sub_saturating(deadline, op_now());
		int timeout_ms = (int)MIN(wait / OP_MILLISECOND + !!wait, INT_MAX);

		if (poll(&(struct pollfd){ .fd = cue->fd, .events = POLLIN }, 1, timeout_ms) > 0)
			op_cue_take(cue);
	}
	return cue->has_come;
}

static bool send_verdict(int orders, bool is_done, const GError *error)
{
	struct verdict verdict = { .is_done = is_done, .code = error ? error->code : 0 };
	struct op_parcel message = { .bytes = error ? error->message : NULL,
				     .size = error ? strnlen(error->message, LONGEST_MESSAGE) : 0 };

	return op_send_parcel(orders, &verdict, sizeof(verdict), &message);
}

static void obey(int orders, void *data)
{
	struct order order;

	for (struct op_parcel stream = { 0 };
	     op_receive_parcel(orders, &order, sizeof(order), &stream);) {
		g_autoptr(GError) error = NULL;

		if (stream.fd_count)
			dup2(stream.fds[0], STDERR_FILENO);
		op_parcel_close(&stream);
		if (order.step) {
			bool is_done = order.step(data, &(struct op_cue){ .fd = orders }, &error);

			send_verdict(orders, is_done, error);
		}
	}
}

static int compare_descriptors(const void *a, const void *b)
{
	return OP_COMPARE(*(const int *)a, *(const int *)b);
}

/* Closes all descriptors but standard error and the @count that are @kept. */
static void close_others(int *kept, size_t count)
{
	int fd = 0;

	qsort(kept, count, sizeof(*kept), compare_descriptors);
	for (size_t i = 0; i < count; i++) {
		for (; fd <= kept[i]; fd++) {
			if (fd != kept[i] && fd != STDERR_FILENO)
				close(fd);
		}
	}
	closefrom(fd);
	/* No file of ours may get the number of a standard stream. */
	while ((fd = open("/dev/null", O_RDONLY | O_CLOEXEC)) >= 0 && fd <= STDERR_FILENO)
		continue;
	op_close(&fd);
}

/* Whoever looks for the recorder by its name or its arguments must find only the broker. */
static void take_own_name(void)
{
	g_autofree char *arguments = NULL;
	gsize size = 0;

	prctl(PR_SET_NAME, OP_PARSER_NAME);
	if (g_file_get_contents("/proc/self/cmdline", &arguments, &size, NULL) &&
	    g_str_equal(arguments, program_invocation_name))
		g_strlcpy(memset(program_invocation_name, 0, size), OP_PARSER_NAME, size);
}

static struct op_grant grant_of(const struct op_parser *parser)
{
	const struct op_store *store = parser->options.store;

	return (struct op_grant){ .parser = parser->pid,
				  .directory = store ? store->directory : -1,
				  .samples = store ? store->samples : -1,
				  .images = store ? store->images : -1 };
}

G_GNUC_NORETURN static void become_parser(const struct op_parser *parser, pid_t broker, int orders,
					  int door)
{
	struct op_grant grant = grant_of(parser);
	int kept[] = { orders,		door,
		       grant.directory, grant.samples,
		       grant.images,	parser->options.kept ? *parser->options.kept : -1 };
	GError *error = NULL;

	if (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != broker)
		_exit(EXIT_FAILURE);
	close_others(kept, G_N_ELEMENTS(kept));
	take_own_name();

	bool is_ready =
		op_allow_large_rings(&error) && op_confine_thread(false, &error) &&
		(op_use_broker(broker, door) || op_fail_errno(&error, "cannot start the parser"));

	if (send_verdict(orders, is_ready, error) && is_ready)
		obey(orders, parser->options.data);
	_exit(EXIT_SUCCESS);
}

static pid_t fork_with_signals_blocked(void)
{
	sigset_t most, before;

	sigfillset(&most);
	sigdelset(&most, SIGSEGV);
	sigdelset(&most, SIGBUS);
	sigprocmask(SIG_SETMASK, &most, &before);

	pid_t pid = fork();

	if (pid)
		sigprocmask(SIG_SETMASK, &before, NULL);
	return pid;
}

/* A parser that has broken the protocol may still be running, so it is killed in any case. */
static bool bury(struct op_parser *parser, GError **error)
{
	struct rusage usage = { 0 };
	int status = 0;

	kill(parser->pid, SIGKILL);
	TEMP_FAILURE_RETRY(wait4(parser->pid, &status, 0, &usage));
	parser->pid = 0;

	g_autofree char *cause =
		WIFSIGNALED(status) ? g_strdup_printf("died of signal %d (%s)", WTERMSIG(status),
						      g_strsignal(WTERMSIG(status)))
				    : g_strdup_printf("ended with status %d", WEXITSTATUS(status));

	op_failures_add(op_now() - parser->started,
			op_timeval_ns(usage.ru_utime) + op_timeval_ns(usage.ru_stime));
	return op_fail(error, OP_ERROR_CRASHED, "the parser %s", cause);
}

static bool take_verdict(struct op_parser *parser, GError **error)
{
	char text[LONGEST_MESSAGE];
	struct op_parcel message = { .bytes = text, .size = sizeof(text) };
	struct verdict verdict;

	if (!op_receive_parcel(parser->orders, &verdict, sizeof(verdict), &message))
		return bury(parser, error);
	op_parcel_close(&message);
	if (!verdict.is_done && message.size)
		op_fail(error,
			verdict.code == OP_ERROR_CRASHED ? OP_ERROR_SYSTEM
							 : (enum op_error)verdict.code,
			"%.*s", (int)message.size, text);
	return verdict.is_done;
}

static bool split(struct op_parser *parser, GError **error)
{
	int orders[2] = { -1, -1 }, door[2] = { -1, -1 };
	pid_t broker = getpid();

	op_failures_prepare();

	pid_t pid = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, orders) ||
				    socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, door)
			    ? -1
			    : fork_with_signals_blocked();

	if (!pid)
		become_parser(parser, broker, orders[1], door[1]);
	op_close(&orders[1]);
	op_close(&door[1]);
	parser->orders = orders[0];
	if (pid < 0) {
		op_close(&door[0]);
		return op_fail_errno(error, "cannot start the parser");
	}
	parser->pid = pid;
	parser->broker = op_broker_start(door[0], grant_of(parser), parser->options.rules);
	return take_verdict(parser, error);
}

struct op_parser *op_parser_start(struct op_parser_options options, GError **error)
{
	OP_AUTO(op_parser) parser = g_new(struct op_parser, 1);

	*parser = (struct op_parser){ .options = options, .orders = -1, .started = op_now() };
	return op_broker() || !op_is_privileged() || split(parser, error) ? g_steal_pointer(&parser)
									  : NULL;
}

void op_parser_end(struct op_parser *parser)
{
	op_close(&parser->orders);
	if (parser->pid) {
		kill(parser->pid, SIGKILL);
		TEMP_FAILURE_RETRY(waitpid(parser->pid, NULL, 0));
	}
	g_clear_pointer(&parser->broker, op_broker_end);
	g_free(parser);
}

/* Handles what comes for @cue until the verdict or the cue itself is there. */
static void pass_on_cue(const struct op_parser *parser, struct op_cue *cue)
{
	struct pollfd polled[] = { { .fd = parser->orders, .events = POLLIN },
				   { .fd = cue->fd, .events = POLLIN } };

	while (!cue->has_come && !polled[0].revents) {
		if (poll(polled, G_N_ELEMENTS(polled), -1) > 0 && polled[1].revents)
			op_cue_take(cue);
	}
	if (cue->has_come)
		op_send_parcel(parser->orders, &(struct order){ 0 }, sizeof(struct order), NULL);
}

bool op_parser_call(struct op_parser *parser, op_step *step, struct op_cue *cue, GError **error)
{
	struct op_parcel stream = { .fds = { STDERR_FILENO }, .fd_count = 1 };

	if (!parser->broker)
		return step(parser->options.data, cue ? cue : &(struct op_cue){ .fd = -1 }, error);
	if (!op_send_parcel(parser->orders, &(struct order){ step }, sizeof(struct order), &stream))
		return bury(parser, error);
	if (cue)
		pass_on_cue(parser, cue);
	return take_verdict(parser, error);
}

bool op_call_confined(op_step *step, void *data, const struct op_store *store, GError **error)
{
	OP_AUTO(op_parser) parser =
		op_parser_start((struct op_parser_options){ .data = data, .store = store }, error);

	return parser && op_parser_call(parser, step, NULL, error);
}
