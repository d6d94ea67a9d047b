#include "daemon/language/table.h"

#include <sys/eventfd.h>

#include "libop/files.h"

void opd_machine_table_init(struct opd_machine_table *table)
{
	g_mutex_init(&table->changes);
	g_mutex_init(&table->lock);
	table->machines = g_hash_table_new(NULL, NULL);
	table->news = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
}

void opd_machine_table_clear(struct opd_machine_table *table)
{
	op_close(&table->news);
	g_hash_table_unref(table->machines);
	g_mutex_clear(&table->lock);
	g_mutex_clear(&table->changes);
}

struct opd_machine *opd_machine_table_attach(struct opd_machine_table *table,
					     struct opd_machine given)
{
	given.vm.capturer = given.exec_time ? NULL : table->capturer;
	given.vm.wants_only_innermost = table->wants_only_innermost;
	given.vm.is_frugal = table->is_frugal;

	struct opd_machine *machine = opd_machine_attach(given);

	if (opd_needs_prompt_reader(machine->vm.haste_ns) && !machine->exec_time) {
		table->has_haste = true;
		eventfd_write(table->news, 1);
	}
	return machine;
}

void opd_machine_table_drop(struct opd_machine_table *table, GHashTable *machines,
			    struct opd_machine *machine)
{
	g_mutex_lock(&table->lock);
	g_hash_table_remove(machines, GUINT_TO_POINTER(machine->vm.pid));
	g_mutex_unlock(&table->lock);
	opd_machine_finish(machine);
}
