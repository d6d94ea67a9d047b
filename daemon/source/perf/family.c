/*
 * Descendants are found from the parent that /proc gives for each process. One that was found stays
 * in the family when its parent ends, and so do its later children. A process that the user may not
 * watch is counted, and its descendants are still followed.
 */

#include "daemon/source/perf/family.h"

#include "libop/event/refusal.h"
#include "libop/host.h"
#include "libop/privilege/errand.h"

struct birth {
	uint32_t pid, parent;
};

static bool is_denied(uint32_t pid)
{
	g_autoptr(GArray) one = g_array_new(FALSE, FALSE, sizeof(pid));
	g_autoptr(GError) error = NULL;

	return !op_check_process_access(g_array_append_val(one, pid), &error) &&
	       error->code == OP_ERROR_PERMISSION;
}

/* A process whose main thread has exited is a zombie, while its others run on. */
static bool read_if_alive(uint32_t pid, struct op_task_status *status)
{
	return op_read_task_status(pid, status) && (status->state != 'Z' || status->threads > 1);
}

bool opd_is_alive(uint32_t pid)
{
	struct op_task_status status;

	return read_if_alive(pid, &status);
}

static bool knows(const struct opd_family *family, uint32_t pid)
{
	return g_hash_table_contains(family->known, GUINT_TO_POINTER(pid));
}

/* Returns the struct birth of each living process that is not known yet. */
static GArray *list_strangers(const struct opd_family *family)
{
	g_autoptr(GArray) all = op_list_tasks(0);
	GArray *strangers = g_array_new(FALSE, FALSE, sizeof(struct birth));
	struct op_task_status status;

	for (guint i = 0; i < all->len; i++) {
		uint32_t pid = g_array_index(all, uint32_t, i);

		/* The recorder is a descendant of the shell that it may be asked to watch. */
		if (pid != (uint32_t)op_recorder_pid() && !knows(family, pid) &&
		    read_if_alive(pid, &status))
			g_array_append_vals(strangers,
					    &(struct birth){ .pid = pid, .parent = status.parent },
					    1);
	}
	return strangers;
}

void opd_family_update(struct opd_family *family)
{
	if (!family->has_children)
		return;

	g_autoptr(GArray) strangers = list_strangers(family);

	/* A child may be listed before its parent, so go on until a round finds no one. */
	for (guint count = 0; count != g_hash_table_size(family->known);) {
		count = g_hash_table_size(family->known);
		for (guint i = 0; i < strangers->len; i++) {
			struct birth birth = g_array_index(strangers, struct birth, i);

			if (!knows(family, birth.parent) ||
			    !g_hash_table_add(family->known, GUINT_TO_POINTER(birth.pid)))
				continue;
			if (is_denied(birth.pid))
				family->denied++;
			else
				g_array_append_val(family->pids, birth.pid);
		}
	}
}

struct opd_family *opd_family_new(const GArray *named, bool has_children)
{
	struct opd_family *family = g_new(struct opd_family, 1);

	*family = (struct opd_family){
		.pids = g_array_copy((GArray *)named),
		.known = g_hash_table_new(NULL, NULL),
		.has_children = has_children,
	};
	for (guint i = 0; i < named->len; i++)
		g_hash_table_add(family->known,
				 GUINT_TO_POINTER(g_array_index(named, uint32_t, i)));
	opd_family_update(family);
	return family;
}

void opd_family_free(struct opd_family *family)
{
	g_array_unref(family->pids);
	g_hash_table_unref(family->known);
	g_free(family);
}

GArray *opd_family_threads(const struct opd_family *family)
{
	GArray *tids = g_array_new(FALSE, FALSE, sizeof(uint32_t));

	for (guint i = 0; i < family->pids->len; i++) {
		g_autoptr(GArray) own = op_list_tasks(g_array_index(family->pids, uint32_t, i));

		g_array_append_vals(tids, own->data, own->len);
	}
	return tids;
}

void opd_family_check_exit(struct opd_family *family, uint32_t pid)
{
	family->denied += opd_is_alive(pid) && is_denied(pid);
}
