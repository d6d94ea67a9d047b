/* The processes and threads that records speak of, followed through fork, exec and exit. */
#pragma once

#include "daemon/record.h"
#include "daemon/tasks/files.h"
#include "daemon/tasks/table.h"

#define OPD_UNKNOWN_APPLICATION "[unknown]"

/* How many processes and threads have begun, or been found running. */
struct opd_births {
	uint64_t processes, threads;
};

struct opd_tasks;

/*
 * With @is_live, /proc is asked about whatever the records leave out. @origin is NULL unless the
 * records are imported.
 */
struct opd_tasks *opd_tasks_new(bool is_live, const struct opd_import_origin *origin);
void opd_tasks_free(struct opd_tasks *tasks);

/* Has large perf maps kept in the open @directory, which must outlive @tasks, and not in memory. */
void opd_tasks_spool_in(struct opd_tasks *tasks, int directory);

/* Declares that @pid is a process that the user launched or named. */
void opd_tasks_set_command(struct opd_tasks *tasks, uint32_t pid);

/* Whether @pid was declared so, and no fork has given it to another process since. */
bool opd_tasks_is_command(const struct opd_tasks *tasks, uint32_t pid);

/* Learns the running process @pid from /proc. */
void opd_tasks_scan(struct opd_tasks *tasks, uint32_t pid, uint64_t time);

/* Applies a mapping, name, exec, fork, exit, or loss of such records. */
void opd_tasks_apply(struct opd_tasks *tasks, const struct opd_record *record);

/* Returns the latest process with @pid, or NULL. */
struct opd_process *opd_tasks_process(const struct opd_tasks *tasks, uint32_t pid);

/* Returns the name of the thread @tid of @pid, or NULL if either is unknown. */
const char *opd_tasks_thread_name(const struct opd_tasks *tasks, uint32_t pid, uint32_t tid);

/* Whether the records so far have told of the process that @record is from. */
bool opd_tasks_knows(const struct opd_tasks *tasks, const struct opd_record *record);

/*
 * Returns the thread that @record is from, and adds it if it is new. It lives until the next call
 * that changes @tasks.
 */
struct opd_thread *opd_tasks_thread(struct opd_tasks *tasks, const struct opd_record *record);

/* Says that a label of @thread has changed. */
void opd_tasks_relabel(struct opd_tasks *tasks, struct opd_thread *thread);

/*
 * Returns the mapping that held @address in the process of @thread at @time, or NULL. If none is
 * known, /proc is asked, at most once a second for each process.
 */
const struct opd_mapping *opd_tasks_find_mapping(struct opd_tasks *tasks, struct opd_thread *thread,
						 uint64_t address, uint64_t time);

/*
 * Calls opd_jit_resolve() for each process with generated code. In a live recording that takes a
 * bounded time, unless @is_last says that the recording ends. Returns false if work is left.
 */
bool opd_tasks_name_code(struct opd_tasks *tasks, bool is_last, opd_jit_namer *name, void *data);

/*
 * Looks, for a bounded time, at the running processes that may have moved code. Returns when it is
 * to be called again, unless records are applied first.
 */
uint64_t opd_tasks_watch(struct opd_tasks *tasks);

/*
 * Closes the files of ended processes that would keep a mount busy. Each image goes to @last_chance
 * first.
 */
void opd_tasks_let_go(struct opd_tasks *tasks, opd_image_handler *last_chance, void *data);

/* Forgets what ended well before @time. */
void opd_tasks_sweep(struct opd_tasks *tasks, uint64_t time);

/* Returns the counts since the last call. */
struct opd_births opd_tasks_take_births(struct opd_tasks *tasks);

/* How many of the processes are still running. */
uint64_t opd_tasks_running(const struct opd_tasks *tasks);
