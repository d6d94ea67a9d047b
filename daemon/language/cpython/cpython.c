/*
 * build.c recognises an interpreter and finds its layout. A sample's frames come as a capture, from
 * BPF at its instant or from outside.c just after it. frames.c places them among the machine
 * frames, and codes.c has their names and lines.
 */

#include "daemon/language/cpython/cpython.h"

#include "daemon/language/cpython/frames.h"
#include "daemon/language/cpython/outside.h"

struct interpreter {
	struct opd_cpython_codes *codes;
	struct opd_cpython_reader *reader;
	struct opd_cpython_votes votes;
	bool is_watched; /* Its samples get captures from BPF. */
};

static bool is_likely_name(const char *name)
{
	return g_str_has_prefix(name, "python") || g_str_has_prefix(name, "libpython");
}

static void *recognise(struct op_elf *elf)
{
	return opd_cpython_examine(elf);
}

static void choose_haste(struct opd_vm *vm)
{
	const struct interpreter *interpreter = vm->state;
	bool has_bpf = interpreter->is_watched && vm->capturer && !vm->capturer->is_away;

	vm->haste_ns = has_bpf ? 0 : OPD_CPYTHON_HASTE_NS;
}

static void attach(struct opd_vm *vm)
{
	const struct opd_cpython_build *build = vm->build;

	if (*build->problem) {
		vm->problem = build->problem;
		return;
	}

	struct interpreter *interpreter = g_new0(struct interpreter, 1);
	struct opd_cpython_probe probe =
		opd_cpython_probe_of(&build->layout, build->runtime + vm->bias);

	interpreter->codes = opd_cpython_codes_new(&build->layout, build->code_type + vm->bias,
						   vm->is_frugal ? OPD_CPYTHON_FRUGAL_CODE_BYTES
								 : OPD_CPYTHON_CODE_BYTES);
	interpreter->reader = opd_cpython_reader_new(&build->layout, probe.runtime,
						     &vm->memory_apart, interpreter->codes);
	interpreter->is_watched =
		vm->capturer && vm->capturer->watch(vm->capturer, vm->pid, &probe);
	vm->state = interpreter;
	choose_haste(vm);
}

static void detach(struct opd_vm *vm)
{
	struct interpreter *interpreter = vm->state;

	if (!interpreter)
		return;
	if (interpreter->is_watched && vm->capturer)
		vm->capturer->forget(vm->capturer, vm->pid);
	opd_cpython_reader_free(interpreter->reader);
	opd_cpython_codes_free(interpreter->codes);
	g_free(interpreter);
}

static void sweep(struct opd_vm *vm, bool is_idle)
{
	struct interpreter *interpreter = vm->state;

	if (!interpreter)
		return;
	opd_cpython_codes_trim(interpreter->codes, is_idle);
	opd_cpython_reader_sweep(interpreter->reader);
}

static void capture(struct opd_vm *vm, const struct opd_record *record, GByteArray *bytes)
{
	struct interpreter *interpreter = vm->state;

	opd_cpython_read(interpreter->reader, record,
			 vm->wants_only_innermost ? OPD_CPYTHON_FLAT_FRAMES : SIZE_MAX, bytes);
}

static void brief(const struct opd_vm *vm, void *briefing)
{
	const struct opd_cpython_build *build = vm->build;
	const struct opd_cpython_offsets *at = &build->layout.at;
	bool is_inline = build->layout.minor > 10;

	*(struct opd_cpython_briefing *)briefing = (struct opd_cpython_briefing){
		.probe = opd_cpython_probe_of(&build->layout, build->runtime + vm->bias),
		.minor = (uint16_t)build->layout.minor,
		.object_type = at->object_type,
		.bytes_data = at->bytes_data,
		.str_data = at->str_ascii_data,
		.code_head = (uint16_t)(is_inline ? at->code_bytecode : at->code_lines + 8),
		.code_bytes = is_inline ? OPD_CPYTHON_ABSENT : at->code_bytecode,
	};
}

static void give_frames(struct opd_vm *vm, const struct opd_script_sample *sample,
			struct opd_script_sink *sink)
{
	struct interpreter *interpreter = vm->state;
	struct opd_cpython_loops loops = {
		.vm = vm,
		.sample = sample,
		.codes = interpreter->codes,
		.votes = &interpreter->votes,
	};

	choose_haste(vm);
	g_mutex_lock(opd_cpython_codes_lock(interpreter->codes));
	opd_cpython_codes_trim(interpreter->codes, false);
	opd_cpython_give_frames(&loops, sink);
	g_mutex_unlock(opd_cpython_codes_lock(interpreter->codes));
}

const struct opd_language_ops opd_cpython_ops = {
	.name = "Python",
	.captures_apart = true,
	.is_likely_name = is_likely_name,
	.recognise = recognise,
	.free_build = g_free,
	.attach = attach,
	.detach = detach,
	.sweep = sweep,
	.capture = capture,
	.brief = brief,
	.give_frames = give_frames,
};
