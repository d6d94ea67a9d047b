/*
 * A machine is attached when its file is mapped, since captures are taken before the collector sees
 * a sample. It is detached when its process ends or runs another program.
 *
 * The collector can be behind by longer than a short process lives. So the thread that empties the
 * rings attaches an early machine as soon as it meets a mapping that the scout knows, or the fork
 * of a process with a machine. An early machine only takes captures. The collector adopts it when
 * it reaches that same record, and drops it if it passes the record without a use for it. A pid can
 * so have several machines, of which only the newest has the capturer.
 *
 * Captures are taken on the threads that empty the rings. So the table has a lock, and each machine
 * has one, which is held around its module's operations. No thread has both, so a machine that is
 * slow to read holds up no other. Neither is held while a file is read.
 */

#include "daemon/language/languages.h"

#include <sys/eventfd.h>

#include "daemon/language/cpython/capture.h"
#include "daemon/language/cpython/cpython.h"
#include "daemon/language/hotspot/hotspot.h"
#include "daemon/language/memory.h"
#include "daemon/language/scout.h"
#include "daemon/language/scripts.h"
#include "libop/files.h"

/* A machine that has had no sample for this long gives up its descriptor. */
#define IDLE_NS (60 * OP_SECOND)
/* When the names of all machines take this much, they are dropped and learnt again. */
#define MOST_NAME_BYTES (8 << 20)
/* Each may hold a descriptor until the collector catches up. */
#define MOST_EARLY_MACHINES 256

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
	struct opd_vm_file *file;
	uint64_t since;		     /* The time of the mapping or the fork that brought it. */
	struct opd_process *process; /* NULL while it is early. */
	struct opd_script_user scripts;
	uint32_t sampled_tid; /* That of the last sample, or 0 if there has been none. */
	uint64_t last_used;   /* When it was attached or sampled, on the clock of records. */
	atomic_uint_least64_t exec_time; /* When it left for another program, or 0. */

	bool is_readable;	/* It had no problem when it was attached. */
	atomic_uint references; /* The table's, and one for each capture under way. */

	GMutex lock; /* It guards @vm and the fields below. */
	struct opd_vm_memory memory;
	bool is_detached;
};

struct opd_languages {
	const struct opd_language_ops *const *modules;
	struct opd_capturer *capturer;
	struct opd_scripts *scripts;
	bool wants_only_innermost;
	atomic_bool has_haste;
	int news;		 /* See opd_languages_fd(). */
	struct opd_scout *scout; /* NULL unless it looks ahead. */
	uint64_t applied_until;	 /* The time of the last record that the collector has applied. */
	size_t capturing;	 /* How many of @machines need captures. */

	/* A change of either table takes both locks, in this order, and a look takes either. */
	GMutex changes; /* It is also held around each attach() and detach(). */
	GMutex lock;
	GHashTable *machines; /* By pid. Only the collector changes it, so it may look freely. */
	GHashTable *early;    /* The newest for each pid. */
	GPtrArray *outdated;  /* The other early machines. Only @changes guards it. */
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
	languages->early = g_hash_table_new(NULL, NULL);
	languages->outdated = g_ptr_array_new();
	languages->news = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	return languages;
}

struct opd_languages *opd_languages_new(void)
{
	return opd_languages_new_with(usual_modules);
}

static void unref(struct machine *machine)
{
	if (--machine->references)
		return;
	g_mutex_clear(&machine->lock);
	g_free(machine);
}

static struct machine *find(GHashTable *table, uint32_t pid)
{
	return g_hash_table_lookup(table, GUINT_TO_POINTER(pid));
}

static bool needs_captures(const struct machine *machine)
{
	return machine->is_readable && machine->vm.ops->capture;
}

/* Makes @machine ready for a table. The caller holds the lock on changes. */
static struct machine *attach(struct opd_languages *languages, struct machine given)
{
	struct machine *machine = g_memdup2(&given, sizeof(given));

