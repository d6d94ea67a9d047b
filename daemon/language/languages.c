/*
 * A machine is attached when its file is mapped, since captures are taken before the collector sees
 * a sample. It is detached when its process ends or runs another program.
 *
 * Captures are taken on the threads that empty the rings. So the table has a lock, and each machine
 * has one, which is held around its module's operations. No thread has both, so a machine that is
 * slow to read holds up no other. Neither is held while a file is read.
 */

#include "daemon/language/languages.h"

#include <unistd.h>

#include "daemon/language/cpython/cpython.h"
#include "daemon/language/hotspot/hotspot.h"
#include "daemon/language/scripts.h"
#include "libop/files.h"
#include "libop/host.h"
#include "libop/privilege/access.h"
#include "libop/privilege/failures.h"

/* A machine that has had no sample for this long gives up its descriptor. */
#define IDLE_NS (60 * OP_SECOND)
#define REOPEN_NS (100 * OP_MILLISECOND)
/* When the names of all machines take this much, they are dropped and learnt again. */
#define MOST_NAME_BYTES (8 << 20)

/* clang-format off */
static const struct opd_language_ops *const usual_modules[] = {
	&opd_cpython_ops,
	&opd_hotspot_ops,
	NULL,
};
/* clang-format on */

struct machine {
	struct opd_vm vm;
	struct opd_languages *languages;
	struct opd_process *process;
	struct opd_script_user scripts;
	uint32_t sampled_tid; /* That of the last sample, or 0 if there has been none. */
	uint64_t last_used;   /* When it was attached or sampled, on the clock of records. */
	uint64_t
		exec_time; /* When it left for another program, or 0. The table's lock guards it. */

	atomic_uint references; /* The table's, and one for each capture under way. */

	GMutex lock;  /* It guards @vm and the fields below. */
	uint32_t tid; /* A thread that was alive lately. The main thread may have exited. */
	int memory;
	uint64_t next_open;
	bool was_refused, is_denied, is_detached;
};

struct opd_languages {
	const struct opd_language_ops *const *modules;
	struct opd_capturer *capturer;
	struct opd_scripts *scripts;
	bool wants_only_innermost;
	atomic_bool has_haste;

	GMutex lock;	      /* The collector's thread needs it only to change the table. */
	GHashTable *machines; /* By pid. */
};

#define EACH_MACHINE(languages, each, machine)                                                     \
	for (g_hash_table_iter_init(&(each), (languages)->machines);                               \
	     g_hash_table_iter_next(&(each), NULL, (void **)&(machine));)

static struct machine *machine_of(struct opd_vm *vm)
{
	return (struct machine *)vm;
}

struct opd_languages *opd_languages_new_with(const struct opd_language_ops *const *modules)
{
	struct opd_languages *languages = g_new0(struct opd_languages, 1);

	languages->modules = modules;
	languages->scripts = opd_scripts_new();
	languages->machines = g_hash_table_new(NULL, NULL);
	return languages;
}

struct opd_languages *opd_languages_new(void)
{
	return opd_languages_new_with(usual_modules);
}

/* A process that is ending refuses too, so it takes two refusals by a living one to be sure. */
static void open_memory(struct machine *machine)
{
	g_autofree char *path = g_strdup_printf("/proc/%u/mem", machine->tid);
	struct op_task_status status;

	machine->memory = op_open(AT_FDCWD, path, 0);

	bool is_refused = machine->memory < 0 && op_read_thread_status(machine->tid, &status) &&
			  status.state != 'Z';

	machine->next_open = op_now() + (machine->is_denied ? OP_SECOND : REOPEN_NS);
	machine->is_denied = is_refused && machine->was_refused;
	machine->was_refused = is_refused;
}

static size_t fetch(void *data, uint64_t address, void *buffer, size_t size)
{
	struct machine *machine = data;

	if (machine->memory < 0 && op_now() >= machine->next_open)
		open_memory(machine);

	ssize_t got =
		machine->memory < 0 ? 0 : pread(machine->memory, buffer, size, (off_t)address);

	return (size_t)MAX(got, 0);
}

static void unref(struct machine *machine)
{
	if (--machine->references)
		return;
	g_mutex_clear(&machine->lock);
	g_free(machine);
}

