/* The readers of CPython, on any layout, any memory and any capture. */
#include "daemon/language/cpython/cpython.h"

#include "daemon/language/cpython/build.h"
#include "daemon/unwind/walker.h"
#include "tests/fuzz/fuzz.h"

#define FRAMES 8
#define FRAME_BYTES 64
#define LOOP 0x1000
#define STACK 0x40

enum choice {
	FLAT = 1,
	WHOLE = 2,
	LATE = 4
};

/* The memory repeats without end, so that every pointer leads somewhere. */
static size_t fetch(void *data, uint64_t address, void *buffer, size_t size)
{
	const struct op_cursor *memory = data;
	size_t done = 0;

	while (memory->left && done < size) {
		size_t at = (address + done) % memory->left;
		size_t part = MIN(size - done, memory->left - at);

		memcpy((char *)buffer + done, memory->at + at, part);
		done += part;
	}
	return done;
}

static uint32_t same_tid(uint32_t tid)
{
	return tid;
}

struct checker {
	struct opd_script_sink sink;
	size_t last;
};

static bool add(struct opd_script_sink *sink, size_t at, const struct opd_script_frame *frame)
{
	struct checker *checker = (struct checker *)sink;

	g_assert_true(checker->last <= at && at <= FRAMES);
	checker->last = at;
	if (frame->function)
		g_assert_cmpuint(strlen(frame->function) + strlen(frame->file), <=,
				 8 * (size_t)OPD_LONGEST_SCRIPT_NAME);
	return true;
}

/* Each bit of @loops makes a machine frame one of the eval loop. */
static void give_frames(struct opd_vm *vm, const struct opd_record *record, unsigned loops,
			bool is_whole)
{
	const struct opd_sample *taken = &record->sample;
	const struct opd_arch *arch = opd_native_arch();
	struct opd_walk walk = { .arch = arch,
				 .stack = { STACK, taken->stack, taken->stack_size } };
	struct opd_walked_frame frames[FRAMES];
	struct opd_image image = { 0 };
	struct opd_location locations[FRAMES];
	struct checker checker = { .sink.add = add };

	for (size_t i = 0; i < FRAMES; i++) {
		locations[i] = (struct opd_location){ .image = &image };
		frames[i] = (struct opd_walked_frame){
			.address = loops >> i & 1 ? LOOP : 0,
			.registers = opd_registers_from_perf(arch, taken->register_mask,
							     taken->registers),
		};
		opd_register_set(&frames[i].registers, arch->stack_pointer,
				 STACK + i * FRAME_BYTES);
	}
	opd_remote_renew(&vm->memory);
	vm->ops->give_frames(vm,
			     &(struct opd_script_sample){ .record = record,
							  .walk = &walk,
							  .frames = frames,
							  .locations = locations,
							  .count = FRAMES,
							  .is_whole = is_whole },
			     &checker.sink);
}

/* A version, choices, the loops, the debug offsets, a capture, and the memory. */
FUZZ(cpython)
{
	struct opd_cpython_build build = { .runtime = 8, .loop = { { LOOP, 1 } } };
	uint32_t version = op_take_u32(&in);
	unsigned choices = op_take_u8(&in), loops = op_take_u8(&in);

	if (!opd_cpython_find_layout(version, take_piece(&in), &build.layout))
		return;

	struct op_cursor given = take_piece(&in);
	g_autofree void *given_bytes = copy_of(given);
	g_autoptr(GByteArray) read = g_byte_array_new();
	const struct opd_arch *arch = opd_native_arch();
	uint64_t registers[OPD_REGISTERS] = { 0 }, stack[FRAMES * FRAME_BYTES / 8] = { 0 };
	uint64_t before_stack_pointer = opd_perf_bit(arch, arch->stack_pointer) - 1;
	struct opd_record record = {
		.type = choices & LATE ? OPD_SAMPLE : OPD_POLLED_STACK,
		.time = choices & LATE ? 0 : UINT64_MAX,
		.sample = { .registers = registers,
			    .register_mask = arch->perf_registers,
			    .stack = (const uint8_t *)stack,
			    .stack_size = sizeof(stack) },
	};
	struct opd_vm vm = {
		.ops = &opd_cpython_ops,
		.build = &build,
		.memory = { .fetch = fetch, .data = &in },
		.memory_apart = { .fetch = fetch, .inner_tid = same_tid, .data = &in },
		.wants_only_innermost = choices & FLAT,
	};

	fetch(&in, 0, registers, sizeof(registers));
	fetch(&in, STACK, stack, sizeof(stack));
	build.code_type = registers[0];
	record.tid = (uint32_t)registers[0];
	registers[__builtin_popcountll(arch->perf_registers & before_stack_pointer)] = STACK;
	vm.ops->attach(&vm);
	opd_remote_renew(&vm.memory_apart);
	vm.ops->capture(&vm, &record, read);
	give_frames(&vm, &record, loops, choices & WHOLE);
	record.sample.capture = read->data;
	record.sample.capture_size = read->len;
	give_frames(&vm, &record, loops, choices & WHOLE);
	record.sample.capture = given_bytes;
	record.sample.capture_size = given.left;
	give_frames(&vm, &record, loops, choices & WHOLE);
	vm.ops->detach(&vm);
}
