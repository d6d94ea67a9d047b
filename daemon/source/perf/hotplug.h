/* Hears from the kernel when a CPU comes online. */
#pragma once

#include "libop/privilege/errand.h"

/*
 * Returns a descriptor that becomes readable at each of the kernel's uevents, or -1. A sandbox may
 * forbid it, and a resume from suspend sends none, so the caller must also look now and then.
 */
int opd_hotplug_open(void);

/* Empties @fd, and returns whether a CPU may have come online since the last call. */
bool opd_hotplug_take(int fd);

op_errand opd_hotplug_errand;
