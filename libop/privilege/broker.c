/*
 * The parser is taken to be hostile, so nothing here parses more than a request of fixed layout.
 *
 * Each worker waits at the door for a connection, serves it until it is closed, and goes back. The
 * last idle worker to get a connection starts another. The door is closed when the parser ends.
 */

#include "libop/privilege/broker.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

#include "libop/files.h"
#include "libop/privilege/access.h"
#include "libop/privilege/threads.h"
#include "libop/privilege/writing.h"
#include "libop/reach.h"
#include "libop/store/known_hashes.h"

#define MOST_WORKERS 4096
#define DEEPEST_FOLDER 8 /* Below those of the store. */
#define PATIENCE_S 2

struct op_broker {
	int door;
	struct op_grant grant;
	const struct op_errand_rule *more;
	atomic_uint idle;
	GAsyncQueue *workers; /* The pthread_t of those that have not been waited for. */
};

static bool is_same_file(const struct stat *status, int fd)
{
	struct stat other;

	return !fstat(fd, &other) && other.st_dev == status->st_dev &&
	       other.st_ino == status->st_ino;
}

/* Whether @directory is one of the store's two folders, or lies below one. */
static bool is_in_store(int directory, const struct op_grant *grant)
{
	g_autoptr(GString) path = g_string_new(".");
	struct stat status;

	for (int depth = 0; depth <= DEEPEST_FOLDER && !fstatat(directory, path->str, &status, 0);
	     depth++) {
		if (is_same_file(&status, grant->samples) || is_same_file(&status, grant->images))
			return true;
		g_string_append(path, "/..");
	}
	return false;
}

static bool is_entry(const char name[NAME_MAX + 1])
{
	return memchr(name, '\0', NAME_MAX + 1) && !strchr(name, '/') && !g_str_equal(name, "..");
}

/* The session directory itself may be a home, so just one file in it is the parser's. */
static bool stays_in_store(const struct op_parcel *request, const struct op_grant *grant)
{
	const struct op_change *change = request->bytes;
	struct stat status;

	if (request->size != sizeof(*change) || !request->fd_count || !is_entry(change->name) ||
	    !is_entry(change->new_name))
		return false;
	return is_in_store(request->fds[0], grant) ||
	       (change->action == OP_CHANGE_CREATE && g_str_equal(change->name, OP_HASHES_FILE) &&
		!fstat(request->fds[0], &status) && is_same_file(&status, grant->directory));
}

static bool names_own_thread(const struct op_parcel *request, const struct op_grant *grant)
{
	return request->size == sizeof(pid_t) &&
	       !tgkill(grant->parser, *(const pid_t *)request->bytes, 0);
}

static const struct op_errand_rule usual_rules[] = {
	{ op_open_errand },
	{ op_stat_errand },
	{ op_read_link_errand },
	{ op_read_text_errand },
	{ op_read_entries_errand },
	{ op_read_process_errand },
	{ op_reach_errand },
	{ op_change_errand, stays_in_store },
	{ op_hurry_errand, names_own_thread },
	{ op_real_time_errand, names_own_thread },
	{ op_own_signals_errand, names_own_thread },
	{ 0 },
};

static const struct op_errand_rule *find_rule(const struct op_errand_rule *rules, op_errand *errand)
{
	for (; rules && rules->errand; rules++) {
		if (rules->errand == errand)
			return rules;
	}
	return NULL;
}

static int run_errand(const struct op_broker *broker, op_errand *errand,
		      const struct op_parcel *request, struct op_parcel *answer)
{
	const struct op_errand_rule *rule = find_rule(usual_rules, errand);

	rule = rule ? rule : find_rule(broker->more, errand);
	if (rule && (!rule->allows || rule->allows(request, &broker->grant)))
		return rule->errand(request, answer);
	errno = EPERM;
	return -1;
}

/* Answers one request, and returns whether the connection is of further use. */
static bool serve(const struct op_broker *broker, int connection, void *in, void *out)
{
	struct op_errand_call call;
	struct op_parcel request = { .bytes = in, .size = OP_LARGEST_PARCEL };
	struct op_parcel answer = { .bytes = out };
	struct op_errand_result result = { .value = -1 };

	if (op_receive_parcel(connection, &call, sizeof(call), &request)) {
		answer.size = MIN(call.room, OP_LARGEST_PARCEL);
		result.value = run_errand(broker, call.errand, &request, &answer);
	} else if (errno != EMFILE) {
		return false;
	}
	result.error = errno;
	if (result.value < 0)
		answer.size = 0;
	op_parcel_close(&request);

	bool is_sent = op_send_parcel(connection, &result, sizeof(result), &answer);

	op_parcel_close(&answer);
	return is_sent;
}

static void add_worker(struct op_broker *broker);

/* A worker that is in a long errand may outlast op_broker_end(), so each has a reference. */
static void clear(void *data)
{
	struct op_broker *broker = data;

	op_close(&broker->door);
	g_async_queue_unref(broker->workers);
}

static void *work(void *data)
{
	struct op_broker *broker = data;
	g_autofree void *in = g_malloc(OP_LARGEST_PARCEL), *out = g_malloc(OP_LARGEST_PARCEL);
	struct op_parcel visitor = { 0 };

	/* A thread of the parser is waiting for each errand, perhaps to open a file in time. */
	op_hurry_thread();
	while (op_receive_parcel(broker->door, &(char){ 0 }, 1, &visitor) || errno == EMFILE) {
		if (!--broker->idle && g_async_queue_length(broker->workers) < MOST_WORKERS)
			add_worker(broker);
		while (visitor.fd_count && serve(broker, visitor.fds[0], in, out))
			continue;
		op_parcel_close(&visitor);
		broker->idle++;
	}
	g_atomic_rc_box_release_full(broker, clear);
	return NULL;
}

/* Signals are for the first thread, except those of a fault. */
static void add_worker(struct op_broker *broker)
{
	g_autofree pthread_t *worker = g_new(pthread_t, 1);
	sigset_t most, before;

	sigfillset(&most);
	sigdelset(&most, SIGSEGV);
	sigdelset(&most, SIGBUS);
	pthread_sigmask(SIG_SETMASK, &most, &before);
	broker->idle++;
	if (pthread_create(worker, NULL, work, g_atomic_rc_box_acquire(broker)))
		g_error("cannot start a thread to serve the parser");
	g_async_queue_push(broker->workers, g_steal_pointer(&worker));
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

struct op_broker *op_broker_start(int door, struct op_grant grant,
				  const struct op_errand_rule *more)
{
	struct op_broker *broker = g_atomic_rc_box_new(struct op_broker);

	*broker = (struct op_broker){
		.door = door, .grant = grant, .more = more, .workers = g_async_queue_new()
	};
	add_worker(broker);
	return broker;
}

void op_broker_end(struct op_broker *broker)
{
	struct timespec deadline;

	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += PATIENCE_S;
	for (pthread_t *worker; (worker = g_async_queue_try_pop(broker->workers)); g_free(worker)) {
		if (pthread_timedjoin_np(*worker, NULL, &deadline))
			pthread_detach(*worker);
	}
	g_atomic_rc_box_release_full(broker, clear);
}
