/*
 * The collector can be behind by longer than a short process lives. So the thread that empties the
 * rings attaches an early machine as soon as it meets a mapping that the scout knows, or the fork
 * of a process with a machine. An early machine only takes captures. The collector adopts it when
 * it reaches that same record, and drops it if it passes the record without a use for it. A pid can
 * so have several machines, of which only the newest has the capturer.
 */

#include "daemon/language/ahead.h"

/* Each may hold a descriptor until the collector catches up. */
#define MOST_EARLY_MACHINES 256

struct opd_ahead {
	struct opd_machine_table *table;
	struct opd_scout *scout; /* NULL unless machines are attached early. */
	GHashTable *early;	 /* The newest for each pid. */
	GPtrArray *outdated;	 /* The other early machines. The lock on changes guards it. */
};

struct opd_ahead *opd_ahead_new(struct opd_machine_table *table)
{
	struct opd_ahead *ahead = g_new(struct opd_ahead, 1);

	*ahead = (struct opd_ahead){
		.table = table,
		.early = g_hash_table_new(NULL, NULL),
		.outdated = g_ptr_array_new(),
	};
	return ahead;
}

void opd_ahead_free(struct opd_ahead *ahead)
{
	g_hash_table_unref(ahead->early);
	g_ptr_array_unref(ahead->outdated);
	g_free(ahead);
}

/* Returns the machine that @pid had at @time, or NULL. The caller holds one of the table's locks.
 */
static struct opd_machine *machine_at(struct opd_ahead *ahead, uint32_t pid, uint64_t time)
{
	struct opd_machine *machine = opd_find_machine(ahead->early, pid);

	if (!machine || time < machine->since)
		machine = opd_find_machine(ahead->table->machines, pid);
	return machine && (!machine->exec_time || time <= machine->exec_time) ? machine : NULL;
}

/* Attaches a machine for the process of @record. The caller holds the lock on changes. */
static void attach_early(struct opd_ahead *ahead, const struct opd_record *record,
			 struct opd_vm_file *file, uint64_t bias)
{
	struct opd_machine *early = opd_find_machine(ahead->early, record->pid);
	struct opd_machine *older =
		early ? early : opd_find_machine(ahead->table->machines, record->pid);

	if (machine_at(ahead, record->pid, record->time) ||
	    (early && early->since >= record->time) ||
	    g_hash_table_size(ahead->early) + ahead->outdated->len >= MOST_EARLY_MACHINES)
		return;
	if (early)
		g_ptr_array_add(ahead->outdated, early);
	if (older)
		opd_machine_displace(older);
	early = opd_machine_table_attach(
		ahead->table, (struct opd_machine){ .vm = { .pid = record->pid, .bias = bias },
						    .file = file,
						    .since = record->time });
	g_mutex_lock(&ahead->table->lock);
	g_hash_table_insert(ahead->early, GUINT_TO_POINTER(record->pid), early);
	g_mutex_unlock(&ahead->table->lock);
}

static void follow_mapping(void *data, const struct opd_record *record, struct opd_vm_file *file)
{
	struct opd_ahead *ahead = data;
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&ahead->table->changes);
	uint64_t bias;

	if (opd_vm_file_bias(file, &record->mapped, &bias))
		attach_early(ahead, record, file, bias);
}

static void follow_birth(struct opd_ahead *ahead, const struct opd_record *record)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&ahead->table->changes);
	struct opd_machine *parent = machine_at(ahead, record->parent.pid, record->time);
	struct opd_machine *earlier = opd_find_machine(ahead->early, record->pid);

	if (earlier && earlier->since < record->time && !earlier->exec_time)
		earlier->exec_time = record->time - 1;
	if (parent && parent->vm.ops->is_likely_name)
		attach_early(ahead, record, parent->file, parent->vm.bias);
}

/* The collector learns of an exec later, and the new program's samples are not the machine's. */
static void follow_exec(struct opd_ahead *ahead, const struct opd_record *record)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&ahead->table->lock);
	struct opd_machine *machine = machine_at(ahead, record->pid, record->time);

	if (machine && record->time > machine->since)
		machine->exec_time = record->time;
}

