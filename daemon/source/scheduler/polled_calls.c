#include "daemon/source/scheduler/polled_calls.h"

#include <netinet/in.h>

#include "libop/files.h"
#include "libop/host.h"
#include "libop/privilege/access.h"

#define CALL_FIELDS 9 /* The number, six arguments, the stack pointer and the program counter. */
#define ANONYMOUS "anon_inode:"
#define MOST_SOCKETS 65536
/* After a reading of the lists, the pause until the next is this many times as long. */
#define LISTING_PAUSE 10

struct socket {
	struct opd_open_file file;
	char path[];
};

struct opd_sockets {
	GHashTable *by_inode;
	uint64_t next_listing;
};

struct opd_polled_call opd_parse_polled_call(const char *text)
{
	struct opd_polled_call call = { .outcome = OPD_POLL_FAILED };
	uint64_t fields[CALL_FIELDS] = { 0 };
	size_t count = 0;

	if (!g_strcmp0(text, "running"))
		call.outcome = OPD_POLL_RUNNABLE;
	for (char *end; text && count < CALL_FIELDS; text = end, count++) {
		fields[count] = g_ascii_strtoull(text, &end, 0);
		if (end == text)
			break;
	}
	/* Outside a system call, the number is -1 and there are no arguments. */
	if (count != CALL_FIELDS && count != 3)
		return call;
	call.outcome = OPD_POLL_BLOCKED;
	call.seen.number = count == 3 ? OPD_NO_CALL : (int64_t)fields[0];
	call.seen.arguments[0] = fields[1];
	call.seen.arguments[1] = fields[2];
	call.stack_pointer = fields[count - 2];
	call.program_counter = fields[count - 1];
	return call;
}

static char *read_path(uint32_t tid, uint64_t address)
{
	char text[OPD_LONGEST_OBJECT];
	ssize_t size = op_read_process((pid_t)tid, address, text, sizeof(text) - 1);

	return size > 0 ? g_strndup(text, (size_t)size) : NULL;
}

static char *read_descriptor(uint32_t tid, uint32_t descriptor, struct opd_open_file *file,
			     uint64_t *socket_inode)
{
	g_autofree char *link = g_strdup_printf("/proc/%u/fd/%u", tid, descriptor);
	g_autofree char *target = op_read_link(link);
	struct statx status = { 0 };

	if (!target)
		return NULL;
	file->is_known = true;
	file->is_pseudo = *target != '/';
	if (g_str_has_prefix(target, "socket:[")) {
		file->mode = S_IFSOCK;
		*socket_inode = g_ascii_strtoull(strchr(target, '[') + 1, NULL, 10);
		return NULL;
	}
	if (g_str_has_prefix(target, "pipe:[")) {
		file->mode = S_IFIFO;
		return NULL;
	}
	if (g_str_has_prefix(target, ANONYMOUS))
		return g_strdup(target + strlen(ANONYMOUS));
	/* The type is taken from the cache, so that no server of the file is asked. */
	if (!statx(AT_FDCWD, link, AT_STATX_DONT_SYNC, STATX_TYPE, &status))
		file->mode = status.stx_mode;
	else if (g_str_has_prefix(target, "/dev/") && !g_str_has_prefix(target, "/dev/shm/"))
		file->mode = S_IFCHR;
	return g_steal_pointer(&target);
}

char *opd_poll_object(uint32_t tid, struct opd_seen_call *seen, uint64_t *socket_inode)
{
	enum opd_call_object object = opd_object_of_call(seen->number);
	uint32_t descriptor = (uint32_t)seen->arguments[0];
	struct op_task_status status;

	if (seen->number == OPD_NO_CALL)
		seen->is_stopped =
			op_read_thread_status(tid, &status) && g_ascii_toupper(status.state) == 'T';
	if (object == OPD_FIRST_PATH || object == OPD_SECOND_PATH)
		return read_path(tid, seen->arguments[object == OPD_SECOND_PATH]);
	if (object == OPD_DESCRIPTOR ||
	    (object == OPD_POLL_ARRAY && seen->arguments[1] == 1 &&
	     op_read_process((pid_t)tid, seen->arguments[0], &descriptor, sizeof(descriptor)) ==
		     sizeof(descriptor)))
		return read_descriptor(tid, descriptor, &seen->file, socket_inode);
	return NULL;
}

