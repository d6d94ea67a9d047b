/* What the processes of a launched command ran: their arguments, parents, starts and ends. */
#pragma once

#include "libop/pairs.h"
#include "libop/store/schema.h"

/* The entries of any number of sample files. Nothing is ever removed or moved. */
struct op_processes {
	GPtrArray *list; /* struct op_process, in the order in which they were first added. */

	/* The rest is the table's own. */
	struct op_pairs ids;	  /* (start, pid) */
	struct op_pairs entries;  /* (id in @ids, since), for the index in @list plus 1. */
	struct op_pairs programs; /* (id in @ids, the application's interned path or 0 for any) */
	GArray *latest;		  /* The latest struct op_process pointer for each of @programs. */
	GHashTable *strings;
	size_t bytes;
};

struct op_processes *op_processes_new(void);
void op_processes_free(struct op_processes *processes);
OP_DEFINE_AUTO(op_processes, op_processes_free)

/*
 * Copies @process, or updates the entry that has its pid, start and since with those of its fields
 * that are known. Returns false if the table is full.
 */
bool op_processes_add(struct op_processes *processes, const struct op_process *process);

/*
 * Returns the last entry in which the process (@pid, @start) ran @application, or its very last one
 * if @application is NULL. The result is NULL if there is none.
 */
const struct op_process *op_processes_find(const struct op_processes *processes, uint64_t pid,
					   uint64_t start, const char *application);

/* Whether adding @process would change nothing. */
bool op_processes_know(const struct op_processes *processes, const struct op_process *process);
