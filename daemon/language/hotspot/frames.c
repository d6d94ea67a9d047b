/*
 * HotSpot keeps Java frames on the thread's own stack, so the copy has them all. Each ends in the
 * caller's frame pointer and the return address, on both architectures:
 *
 *     compiled   sp -> | ... its blob's frame size ...              | saved fp | return |
 *     interpreted      | ... | bytecode | ... | Method | . | caller's sp | saved fp | return |
 *                                                                    fp -^
 *
 * Compiled code uses the frame pointer for data, and the interpreter takes room from its caller's
 * frame. So a step restores both the stack pointer and the frame pointer, and nothing else: Java
 * code preserves no other register.
 *
 * A frame that is being made or taken down is first run along its path (paths.c). It is then whole,
 * or gone with only the return address left. Stubs and adapters are run to their end in that way,
 * and their time goes to the Java code that called them.
 *
 * A step counts only if it leads up the stack, to an address at which a call returns.
 */

#include "daemon/language/hotspot/frames.h"

/* From the frame pointer of an interpreted frame. */
#define CALLERS_STACK_SLOT (-8)
#define METHOD_SLOT (-24)
#define RECORD_SIZE 16
/* A method has at most 65,535 locals, and as many operands. */
#define LARGEST_EXTENSION (2 << 20)
#define LARGEST_ARGUMENTS 4096

/* The interpreter's use of registers and of its frame, which HotSpot does not export. */
struct convention {
	unsigned method, bytecode, callers_stack;
	int bytecode_slot;
};

struct step {
	struct opd_jvm *jvm;
	struct opd_walker *walker;
	const struct opd_arch *arch;
	struct convention convention;
	const struct opd_jvm_site *site;
	struct opd_jvm_future future;
	GArray *frames;
};

struct caller {
	uint64_t address, stack, frame;
	bool has_frame;
};

static struct convention convention_of(const struct opd_jvm *jvm)
{
	if (jvm->arch->call_size)
		return (struct convention){
			.method = 3, .bytecode = 13, .callers_stack = 13, .bytecode_slot = -64
		};
	return (struct convention){ .method = 12,
				    .bytecode = 22,
				    .callers_stack = jvm->layout.version < 20 ? 13 : 19,
				    .bytecode_slot = -72 };
}

static void add_frame(struct step *step, struct opd_jvm_frame frame)
{
	opd_jvm_method_ref(frame.method);
	g_array_append_val(step->frames, frame);
}

static void add_frames_of(struct step *step, const struct opd_jvm_site *site)
{
	if (!site)
		add_frame(step, (struct opd_jvm_frame){ 0 });
	for (size_t i = 0; site && i < site->frame_count; i++)
		add_frame(step, site->frames[i]);
}

/* Returns the register @number at the end of the path, or 0 if it is not known. */
static uint64_t future_value(const struct step *step, unsigned number)
{
	uint64_t value = 0;

	opd_register_get(&step->future.registers, number, &value);
	return value;
}

static const struct opd_jvm_site *return_site(struct step *step, uint64_t word)
{
	const struct opd_jvm_site *site =
		opd_jvm_find_site(step->jvm, opd_walk_address(step->walker->walk, word), true);

	return site && site->is_return ? site : NULL;
}

static bool is_interpreted(const struct opd_jvm_site *site)
{
	return site && site->blob->kind == OPD_JVM_INTERPRETER &&
	       site->codelet.role != OPD_JVM_INTRINSIC;
}

/* Only stubs and the interpreter's intrinsics are called by code in a file. */
static bool may_be_called_from(struct step *step, uint64_t address)
{
	const struct opd_walk *walk = step->walker->walk;

	if (opd_jvm_has_code(step->jvm, address))
		return return_site(step, address);
	return step->site->blob->kind == OPD_JVM_STUB && address &&
	       walk->describe(walk->data, address, true).is_code;
}

static bool go_to(struct step *step, struct caller caller)
{
	struct opd_walker *walker = step->walker;
	const struct opd_arch *arch = step->arch;
	uint64_t lowest = walker->registers.values[arch->stack_pointer] + walker->is_return;

	if (step->jvm->wants_only_innermost && step->frames->len)
		return false;
	caller.address = opd_walk_address(walker->walk, caller.address);
	if (!may_be_called_from(step, caller.address))
		return false;
	/* On aarch64, an interpreted callee takes the room that its caller's operands leave. */
	if (caller.stack < lowest && is_interpreted(return_site(step, caller.address)))
		caller.stack = lowest;
	if (caller.stack < lowest)
		return false;
	walker->registers.known = 0;
	opd_register_set(&walker->registers, arch->stack_pointer, caller.stack);
	if (caller.has_frame)
		opd_register_set(&walker->registers, arch->frame_pointer, caller.frame);
	walker->came_by = OPD_BY_DERIVED_RULE;
	opd_move_to(walker, caller.address, true);
	return true;
}

