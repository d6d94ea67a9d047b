/*
 * The walker recovers a call stack from what the kernel saved at a sample:
 *
 * - the thread's registers;
 * - a copy of the top of its stack, which may end before the stack does;
 * - the chain: the return addresses that the kernel itself found by following frame pointers. It
 *   reaches beyond the copy, but is right only where the code keeps frame pointers.
 *
 * The walker's state is one frame: a code address, and those registers whose values in that frame
 * are known. It asks describe() about the address, outputs the frame, and takes a step, which turns
 * the state into that of the caller. An address is either where the thread was interrupted (the
 * first frame, and one that a signal interrupted) or a return address. There are four ways to step:
 *
 * 1. By rule. This is the usual way. The compiler's call-frame information gives a rule for each
 *    instruction. The rule says how to compute the CFA (canonical frame address, the value of the
 *    stack pointer before the call) and where the return address and the caller's registers are. On
 *    x86-64:
 *
 *        rule     CFA = rsp + 32; return address at CFA - 8; rbx at CFA - 16
 *        state    rsp = 0x7000, so the CFA is 0x7020
 *        caller   rip = the word at 0x7018, rbx = the word at 0x7010, rsp = 0x7020
 *
 * 2. By a derived rule. Where the rule is missing or leads nowhere, as in hand-written assembly,
 * one is derived from the function's instructions (derive/), and checked (derived_steps.c).
 *
 * 3. By frame pointer. It points at two words, the caller's frame pointer and the return address.
 *    This serves for other code without rules, for most generated code (generated_steps.c), and
 *    for Go (go.c). All other registers become unknown.
 *
 * 4. Along the chain. When a step needs bytes beyond the copy, and the function has no rule or its
 *    rule shows a frame pointer, the walk goes on in the kernel's chain. The registers are lost
 *    from there on, so it stops at the first function whose rule shows no frame pointer. A sample
 *    that has nothing but the chain goes on there, with an unknown caller.
 *
 * A virtual machine that knows its own generated code takes the steps there (daemon/language/).
 *
 * A wrong caller is worse than a missing one, so these hold:
 *
 * - No step searches the stack for words that look like return addresses. A step that fails ends
 *   the walk, and ending.c says whether the stack is whole, or else why not.
 * - A frame is output only if describe() says that its address is code and, as far as it can tell,
 *   that a return address follows a call. The one exception is an empty frame, which stands for
 *   a caller that a step by frame pointer may have skipped.
 * - A step by rule never leads down the stack, unless it leaves a signal handler.
 * - The walker reads no memory but the copy, the chain and code. It keeps nothing between walks.
 */

#include "daemon/unwind/walker.h"

#include "daemon/unwind/derive/deriver.h"
#include "daemon/unwind/derived_steps.h"
#include "daemon/unwind/ending.h"
#include "daemon/unwind/generated_steps.h"
#include "daemon/unwind/go.h"

struct opd_registers opd_registers_from_perf(const struct opd_arch *arch, uint64_t mask,
					     const uint64_t *values)
{
	struct opd_registers registers = { 0 };

	for (; mask; mask &= mask - 1, values++) {
		int bit = __builtin_ctzll(mask);

		if (arch->perf_registers >> bit & 1)
			opd_register_set(&registers, (unsigned)arch->from_perf[bit], *values);
	}
	return registers;
}

uint64_t opd_register_from_perf(const struct opd_arch *arch, uint64_t mask, const uint64_t *values,
				unsigned number)
{
	const int8_t *found = memchr(arch->from_perf, (int)number, sizeof(arch->from_perf));
	uint64_t bit = found ? UINT64_C(1) << (found - arch->from_perf) : 0;

	return mask & bit ? values[__builtin_popcountll(mask & (bit - 1))] : 0;
}

/* Whether @rule shows a frame pointer, and the return address beside it was not copied. */
static bool has_record_beyond_copy(const struct opd_walker *walker, const struct opd_rule *rule)
{
	uint64_t word;

	return opd_keeps_frame_pointer(walker->arch, rule) &&
	       opd_register_get(&walker->registers, walker->arch->frame_pointer, &word) &&
	       !opd_read_word(walker, word + walker->arch->word_size, &word);
}

/* Steps by the rule that the current frame's file has for it. */
static enum opd_walk_ending step_by_own_rule(struct opd_walker *walker, const struct opd_rule *rule)
{
	const struct opd_arch *arch = walker->arch;
	enum opd_walk_ending ending =
		walker->is_in_chain ? OPD_WALK_COPY_ENDED : opd_step_by_rule(walker, rule);
	/* Any other rule that leaves the copy may have read the red zone, or a stale register. */
	bool is_frame_beyond_copy =
		ending == OPD_WALK_COPY_ENDED &&
		(walker->is_in_chain || rule->cfa_register == arch->stack_pointer ||
		 rule->cfa_register == arch->frame_pointer || has_record_beyond_copy(walker, rule));

