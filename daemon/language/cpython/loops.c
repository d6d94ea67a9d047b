/*
 * The eval loop keeps a pointer into the code that it runs, in a register or in its stack frame. A
 * sample has both, so it names that code however late it is looked at.
 *
 * Which place that is depends on the compiler, and other places have stale pointers to code that
 * ran before. So it is learnt: with each capture that is certain, the places that point at its
 * innermost code get a vote. Those that nearly always do are the pointer's homes. So is a register
 * that has the pointer only at times, but hardly ever a stale one.
 *
 * Until there are enough votes, the callee-saved registers stand in, since the loop soon overwrites
 * a stale one. In 3.10 a call of the loop runs only one code, and all places stand in. A recorder
 * that is always late gets no such captures, and some builds have the pointer in a register for
 * only half of the time. So the code that the registers name gives votes too, which count
 * meanwhile.
 *
 * If the homes point at different codes, none is believed.
 */

#include "daemon/language/cpython/loops.h"

#define FEWEST_VOTES 16
#define MOST_VOTES 4096
#define LEAST_HOME_PERCENT 70
/* A home has at least this share of the votes of the best one. */
#define LEAST_PERCENT_OF_BEST 95
#define MOST_PERCENT_ASTRAY 2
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

static const struct opd_cpython_code *code_at(const struct opd_cpython_loops *loops, uint64_t value)
{
	return value ? opd_cpython_codes_find(loops->codes, &loops->vm->memory, value,
					      loops->sample->record->time)
		     : NULL;
}

/* Returns the one code that the first @count @places point at, or NULL. */
static const struct opd_cpython_code *agreed_code(const struct opd_cpython_loops *loops,
						  const struct places *places, size_t count)
{
	const struct opd_cpython_code *found = NULL;

	for (size_t i = 0; i < count; i++) {
		const struct opd_cpython_code *code = code_at(loops, places->values[i]);

		if (code && found && code != found)
			return NULL;
		found = code ? code : found;
	}
	return found;
}

static void add_votes(const struct opd_cpython_loops *loops, const struct places *places,
		      const struct opd_cpython_code *code, struct opd_cpython_tally *tally)
{
	bool is_full = ++tally->total == MOST_VOTES;

	for (size_t i = 0; i < OPD_CPYTHON_PLACES; i++) {
		uint64_t value = places->values[i];
		bool is_right = has_object_pointers(loops)
					? value == code->address
					: value && opd_cpython_codes_offset_of(loops->codes, code,
									       value) != UINT64_MAX;

		tally->of[i] = (tally->of[i] + is_right) >> is_full;
		if (i < OPD_REGISTERS)
			tally->astray[i] =
				(tally->astray[i] + (!is_right && code_at(loops, value))) >>
				is_full;
	}
	tally->total >>= is_full;
}

void opd_cpython_vote(const struct opd_cpython_loops *loops, size_t at,
		      const struct opd_cpython_code *code)
{
	struct places places = places_of(loops, at);

	add_votes(loops, &places, code, &loops->votes->by_captures);
}

void opd_cpython_vote_by_registers(const struct opd_cpython_loops *loops, size_t at)
{
	if (loops->votes->by_captures.total >= FEWEST_VOTES || has_object_pointers(loops))
		return;

	struct places places = places_of(loops, at);
	const struct opd_cpython_code *code = agreed_code(loops, &places, OPD_REGISTERS);

	if (code)
		add_votes(loops, &places, code, &loops->votes->by_registers);
}

static bool is_true_register(const struct opd_cpython_tally *tally, size_t place)
{
	return place < OPD_REGISTERS && tally->of[place] >= FEWEST_VOTES &&
	       tally->astray[place] * 100 <= tally->of[place] * MOST_PERCENT_ASTRAY;
}

/* Returns the places of the loop @at, with all but the homes set to 0. */
static struct places homes_of(const struct opd_cpython_loops *loops, size_t at)
{
	bool is_settled = loops->votes->by_captures.total >= FEWEST_VOTES;
	const struct opd_cpython_tally *tally =
		is_settled ? &loops->votes->by_captures : &loops->votes->by_registers;
	struct places places = places_of(loops, at);
	unsigned least = tally->total * LEAST_HOME_PERCENT;

	for (size_t i = 0; i < OPD_CPYTHON_PLACES; i++)
		least = MAX(least, tally->of[i] * LEAST_PERCENT_OF_BEST);
	for (size_t i = 0; i < OPD_CPYTHON_PLACES; i++) {
		bool stands_in = !is_settled && (i < OPD_REGISTERS || has_object_pointers(loops));
		bool is_elected = tally->total >= FEWEST_VOTES && tally->of[i] * 100 >= least;

		if (!stands_in && !is_elected && !is_true_register(tally, i))
			places.values[i] = 0;
	}
	return places;
}

const struct opd_cpython_code *opd_cpython_running_code(const struct opd_cpython_loops *loops,
							size_t at)
{
	struct places homes = homes_of(loops, at);

	return agreed_code(loops, &homes, OPD_CPYTHON_PLACES);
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