	machine->vm.ops = opd_vm_file_ref(machine->file)->ops;
	machine->vm.build = machine->file->build;
	machine->vm.memory =
		(struct opd_remote){ .fetch = opd_vm_memory_fetch, .data = &machine->memory };
	machine->vm.capturer = machine->exec_time ? NULL : languages->capturer;
	machine->vm.wants_only_innermost = languages->wants_only_innermost;
	machine->languages = languages;
	machine->references = 1;
	machine->memory = (struct opd_vm_memory){ .tid = machine->vm.pid, .fd = -1 };
	g_mutex_init(&machine->lock);
	opd_remote_renew(&machine->vm.memory);
	machine->vm.ops->attach(&machine->vm);
	machine->is_readable = !machine->vm.problem;
	if (opd_needs_prompt_reader(machine->vm.haste_ns) && !machine->exec_time) {
		languages->has_haste = true;
		eventfd_write(languages->news, 1);
	}
	return machine;
}

/* Ends @machine, which is in no table. The caller holds the lock on changes. */
static void finish(struct machine *machine)
{
	/* A capture may still be under way. */
	g_mutex_lock(&machine->lock);
	opd_remote_renew(&machine->vm.memory);
	machine->vm.ops->detach(&machine->vm);
	machine->is_detached = true;
	g_mutex_unlock(&machine->lock);
	op_close(&machine->memory.fd);
	opd_vm_file_unref(machine->file);
	unref(machine);
}

/* Takes @machine out of @table, and ends it. */
static void drop(GHashTable *table, struct machine *machine)
{
	g_mutex_lock(&machine->languages->lock);
	g_hash_table_remove(table, GUINT_TO_POINTER(machine->vm.pid));
	g_mutex_unlock(&machine->languages->lock);
	finish(machine);
}

static void detach(struct machine *machine)
{
	struct opd_languages *languages = machine->languages;
	struct opd_process *process = machine->process;
	struct opd_image *image = machine->vm.image;

	languages->capturing -= needs_captures(machine);
	opd_script_user_forget(&machine->scripts);
	opd_script_home_clear(&machine->scripts.home);
	g_mutex_lock(&languages->changes);
	drop(languages->machines, machine);
	g_mutex_unlock(&languages->changes);
	opd_image_unref(image);
	process->vm = NULL;
	opd_process_unref(process);
}

/* Drops the early machines from before @time. One that has given way to such gets a new start. */
static void drop_early(struct opd_languages *languages, uint64_t time)
{
	g_autoptr(GPtrArray) displaced = g_ptr_array_new();

	g_mutex_lock(&languages->changes);

	g_autoptr(GList) all = g_hash_table_get_values(languages->early);

	for (const GList *each = all; each; each = each->next) {
		struct machine *early = each->data;
		struct machine *older = find(languages->machines, early->vm.pid);

		if (early->since >= time)
			continue;
		if (older)
			g_ptr_array_add(displaced, older);
		drop(languages->early, early);
	}
	for (guint i = languages->outdated->len; i--;) {
		if (((struct machine *)languages->outdated->pdata[i])->since < time)
			finish(g_ptr_array_steal_index(languages->outdated, i));
	}
	g_mutex_unlock(&languages->changes);
	OP_EACH(struct machine, machine, displaced) {
		machine->process->examined_scan = 0;
		detach(machine);
	}
}

static void detach_all(struct opd_languages *languages)
{
	g_clear_pointer(&languages->scout, opd_scout_free);
	drop_early(languages, UINT64_MAX);

	g_autoptr(GList) all = g_hash_table_get_values(languages->machines);

	for (const GList *each = all; each; each = each->next)
		detach(each->data);
}

void opd_languages_free(struct opd_languages *languages)
{
	detach_all(languages);
	g_hash_table_unref(languages->machines);
	g_hash_table_unref(languages->early);
	g_ptr_array_unref(languages->outdated);
	opd_scripts_free(languages->scripts);
	op_close(&languages->news);
	g_mutex_clear(&languages->changes);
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
	struct machine *machine = find(languages->machines, process->pid);

	if (machine && machine->process != process)
		detach(machine);
}

/* Returns when @process began to load scripts. The child of a fork has its parent's. */
static uint64_t find_beginning(const struct opd_languages *languages,
			       const struct opd_process *process)
{
	const struct machine *parent = find(languages->machines, process->parent);
	bool is_fork = parent && !process->mapped_at && !process->watch.has_unseen_past;

	return is_fork ? parent->scripts.began : MAX(process->start, process->mapped_at);
}

