/* Lets the daemon, whose parser can run no program, have oparchive keep source files. */
#pragma once

#include "libop/privilege/errand.h"

/* Names the session directory, which must outlive all calls. The broker calls this. */
void opd_keep_sources_allow(const char *directory);

/*
 * Stores the sources of the kept images that the current session has sampled in its last @seconds.
 * It waits until that is done, says nothing, and returns whether it succeeded.
 */
bool opd_keep_sources(uint32_t seconds);

op_errand opd_keep_sources_errand;
