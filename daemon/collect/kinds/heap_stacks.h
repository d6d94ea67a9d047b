/* Finds the stack of an allocation, in whichever way the runtime sent it (daemon/runtime/stack.h).
 */
#pragma once

#include "daemon/collect/kinds/deferred_rows.h"

struct opd_heap_stacks;

/* The arguments must outlive the result. */
struct opd_heap_stacks *opd_heap_stacks_new(const struct opd_recording *recording,
					    struct opd_deferred_rows *rows);
void opd_heap_stacks_free(struct opd_heap_stacks *stacks);

/*
 * Returns the row key for the OPD_ALLOCATION @record, and counts its stack in the account. Every
 * such record must come here, since later ones may refer to its stack.
 */
struct opd_row_key opd_heap_stacks_find(struct opd_heap_stacks *stacks,
					const struct opd_record *record);

/* Forgets the keys of the thread that the exit or exec @record ends. Other records do nothing. */
void opd_heap_stacks_forget(struct opd_heap_stacks *stacks, const struct opd_record *record);
