/*
 * A JVM frees compiled code and unloads classes, and puts others in their place. It tells nobody,
 * and its memory is read only after a sample. So each tenant of an address has the times at which
 * it was first and last seen there, and a sample that is later than the last has it looked at
 * again. One look serves all samples before it.
 *
 *     old  first ===== last          gone
 *     new                            first ===== last
 *                 A            B            C
 *
 * A sample at A or C has one answer. At B both may be right, and the caller has to tell them apart
 * or say that it cannot. Code that has not been seen for a while before B is taken to have gone
 * by then. What was last seen in a process that has ended is still the best answer for its last
 * samples.
 */

#include "daemon/language/hotspot/history.h"

#define RECENT_NS OP_SECOND
/* The recorder empties its rings at least once a second, unless it is held up. */
#define PROMPT_NS (2 * OP_SECOND)
#define MOST_FORMER 256

static int compare_starts(const void *a, const void *b)
{
	return op_compare_keys(a, b);
}

/* Finds where the range @wanted lies from @key. */
static int compare_ranges(const void *key, const void *wanted)
{
	const struct opd_jvm_tenant *tenant = key, *range = wanted;

	return op_ranges_overlap(range->start, range->size, tenant->start, tenant->size)
		       ? 0
		       : OP_COMPARE(range->start, tenant->start);
}

void opd_jvm_history_init(struct opd_jvm_history *history, const struct opd_jvm_history_ops *ops,
			  void *data)
{
	*history = (struct opd_jvm_history){ .ops = ops,
					     .data = data,
					     .present = g_tree_new(compare_starts) };
}

void opd_jvm_history_clear(struct opd_jvm_history *history)
{
	opd_jvm_history_forget(history, UINT64_MAX);
	g_tree_unref(history->present);
}

static void retire(struct opd_jvm_history *history, struct opd_jvm_tenant *tenant)
{
	tenant->gone = op_now();
	g_tree_remove(history->present, tenant);
	g_queue_push_head(&history->former, tenant);
}

/* Looks at @address, where @known was seen last. Returns what is there now, or else was. */
static struct opd_jvm_tenant *look(struct opd_jvm_history *history, uint64_t address,
				   struct opd_jvm_tenant *known)
{
	uint64_t now = op_now();

	if (known && history->ops->is_still_there(history->data, known)) {
		known->last_seen = now;
		if (address - known->start < known->size)
			return known;
	} else if (known) {
		if (!history->ops->is_readable(history->data))
			return known;
		retire(history, known);
	}

	struct opd_jvm_tenant *tenant = history->ops->read(history->data, address), *other;

	if (!tenant)
		return NULL;
	tenant->first_seen = tenant->last_seen = now;
	while ((other = g_tree_search(history->present, compare_ranges, tenant)))
		retire(history, other);
	g_tree_insert(history->present, tenant, tenant);
	return tenant;
}

/* Keeps the first that was seen at or after @time in *@next, and the last before it in *@prior. */
static void weigh(struct opd_jvm_tenant *tenant, uint64_t time, struct opd_jvm_tenant **next,
		  struct opd_jvm_tenant **prior)
{
	if (tenant->last_seen >= time) {
		if (!*next || tenant->last_seen < (*next)->last_seen)
			*next = tenant;
	} else if (!tenant->gone || tenant->gone > time) {
		if (!*prior || tenant->last_seen > (*prior)->last_seen)
			*prior = tenant;
	}
}

struct opd_jvm_finding opd_jvm_history_find(struct opd_jvm_history *history, uint64_t address,
					    uint64_t time)
{
	struct opd_jvm_tenant wanted = { .start = address, .size = 1 }, *next = NULL, *prior = NULL;
	struct opd_jvm_tenant *present = g_tree_search(history->present, compare_ranges, &wanted);

	if (!present || present->last_seen < time)
		present = look(history, address, present);
	if (present)
		weigh(present, time, &next, &prior);
	if (next && next->first_seen <= time)
		return (struct opd_jvm_finding){ .tenant = next };
	for (const GList *each = history->former.head; each; each = each->next) {
		struct opd_jvm_tenant *former = each->data;

		if (former->gone <= time)
			break;
		if (!compare_ranges(former, &wanted))
			weigh(former, time, &next, &prior);
	}

	bool is_prior_recent = prior && time - prior->last_seen <= RECENT_NS;

	if (!next)
		return (struct opd_jvm_finding){ .tenant = prior, .is_far = !is_prior_recent };
	if (next->first_seen <= time)
		return (struct opd_jvm_finding){ .tenant = next };
	return (struct opd_jvm_finding){ .tenant = next,
					 .rival = is_prior_recent ? prior : NULL,
					 .is_far = next->first_seen - time > PROMPT_NS };
}

void opd_jvm_history_forget(struct opd_jvm_history *history, uint64_t time)
{
	g_autoptr(GPtrArray) old = g_ptr_array_new();

	for (GTreeNode *node = time ? g_tree_node_first(history->present) : NULL; node;
	     node = g_tree_node_next(node)) {
		struct opd_jvm_tenant *tenant = g_tree_node_value(node);

		if (tenant->last_seen < time)
			g_ptr_array_add(old, tenant);
	}
	OP_EACH(struct opd_jvm_tenant, tenant, old) {
		g_tree_remove(history->present, tenant);
		history->ops->release(tenant);
	}
	for (const struct opd_jvm_tenant *oldest;
	     (oldest = g_queue_peek_tail(&history->former)) &&
	     (history->former.length > MOST_FORMER || oldest->gone < time);)
		history->ops->release(g_queue_pop_tail(&history->former));
}
