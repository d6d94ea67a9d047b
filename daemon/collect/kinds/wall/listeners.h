/* The listeners of one recording. */
#pragma once

#include "daemon/collect/kinds/wall/listener.h"

#define OPD_MOST_LISTENERS 4

struct opd_listeners {
	size_t count;
	struct {
		const struct opd_wall_listener *ops;
		void *state;
	} each[OPD_MOST_LISTENERS];
};

/* Creates all listeners that have a use for @recording. */
void opd_listeners_init(struct opd_listeners *listeners, struct opd_recording *recording,
			struct opd_deferred_rows *rows);
void opd_listeners_clear(struct opd_listeners *listeners);

/* Calls @operation with the further arguments, for each listener that has it. */
#define OPD_TELL(listeners, operation, ...)                                                        \
	for (size_t told = 0; told < (listeners)->count; told++) {                                 \
		if ((listeners)->each[told].ops->operation)                                        \
			(listeners)->each[told].ops->operation((listeners)->each[told].state,      \
							       __VA_ARGS__);                       \
	}
