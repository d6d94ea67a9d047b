/* What a walk of a stack is given, and what it finds. */
#pragma once

#include "daemon/unwind/arch.h"
#include "daemon/unwind/machine.h"

#define OPD_DEEPEST_STACK 4096

struct opd_walker;

/* Why a walk stopped. */
enum opd_walk_ending {
	OPD_WALK_GOES_ON,     /* The result of a step that found a caller. No walk ends with it. */
	OPD_WALK_WHOLE,	      /* The last frame has no caller. */
	OPD_WALK_FIBER,	      /* It has none either, to judge by what is left on the stack. */
	OPD_WALK_COPY_ENDED,  /* The caller is beyond the copy, and the chain does not reach it. */
	OPD_WALK_NO_RULE,     /* There is no rule or frame pointer that can be followed. */
	OPD_WALK_BAD_ADDRESS, /* The caller is no call site, or its frame is below its callee's. */
	OPD_WALK_TOO_DEEP,    /* The limit on frames was reached, ours or the kernel's. */
};

struct opd_walk {
	const struct opd_arch *arch;
	struct opd_registers registers; /* The user registers at the sample. */
	struct opd_memory stack;	/* The copy, from the stack pointer up. */
	bool has_stack_end; /* The copy stops short of its limit, at a page that is absent. */
	/* The return addresses that the kernel found by frame pointers, the innermost first. */
	const uint64_t *chain;
	size_t chain_length;
	/* The sample has only the chain. Of the registers, just the program counter is known. */
	bool has_only_chain;
	bool is_chain_full;   /* The kernel stopped at its limit of depth. */
	uint64_t end_of_code; /* That of the highest mapping, or 0 if it is not known. */
	/* Says what is known about a code address. Its rule must last until the walk ends. */
	struct opd_site (*describe)(void *data, uint64_t address, bool is_return);
	/*
	 * Returns the code that holds @address, and sets *@own_address to what it is called there.
	 * The result is NULL if the code cannot be read, and must last until the walk ends. Without
	 * this function and @deriver, no rules are derived.
	 */
	const struct opd_code *(*find_code)(void *data, uint64_t address, uint64_t *own_address);
	/*
	 * If the process has a virtual machine, this is tried first at each frame in generated
	 * code. It returns false, with @walker unchanged, to leave the step to the walker.
	 */
	bool (*step_in_vm)(void *data, struct opd_walker *walker, enum opd_walk_ending *ending);
	void *data;
	struct opd_deriver *deriver;
	/* Generated code changes without end, so it must not spend the credit of files. */
	struct opd_deriver *deriver_of_generated;
};

/* Returns the address that @word, a saved return address, stands for. */
static inline uint64_t opd_walk_address(const struct opd_walk *walk, uint64_t word)
{
	return opd_strip_signature(walk->arch, walk->end_of_code, word);
}

struct opd_walked_frame {
	uint64_t address; /* 0 stands for a frame that exists but cannot be found. */
	bool is_return;	  /* The call is the instruction before @address. */
	/* Those in the frame. None is known unless the walk has step_in_vm(). */
	struct opd_registers registers;
};
