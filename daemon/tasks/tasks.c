/*
 * Keeps the table of tasks in step with the kernel's records, which must come in order of time:
 *
 *     fork      a new thread, or a new process with a copy of its parent's mappings
 *     exec      a new process under the same pid, with no mappings and no program yet
 *     mapping   more code; the first file after an exec is the program
 *     name      a new name for a thread
 *     exit      the end of a thread
 *
 * Records do not tell everything, so a live recording reads /proc in three cases:
 *
 * - A record is from a task that was never announced, as it was running before the recording.
 * - Task records were lost. Each process is then read again when its next sample comes.
 * - An address is in no known mapping. That scan only fills holes.
 *
 * /proc shows the present and not the time of the record, so it is the second choice, and the last
 * two cases check that the process still runs the same program. An import has no /proc, and infers
 * the program of an unannounced process from its mappings.
 */

#include "daemon/tasks/tasks.h"

#include "daemon/tasks/mapper.h"
#include "daemon/tasks/services/launch.h"
#include "libop/host.h"

#define LONGEST_THREAD_NAME 15
#define RESCAN_INTERVAL OP_SECOND
/* A scan of very many mappings is slow, so the pause after it is this many times as long. */
#define RESCAN_PAUSE 10

struct opd_tasks {
	bool is_live;
	const struct opd_import_origin *origin; /* NULL unless the records are imported. */
	struct opd_task_table table;
	struct opd_mapper *mapper;
	struct opd_births births;
	/* When task records were last lost. Older knowledge may be stale. */
	uint64_t last_loss;
};

struct opd_tasks *opd_tasks_new(bool is_live, const struct opd_import_origin *origin)
{
	struct opd_tasks *tasks = g_new0(struct opd_tasks, 1);

	tasks->is_live = is_live;
	opd_task_table_init(&tasks->table);
	tasks->mapper = opd_mapper_new(is_live, origin);
	tasks->origin = origin;
	return tasks;
}

void opd_tasks_free(struct opd_tasks *tasks)
{
	opd_task_table_clear(&tasks->table);
	opd_mapper_free(tasks->mapper);
	g_free(tasks);
}

void opd_tasks_spool_in(struct opd_tasks *tasks, int directory)
{
	opd_mapper_spool_in(tasks->mapper, directory);
}

void opd_tasks_set_command(struct opd_tasks *tasks, uint32_t pid)
{
	g_hash_table_add(tasks->table.commands, GUINT_TO_POINTER(pid));
}

bool opd_tasks_is_command(const struct opd_tasks *tasks, uint32_t pid)
{
	return g_hash_table_contains(tasks->table.commands, GUINT_TO_POINTER(pid));
}

/* Adds a thread whose birth no record has told of. */
static struct opd_thread *discover_thread(struct opd_tasks *tasks, struct opd_process *process,
					  uint32_t tid)
{
	struct op_task_status status;
	bool exists = tasks->is_live && op_read_thread_status(tid, &status);
	struct opd_thread *thread =
		opd_add_thread(&tasks->table, process, tid, exists ? status.name : NULL);

	if (exists && status.state == 'Z')
		opd_thread_end(thread);
	tasks->births.threads++;
	return thread;
}

bool opd_tasks_name_code(struct opd_tasks *tasks, bool is_last, opd_jit_namer *name, void *data)
{
	return opd_mapper_name_code(tasks->mapper, is_last, name, data);
}

uint64_t opd_tasks_watch(struct opd_tasks *tasks)
{
	return opd_mapper_watch(tasks->mapper);
}

/*
 * Decides whether the file @path is the program of an imported process. No record names the program
 * of a process that was already running, and before Linux 3.16 an exec looks like a rename. The
 * program is a file with the name of the main thread, or else the first that is no library.
 */
static void infer_program(struct opd_tasks *tasks, struct opd_process *process, const char *path)
{
	struct opd_thread *leader = opd_find_thread(&tasks->table, process->pid, process->pid);
	const char *name = strrchr(path, '/') + 1;
	bool has_thread_name =
		leader && leader->name && !strncmp(name, leader->name, LONGEST_THREAD_NAME);

	if (!has_thread_name && (!process->lacks_program || strstr(name, ".so")))
		return;
	g_free(process->application);
	process->application = g_strdup(path);
	process->lacks_program = false;
	if (leader)
		opd_tasks_relabel(tasks, leader);
}

static void apply_mapping(struct opd_tasks *tasks, struct opd_process *process,
			  const struct opd_record *record)
{
	const struct opd_image *image = opd_mapper_apply(tasks->mapper, process, record);

	if (!image || image->description.kind != OP_IMAGE_FILE)
		return;
	/* The kernel maps the program before its loader. */
	if (!process->application && record->time) {
		process->application = g_strdup(image->path);
		process->mapped_at = record->time;
	} else if (tasks->origin) {
		infer_program(tasks, process, image->path);
	}
}

