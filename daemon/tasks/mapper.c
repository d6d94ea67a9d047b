/*
 * A mapping gets one of three sorts of image:
 *
 *     a file            a program or library, or one inside another file (files.c)
 *     generated code    anonymous memory, or a shared file that is no ELF file (jit/)
 *     moved text        either of those, where it proves to be a copy of a file's code
 * (moved_text.c)
 *
 * The kernel sends no record for mremap(), so code can arrive at an address unannounced, even on
 * top of a file. But memory is announced when it is first made executable, wherever it is then.
 * After each such record the process is watched: its mappings are read from /proc a few times, with
 * pauses that grow for as long as it lives. A JIT compiler that never rests so costs little.
 *
 * Such a look also finds code that was written over a file's (overwritten_text.c), which then
 * counts as generated. A record that makes a file's code writable, or maps it once more, starts the
 * watch too. A move or a write can also come long after any record, so a process gets a routine
 * look for as long as its samples keep coming.
 */

#include "daemon/tasks/mapper.h"

#include "daemon/tasks/overwritten_text.h"

/* How long one pass may spend on the names of generated code. */
#define NAMING_TIME (200 * OP_MILLISECOND)
/* Each process gets this much even after that, so that one cannot starve the others. */
#define LEAST_NAMING_TIME OP_MILLISECOND
/* How long one call may spend on the processes that are watched. */
#define WATCHING_TIME (10 * OP_MILLISECOND)
#define FIRST_PAUSE (2 * OP_MILLISECOND)
#define PAUSE_GROWTH 4
/* After a longer pause than this, a process is looked at again only if it has made more code. */
#define LONGEST_UNPROMPTED_PAUSE OP_SECOND
#define LONGEST_PAUSE (60 * OP_SECOND)
/* Between routine looks lie this many records, a second, and this many times the last one's cost.
 */
#define ROUTINE_RECORDS 100
#define ROUTINE_PAUSE 200
#define SMALLEST_PAGE 4096

struct opd_mapper {
	bool is_live;
	const struct opd_import_origin *origin; /* NULL unless the records are imported. */
	struct opd_files *files;
	/* The processes with generated code. Each is held until its code has been named. */
	GPtrArray *jit_processes;
	GPtrArray *watched; /* The processes that wait for a look, or have text to compare. */
	uint64_t next_watch;
	int spool_directory;
};

struct opd_mapper *opd_mapper_new(bool is_live, const struct opd_import_origin *origin)
{
	struct opd_mapper *mapper = g_new(struct opd_mapper, 1);

	*mapper = (struct opd_mapper){
		.is_live = is_live,
		.origin = origin,
		.files = opd_files_new(is_live, origin),
		.jit_processes = g_ptr_array_new_with_free_func((GDestroyNotify)opd_process_unref),
		.watched = g_ptr_array_new_with_free_func((GDestroyNotify)opd_process_unref),
		.next_watch = UINT64_MAX,
		.spool_directory = -1,
	};
	return mapper;
}

void opd_mapper_free(struct opd_mapper *mapper)
{
	g_ptr_array_unref(mapper->watched);
	g_ptr_array_unref(mapper->jit_processes);
	opd_files_free(mapper->files);
	g_free(mapper);
}

void opd_mapper_spool_in(struct opd_mapper *mapper, int directory)
{
	mapper->spool_directory = directory;
}

static struct opd_jit *jit_of(struct opd_mapper *mapper, struct opd_process *process)
{
	if (!process->jit) {
		process->jit = opd_jit_new(process->pid, process->start, mapper->is_live,
					   mapper->spool_directory);
		if (mapper->origin)
			opd_jit_adopt_map(
				process->jit,
				mapper->origin->open_perf_map(mapper->origin->data, process->pid));
		process->references++;
		g_ptr_array_add(mapper->jit_processes, process);
	}
	return process->jit;
}

static bool has_ended(const struct opd_process *process)
{
	return process->is_replaced || !process->live_threads;
}

bool opd_mapper_name_code(struct opd_mapper *mapper, bool is_last, opd_jit_namer *name, void *data)
{
	uint64_t deadline = is_last || !mapper->is_live ? UINT64_MAX : op_now() + NAMING_TIME;
	bool are_all_done = true;

	for (guint i = mapper->jit_processes->len; i--;) {
		struct opd_process *process = mapper->jit_processes->pdata[i];
		bool is_done =
			opd_jit_resolve(process->jit, is_last || has_ended(process),
					MAX(deadline, op_now() + LEAST_NAMING_TIME), name, data);

		if (has_ended(process) && is_done)
			g_ptr_array_remove_index_fast(mapper->jit_processes, i);
		are_all_done &= is_done;
	}
	return are_all_done;
}

