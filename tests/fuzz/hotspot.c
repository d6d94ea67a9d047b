/* The readers of HotSpot, on any memory. Its description, code and stack all come from there. */
#include "daemon/language/hotspot/hotspot.h"

#include "daemon/language/hotspot/layout.h"
#include "daemon/unwind/walker.h"
#include "tests/fuzz/fuzz.h"

#define BASE 0x1000
#define ZEROS_END 0x100000
#define MOST_FRAMES 32

struct target {
	struct opd_vm vm;
	struct opd_record record;
	struct op_cursor memory;
	struct opd_script_sink sink;
	size_t count, last;
};

/* The input lies at BASE, with zeros after it. */
static size_t fetch(void *data, uint64_t address, void *buffer, size_t size)
{
	const struct op_cursor *memory = data;

	if (!memory->at || address < BASE || address >= ZEROS_END)
		return 0;
	size = MIN(size, ZEROS_END - address);
	memset(buffer, 0, size);
	if (address - BASE < memory->left)
		memcpy(buffer, memory->at + (address - BASE),
		       MIN(size, memory->left - (address - BASE)));
	return size;
}

static struct opd_site describe(G_GNUC_UNUSED void *data, uint64_t address,
				G_GNUC_UNUSED bool is_return)
{
	return (struct opd_site){ .is_code = address,
				  .is_generated = true,
				  .is_outermost = address >= ZEROS_END };
}

static bool step(void *data, struct opd_walker *walker, enum opd_walk_ending *ending)
{
	struct target *target = data;

	if (target->vm.problem ||
	    !target->vm.ops->step(&target->vm, &target->record, walker, ending))
		*ending = OPD_WALK_NO_RULE;
	return true;
}

static void omit(struct opd_script_sink *sink, size_t at)
{
	struct target *target = (void *)((char *)sink - offsetof(struct target, sink));

	g_assert_true(target->last <= at && at < target->count);
	target->last = at;
}

static bool add(struct opd_script_sink *sink, size_t at, const struct opd_script_frame *frame)
{
	omit(sink, at);
	if (frame->function)
		g_assert_cmpuint(strlen(frame->function) + (frame->file ? strlen(frame->file) : 0),
				 <=, 4 * (size_t)OPD_LONGEST_SCRIPT_NAME);
	return true;
}

static void walk_sample(struct target *target, const struct opd_arch *arch)
{
	const struct opd_sample *taken = &target->record.sample;
	struct opd_walked_frame frames[MOST_FRAMES];
	struct opd_walk walk = {
		.arch = arch,
		.registers = opd_registers_from_perf(arch, taken->register_mask, taken->registers),
		.describe = describe,
		.step_in_vm = step,
		.data = target,
	};
	enum opd_walk_ending ending;

	walk.stack = (struct opd_memory){ .start = walk.registers.values[arch->stack_pointer],
					  .bytes = taken->stack,
					  .size = taken->stack_size };
	opd_remote_renew(&target->vm.memory);
	target->record.time = op_now();
	target->count = opd_walk_stack(&walk, frames, MOST_FRAMES, &ending);
	target->last = 0;
	target->vm.ops->give_frames(&target->vm,
				    &(struct opd_script_sample){ .record = &target->record,
								 .walk = &walk,
								 .frames = frames,
								 .count = target->count },
				    &target->sink);
}

/* The architecture, the registers, the stack, changes that come later, and the memory. */
FUZZ(hotspot)
{
	const struct opd_arch *arch = op_take_u8(&in) & 1 ? &opd_aarch64 : &opd_x86_64;
	struct op_cursor given = take_piece(&in), stack = take_piece(&in),
			 changes = take_piece(&in);
	g_autofree uint8_t *stack_bytes = copy_of(stack), *memory = copy_of(in);
	struct opd_jvm_build build = { .machine = arch->machine, .sweeps = ZEROS_END - 8 };
	uint64_t registers[OPD_REGISTERS];
	struct target target = {
		.vm = { .ops = &opd_hotspot_ops,
			.build = &build,
			.memory = { .fetch = fetch, .data = &target.memory } },
		.record = { .time = op_now(),
			    .sample = { .registers = registers,
					.register_mask = arch->perf_registers,
					.stack = stack_bytes,
					.stack_size = stack.left } },
		.memory = op_cursor_over(memory, in.left),
		.sink = { .add = add, .omit = omit },
	};

	for (size_t i = 0; i < OPD_JVM_EXPORTS; i++)
		build.exports[i] = BASE + 8 * i;
	for (size_t i = 0; i < OPD_REGISTERS; i++)
		registers[i] = op_take_u64(&given);
	target.vm.ops->attach(&target.vm);
	opd_remote_renew(&target.vm.memory);
	target.vm.ops->capture(&target.vm, &target.record, NULL);
	walk_sample(&target, arch);
	while (changes.left && in.left) {
		size_t at = op_take_u16(&changes) % in.left;

		memory[at] = op_take_u8(&changes);
	}
	walk_sample(&target, arch);
	/* The process has ended. */
	target.vm.memory.data = &(struct op_cursor){ 0 };
	walk_sample(&target, arch);
	target.vm.ops->detach(&target.vm);
}
