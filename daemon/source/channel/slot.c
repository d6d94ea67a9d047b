/*
 * A slot has one writer, its thread, and one reader. Its ring holds marks, allocations and
 * releases, each of which becomes a record.
 *
 * For --trace the slot also holds a call tree, whose nodes have running totals of calls and ticks.
 * The reader keeps its own copy of the tree, with the totals that it has reported. Whenever it
 * learns newer totals, it makes a delta of the difference. If a node had 5 calls and now has 8, the
 * delta has 3. Totals that are old or repeated thus add nothing, and they can come in two ways:
 *
 *   - The reader reads the whole tree in place, while the thread runs.
 *   - The thread sends the totals of its changed nodes through the ring, just before its labels
 *     change. A delta thus never mixes two iterations or ranges.
 *
 * The slot's "changes" is a sequence lock, which is odd while the thread changes its labels. A
 * reading in place counts only if that was even, and stayed the same from before the ring was
 * drained until after the tree was read. Otherwise it is dropped, and the next reading makes up for
 * it.
 *
 * Every value is copied out of the shared memory once, and then checked. If one is impossible, the
 * slot is bad: it is counted in the account, and all that follows in it is dropped.
 */

#include "daemon/source/channel/slot.h"

#include <string.h>

#include "daemon/runtime/stack.h"
#include "libop/bytes.h"
#include "libop/pairs.h"

/* Below the deepest path come a node for the callers left out, and one for the function. */
#define LONGEST_CHAIN (OPR_DEEPEST_PATH + 2)
#define LARGEST_BLOCK (UINT64_C(1) << 56)

/* The reader's copy of a node. A parent precedes its children, so every path reaches the root. */
struct node {
	uint64_t function;
	uint32_t parent;
	uint32_t level;	       /* The length of its path. The root, node 0, has level 0. */
	uint64_t calls, ticks; /* The totals that deltas have reported. */
};

struct totals {
	uint64_t calls, ticks;
};

/* A node's totals at one moment, and what a delta made of them is to say. */
struct reading {
	uint64_t id, calls, ticks;
	uint64_t label;	       /* The thread's iteration, shifted left by one for its pause. */
	uint64_t time;	       /* The time that the delta gets. */
	uint64_t interval_end; /* As in struct opd_trace_delta. */
};

void opd_slot_reset(struct opd_slot *slot)
{
	g_clear_pointer(&slot->nodes, g_array_unref);
	*slot = (struct opd_slot){ .shared = slot->shared, .terms = slot->terms };
}

/* Extends the copy of the tree to @count nodes. Returns false if they make no valid tree. */
static bool copy_nodes(struct opd_slot *slot, uint64_t count)
{
	const struct opr_node *shared = opr_nodes(slot->shared, slot->terms);
	uint64_t room = slot->terms->slot_size - sizeof(*slot->shared) - slot->terms->ring_size;

	if (count > room / sizeof(*shared) || count > OPR_MOST_NODES)
		return false;
	if (!slot->nodes)
		slot->nodes = g_array_set_size(OP_SLOTS_NEW(struct node), 1);
	for (guint id = slot->nodes->len; id < count; id++) {
		struct node node = { .function = OPR_LOAD(shared[id].function),
				     .parent = OPR_LOAD(shared[id].parent) };

		if (node.parent >= id)
			return false;
		node.level = g_array_index(slot->nodes, struct node, node.parent).level + 1;
		if (node.level > LONGEST_CHAIN)
			return false;
		g_array_append_val(slot->nodes, node);
	}
	return true;
}

/* Adds a delta to @records if @reading is ahead of what its node has reported. */
static void add_delta(struct opd_slot *slot, const struct opd_tick_clock *clock,
		      const struct reading *reading, GPtrArray *records)
{
	struct node *nodes = (struct node *)(void *)slot->nodes->data, *node = &nodes[reading->id];
	uint64_t calls = op_sub_saturating(reading->calls, node->calls);
	uint64_t ticks = op_sub_saturating(reading->ticks, node->ticks);

	if (!reading->id || (!calls && !ticks))
		return;

	uint64_t chain[LONGEST_CHAIN];
	struct opd_record record = {
		.type = OPD_TRACE_DELTA,
		.pid = slot->pid,
		.tid = slot->tid,
		.time = reading->time,
		.sample.chain = chain,
		.trace = {
			.count = calls,
			.self_ns = (uint64_t)MIN((double)ticks * clock->ns_per_tick + 0.5, 0x1p62),
			.depth = OPR_LOAD(opr_nodes(slot->shared, slot->terms)[reading->id].depth),
			.iteration = reading->label >> 1,
			.is_paused = reading->label & 1,
			.interval_end = reading->interval_end,
		},
	};

	node->calls += calls;
	node->ticks += ticks;
	if (!record.trace.is_paused)
		slot->traced_calls += calls;
	for (; node != nodes; node = &nodes[node->parent])
		chain[record.sample.chain_length++] = node->function;
	g_ptr_array_add(records, opd_record_copy(&record));
}

