/*
 * A frame is an image and an offset in it. An address is turned into one by the mappings that its
 * process had at the time of the sample, or by the kernel's symbols.
 *
 * A stack is built from the leaf outwards, in up to three parts:
 *
 *   1. The leaf, at the sample's own address.
 *   2. For a sample in the kernel, its callers there, from the kernel's call chain.
 *   3. The user's frames. The walker finds them in the copy of the stack. A sample may have no
 *      registers, and the walker then checks the user part of the kernel's call chain.
 *
 * If the process has a virtual machine, its script frames are then merged with the user's.
 *
 * A caller's address is a return address, which can lie past the end of the calling function. It is
 * looked up one byte earlier, and its frame has is_return set.
 *
 * No frame is guessed. A stack that does not reach its root ends in [truncated], and its ending
 * says why. An address in no mapping becomes [unmapped]. A caller that is known to exist but cannot
 * be found becomes [unknown caller].
 */

#include "daemon/collect/locator.h"

#include <linux/perf_event.h>

#include "daemon/collect/changing_code.h"
#include "daemon/collect/generated_code.h"
#include "daemon/collect/stack_holes.h"
#include "daemon/unwind/derive/deriver.h"
#include "daemon/unwind/rules.h"
#include "daemon/unwind/walker.h"

#define RULE_BUDGET_BYTES (3 << 20)
#define SHORTEST_RULE_CACHE_NS (60 * OP_SECOND)

/* Without stacks, the walk serves only to reach the innermost script frame. */
#define DEEPEST_FLAT_WALK 32

static const enum op_counter ending_counters[] = {
	[OPD_WALK_WHOLE] = OP_COUNT_STACKS_WHOLE,
	[OPD_WALK_FIBER] = OP_COUNT_STACKS_WHOLE,
	[OPD_WALK_COPY_ENDED] = OP_COUNT_STACKS_COPY_ENDED,
	[OPD_WALK_NO_RULE] = OP_COUNT_STACKS_NO_RULE,
	[OPD_WALK_BAD_ADDRESS] = OP_COUNT_STACKS_BAD_ADDRESS,
	[OPD_WALK_TOO_DEEP] = OP_COUNT_STACKS_TOO_DEEP,
};

struct opd_locator {
	struct opd_tasks *tasks;
	struct opd_kernel *kernel;
	const struct opd_arch *machine; /* The architecture of the machine, or NULL. */
	struct opd_deriver *deriver, *deriver_of_generated;
	struct opd_debug_reader *debug_reader;
	struct opd_rule_budget *rule_budget;
	/* These three are NULL unless the memory of processes is to be read. */
	struct opd_generated_code *generated;
	struct opd_changing_code *changing;
	struct opd_stack_holes *holes;
	struct opd_languages *languages; /* NULL unless the recording is live. */
	struct opd_script_stack *script_stack;
	struct opd_image *unmapped, *guest, *skid, *truncated, *skipped; /* The placeholders. */

	/* The sample that is being located. */
	const struct opd_record *record;
	struct opd_thread *thread;
	struct opd_vm *vm; /* That of its process, if it can give frames. */
	uint64_t time;
	const struct opd_arch *arch; /* That of its process. */
	struct opd_mapping last; /* The last mapping found. Most callers are in their callee's. */
	bool is_on_fiber;
	size_t depth; /* How many of @frames are filled in. */
	struct opd_location frames[OPD_MOST_FRAMES];
	/* The walk of its user stack, and the frames that it found, which are the last of @frames.
	 */
	struct opd_walk walk;
	size_t walked_count;
	enum opd_walk_ending walk_ending;
	struct opd_walked_frame walked[OPD_DEEPEST_STACK];
	struct opd_location unmerged[OPD_DEEPEST_STACK];
};

