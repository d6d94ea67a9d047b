/* What a thread of the recorder asks for itself, and a parser may not do alone. */
#pragma once

#include "libop/privilege/errand.h"

/*
 * Asks that this thread, which only ever runs briefly, get a CPU first: by its priority if the
 * recorder has the privilege, and by a short time slice, which anyone may ask for since Linux 6.12.
 */
void op_hurry_thread(void);

/* Does the same, and asks to preempt all ordinary threads, by the lowest real-time priority. */
void op_make_thread_real_time(void);

/* Has the signals that O_ASYNC causes for @fd sent to this thread. Returns false with errno set. */
bool op_own_signals(int fd);

/* The request of each is the pid_t of the thread. */
op_errand op_hurry_errand, op_real_time_errand, op_own_signals_errand;
