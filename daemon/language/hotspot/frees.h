/* Tells from a JVM's counters since when it has freed no method and no compiled code. */
#pragma once

#include "daemon/language/hotspot/jvm.h"

/* Both are the find_calm() of history.h, and take a struct opd_jvm. */
bool opd_jvm_find_calm_of_methods(void *data, uint64_t *since);
bool opd_jvm_find_calm_of_code(void *data, uint64_t *since);
