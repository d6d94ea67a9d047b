/* Merges the script frames of a sample with its machine frames. */
#pragma once

#include "daemon/language/languages.h"

/* What became of the script frames of a sample. A sample of a native program has no bits. */
enum opd_script_outcome {
	OPD_SCRIPT_FOUND = 1,
	OPD_SCRIPT_IN_DOUBT = 2,   /* Some of them are not known. */
	OPD_SCRIPT_READ_LATER = 4, /* They were read after the sample. */
	OPD_SCRIPT_UNREAD = 8,	   /* The virtual machine has a problem, so there are none. */
};

struct opd_merged_stack {
	struct opd_location *frames; /* The caller gives room for @most. */
	size_t most;
	struct opd_image *unknown_caller;

	size_t depth;
	bool is_cut; /* There were more than @most. */
	unsigned outcome;
};

/* Returns the first of the @depth @frames that is in a script, or NULL. */
static inline const struct opd_location *opd_innermost_script(const struct opd_location *frames,
							      size_t depth)
{
	for (size_t i = 0; i < depth; i++) {
		if (frames[i].image->description.kind == OP_IMAGE_SCRIPT)
			return &frames[i];
	}
	return NULL;
}

struct opd_script_stack;

struct opd_script_stack *opd_script_stack_new(void);
void opd_script_stack_free(struct opd_script_stack *stack);

/* Fills in @merged with the machine frames of @sample, and the script frames that @vm gives. */
void opd_script_stack_merge(struct opd_script_stack *stack, struct opd_vm *vm,
			    const struct opd_script_sample *sample,
			    struct opd_merged_stack *merged);
