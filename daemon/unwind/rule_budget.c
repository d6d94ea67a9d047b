/*
 * A server runs for weeks, and sooner or later a sample falls on each of its addresses. Its cache
 * would end up with all of them, though few are needed again. So while the caches together are over
 * budget, the one that was begun first is dropped, and fills again with what is still in use.
 *
 * A young cache is never dropped. Programs whose rules do not fit would otherwise have their tables
 * read again for each sample. The memory is thus at most the budget, or what the samples of the
 * shortest lifetime need if that is more.
 */

#include "daemon/unwind/rule_budget.h"

struct opd_rule_budget {
	size_t bytes, most_bytes;
	uint64_t shortest_ns;
	GQueue shares; /* Those with bytes, the oldest first. */
};

struct opd_rule_budget *opd_rule_budget_new(size_t most_bytes, uint64_t shortest_ns)
{
	struct opd_rule_budget *budget = g_rc_box_new0(struct opd_rule_budget);

	budget->most_bytes = most_bytes;
	budget->shortest_ns = shortest_ns;
	return budget;
}

void opd_rule_share_charge(struct opd_rule_share *share, size_t bytes, uint64_t time)
{
	if (!share->budget || !bytes)
		return;
	if (!share->bytes) {
		share->since = time;
		share->link.data = share;
		g_queue_push_tail_link(&share->budget->shares, &share->link);
	}
	share->bytes += bytes;
	share->budget->bytes += bytes;
}

void opd_rule_share_drop(struct opd_rule_share *share)
{
	share->drop(share->owner);
	if (!share->bytes)
		return;
	g_queue_unlink(&share->budget->shares, &share->link);
	share->budget->bytes -= share->bytes;
	share->bytes = 0;
}

void opd_rule_budget_enforce(struct opd_rule_budget *budget, uint64_t time)
{
	while (budget->bytes > budget->most_bytes) {
		struct opd_rule_share *oldest = g_queue_peek_head(&budget->shares);

		if (time < oldest->since + budget->shortest_ns)
			return;
		opd_rule_share_drop(oldest);
	}
}
