/*
 * A sample's copy of the stack has all Java frames as they were at its instant. The JVM's memory
 * is needed only to say what the addresses in them mean:
 *
 *     layout.c    where its structures have their fields
 *     frees.c     since when it has freed nothing
 *     history.c   what was at an address at the time of a sample
 *     methods.c   a method's name, source file and lines
 *     blobs.c     the piece of generated code that has an address
 *     scopes.c    the methods that were inlined there
 *     bytecodes.c where those have loops and calls
 *     paths.c     what the instructions from there on do to the stack
 *     sites.c     all that, kept for each address
 *     frames.c    the step to the caller
 *
 * The walk may come long after the sample, when the code has been freed or the JVM has ended. So
 * capture() reads ahead, into the caches, and attaches nothing to the record.
 *
 * The caches of all JVMs share one bound, and so one lock. When they are full, what has not been
 * sampled for the longest is dropped. They grow beyond their usual size only to hold what was
 * sampled in the last seconds, which the collector may still need.
 */

#include "daemon/language/hotspot/hotspot.h"

#include "daemon/language/hotspot/frames.h"
#include "daemon/unwind/walker.h"

#define HASTE_NS (10 * OP_MILLISECOND)
#define USUAL_BYTES ((size_t)4 << 20)
#define MOST_BYTES ((size_t)12 << 20)
#define NEEDED_NS (2 * OP_SECOND)
#define LONGEST_KEPT_NS (64 * OP_SECOND)
/* Reading ahead holds up the rings, so it may take this much time at once, and a quarter in all. */
#define MOST_CREDIT_NS (100 * (int64_t)OP_MILLISECOND)
#define CREDIT_DIVISOR 4
/*
 * After so many looks at its description, a JVM gets one a second. It takes only a few reads to see
 * that it has not started or cannot be read, and such looks do not count.
 */
#define QUICK_LOOKS 64
#define FEW_READS 32

/* A machine frame that has been stepped out of. */
struct note {
	uint64_t address;
	size_t end; /* Its Java frames lie before this index. */
};

struct machine {
	struct opd_jvm jvm;
	char *problem;
	bool is_ready;
	unsigned looks;
	uint64_t last_look;

	/* The walk in hand. */
	uint64_t time, stack_pointer;
	uint32_t tid;
	GArray *notes, *frames;
};

static struct {
	GMutex lock;
	GList *machines;
	size_t bytes, room; /* Things are dropped when the first is above the second. */
	int64_t credit;
	uint64_t credited_at;
} shared = { .room = USUAL_BYTES };

static bool is_likely_name(const char *name)
{
	return g_str_has_prefix(name, "libjvm.so");
}

static void *recognise(struct op_elf *elf)
{
	return opd_jvm_recognise(elf);
}

static void clear_frame(void *frame)
{
	opd_jvm_method_unref(((struct opd_jvm_frame *)frame)->method);
}

static void attach(struct opd_vm *vm)
{
	const struct opd_jvm_build *build = vm->build;
	struct machine *machine = g_new0(struct machine, 1);
	struct opd_jvm *jvm = &machine->jvm;
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&shared.lock);

	jvm->memory = &vm->memory;
	jvm->arch = build->machine == EM_AARCH64 ? &opd_aarch64 : &opd_x86_64;
	jvm->wants_only_innermost = vm->wants_only_innermost;
	jvm->bytes = &shared.bytes;
	jvm->codelets = g_array_new(FALSE, FALSE, sizeof(struct opd_jvm_codelet));
	opd_jvm_history_init(&jvm->methods, &opd_jvm_method_ops, jvm);
	opd_jvm_history_init(&jvm->blobs, &opd_jvm_blob_ops, jvm);
	machine->notes = g_array_new(FALSE, FALSE, sizeof(struct note));
	machine->frames = g_array_new(FALSE, FALSE, sizeof(struct opd_jvm_frame));
	g_array_set_clear_func(machine->frames, clear_frame);
	shared.machines = g_list_prepend(shared.machines, machine);
	vm->state = machine;
	vm->haste_ns = HASTE_NS;
	if (build->machine != jvm->arch->machine)
		vm->problem = "HotSpot is known only on x86-64 and aarch64";
}

