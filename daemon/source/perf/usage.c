/*
 * /proc gives the time of each living process, and apart from that the time of the children that it
 * has waited for. A reading adds what the first has grown by. It adds the growth of the second only
 * as far as that exceeds what was counted for the processes that have vanished, which leaves their
 * last moments and the children that no reading met.
 *
 * For example, make had a child with 3 s at the last reading, which is gone now. If the time of
 * make's children has grown by 3.5 s, 0.5 s are added.
 *
 * Parents are read before their children, so a child is never met both alive and in its parent. It
 * can be met in neither, and is then in its parent at the next reading.
 */

#include "daemon/source/perf/usage.h"

#include "libop/host.h"

/* /proc rounds the start of a process down by less than this. */
#define START_STEP_NS (10 * OP_MILLISECOND)

struct process {
	uint32_t pid;
	uint64_t birth; /* It orders parents before their children. */
	/* It started within these times since boot. Any other process with its pid is a stranger.
	 */
	uint64_t earliest, latest;
	bool was_read;
	struct opd_cpu_usage own, children; /* At the last reading. */
};

struct opd_usage {
	bool follows_children;
	uint64_t start;	       /* In nanoseconds since boot. */
	GHashTable *processes; /* The struct process of each pid. */
	struct opd_cpu_usage total;
	/* What was counted for processes that the last reading missed, and found in no parent. */
	struct opd_cpu_usage awaited;
};

/* The changes that one reading finds. */
struct growth {
	struct opd_cpu_usage own, children, vanished;
};

static void add_process(struct opd_usage *usage, uint32_t pid, uint64_t birth, uint64_t earliest)
{
	struct process process = {
		.pid = pid, .birth = birth, .earliest = earliest, .latest = op_clock(CLOCK_BOOTTIME)
	};

	g_hash_table_insert(usage->processes, GUINT_TO_POINTER(pid),
			    g_memdup2(&process, sizeof(process)));
}

struct opd_usage *opd_usage_new(const GArray *pids, bool follows_children)
{
	struct opd_usage *usage = g_new(struct opd_usage, 1);

	*usage = (struct opd_usage){
		.follows_children = follows_children,
		.start = op_clock(CLOCK_BOOTTIME),
		.processes = g_hash_table_new_full(NULL, NULL, NULL, g_free),
	};
	for (guint i = 0; i < pids->len; i++)
		add_process(usage, g_array_index(pids, uint32_t, i), i, 0);
	opd_usage_read(usage, 0);
	usage->total = (struct opd_cpu_usage){ 0 };
	return usage;
}

void opd_usage_free(struct opd_usage *usage)
{
	g_hash_table_unref(usage->processes);
	g_free(usage);
}

void opd_usage_observe(struct opd_usage *usage, const struct opd_record *record)
{
	if (!usage->follows_children || (record->type != OPD_FORK && record->type != OPD_EXIT) ||
	    record->pid != record->tid)
		return;

	void *key = GUINT_TO_POINTER(record->pid);
	const struct process *known = g_hash_table_lookup(usage->processes, key);

	if (record->type == OPD_FORK && !known)
		add_process(usage, record->pid, record->time,
			    op_sub_saturating(usage->start, START_STEP_NS));
	/* Most processes end between two readings, and need not be looked for. */
	else if (record->type == OPD_EXIT && known && !known->was_read)
		g_hash_table_remove(usage->processes, key);
}

static void add(struct opd_cpu_usage *sum, struct opd_cpu_usage part)
{
	sum->cpu_ns += part.cpu_ns;
	sum->system_ns += part.system_ns;
}

static struct opd_cpu_usage excess(struct opd_cpu_usage more, struct opd_cpu_usage less)
{
	return (struct opd_cpu_usage){
		.cpu_ns = op_sub_saturating(more.cpu_ns, less.cpu_ns),
		.system_ns = op_sub_saturating(more.system_ns, less.system_ns),
	};
}

/* Adds to @growth by how much *@last falls short of @user_ns and @system_ns, and raises it. */
static void advance(struct opd_cpu_usage *last, uint64_t user_ns, uint64_t system_ns,
		    struct opd_cpu_usage *growth)
{
	struct opd_cpu_usage now = { .cpu_ns = user_ns + system_ns, .system_ns = system_ns };
	struct opd_cpu_usage added = excess(now, *last);

	add(growth, added);
	add(last, added);
}

/* Returns false if @process has vanished. */
static bool read_process(struct process *process, struct growth *growth)
{
	struct op_task_status status;

	if (!op_read_task_status(process->pid, &status) || status.start < process->earliest ||
	    status.start > process->latest) {
		add(&growth->vanished, process->own);
		add(&growth->vanished, process->children);
		return false;
	}
	process->was_read = true;
	advance(&process->own, status.user_ns, status.system_ns, &growth->own);
	advance(&process->children, status.children_user_ns, status.children_system_ns,
		&growth->children);
	return true;
}

static int compare_births(const void *a, const void *b)
{
	return OP_COMPARE(((const struct process *)a)->birth, ((const struct process *)b)->birth);
}

/* Returns at most @ns of @time. System time goes first, as the events miss the end of an exit. */
static struct opd_cpu_usage at_most(struct opd_cpu_usage time, uint64_t ns)
{
	uint64_t over = op_sub_saturating(time.cpu_ns, ns);

	return excess(time, (struct opd_cpu_usage){ .cpu_ns = over, .system_ns = over });
}

struct opd_cpu_usage opd_usage_read(struct opd_usage *usage, uint64_t most_ns)
{
	g_autoptr(GList) processes =
		g_list_sort(g_hash_table_get_values(usage->processes), compare_births);
	struct growth growth = { 0 };

	for (const GList *link = processes; link; link = link->next) {
		struct process *process = link->data;

		if (!read_process(process, &growth))
			g_hash_table_remove(usage->processes, GUINT_TO_POINTER(process->pid));
	}

	struct opd_cpu_usage reaped = excess(growth.children, usage->awaited);

	add(&usage->total, growth.own);
	if (usage->follows_children)
		add(&usage->total, at_most(excess(reaped, growth.vanished),
					   op_sub_saturating(most_ns, usage->total.cpu_ns)));
	usage->awaited = excess(growth.vanished, growth.children);
	return usage->total;
}
