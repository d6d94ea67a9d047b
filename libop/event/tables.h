/* The events that events/ lists. A command that needs only these does not load libpfm4. */
#pragma once

#include "libop/event/descr.h"

/* An empty list that owns its struct op_event_descr. */
GPtrArray *op_event_list_new(void);

/* Frees @events but for the one named @name in any letter case, which it returns, or NULL. */
struct op_event_descr *op_event_list_take(GPtrArray *events, const char *name);

/* The portable events, then their aliases. */
GPtrArray *op_portable_events(void);

/* Finds a portable event or an alias in any letter case. Returns NULL if there is none. */
struct op_event_descr *op_portable_event_find(const char *name);

/* Adds the common events of Armv8, as those of @pmu, which is NULL for this processor. */
void op_add_armv8_events(const char *pmu, GPtrArray *events);
