/*
 * Switch records show when a blocked thread runs again, but not when it was woken. The kernel does
 * keep a total of each thread's time on the run queue. What that total grows by, less the time that
 * the thread was preempted, was spent at the ends of its blocked waits.
 *
 * A stored row cannot be taken back, so those waits are held until the next reading, a few
 * milliseconds later. They share the amount equally, since a longer sleep does not make for a
 * longer delay, and none gets more than it can have had. The sum is exact, and the shares are
 * estimates.
 *
 * The total goes with its thread, so the last waits may get no reading. Nor do those before the
 * first one of a thread that was found running. What such a wait can have had is marked as unknown.
 */

#include "daemon/collect/kinds/wall/run_queue.h"

#define MOST_HELD 16384
#define WORTH_A_READING_NS (2 * OP_MILLISECOND)
#define LONGEST_HELD_NS (100 * OP_MILLISECOND)

struct held_wait {
	struct opd_wait wait;
	uint64_t most_ns;
};

static struct held_wait *held_at(const struct opd_run_queue *queue, guint index)
{
	return &g_array_index(queue->held, struct held_wait, index);
}

void opd_run_queue_hold(struct opd_run_queue *queue, struct opd_wall_rows *rows,
			const struct opd_wait *wait, uint64_t most_ns)
{
	struct held_wait held = { .wait = *wait, .most_ns = MIN(most_ns, wait->to - wait->from) };

	if (queue->held && queue->held->len == MOST_HELD)
		opd_run_queue_give_up(queue, rows);
	if (!queue->held)
		queue->held = g_array_new(FALSE, FALSE, sizeof(held));
	g_array_append_val(queue->held, held);
	queue->held_ns += held.most_ns;
}

uint64_t opd_run_queue_oldest(const struct opd_run_queue *queue)
{
	return queue->held && queue->held->len ? held_at(queue, 0)->wait.to : UINT64_MAX;
}

bool opd_run_queue_wants_reading(const struct opd_run_queue *queue, uint64_t time)
{
	return !queue->has_total || queue->held_ns >= WORTH_A_READING_NS ||
	       op_sub_saturating(time, opd_run_queue_oldest(queue)) >= LONGEST_HELD_NS;
}

static int compare_bounds(const void *a, const void *b)
{
	return OP_COMPARE(((const struct held_wait *)a)->most_ns,
			  ((const struct held_wait *)b)->most_ns);
}

/* Stores the first @count waits. Those with the lowest bounds go first, and leave the rest more. */
static void release(struct opd_run_queue *queue, struct opd_wall_rows *rows, guint count)
{
	if (!count)
		return;
	qsort(queue->held->data, count, sizeof(struct held_wait), compare_bounds);
	for (guint i = 0; i < count; i++) {
		const struct held_wait *held = held_at(queue, i);
		uint64_t share = MIN(held->most_ns, (uint64_t)MAX(queue->owed_ns, 0) / (count - i));
		struct opd_wait blocked = held->wait;
		struct opd_wait runnable = {
			.key = blocked.key,
			.reason = OP_WAIT_CPU,
			.certainty = blocked.certainty,
			.from = blocked.to - share,
			.to = blocked.to,
			.is_last = true,
		};

		blocked.to -= share;
		blocked.maybe_woken_ns = queue->has_total ? 0 : held->most_ns;
		opd_wall_rows_add_wait(rows, &blocked);
		opd_wall_rows_add_wait(rows, &runnable);
		queue->owed_ns -= (int64_t)share;
		queue->held_ns -= held->most_ns;
	}
	g_array_remove_range(queue->held, 0, count);
}

void opd_run_queue_read(struct opd_run_queue *queue, struct opd_wall_rows *rows, uint64_t total_ns,
			uint64_t time)
{
	guint count = 0, held = queue->held ? queue->held->len : 0;

	queue->owed_ns =
		queue->has_total
			? queue->owed_ns + (int64_t)op_sub_saturating(total_ns, queue->total_ns)
			: 0;
	queue->total_ns = total_ns;
	while (count < held && held_at(queue, count)->wait.to < time)
		count++;
	release(queue, rows, count);
	queue->has_total = true;
	/* What none of the waits can have had must not go to later ones. */
	if (count == held)
		queue->owed_ns = MIN(queue->owed_ns, 0);
}

void opd_run_queue_give_up(struct opd_run_queue *queue, struct opd_wall_rows *rows)
{
	/* The next reading would include these waits, so it can only be a new start. */
	if (queue->held && queue->held->len) {
		queue->owed_ns = 0;
		queue->has_total = false;
		release(queue, rows, queue->held->len);
	}
	g_clear_pointer(&queue->held, g_array_unref);
}
