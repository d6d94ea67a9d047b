/*
 * A scope is a method, the index of a bytecode in it, and the scope into which it was inlined. A
 * compiled method has a record with a scope at each call and at each poll for a safepoint, so the
 * frames of a caller are exact. With -XX:+DebugNonSafepoints, or an agent that asks for them, it
 * has records all through, each for the instructions before it. Even then the compiler loses track
 * of some, and those before a call would seem to be a part of it.
 *
 * Otherwise a sample falls between two records, and may be in a method that was inlined without
 * leaving any. To take the next record would charge that method's time to whatever comes after it.
 * So the sample gets only the frames that the records on both sides of it have in common, and the
 * innermost of them has a line only if both give the same:
 *
 *     before   main:10  load:31  parse:52
 *     after    main:10  load:33  check:70
 *     sample   main:10  load
 *
 * The record after a sample is the first on its trail. The one before is the last at a lower
 * address, unless the sample is in a loop whose poll is its only record. That is then on both
 * sides. So is a poll that comes straight after a loop, as it does where the compiler has cut the
 * loop into strips. The start and the end of the method count as records of its first and last
 * line.
 *
 * Two things need the bytecodes. If the second record does not lie after the first, a loop has
 * led from one to the other, and the sample may be anywhere in the outermost method that has a
 * loop around them. And a loop without any record is a method's own only if that has no calls.
 * Where the owner of a loop stays open, the sample gets one more frame that says so.
 */

#include "daemon/language/hotspot/scopes.h"

#include "daemon/language/hotspot/bytecodes.h"
#include "daemon/language/hotspot/paths.h"

#define MOST_RECORDS 65536
#define LONGEST_TRAIL 1024
#define POLL_DISTANCE 4
#define LONGEST_SCOPE_START 15 /* Three numbers. */

/* The outermost first. */
struct chain {
	size_t depth;
	struct link {
		struct opd_jvm_method *method;
		uint32_t index;
	} links[OPD_JVM_DEEPEST_INLINING];
};

bool opd_jvm_read_records(struct opd_jvm_records *records, struct opd_jvm *jvm,
			  const struct opd_jvm_blob *blob)
{
	size_t size = jvm->layout.sizes[OPD_JVM_PC_DESC];
	uint64_t count = (blob->records_end - blob->records) / size;

	*records = (struct opd_jvm_records){ .jvm = jvm, .blob = blob };
	if (count > MOST_RECORDS || count * size > jvm->memory->bytes_left)
		return false;

	g_autofree uint8_t *bytes = g_malloc0(count * size + OPD_JVM_LARGEST_STRUCTURE);

	if (!opd_remote_read(jvm->memory, blob->records, bytes, count * size))
		return false;
	records->items = g_new(struct opd_jvm_record, count);
	for (const uint8_t *at = bytes; at < bytes + count * size; at += size) {
		struct opd_jvm_record record = {
			.address =
				blob->code + opd_jvm_field_in(&jvm->layout, OPD_JVM_PC_OFFSET, at),
			.scope = (uint32_t)opd_jvm_field_in(&jvm->layout, OPD_JVM_PC_SCOPE, at),
		};

		/* The table begins and ends with records that have no scope. */
		if (record.scope)
			records->items[records->count++] = record;
	}
	return true;
}

static size_t count_up_to(const struct opd_jvm_records *records, uint64_t address)
{
	return op_upper_bound(records->items, records->count, sizeof(*records->items), address);
}

const struct opd_jvm_record *opd_jvm_find_record(const struct opd_jvm_records *records,
						 uint64_t address)
{
	size_t count = count_up_to(records, address);

	return records->items && count && records->items[count - 1].address == address
		       ? &records->items[count - 1]
		       : NULL;
}

/* A chain that cannot be read is the compiled method, and then one that is in doubt. */
static void read_chain(const struct opd_jvm_records *records, uint32_t scope, struct chain *chain)
{
	struct opd_jvm *jvm = records->jvm;
	struct link *end = chain->links + OPD_JVM_DEEPEST_INLINING, *link = end;
	uint8_t bytes[LONGEST_SCOPE_START];

	/* One place is left for the mark of a loop. */
	while (scope && link > chain->links + 1) {
		struct op_cursor in = op_cursor_over(
			bytes, opd_remote_read_some(jvm->memory, records->blob->scopes + scope,
						    bytes, sizeof(bytes)));
		uint32_t outer = opd_jvm_take_number(&jvm->layout, &in);
		uint64_t number = opd_jvm_take_number(&jvm->layout, &in);
		/* 0 stands for the entry of a method, before its first bytecode. */
		uint32_t index = opd_jvm_take_number(&jvm->layout, &in);

		if (in.failed || !number || outer >= scope)
			break;

		uint64_t slot = records->blob->metadata + 8 * (number - 1);

		*--link = (struct link){
			.method = opd_jvm_find_live_method(jvm,
							   opd_remote_number(jvm->memory, slot, 8),
							   records->blob->read_at),
			.index = index ? index - 1 : 0,
		};
		scope = outer;
	}
	chain->depth = (size_t)(end - link);
	memmove(chain->links, link, chain->depth * sizeof(*link));
	if (scope) {
		chain->depth = 2;
		chain->links[0] = (struct link){ records->blob->method, UINT32_MAX };
		chain->links[1] = (struct link){ 0 };
	}
}