static int compare_times(const void *left, const void *right)
{
	const struct opd_record *const *a = left, *const *b = right;

	return OP_COMPARE((*a)->time, (*b)->time);
}

void opd_ahead_follow(struct opd_ahead *ahead, const GPtrArray *records)
{
	g_autoptr(GPtrArray) changes = g_ptr_array_new();

	OP_EACH(struct opd_record, record, records) {
		bool is_birth = record->type == OPD_FORK && record->pid != record->parent.pid;

		if (record->type == OPD_EXEC ||
		    (ahead->scout && (is_birth || record->type == OPD_MAPPING)))
			g_ptr_array_add(changes, record);
	}
	g_ptr_array_sort(changes, compare_times);
	OP_EACH(const struct opd_record, record, changes) {
		if (record->type == OPD_EXEC)
			follow_exec(ahead, record);
		else if (record->type == OPD_FORK)
			follow_birth(ahead, record);
		else
			opd_scout_see(ahead->scout, record);
	}
}

void opd_ahead_scout_for(struct opd_ahead *ahead, const struct opd_language_ops *const *modules)
{
	g_clear_pointer(&ahead->scout, opd_scout_free);
	if (modules)
		ahead->scout = opd_scout_new(modules, follow_mapping, ahead);
}

struct opd_machine *opd_ahead_ref_machine(struct opd_ahead *ahead, const struct opd_record *sample)
{
	g_mutex_lock(&ahead->table->lock);

	struct opd_machine *machine = machine_at(ahead, sample->pid, sample->time);

	if (machine)
		machine->references++;
	g_mutex_unlock(&ahead->table->lock);
	return machine;
}

static bool fits(const struct opd_machine *early, const struct opd_machine *wanted)
{
	return early->vm.pid == wanted->vm.pid && early->since == wanted->since &&
	       early->vm.bias == wanted->vm.bias && opd_vm_files_agree(early->file, wanted->file);
}

struct opd_machine *opd_ahead_adopt(struct opd_ahead *ahead, struct opd_machine wanted)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&ahead->table->changes);
	struct opd_machine *early = opd_find_machine(ahead->early, wanted.vm.pid), *machine = NULL;
	void *key = GUINT_TO_POINTER(wanted.vm.pid);

	if (early && early->since > wanted.since) {
		wanted.exec_time = early->since;
	} else if (early && fits(early, &wanted)) {
		machine = early;
	} else if (early) {
		opd_scout_forget(ahead->scout);
		opd_machine_table_drop(ahead->table, ahead->early, g_steal_pointer(&early));
	}
	for (guint i = 0; !machine && i < ahead->outdated->len; i++) {
		if (fits(ahead->outdated->pdata[i], &wanted))
			machine = g_ptr_array_steal_index(ahead->outdated, i);
	}
	machine = machine ? machine : opd_machine_table_attach(ahead->table, wanted);
	g_mutex_lock(&ahead->table->lock);
	if (machine == early)
		g_hash_table_remove(ahead->early, key);
	g_hash_table_insert(ahead->table->machines, key, machine);
	g_mutex_unlock(&ahead->table->lock);
	return machine;
}

GPtrArray *opd_ahead_drop(struct opd_ahead *ahead, uint64_t time)
{
	GPtrArray *displaced = g_ptr_array_new();

	g_mutex_lock(&ahead->table->changes);

	g_autoptr(GList) all = g_hash_table_get_values(ahead->early);

	for (const GList *each = all; each; each = each->next) {
		struct opd_machine *early = each->data;
		struct opd_machine *older = opd_find_machine(ahead->table->machines, early->vm.pid);

		if (early->since >= time)
			continue;
		if (older)
			g_ptr_array_add(displaced, older);
		opd_machine_table_drop(ahead->table, ahead->early, early);
	}
	for (guint i = ahead->outdated->len; i--;) {
		if (((struct opd_machine *)ahead->outdated->pdata[i])->since < time)
			opd_machine_finish(g_ptr_array_steal_index(ahead->outdated, i));
	}
	g_mutex_unlock(&ahead->table->changes);
	return displaced;
}

bool opd_ahead_has_machines(const struct opd_ahead *ahead)
{
	return g_hash_table_size(ahead->early);
}