	if (ending == OPD_WALK_GOES_ON)
		return ending;
	if (!is_frame_beyond_copy)
		return opd_step_by_derived_rule(walker) ? OPD_WALK_GOES_ON : ending;
	if (!opd_keeps_frame_pointer(arch, rule)) {
		if (!walker->walk->has_only_chain && !opd_chain_returns_to_go(walker))
			return ending;
		walker->has_skipped = true;
	}
	/* The frame pointer can lead into the chain. */
	ending = opd_step_by_frame_pointer(walker, true);
	return ending == OPD_WALK_GOES_ON || ending == OPD_WALK_TOO_DEEP ? ending
									 : OPD_WALK_COPY_ENDED;
}

/* Chooses the way to the caller of the current frame, and takes it. */
static enum opd_walk_ending step(struct opd_walker *walker)
{
	const struct opd_rule *rule = walker->site.rule;
	const struct opd_walk *walk = walker->walk;
	enum opd_walk_ending ending;

	if (opd_is_outermost(walker))
		return OPD_WALK_WHOLE;
	if (walker->site.is_generated)
		return walk->step_in_vm && walk->step_in_vm(walk->data, walker, &ending)
			       ? ending
			       : opd_step_in_generated(walker);
	if (!rule)
		return walker->site.is_go ? opd_step_in_go(walker) : opd_step_without_rule(walker);
	if (opd_is_go_frame(walker))
		return opd_step_in_go(walker);
	/*
	 * Assembly that only opens and closes its rules claims to have no frame. A stale return
	 * address on top of its frame would pass for its caller.
	 */
	if (!walker->is_return && opd_has_no_frame(walker->arch, rule) &&
	    opd_step_out_of_hidden_frame(walker))
		return OPD_WALK_GOES_ON;
	return step_by_own_rule(walker, rule);
}

/* Whether the rule of @site needs a frame pointer, and the callee's rule has not restored it. */
static bool has_lost_frame_pointer(const struct opd_walker *walker, const struct opd_site *site)
{
	return site->rule && site->rule->cfa_register == walker->arch->frame_pointer &&
	       !opd_is_frame_pointer_near(walker);
}

/*
 * Describes the frame that @walker has stepped to from @before. A rule that has led to no call
 * site, or has lost the frame pointer, is wrong. The step is then made again by a derived one.
 */
static struct opd_site arrive(struct opd_walker *walker, struct opd_walker *before)
{
	const struct opd_walk *walk = walker->walk;
	struct opd_site site = walk->describe(walk->data, walker->address, walker->is_return);
	bool is_sound = site.is_code && !has_lost_frame_pointer(walker, &site);

	if (is_sound || walker->came_by != OPD_BY_RULE || !opd_step_by_derived_rule(before))
		return site;
	*walker = *before;
	return walk->describe(walk->data, walker->address, walker->is_return);
}

size_t opd_walk_stack(const struct opd_walk *walk, struct opd_walked_frame *frames, size_t most,
		      enum opd_walk_ending *ending)
{
	struct opd_walker walker = {
		.walk = walk,
		.arch = walk->arch,
		.registers = walk->registers,
		.address = walk->registers.values[walk->arch->program_counter],
		.is_in_chain = walk->has_only_chain,
	};
	struct opd_walker before = walker;
	size_t count = 0;

	if (walk->deriver)
		opd_deriver_begin_walk(walk->deriver);
	if (walk->deriver_of_generated)
		opd_deriver_begin_walk(walk->deriver_of_generated);
	for (*ending = OPD_WALK_GOES_ON; *ending == OPD_WALK_GOES_ON;) {
		struct opd_site site = arrive(&walker, &before);
		bool is_trampoline = site.rule && site.rule->is_signal_frame;

		walker.site = site;
		if (!site.is_code || count == most) {
			*ending = site.is_code ? OPD_WALK_TOO_DEEP : OPD_WALK_BAD_ADDRESS;
			break;
		}
		frames[count].address = walker.address;
		frames[count].is_return = walker.is_return && !is_trampoline;
		frames[count].registers.known = 0;
		if (walk->step_in_vm && (!walker.is_in_chain || walker.has_registers_in_chain))
			frames[count].registers = walker.registers;
		count++;
		walker.has_skipped = false;
		before = walker;
		walker.has_passed_go |= site.is_go;
		if (opd_cross_callback(&walker, frames, &count, most))
			continue;
		*ending = step(&walker);
		if (walker.has_skipped && *ending == OPD_WALK_GOES_ON && count < most)
			frames[count++] = (struct opd_walked_frame){ 0 };
	}
	*ending = opd_judge_ending(&before, &walker, *ending, frames, &count, most);
	return count;
}
