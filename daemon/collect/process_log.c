/*
 * A fork or an exec begins an entry, and the next exec or the last thread's exit ends it. Those
 * come from the kernel's records. The arguments come from /proc, which shows only the present, so
 * each reading says when it began and ended:
 *
 *     pid 70     fork        exec             exit          fork
 *     entries    |-- make ---|----- cc1 ------|             |-- make --
 *     readings      [a]    [ b ]    [c]     [ d ]   [e]
 *
 * A reading belongs to the entry in which it began, unless an exec came before it ended. So a is
 * make's, c and d are cc1's, b could be either and is dropped, and e is of a stranger who has got
 * the pid. It must also show the name that the records give the process, which guards against an
 * exec whose record was lost.
 *
 * The first reading gives the command. A later one counts only if it is a title: one string that
 * the process has put in place of all its arguments. Programs also cut their arguments into pieces
 * where they lie, and a secret in such pieces could not be recognised.
 */

#include "daemon/collect/process_log.h"

#include "libop/secrets.h"

/* How long an entry that has ended waits for a reading that is still on its way. */
#define LINGER OP_SECOND

struct entry {
	struct op_process stored; /* It owns its text. */
	uint64_t since, end;	  /* On the clock of the records. */
	char *first_name, *name;  /* Those of its main thread. NULL if they are unknown. */
	bool is_launch;	  /* It is the command itself, which is known even if it was not read. */
	bool has_changed; /* The series lack something of it. */
	struct entry *previous; /* An earlier entry of the same pid, or NULL. */
};

struct opd_process_log {
	const struct opd_recording *recording;
	GHashTable *latest; /* The latest entry of each pid. */
	GQueue entries;	    /* All that are not forgotten, the oldest first. */
	uint64_t files;	    /* How many sample files had ended at the last flush. */
	bool has_begun;	    /* There has been an exec. */
};

struct opd_process_log *opd_process_log_new(const struct opd_recording *recording)
{
	struct opd_process_log *log = g_new0(struct opd_process_log, 1);

	log->recording = recording;
	log->latest = g_hash_table_new(NULL, NULL);
	return log;
}

static void free_entry(void *pointer)
{
	struct entry *entry = pointer;

	g_free((char *)entry->stored.application);
	g_free((char *)entry->stored.command);
	g_free((char *)entry->stored.title);
	g_free(entry->first_name);
	g_free(entry->name);
	g_free(entry);
}

void opd_process_log_free(struct opd_process_log *log)
{
	g_queue_clear_full(&log->entries, free_entry);
	g_hash_table_unref(log->latest);
	g_free(log);
}

static struct entry *latest_of(const struct opd_process_log *log, uint64_t pid)
{
	return g_hash_table_lookup(log->latest, GSIZE_TO_POINTER(pid));
}

/* Times count from a process's start, so an adjusted clock cannot put them out of order. */
static uint64_t real_time(const struct opd_process *process, uint64_t time)
{
	return process->real_start + op_sub_saturating(time, process->start);
}

static void end_entry(struct entry *entry, uint64_t time)
{
	entry->end = time;
	entry->stored.end = entry->stored.since + op_sub_saturating(time, entry->since);
	entry->has_changed = true;
}

static struct entry *begin_entry(struct opd_process_log *log, const struct opd_record *record)
{
	struct opd_process *process = opd_tasks_process(log->recording->tasks, record->pid);
	const char *name = opd_tasks_thread_name(log->recording->tasks, record->pid, record->tid);
	uint64_t start = opd_recording_process_start(log->recording, process);
	struct entry *entry = g_new(struct entry, 1);

	*entry = (struct entry){
		.stored = { .pid = record->pid,
			    .start = start,
			    .since = real_time(process, record->time),
			    .application = g_strdup(process->application) },
		.since = record->time,
		.first_name = g_strdup(name),
		.has_changed = true,
		.previous = latest_of(log, record->pid),
	};
	/* If the exit of the pid's last owner was lost, that owner has ended by now. */
	if (entry->previous && !entry->previous->end)
		entry->previous->end = record->time;
	g_hash_table_insert(log->latest, GUINT_TO_POINTER(record->pid), entry);
	g_queue_push_tail(&log->entries, entry);
	return entry;
}

static void take_fork(struct opd_process_log *log, const struct opd_record *record)
{
	struct entry *entry = begin_entry(log, record);

	entry->stored.parent = record->parent.pid;
	entry->stored.parent_start = opd_recording_process_start(
		log->recording, opd_tasks_process(log->recording->tasks, record->parent.pid));
}

