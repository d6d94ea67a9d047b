/* Walks the stack of a blocked thread from the only two registers that /proc gives. */
#pragma once

#include "daemon/collect/locator.h"

/* Returns the register mask of an OPD_POLLED_STACK: the stack pointer, then the program counter. */
uint64_t opd_polled_registers(void);

/* Locates the user frames of the OPD_POLLED_STACK @record, up to @most of them. */
struct opd_stack opd_locate_polled_stack(struct opd_locator *locator,
					 const struct opd_record *record, struct opd_thread *thread,
					 size_t most);
