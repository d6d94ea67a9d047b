/*
 * A machine is attached when its file is mapped, since captures are taken before the collector sees
 * a sample. It is detached when its process ends or runs another program. This file does both as
 * the collector applies records, and ahead.c has the machines whose records it has yet to reach.
 */

#include "daemon/language/languages.h"

#include "daemon/language/ahead.h"
#include "daemon/language/cpython/cpython.h"
#include "daemon/language/hotspot/hotspot.h"

/* A machine that has had no sample for this long gives up its descriptor. */
#define IDLE_NS (60 * OP_SECOND)
/* When the names of all machines take this much, they are dropped and learnt again. */
#define MOST_NAME_BYTES (8U << 20)
#define MOST_FRUGAL_NAME_BYTES (1U << 20)

/* clang-format off */
static const struct opd_language_ops *const usual_modules[] = {
	&opd_cpython_ops,
	&opd_hotspot_ops,
	NULL,
};
/* clang-format on */

struct opd_languages {
	const struct opd_language_ops *const *modules;
	struct opd_machine_table table;
	struct opd_ahead *ahead;
	struct opd_scripts *scripts;
	uint64_t applied_until; /* The time of the last record that the collector has applied. */
};

struct opd_languages *opd_languages_new_with(const struct opd_language_ops *const *modules)
{
	struct opd_languages *languages = g_new0(struct opd_languages, 1);

	languages->modules = modules;
	opd_machine_table_init(&languages->table);
	languages->ahead = opd_ahead_new(&languages->table);
	languages->scripts = opd_scripts_new();
	return languages;
}

struct opd_languages *opd_languages_new(void)
{
	return opd_languages_new_with(usual_modules);
}

static struct opd_machine *find(const struct opd_languages *languages, uint32_t pid)
{
	return opd_find_machine(languages->table.machines, pid);
}

static bool needs_captures(const struct opd_machine *machine)
{
	return machine->is_readable && machine->vm.ops->capture;
}

static void detach(struct opd_languages *languages, struct opd_machine *machine)
{
	struct opd_process *process = machine->process;
	struct opd_image *image = machine->vm.image;

	opd_script_user_forget(&machine->scripts);
	opd_script_home_clear(&machine->scripts.home);
	g_mutex_lock(&languages->table.changes);
	opd_machine_table_drop(&languages->table, languages->table.machines, machine);
	g_mutex_unlock(&languages->table.changes);
	opd_image_unref(image);
	process->vm = NULL;
	opd_process_unref(process);
}

/* Drops the early machines from before @time. One that has given way to such gets a new start. */
static void drop_early(struct opd_languages *languages, uint64_t time)
{
	g_autoptr(GPtrArray) displaced = opd_ahead_drop(languages->ahead, time);

	OP_EACH(struct opd_machine, machine, displaced) {
		machine->process->examined_scan = 0;
		detach(languages, machine);
	}
}

static void detach_all(struct opd_languages *languages)
{
	opd_ahead_scout_for(languages->ahead, NULL);
	drop_early(languages, UINT64_MAX);

	g_autoptr(GList) all = g_hash_table_get_values(languages->table.machines);

	for (const GList *each = all; each; each = each->next)
		detach(languages, each->data);
}

void opd_languages_free(struct opd_languages *languages)
{
	detach_all(languages);
	opd_ahead_free(languages->ahead);
	opd_machine_table_clear(&languages->table);
	opd_scripts_free(languages->scripts);
	g_free(languages);
}

void opd_languages_want_only_innermost(struct opd_languages *languages)
{
	languages->table.wants_only_innermost = true;
}

void opd_languages_be_frugal(struct opd_languages *languages)
{
	languages->table.is_frugal = true;
}

void opd_languages_use_capturer(struct opd_languages *languages, struct opd_capturer *capturer)
{
	if (!languages)
		return;
	detach_all(languages);
	languages->table.capturer = capturer;
}

void opd_languages_look_ahead(struct opd_languages *languages)
{
	if (languages)
		opd_ahead_scout_for(languages->ahead, languages->modules);
}

int opd_languages_fd(const struct opd_languages *languages)
{
	return languages ? languages->table.news : -1;
}

/* Returns whether @image is the file of a virtual machine. */
static bool recognise(const struct opd_languages *languages, struct opd_image *image)
{
	if (image->vm.was_sought || !image->elf || image->is_let_go ||
	    image->description.kind != OP_IMAGE_FILE)
		return image->vm.file;
	image->vm.was_sought = true;

	struct opd_vm_file *file = opd_vm_file_new(languages->modules, image);

	if (!file->ops) {
		opd_vm_file_unref(file);
		return false;
	}
	image->vm.file = file;
	image->vm.free_file = opd_vm_file_unref;
	image->description.is_interpreter = true;
	return true;
}

static bool find_bias(const struct opd_mapping *mapping, uint64_t *bias)
{
	struct opd_mapped mapped = { .start = mapping->start,
				     .size = mapping->end - mapping->start,
				     .offset = mapping->offset };

	return opd_vm_file_bias(mapping->image->vm.file, &mapped, bias);
}

/* Detaches the machine of an earlier process with the pid of @process. */
static void detach_earlier(struct opd_languages *languages, const struct opd_process *process)
{
	struct opd_machine *machine = find(languages, process->pid);

	if (machine && machine->process != process)
		detach(languages, machine);
}

