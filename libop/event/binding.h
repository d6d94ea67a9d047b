/* Ties a hardware event to the PMU of each kind of core that has it. */
#pragma once

#include <linux/perf_event.h>
#include <sys/types.h>

#include "libop/event/pmu.h"

#define OP_MOST_BINDINGS 8

/* How the event is asked of one PMU. */
struct op_binding {
	const struct op_pmu *pmu; /* NULL if sysfs tells of none. */
	uint32_t type;
	uint64_t config;
	unsigned precise_ip;
	bool excludes_guests; /* Apple's PMUs take no event that does not. */
	/* The kernel can tell the PMU only from the CPU, so the event cannot follow a thread. */
	bool needs_cpu;
	int cpu; /* An online CPU on which it has opened, or -1. */
};

/* All zeros stand for an event that needs no counter. */
struct op_bindings {
	size_t count;
	struct op_binding each[OP_MOST_BINDINGS];
	GHashTable *by_cpu; /* The struct op_binding of each CPU that passed its trial. */
	/* The online cores that lack the event, as in "cpu_atom (CPUs 8-15)", or NULL. */
	char *missed;
};

/*
 * Finds the PMUs that open the hardware event @attr, or fails with errno set. If @only is not NULL,
 * no other is tried. A raw code is taken to be one of @home, or of the likeliest PMU if that is
 * NULL.
 */
bool op_bind(struct op_bindings *bindings, const struct perf_event_attr *attr,
	     const struct op_pmu *only, const struct op_pmu *home);

/* Opens the bound event @attr on trial on each online CPU. The functions below need that. */
void op_bindings_try_cpus(struct op_bindings *bindings, const struct perf_event_attr *attr);

void op_bindings_clear(struct op_bindings *bindings);

/* Returns NULL if @cpu lacks the event, or was offline at the trial. */
const struct op_binding *op_binding_on(const struct op_bindings *bindings, uint32_t cpu);

/* Returns the index of what op_binding_on() gives, or the number of bindings for NULL. */
size_t op_kind_of_core(const struct op_bindings *bindings, uint32_t cpu);

/* Does what op_perf_open() does, for the event @attr as @binding has it. */
int op_binding_open(const struct op_binding *binding, const struct perf_event_attr *attr, pid_t pid,
		    int cpu, unsigned long flags);

/* Does what op_perf_open() does, with the binding that suits @cpu. ENOENT means that none does. */
int op_bindings_open(const struct op_bindings *bindings, const struct perf_event_attr *attr,
		     pid_t pid, uint32_t cpu, unsigned long flags);
