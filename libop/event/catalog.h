/* All the events that can be named: portable ones, their aliases, the processor's, and more. */
#pragma once

#include "libop/event/descr.h"

/* The portable events, then their aliases. */
GPtrArray *op_portable_events(void);

/* The portable events and aliases, then those of @pmu, or of this processor if it is NULL. */
GPtrArray *op_catalog(const char *pmu);

/* Finds a portable event or an alias in any letter case. Returns NULL if there is none. */
struct op_event_descr *op_portable_event_find(const char *name);

/*
 * Finds an event of the catalog, a raw code such as r00c0, or a tracepoint such as
 * sched:sched_switch. The error for an unknown name suggests the nearest one.
 */
struct op_event_descr *op_event_find(const char *name, GError **error);