/* Returns when @process began to load scripts. The child of a fork has its parent's. */
static uint64_t find_beginning(const struct opd_languages *languages,
			       const struct opd_process *process)
{
	const struct opd_machine *parent = find(languages, process->parent);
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
	    !opd_machine_of(process->vm)->sampled_tid)
		detach(languages, opd_machine_of(process->vm));
	if (process->vm)
		return;
	detach_earlier(languages, process);

	struct opd_machine *machine = opd_ahead_adopt(
		languages->ahead,
		(struct opd_machine){
			.vm = { .pid = process->pid, .bias = bias },
			.file = mapping->image->vm.file,
			.since = MAX(MAX(mapping->since, process->start), process->mapped_at) });

	machine->vm.image = opd_image_ref(mapping->image);
	machine->process = process;
	machine->all_scripts = languages->scripts;
	machine->scripts = (struct opd_script_user){ .language = machine->vm.ops->name,
						     .began = find_beginning(languages, process),
						     .home = opd_read_script_home(process->pid) };
	machine->last_used = op_now();
	process->references++;
	process->vm = &machine->vm;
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

	languages->applied_until = record->time;
	if (!process)
		return;
	if (is_birth || record->type == OPD_EXEC)
		detach_earlier(languages, process);
	if (record->type == OPD_MAPPING)
		consider(languages, process,
			 opd_space_find(&process->space, record->mapped.start, record->time));
	else if (is_birth && find(languages, record->parent.pid))
		opd_languages_examine(languages, process);
	else if (process->vm && !process->live_threads)
		detach(languages, opd_machine_of(process->vm));
}

void opd_languages_sweep(struct opd_languages *languages)
{
	g_autoptr(GPtrArray) gone = g_ptr_array_new();
	uint64_t now = op_now();
	bool is_crowded = opd_scripts_sweep(languages->scripts) >
			  (languages->table.is_frugal ? MOST_FRUGAL_NAME_BYTES : MOST_NAME_BYTES);
	bool has_haste = false;
	GHashTableIter each;
	struct opd_machine *machine;

	if (is_crowded)
		opd_scripts_forget(languages->scripts);
	drop_early(languages, languages->applied_until);
	for (g_hash_table_iter_init(&each, languages->table.machines);
	     g_hash_table_iter_next(&each, NULL, (void **)&machine);) {
		if (!machine->process->live_threads || machine->process->is_replaced)
			g_ptr_array_add(gone, machine);
		if (is_crowded)
			opd_script_user_forget(&machine->scripts);
		has_haste |= opd_machine_sweep(machine, now > machine->last_used + IDLE_NS);
	}
	g_mutex_lock(&languages->table.changes);
	if (has_haste || !opd_ahead_has_machines(languages->ahead))
		languages->table.has_haste = has_haste;
	g_mutex_unlock(&languages->table.changes);
	OP_EACH(struct opd_machine, ended, gone)
		detach(languages, ended);
}

static bool has_user_state(const struct opd_record *record)
{
	return (record->type == OPD_SAMPLE || record->type == OPD_SWITCH_STACK ||
		record->type == OPD_POLLED_STACK || record->type == OPD_ALLOCATION) &&
	       record->sample.register_mask;
}

static bool has_machines(struct opd_languages *languages)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&languages->table.lock);

	return g_hash_table_size(languages->table.machines) ||
	       opd_ahead_has_machines(languages->ahead);
}

uint64_t opd_languages_capture(struct opd_languages *languages, GPtrArray *records)
{
	uint64_t least = UINT64_MAX;

	if (!languages)
		return 0;
	opd_ahead_follow(languages->ahead, records);

	g_autoptr(GByteArray) bytes = g_byte_array_new();

	/* The newest samples go first, since their frames may still be there. */
	for (guint i = has_machines(languages) ? records->len : 0; i--;) {
		struct opd_record *record = records->pdata[i];
		struct opd_machine *machine =
			has_user_state(record) && !record->sample.capture
				? opd_ahead_ref_machine(languages->ahead, record)
				: NULL;

		if (!machine)
			continue;

		uint64_t haste_ns =
			opd_machine_capture(machine, record, g_byte_array_set_size(bytes, 0));

		opd_machine_unref(machine);
		least = haste_ns ? MIN(least, haste_ns) : least;
		if (!bytes->len)
			continue;
		record->sample.capture = bytes->data;
		record->sample.capture_size = bytes->len;
		records->pdata[i] = opd_record_copy(record);
		g_free(record);
	}
	return least == UINT64_MAX ? 0 : least;
}

bool opd_languages_capture_promptly(struct opd_languages *languages,
				    const struct opd_record *record, GByteArray *capture)
{
	struct opd_machine *machine =
		has_user_state(record) ? opd_ahead_ref_machine(languages->ahead, record) : NULL;

	if (!machine)
		return false;

	bool is_urgent = opd_needs_prompt_reader(machine->vm.haste_ns) &&
			 opd_machine_capture(machine, record, capture);

	opd_machine_unref(machine);
	return is_urgent;
}

struct opd_record *opd_languages_capture_one(struct opd_languages *languages,
					     struct opd_record *record)
{
	g_autoptr(GPtrArray) one = g_ptr_array_new();

	g_ptr_array_add(one, record);
	opd_languages_capture(languages, one);
	return one->pdata[0];
}

bool opd_languages_need_captures(const struct opd_languages *languages, uint32_t pid)
{
	const struct opd_machine *machine = languages ? find(languages, pid) : NULL;

	return machine && needs_captures(machine);
}

bool opd_languages_brief(const struct opd_languages *languages, uint32_t pid, void *briefing)
{
	const struct opd_vm *vm = &find(languages, pid)->vm;

	if (vm->ops->brief)
		vm->ops->brief(vm, briefing);
	return vm->ops->brief;
}

bool opd_languages_have_haste(struct opd_languages *languages)
{
	return languages && languages->table.has_haste;
}
