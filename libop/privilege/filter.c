/*
 * Root without capabilities still owns /etc, and may signal root's processes. So the filter is what
 * keeps a parser from harm, and it is a list of what is allowed. No call on it opens a file for
 * writing, changes a name, mode or owner, runs a program, makes code executable, reaches another
 * process, or gives a socket an address. What a parser may write to is what its broker hands it.
 *
 * Any other call fails with EPERM. To end the process for it would make a crash of each harmless
 * call that a new release of a library tries.
 */

#include "libop/privilege/filter.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/capability.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "libop/base.h"

#define WRITING (O_ACCMODE | O_CREAT | O_TRUNC)

/* A name that an architecture lacks is passed over. */
static const char *const harmless_calls[] = {
	/* To use the descriptors that it has. */
	"close dup dup2 dup3 fadvise64 fallocate fdatasync flock fsync ftruncate getdents64 lseek "
	"pread64 preadv pwrite64 read readv sendfile write writev",
	/* To look at files. */
	"access faccessat faccessat2 fstat fstatfs getcwd lstat newfstatat readlink readlinkat "
	"stat statfs statx",
	/* To talk to the broker and to opcontrol. */
	"accept4 getsockopt recvfrom recvmsg sendmsg sendto",
	/* To wait. */
	"clock_nanosleep epoll_create1 epoll_ctl epoll_pwait epoll_wait eventfd2 futex nanosleep "
	"pipe pipe2 poll ppoll restart_syscall sched_yield",
	/* For its memory and threads. */
	"brk exit exit_group madvise memfd_create mremap munmap rseq rt_sigaction rt_sigprocmask "
	"rt_sigreturn rt_sigtimedwait set_robust_list sigaltstack umask",
	/* To ask. */
	"capget clock_getres clock_gettime getcpu getegid geteuid getgid getpid getppid getrandom "
	"getrlimit getrusage gettid gettimeofday getuid sched_getaffinity sched_getattr "
	"sched_getparam sched_getscheduler sysinfo uname",
};

/* The call is allowed if its argument, under the mask, has the value. */
struct condition {
	const char *call;
	unsigned argument;
	uint64_t mask, value;
};

/* clang-format off */
#define IS(call, argument, value) { call, argument, UINT32_MAX, value }
#define LACKS(call, argument, bits) { call, argument, bits, 0 }
/* clang-format on */

static const struct condition conditions[] = {
	LACKS("open", 1, WRITING),
	LACKS("openat", 2, WRITING),
	LACKS("mmap", 2, PROT_EXEC),
	LACKS("mprotect", 2, PROT_EXEC),
	{ "clone", 0, CLONE_THREAD, CLONE_THREAD },
	/* Packets of this type go only to the other end of the pair. */
	IS("socketpair", 1, SOCK_SEQPACKET | SOCK_CLOEXEC),
	IS("setsockopt", 2, SO_RCVTIMEO),
	IS("kill", 1, 0),
	IS("prlimit64", 0, 0),
	IS("sched_setaffinity", 0, 0),
	IS("prctl", 0, PR_GET_NAME),
	IS("prctl", 0, PR_SET_NAME),
	/* F_SETOWN and leases are left out, as they send signals. */
	IS("fcntl", 1, F_DUPFD_CLOEXEC),
	IS("fcntl", 1, F_GETFD),
	IS("fcntl", 1, F_SETFD),
	IS("fcntl", 1, F_GETFL),
	IS("fcntl", 1, F_SETFL),
	IS("fcntl", 1, F_OFD_GETLK),
	IS("ioctl", 1, FICLONE),
	IS("ioctl", 1, PERF_EVENT_IOC_ENABLE),
	IS("ioctl", 1, PERF_EVENT_IOC_DISABLE),
	IS("ioctl", 1, PERF_EVENT_IOC_ID),
	IS("ioctl", 1, PERF_EVENT_IOC_SET_BPF),
	IS("ioctl", 1, PERF_EVENT_IOC_SET_OUTPUT),
};

/* Returns 0 or a negative errno, as libseccomp does. A @condition without a mask always holds. */
static int add_rule(scmp_filter_ctx filter, uint32_t action, struct condition condition)
{
	int number = seccomp_syscall_resolve_name(condition.call);
	struct scmp_arg_cmp test = { .arg = condition.argument,
				     .op = SCMP_CMP_MASKED_EQ,
				     .datum_a = condition.mask,
				     .datum_b = condition.value };

	return number < 0 ? 0
			  : seccomp_rule_add_array(filter, action, number, !!condition.mask, &test);
}

static int add_rules(scmp_filter_ctx filter)
{
	/* Its arguments lie in memory, out of a filter's sight. The C library then uses clone(). */
	int result = add_rule(filter, SCMP_ACT_ERRNO(ENOSYS), (struct condition){ "clone3" });

	for (size_t i = 0; i < G_N_ELEMENTS(harmless_calls); i++) {
		g_auto(GStrv) calls = g_strsplit(harmless_calls[i], " ", -1);

		for (char **call = calls; *call && !result; call++)
			result = add_rule(filter, SCMP_ACT_ALLOW, (struct condition){ *call });
	}
	for (size_t i = 0; i < G_N_ELEMENTS(conditions) && !result; i++)
		result = add_rule(filter, SCMP_ACT_ALLOW, conditions[i]);
	return result ? result
		      : add_rule(filter, SCMP_ACT_ALLOW,
				 (struct condition)IS("tgkill", 0, (uint64_t)getpid()));
}

static bool load_filter(void)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
	int result = filter ? add_rules(filter) : -ENOMEM;

	/* Loading also sets no_new_privs. */
	if (!result) {
		seccomp_attr_set(filter, SCMP_FLTATR_API_SYSRAWRC, 1);
		result = seccomp_load(filter);
	}
	seccomp_release(filter);
	errno = -result;
	return !result;
}

bool op_is_privileged(void)
{
	cap_t own = cap_get_proc(), none = cap_init();
	int differences = cap_compare(own, none);

	cap_free(own);
	cap_free(none);
	return CAP_DIFFERS(differences, CAP_PERMITTED) || !geteuid();
}

/* Without CAP_SETPCAP the bounding set stays, and counts for nothing where no program can run. */
static bool drop_capabilities(bool keeps_locking)
{
	for (cap_value_t capability = 0; capability < (cap_value_t)cap_max_bits(); capability++)
		cap_drop_bound(capability);

	cap_t kept = cap_from_text(keeps_locking ? "cap_ipc_lock=ep" : "=");
	bool is_dropped = kept && !cap_set_proc(kept);

	cap_free(kept);
	return is_dropped;
}

bool op_confine_thread(bool keeps_locking, GError **error)
{
	/* A process of the same user could otherwise trace this one, and so use its broker. */
	if (!drop_capabilities(keeps_locking) || prctl(PR_SET_DUMPABLE, 0))
		return op_fail_errno(error, "cannot give up the capabilities for parsing");
	return load_filter() ||
	       op_fail_errno(error, "cannot load the seccomp filter that root needs for parsing");
}
