/*
 * A module gives its frames while it holds its machine's lock, which the drain thread may be
 * waiting for. So they are only copied then, and are located and merged afterwards, as language.h
 * describes.
 *
 * Script frames may reach further than a walk that was cut. They then follow its last frame, with
 * [unknown caller] between unless that frame is the machine's own.
 */

#include "daemon/collect/script_stack.h"

struct given {
	size_t at;
	struct opd_script_frame frame;
};

struct opd_script_stack {
	struct opd_script_sink sink;
	size_t count, most; /* The sample's machine frames, and the script frames wanted. */
	GArray *given;
	GStringChunk *strings;
	bool is_omitted[OPD_DEEPEST_STACK];
};

struct opd_script_stack *opd_script_stack_new(void)
{
	struct opd_script_stack *stack = g_new0(struct opd_script_stack, 1);

	stack->given = g_array_new(FALSE, FALSE, sizeof(struct given));
	stack->strings = g_string_chunk_new(16384);
	return stack;
}

void opd_script_stack_free(struct opd_script_stack *stack)
{
	g_array_unref(stack->given);
	g_string_chunk_free(stack->strings);
	g_free(stack);
}

static const char *copy_text(struct opd_script_stack *stack, const char *text)
{
	return text && *text
		       ? g_string_chunk_insert_len(stack->strings, text,
						   (gssize)strnlen(text, OPD_LONGEST_SCRIPT_NAME))
		       : NULL;
}

static bool add(struct opd_script_sink *sink, size_t at, const struct opd_script_frame *frame)
{
	struct opd_script_stack *stack = (struct opd_script_stack *)sink;
	struct given given = { .at = MIN(at, stack->count), .frame = *frame };

	if (stack->given->len == stack->most)
		return false;
	given.frame.function = copy_text(stack, frame->function);
	given.frame.file = copy_text(stack, frame->file);
	g_array_append_val(stack->given, given);
	return stack->given->len < stack->most;
}

static void omit(struct opd_script_sink *sink, size_t at)
{
	struct opd_script_stack *stack = (struct opd_script_stack *)sink;

	if (at < stack->count)
		stack->is_omitted[at] = true;
}

static void append(struct opd_merged_stack *merged, struct opd_location location)
{
	merged->is_cut |= merged->depth == merged->most;
	if (!merged->is_cut)
		merged->frames[merged->depth++] = location;
}

/* Appends the machine frames from *@next up to @end. */
static void append_machine_frames(const struct opd_script_stack *stack,
				  const struct opd_script_sample *sample, size_t *next, size_t end,
				  struct opd_merged_stack *merged)
{
	for (; *next < MIN(end, sample->count); ++*next) {
		if (!stack->is_omitted[*next])
			append(merged, sample->locations[*next]);
	}
}

/*
 * Generated code gives way to its script frames. Only a leaf whose runtime has published its bytes
 * stays, as a part of the machine, so that its instructions can be annotated.
 */
static void replace_generated(struct opd_script_stack *stack,
			      const struct opd_script_sample *sample, size_t at)
{
	struct opd_image *image = at < sample->count ? sample->locations[at].image : NULL;

	if (image && image->jit &&
	    (at || !image->description.is_interpreter || !opd_jit_has_dump(image->jit)))
		stack->is_omitted[at] = true;
}

static bool needs_unknown_caller(const struct opd_script_sample *sample,
				 const struct opd_merged_stack *merged)
{
	const struct opd_image *last =
		merged->depth ? merged->frames[merged->depth - 1].image : NULL;

	return !sample->is_whole && !sample->wants_only_innermost && last &&
	       !last->description.is_interpreter && last->description.kind != OP_IMAGE_SCRIPT &&
	       last != merged->unknown_caller;
}

void opd_script_stack_merge(struct opd_script_stack *stack, struct opd_vm *vm,
			    const struct opd_script_sample *sample, struct opd_merged_stack *merged)
{
	size_t next = 0;

	stack->sink = (struct opd_script_sink){ .add = add, .omit = omit };
	stack->count = sample->count;
	/* One more than fits shows that the stack is cut. */
	stack->most = sample->wants_only_innermost ? 1 : merged->most + 1;
	memset(stack->is_omitted, 0, sample->count);
	g_array_set_size(stack->given, 0);
	g_string_chunk_clear(stack->strings);
	opd_vm_give_frames(vm, sample, &stack->sink);
	for (guint i = 0; i < stack->given->len; i++) {
		const struct given *given = &g_array_index(stack->given, struct given, i);

		replace_generated(stack, sample, given->at);
		append_machine_frames(stack, sample, &next, given->at + 1, merged);
		if (given->at == sample->count && needs_unknown_caller(sample, merged))
			append(merged, (struct opd_location){ .image = merged->unknown_caller });
		append(merged, opd_vm_locate(vm, &given->frame));
		if (merged->is_cut)
			break;
		merged->outcome |= OPD_SCRIPT_FOUND |
				   (given->frame.function ? 0 : OPD_SCRIPT_IN_DOUBT) |
				   (stack->sink.was_read_later ? OPD_SCRIPT_READ_LATER : 0);
	}
	append_machine_frames(stack, sample, &next, sample->count, merged);
	if (!merged->depth && sample->count)
		append(merged, sample->locations[0]);
}