struct opd_locator *opd_locator_new(struct opd_tasks *tasks, struct opd_kernel *kernel,
				    const struct opd_arch *arch, bool is_import)
{
	struct opd_locator *locator = g_new0(struct opd_locator, 1);

	locator->tasks = tasks;
	locator->kernel = kernel;
	locator->machine = arch;
	locator->debug_reader = opd_debug_reader_new(is_import);
	locator->rule_budget = opd_rule_budget_new(RULE_BUDGET_BYTES, SHORTEST_RULE_CACHE_NS);
	locator->deriver = opd_deriver_new();
	locator->deriver_of_generated = opd_deriver_new();
	locator->unmapped = opd_image_new(OP_IMAGE_PLACEHOLDER, OP_PLACEHOLDER_UNMAPPED);
	locator->guest = opd_image_new(OP_IMAGE_PLACEHOLDER, OP_PLACEHOLDER_GUEST);
	locator->skid = opd_image_new(OP_IMAGE_PLACEHOLDER, OP_PLACEHOLDER_SKID);
	locator->truncated = opd_image_new(OP_IMAGE_PLACEHOLDER, OP_PLACEHOLDER_TRUNCATED);
	locator->skipped = opd_image_new(OP_IMAGE_PLACEHOLDER, OP_PLACEHOLDER_SKIPPED);
	return locator;
}

void opd_locator_free(struct opd_locator *locator)
{
	opd_image_unref(locator->unmapped);
	opd_image_unref(locator->guest);
	opd_image_unref(locator->skid);
	opd_image_unref(locator->truncated);
	opd_image_unref(locator->skipped);
	opd_deriver_free(locator->deriver);
	opd_deriver_free(locator->deriver_of_generated);
	opd_debug_reader_free(locator->debug_reader);
	g_rc_box_release(locator->rule_budget);
	g_clear_pointer(&locator->generated, opd_generated_code_free);
	g_clear_pointer(&locator->changing, opd_changing_code_free);
	g_clear_pointer(&locator->holes, opd_stack_holes_free);
	g_clear_pointer(&locator->script_stack, opd_script_stack_free);
	g_free(locator);
}

void opd_locator_read_memory(struct opd_locator *locator)
{
	if (locator->generated)
		return;
	locator->generated = opd_generated_code_new();
	locator->changing = opd_changing_code_new();
	locator->holes = opd_stack_holes_new();
}

void opd_locator_use_languages(struct opd_locator *locator, struct opd_languages *languages)
{
	locator->languages = languages;
	locator->script_stack = opd_script_stack_new();
}

static const struct opd_code *find_generated(struct opd_locator *locator,
					     const struct opd_thread *thread,
					     const struct opd_mapping *mapping)
{
	if (!locator->generated || !mapping || !mapping->image->jit)
		return NULL;
	return opd_generated_code_find(locator->generated, thread->tid, mapping, locator->arch);
}

void opd_locator_note_mapping(struct opd_locator *locator, const struct opd_record *record)
{
	if (!locator->generated || !opd_is_anonymous(record->text) ||
	    !opd_tasks_knows(locator->tasks, record))
		return;

	const struct opd_thread *thread = opd_tasks_thread(locator->tasks, record);

	opd_generated_code_advance(locator->generated, record->time);
	find_generated(locator, thread,
		       opd_space_find(&thread->process->space, record->mapped.start, record->time));
}

/* Returns the frame for an address that is surely code, so /proc is asked if no mapping has it. */
static inline struct opd_location find_in_process(struct opd_locator *locator,
						  struct opd_thread *thread, uint64_t address,
						  uint64_t time)
{
	const struct opd_mapping *mapping =
		opd_tasks_find_mapping(locator->tasks, thread, address, time);

	return mapping ? opd_mapping_locate(mapping, address)
		       : (struct opd_location){ .image = locator->unmapped };
}

static struct opd_location find_leaf(struct opd_locator *locator, const struct opd_record *record,
				     struct opd_thread *thread)
{
	uint64_t address = record->sample.address;

	if (record->sample.mode == OPD_MODE_GUEST)
		return (struct opd_location){ .image = locator->guest };
	if (record->sample.mode == OPD_MODE_KERNEL)
		return opd_kernel_locate(locator->kernel, address, record->time);
	return find_in_process(locator, thread, address, record->time);
}

struct opd_stack opd_locate_leaf(struct opd_locator *locator, const struct opd_record *record,
				 struct opd_thread *thread)
{
	locator->frames[0] = find_leaf(locator, record, thread);
	return (struct opd_stack){
		.frames = locator->frames,
		.depth = 1,
		.is_unmapped = locator->frames->image == locator->unmapped,
		.ending = OP_COUNT_STACKS_WHOLE,
	};
}