static bool scan_mappings(struct opd_tasks *tasks, struct opd_process *process, uint32_t tid,
			  uint64_t time, enum opd_scan_scope scope)
{
	process->last_scan = MAX(process->last_scan, time);
	return opd_mapper_scan(tasks->mapper, process, tid, time, scope);
}

/* Adds a process whose start no record has told of, with all that /proc knows of it. */
static struct opd_process *discover_process(struct opd_tasks *tasks, uint32_t pid, uint64_t time)
{
	struct opd_process *process = opd_add_process(&tasks->table, pid, time);
	struct op_task_status status = { 0 };

	tasks->births.processes++;
	if (tasks->is_live && op_read_task_status(pid, &status)) {
		g_autoptr(GArray) tids = op_list_tasks(pid);

		process->parent = status.parent;
		process->watch.has_unseen_past = !status.is_kernel_thread;
		process->start = op_sub_saturating(
			status.start, op_sub_saturating(op_clock(CLOCK_BOOTTIME), op_now()));
		/* A main thread that has exited shows no mappings, but the others do. */
		for (guint i = 0; i < tids->len; i++) {
			uint32_t tid = g_array_index(tids, uint32_t, i);

			discover_thread(tasks, process, tid);
			if (!process->application &&
			    scan_mappings(tasks, process, tid, 0, OPD_SCAN_ALL))
				process->application = opd_read_application(tid);
		}
	}
	if (tasks->is_live)
		process->launch = opd_launch_new(status.name, NULL);
	/* The idle task is 0, and a task in its last moments is -1. */
	if (status.is_kernel_thread || pid == 0 || pid == UINT32_MAX)
		process->application = g_strdup(OP_KERNEL_PATH);
	process->lacks_program = tasks->origin && !process->application;
	if (!process->application)
		process->application = *status.name ? g_strdup_printf("[%s]", status.name)
						    : g_strdup(OPD_UNKNOWN_APPLICATION);
	return process;
}

void opd_tasks_scan(struct opd_tasks *tasks, uint32_t pid, uint64_t time)
{
	discover_process(tasks, pid, time);
}

struct opd_process *opd_tasks_process(const struct opd_tasks *tasks, uint32_t pid)
{
	return opd_find_process(&tasks->table, pid);
}

const char *opd_tasks_thread_name(const struct opd_tasks *tasks, uint32_t pid, uint32_t tid)
{
	const struct opd_thread *thread = opd_find_thread(&tasks->table, pid, tid);

	return thread ? thread->name : NULL;
}

bool opd_tasks_knows(const struct opd_tasks *tasks, const struct opd_record *record)
{
	const struct opd_process *process = opd_find_process(&tasks->table, record->pid);

	/* An ended process still runs kernel code. User code under its pid is another's. */
	return process && (process->live_threads || record->sample.mode == OPD_MODE_KERNEL);
}

static struct opd_thread *get_thread(struct opd_tasks *tasks, uint32_t pid, uint32_t tid,
				     uint64_t time)
{
	struct opd_thread *thread = opd_find_thread(&tasks->table, pid, tid);

	if (!thread) {
		struct opd_process *process = opd_find_process(&tasks->table, pid);

		process = process ? process : discover_process(tasks, pid, time);
		thread = opd_find_thread(&tasks->table, pid, tid);
		thread = thread ? thread : discover_thread(tasks, process, tid);
	}
	thread->last_seen = thread->process->last_seen = time;
	return thread;
}

/* After a loss of records, reads from /proc what the process of @thread is now. */
static void catch_up(struct opd_tasks *tasks, struct opd_thread *thread, uint64_t time)
{
	struct opd_process *process = thread->process;
	g_autofree char *application = opd_read_application(thread->tid);

	if (application && g_strcmp0(application, process->application) != 0)
		discover_process(tasks, process->pid, time);
	else
		scan_mappings(tasks, process, thread->tid, time, OPD_SCAN_ALL);
}

void opd_tasks_relabel(struct opd_tasks *tasks, struct opd_thread *thread)
{
	thread->serial = ++tasks->table.last_serial;
}

struct opd_thread *opd_tasks_thread(struct opd_tasks *tasks, const struct opd_record *record)
{
	struct opd_thread *thread = get_thread(tasks, record->pid, record->tid, record->time);

	if (!thread->marked.marks_iterations &&
	    thread->marked.iteration != thread->process->iteration) {
		thread->marked.iteration = thread->process->iteration;
		opd_tasks_relabel(tasks, thread);
	}
	opd_mapper_attend(tasks->mapper, thread, record->time);
	if (!tasks->is_live || thread->process->last_scan >= tasks->last_loss)
		return thread;
	catch_up(tasks, thread, record->time);
	return get_thread(tasks, record->pid, record->tid, record->time);
}

const struct opd_mapping *opd_tasks_find_mapping(struct opd_tasks *tasks, struct opd_thread *thread,
						 uint64_t address, uint64_t time)
{
	struct opd_process *process = thread->process;
	const struct opd_mapping *mapping = opd_process_find(process, address, time);

	/* mremap() sends no record, and a full ring tells of its loss only with its next record. */
	if (mapping || !tasks->is_live || time < process->next_rescan)
		return mapping;

	uint64_t start = op_now();
	g_autofree char *application = opd_read_application(thread->tid);

	if (!g_strcmp0(application, process->application))
		scan_mappings(tasks, process, thread->tid, time, OPD_SCAN_HOLES);
	process->next_rescan = time + MAX(RESCAN_INTERVAL, RESCAN_PAUSE * (op_now() - start));
	return opd_process_find(process, address, time);
}

