/*
 * A processor with several kinds of core has a PMU for each kind, and an event that is opened
 * counts on one of them only. Unless told which, the kernel takes Intel's big cores, or the first
 * of Arm's that accepts the event. So the event is opened once for each PMU:
 *
 *   - A generic event, such as cycles, gets the PMU's type in the upper half of its config. Arm's
 *     drivers know that from Linux 6.6 on. Before, naming a CPU is the only way to choose a PMU.
 *   - A raw code gets the PMU's type as its own. The same code can mean another event on another
 *     kind of core, and would open there all the same. So it belongs to one PMU, its home, and
 *     another takes it only if both list it in sysfs under the same name.
 *
 * sysfs may be hidden, and lists no offline CPUs. So it only proposes, and trials decide.
 */

#include "libop/event/binding.h"

#include <errno.h>

#include "libop/event/trial.h"
#include "libop/files.h"
#include "libop/host.h"
#include "libop/text.h"

static bool is_generic(const struct perf_event_attr *attr)
{
	return attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE;
}

int op_binding_open(const struct op_binding *binding, const struct perf_event_attr *attr, pid_t pid,
		    int cpu, unsigned long flags)
{
	struct perf_event_attr bound = *attr;

	bound.type = binding->type;
	bound.config = binding->config;
	bound.precise_ip = binding->precise_ip & 3;
	bound.exclude_guest = binding->excludes_guests;
	return op_perf_open(&bound, pid, cpu, flags);
}

static bool passes_trial(struct op_binding *binding, const struct perf_event_attr *attr, int cpu)
{
	OP_AUTO_FD fd = op_binding_open(binding, attr, 0, cpu, 0);

	if (fd >= 0 || errno != EOPNOTSUPP || binding->excludes_guests)
		return fd >= 0;
	binding->excludes_guests = true;
	return passes_trial(binding, attr, cpu);
}

/* Sets @binding for @pmu, which is one of several, and tries it. */
static bool bind_among_several(struct op_binding *binding, const struct perf_event_attr *attr)
{
	const struct op_pmu *pmu = binding->pmu;

	if (!is_generic(attr)) {
		binding->type = pmu->type;
		return passes_trial(binding, attr, -1);
	}
	binding->config |= (uint64_t)pmu->type << PERF_PMU_TYPE_SHIFT;
	if (passes_trial(binding, attr, -1))
		return true;
	if (errno != ENOENT || !pmu->cpus || !pmu->cpus->len)
		return false;
	binding->config = attr->config;
	binding->needs_cpu = true;
	return passes_trial(binding, attr, (int)g_array_index(pmu->cpus, uint32_t, 0));
}

/* Returns the PMU whose raw code @attr has, or NULL if its type is not that of a core. */
static const struct op_pmu *find_home(const struct perf_event_attr *attr,
				      const struct op_pmu *proposed)
{
	const GPtrArray *pmus = op_core_pmus();

	OP_EACH(const struct op_pmu, pmu, pmus) {
		if (pmu->type == attr->type)
			return pmu;
	}
	if (attr->type != PERF_TYPE_RAW || !pmus->len)
		return NULL;
	OP_EACH(const struct op_pmu, pmu, pmus) {
		if (!proposed && op_pmu_event_name(pmu, attr->config))
			return pmu;
	}
	return proposed ? proposed : pmus->pdata[0];
}

static bool means_the_same(const struct perf_event_attr *attr, const struct op_pmu *home,
			   const struct op_pmu *other)
{
	if (is_generic(attr) || other == home)
		return true;

	const char *name = op_pmu_event_name(home, attr->config);

	return name && !attr->config1 && !attr->config2 &&
	       !g_strcmp0(name, op_pmu_event_name(other, attr->config));
}

bool op_bind(struct op_bindings *bindings, const struct perf_event_attr *attr,
	     const struct op_pmu *only, const struct op_pmu *home)
{
	const GPtrArray *pmus = op_core_pmus();
	const struct op_binding plain = { .type = attr->type, .config = attr->config, .cpu = -1 };
	int refusal = ENOENT;

	bindings->count = 0;
	home = find_home(attr, home);
	if (pmus->len < 2 || (!is_generic(attr) && !home)) {
		bindings->each[0] = plain;
		bindings->each->pmu = pmus->len == 1 ? pmus->pdata[0] : NULL;
		bindings->count = passes_trial(bindings->each, attr, -1);
		return bindings->count;
	}
	OP_EACH(const struct op_pmu, pmu, pmus) {
		struct op_binding binding = plain;

		binding.pmu = pmu;
		if ((only && pmu != only) || !means_the_same(attr, home, pmu))
			continue;
		if (bind_among_several(&binding, attr) && bindings->count < OP_MOST_BINDINGS)
			bindings->each[bindings->count++] = binding;
		else if (errno == EINVAL || errno == EOPNOTSUPP)
			refusal = errno;
		else if (errno != ENOENT)
			return false;
	}
	errno = refusal;
	return bindings->count;
}

