/*
 * The kernel gives one errno for many causes, so a failure is explained by further trials with
 * simpler events. If even a dummy event is denied, for example, the fault is not with the event.
 */

#include "libop/event/refusal.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "libop/event/trial.h"
#include "libop/host.h"
#include "libop/rights.h"

static bool can_open_dummy(pid_t pid, int cpu)
{
	struct perf_event_attr dummy = op_plain_attr(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);

	return op_can_open(&dummy, pid, cpu);
}

int op_has_filter_errand(G_GNUC_UNUSED const struct op_parcel *request, struct op_parcel *answer)
{
	answer->size = 0;
	return prctl(PR_GET_SECCOMP) > 0;
}

/*
 * Whether a seccomp filter keeps perf_event_open from the kernel. The kernel's own checks of a
 * dummy event give EACCES, and a kernel that has the sysctl has the call.
 */
static bool is_filtered(void)
{
	return !can_open_dummy(0, -1) && (errno == EPERM || errno == ENOSYS) &&
	       op_run_errand(op_has_filter_errand, &(struct op_parcel){ 0 }, NULL) > 0 &&
	       !access("/proc/sys/kernel/perf_event_paranoid", F_OK);
}

/* Fails with "cannot @verb @object", and with why @right is denied. */
static bool fail_without(enum op_right right, const char *verb, const char *object, GError **error)
{
	/* Docker's filter lets the call through for the same capabilities as the kernel. */
	if (is_filtered())
		return op_fail(
			error, OP_ERROR_PERMISSION,
			"cannot %s %s: a seccomp filter forbids perf_event_open; allow it with "
			"\"docker run --cap-add=%s\", or with "
			"\"SystemCallFilter=perf_event_open\" in a systemd unit",
			verb, object, op_capability_for(right));

	g_autofree char *denial = op_explain_denial(right);

	return op_fail(error, OP_ERROR_PERMISSION, "cannot %s %s: %s", verb, object, denial);
}

bool op_check_cpu_access(const char *what, GError **error)
{
	if (can_open_dummy(-1, sched_getcpu()))
		return true;
	if (errno == EACCES || errno == EPERM || is_filtered())
		return fail_without(OP_RIGHT_CPUS, "watch", what, error);
	return op_perf_fail("events on whole CPUs", false, error);
}

bool op_fail_to_watch(pid_t pid, GError **error)
{
	g_autofree char *process = g_strdup_printf("process %d", pid);

	return fail_without(OP_RIGHT_OTHER_USERS, "watch", process, error);
}

bool op_check_process_access(const GArray *pids, GError **error)
{
	for (guint i = 0; i < pids->len; i++) {
		pid_t pid = g_array_index(pids, pid_t, i);

		if (can_open_dummy(pid, -1) || errno != EACCES)
			continue;
		/* Where no event opens, the rule for signals tells whose process it is. */
		if (can_open_dummy(0, -1) || (kill(pid, 0) && errno == EPERM))
			return op_fail_to_watch(pid, error);
	}
	return op_check_processes(pids, error);
}

static bool has_perf_events(void)
{
	return can_open_dummy(0, -1) || errno != ENOSYS;
}

/* use_clockid, from Linux 4.1, is the newest feature that every recording needs. */
static bool is_kernel_too_old(void)
{
	struct perf_event_attr timed = op_plain_attr(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK);

	timed.use_clockid = 1;
	timed.clockid = CLOCK_MONOTONIC;
	return !op_can_open(&timed, 0, -1) && (errno == EINVAL || errno == E2BIG);
}

/* The event is known to need @right, and it needs more if we have that. */
static bool fail_denied(const char *name, bool needs_counter, enum op_right right, GError **error)
{
	if (needs_counter && errno == EPERM && can_open_dummy(-1, sched_getcpu()))
		return op_fail(
			error, OP_ERROR_UNSUPPORTED,
			"cannot open %s: this processor may be unable to leave out kernel or "
			"user code; ask for both",
			name);
	if (!op_lacks_right(right) && can_open_dummy(0, -1))
		right = OP_RIGHT_ALL_EVENTS;
	return fail_without(right, "open", name, error);
}

static bool fail_open(const char *name, bool needs_counter, enum op_right right, GError **error)
{
	int number = errno;
	struct rlimit files = { 0 };

	if ((number == EINVAL || number == E2BIG) && is_kernel_too_old())
		return op_fail(error, OP_ERROR_UNSUPPORTED,
			       "cannot open %s: Opsight needs Linux 4.1 or later", name);
	errno = number;
	switch (number) {
	case EACCES:
	case EPERM:
		return fail_denied(name, needs_counter, right, error);
	case EMFILE:
		getrlimit(RLIMIT_NOFILE, &files);
		return op_fail(error, OP_ERROR_SYSTEM,
			       "cannot open %s: the limit of %ju open files is too low; raise "
			       "\"ulimit -n\"",
			       name, (uintmax_t)files.rlim_cur);
	case ENOSYS:
		if (is_filtered())
			return fail_without(right, "open", name, error);
		return op_fail(error, OP_ERROR_UNSUPPORTED, "cannot open %s: this kernel %s", name,
			       has_perf_events() ? "cannot copy call stacks; record without them"
						 : "has no perf_event support");
	case EBUSY:
		return op_fail(
			error, OP_ERROR_SYSTEM,
			"cannot open %s: another program has the counters to itself; end it, "
			"or use cpu-clock",
			name);
	case EINVAL:
		return op_fail(
			error, OP_ERROR_UNSUPPORTED,
			"cannot open %s: this processor or kernel lacks the event, or refuses "
			"its settings",
			name);
	case ENOENT:
	case ENODEV:
	case EOPNOTSUPP:
		if (needs_counter && !op_has_hardware_counters())
			return op_fail(error, OP_ERROR_UNSUPPORTED,
				       "cannot open %s: this machine has no hardware counters; "
				       "cpu-clock works everywhere",
				       name);
		return op_fail(error, OP_ERROR_UNSUPPORTED,
			       "cannot open %s: this processor or kernel %s", name,
			       number == EOPNOTSUPP ? "cannot sample it" : "lacks the event");
	default:
		return op_fail_errno(error, "cannot open %s", name);
	}
}

bool op_perf_fail(const char *name, bool needs_counter, GError **error)
{
	return fail_open(name, needs_counter, OP_RIGHT_EVENTS, error);
}

bool op_event_fail(const struct op_event_spec *spec, GError **error)
{
	return fail_open(spec->descr->name, op_event_needs_counter(spec->descr),
			 spec->scope & OP_SCOPE_KERNEL ? OP_RIGHT_KERNEL : OP_RIGHT_EVENTS, error);
}

void op_note_kernel_denied(const char *verb, struct op_notes *notes)
{
	g_autofree char *denial = op_explain_denial(OP_RIGHT_KERNEL);

	op_note(notes, OP_NOTE_USER_CODE_ONLY, "only user code is %s, not the kernel: %s", verb,
		denial);
}