/* Returns the frame for a user address. Its image is NULL if nothing is mapped there. */
static struct opd_location locate_user(struct opd_locator *locator, uint64_t address,
				       bool is_return)
{
	uint64_t inside = address - is_return;

	if (inside < locator->last.start || inside >= locator->last.end ||
	    opd_moved_text_is_pending(&locator->thread->process->moved)) {
		const struct opd_mapping *mapping =
			opd_process_find(locator->thread->process, inside, locator->time);

		if (!mapping)
			return (struct opd_location){ 0 };
		locator->last = *mapping;
	}

	struct opd_location location = opd_mapping_locate(&locator->last, address);

	location.is_return = is_return;
	return location;
}

/* Whether @image has an open file with code of the sample's architecture. */
static bool is_readable(const struct opd_locator *locator, const struct opd_image *image)
{
	return image->elf && !image->is_let_go &&
	       image->elf->header.e_machine == locator->arch->machine;
}

/* Tells the walker how to leave the code at @address. */
static struct opd_site describe(void *data, uint64_t address, bool is_return)
{
	struct opd_locator *locator = data;
	struct opd_location location = locate_user(locator, address, is_return);
	struct opd_image *image = location.image;

	if (!image || !is_readable(locator, image))
		return (struct opd_site){ .is_code = image != NULL,
					  .is_generated = image && image->jit };
	if (!image->rules) {
		struct op_debug_search search = { .path = image->path,
						  .root = image->root,
						  .directories = image->folders };

		image->rules = opd_rules_new(locator->arch, image->elf, opd_image_describe(image));
		opd_rules_use_debug_file(image->rules, locator->debug_reader, search);
		opd_rules_use_budget(image->rules, locator->rule_budget);
	}
	return opd_rules_find(image->rules, location.offset, is_return);
}

/* Gives the walker the instructions at @address, which it has had described. */
static const struct opd_code *find_code(void *data, uint64_t address, uint64_t *own_address)
{
	struct opd_locator *locator = data;
	struct opd_location location = locate_user(locator, address, false);
	struct opd_image *image = location.image;

	*own_address = address;
	if (image && image->jit && locator->generated) {
		const struct opd_code *code =
			find_generated(locator, locator->thread, &locator->last);

		return code ? code
			    : opd_changing_code_find(locator->changing, &locator->last, address,
						     locator->arch);
	}
	if (!image || !image->rules || !is_readable(locator, image))
		return NULL;
	return opd_rules_find_code(image->rules, location.offset, own_address);
}

static bool step_in_vm(void *data, struct opd_walker *walker, enum opd_walk_ending *ending)
{
	struct opd_locator *locator = data;

	return opd_vm_step(locator->vm, locator->record, walker, ending);
}

/*
 * Returns the callers in the part of the kernel's chain that the entry @context opens, or NULL if
 * there are none. The first address of a part is no caller: it is where the thread was.
 */
static const uint64_t *callers_in(const struct opd_sample *sample, uint64_t context, size_t *count)
{
	size_t start = 0;

	while (start < sample->chain_length && sample->chain[start++] != context)
		continue;

	size_t end = ++start;

	while (end < sample->chain_length && sample->chain[end] < PERF_CONTEXT_MAX)
		end++;
	*count = end - start;
	return *count ? sample->chain + start : NULL;
}

static enum op_counter add_kernel_callers(struct opd_locator *locator,
					  const struct opd_sample *sample, size_t most)
{
	size_t count;
	const uint64_t *callers = callers_in(sample, PERF_CONTEXT_KERNEL, &count);

	for (size_t i = 0; i < count; i++) {
		if (locator->depth == most)
			return OP_COUNT_STACKS_TOO_DEEP;

		struct opd_location *location = &locator->frames[locator->depth++];

		*location = opd_kernel_locate(locator->kernel, callers[i] - 1, locator->time);
		/* A known offset goes back to the return address. */
		location->is_return = location->offset != UINT64_MAX;
		location->offset += location->is_return;
	}
	return count + 1 >= PERF_MAX_STACK_DEPTH ? OP_COUNT_STACKS_TOO_DEEP : OP_COUNT_STACKS_WHOLE;
}