/* Opens the event with the first binding that @cpu takes, and sets *@index to that. */
static int open_any(const struct op_bindings *bindings, const struct perf_event_attr *attr,
		    pid_t pid, uint32_t cpu, unsigned long flags, size_t *index)
{
	const struct op_pmu *listed = op_pmu_of_cpu(cpu);

	for (*index = 0; *index < bindings->count; ++*index) {
		const struct op_binding *binding = &bindings->each[*index];

		if (listed && binding->pmu && binding->pmu != listed)
			continue;

		int fd = op_binding_open(binding, attr, pid, (int)cpu, flags);

		if (fd >= 0 || errno != ENOENT)
			return fd;
	}
	errno = ENOENT;
	return -1;
}

int op_bindings_open(const struct op_bindings *bindings, const struct perf_event_attr *attr,
		     pid_t pid, uint32_t cpu, unsigned long flags)
{
	const struct op_binding *known = op_binding_on(bindings, cpu);
	size_t index;

	if (!bindings->count)
		return op_perf_open(attr, pid, (int)cpu, flags);
	return known ? op_binding_open(known, attr, pid, (int)cpu, flags)
		     : open_any(bindings, attr, pid, cpu, flags, &index);
}

static char *describe_cpus(const GArray *cpus)
{
	g_autoptr(GPtrArray) kinds = g_ptr_array_new();
	g_autofree char *list = op_format_ranges(cpus);
	const char *plural = cpus->len > 1 ? "s" : "";

	for (guint i = 0; i < cpus->len; i++) {
		const struct op_pmu *pmu = op_pmu_of_cpu(g_array_index(cpus, uint32_t, i));

		if (pmu && !g_ptr_array_find(kinds, pmu->name, NULL))
			g_ptr_array_add(kinds, pmu->name);
	}

	g_autofree char *names = op_join(kinds, " and ");

	return kinds->len ? g_strdup_printf("%s (CPU%s %s)", names, plural, list)
			  : g_strdup_printf("CPU%s %s", plural, list);
}

void op_bindings_try_cpus(struct op_bindings *bindings, const struct perf_event_attr *attr)
{
	g_autoptr(GArray) cpus = op_list_cpus("online");
	g_autoptr(GArray) missed = g_array_new(FALSE, FALSE, sizeof(uint32_t));
	/* On x86, the first event to open and the last to close do work for every CPU. */
	OP_AUTO_FD held = -1;

	bindings->by_cpu = g_hash_table_new(NULL, NULL);
	for (guint i = 0; i < cpus->len; i++) {
		uint32_t cpu = g_array_index(cpus, uint32_t, i);
		size_t index;
		int fd = open_any(bindings, attr, 0, cpu, 0, &index);

		if (fd < 0) {
			g_array_append_val(missed, cpu);
			continue;
		}
		op_close(&held);
		held = fd;
		bindings->each[index].cpu = (int)cpu;
		g_hash_table_insert(bindings->by_cpu, GUINT_TO_POINTER(cpu),
				    &bindings->each[index]);
	}
	bindings->missed = missed->len ? describe_cpus(missed) : NULL;
}

void op_bindings_clear(struct op_bindings *bindings)
{
	g_clear_pointer(&bindings->by_cpu, g_hash_table_unref);
	g_clear_pointer(&bindings->missed, g_free);
}

const struct op_binding *op_binding_on(const struct op_bindings *bindings, uint32_t cpu)
{
	return bindings->by_cpu ? g_hash_table_lookup(bindings->by_cpu, GUINT_TO_POINTER(cpu))
				: NULL;
}

size_t op_kind_of_core(const struct op_bindings *bindings, uint32_t cpu)
{
	const struct op_binding *binding = op_binding_on(bindings, cpu);

	return binding ? (size_t)(binding - bindings->each) : bindings->count;
}