/* Has opd_mapper_watch() attend to @process, if there is anything to do for it. */
static void schedule(struct opd_mapper *mapper, struct opd_process *process)
{
	bool has_text = opd_moved_text_is_pending(&process->moved);

	if (!has_text && !process->watch.due)
		return;
	mapper->next_watch = MIN(mapper->next_watch, has_text ? process->moved.due : UINT64_MAX);
	mapper->next_watch =
		MIN(mapper->next_watch, process->watch.due ? process->watch.due : UINT64_MAX);
	if (!process->watch.is_listed) {
		process->watch.is_listed = true;
		process->references++;
		g_ptr_array_add(mapper->watched, process);
	}
}

static void plan_look(struct opd_process *process, uint64_t from)
{
	process->watch.pause =
		CLAMP(PAUSE_GROWTH * process->watch.pause, FIRST_PAUSE, LONGEST_PAUSE);
	process->watch.due = from + process->watch.pause;
}

/*
 * A file is loaded by mapping its whole length like its first segment, and then mending the rest.
 * The gaps that the kernel leaves can later be filled without a record, so the mapping of a file
 * ends where its code does.
 */
static uint64_t end_of_code(const struct opd_mapping *mapping)
{
	const struct op_image *image = &mapping->image->description;
	uint64_t size = mapping->end - mapping->start, reach = 0;

	for (size_t i = 0; i < image->segment_count; i++) {
		const struct op_load_segment *code = &image->segments[i];

		if (op_ranges_overlap(code->offset, code->size, mapping->offset, size))
			reach = MAX(reach, code->offset + code->size - mapping->offset);
	}
	if (!reach || reach >= size || image->segment_count == OP_MOST_SEGMENTS)
		return mapping->end;
	return mapping->start +
	       MIN(size, (reach + SMALLEST_PAGE - 1) / SMALLEST_PAGE * SMALLEST_PAGE);
}

/* Maps @record from the time @since on, and returns the mapping. Its image is NULL for a jitdump.
 */
static struct opd_mapping map(struct opd_mapper *mapper, struct opd_process *process,
			      const struct opd_record *record, uint64_t since)
{
	const struct opd_mapped *mapped = &record->mapped;
	struct opd_mapping mapping = { .start = mapped->start,
				       .end = mapped->start + mapped->size,
				       .since = since,
				       .is_fixed = !mapped->is_writable && !mapped->is_shared };

	if (opd_is_jitdump(record->text)) {
		opd_jit_announce_dump(jit_of(mapper, process), record);
		return mapping;
	}

	struct opd_image *file = opd_is_anonymous(record->text)
					 ? NULL
					 : opd_files_find(mapper->files, record, process->parent);
	bool is_generated = !file || file->is_scratch;

	mapping.image = is_generated ? opd_jit_image(jit_of(mapper, process)) : file;
	mapping.offset = is_generated ? mapped->start : mapped->offset - file->member.start;
	if (mapper->is_live)
		opd_moved_text_cover(&process->moved, &process->space, &mapping, record);
	if (record->time && end_of_code(&mapping) < mapping.end) {
		opd_space_unmap(&process->space, mapping.start, mapping.end, since);
		mapping.end = end_of_code(&mapping);
	}
	opd_space_map(&process->space, &mapping);
	return mapping;
}

/* Whether @record maps memory that no ordinary file backs, which a program may move about. */
static bool is_memory(const struct opd_record *record)
{
	return opd_is_anonymous(record->text) || opd_is_deleted(record->text);
}

const struct opd_image *opd_mapper_apply(struct opd_mapper *mapper, struct opd_process *process,
					 const struct opd_record *record)
{
	const struct opd_mapping *old = opd_space_find_last(&process->space, record->mapped.start,
							    record->mapped.start + 1);
	uint64_t old_serial = old ? old->image->serial : 0;
	const struct opd_image *image = map(mapper, process, record, record->time).image;
	bool may_move = image && opd_may_be_copy(image) && is_memory(record);
	bool may_be_written =
		image && image->elf && (record->mapped.is_writable || image->serial == old_serial);

	if (mapper->is_live && (may_move || may_be_written) && !process->watch.due)
		plan_look(process, record->time);
	schedule(mapper, process);
	return image;
}

void opd_mapper_fork(struct opd_mapper *mapper, struct opd_process *child,
		     const struct opd_process *parent)
{
	opd_space_inherit(&child->space, &parent->space);
	opd_moved_text_inherit(&child->moved, &parent->moved);
	schedule(mapper, child);
}

struct scan {
	struct opd_mapper *mapper;
	struct opd_process *process;
	uint64_t time;
	enum opd_scan_scope scope;
	/* The neighbours that were last looked up. Runs of generated code share theirs. */
	struct {
		uint64_t start;
		struct opd_image *image;
	} neighbours[2];
	bool has_sought_program;
	struct opd_mapped program_code; /* Its size is 0 if it is not known. */
	/* These serve the search for overwritten code. */
	struct opd_process_memory memory;
	uint64_t budget;
};