/* Steps by the saved frame pointer and the return address at @record. */
static bool leave_by_record(struct step *step, uint64_t record, uint64_t callers_stack)
{
	struct caller caller = { .stack = callers_stack, .has_frame = true };

	return opd_jvm_future_word(&step->future, record, &caller.frame) &&
	       opd_jvm_future_word(&step->future, record + 8, &caller.address) &&
	       go_to(step, caller);
}

static bool leave_by_size(struct step *step)
{
	uint64_t top = future_value(step, step->arch->stack_pointer);
	uint64_t end = top + step->site->blob->frame_size;

	return top && end >= top + RECORD_SIZE && leave_by_record(step, end - RECORD_SIZE, end);
}

static bool leave_by_frame_pointer(struct step *step)
{
	uint64_t frame = future_value(step, step->arch->frame_pointer);

	return frame && leave_by_record(step, frame, frame + RECORD_SIZE);
}

/* Returns the caller of code that has no frame at the end of its path. */
static struct caller frameless_caller(struct step *step)
{
	const struct opd_arch *arch = step->arch;
	const struct opd_jvm_path *path = &step->site->path;
	uint64_t target = future_value(step, path->target);
	struct caller caller = { .stack = future_value(step, arch->stack_pointer) };

	caller.has_frame =
		opd_register_get(&step->future.registers, arch->frame_pointer, &caller.frame);
	/* The interpreter returns by a jump. */
	if (target &&
	    (path->end == OPD_JVM_RETURNS ||
	     (step->site->blob->kind == OPD_JVM_INTERPRETER && return_site(step, target)))) {
		caller.address = target;
	} else if (!arch->call_size) {
		caller.address = future_value(step, arch->return_register);
	} else if (caller.stack) {
		opd_jvm_future_word(&step->future, caller.stack, &caller.address);
		caller.stack += 8;
	}
	return caller;
}

static bool leave_glue(struct step *step)
{
	const struct opd_jvm_site *site = step->site;
	const struct opd_jvm_path *path = &site->path;
	enum opd_jvm_code kind = site->blob->kind;

	if (step->walker->is_return && site->blob->frame_size && leave_by_size(step))
		return true;
	if (step->future.has_left_copy)
		return false;
	opd_jvm_run_path(&step->future, step->arch, path);
	/* A stub that is too long to follow keeps a frame pointer. */
	if (!opd_jvm_has_left(path))
		return kind == OPD_JVM_STUB && !site->is_unread && leave_by_frame_pointer(step);

	struct caller caller = frameless_caller(step);
	uint64_t passed = future_value(step, step->convention.callers_stack);

	/* On the way into the interpreter, the arguments lie below the caller's stack pointer. */
	if ((kind == OPD_JVM_ADAPTER || kind == OPD_JVM_INTERPRETER) &&
	    path->end == OPD_JVM_JUMPS && passed - caller.stack <= LARGEST_ARGUMENTS)
		caller.stack = passed;
	return go_to(step, caller);
}

static bool leave_compiled(struct step *step)
{
	const struct opd_jvm_blob *blob = step->site->blob;
	const struct opd_jvm_path *path = &step->site->path;

	opd_jvm_run_path(&step->future, step->arch, path);
	/* A computed jump is a switch, unless the frame has been taken down for it. */
	if (opd_jvm_has_left(path) &&
	    (path->end != OPD_JVM_JUMPS || blob->kind == OPD_JVM_WRAPPER ||
	     (path->moves_stack && step->walker->address >= blob->frame_complete)))
		return go_to(step, frameless_caller(step));
	return blob->kind == OPD_JVM_WRAPPER ? leave_by_frame_pointer(step) : leave_by_size(step);
}

static bool has_bytecode(const struct opd_jvm_method *method, uint64_t address)
{
	return address - method->bytecodes < method->bytecode_size;
}

/*
 * The frame has the place of its last call, and the register has that of the running bytecode. A
 * method that has neither among its bytecodes is not the one that the frame had.
 */
static struct opd_jvm_frame interpreted_frame(struct step *step, uint64_t frame)
{
	uint64_t address = 0, saved = 0, running = 0;