/*
 * Returns the architecture of the user code at @address, or NULL if its stacks cannot be walked.
 * Only registers from perf_event say that they are 32-bit, so the file there is asked too.
 */
static const struct opd_arch *find_arch(struct opd_locator *locator,
					const struct opd_sample *sample, uint64_t address)
{
	if (!locator->machine)
		return NULL;

	const struct opd_image *image =
		address <= UINT32_MAX ? locate_user(locator, address, false).image : NULL;
	bool is_32_bit = sample->is_32_bit ||
			 (image && image->elf && image->elf->header.e_machine == EM_386);

	return is_32_bit ? locator->machine->compat : locator->machine;
}

static bool is_missing_file(const struct opd_image *image)
{
	return image && image->description.kind == OP_IMAGE_FILE && !image->elf;
}

/* A short copy can also show as a register that is lost, or as a chain that goes astray. */
static bool may_need_more_stack(enum opd_walk_ending ending)
{
	return ending == OPD_WALK_COPY_ENDED || ending == OPD_WALK_NO_RULE ||
	       ending == OPD_WALK_BAD_ADDRESS;
}

/* Does what opd_walk_stack() does, for a sample that has its frames already. */
static size_t take_walked(struct opd_locator *locator, const struct opd_sample *sample, size_t most,
			  enum opd_walk_ending *ending)
{
	size_t count = 0;

	*ending = sample->is_on_fiber ? OPD_WALK_FIBER : OPD_WALK_WHOLE;
	for (; count < sample->chain_length / 2; count++) {
		uint64_t address = sample->chain[2 * count];
		bool is_code = (address > locator->last.start && address < locator->last.end) ||
			       locate_user(locator, address, count).image;

		if (count == most || !is_code) {
			*ending = count == most ? OPD_WALK_TOO_DEEP : OPD_WALK_BAD_ADDRESS;
			break;
		}

		struct opd_walked_frame *frame = &locator->walked[count];

		frame->address = address;
		frame->is_return = count;
		frame->registers.known = 0;
		opd_register_set(&frame->registers, locator->arch->stack_pointer,
				 sample->chain[2 * count + 1]);
	}
	return count;
}

/*
 * Walks the user stack from @address. For a sample in user code, the walk's first frame is the leaf
 * again.
 */
static enum op_counter add_user_frames(struct opd_locator *locator, const struct opd_sample *sample,
				       uint64_t address, size_t most)
{
	const struct opd_arch *arch = locator->arch;
	struct opd_walk walk = {
		.arch = arch,
		.registers =
			opd_registers_from_perf(arch, sample->register_mask, sample->registers),
		.has_stack_end = sample->has_stack_end,
		.has_only_chain = !sample->register_mask,
		.end_of_code =
			arch->signs_pointers ? opd_space_end(&locator->thread->process->space) : 0,
		.describe = describe,
		.find_code = find_code,
		.step_in_vm = locator->vm ? step_in_vm : NULL,
		.data = locator,
		.deriver = locator->deriver,
		.deriver_of_generated = locator->deriver_of_generated,
	};
	size_t first = sample->mode == OPD_MODE_USER; /* The first walked frame that is new. */
	enum opd_walk_ending ending;

	opd_register_set(&walk.registers, arch->program_counter, address);
	/* A counter that interrupts the kernel on x86 gives all ones for those it cannot know. */
	for (unsigned number = 0; number < OPD_REGISTERS; number++) {
		if (arch->call_size && walk.registers.values[number] == UINT64_MAX)
			walk.registers.known &= ~(UINT64_C(1) << number);
	}
	walk.stack = (struct opd_memory){ .start = walk.registers.values[arch->stack_pointer],
					  .bytes = sample->stack,
					  .size = sample->stack_size };
	walk.chain = callers_in(sample, PERF_CONTEXT_USER, &walk.chain_length);
	walk.is_chain_full = locator->depth - first + 1 + walk.chain_length >= PERF_MAX_STACK_DEPTH;

	size_t room = most - locator->depth + first;
	size_t count = sample->is_walked ? take_walked(locator, sample, room, &ending)
					 : opd_walk_stack(&walk, locator->walked, room, &ending);

	for (size_t i = first; i < count; i++) {
		const struct opd_walked_frame *frame = &locator->walked[i];

		locator->frames[locator->depth++] =
			frame->address ? locate_user(locator, frame->address, frame->is_return)
				       : (struct opd_location){ .image = locator->skipped };
	}
	locator->walk = walk;
	locator->walked_count = count;
	locator->walk_ending = ending;
	locator->is_on_fiber = ending == OPD_WALK_FIBER;
	if (locator->holes && sample->has_stack_end && may_need_more_stack(ending))
		opd_stack_holes_fill(locator->holes,
				     (struct opd_short_copy){
					     .tid = locator->thread->tid,
					     .time = locator->time,
					     .start = walk.stack.start,
					     .end = walk.stack.start + walk.stack.size,
				     });
	/* Only the rules of the file could show whether a bare chain has ended at its root. */
	if (walk.has_only_chain && ending == OPD_WALK_COPY_ENDED &&
	    is_missing_file(locator->frames[locator->depth - 1].image))
		return OP_COUNT_STACKS_NO_RULE;
	return ending_counters[ending];
}

