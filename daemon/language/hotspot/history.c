/*
 * A JVM frees compiled code and unloads classes, and puts others in their place. It tells nobody,
 * and its memory is read only after a sample. What is found at an address then is what ran there
 * only if nothing was freed in between. The JVM's counters show since when it has been calm in
 * that sense (frees.c), so each look proves a span of time:
 *
 *     counters    7     7     7           8     8     8
 *     old         |===========|
 *     new                                 |===========|
 *     samples        A              B              C
 *
 * A and C have one answer, whenever the look was made. B could be either's, or that of a tenant
 * that was never seen, and has none. Only a tenant that cannot recur bridges such a gap by being
 * there on both sides of it.
 *
 * A tenant that has run during the present calm needs no further looks. One that was merely seen
 * does, since it may be dead already, and about to be freed. Once the process has ended, only
 * permanent tenants serve the samples that came after the last reading of the counters.
 */

#include "daemon/language/hotspot/history.h"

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
	memset(history->recent, 0, sizeof(history->recent));
	g_queue_push_head(&history->former, tenant);
}

bool opd_jvm_history_check(struct opd_jvm_history *history, uint64_t time)
{
	if (time <= history->checked)
		return false;

	uint64_t now = op_now();

	if (!history->ops->find_calm(history->data, &history->calm_since))
		return false;
	history->checked = now;
	return true;
}

static bool is_permanent(const struct opd_jvm_tenant *tenant)
{
	return tenant->is_permanent && tenant->ran_at;
}

/* Whether @tenant was certainly still there when the counters were last read. */
static bool has_stayed(const struct opd_jvm_history *history, const struct opd_jvm_tenant *tenant)
{
	return !history->needs_looks && !tenant->needs_looks &&
	       (history->calm_since <= tenant->ran_at || is_permanent(tenant));
}

/* Notes that @tenant was there at or after @time. Returns false if the process cannot be read. */
static bool note_sighting(struct opd_jvm_history *history, struct opd_jvm_tenant *tenant,
			  uint64_t time, bool is_new)
{
	struct opd_jvm_span *span = tenant->spans;

	if (is_new || !(tenant->is_unique || is_permanent(tenant))) {
		if (!history->ops->find_calm(history->data, &history->calm_since))
			return false;
		if (!is_new && span->since <= span->until && span->until < history->calm_since)
			memmove(span + 1, span, (OPD_JVM_SPANS - 1) * sizeof(*span));
		if (span->until < history->calm_since)
			span->since = history->calm_since;
		if (!history->calm_since)
			tenant->ran_at = MAX(tenant->ran_at, time);
	}
	span->until = MAX(span->until, time);
	return true;
}

/*
 * Looks at @address, where @known was seen last. Returns what is there at or after @time, or NULL.
 * A process that cannot be read keeps its tenants.
 */
static struct opd_jvm_tenant *look(struct opd_jvm_history *history, uint64_t address,
				   struct opd_jvm_tenant *known, uint64_t time)
{
	const struct opd_jvm_history_ops *ops = history->ops;

	if (known && ops->is_still_there(history->data, known, time)) {
		if (!note_sighting(history, known, time, false))
			return NULL;
		if (address - known->start < known->size)
			return known;
	} else if (known) {
		if (!ops->find_calm(history->data, &history->calm_since))
			return NULL;
		retire(history, known);
	}

	struct opd_jvm_tenant *tenant = ops->read(history->data, address, time), *other;

	if (tenant && !note_sighting(history, tenant, time, true))
		g_clear_pointer(&tenant, ops->release);
	if (!tenant)
		return NULL;
	while ((other = g_tree_search(history->present, compare_ranges, tenant)))
		retire(history, other);
	g_tree_insert(history->present, tenant, tenant);
	return tenant;
}

static bool covers(const struct opd_jvm_tenant *tenant, uint64_t time)
{
	for (size_t i = 0; tenant && i < OPD_JVM_SPANS; i++) {
		if (tenant->spans[i].since <= time && time <= tenant->spans[i].until)
			return true;
	}
	return false;
}

static struct opd_jvm_tenant *find_present(struct opd_jvm_history *history, uint64_t address)
{
	struct opd_jvm_tenant **recent = &history->recent[(address >> 3) % OPD_JVM_RECENT_TENANTS];

	if (!*recent || address - (*recent)->start >= (*recent)->size) {
		struct opd_jvm_tenant wanted = { .start = address, .size = 1 };

		*recent = g_tree_search(history->present, compare_ranges, &wanted);
	}
	return *recent;
}

static struct opd_jvm_tenant *find_former(struct opd_jvm_history *history, uint64_t address,
					  uint64_t time)
{
	for (const GList *each = history->former.head; each; each = each->next) {
		struct opd_jvm_tenant *former = each->data;

		if (former->gone <= time)
			break;
		if (address - former->start < former->size && covers(former, time))
			return former;
	}
	return NULL;
}

struct opd_jvm_tenant *opd_jvm_history_find(struct opd_jvm_history *history, uint64_t address,
					    uint64_t time, bool is_sure)
{
	struct opd_jvm_tenant *tenant = find_present(history, address), *former;

	opd_jvm_history_check(history, time);
	if (tenant && has_stayed(history, tenant))
		tenant->spans->until = MAX(tenant->spans->until, history->checked);
	if (!covers(tenant, time)) {
		if ((former = find_former(history, address, time)))
			return former;
		if (!tenant || tenant->spans->until < time) {
			struct opd_jvm_tenant *seen =
				time <= history->checked
					? look(history, address, tenant, history->checked)
					: NULL;

			if (!seen)
				return tenant && !tenant->gone && is_permanent(tenant) ? tenant
										       : NULL;
			tenant = seen;
		}
		if (!covers(tenant, time))
			return NULL;
	}
	if (is_sure)
		tenant->ran_at = MAX(tenant->ran_at, time);
	return tenant;
}

struct opd_jvm_tenant *opd_jvm_history_find_after(struct opd_jvm_history *history, uint64_t address,
						  uint64_t time)
{
	struct opd_jvm_tenant *tenant = find_present(history, address);

	if (tenant && !is_permanent(tenant))
		opd_jvm_history_check(history, time);
	if (tenant && has_stayed(history, tenant))
		tenant->spans->until =
			MAX(tenant->spans->until, is_permanent(tenant) ? time : history->checked);
	if (tenant && tenant->spans->until >= time)
		return tenant;
	return look(history, address, tenant, time);
}

void opd_jvm_history_forget(struct opd_jvm_history *history, uint64_t time)
{
	g_autoptr(GPtrArray) old = g_ptr_array_new();

	for (GTreeNode *node = time ? g_tree_node_first(history->present) : NULL; node;
	     node = g_tree_node_next(node)) {
		struct opd_jvm_tenant *tenant = g_tree_node_value(node);

		if (tenant->spans->until < time)
			g_ptr_array_add(old, tenant);
	}
	if (old->len)
		memset(history->recent, 0, sizeof(history->recent));
	OP_EACH(struct opd_jvm_tenant, tenant, old) {
		g_tree_remove(history->present, tenant);
		history->ops->release(tenant);
	}
	for (const struct opd_jvm_tenant *oldest;
	     (oldest = g_queue_peek_tail(&history->former)) &&
	     (history->former.length > MOST_FORMER || oldest->gone < time);)
		history->ops->release(g_queue_pop_tail(&history->former));
}
