/*
 * The eval loop keeps a pointer into the code that it runs, in a register or in its stack frame. A
 * sample has both, so it names that code however late it is looked at.
 *
 * Which place that is depends on the compiler, and other places have stale pointers to code that
 * ran before. So it is learnt: with each capture that is certain, the places that point at its
 * innermost code get a vote. Those that nearly always do are the pointer's homes. Until there are
 * enough votes, the callee-saved registers stand in, since the loop soon overwrites a stale one.
 * In 3.10 a call of the loop runs only one code, and all places stand in.
 *
 * If the homes point at different codes, none is believed.
 */

#include "daemon/language/cpython/loops.h"

#define FEWEST_VOTES 16
#define MOST_VOTES 4096
#define LEAST_HOME_PERCENT 70
/* A home has at least this share of the votes of the best one. */
#define LEAST_PERCENT_OF_BEST 95
/* An instruction with its caches is no longer than this. */
#define LONGEST_INSTRUCTION 52

/* The values in a loop's places. One that is not known is 0. */
struct places {
	uint64_t values[OPD_CPYTHON_PLACES];
};

static bool is_loop(const struct opd_cpython_loops *loops, size_t at)
{
	const struct opd_walked_frame *frame = &loops->sample->frames[at];

	return opd_cpython_is_in_loop(loops->vm->build,
				      frame->address - frame->is_return - loops->vm->bias);
}

size_t opd_cpython_next_loop(const struct opd_cpython_loops *loops, size_t from)
{
	while (from < loops->sample->count && !is_loop(loops, from))
		from++;
	return MIN(from, loops->sample->count);
}

static bool find_stack_pointer(const struct opd_script_sample *sample, size_t at, uint64_t *value)
{
	return at < sample->count && opd_register_get(&sample->frames[at].registers,
						      sample->walk->arch->stack_pointer, value);
}

bool opd_cpython_is_below(const struct opd_cpython_loops *loops, size_t at, uint64_t address)
{
	uint64_t end;

	return find_stack_pointer(loops->sample, at + 1, &end) && end <= address;
}

static struct places places_of(const struct opd_cpython_loops *loops, size_t at)
{
	const struct opd_script_sample *sample = loops->sample;
	struct places places = { 0 };
	uint64_t address, end;

	for (unsigned i = 0; i < OPD_REGISTERS; i++) {
		if (sample->walk->arch->callee_saved >> i & 1)
			opd_register_get(&sample->frames[at].registers, i, &places.values[i]);
	}
	if (!find_stack_pointer(sample, at, &address) || !find_stack_pointer(sample, at + 1, &end))
		return places;
	for (size_t i = OPD_REGISTERS; i < OPD_CPYTHON_PLACES && address < end; i++) {
		opd_memory_read(&sample->walk->stack, address, sizeof(uint64_t), &places.values[i]);
		address += sizeof(uint64_t);
	}
	return places;
}

static bool has_object_pointers(const struct opd_cpython_loops *loops)
{
	return ((const struct opd_cpython_build *)loops->vm->build)->layout.minor == 10;
}

void opd_cpython_vote(const struct opd_cpython_loops *loops, size_t at,
		      const struct opd_cpython_code *code)
{
	struct opd_cpython_votes *votes = loops->votes;
	struct places places = places_of(loops, at);
	bool is_full = ++votes->total == MOST_VOTES;

	for (size_t i = 0; i < OPD_CPYTHON_PLACES; i++) {
		uint64_t value = places.values[i];

		votes->of[i] += has_object_pointers(loops)
					? value == code->address
					: value && opd_cpython_codes_offset_of(loops->codes, code,
									       value) != UINT64_MAX;
		votes->of[i] >>= is_full;
	}
	votes->total >>= is_full;
}

/* Returns the places of the loop @at, with all but the homes set to 0. */
static struct places homes_of(const struct opd_cpython_loops *loops, size_t at)
{
	const struct opd_cpython_votes *votes = loops->votes;
	struct places places = places_of(loops, at);
	unsigned least = votes->total * LEAST_HOME_PERCENT;

	for (size_t i = 0; i < OPD_CPYTHON_PLACES; i++)
		least = MAX(least, votes->of[i] * LEAST_PERCENT_OF_BEST);
	for (size_t i = 0; i < OPD_CPYTHON_PLACES; i++) {
		if (votes->total >= FEWEST_VOTES
			    ? votes->of[i] * 100U < least
			    : i >= OPD_REGISTERS && !has_object_pointers(loops))
			places.values[i] = 0;
	}
	return places;
}

const struct opd_cpython_code *opd_cpython_running_code(const struct opd_cpython_loops *loops,
							size_t at)
{
	struct places homes = homes_of(loops, at);
	const struct opd_cpython_code *found = NULL;

	for (size_t i = 0; i < OPD_CPYTHON_PLACES; i++) {
		const struct opd_cpython_code *code =
			homes.values[i] ? opd_cpython_codes_find(loops->codes, &loops->vm->memory,
								 homes.values[i],
								 loops->sample->record->time)
					: NULL;

		if (code && found && code != found)
			return NULL;
		found = code ? code : found;
	}
	return found;
}

/* The loop points just past the instruction that it runs. Some versions also point at the first. */
uint64_t opd_cpython_running_offset(const struct opd_cpython_loops *loops, size_t at,
				    const struct opd_cpython_code *code)
{
	struct places places = places_of(loops, at), homes = homes_of(loops, at);
	uint64_t least = UINT64_MAX, most = 0;

	for (size_t i = 0; i < OPD_CPYTHON_PLACES; i++) {
		uint64_t offset = opd_cpython_codes_offset_of(
			loops->codes, code, (i < OPD_REGISTERS ? &places : &homes)->values[i]);

		if (offset && offset != UINT64_MAX) {
			least = MIN(least, offset);
			most = MAX(most, offset);
		}
	}
	return most && most - least <= LONGEST_INSTRUCTION ? most - 1 : UINT64_MAX;
}

bool opd_cpython_is_at(const struct opd_cpython_loops *loops, size_t at,
		       const struct opd_cpython_code *code, uint64_t offset)
{
	struct places places = places_of(loops, at);

	for (size_t i = 0; offset != UINT64_MAX && i < OPD_CPYTHON_PLACES; i++) {
		uint64_t other = opd_cpython_codes_offset_of(loops->codes, code, places.values[i]);

		if (other != UINT64_MAX && other - offset <= LONGEST_INSTRUCTION)
			return true;
	}
	return false;
}

void opd_cpython_search_running_code(const struct opd_cpython_loops *loops, size_t at)
{
	struct places homes = homes_of(loops, at);

	for (size_t i = 0; i < OPD_CPYTHON_PLACES; i++)
		opd_cpython_codes_search(loops->codes, &loops->vm->memory, homes.values[i]);
}
