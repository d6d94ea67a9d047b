#include "daemon/collect/kinds/wall/listeners.h"

#include "daemon/collect/path/follower.h"

static const struct opd_wall_listener *const all[OPD_MOST_LISTENERS + 1] = { &opd_path_follower };

void opd_listeners_init(struct opd_listeners *listeners, struct opd_recording *recording,
			struct opd_deferred_rows *rows)
{
	listeners->count = 0;
	for (const struct opd_wall_listener *const *ops = all; *ops; ops++) {
		void *state = (*ops)->create(recording, rows);

		listeners->each[listeners->count].ops = *ops;
		listeners->each[listeners->count].state = state;
		listeners->count += state != NULL;
	}
}

void opd_listeners_clear(struct opd_listeners *listeners)
{
	for (size_t i = 0; i < listeners->count; i++)
		listeners->each[i].ops->free(listeners->each[i].state);
	listeners->count = 0;
}