	opd_jvm_future_word(&step->future, frame + (uint64_t)METHOD_SLOT, &address);
	opd_jvm_future_word(&step->future, frame + (uint64_t)step->convention.bytecode_slot,
			    &saved);
	opd_register_get(&step->walker->registers, step->convention.bytecode, &running);

	struct opd_jvm_method *method = opd_jvm_find_method(step->jvm, address);

	if (!method || !method->bytecode_size ||
	    (step->site->codelet.role == OPD_JVM_ENTRY && !step->walker->is_return))
		return (struct opd_jvm_frame){ .method = method,
					       .line = method ? method->first_line : 0 };
	if (step->site->codelet.role == OPD_JVM_RESUME || !has_bytecode(method, running))
		running = saved;
	if (!has_bytecode(method, running))
		return (struct opd_jvm_frame){ .method = saved ? NULL : method };
	return (struct opd_jvm_frame){
		.method = method,
		.line = opd_jvm_line_of(method, (uint32_t)(running - method->bytecodes)),
	};
}

/* Whether the path ends in a return from the method, and not from a part of the interpreter. */
static bool returns_from_method(struct step *step, struct caller caller)
{
	const struct opd_jvm_path *path = &step->site->path;

	if (path->end != OPD_JVM_RETURNS &&
	    !(path->end == OPD_JVM_JUMPS && caller.address == future_value(step, path->target)))
		return false;

	const struct opd_jvm_site *site = return_site(step, caller.address);

	return site && (!is_interpreted(site) || site->codelet.role == OPD_JVM_RESUME);
}

static bool leave_interpreted(struct step *step)
{
	const struct opd_jvm_path *path = &step->site->path;
	unsigned pointer = step->arch->frame_pointer;
	uint64_t frame = future_value(step, pointer), callers_stack = 0, word;

	opd_jvm_run_path(&step->future, step->arch, path);
	if (opd_jvm_has_left(path)) {
		struct caller caller = frameless_caller(step);

		if (returns_from_method(step, caller)) {
			/* Once the frame is gone, the last instructions count for the caller. */
			if (path->pops_frame &&
			    opd_read_word(step->walker, frame + (uint64_t)METHOD_SLOT, &word))
				add_frame(step, interpreted_frame(step, frame));
			return go_to(step, caller);
		}
	}
	step->future.has_left_copy = false;
	if (path->pushes_frame && step->site->codelet.role == OPD_JVM_ENTRY)
		frame = future_value(step, pointer);
	else if (frame - step->walker->registers.values[step->arch->stack_pointer] >
		 LARGEST_EXTENSION)
		return false;
	opd_jvm_future_word(&step->future, frame + (uint64_t)CALLERS_STACK_SLOT, &callers_stack);
	if (!step->future.has_left_copy &&
	    callers_stack - frame + LARGEST_EXTENSION > 2 * (uint64_t)LARGEST_EXTENSION)
		return false;
	add_frame(step, interpreted_frame(step, frame));
	return callers_stack && leave_by_record(step, frame, callers_stack);
}

/* A frame whose code has been given up returns to a handler, and has its own address in a slot. */
static const struct opd_jvm_site *before_deoptimisation(struct step *step)
{
	const struct opd_jvm_blob *blob = step->site->blob;
	uint64_t top = future_value(step, step->arch->stack_pointer), address = 0;

	opd_read_word(step->walker, top + blob->own_address_offset, &address);

	const struct opd_jvm_site *site = opd_jvm_find_site(step->jvm, address, true);

	return site && site->blob == blob ? site : NULL;
}

static bool leave(struct step *step)
{
	const struct opd_jvm_site *site = step->site;

	if (is_interpreted(site))
		return leave_interpreted(step);
	if (!site->frame_count)
		return leave_glue(step);
	if (site->is_deopt_handler) {
		add_frames_of(step, before_deoptimisation(step));
		return leave_by_size(step);
	}
	/* The code that passes a call on is in the blob of the caller, which gets its own step. */
	if (site->blob->kind == OPD_JVM_WRAPPER || step->walker->address < site->blob->stubs ||
	    step->walker->is_return)
		add_frames_of(step, site);
	return leave_compiled(step);
}

/* The kernel's chain has only return addresses, which do not say what the interpreter runs. */
static enum opd_walk_ending go_on_in_chain(struct step *step)
{
	if (!step->jvm->layout.keeps_frame_pointers)
		return OPD_WALK_COPY_ENDED;

	enum opd_walk_ending ending = opd_step_by_frame_pointer(step->walker, true);

	return ending == OPD_WALK_NO_RULE ? OPD_WALK_COPY_ENDED : ending;
}