/* Adds the kernel's chain from @first on, unchecked, for an architecture that cannot be walked. */
static enum op_counter add_user_chain(struct opd_locator *locator, const struct opd_sample *sample,
				      size_t first, size_t most)
{
	for (size_t i = first + (sample->mode == OPD_MODE_USER);
	     i < sample->chain_length && sample->chain[i]; i++) {
		struct opd_location location = locate_user(locator, sample->chain[i], i > first);

		if (!location.image)
			return OP_COUNT_STACKS_BAD_ADDRESS;
		if (locator->depth == most)
			return OP_COUNT_STACKS_TOO_DEEP;
		locator->frames[locator->depth++] = location;
	}
	return locator->depth == PERF_MAX_STACK_DEPTH ? OP_COUNT_STACKS_TOO_DEEP
						      : OP_COUNT_STACKS_WHOLE;
}

/* Returns whether @process is a kernel thread, which has no user frames. */
static bool is_kernel_thread(const struct opd_process *process)
{
	/* The pid -1 carries the kernel's name too, but is any task in its last moments. */
	if (!g_strcmp0(process->application, OP_KERNEL_PATH) && process->pid != UINT32_MAX)
		return true;
	/* An imported file shows a kernel thread only by its lack of mappings. */
	return process->lacks_program && !process->space.current;
}

/* Returns where the user registers of @sample say that the thread was. */
static uint64_t user_address(const struct opd_locator *locator, const struct opd_sample *sample)
{
	const struct opd_arch *arch = locator->machine;

	return opd_register_from_perf(arch, sample->register_mask, sample->registers,
				      arch->program_counter);
}

/* Adds the callers of the leaf, and returns the stack's ending. */
static enum op_counter add_callers(struct opd_locator *locator, const struct opd_sample *sample,
				   size_t most)
{
	const struct opd_process *process = locator->thread->process;
	/* The interrupt of a precise sample in user code may have come in the kernel. */
	enum op_counter ending = sample->mode == OPD_MODE_USER
					 ? OP_COUNT_STACKS_WHOLE
					 : add_kernel_callers(locator, sample, most);

	if (ending != OP_COUNT_STACKS_WHOLE ||
	    (sample->mode == OPD_MODE_KERNEL && is_kernel_thread(process)))
		return ending;
	for (size_t i = 0;
	     !sample->register_mask && process->application && i < sample->chain_length; i++) {
		if (sample->chain[i] != PERF_CONTEXT_USER || i + 1 == sample->chain_length)
			continue;
		locator->arch = find_arch(locator, sample, sample->chain[i + 1]);
		return locator->arch ? add_user_frames(locator, sample, sample->chain[i + 1], most)
				     : add_user_chain(locator, sample, i + 1, most);
	}
	/* During an exec, the registers are still those of the old program. */
	if (!sample->register_mask || sample->mode == OPD_MODE_GUEST || !process->application ||
	    locator->time < process->mapped_at)
		return OP_COUNT_STACKS_NO_USER_STATE;
	if (!locator->machine)
		return OP_COUNT_STACKS_NO_RULE;

	uint64_t address =
		sample->mode == OPD_MODE_USER ? sample->address : user_address(locator, sample);

	locator->arch = find_arch(locator, sample, address);
	return locator->arch ? add_user_frames(locator, sample, address, most)
			     : OP_COUNT_STACKS_NO_RULE;
}

