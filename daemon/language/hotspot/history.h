/* Remembers what a JVM has had at an address, and when. */
#pragma once

#include "daemon/language/remote.h"

/* The start of a structure that stands for something which the JVM can free. */
struct opd_jvm_tenant {
	uint64_t start, size;
	uint64_t first_seen, last_seen;
	uint64_t gone; /* When it was found to be there no longer, or 0. */
};

struct opd_jvm_history_ops {
	/* Returns what is at @address now, with its start and size, or NULL. */
	struct opd_jvm_tenant *(*read)(void *data, uint64_t address);
	/* It may lower the size. */
	bool (*is_still_there)(void *data, struct opd_jvm_tenant *tenant);
	/* Whether the process's memory can be read at all. */
	bool (*is_readable)(void *data);
	void (*release)(struct opd_jvm_tenant *tenant);
};

struct opd_jvm_history {
	const struct opd_jvm_history_ops *ops;
	void *data;
	GTree *present; /* By address. None overlap. */
	GQueue former;	/* The latest to go is first. */
};

/* What was at an address at some time. Both last until the history is next forgotten. */
struct opd_jvm_finding {
	struct opd_jvm_tenant *tenant; /* The likeliest, or NULL. */
	struct opd_jvm_tenant *rival;  /* Another that may have been there, or NULL. */
	bool is_far; /* @tenant was seen only long before or after, so there may have been others.
		      */
};

void opd_jvm_history_init(struct opd_jvm_history *history, const struct opd_jvm_history_ops *ops,
			  void *data);
void opd_jvm_history_clear(struct opd_jvm_history *history);

struct opd_jvm_finding opd_jvm_history_find(struct opd_jvm_history *history, uint64_t address,
					    uint64_t time);

/* Releases what was last seen before @time, and all but the latest few of those that are gone. */
void opd_jvm_history_forget(struct opd_jvm_history *history, uint64_t time);
