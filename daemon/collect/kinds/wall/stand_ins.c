/*
 * The chance that a poll finds a wait depends on the wait's length, and not on its place. Among
 * waits of one length, those that are found are therefore a fair sample of all. So waits are put in
 * classes by length, four for each doubling, and one that was not seen gets the site of the last
 * one of its class that was. Waits of other lengths never stand in for it, however many are found.
 *
 * Polls should find one of a class in every few intervals of its time. A site that has stood in for
 * far more than that may be out of date, and is no longer used.
 */

#include "daemon/collect/kinds/wall/stand_ins.h"

#include "daemon/collect/kinds/wall/polls.h"

#define SHORTEST_BITS 14 /* Waits under 16 µs are one class. */
#define LONGEST_BITS 27
#define CLASS_BITS 2
#define CLASSES (1 + ((LONGEST_BITS - SHORTEST_BITS) << CLASS_BITS))
/* A site stands in for this many poll intervals, or for this many waits if those are longer. */
#define MOST_USES 16

G_STATIC_ASSERT(OPD_LONGEST_STOOD_IN == UINT64_C(1) << LONGEST_BITS);

struct opd_stand_ins {
	struct class
	{
		struct opd_wait_site site;
		uint32_t credit_ns;
	} classes[CLASSES];
};

static size_t class_of(uint64_t length)
{
	if (!(length >> SHORTEST_BITS))
		return 0;

	unsigned top = g_bit_storage(length) - 1;

	return 1 + ((top - SHORTEST_BITS) << CLASS_BITS) +
	       (length >> (top - CLASS_BITS)) % (1 << CLASS_BITS);
}

void opd_stand_ins_note(struct opd_stand_ins **stand_ins, uint64_t length,
			struct opd_wait_site site)
{
	if (length >= OPD_LONGEST_STOOD_IN)
		return;
	if (!*stand_ins)
		*stand_ins = g_new0(struct opd_stand_ins, 1);
	(*stand_ins)->classes[class_of(length)] = (struct class){
		.site = site,
		.credit_ns = (uint32_t)(MOST_USES * MAX(length, OPD_POLL_INTERVAL)),
	};
}

struct opd_wait_site opd_stand_ins_take(struct opd_stand_ins *stand_ins, uint64_t length)
{
	struct class *class = stand_ins && length < OPD_LONGEST_STOOD_IN
				      ? &stand_ins->classes[class_of(length)]
				      : NULL;

	if (!class || class->credit_ns < length)
		return (struct opd_wait_site){ 0 };
	class->credit_ns -= (uint32_t)length;
	return class->site;
}
