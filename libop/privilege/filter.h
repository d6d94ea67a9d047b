/* Takes from a parser all that it must not have. */
#pragma once

#include "libop/error.h"

/* Whether this process can do what an ordinary user cannot, and so must not parse by itself. */
bool op_is_privileged(void);

/*
 * Gives up all capabilities for good, except CAP_IPC_LOCK if @keeps_locking, and allows only the
 * system calls that a parser needs. It binds this thread and those that it starts later.
 */
bool op_confine_thread(bool keeps_locking, GError **error);