static bool take_totals(struct opd_slot *slot, const struct opd_tick_clock *clock,
			const struct opr_record *sent, GPtrArray *records)
{
	struct reading reading = {
		.id = sent->values[0],
		.calls = sent->values[1],
		.ticks = sent->values[2],
		.label = sent->values[3],
		.time = sent->time,
		.interval_end = sent->type == OPR_TRACE_INTERVAL ? sent->time : 0,
	};

	if (!slot->terms->traces_calls || reading.id >= OPR_MOST_NODES ||
	    !copy_nodes(slot, reading.id + 1))
		return false;
	add_delta(slot, clock, &reading, records);
	return true;
}

/* Fills in @record, which then points into @payload. */
static bool decode_allocation(const struct opd_slot *slot, const struct opr_record *sent,
			      const uint8_t *payload, struct opd_record *record)
{
	struct op_cursor in = op_cursor_over(payload, sent->size - sizeof(*sent));
	struct opd_sample *sample = &record->sample;
	struct opr_stack stack;

	record->type = OPD_ALLOCATION;
	record->block = (struct opd_block){
		.serial = sent->values[0],
		.size = sent->values[1],
		.stack_key = sent->values[2],
	};
	if (in.left < sizeof(stack) || record->block.size > LARGEST_BLOCK)
		return !in.left && record->block.size <= LARGEST_BLOCK;
	memcpy(&stack, op_take(&in, sizeof(stack)), sizeof(stack));
	record->block.salt = stack.salt;
	record->block.lacks_stack = stack.flags & OPR_LACKS_STACK;
	record->block.lacks_capture = stack.flags & OPR_LACKS_CAPTURE;
	sample->register_mask = stack.register_mask;
	sample->registers = op_take(&in, (uint64_t)__builtin_popcountll(stack.register_mask) *
						 sizeof(uint64_t));
	sample->chain = op_take(&in, (uint64_t)stack.frame_count * sizeof(struct opr_frame));
	sample->chain_length = 2 * (size_t)stack.frame_count;
	sample->is_walked = stack.frame_count;
	sample->is_on_fiber = stack.flags & OPR_ENDS_AT_FIBER;
	sample->capture = op_take(&in, sample->capture_size = stack.capture_size);
	sample->stack = op_take(&in, sample->stack_size = stack.copy_size);
	sample->has_stack_end = !sample->is_walked && !record->block.lacks_stack &&
				stack.copy_size < slot->terms->stack_size;
	return !in.failed && !(stack.capture_size % 8) &&
	       (stack.register_mask || !sample->is_walked);
}

/*
 * Adds the record for @sent to @records, or returns false if it is impossible. @payload follows it
 * in the ring, and is only copied from there, so a change to it cannot get past a check.
 */
static bool take_record(struct opd_slot *slot, const struct opd_tick_clock *clock,
			const struct opr_record *sent, const uint8_t *payload, GPtrArray *records)
{
	struct opd_record record = { .pid = slot->pid, .tid = slot->tid, .time = sent->time };
	char name[OPR_LONGEST_NAME + 1];
	size_t length = MIN(sent->size - sizeof(*sent), OPR_LONGEST_NAME);

	switch (sent->type) {
	case OPR_MARK:
		record.type = OPD_MARK;
		record.mark.type = sent->values[0];
		record.mark.value = sent->values[1];
		record.text = memcpy(name, payload, length);
		name[length] = '\0';
		break;
	case OPR_ALLOCATION:
		if (!slot->terms->heap_period || !decode_allocation(slot, sent, payload, &record))
			return false;
		break;
	case OPR_RELEASE:
		record.type = OPD_RELEASE;
		record.block =
			(struct opd_block){ .serial = sent->values[0], .size = sent->values[1] };
		break;
	case OPR_TRACE_TOTALS:
	case OPR_TRACE_INTERVAL:
		return take_totals(slot, clock, sent, records);
	default:
		return false;
	}
	g_ptr_array_add(records, opd_record_copy(&record));
	return true;
}

