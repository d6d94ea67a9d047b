/* The machine frames of a sample that are calls of the eval loop, and what they say by themselves.
 */
#pragma once

#include "daemon/language/cpython/build.h"
#include "daemon/language/cpython/codes.h"
#include "daemon/language/language.h"

/* Where a loop can keep a value: its registers, and then the first words of its stack frame. */
#define OPD_CPYTHON_PLACES (OPD_REGISTERS + 96)

struct opd_cpython_tally {
	unsigned total,
		of[OPD_CPYTHON_PLACES]; /* How often each place pointed at the code that ran. */
	unsigned astray[OPD_REGISTERS]; /* How often a register pointed at other code. */
};

/* It starts as all zeros. */
struct opd_cpython_votes {
	struct opd_cpython_tally by_captures, by_registers;
};

struct opd_cpython_loops {
	struct opd_vm *vm;
	const struct opd_script_sample *sample;
	struct opd_cpython_codes *codes;
	struct opd_cpython_votes *votes;
};

/* Returns the first such frame from the index @from on, or the sample's count. */
size_t opd_cpython_next_loop(const struct opd_cpython_loops *loops, size_t from);

/* Whether the frame @at is known to lie wholly below @address on the stack. */
bool opd_cpython_is_below(const struct opd_cpython_loops *loops, size_t at, uint64_t address);

/* Learns from the fact that the loop @at was running @code. */
void opd_cpython_vote(const struct opd_cpython_loops *loops, size_t at,
		      const struct opd_cpython_code *code);

/* Learns from the registers of the loop @at, whose sample has no capture. */
void opd_cpython_vote_by_registers(const struct opd_cpython_loops *loops, size_t at);

/* Returns the code that the loop @at was running, to judge by the sample alone, or NULL. */
const struct opd_cpython_code *opd_cpython_running_code(const struct opd_cpython_loops *loops,
							size_t at);

/* Returns how far the loop @at had got in the instructions of that @code, or UINT64_MAX. */
uint64_t opd_cpython_running_offset(const struct opd_cpython_loops *loops, size_t at,
				    const struct opd_cpython_code *code);

/* Whether the loop @at has a pointer to the instruction at @offset in @code, or to the next one. */
bool opd_cpython_is_at(const struct opd_cpython_loops *loops, size_t at,
		       const struct opd_cpython_code *code, uint64_t offset);

/* Learns the code that the loop @at may have been running, for the sake of later samples. */
void opd_cpython_search_running_code(const struct opd_cpython_loops *loops, size_t at);
