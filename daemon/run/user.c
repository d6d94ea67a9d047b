/*
 * The recorder takes the user's ids, so all that it writes is theirs, and it writes only where they
 * could. Its capabilities are neither inheritable nor ambient, so no program that it runs has them.
 *
 * The kernel lets no process look into one that has more capabilities. That keeps the user's
 * programs from taking the recorder's, but also from opening its descriptors through /proc. So a
 * helper without capabilities holds the one descriptor that they need.
 */

#include "daemon/run/user.h"

#include <errno.h>
#include <grp.h>
#include <linux/capability.h>
#include <pwd.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "libop/files.h"
#include "libop/rights.h"

#define BIT(capability) (UINT64_C(1) << (capability))
/*
 * They open events, map rings, hurry the thread that drains those, name the kernel and read memory.
 * With the last two, a new parser lifts its limit on locked memory and empties its bounding set.
 */
#define RECORDING_CAPABILITIES                                                                     \
	(BIT(CAP_PERFMON) | BIT(CAP_SYS_ADMIN) | BIT(CAP_IPC_LOCK) | BIT(CAP_SYS_NICE) |           \
	 BIT(CAP_SYSLOG) | BIT(CAP_SYS_PTRACE) | BIT(CAP_CHECKPOINT_RESTORE) |                     \
	 BIT(CAP_SYS_RESOURCE) | BIT(CAP_SETPCAP))

/* A process has one set of credentials, so this belongs to the whole process too. */
static bool has_become_user;

/* Makes those of @wanted effective that are permitted, and gives up all others. */
static bool keep_capabilities(uint64_t wanted)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };

	if (syscall(SYS_capget, &header, sets))
		return false;
	for (size_t i = 0; i < G_N_ELEMENTS(sets); i++) {
		sets[i].effective = sets[i].permitted &= (uint32_t)(wanted >> 32 * i);
		sets[i].inheritable = 0;
	}
	return !syscall(SYS_capset, &header, sets);
}

static const struct passwd *find_user(const char *name)
{
	const struct passwd *user = getpwnam(name);
	guint64 number;

	if (user || !g_ascii_string_to_unsigned(name, 10, 0, G_MAXUINT32 - 1, &number, NULL))
		return user;
	return getpwuid((uid_t)number);
}

bool opd_become_user(const char *name, bool watches_others, GError **error)
{
	const struct passwd *user = find_user(name);

	if (!user)
		return op_fail(error, OP_ERROR_USAGE, "there is no user \"%s\"", name);
	if (user->pw_uid == geteuid())
		return true;
	/* The standing is fixed here, so that later advice is still for root. */
	if (!(op_own_standing() & OP_STANDING_ROOT))
		return op_fail(error, OP_ERROR_PERMISSION,
			       "only root can record as another user; " OP_USE_SUDO);
	g_setenv("HOME", user->pw_dir, TRUE);
	g_setenv("USER", user->pw_name, TRUE);
	g_setenv("LOGNAME", user->pw_name, TRUE);

	uid_t uid = user->pw_uid;
	gid_t gid = user->pw_gid;

	/* A change of ids makes a process undumpable, and events open only on a dumpable child. */
	has_become_user = !initgroups(g_getenv("USER"), gid) && !setresgid(gid, gid, gid) &&
			  !prctl(PR_SET_KEEPCAPS, 1) && !setresuid(uid, uid, uid) &&
			  keep_capabilities(RECORDING_CAPABILITIES |
					    (watches_others ? BIT(CAP_DAC_READ_SEARCH) : 0)) &&
			  !prctl(PR_SET_DUMPABLE, 1);
	if (!has_become_user && (errno == EPERM || errno == EINVAL))
		return op_fail(
			error, OP_ERROR_PERMISSION,
			"cannot become the user %s: %s, or leave the user out", name,
			op_own_standing() & OP_STANDING_NAMESPACE
				? "this user namespace does not allow it; record from outside it"
				: "root lacks CAP_SETUID or CAP_SETGID; grant them, as with "
				  "\"docker run --cap-add=SETUID --cap-add=SETGID\"");
	return has_become_user || op_fail_errno(error, "cannot become the user %s", name);
}

void opd_shed_capabilities(void)
{
	if (has_become_user && !keep_capabilities(0))
		_exit(EXIT_FAILURE);
}

/* Says on @socket that @fd can be opened, and holds it until the other end is closed. */
G_GNUC_NORETURN static void lend(int fd, int socket)
{
	char sign = 0;

	for (int other = 0; other < MAX(fd, socket); other++) {
		if (other != fd && other != socket)
			close(other);
	}
	closefrom(MAX(fd, socket) + 1);
	prctl(PR_SET_NAME, "op-lender");
	opd_shed_capabilities();
	_exit(write(socket, &sign, 1) != 1 || read(socket, &sign, 1));
}

/* The helper blocks all signals, since those that reach the process group are for the command. */
static bool start_helper(struct opd_lender *lender, int fd)
{
	int sockets[2];
	sigset_t all, before;
	char sign;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets))
		return false;
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &before);
	lender->pid = fork();
	if (!lender->pid)
		lend(fd, sockets[1]);
	sigprocmask(SIG_SETMASK, &before, NULL);
	lender->socket = sockets[0];
	op_close(&sockets[1]);
	return lender->pid > 0 && read(lender->socket, &sign, 1) == 1;
}

struct opd_lender *opd_lender_new(int fd, GError **error)
{
	struct opd_lender *lender = g_new(struct opd_lender, 1);

	*lender = (struct opd_lender){ .pid = getpid(), .socket = -1 };
	if (!has_become_user || start_helper(lender, fd))
		return lender;
	op_fail_errno(error, "cannot share memory with the program");
	opd_lender_free(lender);
	return NULL;
}

void opd_lender_free(struct opd_lender *lender)
{
	if (lender->socket >= 0 && lender->pid > 0) {
		kill(lender->pid, SIGKILL);
		waitpid(lender->pid, NULL, 0);
	}
	op_close(&lender->socket);
	g_free(lender);
}
