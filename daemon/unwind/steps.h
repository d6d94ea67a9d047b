/* The state of a walk, and the steps that change it. The walker and language modules use it. */
#pragma once

#include "daemon/unwind/walk.h"

/* How a frame was found. */
enum opd_way {
	OPD_BY_SAMPLE, /* It is the first frame. */
	OPD_BY_RULE,
	OPD_BY_FRAME_POINTER, /* In the copy, or along the kernel's chain. */
	OPD_BY_DERIVED_RULE,
};

struct opd_walker {
	const struct opd_walk *walk;
	const struct opd_arch *arch;
	struct opd_registers registers; /* The registers in the current frame. */
	uint64_t address;		/* The code address of the current frame. */
	bool is_return; /* @address is a return address, not an interrupted instruction. */
	enum opd_way came_by;
	bool has_skipped;     /* The last step passed over a caller that cannot be found. */
	struct opd_site site; /* What is known about @address. */
	bool has_passed_go;   /* This frame or an earlier one is Go's. */
	bool is_in_chain;     /* The walk has left the copy and follows the kernel's chain. */
	size_t chain_index;   /* The next return address in that chain. */
	bool has_registers_in_chain; /* The stack and frame pointers have kept up with the chain. */
};

/* Reads the word at @address. Returns false, with *@value unchanged, if it was not copied. */
static inline bool opd_read_word(const struct opd_walker *walker, uint64_t address, uint64_t *value)
{
	return opd_memory_read(&walker->walk->stack, address, walker->arch->word_size, value);
}

void opd_move_to(struct opd_walker *walker, uint64_t address, bool is_return);

/* Steps to the caller by @rule. If that fails, @walker is unchanged and can try another way. */
enum opd_walk_ending opd_step_by_rule(struct opd_walker *walker, const struct opd_rule *rule);

/*
 * Steps to the caller by the frame pointer, or along the chain if that points outside the copy.
 * With @may_switch_stacks it may point anywhere, and otherwise only a little up the stack.
 */
enum opd_walk_ending opd_step_by_frame_pointer(struct opd_walker *walker, bool may_switch_stacks);

/* Whether the frame pointer is known, and points a little up the stack. */
bool opd_is_frame_pointer_near(const struct opd_walker *walker);

/* Whether @rule has the caller's frame pointer saved just below the return address. */
bool opd_has_frame_record(const struct opd_arch *arch, const struct opd_rule *rule);

/* Whether @rule shows that its function has set up a frame pointer that leads to its caller. */
bool opd_keeps_frame_pointer(const struct opd_arch *arch, const struct opd_rule *rule);

/* Whether the function has put nothing on the stack since it was called. */
bool opd_has_no_frame(const struct opd_arch *arch, const struct opd_rule *rule);
