/*
 * A recorder stores an entry again whenever it has learnt more of it, and once more in each new
 * file for as long as it lasts. So the entries of a session are joined by their key, and what one
 * of them does not know is taken from the others.
 */

#include "libop/store/processes.h"

#define MOST_BYTES (1U << 30)
#define BYTES_AN_ENTRY 256

struct op_processes *op_processes_new(void)
{
	struct op_processes *processes = g_new0(struct op_processes, 1);

	processes->list = g_ptr_array_new_with_free_func(g_free);
	processes->latest = OP_SLOTS_NEW(struct op_process *);
	processes->strings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	return processes;
}

void op_processes_free(struct op_processes *processes)
{
	g_ptr_array_unref(processes->list);
	op_pairs_clear(&processes->ids);
	op_pairs_clear(&processes->entries);
	op_pairs_clear(&processes->programs);
	g_array_unref(processes->latest);
	g_hash_table_unref(processes->strings);
	g_free(processes);
}

static void update_text(struct op_processes *processes, const char **kept, const char *text)
{
	if (!text)
		return;

	char *copy = g_hash_table_lookup(processes->strings, text);

	if (!copy) {
		copy = g_strdup(text);
		g_hash_table_add(processes->strings, copy);
		processes->bytes += strlen(copy);
	}
	*kept = copy;
}

static void note_latest(struct op_processes *processes, uint32_t id, const char *application,
			struct op_process *entry)
{
	struct op_process **latest =
		&OP_SLOT(processes->latest, struct op_process *,
			 op_pairs_intern(&processes->programs, id, (uintptr_t)application));

	if (!*latest || (*latest)->since < entry->since)
		*latest = entry;
}

bool op_processes_add(struct op_processes *processes, const struct op_process *process)
{
	if (processes->bytes + (size_t)processes->list->len * BYTES_AN_ENTRY > MOST_BYTES)
		return false;

	uint32_t id = op_pairs_intern(&processes->ids, process->start, process->pid);
	uint32_t place = op_pairs_intern(&processes->entries, id, process->since);

	if (place > processes->list->len) {
		struct op_process first = *process;

		first.application = first.command = first.title = NULL;
		g_ptr_array_add(processes->list, g_memdup2(&first, sizeof(first)));
	}

	struct op_process *entry = processes->list->pdata[place - 1];

	entry->end = MAX(entry->end, process->end);
	entry->flags |= process->flags;
	update_text(processes, &entry->application, process->application);
	update_text(processes, &entry->command, process->command);
	update_text(processes, &entry->title, process->title);
	note_latest(processes, id, NULL, entry);
	note_latest(processes, id, entry->application, entry);
	return true;
}

const struct op_process *op_processes_find(const struct op_processes *processes, uint64_t pid,
					   uint64_t start, const char *application)
{
	uint32_t id = op_pairs_find(&processes->ids, start, pid);
	const char *path =
		application ? g_hash_table_lookup(processes->strings, application) : NULL;
	uint32_t program = op_pairs_find(&processes->programs, id, (uintptr_t)path);

	return program && (path || !application)
		       ? g_array_index(processes->latest, struct op_process *, program)
		       : NULL;
}

static bool knows_text(const char *kept, const char *text)
{
	return !text || !g_strcmp0(kept, text);
}

bool op_processes_know(const struct op_processes *processes, const struct op_process *process)
{
	uint32_t place = op_pairs_find(&processes->entries,
				       op_pairs_find(&processes->ids, process->start, process->pid),
				       process->since);
	const struct op_process *entry = place ? processes->list->pdata[place - 1] : NULL;

	return entry && entry->end >= process->end && !(process->flags & ~entry->flags) &&
	       knows_text(entry->application, process->application) &&
	       knows_text(entry->command, process->command) &&
	       knows_text(entry->title, process->title);
}