static bool is_file_of(const struct opd_image *image, const struct opd_record *record)
{
	return g_str_has_prefix(record->text, image->member.container_path
						      ? image->member.container_path
						      : image->path);
}

/* Whether @space has the mapping of another file where /proc shows @record. */
static bool hides_file(const struct opd_space *space, const struct opd_record *record)
{
	uint64_t start = record->mapped.start, end = start + record->mapped.size;

	for (const struct opd_mapping *known; (known = opd_space_find_last(space, start, end));
	     end = known->start) {
		if (known->image->elf && !known->is_copy && !is_file_of(known->image, record))
			return true;
	}
	return false;
}

static bool is_wanted(const struct scan *scan, const struct opd_record *record)
{
	const struct opd_space *space = &scan->process->space;
	const struct opd_mapped *mapped = &record->mapped;
	bool is_hole = !opd_space_find(space, mapped->start, scan->time) ||
		       !opd_space_find(space, mapped->start + mapped->size - 1, scan->time);

	if (scan->scope != OPD_SCAN_MOVES)
		return is_hole || scan->scope == OPD_SCAN_ALL;
	if (!is_memory(record) || !(is_hole || hides_file(space, record)))
		return false;
	/* A deleted library has a record of its own, which may still be on its way. */
	return opd_is_anonymous(record->text) ||
	       opd_may_be_copy(
		       opd_files_find_whole(scan->mapper->files, record, scan->process->parent));
}

/* Returns the image of the @neighbour on the @side, 0 or 1. */
static struct opd_image *neighbour_image(struct scan *scan, size_t side,
					 const struct opd_neighbour *neighbour)
{
	if (!scan->neighbours[side].image ||
	    scan->neighbours[side].start != neighbour->record.mapped.start) {
		scan->neighbours[side].start = neighbour->record.mapped.start;
		g_clear_pointer(&scan->neighbours[side].image, opd_image_unref);
		scan->neighbours[side].image = opd_image_ref(opd_files_find_whole(
			scan->mapper->files, &neighbour->record, scan->process->parent));
	}
	return scan->neighbours[side].image;
}

/* A program may have moved all its segments, but the kernel remembers where its code was. */
static void infer_from_program(struct scan *scan, const struct opd_record *record,
			       const struct opd_mapping *mapping)
{
	const struct opd_mapped *code = &scan->program_code;

	if (!scan->has_sought_program)
		opd_read_program_code(record->tid, &scan->program_code);
	scan->has_sought_program = true;
	if (!op_ranges_overlap(code->start, code->size, record->mapped.start, record->mapped.size))
		return;

	g_autofree char *path = opd_read_application(record->tid);
	struct opd_record program = *record;

	program.text = path;
	program.mapped = *code;
	if (path)
		opd_moved_text_infer_program(
			&scan->process->moved, mapping,
			opd_files_find_whole(scan->mapper->files, &program, scan->process->parent),
			code->start);
}

/* Makes generated code of whatever was written over the file that /proc shows in @record. */
static void map_overwritten(struct scan *scan, const struct opd_record *record)
{
	struct opd_space *space = &scan->process->space;
	const struct opd_mapped *mapped = &record->mapped;
	uint64_t end = mapped->start + mapped->size;
	g_autoptr(GArray) found = g_array_new(FALSE, FALSE, sizeof(struct opd_overwritten));

	for (const struct opd_mapping *known;
	     (known = opd_space_find_last(space, mapped->start, end)); end = known->start) {
		const struct opd_image *image = known->image;
		struct opd_mapping part = opd_mapping_part(*known, MAX(known->start, mapped->start),
							   MIN(known->end, end));

		if (image->elf && !image->is_let_go && !known->is_copy &&
		    is_file_of(image, record) &&
		    part.offset + image->member.start - part.start ==
			    mapped->offset - mapped->start)
			opd_find_overwritten(&scan->memory, &part, &scan->budget, found);
	}
	for (guint i = 0; i < found->len; i++) {
		struct opd_overwritten code = g_array_index(found, struct opd_overwritten, i);

		opd_space_map(space,
			      &(struct opd_mapping){
				      .start = code.start,
				      .end = code.end,
				      .offset = code.start,
				      .since = scan->time,
				      .image = opd_jit_image(jit_of(scan->mapper, scan->process)),
			      });
	}
}

