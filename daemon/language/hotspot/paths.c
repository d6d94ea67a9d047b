/*
 * HotSpot describes a frame only where it can stop a thread itself. A sample may fall anywhere: in
 * a prologue, in an adapter that has the return address in a register, or in the interpreter while
 * it makes a frame. Those sequences differ by version, compiler and architecture, so none is known
 * by heart. The instructions are followed instead, up to a point where the frame is plain, and are
 * then run on the sample's registers and stack.
 *
 * Every way through the code leaves the stack in the same state, so conditions are not evaluated.
 * A backward branch is taken the first time, and any branch goes its other way the second time.
 */

#include "daemon/language/hotspot/paths.h"

#define X86_REX_B 0x41
#define X86_GROUP_FIVE 0xff
#define X86_JUMP_TO_REGISTER 0xe0 /* plus its number */
#define A64_AND_TO_STACK_POINTER 0x9200001f
#define A64_AND_MASK 0xff80001f
/* Decoding is charged to the allowance of reads, which so bounds the time for a sample. */
#define INSTRUCTIONS_FOR_A_READ 16
/* One more kind of effect: subject = source, if that is known. */
#define ALIGN (OPD_EFFECT_STORE + 1)
/* Three effects, a write to each register, and the link register. */
#define MOST_EFFECTS_OF_ONE 36

static uint8_t jump_register(const struct opd_arch *arch, const uint8_t *code, size_t length)
{
	static const uint8_t dwarf_order[] = { 0, 2, 1, 3, 7, 6, 4, 5 };

	if (!arch->call_size)
		return (code[0] >> 5 | code[1] << 3) & 31;

	bool is_high = length == 3 && code[0] == X86_REX_B;
	uint8_t number = code[length - 1] - X86_JUMP_TO_REGISTER;

	if (length != 2U + is_high || code[is_high] != X86_GROUP_FIVE || number >= 8)
		return OPD_NO_REGISTER;
	return is_high ? 8 + number : dwarf_order[number];
}

/* The interpreter gives its caller's stack pointer back by an instruction that aligns it. */
static void decode_a64(const uint8_t *code, size_t size, struct opd_instruction *out)
{
	struct op_cursor in = op_cursor_over(code, size);
	uint32_t word = op_take_u32(&in);

	opd_decode_a64(code, size, out);
	if ((word & A64_AND_MASK) == A64_AND_TO_STACK_POINTER)
		out->effects[out->effect_count++] =
			(struct opd_effect){ .kind = ALIGN,
					     .subject = opd_aarch64.stack_pointer,
					     .source = word >> 5 & 31 };
}

/* Returns the bytes of the next instruction, after decoding it, or NULL. */
static const uint8_t *decode(struct opd_jvm_trail *trail)
{
	uint64_t offset = trail->address - trail->window_start;

	if (offset >= trail->window_size || trail->window_size - offset < OPD_LONGEST_INSTRUCTION) {
		offset = 0;
		trail->window_start = trail->address;
		trail->window_size = opd_remote_read_some(trail->jvm->memory, trail->address,
							  trail->window, sizeof(trail->window));
	}
	trail->last = (struct opd_instruction){ 0 };
	if (!trail->window_size || !trail->jvm->memory->reads_left)
		return NULL;
	trail->jvm->memory->reads_left -= ++trail->length % INSTRUCTIONS_FOR_A_READ == 0;
	if (trail->jvm->arch->call_size)
		opd_decode_x86(trail->window + offset, trail->window_size - offset, 8,
			       &trail->last);
	else
		decode_a64(trail->window + offset, trail->window_size - offset, &trail->last);
	return trail->window + offset;
}

static bool is_in_blob(const struct opd_jvm_trail *trail, uint64_t address)
{
	return address >= trail->blob->code && address < trail->blob->code_end;
}

static enum opd_jvm_end branch(struct opd_jvm_trail *trail, uint64_t target)
{
	size_t visits = 0;

	for (size_t i = 0; i < trail->branch_count; i++)
		visits += trail->branches[i] == trail->address;
	if (trail->branch_count == OPD_JVM_MOST_BRANCHES)
		return OPD_JVM_LOST;
	trail->branches[trail->branch_count++] = trail->address;
	if (is_in_blob(trail, target) &&
	    (target < trail->address || trail->takes_branches) != visits % 2)
		trail->address = target;
	return OPD_JVM_GOES_ON;
}

static enum opd_jvm_end follow(struct opd_jvm_trail *trail, const uint8_t *code)
{
	const struct opd_arch *arch = trail->jvm->arch;
	uint64_t target = trail->address + (uint64_t)trail->last.distance;

	switch (trail->last.flow) {
	case OPD_FLOW_NEXT:
	case OPD_FLOW_CALL:
		return is_in_blob(trail, trail->address) ? OPD_JVM_GOES_ON : OPD_JVM_LOST;
	case OPD_FLOW_BRANCH:
		return branch(trail, target);
	case OPD_FLOW_JUMP:
		if (!is_in_blob(trail, target))
			return OPD_JVM_JUMPS_OUT;
		trail->address = target;
		return OPD_JVM_GOES_ON;
	case OPD_FLOW_RETURN:
		trail->target = arch->call_size ? OPD_NO_REGISTER : trail->last.return_register;
		return OPD_JVM_RETURNS;
	case OPD_FLOW_LINKED_JUMP:
	case OPD_FLOW_COMPUTED_JUMP:
		trail->target = jump_register(arch, code, trail->last.length);
		return OPD_JVM_JUMPS;
	default:
		return OPD_JVM_LOST;
	}
}

