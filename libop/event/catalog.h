/* All the events that can be named: portable ones, their aliases, the processor's, and more. */
#pragma once

#include "libop/event/tables.h"

/* Adds the events of the processor type @pmu, or of this one if it is NULL. False if it has none.
 */
bool op_add_processor_events(const char *pmu, GPtrArray *events);

/* Finds such an event as "EVENT" or "pmu::EVENT", in any letter case. Returns NULL if there is
 * none. */
struct op_event_descr *op_processor_event_find(const char *name);

/*
 * Finds an event of the catalog, a raw code such as r00c0, or a tracepoint such as
 * sched:sched_switch. The error for an unknown name suggests the nearest one.
 */
struct op_event_descr *op_event_find(const char *name, GError **error);
