/*
 * HotSpot does not count what it frees, but it counts steps that must lie between the last run of
 * a thing and its replacement:
 *
 *     a method                its class is unloaded
 *     code, from Java 20      a collection finishes its marking
 *     code, up to Java 19     the sweeper starts two rounds, or one after a collection; or a class
 *                             is unloaded
 *
 * Markings and rounds are known only from the symbol table of libjvm.so, and unloaded classes only
 * from the performance counters. Without those, coarser counts stand in: all collections, and for
 * the sweeper, the methods that have been compiled. With neither, there is never a calm.
 */

#include "daemon/language/hotspot/frees.h"

#define FIRST_WITHOUT_SWEEPER 20
#define FIRST_MARKING_EPOCH 2 /* It grows by one at the start of a marking, and at its end. */
#define MOST_COUNTER_BYTES (256 << 10)

static bool needs_compiles(const struct opd_jvm_layout *layout)
{
	return layout->version < FIRST_WITHOUT_SWEEPER && !layout->sweeps;
}

/* The JVM adds performance counters until it has started, and then calls them accessible. */
static void seek_counters(struct opd_jvm *jvm)
{
	const struct opd_jvm_layout *layout = &jvm->layout;
	struct opd_jvm_frees *frees = &jvm->frees;

	if (frees->has_sought_all || !layout->counters)
		return;

	bool is_complete = opd_jvm_read(jvm, OPD_JVM_COUNTERS_ACCESSIBLE, layout->counters);
	uint64_t used = opd_jvm_read(jvm, OPD_JVM_COUNTERS_USED, layout->counters);
	size_t size = MIN(used, MOST_COUNTER_BYTES);
	g_autofree uint8_t *bytes = g_malloc0(size + OPD_JVM_LARGEST_STRUCTURE);

	if (!size || !opd_remote_read(jvm->memory, layout->counters, bytes, size))
		return;
	for (uint64_t at = opd_jvm_field_in(layout, OPD_JVM_COUNTERS_FIRST, bytes), length;
	     at < size; at += length) {
		uint64_t name = at + opd_jvm_field_in(layout, OPD_JVM_COUNTER_NAME, bytes + at);
		uint64_t data = at + opd_jvm_field_in(layout, OPD_JVM_COUNTER_DATA, bytes + at);

		length = opd_jvm_field_in(layout, OPD_JVM_COUNTER_LENGTH, bytes + at);
		if (!length || length > size || name >= size || data <= name)
			break;
		if (g_str_equal(bytes + name, "java.cls.unloadedClasses"))
			frees->unloads_address = layout->counters + data;
		if (g_str_equal(bytes + name, "sun.ci.totalCompiles"))
			frees->compiles_address = layout->counters + data;
	}
	frees->has_sought_all = is_complete || (frees->unloads_address && !needs_compiles(layout));
}

static void note(struct opd_jvm_counter *counter, uint64_t value)
{
	if (value == counter->value)
		return;

	uint64_t now = op_now();

	counter->one_less_since = value == counter->value + 1 ? counter->since : now;
	counter->since = now;
	counter->value = value;
}

static bool follow(struct opd_jvm *jvm, struct opd_jvm_counter *counter, uint64_t address,
		   size_t size)
{
	uint64_t value = 0;

	if (!opd_remote_read(jvm->memory, address, &value, size))
		return false;
	note(counter, GUINT64_FROM_LE(value));
	return true;
}

static bool follow_collections(struct opd_jvm *jvm)
{
	struct opd_jvm_place place = jvm->layout.fields[OPD_JVM_HEAP_COLLECTIONS];

	return follow(jvm, &jvm->frees.collections, jvm->layout.heap + place.offset, place.size);
}

static bool follow_markings(struct opd_jvm *jvm)
{
	uint64_t epoch = opd_remote_number(jvm->memory, jvm->layout.marking_epoch, 8);

	if (epoch)
		note(&jvm->frees.markings, (epoch - FIRST_MARKING_EPOCH) / 2);
	return epoch;
}

/* Sets *@since for what only a collection can free. */
static bool find_last_marking(struct opd_jvm *jvm, uint64_t *since)
{
	bool is_exact = jvm->layout.version >= FIRST_WITHOUT_SWEEPER && jvm->layout.marking_epoch;

	if (!(is_exact ? follow_markings(jvm) : follow_collections(jvm)))
		return false;
	*since = is_exact ? jvm->frees.markings.since : jvm->frees.collections.since;
	return true;
}

bool opd_jvm_find_calm_of_methods(void *data, uint64_t *since)
{
	struct opd_jvm *jvm = data;
	struct opd_jvm_frees *frees = &jvm->frees;

	if (!frees->unloads_address)
		seek_counters(jvm);
	if (!frees->unloads_address)
		return find_last_marking(jvm, since);
	if (!follow(jvm, &frees->unloads, frees->unloads_address, 8))
		return false;
	*since = frees->unloads.since;
	return true;
}

static bool find_last_compile(struct opd_jvm *jvm, uint64_t *since)
{
	struct opd_jvm_frees *frees = &jvm->frees;

	seek_counters(jvm);
	if (frees->compiles_address ? !follow(jvm, &frees->compiles, frees->compiles_address, 8)
				    : !opd_jvm_is_readable(jvm))
		return false;
	*since = frees->compiles_address ? frees->compiles.since : op_now();
	return true;
}

bool opd_jvm_find_calm_of_code(void *data, uint64_t *since)
{
	struct opd_jvm *jvm = data;
	struct opd_jvm_frees *frees = &jvm->frees;
	uint64_t unloaded;

	if (jvm->layout.version >= FIRST_WITHOUT_SWEEPER)
		return find_last_marking(jvm, since);
	if (needs_compiles(&jvm->layout))
		return find_last_compile(jvm, since);
	if (!follow(jvm, &frees->sweeps, jvm->layout.sweeps, 8) || !follow_collections(jvm) ||
	    !opd_jvm_find_calm_of_methods(jvm, &unloaded))
		return false;

	uint64_t swept = MIN(frees->sweeps.since, frees->collections.since);

	swept = MAX(swept, frees->sweeps.one_less_since);
	*since = MAX(swept, unloaded);
	return true;
}
