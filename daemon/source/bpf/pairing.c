/*
 * A sample and its message travel in different rings, and either may be lost. Both have the CPU and
 * the thread, and the message says when its sample can have been taken.
 *
 * Since Linux 6.3 the kernel notes a sample's time before it runs the program, so the message has
 * that very time. An older kernel notes it afterwards. The sample is then the next one on its CPU,
 * and a run of the program that has nothing to send says so if the run before it had.
 *
 * Either way, a sample's message can only be the last one on its CPU that is not later than it.
 */

#include "daemon/source/bpf/pairing.h"

#include "libop/pairs.h"

/* The sample of a CPU that is stopped in its interrupt is waited for this long. */
#define LATEST_SAMPLE_NS (100 * OP_MILLISECOND)

struct entry {
	uint64_t earliest;
	struct opd_bpf_message *message;
	size_t capture_size; /* 0 once the capture is taken. */
};

struct opd_pairing {
	GArray *cpus; /* For each CPU, NULL or a GArray of struct entry in order of time. */
};

static void clear_entry(void *entry)
{
	g_free(((struct entry *)entry)->message);
}

static void clear_cpu(void *entries)
{
	g_clear_pointer((GArray **)entries, g_array_unref);
}

struct opd_pairing *opd_pairing_new(void)
{
	struct opd_pairing *pairing = g_new0(struct opd_pairing, 1);

	pairing->cpus = OP_SLOTS_NEW(GArray *);
	g_array_set_clear_func(pairing->cpus, clear_cpu);
	return pairing;
}

void opd_pairing_free(struct opd_pairing *pairing)
{
	g_array_unref(pairing->cpus);
	g_free(pairing);
}

/* Returns how many of @entries are not later than @time. */
static guint count_until(const GArray *entries, uint64_t time)
{
	return entries->len ? (guint)op_upper_bound(entries->data, entries->len,
						    sizeof(struct entry), time)
			    : 0;
}

void opd_pairing_add(struct opd_pairing *pairing, const struct opd_bpf_message *message,
		     size_t size)
{
	GArray **entries = &OP_SLOT(pairing->cpus, GArray *, message->cpu);
	struct entry entry = { .earliest = message->earliest,
			       .message = g_memdup2(message, size),
			       .capture_size = size - sizeof(*message) };

	if (!*entries) {
		*entries = g_array_new(FALSE, FALSE, sizeof(entry));
		g_array_set_clear_func(*entries, clear_entry);
	}
	g_array_insert_val(*entries, count_until(*entries, entry.earliest), entry);
}

bool opd_pairing_take(struct opd_pairing *pairing, struct opd_record *record)
{
	GArray *entries = record->cpu < pairing->cpus->len
				  ? g_array_index(pairing->cpus, GArray *, record->cpu)
				  : NULL;
	guint count = entries ? count_until(entries, record->time) : 0;
	struct entry *own = count ? &g_array_index(entries, struct entry, count - 1) : NULL;

	if (!own || !own->capture_size || own->message->tid != record->tid ||
	    own->message->latest < record->time)
		return false;
	record->sample.capture = own->message + 1;
	record->sample.capture_size = own->capture_size;
	own->capture_size = 0;
	return true;
}

void opd_pairing_expire(struct opd_pairing *pairing, uint64_t time)
{
	for (guint cpu = 0; cpu < pairing->cpus->len; cpu++) {
		GArray *entries = g_array_index(pairing->cpus, GArray *, cpu);

		if (entries && entries->len)
			g_array_remove_range(entries, 0, count_until(entries, time));
	}
}

void opd_pairing_give(struct opd_pairing *pairing, GPtrArray *records, uint64_t horizon)
{
	for (guint i = 0; i < records->len; i++) {
		struct opd_record *record = records->pdata[i];

		if ((record->type == OPD_SAMPLE || record->type == OPD_SWITCH_STACK) &&
		    !record->sample.capture && opd_pairing_take(pairing, record)) {
			records->pdata[i] = opd_record_copy(record);
			g_free(record);
		}
	}
	opd_pairing_expire(pairing, op_sub_saturating(horizon, LATEST_SAMPLE_NS));
}