static bool fits(const struct machine *early, const struct machine *wanted)
{
	return early->vm.pid == wanted->vm.pid && early->since == wanted->since &&
	       early->vm.bias == wanted->vm.bias && opd_vm_files_agree(early->file, wanted->file);
}

/* Enters a machine like @wanted in the table, which is an early one if that fits. */
static struct machine *adopt_or_attach(struct opd_languages *languages, struct machine wanted)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&languages->changes);
	struct machine *early = find(languages->early, wanted.vm.pid), *machine = NULL;
	void *key = GUINT_TO_POINTER(wanted.vm.pid);

	if (early && early->since > wanted.since) {
		wanted.exec_time = early->since;
	} else if (early && fits(early, &wanted)) {
		machine = early;
	} else if (early) {
		opd_scout_forget(languages->scout);
		drop(languages->early, g_steal_pointer(&early));
	}
	for (guint i = 0; !machine && i < languages->outdated->len; i++) {
		if (fits(languages->outdated->pdata[i], &wanted))
			machine = g_ptr_array_steal_index(languages->outdated, i);
	}
	machine = machine ? machine : attach(languages, wanted);
	g_mutex_lock(&languages->lock);
	if (machine == early)
		g_hash_table_remove(languages->early, key);
	g_hash_table_insert(languages->machines, key, machine);
	g_mutex_unlock(&languages->lock);
	return machine;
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

	struct machine *machine = adopt_or_attach(
		languages, (struct machine){ .vm = { .pid = process->pid, .bias = bias },
					     .file = mapping->image->vm.file,
					     .since = MAX(MAX(mapping->since, process->start),
							  process->mapped_at) });

	machine->vm.image = opd_image_ref(mapping->image);
	machine->process = process;
	machine->scripts = (struct opd_script_user){ .language = machine->vm.ops->name,
						     .began = find_beginning(languages, process),
						     .home = opd_read_script_home(process->pid) };
	machine->last_used = op_now();
	languages->capturing += needs_captures(machine);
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
	drop_early(languages, languages->applied_until);
	EACH_MACHINE(languages, each, machine)
	{
		bool is_idle = now > machine->last_used + IDLE_NS;

		if (!machine->process->live_threads || machine->process->is_replaced)
			g_ptr_array_add(gone, machine);
		if (is_crowded)
			opd_script_user_forget(&machine->scripts);
		g_mutex_lock(&machine->lock);
		has_haste |= opd_needs_prompt_reader(machine->vm.haste_ns) &&
			     !machine->vm.problem && !machine->exec_time;
		if (machine->vm.ops->sweep)
			machine->vm.ops->sweep(&machine->vm, is_idle);
		if (is_idle)
			op_close(&machine->memory.fd);
		g_mutex_unlock(&machine->lock);
	}
	g_mutex_lock(&languages->changes);
	if (has_haste || !g_hash_table_size(languages->early))
		languages->has_haste = has_haste;
	g_mutex_unlock(&languages->changes);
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

	machine->memory.tid = record->tid;
	opd_remote_renew(&machine->vm.memory);
	machine->vm.ops->capture(&machine->vm, record, bytes);
	if (!bytes->len)
		return record;

	g_autofree struct opd_record *old = record;

	old->sample.capture = bytes->data;
	old->sample.capture_size = bytes->len;
	return opd_record_copy(old);
}

/* Returns the machine that @pid had at @time, or NULL. The caller holds either lock of the tables.
 */
static struct machine *machine_at(struct opd_languages *languages, uint32_t pid, uint64_t time)
{
	struct machine *machine = find(languages->early, pid);

	if (!machine || time < machine->since)
		machine = find(languages->machines, pid);
	return machine && (!machine->exec_time || time <= machine->exec_time) ? machine : NULL;
}

/* Attaches a machine for the process of @record. The caller holds the lock on changes. */
static void attach_early(struct opd_languages *languages, const struct opd_record *record,
			 struct opd_vm_file *file, uint64_t bias)
{
	struct machine *early = find(languages->early, record->pid);
	struct machine *older = early ? early : find(languages->machines, record->pid);

