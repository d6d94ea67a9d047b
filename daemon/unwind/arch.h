/* What the stack walker must know about an architecture. Every build has all of them. */
#pragma once

#include "daemon/unwind/rule.h"

#define OPD_CODE_WINDOW 16 /* the bytes on each side of an address that the functions here get */

/* Registers have DWARF's numbers. */
struct opd_arch {
	uint16_t machine; /* ELF's EM_* */
	uint8_t stack_pointer, frame_pointer, program_counter;
	uint8_t return_register; /* the link register, or the program counter if there is none */
	uint64_t callee_saved;	 /* a bit for each register */
	uint64_t address_mask;	 /* clears the signature of a return address */

	uint64_t perf_registers; /* the mask to ask perf_event for */
	int8_t from_perf[64]; /* the register that each of perf_event's is, for those in the mask */

	/* The frame's address at the first instruction of a function is this far above the stack.
	 */
	int32_t call_size;
	/* Where the kernel saves each register for a signal, from the stack pointer; 0 for none. */
	int16_t signal_offsets[OPD_REGISTERS];

	/* @code points at the address in question. @distance is left alone for an indirect call. */
	bool (*follows_call)(const uint8_t *code, int32_t *distance);
	bool (*returns_from_signal)(const uint8_t *code);
	/* Go puts at the root of a goroutine an address that follows a filler, not a call. */
	bool (*follows_go_filler)(const uint8_t *code);
	/* The bytes that a PLT stub has pushed when it is about to execute @code. */
	int32_t (*stub_depth)(const uint8_t *code);
};

extern const struct opd_arch opd_x86_64, opd_aarch64;

/* This machine's architecture, or NULL if its stacks cannot be walked. */
static inline const struct opd_arch *opd_native_arch(void)
{
#if defined(__x86_64__)
	return &opd_x86_64;
#elif defined(__aarch64__)
	return &opd_aarch64;
#else
	return NULL;
#endif
}
