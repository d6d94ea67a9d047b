/*
 * Whether an event can be opened depends on the processor, the hypervisor, the kernel, sysctls,
 * capabilities and security policies. So nothing is predicted: the event is opened on trial.
 */

#include "libop/event/probe.h"

#include <errno.h>
#include <inttypes.h>

#include "libop/event/catalog.h"
#include "libop/event/refusal.h"
#include "libop/event/terms.h"
#include "libop/event/trial.h"
#include "libop/files.h"
#include "libop/text.h"

#define TRIAL_COUNT 1000000
#define HIGHEST_RATE "/proc/sys/kernel/perf_event_max_sample_rate"

/* Whether @spec fires only in the kernel. It would open for user code, but give no samples. */
static bool happens_in_kernel(const struct op_event_spec *spec)
{
	return spec->descr->kind == OP_EVENT_TRACEPOINT ||
	       (spec->attr.type == PERF_TYPE_SOFTWARE &&
		(spec->attr.config == PERF_COUNT_SW_CONTEXT_SWITCHES ||
		 spec->attr.config == PERF_COUNT_SW_CPU_MIGRATIONS));
}

uint64_t op_frequency_limit(void)
{
	return (uint64_t)MAX(op_read_number(HIGHEST_RATE, INT32_MAX), 1);
}

/*
 * The kernel shares its limit out among the ticks of a second, and throttles an event, even a
 * clock, at the sample that reaches a tick's share. So each tick must have one sample less. If the
 * share is one, every sample throttles until the next tick, and a low rate keeps that time short.
 */
uint64_t op_highest_frequency(void)
{
	struct timespec tick = { 0 };

	clock_getres(CLOCK_MONOTONIC_COARSE, &tick);

	uint64_t limit = op_frequency_limit(), tick_ns = MAX(op_nanoseconds(tick), 1);
	uint64_t ticks = (OP_SECOND + tick_ns / 2) / tick_ns;
	uint64_t unthrottled = (limit - 1) / ticks * ticks;

	return (MAX(unthrottled ? unthrottled : limit / 4, 1) - 1) | 1;
}

/* Refuses a frequency that was @asked for if it is above the limit, and lowers the usual one. */
static bool fit_frequency(struct op_event_spec *spec, uint64_t asked, GError **error)
{
	if (spec->frequency && !asked) {
		spec->frequency = MIN(spec->frequency, op_highest_frequency());
		spec->count = spec->count ? OP_SECOND / spec->frequency : 0;
	}
	return !spec->frequency || spec->frequency <= op_frequency_limit() ||
	       op_fail(error, OP_ERROR_USAGE,
		       "%" PRIu64 " samples a second is above this kernel's limit of %" PRIu64
		       "; ask for %" PRIu64 " or fewer, or raise kernel.perf_event_max_sample_rate",
		       spec->frequency, op_frequency_limit(), op_highest_frequency());
}

static bool opens(struct op_event_spec *spec)
{
	struct perf_event_attr attr = op_event_spec_attr(spec);

	if (!op_event_needs_counter(spec->descr))
		return op_can_open(&attr, 0, -1);
	/* Where libpfm4 does not name a PMU, it has gone by the first CPU. */
	return op_bind(&spec->bindings, &attr, spec->typed ? spec->typed->cores : NULL,
		       spec->descr->kind == OP_EVENT_PROCESSOR ? op_pmu_of_cpu(0) : NULL);
}

/* An Arm core takes the code of an event that it lacks, and counts nothing. */
static bool check_listed(const struct op_event_descr *descr, GError **error)
{
	const GPtrArray *pmus = op_core_pmus();

	OP_EACH(const struct op_pmu, pmu, pmus) {
		if (!op_pmu_lacks_event(pmu, descr))
			return true;
	}
	return !pmus->len || op_fail(error, OP_ERROR_UNSUPPORTED,
				     "cannot open %s: this processor does not count the event; "
				     "\"ophelp\" lists those that it does",
				     descr->name);
}

/* Opens @spec on trial. Without the right to see the kernel, it narrows @spec to user code. */
static bool probe_event(struct op_event_spec *spec, GError **error)
{
	if (spec->descr->kind == OP_EVENT_RAW && spec->descr->pmu)
		return op_fail(error, OP_ERROR_UNSUPPORTED,
			       "cannot open %s: it is an event of %s processors", spec->descr->name,
			       spec->descr->pmu);
	if (op_event_needs_counter(spec->descr) && !check_listed(spec->descr, error))
		return false;
	if (opens(spec))
		return true;
	if ((errno == EACCES || errno == EPERM) && spec->scope & OP_SCOPE_USER &&
	    spec->scope & OP_SCOPE_KERNEL && !happens_in_kernel(spec)) {
		spec->scope = OP_SCOPE_USER | OP_SCOPE_KERNEL_DENIED;
		return probe_event(spec, error);
	}
	return op_event_fail(spec, error);
}

char *op_event_obstacle(const struct op_event_descr *descr)
{
	struct op_event_spec spec = {
		.descr = (struct op_event_descr *)descr,
		.count = MAX(descr->min_count, TRIAL_COUNT),
		.scope = OP_SCOPE_BOTH,
	};
	g_autofree char *mask =
		descr->unit_masks->len
			? g_strconcat(":",
				      g_array_index(descr->unit_masks, struct op_unit_mask, 0).name,
				      NULL)
			: g_strdup("");
	g_autoptr(GError) error = NULL;

	if ((op_event_encode(descr, "", &spec.attr, NULL) ||
	     op_event_encode(descr, mask, &spec.attr, &error)) &&
	    probe_event(&spec, &error))
		return NULL;

	const char *reason = strstr(error->message, ": ");

	return g_strdup(reason ? reason + 2 : error->message);
}