/* Merges the script frames of the sample into @stack, which may then have up to @most frames. */
static void add_script_frames(struct opd_locator *locator, struct opd_stack *stack, size_t most,
			      bool is_flat)
{
	size_t start = locator->depth - locator->walked_count;
	struct opd_script_sample sample = {
		.record = locator->record,
		.walk = &locator->walk,
		.frames = locator->walked,
		.locations = memcpy(locator->unmerged, locator->frames + start,
				    locator->walked_count * sizeof(*locator->frames)),
		.count = locator->walked_count,
		.is_whole = stack->ending == OP_COUNT_STACKS_WHOLE,
		.wants_only_innermost = is_flat,
	};
	struct opd_merged_stack merged = { .frames = locator->frames + start,
					   .most = most - start,
					   .unknown_caller = locator->skipped };

	if (!merged.most || (!sample.count && !locator->record->sample.capture))
		return;
	if (!sample.count)
		locator->walk = (struct opd_walk){ .arch = locator->machine };
	opd_script_stack_merge(locator->script_stack, locator->vm, &sample, &merged);
	locator->depth = start + merged.depth;
	stack->script_outcome = merged.outcome;
	if (merged.is_cut)
		stack->ending = OP_COUNT_STACKS_TOO_DEEP;
}

/* Starts on the sample @record. Returns the marker for it if its scripts cannot be read. */
static struct opd_image *begin_sample(struct opd_locator *locator, const struct opd_record *record,
				      struct opd_thread *thread)
{
	struct opd_vm *vm = opd_languages_find(locator->languages, thread->process);
	struct opd_image *marker = vm ? opd_vm_begin_sample(vm, record) : NULL;

	locator->record = record;
	locator->thread = thread;
	locator->vm = marker ? NULL : vm;
	locator->time = record->time;
	locator->last = (struct opd_mapping){ 0 };
	locator->depth = 1;
	locator->walked_count = 0;
	locator->is_on_fiber = false;
	if (locator->generated) {
		opd_generated_code_advance(locator->generated, record->time);
		opd_changing_code_advance(locator->changing, thread, record->time);
	}
	return marker;
}

static struct opd_stack end_sample(struct opd_locator *locator, struct opd_stack stack,
				   struct opd_image *marker)
{
	if (marker) {
		locator->frames[locator->depth++] = (struct opd_location){ .image = marker };
		stack.script_outcome = OPD_SCRIPT_UNREAD;
	}
	stack.depth = locator->depth;
	return stack;
}

struct opd_stack opd_locate_stack(struct opd_locator *locator, const struct opd_record *record,
				  struct opd_thread *thread, size_t most)
{
	struct opd_stack stack = opd_locate_leaf(locator, record, thread);
	struct opd_image *marker = begin_sample(locator, record, thread);

	most = CLAMP(most, 1, OPD_DEEPEST_STACK);
	stack.ending = add_callers(locator, &record->sample, most);
	if (locator->vm)
		add_script_frames(locator, &stack, most, false);
	if (stack.ending == OP_COUNT_STACKS_COPY_ENDED && record->sample.is_shed)
		stack.ending = OP_COUNT_STACKS_SHED;
	if (stack.ending != OP_COUNT_STACKS_WHOLE)
		locator->frames[locator->depth++] =
			(struct opd_location){ .image = locator->truncated };
	stack.is_on_fiber = locator->is_on_fiber;
	return end_sample(locator, stack, marker);
}

struct opd_stack opd_locate_flat(struct opd_locator *locator, const struct opd_record *record,
				 struct opd_thread *thread)
{
	struct opd_stack stack = opd_locate_leaf(locator, record, thread);

	if (!opd_languages_find(locator->languages, thread->process))
		return stack;

	struct opd_image *marker = begin_sample(locator, record, thread);

	if (!locator->vm)
		return end_sample(locator, stack, marker);

	struct opd_stack walked = {
		.ending = add_callers(locator, &record->sample, DEEPEST_FLAT_WALK),
	};

	add_script_frames(locator, &walked, DEEPEST_FLAT_WALK + 1, true);

	const struct opd_location *script = opd_innermost_script(locator->frames, locator->depth);

