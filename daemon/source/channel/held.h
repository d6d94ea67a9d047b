/* What the recorder reads of a process, or tells it, while one of its threads holds still. */
#pragma once

#include "daemon/language/languages.h"
#include "daemon/language/memory.h"
#include "daemon/source/channel/slot.h"

struct opd_held_reader {
	struct opd_languages *languages; /* It may be NULL. */
	/* That of the last thread whose stack was read, and when that took its slot. */
	struct opd_vm_memory memory;
	uint64_t since;
};

/*
 * Returns the allocation @record of @slot, or one that replaces it, with the stack and the capture
 * that it lacks. They are added only if its thread stands in it throughout.
 */
struct opd_record *opd_complete_allocation(struct opd_held_reader *reader,
					   const struct opd_slot *slot, struct opd_record *record);

/* Tells the thread of @slot of its virtual machine, @with_briefing if it waits for that. */
enum opr_machine opd_tell_of_machine(const struct opd_held_reader *reader,
				     const struct opd_slot *slot, bool with_briefing);
