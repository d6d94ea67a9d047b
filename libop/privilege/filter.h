/* Takes from a parser all that it must not have. */
#pragma once

#include "libop/error.h"

/* Whether this process can do what an ordinary user cannot, and so must not parse by itself. */
bool op_is_privileged(void);

/*
 * Gives up all capabilities for good, and allows only the system calls that a parser needs. The
 * process must have just one thread.
 */
bool op_confine(GError **error);
