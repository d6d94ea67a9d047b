/*
 * /proc gives a blocked thread's stack pointer and program counter. Call-frame rules mostly need no
 * more, but a function that is built with a frame pointer needs that register too.
 *
 * Its value is then sought in the stack. A frame pointer points at the caller's saved one, which a
 * return address follows. So each word that is followed by an address of code is tried as the place
 * that it points at. A guess counts only if the walk reaches start code with it. If none does, the
 * stack stays truncated.
 */

#include "daemon/collect/kinds/wall/polled_stack.h"

#include <string.h>

#define MOST_GUESSES 16

uint64_t opd_polled_registers(void)
{
	const struct opd_arch *arch = opd_native_arch();

	return opd_perf_bit(arch, arch->stack_pointer) | opd_perf_bit(arch, arch->program_counter);
}

struct opd_stack opd_locate_polled_stack(struct opd_locator *locator,
					 const struct opd_record *record, struct opd_thread *thread,
					 size_t most)
{
	const struct opd_arch *arch = opd_native_arch();
	const struct opd_space *space = &thread->process->space;
	const struct opd_sample *sample = &record->sample;
	struct opd_stack stack = opd_locate_user_stack(locator, record, thread, most);
	uint64_t stack_pointer = sample->registers[0], program_counter = sample->registers[1];
	/* perf_event numbers the frame pointer before the other two, on both architectures. */
	uint64_t registers[] = { 0, stack_pointer, program_counter };
	uint64_t pair[2]; /* Perhaps a saved frame pointer and a return address. */
	struct opd_record guess = *record;

	if (stack.ending == OP_COUNT_STACKS_WHOLE)
		return stack;
	guess.sample.registers = registers;
	guess.sample.register_mask |= opd_perf_bit(arch, arch->frame_pointer);
	for (size_t at = 0, guesses = 0;
	     at + sizeof(pair) <= sample->stack_size && guesses < MOST_GUESSES;
	     at += sizeof(*pair)) {
		memcpy(pair, sample->stack + at, sizeof(pair));
		if (!opd_space_find(space, opd_strip_signature(arch, opd_space_end(space), pair[1]),
				    record->time))
			continue;
		registers[0] = stack_pointer + at;
		stack = opd_locate_user_stack(locator, &guess, thread, most);
		if (stack.ending == OP_COUNT_STACKS_WHOLE && !stack.is_on_fiber)
			return stack;
		guesses++;
	}
	/* The guesses have overwritten the frames of the first walk. */
	return opd_locate_user_stack(locator, record, thread, most);
}