static enum opd_walk_ending take_step(struct step *step)
{
	const struct opd_walker *walker = step->walker;
	const struct opd_jvm_site *site = step->site;

	if (!site || (walker->is_return && !site->is_return))
		return site ? OPD_WALK_BAD_ADDRESS : OPD_WALK_NO_RULE;
	if (walker->is_in_chain) {
		add_frames_of(step, is_interpreted(site) || site->is_deopt_handler ? NULL : site);
		return go_on_in_chain(step);
	}
	/* In a prologue or an epilogue, the usual step would pass over the caller. */
	if (site->is_unread && !walker->is_return) {
		add_frames_of(step, site);
		return OPD_WALK_NO_RULE;
	}
	if (leave(step))
		return OPD_WALK_GOES_ON;
	if (!step->future.has_left_copy)
		return OPD_WALK_NO_RULE;
	return walker->is_return || !site->path.count ? go_on_in_chain(step) : OPD_WALK_COPY_ENDED;
}

enum opd_walk_ending opd_jvm_step(struct opd_jvm *jvm, struct opd_walker *walker, GArray *frames)
{
	size_t count = frames->len;
	struct step step;

	/* Most of a future is room for stores, which need not be cleared. */
	step.jvm = jvm;
	step.walker = walker;
	step.arch = jvm->arch;
	step.convention = convention_of(jvm);
	step.site = opd_jvm_find_site(jvm, walker->address, walker->is_return);
	step.frames = frames;
	step.future.registers = walker->registers;
	step.future.stack = &walker->walk->stack;
	step.future.store_count = 0;
	step.future.has_left_copy = false;
	if (walker->is_return)
		step.future.registers.known &= ~(UINT64_C(1) << jvm->arch->return_register);

	enum opd_walk_ending ending = take_step(&step);

	if (ending != OPD_WALK_GOES_ON && frames->len == count)
		add_frame(&step, (struct opd_jvm_frame){ 0 });
	/* A caller that lies beyond the copy is one of those that the cut stands for. */
	if (ending == OPD_WALK_COPY_ENDED && walker->is_return && frames->len == count + 1 &&
	    !g_array_index(frames, struct opd_jvm_frame, count).method)
		g_array_set_size(frames, (guint)count);
	return ending;
}

static void read_frame_ahead(struct opd_jvm *jvm, const struct opd_memory *stack, uint64_t frame)
{
	uint64_t method;

	if (opd_memory_read(stack, frame + (uint64_t)METHOD_SLOT, 8, &method))
		opd_jvm_find_method(jvm, method);
}

/* Whether a thread that is stopped at @site has its innermost Java frame there. */
static bool has_own_frame(const struct opd_jvm_site *site, uint64_t address)
{
	if (is_interpreted(site))
		return site->codelet.role != OPD_JVM_ENTRY && site->path.end != OPD_JVM_RETURNS &&
		       !site->path.pops_frame;
	return site->frame_count && address < site->blob->stubs;
}

/* A callee saves its caller's frame pointer just below the return address. */
void opd_jvm_read_ahead(struct opd_jvm *jvm, const struct opd_registers *registers,
			const struct opd_memory *stack)
{
	const struct opd_arch *arch = jvm->arch;
	const uint64_t *values = registers->values;
	const struct opd_jvm_site *leaf =
		opd_jvm_find_site(jvm, values[arch->program_counter], false);
	uint64_t word, below = 0;

	if (leaf && leaf->codelet.role == OPD_JVM_ENTRY)
		opd_jvm_find_method(jvm, values[convention_of(jvm).method]);
	if (is_interpreted(leaf))
		read_frame_ahead(jvm, stack, values[arch->frame_pointer]);
	if (leaf && jvm->wants_only_innermost && has_own_frame(leaf, values[arch->program_counter]))
		return;
	/* Code without a frame has its caller's frame pointer. */
	if (leaf && (leaf->path.count || !leaf->frame_count))
		read_frame_ahead(jvm, stack, values[arch->frame_pointer]);
	if (!arch->call_size)
		opd_jvm_find_site(jvm, values[arch->return_register] & arch->address_mask, true);
	for (size_t at = 0; at + sizeof(word) <= stack->size; at += sizeof(word)) {
		memcpy(&word, stack->bytes + at, sizeof(word));

		uint64_t address = word & arch->address_mask;

		if (opd_jvm_has_code(jvm, address) &&
		    is_interpreted(opd_jvm_find_site(jvm, address, true)))
			read_frame_ahead(jvm, stack, below);
		below = word;
	}
}