static void detach(struct opd_vm *vm)
{
	struct machine *machine = vm->state;
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&shared.lock);

	shared.machines = g_list_remove(shared.machines, machine);
	g_array_unref(machine->notes);
	g_array_unref(machine->frames);
	opd_jvm_history_clear(&machine->jvm.blobs);
	opd_jvm_history_clear(&machine->jvm.methods);
	opd_jvm_forget_classes(&machine->jvm);
	g_array_unref(machine->jvm.codelets);
	g_free(machine->problem);
	g_free(machine);
}

static void forget(struct machine *machine, uint64_t time)
{
	opd_jvm_history_forget(&machine->jvm.blobs, time);
	opd_jvm_history_forget(&machine->jvm.methods, time);
	if (time)
		opd_jvm_forget_classes(&machine->jvm);
}

static void make_room(void)
{
	if (shared.bytes <= shared.room)
		return;
	for (uint64_t age = LONGEST_KEPT_NS;
	     age && shared.bytes > (age > NEEDED_NS ? USUAL_BYTES : MOST_BYTES) / 4 * 3;) {
		age = age > HASTE_NS ? age / 2 : 0;
		for (const GList *each = shared.machines; each; each = each->next)
			forget(each->data, age ? op_sub_saturating(op_now(), age) : UINT64_MAX);
	}
	shared.room = CLAMP(shared.bytes / 3 * 4, USUAL_BYTES, MOST_BYTES);
}

static bool is_library_readable(struct opd_vm *vm)
{
	const struct opd_jvm_build *build = vm->build;
	uint8_t byte;

	return opd_remote_read(&vm->memory, vm->bias + build->exports[OPD_JVM_STRUCTS], &byte, 1);
}

static bool has_layout(struct opd_vm *vm, uint64_t time)
{
	struct machine *machine = vm->state;
	uint64_t pause = machine->looks < QUICK_LOOKS ? 0 : OP_SECOND;

	if (machine->is_ready || vm->problem || time <= machine->last_look + pause)
		return machine->is_ready;
	machine->last_look = op_now();

	size_t reads = vm->memory.reads_left;
	enum opd_jvm_reading reading = opd_jvm_read_layout(
		&machine->jvm.layout, vm->build, vm->bias, &vm->memory, &machine->problem);

	bool lacks_description = reading == OPD_JVM_NOT_DESCRIBED && is_library_readable(vm);

	machine->looks += lacks_description || reads - vm->memory.reads_left > FEW_READS;
	machine->is_ready = reading == OPD_JVM_READY;
	vm->problem = machine->problem;
	if (lacks_description && pause)
		vm->problem =
			"this HotSpot does not describe its structures in a way that is known";
	return machine->is_ready;
}

/* Returns whether the JVM can be read, for a sample at @time. */
static bool get_ready(struct opd_vm *vm, uint64_t time, bool is_walking)
{
	struct opd_jvm *jvm = &((struct machine *)vm->state)->jvm;

	if (!has_layout(vm, time))
		return false;
	jvm->time = time;
	jvm->is_walking = is_walking;
	/* An agent that redefines a class has its old methods freed, which nothing counts. */
	if (opd_jvm_history_check(&jvm->blobs, time) &&
	    opd_remote_number(jvm->memory, jvm->layout.may_redefine, 1))
		jvm->methods.needs_looks = true;
	opd_jvm_history_check(&jvm->methods, time);
	return true;
}

static void capture(struct opd_vm *vm, const struct opd_record *record,
		    G_GNUC_UNUSED GByteArray *bytes)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&shared.lock);
	struct machine *machine = vm->state;
	const struct opd_sample *sample = &record->sample;
	const struct opd_arch *arch = machine->jvm.arch;
	uint64_t start = op_now();

	shared.credit =
		MIN(shared.credit + (int64_t)((start - shared.credited_at) / CREDIT_DIVISOR),
		    MOST_CREDIT_NS);
	shared.credited_at = start;
	/* The counters alone keep all that is known of use, and cost little. */
	if (shared.credit < 0) {
		if (machine->is_ready)
			get_ready(vm, record->time, false);
		return;
	}

	uint64_t used = op_clock(CLOCK_THREAD_CPUTIME_ID);

	if (get_ready(vm, record->time, false)) {
		struct opd_registers registers =
			opd_registers_from_perf(arch, sample->register_mask, sample->registers);
		struct opd_memory stack = { .start = registers.values[arch->stack_pointer],
					    .bytes = sample->stack,
					    .size = sample->stack_size };

		opd_jvm_read_ahead(&machine->jvm, &registers, &stack);
		forget(machine, 0);
		make_room();
	}
	shared.credit -= (int64_t)(op_clock(CLOCK_THREAD_CPUTIME_ID) - used);
}