static void detach(struct machine *machine)
{
	struct opd_languages *languages = machine->languages;

	g_mutex_lock(&languages->lock);
	g_hash_table_remove(languages->machines, GUINT_TO_POINTER(machine->vm.pid));
	g_mutex_unlock(&languages->lock);
	/* A capture may still be under way. */
	g_mutex_lock(&machine->lock);
	opd_remote_renew(&machine->vm.memory);
	machine->vm.ops->detach(&machine->vm);
	machine->is_detached = true;
	g_mutex_unlock(&machine->lock);
	opd_script_user_forget(&machine->scripts);
	opd_script_home_clear(&machine->scripts.home);
	op_close(&machine->memory);
	opd_image_unref(machine->vm.image);
	machine->process->vm = NULL;
	opd_process_unref(machine->process);
	unref(machine);
}

static void detach_all(struct opd_languages *languages)
{
	g_autoptr(GList) all = g_hash_table_get_values(languages->machines);

	for (const GList *each = all; each; each = each->next)
		detach(each->data);
}

void opd_languages_free(struct opd_languages *languages)
{
	detach_all(languages);
	g_hash_table_unref(languages->machines);
	opd_scripts_free(languages->scripts);
	g_mutex_clear(&languages->lock);
	g_free(languages);
}

void opd_languages_want_only_innermost(struct opd_languages *languages)
{
	languages->wants_only_innermost = true;
}

void opd_languages_use_capturer(struct opd_languages *languages, struct opd_capturer *capturer)
{
	if (!languages)
		return;
	detach_all(languages);
	languages->capturer = capturer;
}

/* Returns whether @image is the file of a virtual machine. */
static bool recognise(const struct opd_languages *languages, struct opd_image *image)
{
	if (image->vm.was_sought || !image->elf || image->is_let_go ||
	    image->description.kind != OP_IMAGE_FILE)
		return image->vm.ops;
	image->vm.was_sought = true;

	OP_PARSING(&image->opened);

	for (const struct opd_language_ops *const *ops = languages->modules; *ops; ops++) {
		image->vm.build = (*ops)->recognise(image->elf);
		if (image->vm.build) {
			image->vm.ops = *ops;
			image->vm.free_build = (*ops)->free_build;
			image->description.is_interpreter = true;
			return true;
		}
	}
	return false;
}

/* Finds what turns an ELF address of the image of @mapping into an address in memory. */
static bool find_bias(const struct opd_mapping *mapping, uint64_t *bias)
{
	const struct op_image *image = &mapping->image->description;

	for (size_t i = 0; i < image->segment_count; i++) {
		const struct op_load_segment *segment = &image->segments[i];

		*bias = mapping->start - mapping->offset + segment->offset - segment->address;
		if (op_ranges_overlap(segment->offset, segment->size, mapping->offset,
				      mapping->end - mapping->start))
			return true;
	}
	return false;
}

/* Detaches the machine of an earlier process with the pid of @process. */
static void detach_earlier(struct opd_languages *languages, const struct opd_process *process)
{
	struct machine *machine =
		g_hash_table_lookup(languages->machines, GUINT_TO_POINTER(process->pid));

	if (machine && machine->process != process)
		detach(machine);
}

/* Returns when @process began to load scripts. The child of a fork has its parent's. */
static uint64_t find_beginning(const struct opd_languages *languages,
			       const struct opd_process *process)
{
	const struct machine *parent =
		g_hash_table_lookup(languages->machines, GUINT_TO_POINTER(process->parent));
	bool is_fork = parent && !process->mapped_at && !process->watch.has_unseen_past;

	return is_fork ? parent->scripts.began : MAX(process->start, process->mapped_at);
}

