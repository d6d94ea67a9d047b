/* SPDX-License-Identifier: MIT */
/*
 * Keeps the calls of a library apart from those of the next one that is loaded at its address.
 *
 * The call tree holds addresses, which the collector looks up some time later. After a dlclose(),
 * each slot is therefore given the time of the unloading, and the calls that it has not yet sent
 * are looked up as of that time. The epoch is raised too, so each thread sends them at its next
 * hook, before it counts any call in a new library.
 *
 * The heap's runtime stops using the steps and the keys of stacks that it had before (stack.h).
 */

#include <dlfcn.h>

#include "daemon/runtime/link.h"

/*
 * Gives the slots of this process the time of an unloading. This thread ran the destructors, so it
 * needs a time at which the library was surely mapped, and gets @start.
 */
static void tell_threads(uint64_t start)
{
	uint32_t used = OPR_LOAD(opr_head->slots_used);
	uint64_t now = opr_now();

	for (uint32_t index = 0; index < used && index < OPR_MOST_SLOTS; index++) {
		struct opr_slot *slot = OPR_LOAD(opr_process.views[index].slot);

		if (!slot || !OPR_LOAD(opr_head->owners[index].since) ||
		    opr_head->owners[index].pid != opr_process.pid)
			continue;

		uint64_t time = slot == opr_thread.slot ? start : now,
			 changed = OPR_LOAD(slot->changed_at);

		OPR_STORE(slot->unloaded_at,
			  opr_time_of_calls(slot, time > changed ? time : changed + 1));
	}
	OPR_ADD(opr_process.epoch, OPR_EPOCH_STEP);
	OPR_ADD(opr_process.code_epoch, OPR_EPOCH_STEP);
}

OPR_EXPORT int opr_dlclose(void *library) __asm__("dlclose");

int opr_dlclose(void *library)
{
	uint64_t start = opr_now();
	int result = ((int (*)(void *))dlsym(RTLD_NEXT, "dlclose"))(library);

	if (OPR_LOAD(opr_process.pid))
		tell_threads(start);
	return result;
}
