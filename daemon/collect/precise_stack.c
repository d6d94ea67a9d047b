/*
 * A precise sample is of two moments. Its address is that of the event. Its call chain and its copy
 * of the stack are from the interrupt, by which time functions may have been called or left. The
 * chain begins with the address of the interrupt. The user registers have the event's address, and
 * the rest of them are of either moment, depending on the processor and the kernel.
 *
 * So callers are taken only from a stack that shows both moments to belong to it:
 *
 *   1. Both addresses are in one function. If registers are needed, one rule holds at both.
 *   2. A walk from the interrupt passes through the event's function, which has made a call since.
 *   3. A walk from the event passes through the interrupt's function, to which it has returned.
 *
 * Otherwise the caller is unknown. An event in the kernel still has its user frames then.
 *
 * Where the bounds of functions are not known, as in generated code, none of this can be checked.
 * If the chain alone or a virtual machine gives the callers there, the sample moves to the
 * interrupt's address.
 */

#include "daemon/collect/precise_stack.h"

#include <linux/perf_event.h>

#include "daemon/unwind/rules.h"
#include "libop/elf/symtab.h"

/* The offsets of a function in its image. The size is 0 if they are not known. */
struct function {
	const struct opd_image *image;
	uint64_t start, size;
};

static struct function function_at(struct opd_location place)
{
	struct opd_image *image = place.image;
	struct op_stored_symbol symbol;
	uint64_t address;

	if (opd_image_find_symbol(image, place.offset, &symbol))
		return (struct function){ image, symbol.offset, symbol.size };
	if (!image->frame_ranges && image->elf && !image->is_let_go) {
		image->frame_ranges = op_symtab_new();
		op_read_frame_ranges(image->frame_ranges, image->elf, NULL);
		op_symtab_finish(image->frame_ranges);
	}
	if (!image->frame_ranges ||
	    !op_image_address(opd_image_describe(image), place.offset, &address))
		return (struct function){ .image = image };

	const struct op_symbol *range = op_symtab_find(image->frame_ranges, address);

	return range ? (struct function){ image, place.offset - (address - range->address),
					  range->size }
		     : (struct function){ .image = image };
}

static bool holds(struct function function, struct opd_location place)
{
	return place.image == function.image &&
	       place.offset - place.is_return - function.start < function.size;
}

/* Returns how many frames of @stack there are up to its first caller in @function, or 0. */
static size_t reach(const struct opd_stack *stack, struct function function)
{
	for (size_t i = 1; i < stack->depth && stack->ending != OP_COUNT_STACKS_BAD_ADDRESS; i++) {
		if (holds(function, stack->frames[i]))
			return i + 1;
	}
	return 0;
}

static bool have_one_rule(struct opd_location a, struct opd_location b)
{
	struct opd_rules *rules = a.image->is_let_go ? NULL : a.image->rules;

	return rules && opd_rules_find(rules, a.offset, false).rule ==
				opd_rules_find(rules, b.offset, false).rule;
}

/* Returns where the chain of @sample says that the interrupt came in @context, or 0. */
static uint64_t interrupted_at(const struct opd_sample *sample, uint64_t context, size_t *frames)
{
	size_t start = 0;

	while (start < sample->chain_length && sample->chain[start++] != context)
		continue;
	for (*frames = 0; start + *frames < sample->chain_length &&
			  sample->chain[start + *frames] < PERF_CONTEXT_MAX;)
		++*frames;
	return *frames ? sample->chain[start] : 0;
}

struct opd_stack opd_locate_precise_stack(struct opd_locator *locator,
					  const struct opd_record *record,
					  struct opd_thread *thread, size_t most)
{
	const struct opd_sample *sample = &record->sample;
	bool is_kernel = sample->mode == OPD_MODE_KERNEL;
	bool needs_registers = !is_kernel && sample->register_mask;
	struct opd_record late = *record;
	size_t chained;

	late.sample.address = interrupted_at(
		sample, is_kernel ? PERF_CONTEXT_KERNEL : PERF_CONTEXT_USER, &chained);
	/* perf leaves the user's chain out where it copies stacks, so nothing can be compared. */
	if (late.sample.address == sample->address || sample->mode == OPD_MODE_GUEST ||
	    (!chained && !is_kernel))
		return opd_locate_stack(locator, record, thread, most);

	struct opd_location leaf = opd_locate_leaf(locator, record, thread).frames[0];
	struct function own = function_at(leaf);
	struct opd_stack stack = opd_locate_stack(locator, chained ? &late : record, thread, most);
	struct opd_location interrupt = stack.frames[0];

	/* The thread had left the kernel again, and may have gone anywhere. */
	if (!chained)
		return opd_replace_leaf(locator, stack, stack.depth, leaf, true);
	if (!own.size && ((interrupt.image == leaf.image && !needs_registers) ||
			  (leaf.image->jit && stack.script_outcome & OPD_SCRIPT_FOUND)))
		return stack;
	if (holds(own, interrupt) && (!needs_registers || have_one_rule(leaf, interrupt)))
		return opd_replace_leaf(locator, stack, 1, leaf, false);
	if (!holds(own, interrupt) && reach(&stack, own))
		return opd_replace_leaf(locator, stack, reach(&stack, own), leaf, false);
	if (needs_registers && !holds(own, interrupt)) {
		stack = opd_locate_stack(locator, record, thread, most);
		if (reach(&stack, function_at(interrupt)))
			return stack;
	}
	return opd_replace_leaf(locator, stack, is_kernel ? MIN(chained, stack.depth) : stack.depth,
				leaf, true);
}
