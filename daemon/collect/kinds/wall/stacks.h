/* Finds the stacks of waits and wake-ups. They are ids of the deferred rows, and 0 is none. */
#pragma once

#include "daemon/collect/kinds/deferred_rows.h"

struct opd_wait_stacks;

/* Both arguments must outlive the result. */
struct opd_wait_stacks *opd_wait_stacks_new(const struct opd_recording *recording,
					    struct opd_deferred_rows *rows);
void opd_wait_stacks_free(struct opd_wait_stacks *stacks);

struct opd_user_stack {
	uint32_t id;
	bool lacks_scripts; /* It is of a virtual machine, whose own frames were not all read. */
};

/* Walks the user stack of an OPD_SWITCH_STACK, OPD_POLLED_STACK or OPD_WAKE_UP. */
struct opd_user_stack opd_wait_stacks_user(struct opd_wait_stacks *stacks,
					   const struct opd_record *record);

/* Returns a number for the kernel's frames in an OPD_SWITCH_STACK, or 0 if there are none of use.
 */
uint32_t opd_wait_stacks_kernel(struct opd_wait_stacks *stacks, const struct opd_record *record);

/* Returns the stack @user, which may be 0, with the frames that have the number @kernel inside it.
 */
uint32_t opd_wait_stacks_join(struct opd_wait_stacks *stacks, uint32_t user, uint32_t kernel);
