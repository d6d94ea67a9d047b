/* One bound on the memory that the cached call-frame rules of all files take. */
#pragma once

#include "libop/base.h"

struct opd_rule_budget;

/* The part of one file. Its owner sets @budget, @drop and @owner, and leaves the rest zero. */
struct opd_rule_share {
	struct opd_rule_budget *budget; /* NULL if there is no bound. */
	void (*drop)(void *owner);	/* Frees what was charged. */
	void *owner;

	size_t bytes;
	uint64_t since; /* The time of the first charge. */
	GList link;
};

/*
 * Returns a budget of @most_bytes, in which a share is kept for at least @shortest_ns. It is a
 * GLib counted box with nothing to clear.
 */
struct opd_rule_budget *opd_rule_budget_new(size_t most_bytes, uint64_t shortest_ns);

/* Adds @bytes to @share at @time. */
void opd_rule_share_charge(struct opd_rule_share *share, size_t bytes, uint64_t time);

/* Has the owner of @share drop it, and takes its bytes off the budget. */
void opd_rule_share_drop(struct opd_rule_share *share);

/* Drops the shares that are old enough at @time, the oldest first, until the rest fit. */
void opd_rule_budget_enforce(struct opd_rule_budget *budget, uint64_t time);