struct opd_sockets *opd_sockets_new(void)
{
	struct opd_sockets *sockets = g_new0(struct opd_sockets, 1);

	sockets->by_inode = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	return sockets;
}

void opd_sockets_free(struct opd_sockets *sockets)
{
	g_hash_table_unref(sockets->by_inode);
	g_free(sockets);
}

static void add_socket(struct opd_sockets *sockets, uint64_t inode, struct opd_open_file file,
		       const char *path)
{
	struct socket *socket = g_malloc(sizeof(*socket) + strlen(path) + 1);

	socket->file = file;
	socket->file.is_known = true;
	socket->file.mode = S_IFSOCK;
	memcpy(socket->path, path, strlen(path) + 1);
	g_hash_table_insert(sockets->by_inode, GSIZE_TO_POINTER(inode), socket);
}

/* Returns the word @index of @line, with all that follows it. */
static const char *word_at(const char *line, int index)
{
	for (line += strspn(line, " "); index--; line += strspn(line, " "))
		line += strcspn(line, " ");
	return line;
}

static uint16_t port_of(const char *address)
{
	const char *colon = strchr(address, ':');

	return colon ? (uint16_t)g_ascii_strtoull(colon + 1, NULL, 16) : 0;
}

void opd_sockets_parse(struct opd_sockets *sockets, const char *name, char *text)
{
	bool is_unix = g_str_equal(name, "unix");

	for (const char *line; (line = strsep(&text, "\n"));) {
		uint64_t inode = g_ascii_strtoull(word_at(line, is_unix ? 6 : 9), NULL, 10);
		struct opd_open_file file = { .family = AF_UNIX };

		if (!is_unix)
			file = (struct opd_open_file){ .family = AF_INET,
						       .protocol = *name == 't' ? IPPROTO_TCP
										: IPPROTO_UDP,
						       .local_port = port_of(word_at(line, 1)),
						       .remote_port = port_of(word_at(line, 2)) };
		if (inode && g_hash_table_size(sockets->by_inode) < MOST_SOCKETS)
			add_socket(sockets, inode, file, is_unix ? word_at(line, 7) : "");
	}
}

static const struct socket *list_until_found(struct opd_sockets *sockets, uint32_t tid,
					     uint64_t inode)
{
	static const char *const lists[] = { "unix", "tcp", "tcp6", "udp", "udp6" };
	uint64_t start = op_now();
	void *key = GSIZE_TO_POINTER(inode);

	if (g_hash_table_size(sockets->by_inode) >= MOST_SOCKETS / 2)
		g_hash_table_remove_all(sockets->by_inode);
	for (size_t i = 0;
	     i < G_N_ELEMENTS(lists) && !g_hash_table_contains(sockets->by_inode, key); i++) {
		g_autofree char *text = op_read_text("/proc/%u/net/%s", tid, lists[i]);

		opd_sockets_parse(sockets, lists[i], text);
	}
	if (!g_hash_table_contains(sockets->by_inode, key))
		add_socket(sockets, inode, (struct opd_open_file){ 0 }, "");
	sockets->next_listing = op_now() + LISTING_PAUSE * (op_now() - start);
	return g_hash_table_lookup(sockets->by_inode, key);
}

void opd_sockets_find(struct opd_sockets *sockets, uint32_t tid, uint64_t inode,
		      struct opd_seen_call *seen)
{
	const struct socket *socket =
		g_hash_table_lookup(sockets->by_inode, GSIZE_TO_POINTER(inode));

	if (!socket && op_now() >= sockets->next_listing)
		socket = list_until_found(sockets, tid, inode);
	if (socket) {
		seen->file = socket->file;
		seen->path = socket->path;
	}
}
