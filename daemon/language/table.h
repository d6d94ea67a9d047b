/*
 * The machines that the collector has, by pid. Only it changes the table, so it may look freely.
 * Other threads take one of the locks, and no thread has a machine's lock when it does.
 */
#pragma once

#include "daemon/language/machine.h"

struct opd_machine_table {
	/* A change takes both locks, in this order. They guard the tables of ahead.h too. */
	GMutex changes; /* It is also held around each attach and finish of a machine. */
	GMutex lock;
	GHashTable *machines;

	/* What new machines are given. */
	struct opd_capturer *capturer;
	bool wants_only_innermost, is_frugal;

	atomic_bool has_haste; /* Some machine needs a prompt reader. */
	int news;	       /* An eventfd that is written when a new machine does. */
};

void opd_machine_table_init(struct opd_machine_table *table);
void opd_machine_table_clear(struct opd_machine_table *table);

static inline struct opd_machine *opd_find_machine(GHashTable *machines, uint32_t pid)
{
	return g_hash_table_lookup(machines, GUINT_TO_POINTER(pid));
}

/* For the functions below, the caller holds the lock on changes. */

/* Attaches a machine like @given, which has its pid, bias, file and times. It is not entered. */
struct opd_machine *opd_machine_table_attach(struct opd_machine_table *table,
					     struct opd_machine given);

/* Takes @machine out of @machines, which the locks of @table guard, and finishes it. */
void opd_machine_table_drop(struct opd_machine_table *table, GHashTable *machines,
			    struct opd_machine *machine);