	if (script && script != locator->frames)
		locator->frames[stack.depth++] = *script;
	stack.script_outcome = walked.script_outcome;
	return stack;
}

/* Returns @record as if it had been taken where its user registers point. */
static struct opd_record in_user_code(const struct opd_locator *locator,
				      const struct opd_record *record)
{
	struct opd_record user = *record;

	user.sample.mode = OPD_MODE_USER;
	user.sample.address = user_address(locator, &record->sample);
	return user;
}

struct opd_stack opd_locate_user_stack(struct opd_locator *locator, const struct opd_record *record,
				       struct opd_thread *thread, size_t most)
{
	struct opd_record user = in_user_code(locator, record);

	return opd_locate_stack(locator, &user, thread, most);
}

struct opd_last_walk opd_locator_last_walk(const struct opd_locator *locator)
{
	return (struct opd_last_walk){ .walk = &locator->walk,
				       .frames = locator->walked,
				       .count = locator->walked_count,
				       .ending = locator->walk_ending };
}

struct opd_stack opd_locate_skid(struct opd_locator *locator, const struct opd_record *record,
				 struct opd_thread *thread, bool has_stack, size_t most)
{
	bool is_of_user_code = record->sample.mode == OPD_MODE_KERNEL;
	struct opd_stack stack = { .frames = locator->frames,
				   .ending = OP_COUNT_STACKS_NO_USER_STATE };

	if (is_of_user_code && record->sample.register_mask && locator->machine) {
		struct opd_record user = in_user_code(locator, record);

		return has_stack ? opd_locate_stack(locator, &user, thread, most)
				 : opd_locate_flat(locator, &user, thread);
	}
	/* The user stack is still the one from which the kernel was entered. */
	if (has_stack && !is_of_user_code && most > 1)
		stack = opd_locate_stack(locator, record, thread, MIN(most, OPD_DEEPEST_STACK) - 1);
	else if (has_stack)
		locator->frames[stack.depth++] =
			(struct opd_location){ .image = locator->truncated };
	memmove(locator->frames + 1, locator->frames, stack.depth++ * sizeof(*locator->frames));
	locator->frames[0] = (struct opd_location){ .image = locator->skid };
	stack.is_unmapped = false;
	return stack;
}

struct opd_stack opd_replace_leaf(struct opd_locator *locator, struct opd_stack stack, size_t count,
				  struct opd_location leaf, bool is_caller_unknown)
{
	struct opd_location *frames = locator->frames;
	size_t start = 1 + is_caller_unknown, kept = stack.depth - count;

	if (is_caller_unknown && (!kept || start + kept > G_N_ELEMENTS(locator->frames))) {
		frames[start] = (struct opd_location){ .image = locator->truncated };
		kept = 1;
		stack.ending = OP_COUNT_STACKS_MOVED_ON;
		stack.is_on_fiber = false;
	} else {
		memmove(frames + start, frames + count, kept * sizeof(*frames));
	}
	frames[0] = leaf;
	if (is_caller_unknown)
		frames[1] = (struct opd_location){ .image = locator->skipped };
	stack.depth = start + kept;
	stack.is_unmapped = leaf.image == locator->unmapped;
	if (stack.script_outcome & OPD_SCRIPT_FOUND && !opd_innermost_script(frames, stack.depth))
		stack.script_outcome = 0;
	return stack;
}

struct opd_stack opd_locate_functions(struct opd_locator *locator, const struct opd_record *record,
				      struct opd_thread *thread)
{
	const struct opd_sample *sample = &record->sample;
	struct opd_stack stack = {
		.frames = locator->frames,
		.depth = MIN(sample->chain_length, OPD_DEEPEST_STACK),
		.ending = OP_COUNT_STACKS_WHOLE,
	};

	for (size_t i = 0; i < stack.depth; i++) {
		if (sample->chain[i]) {
			locator->frames[i] =
				find_in_process(locator, thread, sample->chain[i], record->time);
		} else {
			locator->frames[i] = (struct opd_location){ .image = locator->skipped };
			stack.ending = OP_COUNT_STACKS_TOO_DEEP;
		}
	}
	stack.is_unmapped = locator->frames->image == locator->unmapped;
	return stack;
}
