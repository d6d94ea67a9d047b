/* Tells from a JVM's counters since when it has freed no method and no compiled code. */
#pragma once

#include "daemon/language/hotspot/layout.h"

/* A number in the JVM that starts at 0 and only grows. */
struct opd_jvm_counter {
	uint64_t value;
	uint64_t since;		 /* When it was first seen with @value. */
	uint64_t one_less_since; /* When it was first seen with at least @value - 1. */
};

/* It starts zeroed. */
struct opd_jvm_frees {
	struct opd_jvm_counter collections, unloads, sweeps, markings, compiles;
	/* The addresses of two performance counters, or 0. */
	uint64_t unloads_address, compiles_address;
	bool has_sought_all;
};

/* Both are the find_calm() of history.h, and take a struct opd_jvm. */
bool opd_jvm_find_calm_of_methods(void *data, uint64_t *since);
bool opd_jvm_find_calm_of_code(void *data, uint64_t *since);