bool opd_jvm_advance(struct opd_jvm_trail *trail)
{
	const uint8_t *code = decode(trail);

	trail->address += trail->last.length;
	trail->target = OPD_NO_REGISTER;
	trail->end = code ? follow(trail, code) : OPD_JVM_UNREAD;
	return trail->end == OPD_JVM_GOES_ON;
}

bool opd_jvm_follows_call(struct opd_jvm *jvm, uint64_t address)
{
	uint8_t window[2 * OPD_CODE_WINDOW] = { 0 };
	int32_t distance;

	return opd_remote_read(jvm->memory, address - OPD_CODE_WINDOW, window, OPD_CODE_WINDOW) &&
	       jvm->arch->follows_call(window + OPD_CODE_WINDOW, &distance);
}

bool opd_jvm_extend_path(struct opd_jvm_path *path, const struct opd_jvm_trail *trail)
{
	const struct opd_arch *arch = trail->jvm->arch;
	const struct opd_instruction *last = &trail->last;
	uint32_t clobbers = last->clobbers;

	path->end = (uint8_t)trail->end;
	path->target = trail->target;
	path->quiet++;
	path->has_call |= last->flow == OPD_FLOW_CALL;
	for (const struct opd_effect *effect = last->effects;
	     effect < last->effects + last->effect_count; effect++) {
		bool sets_frame_pointer = effect->subject == arch->frame_pointer;

		if (effect->kind != OPD_EFFECT_STORE && effect->subject == arch->stack_pointer) {
			path->moves_stack = true;
			path->quiet = 0;
		}
		path->pushes_frame |= sets_frame_pointer && effect->kind == OPD_EFFECT_SET &&
				      effect->source == arch->stack_pointer;
		path->pops_frame |= sets_frame_pointer && effect->kind == OPD_EFFECT_LOAD;
		path->effects[path->count++] = *effect;
	}
	if (last->flow == OPD_FLOW_CALL && !arch->call_size)
		clobbers |= UINT32_C(1) << arch->return_register;
	/* Code that aligns the stack pointer gets it back from elsewhere, so any value will do. */
	for (clobbers &= ~(UINT32_C(1) << arch->stack_pointer); clobbers;
	     clobbers &= clobbers - 1) {
		path->effects[path->count++] = (struct opd_effect){
			.kind = OPD_EFFECT_LOAD,
			.subject = (uint8_t)__builtin_ctz(clobbers),
			.source = OPD_NO_REGISTER,
		};
	}
	return path->count + MOST_EFFECTS_OF_ONE <= OPD_JVM_MOST_EFFECTS;
}

static bool word_at(const struct opd_jvm_future *future, uint64_t address, uint64_t *value)
{
	for (size_t i = future->store_count; i--;) {
		const struct opd_jvm_store *store = &future->stores[i];

		if (store->address == address) {
			*value = store->is_known ? store->value : *value;
			return store->is_known;
		}
	}
	return opd_memory_read(future->stack, address, sizeof(*value), value);
}

bool opd_jvm_future_word(struct opd_jvm_future *future, uint64_t address, uint64_t *value)
{
	if (word_at(future, address, value))
		return true;
	future->has_left_copy |=
		address + sizeof(*value) > future->stack->start + future->stack->size;
	return false;
}

static void apply(struct opd_jvm_future *future, const struct opd_arch *arch,
		  const struct opd_effect *effect)
{
	struct opd_registers *registers = &future->registers;
	uint64_t source = 0, subject = 0;
	bool has_subject = opd_register_get(registers, effect->subject, &subject);
	bool is_known = opd_register_get(registers, effect->source, &source);
	uint64_t value = source + (uint64_t)effect->offset;

	switch (effect->kind) {
	case OPD_EFFECT_STORE:
		if (is_known)
			future->stores[future->store_count++] = (struct opd_jvm_store){
				.address = value, .value = subject, .is_known = has_subject
			};
		return;
	case OPD_EFFECT_LOAD:
		/* A stack pointer or a return address is of no use without the words around it. */
		is_known = is_known && (effect->source == arch->stack_pointer
						? opd_jvm_future_word(future, value, &value)
						: word_at(future, value, &value));
		break;
	case ALIGN:
		if (!is_known)
			return;
		break;
	case OPD_EFFECT_SET:
		is_known |= effect->source == OPD_NO_REGISTER;
		break;
	default:
		/* Room of a size that is not known is given back as after an alignment. */
		value = effect->kind == OPD_EFFECT_ADD ? subject + source : subject - source;
		is_known = has_subject;
	}
	if (effect->subject >= OPD_REGISTERS)
		return;
	registers->known &= ~(UINT64_C(1) << effect->subject);
	if (is_known)
		opd_register_set(registers, effect->subject, value);
}

void opd_jvm_run_path(struct opd_jvm_future *future, const struct opd_arch *arch,
		      const struct opd_jvm_path *path)
{
	for (size_t i = 0; i < path->count; i++)
		apply(future, arch, &path->effects[i]);
}