/* Takes the ring's next entry, which ends by @written and is no later than @now, if it is valid. */
static bool take_entry(struct opd_slot *slot, const struct opd_tick_clock *clock, uint64_t written,
		       uint64_t now, GPtrArray *records)
{
	/* No entry wraps around the end of the ring. The writer pads up to there instead. */
	uint64_t at = slot->read & (slot->terms->ring_size - 1);
	uint64_t room = MIN(written - slot->read, slot->terms->ring_size - at);
	const uint8_t *start = opr_ring(slot->shared) + at;
	struct opr_record sent = { 0 };

	if (room >= sizeof(sent))
		memcpy(&sent, start, sizeof(sent));
	else
		memcpy(&sent, start, room);
	if (!sent.size || sent.size % 8 || sent.size > room)
		return false;
	slot->read += sent.size;
	if (sent.type == OPR_PADDING)
		return true;
	return sent.size >= sizeof(sent) && sent.time >= slot->since && sent.time <= now &&
	       take_record(slot, clock, &sent, start + sizeof(sent), records);
}

void opd_slot_drain(struct opd_slot *slot, const struct opd_tick_clock *clock, GPtrArray *records)
{
	uint64_t written = OPR_LOAD(slot->shared->written);
	uint64_t now = op_now();

	slot->is_bad |= written - slot->read > slot->terms->ring_size || written % 8;
	while (!slot->is_bad && !slot->is_foreign && slot->read != written)
		slot->is_bad = !take_entry(slot, clock, written, now, records);
	/* A bad slot is emptied too, so that its thread never waits for room. */
	slot->read = written;
	OPR_STORE(slot->shared->read, written);
}

/* Returns the tick at @time, which is no later than the moment of @clock. */
static uint64_t tick_at(const struct opd_tick_clock *clock, uint64_t time)
{
	double ticks_ago = (double)op_sub_saturating(clock->time, time) / clock->ns_per_tick;

	return op_sub_saturating(clock->tick, (uint64_t)ticks_ago);
}

/*
 * A hook stores last_tick, then the current node, and then adds the ticks that have passed to the
 * node before. These are loaded here in the opposite order, so no tick is counted twice. Ticks that
 * a reading misses come with the next.
 */
void opd_slot_read_tree(struct opd_slot *slot, const struct opd_tick_clock *clock, uint64_t until,
			uint64_t changes, bool has_ended, GPtrArray *records)
{
	const struct opr_node *shared = opr_nodes(slot->shared, slot->terms);
	uint32_t count = OPR_LOAD(slot->shared->node_count);

	slot->is_bad = slot->is_bad || !copy_nodes(slot, count);
	if (slot->is_bad || slot->is_foreign || !count || (changes % 2 && !has_ended))
		return;

	g_autofree struct totals *totals = g_new0(struct totals, count);
	uint64_t label = OPR_LOAD(slot->shared->label);

	for (uint32_t id = 0; id < count; id++) {
		totals[id].calls = OPR_LOAD(shared[id].calls);
		totals[id].ticks = OPR_LOAD(shared[id].ticks);
	}

	uint32_t current = OPR_LOAD(slot->shared->current);
	uint64_t last_tick = OPR_LOAD(slot->shared->last_tick);
	uint64_t now = op_now();
	uint64_t time_of_calls = opr_time_of_calls(slot->shared, now);

	if (OPR_LOAD(slot->shared->changes) != changes && !has_ended)
		return;
	for (uint32_t id = 1; id < count; id++) {
		struct reading reading = {
			.id = id,
			.calls = totals[id].calls,
			.ticks = totals[id].ticks,
			.label = label,
			.time = MAX(time_of_calls, slot->since),
		};

		add_delta(slot, clock, &reading, records);
	}
	if (current >= count)
		return;

	/* The running call also owns the time since the last hook. */
	struct reading running = {
		.id = current,
		.ticks =
			totals[current].ticks + op_sub_saturating(tick_at(clock, until), last_tick),
		.label = label,
		.time = now,
		.interval_end = until,
	};

	add_delta(slot, clock, &running, records);
}
