/* Long work says how far it is. Libraries tell, and a command may listen. One thread uses it. */
#pragma once

#include "libop/base.h"

/* With @total 0, @done counts bytes without a known end. Else the work ends when the two meet. */
typedef void op_progress_listener(const char *what, uint64_t done, uint64_t total);

void op_listen_to_progress(op_progress_listener *listener);

/* Cheap enough to call for each record. */
void op_tell_progress(const char *what, uint64_t done, uint64_t total);

static inline void op_end_progress(void)
{
	op_tell_progress("", 1, 1);
}
