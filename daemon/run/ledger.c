/*
 * The events and all that was not flushed go with a parser. So an outage begins at its last flush,
 * and ends when the next parser records. The CPU time in between is what the kernel's own totals
 * for the target have grown by, beyond what was counted.
 *
 * Those totals drift away from the count, as when a recorded process leaves the target's tree. So
 * they are read again now and then, and only the last few seconds' drift ends up in an outage.
 */

#include "daemon/run/ledger.h"

#include "daemon/source/perf/family.h"
#include "libop/files.h"
#include "libop/host.h"
#include "libop/privilege/errand.h"
#include "libop/privilege/failures.h"

#define USAGE_KEY "usage_usec "
#define READING_INTERVAL_NS (5 * OP_SECOND)

/* Only the unified hierarchy has this figure. */
static uint64_t read_cgroup_time(const char *cgroup)
{
	OP_AUTO_FD fd = op_open_cgroup(cgroup, NULL);
	g_autofree char *text = fd < 0 ? NULL : op_read_text("/proc/self/fd/%d/cpu.stat", fd);
	const char *line = text ? strstr(text, USAGE_KEY) : NULL;

	return line ? 1000 * g_ascii_strtoull(line + strlen(USAGE_KEY), NULL, 10) : 0;
}

static uint64_t read_family_time(const struct opd_source_options *options)
{
	OP_AUTO(opd_family) family = opd_family_new(options->pids, !options->omits_children);
	struct op_task_status status;
	uint64_t sum = 0;

	for (guint i = 0; i < family->pids->len; i++) {
		if (!op_read_task_status(g_array_index(family->pids, uint32_t, i), &status))
			continue;
		sum += status.user_ns + status.system_ns;
		if (!options->omits_children)
			sum += status.children_user_ns + status.children_system_ns;
	}
	return sum;
}

static uint64_t read_target_time(const struct opd_source_options *options)
{
	switch (options->target) {
	case OP_TARGET_SYSTEM:
		return op_read_machine_time().busy_ns;
	case OP_TARGET_CGROUP:
		return read_cgroup_time(options->cgroup);
	case OP_TARGET_PROCESSES:
		return read_family_time(options);
	default:
		return 0; /* The command has yet to start. */
	}
}

struct opd_outage opd_ledger_begin(struct opd_ledger *ledger,
				   const struct opd_source_options *options)
{
	struct opd_outage outage = { .next_reading = op_now() + READING_INTERVAL_NS };

	/* A recorder that is not split has no one to take over from it. */
	if (!op_broker())
		return outage;
	outage.target_cpu_ns =
		ledger->final_cpu_ns ? ledger->final_cpu_ns : read_target_time(options);
	if (ledger->stored_until) {
		outage.restarts = op_failures()->count - ledger->restarts;
		outage.wall_ns = op_now() - ledger->stored_until;
		outage.cpu_ns = op_sub_saturating(outage.target_cpu_ns, ledger->target_cpu_ns);
	} else {
		/* Failures while nothing was recorded have cost nothing. */
		ledger->restarts = op_failures()->count;
		ledger->stored_until = op_now();
		ledger->target_cpu_ns = outage.target_cpu_ns;
	}
	return outage;
}

void opd_ledger_note_cpu_time(struct opd_ledger *ledger, const struct opd_source_options *options,
			      struct opd_outage *outage, uint64_t counted_ns)
{
	bool has_totals = !op_target_is_launched(options->target) && !ledger->final_cpu_ns;

	if (op_broker() && has_totals && op_now() >= outage->next_reading) {
		/* The difference may wrap around, which the sum undoes. */
		outage->target_cpu_ns = read_target_time(options) - counted_ns;
		outage->next_reading = op_now() + READING_INTERVAL_NS;
	}
	ledger->target_cpu_ns = outage->target_cpu_ns + counted_ns;
}