/* A clock counts all time whatever its scope, which only decides what samples are kept. */
static bool counts_all_time(const struct op_event_spec *spec, enum op_event_use use)
{
	return use == OP_FOR_COUNTING && spec->descr->kind == OP_EVENT_CLOCK;
}

static bool probe_cpus(struct op_event_spec *spec, GError **error)
{
	struct perf_event_attr attr = op_event_spec_attr(spec);

	if (!spec->bindings.count)
		return true;
	op_bindings_try_cpus(&spec->bindings, &attr);
	return g_hash_table_size(spec->bindings.by_cpu) ||
	       op_fail(error, OP_ERROR_UNSUPPORTED, "cannot open %s: no CPU that is online has it",
		       spec->descr->name);
}

static struct op_event_spec *open_event(const char *text, enum op_event_use use, uint64_t frequency,
					GError **error)
{
	OP_AUTO(op_event_spec) spec = op_event_spec_parse(text, use, frequency, error);

	if (spec && counts_all_time(spec, use) && spec->scope != OP_SCOPE_BOTH) {
		op_fail(error, OP_ERROR_USAGE,
			"%s counts user and kernel time together, and cannot leave one out",
			spec->descr->name);
		return NULL;
	}
	if (!spec || !fit_frequency(spec, frequency, error) || !probe_event(spec, error) ||
	    !probe_cpus(spec, error))
		return NULL;
	return g_steal_pointer(&spec);
}

static struct op_event_spec *open_default(enum op_event_use use, uint64_t frequency,
					  struct op_notes *notes, GError **error)
{
	OP_AUTO(op_event_spec) cycles = open_event("cycles", use, frequency, NULL);

	if (cycles && !cycles->bindings.missed)
		return g_steal_pointer(&cycles);

	struct op_event_spec *spec = open_event("cpu-clock", use, frequency, error);
	const char *work = use == OP_FOR_SAMPLING ? "sampling" : "counting";

	if (spec && cycles)
		op_note(notes, OP_NOTE_CLOCK_FALLBACK,
			"cycles cannot be counted on %s, so %s uses cpu-clock",
			cycles->bindings.missed, work);
	else if (spec)
		op_note(notes, OP_NOTE_CLOCK_FALLBACK, "this machine %s, so %s uses cpu-clock",
			op_has_hardware_counters() ? "cannot sample cycles"
						   : "has no hardware counters",
			work);
	return spec;
}

static void note_mean_speed(const struct op_event_spec *spec, struct op_notes *notes)
{
	if (spec->bindings.count > 1 && op_event_spec_is_cycles(spec) &&
	    !op_event_spec_is_timed(spec))
		op_note(notes, OP_NOTE_HOW_TO_READ,
			"with a count, shares are of cycles and times assume one mean speed, but "
			"this processor has several kinds of core; without it, they are of time");
}

static void note_limits(const struct op_event_spec *spec, uint64_t asked, struct op_notes *notes)
{
	if (spec->bindings.missed && !spec->typed->cores)
		op_note(notes, OP_NOTE_OTHER_CORES, "%s is not counted on %s", spec->descr->name,
			spec->bindings.missed);
	if (!asked && spec->frequency && spec->frequency < OP_DEFAULT_FREQUENCY)
		op_note(notes, OP_NOTE_RATE_LOWERED,
			"kernel.perf_event_max_sample_rate is only %" PRIu64 ", so %" PRIu64
			" samples are taken a second; \"sysctl kernel.perf_event_max_sample_rate="
			"100000\" restores its default",
			op_frequency_limit(), spec->frequency);
}

static bool add_event(GPtrArray *events, struct op_event_spec *spec, GError **error)
{
	if (!spec)
		return false;
	g_ptr_array_add(events, spec);
	if (events->len > OP_MOST_EVENTS)
		return op_fail(error, OP_ERROR_USAGE, "at most %d events can be given",
			       OP_MOST_EVENTS);
	OP_EACH(struct op_event_spec, other, events) {
		if (other != spec && g_str_equal(other->descr->name, spec->descr->name) &&
		    other->unit_mask == spec->unit_mask && other->count == spec->count &&
		    other->scope == spec->scope)
			return op_fail(error, OP_ERROR_USAGE, "the event %s is given twice",
				       spec->descr->name);
	}
	return true;
}

GPtrArray *op_events_choose(const char *const *lists, enum op_event_use use, uint64_t frequency,
			    struct op_notes *notes, GError **error)
{
	g_autoptr(GPtrArray) events =
		g_ptr_array_new_with_free_func((GDestroyNotify)op_event_spec_free);
	g_autofree char *joined = lists ? g_strjoinv(",", (char **)lists) : NULL;
	g_auto(GStrv) texts = op_split_events(joined && *lists ? joined : "default");
	unsigned scopes = 0;

	if (!*texts) {
		op_fail(error, OP_ERROR_USAGE, "the list of events is empty");
		return NULL;
	}
	for (char **text = texts; *text; text++) {
		struct op_event_spec *spec = g_ascii_strcasecmp(*text, "default")
						     ? open_event(*text, use, frequency, error)
						     : open_default(use, frequency, notes, error);

		if (!add_event(events, spec, error))
			return NULL;
		if (spec->caveat)
			op_note(notes, OP_NOTE_EVENT_REVISED, "%s", spec->caveat);
		scopes |= counts_all_time(spec, use) ? 0 : spec->scope;
		note_limits(spec, frequency, notes);
		if (use == OP_FOR_SAMPLING)
			note_mean_speed(spec, notes);
	}
	if (scopes & OP_SCOPE_KERNEL_DENIED)
		op_note_kernel_denied(use == OP_FOR_SAMPLING ? "sampled" : "counted", notes);
	return g_steal_pointer(&events);
}
