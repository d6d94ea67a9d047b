#include "daemon/run/upkeep.h"

#include <malloc.h>
#include <sys/eventfd.h>

#include "daemon/collect/examiner.h"
#include "daemon/privileged/sources.h"
#include "libop/files.h"
#include "libop/mapping.h"
#include "libop/store/kept.h"

struct opd_upkeep {
	struct op_store *store;
	struct opd_upkeep_task task;
	bool only_prunes;
	GThread *thread;
	int is_done;
	int done; /* An eventfd. */
};

/* oparchive knows no quota, so room for what it has added is made afterwards. */
static void keep_sources(const struct opd_upkeep *upkeep)
{
	struct op_kept_request nothing = { .quota = upkeep->task.keep_quota, .may_remove = true };

	opd_keep_sources(upkeep->task.source_seconds);
	opd_set_helper_running(false);
	op_kept_make_room(upkeep->store, &nothing, NULL);
}

static void *run(void *data)
{
	struct opd_upkeep *upkeep = data;
	GMutexLocker *turn = opd_hold_up_large_files();

	if (upkeep->only_prunes)
		op_kept_prune(upkeep->store);
	else
		op_retain(upkeep->store, &upkeep->task.retention, op_clock(CLOCK_REALTIME));
	/* Each arena would otherwise keep what a roll-up or an ended file has freed. */
	malloc_trim(0);
	opd_set_helper_running(upkeep->task.source_seconds);
	g_mutex_locker_free(turn);
	if (upkeep->task.source_seconds)
		keep_sources(upkeep);
	g_atomic_int_set(&upkeep->is_done, true);
	eventfd_write(upkeep->done, 1);
	return NULL;
}

struct opd_upkeep *opd_upkeep_start(struct op_store *store, const struct opd_upkeep_task *task)
{
	struct opd_upkeep *upkeep = g_new0(struct opd_upkeep, 1);

	upkeep->store = store;
	upkeep->only_prunes = !task;
	if (task) {
		upkeep->task = *task;
		op_spare_memory();
	}
	upkeep->done = eventfd(0, EFD_CLOEXEC);
	store->flushed_at = op_clock(CLOCK_REALTIME);
	upkeep->thread = g_thread_new("upkeep", run, upkeep);
	return upkeep;
}

int opd_upkeep_fd(const struct opd_upkeep *upkeep)
{
	return upkeep->done;
}

bool opd_upkeep_is_done(const struct opd_upkeep *upkeep)
{
	return g_atomic_int_get(&upkeep->is_done);
}

void opd_upkeep_finish(struct opd_upkeep *upkeep)
{
	g_thread_join(upkeep->thread);
	upkeep->store->flushed_at = 0;
	op_close(&upkeep->done);
	g_free(upkeep);
}
