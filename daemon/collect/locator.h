/*
 * Turns a sample into a stack of images and offsets. The frames of a result belong to the locator,
 * and are valid until its next call.
 */
#pragma once

#include "daemon/collect/script_stack.h"
#include "daemon/tasks/kernel.h"
#include "daemon/tasks/tasks.h"
#include "daemon/unwind/walk.h"

/* A stack may end in [truncated], and in the marker of scripts that could not be read. */
#define OPD_MOST_FRAMES (OPD_DEEPEST_STACK + 2)

struct opd_stack {
	const struct opd_location *frames; /* The leaf first. There is at least one. */
	size_t depth;
	bool is_unmapped; /* The leaf is in no known mapping. */
	/* The OP_COUNT_STACKS_* counter that says whether the stack is whole, or else why not. */
	enum op_counter ending;
	unsigned script_outcome; /* enum opd_script_outcome bits */
	bool is_on_fiber; /* It is whole because no caller is left, not because it reached start
			     code. */
};

struct opd_locator;

/*
 * @arch is that of the samples, or NULL if their stacks cannot be walked. With @is_import no ring
 * is filling up, so it waits for debug files however long they take.
 */
struct opd_locator *opd_locator_new(struct opd_tasks *tasks, struct opd_kernel *kernel,
				    const struct opd_arch *arch, bool is_import);
void opd_locator_free(struct opd_locator *locator);

/*
 * Lets it read the memory of the processes, which have to run here and now. That gives walks their
 * generated code, and fills the holes in their stacks.
 */
void opd_locator_read_memory(struct opd_locator *locator);

/* Has it add the script frames of the machines in @languages, which must outlive it. */
void opd_locator_use_languages(struct opd_locator *locator, struct opd_languages *languages);

/* Copies such code while its process lives. The tasks have applied the OPD_MAPPING @record. */
void opd_locator_note_mapping(struct opd_locator *locator, const struct opd_record *record);

/* Returns the one frame in which the sample @record of @thread was taken. */
struct opd_stack opd_locate_leaf(struct opd_locator *locator, const struct opd_record *record,
				 struct opd_thread *thread);

/* Returns what a recording without stacks keeps: the leaf, and the innermost script frame. */
struct opd_stack opd_locate_flat(struct opd_locator *locator, const struct opd_record *record,
				 struct opd_thread *thread);

/* Returns the leaf of the sample @record and its callers, up to @most frames and a placeholder. */
struct opd_stack opd_locate_stack(struct opd_locator *locator, const struct opd_record *record,
				  struct opd_thread *thread, size_t most);

/* Returns up to @most user frames, from the registers and stack of @record alone. */
struct opd_stack opd_locate_user_stack(struct opd_locator *locator, const struct opd_record *record,
				       struct opd_thread *thread, size_t most);

/* The walk of the user stack in the last result. It lasts as long as that, and its record, do. */
struct opd_last_walk {
	const struct opd_walk *walk;
	const struct opd_walked_frame *frames;
	size_t count; /* 0 if there was none. */
	enum opd_walk_ending ending;
};

struct opd_last_walk opd_locator_last_walk(const struct opd_locator *locator);

/*
 * Locates a sample whose interrupt came late, in the mode that its event does not count. An event
 * of user code goes to where the kernel was entered. Where the kernel was left is not known, so an
 * event of the kernel gets a placeholder. Callers are added if the sample @has_stack.
 */
struct opd_stack opd_locate_skid(struct opd_locator *locator, const struct opd_record *record,
				 struct opd_thread *thread, bool has_stack, size_t most);

/*
 * Puts @leaf in place of the first @count frames of @stack, which is the last result. If
 * @is_caller_unknown, a placeholder follows it, and the stack counts as cut if nothing else is
 * left.
 */
struct opd_stack opd_replace_leaf(struct opd_locator *locator, struct opd_stack stack, size_t count,
				  struct opd_location leaf, bool is_caller_unknown);

/* Returns a frame for the entry of each function in the call path of an OPD_TRACE_DELTA. */
struct opd_stack opd_locate_functions(struct opd_locator *locator, const struct opd_record *record,
				      struct opd_thread *thread);
