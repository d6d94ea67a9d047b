/* Gives each process's mappings their images: files, generated code, or text that was moved. */
#pragma once

#include "daemon/tasks/files.h"
#include "daemon/tasks/table.h"

struct opd_mapper;

/* The arguments are those of opd_tasks_new(). */
struct opd_mapper *opd_mapper_new(bool is_live, const struct opd_import_origin *origin);
void opd_mapper_free(struct opd_mapper *mapper);

/* Does the work of opd_tasks_spool_in(). */
void opd_mapper_spool_in(struct opd_mapper *mapper, int directory);

/* Applies the OPD_MAPPING @record to @process. Returns the image, or NULL if it maps no code. */
const struct opd_image *opd_mapper_apply(struct opd_mapper *mapper, struct opd_process *process,
					 const struct opd_record *record);

/* Gives the new process @child the mappings of its @parent. */
void opd_mapper_fork(struct opd_mapper *mapper, struct opd_process *child,
		     const struct opd_process *parent);

/* Which of the mappings in /proc a scan takes. */
enum opd_scan_scope {
	OPD_SCAN_ALL,
	OPD_SCAN_HOLES, /* Those that are not known yet. */
	/* Memory without a file that is not known yet or is known as a file, and overwritten code.
	 */
	OPD_SCAN_MOVES,
};

/* Maps from @time on what the thread @tid of @process has now. False if /proc shows nothing. */
bool opd_mapper_scan(struct opd_mapper *mapper, struct opd_process *process, uint32_t tid,
		     uint64_t time, enum opd_scan_scope scope);

/* Says that @thread has a record at @time, such as a sample, and takes any look that is due. */
void opd_mapper_attend(struct opd_mapper *mapper, const struct opd_thread *thread, uint64_t time);

/* These do the work of the functions of the same names in tasks.h. */
uint64_t opd_mapper_watch(struct opd_mapper *mapper);
bool opd_mapper_name_code(struct opd_mapper *mapper, bool is_last, opd_jit_namer *name, void *data);
void opd_mapper_let_go(struct opd_mapper *mapper, opd_image_handler *last_chance, void *data);
void opd_mapper_sweep(struct opd_mapper *mapper);
