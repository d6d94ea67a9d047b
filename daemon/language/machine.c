/*
 * Captures are taken on the threads that empty the rings, and all else on the collector's. So a
 * lock is held around each operation of a module. It is never held while a file is read.
 *
 * On a busy machine the collector can lose its CPU for many milliseconds with that lock held. A
 * module whose captures cannot wait so long takes them in a lane of their own.
 */

#include "daemon/language/machine.h"

#include "daemon/language/cpython/capture.h"
#include "libop/files.h"

/* A prompt reader that sleeps lets its thread run on. Another CPU's capture ends sooner than this.
 */
#define LONGEST_SPIN_NS 50000

static struct opd_remote open_lane(struct opd_machine_lane *lane, uint32_t pid)
{
	g_mutex_init(&lane->lock);
	lane->memory = (struct opd_vm_memory){ .tid = pid, .fd = -1 };
	return opd_vm_memory_remote(&lane->memory);
}

static void lock_both(struct opd_machine *machine)
{
	g_mutex_lock(&machine->main.lock);
	g_mutex_lock(&machine->apart.lock);
}

static void unlock_both(struct opd_machine *machine)
{
	g_mutex_unlock(&machine->apart.lock);
	g_mutex_unlock(&machine->main.lock);
}

static void close_memory(struct opd_machine *machine)
{
	op_close(&machine->main.memory.fd);
	op_close(&machine->apart.memory.fd);
}

struct opd_machine *opd_machine_attach(struct opd_machine given)
{
	struct opd_machine *machine = g_memdup2(&given, sizeof(given));

	machine->vm.ops = opd_vm_file_ref(machine->file)->ops;
	machine->vm.build = machine->file->build;
	machine->vm.memory = open_lane(&machine->main, machine->vm.pid);
	machine->vm.memory_apart = open_lane(&machine->apart, machine->vm.pid);
	machine->references = 1;
	opd_remote_renew(&machine->vm.memory);
	machine->vm.ops->attach(&machine->vm);
	machine->is_readable = !machine->vm.problem;
	return machine;
}

void opd_machine_unref(struct opd_machine *machine)
{
	if (--machine->references)
		return;
	g_mutex_clear(&machine->main.lock);
	g_mutex_clear(&machine->apart.lock);
	g_free(machine);
}

void opd_machine_finish(struct opd_machine *machine)
{
	lock_both(machine);
	opd_remote_renew(&machine->vm.memory);
	machine->vm.ops->detach(&machine->vm);
	machine->is_detached = true;
	close_memory(machine);
	unlock_both(machine);
	opd_vm_file_unref(machine->file);
	opd_machine_unref(machine);
}

void opd_machine_displace(struct opd_machine *machine)
{
	g_mutex_lock(&machine->main.lock);
	if (machine->vm.capturer)
		machine->vm.capturer->forget(machine->vm.capturer, machine->vm.pid);
	machine->vm.capturer = NULL;
	g_mutex_unlock(&machine->main.lock);
}

bool opd_machine_sweep(struct opd_machine *machine, bool is_idle)
{
	lock_both(machine);

	bool has_haste = opd_needs_prompt_reader(machine->vm.haste_ns) && !machine->vm.problem &&
			 !machine->exec_time;

	if (machine->vm.ops->sweep)
		machine->vm.ops->sweep(&machine->vm, is_idle);
	if (is_idle)
		close_memory(machine);
	unlock_both(machine);
	return has_haste;
}

static void lock_soon(GMutex *lock)
{
	for (uint64_t deadline = 0; !g_mutex_trylock(lock);) {
		deadline = deadline ? deadline : op_now() + LONGEST_SPIN_NS;
		if (op_now() > deadline) {
			g_mutex_lock(lock);
			return;
		}
	}
}

uint64_t opd_machine_capture(struct opd_machine *machine, const struct opd_record *record,
			     GByteArray *capture)
{
	struct opd_vm *vm = &machine->vm;
	struct opd_machine_lane *lane = vm->ops->captures_apart ? &machine->apart : &machine->main;
	uint64_t haste_ns = 0;

	lock_soon(&lane->lock);
	if (!machine->is_detached && !vm->problem) {
		lane->memory.tid = record->tid;
		opd_remote_renew(vm->ops->captures_apart ? &vm->memory_apart : &vm->memory);
		if (vm->ops->capture)
			vm->ops->capture(vm, record, capture);
		haste_ns = vm->haste_ns;
	}
	g_mutex_unlock(&lane->lock);
	return haste_ns;
}

struct opd_image *opd_vm_begin_sample(struct opd_vm *vm, const struct opd_record *record)
{
	struct opd_machine *machine = opd_machine_of(vm);
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&machine->main.lock);

	machine->main.memory.tid = machine->sampled_tid = record->tid;
	machine->last_used = record->time;
	opd_remote_renew(&vm->memory);

	bool is_denied = opd_vm_memory_is_denied(&machine->main.memory);
	const char *problem = vm->problem;

	if (!problem && is_denied)
		problem = "the recorder may not read the memory of its process";
	if (problem)
		return opd_scripts_marker(machine->all_scripts, problem);
	/* A machine that steps through the generated code has made it. */
	if (vm->ops->step && machine->process->jit)
		opd_jit_image(machine->process->jit)->description.is_interpreter = true;
	return NULL;
}

bool opd_vm_step(struct opd_vm *vm, const struct opd_record *record, struct opd_walker *walker,
		 enum opd_walk_ending *ending)
{
	if (!vm->ops->step)
		return false;
	g_mutex_lock(&opd_machine_of(vm)->main.lock);

	bool has_stepped = vm->ops->step(vm, record, walker, ending);

	g_mutex_unlock(&opd_machine_of(vm)->main.lock);
	return has_stepped;
}

void opd_vm_give_frames(struct opd_vm *vm, const struct opd_script_sample *sample,
			struct opd_script_sink *sink)
{
	g_mutex_lock(&opd_machine_of(vm)->main.lock);
	opd_remote_renew(&vm->memory);
	vm->ops->give_frames(vm, sample, sink);
	g_mutex_unlock(&opd_machine_of(vm)->main.lock);
}

struct opd_location opd_vm_locate(struct opd_vm *vm, const struct opd_script_frame *frame)
{
	struct opd_machine *machine = opd_machine_of(vm);

	return opd_scripts_locate(machine->all_scripts, &machine->scripts, machine->sampled_tid,
				  frame);
}
