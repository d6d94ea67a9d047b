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
 */

#include "daemon/language/hotspot/scopes.h"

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

	while (scope && link > chain->links) {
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
	bool returns; /* Nothing comes after it but the end of the method. */
};

static void follow_trail(const struct opd_jvm_records *records, uint64_t address,
			 struct sides *sides)
{
	struct opd_jvm_trail trail = { .jvm = records->jvm,
				       .blob = records->blob,
				       .address = address };
	size_t end_of_reach = 0; /* Of the exit from a loop around @address. */

	for (size_t i = 0; i < LONGEST_TRAIL && opd_jvm_advance(&trail); i++) {
		const struct opd_jvm_record *record = opd_jvm_find_record(records, trail.address);

		if (sides->after && trail.address == address) {
			sides->before = sides->after;
			return;
		}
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
		if (i < end_of_reach && record == sides->next_by_address) {
			sides->before = record;
			return;
		}
	}
	sides->returns = trail.end == OPD_JVM_RETURNS;
}

size_t opd_jvm_frames_at(const struct opd_jvm_records *records, uint64_t address,
			 struct opd_jvm_frame frames[OPD_JVM_DEEPEST_INLINING])
{
	const struct opd_jvm_method *method = records->blob->method;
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
	follow_trail(records, address, &sides);
	find_chain(records, sides.before, 0, &before);
	find_chain(records, sides.after,
		   sides.returns && method ? method->bytecode_size - 1 : UINT32_MAX, &after);
	return common_frames(&before, &after, frames);
}