static void consider(struct opd_languages *languages, struct opd_process *process,
		     const struct opd_mapping *mapping)
{
	uint64_t bias;

	if (!mapping || !process->live_threads || process->is_replaced ||
	    !recognise(languages, mapping->image) || !find_bias(mapping, &bias))
		return;
	/* A loader may first map the whole file as code, and its segments over that. */
	if (process->vm && process->vm->image == mapping->image && process->vm->bias != bias &&
	    !machine_of(process->vm)->sampled_tid)
		detach(machine_of(process->vm));
	if (process->vm)
		return;
	detach_earlier(languages, process);

	struct machine *machine = g_new(struct machine, 1);

	*machine = (struct machine){
		.vm = { .ops = mapping->image->vm.ops,
			.pid = process->pid,
			.image = opd_image_ref(mapping->image),
			.build = mapping->image->vm.build,
			.bias = bias,
			.memory = { .fetch = fetch, .data = machine },
			.capturer = languages->capturer,
			.wants_only_innermost = languages->wants_only_innermost },
		.languages = languages,
		.process = process,
		.scripts = { .language = mapping->image->vm.ops->name,
			     .began = find_beginning(languages, process),
			     .home = opd_read_script_home(process->pid) },
		.last_used = op_now(),
		.references = 1,
		.tid = process->pid,
		.memory = -1,
	};
	g_mutex_init(&machine->lock);
	process->references++;
	process->vm = &machine->vm;
	opd_remote_renew(&machine->vm.memory);
	machine->vm.ops->attach(&machine->vm);
	if (opd_needs_prompt_reader(machine->vm.haste_ns))
		languages->has_haste = true;
	g_mutex_lock(&languages->lock);
	g_hash_table_insert(languages->machines, GUINT_TO_POINTER(process->pid), machine);
	g_mutex_unlock(&languages->lock);
}

void opd_languages_examine(struct opd_languages *languages, struct opd_process *process)
{
	const struct opd_mapping *mapping;

	process->examined_scan = process->last_scan + 1;
	for (uint64_t end = UINT64_MAX;
	     !process->vm && end && (mapping = opd_space_find_last(&process->space, 0, end));
	     end = mapping->start)
		consider(languages, process, mapping);
}

void opd_languages_apply(struct opd_languages *languages, const struct opd_record *record,
			 const struct opd_tasks *tasks)
{
	bool is_birth = record->type == OPD_FORK && record->pid != record->parent.pid;
	struct opd_process *process = opd_tasks_process(tasks, record->pid);

	if (!process)
		return;
	if (is_birth || record->type == OPD_EXEC)
		detach_earlier(languages, process);
	if (record->type == OPD_MAPPING)
		consider(languages, process,
			 opd_space_find(&process->space, record->mapped.start, record->time));
	else if (is_birth &&
		 g_hash_table_contains(languages->machines, GUINT_TO_POINTER(record->parent.pid)))
		opd_languages_examine(languages, process);
	else if (process->vm && !process->live_threads)
		detach(machine_of(process->vm));
}

void opd_languages_sweep(struct opd_languages *languages)
{
	g_autoptr(GPtrArray) gone = g_ptr_array_new();
	uint64_t now = op_now();
	bool is_crowded = opd_scripts_sweep(languages->scripts) > MOST_NAME_BYTES;
	bool has_haste = false;
	GHashTableIter each;
	struct machine *machine;

	if (is_crowded)
		opd_scripts_forget(languages->scripts);
	EACH_MACHINE(languages, each, machine)
	{
		bool is_idle = now > machine->last_used + IDLE_NS;

		if (!machine->process->live_threads || machine->process->is_replaced)
			g_ptr_array_add(gone, machine);
		if (is_crowded)
			opd_script_user_forget(&machine->scripts);
		g_mutex_lock(&machine->lock);
		has_haste |= opd_needs_prompt_reader(machine->vm.haste_ns) && !machine->vm.problem;
		if (machine->vm.ops->sweep)
			machine->vm.ops->sweep(&machine->vm, is_idle);
		if (is_idle)
			op_close(&machine->memory);
		g_mutex_unlock(&machine->lock);
	}
	languages->has_haste = has_haste;
	OP_EACH(struct machine, ended, gone)
		detach(ended);
}

static bool has_user_state(const struct opd_record *record)
{
	return (record->type == OPD_SAMPLE || record->type == OPD_SWITCH_STACK ||
		record->type == OPD_POLLED_STACK || record->type == OPD_ALLOCATION) &&
	       record->sample.register_mask;
}

/* Returns @record, or one that replaces it. The caller holds the machine's lock. */
static struct opd_record *capture(struct machine *machine, struct opd_record *record)
{
	if (!machine->vm.ops->capture || record->sample.capture)
		return record;

	g_autoptr(GByteArray) bytes = g_byte_array_new();

	machine->tid = record->tid;
	opd_remote_renew(&machine->vm.memory);
	machine->vm.ops->capture(&machine->vm, record, bytes);
	if (!bytes->len)
		return record;

	g_autofree struct opd_record *old = record;