/* Without a @record, the chain is just the compiled method, at @index. */
static void find_chain(const struct opd_jvm_records *records, const struct opd_jvm_record *record,
		       uint32_t index, struct chain *chain)
{
	chain->depth = 1;
	chain->links[0] = (struct link){ .method = records->blob->method, .index = index };
	if (record)
		read_chain(records, record->scope, chain);
}

static uint32_t line_of(const struct link *link)
{
	return link->method && link->index != UINT32_MAX
		       ? opd_jvm_line_of(link->method, link->index)
		       : 0;
}

static size_t common_frames(const struct chain *before, const struct chain *after,
			    struct opd_jvm_frame *frames)
{
	const struct link *a = before->links, *b = after->links;
	size_t depth = 1;

	while (depth < MIN(before->depth, after->depth) &&
	       a[depth - 1].index == b[depth - 1].index && a[depth].method == b[depth].method)
		depth++;
	for (size_t i = 0; i < depth; i++) {
		frames[depth - 1 - i] = (struct opd_jvm_frame){
			.method = a[i].method,
			.line = line_of(&a[i]) == line_of(&b[i]) ? line_of(&a[i]) : 0,
		};
	}
	return depth;
}

/* Each safepoint has a record and a map of its references, and the other records have no map. */
static bool has_records_throughout(const struct opd_jvm_records *records)
{
	return records->count >
	       opd_jvm_read(records->jvm, OPD_JVM_OOP_MAP_COUNT, records->blob->oop_maps);
}

static bool have_same_methods(const struct chain *a, const struct chain *b)
{
	bool is_same = a->depth == b->depth;

	for (size_t i = 0; is_same && i < a->depth; i++)
		is_same = a->links[i].method == b->links[i].method;
	return is_same;
}

/* Whether @record is that of a call which is not the instruction at @address. */
static bool is_later_call(const struct opd_jvm_records *records, uint64_t address,
			  const struct opd_jvm_record *record)
{
	struct opd_jvm_trail trail = { .jvm = records->jvm,
				       .blob = records->blob,
				       .address = address };

	if (!opd_jvm_follows_call(records->jvm, record->address))
		return false;
	opd_jvm_advance(&trail);
	return trail.address != record->address;
}

/* The records around an address. */
struct sides {
	const struct opd_jvm_record *before, *after, *next_by_address;
	bool returns;	      /* Nothing comes after it but the end of the method. */
	bool is_polled;	      /* It is in the loop whose poll is @after. */
	bool is_in_bare_loop; /* It is in a loop that has no record. */
};

/* Whether the instruction that @trail has just passed is a branch that it had met before. */
static bool is_repeated_branch(const struct opd_jvm_trail *trail)
{
	for (size_t i = 1; trail->last.flow == OPD_FLOW_BRANCH && i < trail->branch_count; i++) {
		if (trail->branches[i - 1] == trail->branches[trail->branch_count - 1])
			return true;
	}
	return false;
}

static void follow_trail(const struct opd_jvm_records *records, uint64_t address,
			 struct sides *sides)
{
	struct opd_jvm_trail trail = { .jvm = records->jvm,
				       .blob = records->blob,
				       .address = address };
	size_t end_of_reach = 0; /* Of the exit from a loop around @address. */
	uint64_t from = address;
	bool went_back = false, has_left_poll = false;

