/* Remembers what a JVM has had at an address, and the times for which that is certain. */
#pragma once

#include "daemon/language/remote.h"

#define OPD_JVM_SPANS 4
#define OPD_JVM_RECENT_TENANTS 1024

/* The start of a structure that stands for something which the JVM can free. */
struct opd_jvm_tenant {
	uint64_t start, size;
	bool is_unique;	   /* Nothing that comes later can be mistaken for it. */
	bool is_permanent; /* If it is alive, it stays so to the end of the JVM. */
	bool needs_looks;  /* It may change or go while the JVM is calm. */

	/* The history sets the rest. */
	struct opd_jvm_span {
		uint64_t since, until;
	} spans[OPD_JVM_SPANS]; /* What ran at its address then was this. The latest is first. */
	uint64_t ran_at;	/* The last time at which it is known to have been alive, or 0. */
	uint64_t gone;		/* When it was found to be there no longer, or 0. */
};

struct opd_jvm_history_ops {
	/*
	 * Returns what is at @address, with the first fields of its tenant set, or NULL. This and
	 * the next may rely on what they have read at or after @time.
	 */
	struct opd_jvm_tenant *(*read)(void *data, uint64_t address, uint64_t time);
	/* It may lower the size. */
	bool (*is_still_there)(void *data, struct opd_jvm_tenant *tenant, uint64_t time);
	/*
	 * Sets *@since so that nothing which ran at or after that time has been freed yet. It is 0
	 * if nothing has ever died. Returns false if the process's memory cannot be read.
	 */
	bool (*find_calm)(void *data, uint64_t *since);
	void (*release)(struct opd_jvm_tenant *tenant);
};

struct opd_jvm_history {
	const struct opd_jvm_history_ops *ops;
	void *data;
	bool needs_looks; /* The owner sets this if it holds for all tenants. */

	GTree *present;					       /* By address. None overlap. */
	struct opd_jvm_tenant *recent[OPD_JVM_RECENT_TENANTS]; /* Some of those, by a hash. */
	GQueue former;					       /* The latest to go is first. */
	uint64_t calm_since;				       /* What find_calm() gave last. */
	uint64_t checked; /* When the latest round of looks began. */
};

void opd_jvm_history_init(struct opd_jvm_history *history, const struct opd_jvm_history_ops *ops,
			  void *data);
void opd_jvm_history_clear(struct opd_jvm_history *history);

/* Prepares for a sample at @time. Returns true if that has begun a new round of looks. */
bool opd_jvm_history_check(struct opd_jvm_history *history, uint64_t time);

/*
 * Returns what ran at @address at @time, or NULL if that cannot be shown. @is_sure says that
 * something did run there, and that the address is no mere word from the stack. The result lasts
 * until the history is next forgotten.
 */
struct opd_jvm_tenant *opd_jvm_history_find(struct opd_jvm_history *history, uint64_t address,
					    uint64_t time, bool is_sure);

/* Returns what was at @address at some moment from @time on, or NULL. */
struct opd_jvm_tenant *opd_jvm_history_find_after(struct opd_jvm_history *history, uint64_t address,
						  uint64_t time);

/* Releases what was last wanted before @time, and all but the latest few of those that are gone. */
void opd_jvm_history_forget(struct opd_jvm_history *history, uint64_t time);