	old->sample.capture = bytes->data;
	old->sample.capture_size = bytes->len;
	return opd_record_copy(old);
}

/* The collector learns of an exec later, and the new program's samples are not the machine's. */
static void note_execs(struct opd_languages *languages, const GPtrArray *records)
{
	OP_EACH(const struct opd_record, record, records) {
		struct machine *machine =
			record->type == OPD_EXEC
				? g_hash_table_lookup(languages->machines,
						      GUINT_TO_POINTER(record->pid))
				: NULL;

		if (machine && !machine->exec_time && record->time > machine->scripts.began)
			machine->exec_time = record->time;
	}
}

/* Returns a new reference to the machine of @sample, or NULL. */
static struct machine *ref_machine(struct opd_languages *languages, const struct opd_record *sample)
{
	g_mutex_lock(&languages->lock);

	struct machine *machine =
		g_hash_table_lookup(languages->machines, GUINT_TO_POINTER(sample->pid));

	if (machine && machine->exec_time && sample->time > machine->exec_time)
		machine = NULL;
	if (machine)
		machine->references++;
	g_mutex_unlock(&languages->lock);
	return machine;
}

uint64_t opd_languages_capture(struct opd_languages *languages, GPtrArray *records)
{
	uint64_t haste = UINT64_MAX;

	if (!languages)
		return 0;
	g_mutex_lock(&languages->lock);
	note_execs(languages, records);

	bool has_machines = g_hash_table_size(languages->machines);

	g_mutex_unlock(&languages->lock);
	/* The newest samples go first, since their frames may still be there. */
	for (guint i = has_machines ? records->len : 0; i--;) {
		struct opd_record *record = records->pdata[i];
		struct machine *machine =
			has_user_state(record) ? ref_machine(languages, record) : NULL;

		if (!machine)
			continue;
		g_mutex_lock(&machine->lock);
		if (!machine->is_detached && !machine->vm.problem) {
			records->pdata[i] = capture(machine, record);
			haste = machine->vm.haste_ns ? MIN(haste, machine->vm.haste_ns) : haste;
		}
		g_mutex_unlock(&machine->lock);
		unref(machine);
	}
	return haste == UINT64_MAX ? 0 : haste;
}

struct opd_record *opd_languages_capture_one(struct opd_languages *languages,
					     struct opd_record *record)
{
	g_autoptr(GPtrArray) one = g_ptr_array_new();

	g_ptr_array_add(one, record);
	opd_languages_capture(languages, one);
	return one->pdata[0];
}

bool opd_languages_have_machine(const struct opd_languages *languages, uint32_t pid)
{
	return languages && (pid ? g_hash_table_contains(languages->machines, GUINT_TO_POINTER(pid))
				 : g_hash_table_size(languages->machines) > 0);
}

bool opd_languages_have_haste(struct opd_languages *languages)
{
	return languages && languages->has_haste;
}

struct opd_image *opd_vm_begin_sample(struct opd_vm *vm, const struct opd_record *record)
{
	struct machine *machine = machine_of(vm);
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&machine->lock);

	machine->tid = machine->sampled_tid = record->tid;
	machine->last_used = record->time;
	opd_remote_renew(&vm->memory);
	if (machine->is_denied && op_now() >= machine->next_open)
		open_memory(machine);

	const char *problem = vm->problem;

	if (!problem && machine->is_denied)
		problem = "the recorder may not read the memory of its process";
	if (problem)
		return opd_scripts_marker(machine->languages->scripts, problem);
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
	g_mutex_lock(&machine_of(vm)->lock);

	bool has_stepped = vm->ops->step(vm, record, walker, ending);

	g_mutex_unlock(&machine_of(vm)->lock);
	return has_stepped;
}

void opd_vm_give_frames(struct opd_vm *vm, const struct opd_script_sample *sample,
			struct opd_script_sink *sink)
{
	g_mutex_lock(&machine_of(vm)->lock);
	opd_remote_renew(&vm->memory);
	vm->ops->give_frames(vm, sample, sink);
	g_mutex_unlock(&machine_of(vm)->lock);
}

struct opd_location opd_vm_locate(struct opd_vm *vm, const struct opd_script_frame *frame)
{
	struct machine *machine = machine_of(vm);

	return opd_scripts_locate(machine->languages->scripts, &machine->scripts,
				  machine->sampled_tid, frame);
}