	for (size_t i = 0; i < LONGEST_TRAIL && opd_jvm_advance(&trail);
	     i++, from = trail.address) {
		const struct opd_jvm_record *record = opd_jvm_find_record(records, trail.address);

		if (sides->after && trail.address <= from && !has_left_poll) {
			sides->is_polled = trail.address <= address && address <= from;
			has_left_poll = true;
		}
		if (sides->after && trail.address == address) {
			sides->before = sides->after;
			sides->is_polled = true;
			return;
		}
		went_back |= trail.address <= address;
		sides->is_in_bare_loop |= !sides->after && went_back &&
					  (trail.address == address || is_repeated_branch(&trail));
		if (trail.last.flow == OPD_FLOW_BRANCH && trail.address > address &&
		    trail.address + (uint64_t)trail.last.distance <= address)
			end_of_reach = i + POLL_DISTANCE;
		if (record && trail.last.flow == OPD_FLOW_CALL) {
			sides->after = sides->after ? sides->after : record;
			return;
		}
		/* A call's record is at its return address, which a jump may lead to as well. */
		if (!record || opd_jvm_follows_call(records->jvm, trail.address))
			continue;
		if (sides->after)
			return;
		sides->after = record;
		if (i < end_of_reach && record == sides->next_by_address &&
		    records->jvm->layout.polls_in_all_loops) {
			sides->before = record;
			sides->is_polled = true;
			sides->is_in_bare_loop = false;
			return;
		}
	}
	sides->returns = trail.end == OPD_JVM_RETURNS;
}

/* Whether only a loop can lead from the record @before to @after. */
static bool is_wrapped(const struct opd_jvm_records *records, const struct sides *sides,
		       const struct chain *before, const struct chain *after)
{
	if (!sides->before || !sides->after || (sides->is_polled && !sides->is_in_bare_loop))
		return false;
	for (size_t i = 0; i < MIN(before->depth, after->depth); i++) {
		const struct link *a = &before->links[i], *b = &after->links[i];

		/* A poll is the end of its own loop. */
		if (a->index != b->index)
			return a->index > b->index &&
			       opd_jvm_follows_call(records->jvm, sides->before->address);
	}
	return before->depth == after->depth;
}

/*
 * Cuts the @count @frames of @chain at the outermost that is in a loop, and returns how many are
 * left. *@is_open is set if one that was cut off is in a loop too.
 */
static size_t cut_at_loop(struct opd_jvm *jvm, const struct chain *chain,
			  struct opd_jvm_frame *frames, size_t count, bool *is_open)
{
	size_t kept = 0;

	for (size_t i = 0; i < count && i < chain->depth && !*is_open; i++) {
		const struct link *link = &chain->links[i];
		struct opd_jvm_outline outline = opd_jvm_outline(jvm, link->method, link->index);

		*is_open = kept && outline.is_in_loop;
		if (kept || !outline.is_in_loop)
			continue;
		kept = i + 1;
		if (frames[count - kept].line != outline.loop_line)
			frames[count - kept].line = 0;
	}
	if (!kept)
		return count;
	memmove(frames, frames + count - kept, kept * sizeof(*frames));
	return kept;
}

/* Returns the frames for an address that has no record, and none of its own after it. */
static size_t frames_between(const struct opd_jvm_records *records, uint64_t address,
			     struct sides *sides, struct opd_jvm_frame *frames)
{
	const struct opd_jvm_method *method = records->blob->method;
	struct chain before, after;
	bool is_open = false;

	follow_trail(records, address, sides);
	find_chain(records, sides->before, 0, &before);
	find_chain(records, sides->after,
		   sides->returns && method ? method->bytecode_size - 1 : UINT32_MAX, &after);

	size_t count = common_frames(&before, &after, frames);

	if (is_wrapped(records, sides, &before, &after))
		count = cut_at_loop(records->jvm, &after, frames, count, &is_open);
	if (sides->is_in_bare_loop && !is_open) {
		struct opd_jvm_outline outline = opd_jvm_outline(records->jvm, frames->method, 0);

		is_open = outline.has_calls;
		frames->line = is_open ? 0 : outline.loop_line;
	}
	if (!is_open || !frames->method)
		return count;
	memmove(frames + 1, frames, count * sizeof(*frames));
	*frames = (struct opd_jvm_frame){ .method = frames[1].method, .is_loop = true };
	return count + 1;
}

size_t opd_jvm_frames_at(const struct opd_jvm_records *records, uint64_t address,
			 struct opd_jvm_frame frames[OPD_JVM_DEEPEST_INLINING])
{
	const struct opd_jvm_record *record = opd_jvm_find_record(records, address);
	size_t count = count_up_to(records, address);
	struct sides sides = { .before = count ? &records->items[count - 1] : NULL,
			       .next_by_address =
				       count < records->count ? &records->items[count] : NULL };
	struct chain before, after;

	if (!record && sides.next_by_address && has_records_throughout(records)) {
		find_chain(records, sides.next_by_address, 0, &after);
		if (!is_later_call(records, address, sides.next_by_address))
			return common_frames(&after, &after, frames);
		find_chain(records, sides.before, 0, &before);
		return common_frames(have_same_methods(&before, &after) ? &after : &before, &after,
				     frames);
	}
	if (record || address < records->blob->frame_complete) {
		find_chain(records, record, 0, &before);
		return common_frames(&before, &before, frames);
	}
	return frames_between(records, address, &sides, frames);
}