	if (machine_at(languages, record->pid, record->time) ||
	    (early && early->since >= record->time) ||
	    g_hash_table_size(languages->early) + languages->outdated->len >= MOST_EARLY_MACHINES)
		return;
	if (early)
		g_ptr_array_add(languages->outdated, early);
	if (older) {
		g_mutex_lock(&older->lock);
		if (older->vm.capturer)
			older->vm.capturer->forget(older->vm.capturer, record->pid);
		older->vm.capturer = NULL;
		g_mutex_unlock(&older->lock);
	}
	early = attach(languages, (struct machine){ .vm = { .pid = record->pid, .bias = bias },
						    .file = file,
						    .since = record->time });
	g_mutex_lock(&languages->lock);
	g_hash_table_insert(languages->early, GUINT_TO_POINTER(record->pid), early);
	g_mutex_unlock(&languages->lock);
}

static void follow_mapping(void *data, const struct opd_record *record, struct opd_vm_file *file)
{
	struct opd_languages *languages = data;
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&languages->changes);
	uint64_t bias;

	if (opd_vm_file_bias(file, &record->mapped, &bias))
		attach_early(languages, record, file, bias);
}

static void follow_birth(struct opd_languages *languages, const struct opd_record *record)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&languages->changes);
	struct machine *parent = machine_at(languages, record->parent.pid, record->time);
	struct machine *earlier = find(languages->early, record->pid);

	if (earlier && earlier->since < record->time && !earlier->exec_time)
		earlier->exec_time = record->time - 1;
	if (parent && parent->vm.ops->is_likely_name)
		attach_early(languages, record, parent->file, parent->vm.bias);
}

/* The collector learns of an exec later, and the new program's samples are not the machine's. */
static void follow_exec(struct opd_languages *languages, const struct opd_record *record)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&languages->lock);
	struct machine *machine = machine_at(languages, record->pid, record->time);

	if (machine && record->time > machine->since)
		machine->exec_time = record->time;
}

static int compare_times(const void *left, const void *right)
{
	const struct opd_record *const *a = left, *const *b = right;

	return OP_COMPARE((*a)->time, (*b)->time);
}

static void follow_tasks(struct opd_languages *languages, const GPtrArray *records)
{
	g_autoptr(GPtrArray) changes = g_ptr_array_new();

	OP_EACH(struct opd_record, record, records) {
		bool is_birth = record->type == OPD_FORK && record->pid != record->parent.pid;

		if (record->type == OPD_EXEC ||
		    (languages->scout && (is_birth || record->type == OPD_MAPPING)))
			g_ptr_array_add(changes, record);
	}
	g_ptr_array_sort(changes, compare_times);
	OP_EACH(const struct opd_record, record, changes) {
		if (record->type == OPD_EXEC)
			follow_exec(languages, record);
		else if (record->type == OPD_FORK)
			follow_birth(languages, record);
		else
			opd_scout_see(languages->scout, record);
	}
}

void opd_languages_look_ahead(struct opd_languages *languages)
{
	if (languages)
		languages->scout = opd_scout_new(languages->modules, follow_mapping, languages);
}

int opd_languages_fd(const struct opd_languages *languages)
{
	return languages ? languages->news : -1;
}

/* Returns a new reference to the machine of @sample, or NULL. */
static struct machine *ref_machine(struct opd_languages *languages, const struct opd_record *sample)
{
	g_mutex_lock(&languages->lock);

	struct machine *machine = machine_at(languages, sample->pid, sample->time);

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
	follow_tasks(languages, records);
	g_mutex_lock(&languages->lock);

	bool has_machines =
		g_hash_table_size(languages->machines) || g_hash_table_size(languages->early);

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

bool opd_languages_need_captures(const struct opd_languages *languages, uint32_t pid)
{
	if (!languages || !pid)
		return languages && languages->capturing;

	const struct machine *machine = find(languages->machines, pid);

	return machine && needs_captures(machine);
}

bool opd_languages_have_haste(struct opd_languages *languages)
{
	return languages && languages->has_haste;
}

struct opd_image *opd_vm_begin_sample(struct opd_vm *vm, const struct opd_record *record)
{
	struct machine *machine = machine_of(vm);
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&machine->lock);

	machine->memory.tid = machine->sampled_tid = record->tid;
	machine->last_used = record->time;
	opd_remote_renew(&vm->memory);

	bool is_denied = opd_vm_memory_is_denied(&machine->memory);
	const char *problem = vm->problem;

	if (!problem && is_denied)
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
