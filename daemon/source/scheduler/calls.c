#include "daemon/source/scheduler/calls.h"

#include <netinet/in.h>
#include <seccomp.h>
#include <sys/stat.h>

struct call {
	const char *name;
	enum op_wait_reason reason;
	enum opd_call_object object;
};

/* A name that an architecture lacks is passed over. A descriptor can change the reason. */
static const struct {
	enum op_wait_reason reason;
	enum opd_call_object object;
	const char *names;
} known_calls[] = {
	{ OP_WAIT_OTHER_CALL, OPD_DESCRIPTOR,
	  "read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 ioctl" },
	{ OP_WAIT_FILE, OPD_DESCRIPTOR,
	  "fsync fdatasync sync_file_range syncfs fallocate ftruncate getdents64 readahead" },
	{ OP_WAIT_FILE, OPD_FIRST_PATH,
	  "open creat stat lstat unlink rename mkdir rmdir truncate execve" },
	{ OP_WAIT_FILE, OPD_SECOND_PATH,
	  "openat openat2 newfstatat statx unlinkat renameat renameat2 mkdirat" },
	{ OP_WAIT_FILE, OPD_NO_OBJECT, "sync msync io_getevents io_pgetevents" },
	{ OP_WAIT_SOCKET, OPD_DESCRIPTOR,
	  "accept accept4 connect recvfrom recvmsg recvmmsg sendto sendmsg sendmmsg" },
	{ OP_WAIT_LOCK, OPD_FUTEX, "futex futex_wait" },
	{ OP_WAIT_LOCK, OPD_DESCRIPTOR, "flock fcntl" },
	{ OP_WAIT_LOCK, OPD_NO_OBJECT, "futex_waitv semop semtimedop" },
	{ OP_WAIT_TIMER, OPD_NO_OBJECT, "nanosleep clock_nanosleep" },
	{ OP_WAIT_EVENTS, OPD_POLL_ARRAY, "poll ppoll" },
	{ OP_WAIT_EVENTS, OPD_SELECT_SETS, "select pselect6" },
	{ OP_WAIT_EVENTS, OPD_NO_OBJECT,
	  "epoll_wait epoll_pwait epoll_pwait2 io_uring_enter msgrcv mq_timedreceive" },
	{ OP_WAIT_CHILD, OPD_NO_OBJECT, "wait4 waitid vfork" },
	{ OP_WAIT_SIGNAL, OPD_NO_OBJECT, "pause rt_sigsuspend rt_sigtimedwait" },
};

static void fill_in(struct call *calls)
{
	for (int number = 0; number < OPD_CALL_NUMBERS; number++) {
		g_autofree char *name = seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, number);

		calls[number] = (struct call){ .name = g_intern_string(name),
					       .reason = OP_WAIT_OTHER_CALL };
	}
	for (size_t i = 0; i < G_N_ELEMENTS(known_calls); i++) {
		g_auto(GStrv) names = g_strsplit(known_calls[i].names, " ", -1);

		for (char **name = names; *name; name++) {
			int number = seccomp_syscall_resolve_name(*name);

			if (number >= 0 && number < OPD_CALL_NUMBERS) {
				calls[number].reason = known_calls[i].reason;
				calls[number].object = known_calls[i].object;
			}
		}
	}
}

static struct call find_call(int64_t number)
{
	static struct call calls[OPD_CALL_NUMBERS];
	static gsize is_filled;

	if (g_once_init_enter(&is_filled)) {
		fill_in(calls);
		g_once_init_leave(&is_filled, 1);
	}
	if (number < 0 || number >= OPD_CALL_NUMBERS)
		return (struct call){ .reason = OP_WAIT_OTHER_CALL };
	return calls[number];
}

enum opd_call_object opd_object_of_call(int64_t number)
{
	return find_call(number).object;
}

/* Of a connection's two ports the lower is given, since the other is mostly chosen by chance. */
static const char *describe_socket(const struct opd_seen_call *seen, char *room)
{
	const struct opd_open_file *file = &seen->file;
	bool is_remote = file->remote_port && file->remote_port < file->local_port;
	bool has_path = seen->path && *seen->path == '/';

	if (file->family == AF_UNIX)
		g_snprintf(room, OPD_OBJECT_BYTES, "Unix%s%s", has_path ? " " : "",
			   has_path ? seen->path : "");
	else if (file->family == AF_INET || file->family == AF_INET6)
		g_snprintf(room, OPD_OBJECT_BYTES, "%s %sport %u",
			   file->protocol == IPPROTO_TCP   ? "TCP"
			   : file->protocol == IPPROTO_UDP ? "UDP"
							   : "IP",
			   is_remote ? "to " : "",
			   is_remote ? file->remote_port : file->local_port);
	else
		return file->family == AF_NETLINK ? "netlink" : NULL;
	return room;
}

static enum op_wait_reason reason_of_file(const struct opd_seen_call *seen)
{
	if (S_ISSOCK(seen->file.mode))
		return OP_WAIT_SOCKET;
	if (S_ISFIFO(seen->file.mode))
		return OP_WAIT_PIPE;
	if (S_ISCHR(seen->file.mode))
		return OP_WAIT_DEVICE;
	if (!seen->file.is_pseudo)
		return OP_WAIT_FILE;
	if (!g_strcmp0(seen->path, "[timerfd]"))
		return OP_WAIT_TIMER;
	return g_strcmp0(seen->path, "[signalfd]") ? OP_WAIT_EVENTS : OP_WAIT_SIGNAL;
}

void opd_describe_call(const struct opd_seen_call *seen, struct opd_record *record,
		       char room[OPD_OBJECT_BYTES])
{
	struct call call = find_call(seen->number);

	record->text = NULL;
	if (seen->is_stopped || seen->number == OPD_NO_CALL) {
		record->call.reason = seen->is_stopped ? OP_WAIT_STOPPED : OP_WAIT_PAGE_FAULT;
		return;
	}
	record->call.reason = call.reason;
	record->call.name = call.name;
	if (call.object == OPD_FUTEX)
		record->call.address = seen->arguments[0];
	else if ((call.object == OPD_POLL_ARRAY && !seen->arguments[1]) ||
		 (call.object == OPD_SELECT_SETS && !(uint32_t)seen->arguments[0]))
		record->call.reason = OP_WAIT_TIMER;
	else if (seen->file.is_known && call.reason != OP_WAIT_LOCK)
		record->call.reason = reason_of_file(seen);
	if (S_ISSOCK(seen->file.mode)) {
		record->text = describe_socket(seen, room);
	} else if (seen->path && *seen->path &&
		   !(S_ISFIFO(seen->file.mode) && seen->file.is_pseudo)) {
		g_strlcpy(room, seen->path, OPD_OBJECT_BYTES);
		record->text = room;
	}
}