/* Text that was moved before the recording has left only its file's other segments behind. */
static void map_scanned(void *data, const struct opd_record *record,
			const struct opd_neighbour *neighbours)
{
	struct scan *scan = data;

	if (scan->scope == OPD_SCAN_MOVES && !opd_is_anonymous(record->text))
		map_overwritten(scan, record);
	if (!is_wanted(scan, record))
		return;

	struct opd_mapping mapping = map(scan->mapper, scan->process, record, scan->time);

	if (!mapping.image || !opd_may_be_copy(mapping.image))
		return;
	/* The lower neighbour is the likelier one, so it comes last and prevails. */
	for (size_t side = 2; side--;) {
		if (neighbours[side].record.text)
			opd_moved_text_infer(&scan->process->moved, &mapping, &neighbours[side],
					     neighbour_image(scan, side, &neighbours[side]));
	}
	infer_from_program(scan, record, &mapping);
}

bool opd_mapper_scan(struct opd_mapper *mapper, struct opd_process *process, uint32_t tid,
		     uint64_t time, enum opd_scan_scope scope)
{
	struct scan scan = {
		.mapper = mapper,
		.process = process,
		.time = time,
		.scope = scope,
		.memory = scope == OPD_SCAN_MOVES ? opd_open_memory(tid)
						  : (struct opd_process_memory){ -1, -1 },
		.budget = OPD_MOST_COMPARED,
	};
	bool has_mappings = opd_scan_mappings(process->pid, tid, map_scanned, &scan);

	opd_close_memory(&scan.memory);
	for (size_t side = 0; side < G_N_ELEMENTS(scan.neighbours); side++)
		g_clear_pointer(&scan.neighbours[side].image, opd_image_unref);
	schedule(mapper, process);
	return has_mappings;
}

/* A move may have been at any time since the last record, so it counts from then. */
static bool look(struct opd_mapper *mapper, struct opd_process *process, uint32_t tid)
{
	g_autofree char *application = opd_read_application(tid);

	if (g_strcmp0(application, process->application) != 0)
		return false;
	opd_mapper_scan(mapper, process, tid, process->last_seen, OPD_SCAN_MOVES);
	return true;
}

static void take_planned_look(struct opd_mapper *mapper, struct opd_process *process)
{
	process->watch.due = 0;
	if (look(mapper, process, process->pid) &&
	    PAUSE_GROWTH * process->watch.pause <= LONGEST_UNPROMPTED_PAUSE)
		plan_look(process, op_now());
}

void opd_mapper_attend(struct opd_mapper *mapper, const struct opd_thread *thread, uint64_t time)
{
	struct opd_process *process = thread->process;

	/* A recorder that has fallen behind gets such a record before it has had time to look. */
	if (process->watch.due && process->watch.due <= time)
		take_planned_look(mapper, process);
	process->watch.records++;
	if (!mapper->is_live || time < process->watch.next_routine ||
	    (process->watch.records < ROUTINE_RECORDS && !process->watch.has_unseen_past))
		return;

	uint64_t start = op_clock(CLOCK_THREAD_CPUTIME_ID);

	look(mapper, process, thread->tid);
	process->watch.records = 0;
	process->watch.has_unseen_past = false;
	process->watch.next_routine =
		op_now() +
		MAX(OP_SECOND, ROUTINE_PAUSE * (op_clock(CLOCK_THREAD_CPUTIME_ID) - start));
}

uint64_t opd_mapper_watch(struct opd_mapper *mapper)
{
	if (op_now() < mapper->next_watch)
		return mapper->next_watch;

	uint64_t deadline = op_now() + WATCHING_TIME;

	mapper->next_watch = UINT64_MAX;
	for (guint i = mapper->watched->len; i--;) {
		struct opd_process *process = mapper->watched->pdata[i];

		if (has_ended(process)) {
			opd_moved_text_clear(&process->moved);
			process->watch.due = 0;
		}
		if (process->watch.due && process->watch.due <= op_now() && op_now() < deadline)
			take_planned_look(mapper, process);
		opd_moved_text_compare(&process->moved, &process->space, process->pid, deadline);
		schedule(mapper, process);
		if (!process->watch.due && !opd_moved_text_is_pending(&process->moved)) {
			process->watch.is_listed = false;
			g_ptr_array_remove_index_fast(mapper->watched, i);
		}
	}
	return mapper->next_watch;
}

void opd_mapper_let_go(struct opd_mapper *mapper, opd_image_handler *last_chance, void *data)
{
	if (!mapper->is_live)
		return;
	OP_EACH(struct opd_process, process, mapper->jit_processes) {
		if (!process->space.is_running)
			opd_jit_let_go(process->jit);
	}
	OP_EACH(struct opd_process, process, mapper->watched) {
		if (has_ended(process))
			opd_moved_text_clear(&process->moved);
	}
	opd_files_let_go(mapper->files, last_chance, data);
}

void opd_mapper_sweep(struct opd_mapper *mapper)
{
	/* An ended process would otherwise be held until its next look. */
	mapper->next_watch = 0;
	opd_files_sweep(mapper->files);
}