static void take_exec(struct opd_process_log *log, const struct opd_record *record)
{
	struct entry *entry = begin_entry(log, record), *old = entry->previous;

	entry->is_launch = !log->has_begun &&
			   opd_tasks_process(log->recording->tasks, record->pid)->is_command &&
			   entry->stored.since == entry->stored.start;
	log->has_begun = true;
	if (!old || old->stored.start != entry->stored.start)
		return;
	end_entry(old, record->time);
	old->stored.flags |= OP_PROCESS_REPLACED;
	entry->stored.parent = old->stored.parent;
	entry->stored.parent_start = old->stored.parent_start;
}

/* Returns the entry that the reading @record is certainly of, or NULL. */
static struct entry *find_subject(const struct opd_process_log *log,
				  const struct opd_record *record)
{
	uint64_t start = record->arguments.read_start;
	struct entry *entry = latest_of(log, record->pid);

	while (entry && entry->since > start)
		entry = entry->previous;
	if (!entry || (entry->end && entry->end < start) ||
	    (entry->stored.flags & OP_PROCESS_REPLACED && entry->end <= record->time))
		return NULL;
	return !entry->first_name || g_str_equal(entry->first_name, record->arguments.name) ||
			       !g_strcmp0(entry->name, record->arguments.name)
		       ? entry
		       : NULL;
}

static void take_arguments(struct opd_process_log *log, const struct opd_record *record)
{
	struct entry *entry = find_subject(log, record);

	if (!entry || !g_strcmp0(entry->stored.command, record->text))
		return;

	struct op_process *stored = &entry->stored;
	bool is_first = !stored->command && !stored->title;

	if (record->arguments.is_one_string && (!is_first || strchr(record->text, ' '))) {
		g_free((char *)stored->title);
		stored->title = g_strdup(record->text);
	} else if (is_first) {
		stored->command = g_strdup(record->text);
		stored->flags |= record->arguments.is_cut ? OP_PROCESS_CUT : 0;
	}
	entry->has_changed = true;
}

/* Follows a process that is running, through a @record that begins no entry. */
static void follow(const struct opd_process_log *log, const struct opd_record *record)
{
	const struct opd_process *process = opd_tasks_process(log->recording->tasks, record->pid);
	struct entry *entry = latest_of(log, record->pid);

	if (!process || !entry || entry->end)
		return;
	if (record->type == OPD_EXIT && !process->live_threads) {
		end_entry(entry, record->time);
	} else if (record->type == OPD_NAME && record->tid == record->pid) {
		g_free(entry->name);
		entry->name = g_strdup(record->text);
	} else if (!entry->stored.application && process->application) {
		entry->stored.application = g_strdup(process->application);
		entry->has_changed = true;
	}
}

void opd_process_log_apply(struct opd_process_log *log, const struct opd_record *record)
{
	if (record->type == OPD_FORK && record->pid != record->parent.pid)
		take_fork(log, record);
	else if (record->type == OPD_EXEC)
		take_exec(log, record);
	else if (record->type == OPD_ARGUMENTS)
		take_arguments(log, record);
	else if (record->type == OPD_MAPPING || record->type == OPD_NAME ||
		 record->type == OPD_EXIT)
		follow(log, record);
}

static void store(const struct opd_process_log *log, struct entry *entry, uint64_t time)
{
	const struct opd_recording *recording = log->recording;
	struct op_process stored = entry->stored;
	g_autofree char *masked = NULL;

	if (entry->is_launch && !stored.command && recording->headers->command)
		stored.command = masked = op_mask_secrets(recording->headers->command);
	entry->has_changed = false;
	OP_EACH(struct opd_series, series, recording->series)
		entry->has_changed |=
			!opd_series_add_process(series, time + recording->clock_offset, &stored);
}

static bool is_stale(const struct entry *entry, uint64_t time)
{
	return entry && entry->end && entry->end + LINGER < time;
}

void opd_process_log_flush(struct opd_process_log *log, uint64_t time)
{
	uint64_t files = 0;

	OP_EACH(struct opd_series, series, log->recording->series)
		files += opd_series_ended_files(series);
	for (GList *link = log->entries.head; link; link = link->next) {
		struct entry *entry = link->data;

		/* A report on a window of time may read only the new file. */
		if (entry->has_changed || (files != log->files && !entry->end))
			store(log, entry, time);
		/* The tasks find out by themselves that a process is gone whose exit was lost. */
		if (!entry->end &&
		    !opd_tasks_process(log->recording->tasks, (uint32_t)entry->stored.pid))
			entry->end = time;
		if (is_stale(entry->previous, time))
			entry->previous = NULL;
	}
	log->files = files;
	for (GList *link = log->entries.head, *next; link; link = next) {
		struct entry *entry = link->data;

		next = link->next;
		if (!is_stale(entry, time))
			continue;
		if (latest_of(log, entry->stored.pid) == entry)
			g_hash_table_remove(log->latest, GSIZE_TO_POINTER(entry->stored.pid));
		g_queue_delete_link(&log->entries, link);
		free_entry(entry);
	}
}