static void drop_notes(struct machine *machine)
{
	g_array_set_size(machine->notes, 0);
	g_array_set_size(machine->frames, 0);
}

/* A sample can be walked more than once, and need not be asked for its frames. */
static void begin_step(struct machine *machine, const struct opd_record *record,
		       const struct opd_walker *walker)
{
	uint64_t stack_pointer = walker->registers.values[walker->arch->stack_pointer];

	if (record->time != machine->time || record->tid != machine->tid ||
	    walker->came_by == OPD_BY_SAMPLE || stack_pointer < machine->stack_pointer)
		drop_notes(machine);
	machine->time = record->time;
	machine->tid = record->tid;
	machine->stack_pointer = stack_pointer;
}

static bool step(struct opd_vm *vm, const struct opd_record *record, struct opd_walker *walker,
		 enum opd_walk_ending *ending)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&shared.lock);
	struct machine *machine = vm->state;
	struct note note = { .address = walker->address };

	if (walker->arch != machine->jvm.arch)
		return false;
	if (get_ready(vm, record->time, true) ? !opd_jvm_has_code(&machine->jvm, walker->address)
					      : is_library_readable(vm))
		return false;
	begin_step(machine, record, walker);
	if (machine->frames->len > OPD_DEEPEST_STACK) {
		*ending = OPD_WALK_TOO_DEEP;
	} else if (machine->is_ready) {
		*ending = opd_jvm_step(&machine->jvm, walker, machine->frames);
	} else {
		/* The JVM has ended unread. Its frame pointers would pass over frames. */
		*ending = OPD_WALK_NO_RULE;
		g_array_append_val(machine->frames, (struct opd_jvm_frame){ 0 });
	}
	note.end = machine->frames->len;
	g_array_append_val(machine->notes, note);
	make_room();
	return true;
}

static bool give_frame(struct opd_script_sink *sink, size_t at, const struct opd_jvm_frame *frame)
{
	const struct opd_jvm_method *method = frame->method;
	g_autofree char *loop = method && frame->is_loop
					? g_strdup_printf("[loop in or below %s]", method->name)
					: NULL;
	struct opd_script_frame given = { 0 };

	if (method)
		given = (struct opd_script_frame){ .function = loop ? loop : method->name,
						   .file = method->file,
						   .first_line = method->first_line,
						   .line = frame->line };
	return sink->add(sink, at, &given);
}

static void give_frames(struct opd_vm *vm, const struct opd_script_sample *sample,
			struct opd_script_sink *sink)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&shared.lock);
	struct machine *machine = vm->state;
	bool wants_more =
		sample->record->time == machine->time && sample->record->tid == machine->tid;

	for (size_t at = 0, next = 0, frame = 0;
	     wants_more && at < sample->count && next < machine->notes->len; at++) {
		const struct note *note = &g_array_index(machine->notes, struct note, next);

		if (note->address != sample->frames[at].address)
			continue;
		if (frame == note->end)
			sink->omit(sink, at);
		for (next++; wants_more && frame < note->end; frame++)
			wants_more = give_frame(
				sink, at,
				&g_array_index(machine->frames, struct opd_jvm_frame, frame));
	}
	drop_notes(machine);
	forget(machine, 0);
}

const struct opd_language_ops opd_hotspot_ops = {
	.name = "Java",
	.is_likely_name = is_likely_name,
	.recognise = recognise,
	.free_build = g_free,
	.attach = attach,
	.detach = detach,
	.capture = capture,
	.step = step,
	.give_frames = give_frames,
};