static void apply_fork(struct opd_tasks *tasks, const struct opd_record *record)
{
	struct opd_thread *parent =
		get_thread(tasks, record->parent.pid, record->parent.tid, record->time);
	struct opd_process *process = parent->process;

	if (record->pid != record->parent.pid) {
		g_hash_table_remove(tasks->table.commands, GUINT_TO_POINTER(record->pid));
		process = opd_add_process(&tasks->table, record->pid, record->time);
		process->parent = record->parent.pid;
		process->last_scan = parent->process->last_scan;
		process->application = g_strdup(parent->process->application);
		process->lacks_program = parent->process->lacks_program;
		if (tasks->is_live)
			process->launch = g_atomic_rc_box_acquire(parent->process->launch);
		opd_mapper_fork(tasks->mapper, process, parent->process);
		tasks->births.processes++;
	}

	/* The child of a fork goes on in its parent's code, so the same ranges are open. */
	struct opd_marked marked = { .range = parent->marked.range,
				     .ranges_left_out = parent->marked.ranges_left_out,
				     .range_path = parent->marked.range_path };
	struct opd_thread *thread =
		opd_add_thread(&tasks->table, process, record->tid, parent->name);

	if (record->pid != record->parent.pid)
		thread->marked = marked;
	tasks->births.threads++;
}

static void apply_exec(struct opd_tasks *tasks, const struct opd_record *record)
{
	const struct opd_process *old = opd_find_process(&tasks->table, record->pid);
	uint64_t start = old ? old->start : record->time;
	uint64_t real_start = old ? old->real_start : 0;
	uint32_t parent = old ? old->parent : 0;
	struct opd_launch *launch =
		tasks->is_live ? opd_launch_new(record->text, old ? old->launch : NULL) : NULL;

	tasks->births.processes += !old;
	tasks->births.threads += !old;

	struct opd_process *process = opd_add_process(&tasks->table, record->pid, record->time);

	process->start = start;
	process->real_start = real_start;
	process->parent = parent;
	process->launch = launch;
	opd_add_thread(&tasks->table, process, record->tid, record->text);
}

static void apply_name(struct opd_tasks *tasks, const struct opd_record *record)
{
	struct opd_thread *thread = get_thread(tasks, record->pid, record->tid, record->time);

	g_free(thread->name);
	thread->name = g_strdup(record->text);
	opd_tasks_relabel(tasks, thread);
	if (thread->process->lacks_program && record->pid == record->tid) {
		g_free(thread->process->application);
		thread->process->application = g_strdup_printf("[%s]", record->text);
	}
}

static void apply_exit(struct opd_tasks *tasks, const struct opd_record *record)
{
	struct opd_thread *thread = opd_find_thread(&tasks->table, record->pid, record->tid);

	if (thread) {
		thread->last_seen = thread->process->last_seen = record->time;
		opd_thread_end(thread);
	}
}

void opd_tasks_apply(struct opd_tasks *tasks, const struct opd_record *record)
{
	switch (record->type) {
	case OPD_MAPPING:
		apply_mapping(tasks,
			      get_thread(tasks, record->pid, record->tid, record->time)->process,
			      record);
		break;
	case OPD_NAME:
		apply_name(tasks, record);
		break;
	case OPD_EXEC:
		apply_exec(tasks, record);
		break;
	case OPD_FORK:
		apply_fork(tasks, record);
		break;
	case OPD_EXIT:
		apply_exit(tasks, record);
		break;
	case OPD_LOST_TASK_RECORDS:
		tasks->last_loss = record->time;
		break;
	default:
		break;
	}
}

void opd_tasks_let_go(struct opd_tasks *tasks, opd_image_handler *last_chance, void *data)
{
	opd_mapper_let_go(tasks->mapper, last_chance, data);
}

void opd_tasks_sweep(struct opd_tasks *tasks, uint64_t time)
{
	opd_task_table_sweep(&tasks->table, time, tasks->is_live);
	opd_mapper_sweep(tasks->mapper);
}

struct opd_births opd_tasks_take_births(struct opd_tasks *tasks)
{
	struct opd_births births = tasks->births;

	tasks->births = (struct opd_births){ 0 };
	return births;
}

uint64_t opd_tasks_running(const struct opd_tasks *tasks)
{
	uint64_t running = 0;
	GHashTableIter entries;
	void *value;

	for (g_hash_table_iter_init(&entries, tasks->table.processes);
	     g_hash_table_iter_next(&entries, NULL, &value);) {
		const struct opd_process *process = value;
		struct op_task_status status;

		running += process->live_threads && op_read_task_status(process->pid, &status);
	}
	return running;
}
