/* The processes and threads that are known, by their ids, and how long each is kept. */
#pragma once

#include "daemon/tasks/jit/jit.h"
#include "daemon/tasks/moved_text.h"

struct opd_launch;

/* One program in one process: an exec starts a new one under the same pid. */
struct opd_process {
	unsigned references;
	uint32_t pid, parent;
	uint64_t start; /* When the process began, on the clock of records. An exec keeps it. */
	uint64_t real_start; /* @start in nanoseconds since 1970, or 0 until a sample needs it. */
	char *application;  /* The program's path. NULL from an exec until the program is mapped. */
	uint64_t mapped_at; /* When the program was mapped after an exec. */
	struct opd_launch *launch; /* How it was started. NULL unless the recording is live. */
	bool awaits_service;	   /* Its threads get new labels at the next sweep. */
	struct opd_space space;
	struct opd_moved_text moved;
	struct opd_jit *jit;	/* NULL until the process maps anonymous code or a jitdump. */
	struct opd_vm *vm;	/* Its virtual machine, or NULL. daemon/language/ owns it. */
	uint64_t examined_scan; /* @last_scan plus 1, when a machine was last sought. */
	bool is_command;	/* The user launched or named the process. */
	/* In an import, the program is not known yet and @application is a stand-in. */
	bool lacks_program;
	bool is_replaced; /* An exec, or a new process with its pid, has taken its place. */
	unsigned live_threads;
	uint64_t iteration; /* The last iteration that any of its threads began, or 0 once ended. */
	uint64_t last_seen;
	uint64_t last_scan;   /* When its mappings were last known to be complete. */
	uint64_t next_rescan; /* When /proc may again be asked about an unknown address. */
	/* When mapper.c next looks for code that was moved, or 0, and the pause before that look.
	 */
	struct {
		uint64_t due, pause;
		bool is_listed;
		/* The records since the last routine look, and the earliest time of the next. */
		uint64_t records, next_routine;
		bool has_unseen_past; /* It ran before the recording, and has had no such look. */
	} watch;
};

/* Does what opd_space_find() does for @process, and first sees whether the code is moved text. */
static inline const struct opd_mapping *opd_process_find(struct opd_process *process,
							 uint64_t address, uint64_t time)
{
	if (opd_moved_text_is_pending(&process->moved))
		opd_moved_text_compare_page(&process->moved, &process->space, process->pid,
					    address);
	return opd_space_find(&process->space, address, time);
}

/* What <opsight.h> has told of a thread. */
struct opd_marked {
	uint64_t iteration; /* Its own iteration if it marks any, and otherwise its process's. */
	uint64_t iteration_start; /* 0 if the duration of the iteration is not to be stored. */
	bool marks_iterations;
	uint32_t range;		  /* The id of the innermost open range, or 0. */
	uint32_t ranges_left_out; /* How many more are open inside it, past the limits. */
	const char *range_path;	  /* The open ranges, as struct op_context has them. */
};

struct opd_thread {
	uint32_t tid;
	uint64_t serial; /* Changes whenever one of its labels does, and is never reused. */
	char *name;
	uint64_t cgroup; /* The id of its cgroup at its last sample, or 0. */
	struct opd_process *process;
	bool has_exited;
	uint64_t last_seen;
	uint64_t found_gone; /* When the kernel said that it no longer exists, or 0. */
	struct opd_marked marked;
};

struct opd_task_table {
	GHashTable *processes, *threads; /* By pid and by tid. */
	GHashTable *commands;		 /* The set of pids that the user launched or named. */
	uint64_t last_serial;
};

void opd_task_table_init(struct opd_task_table *table);
void opd_task_table_clear(struct opd_task_table *table);

/* Returns the latest process with @pid, or NULL. */
struct opd_process *opd_find_process(const struct opd_task_table *table, uint32_t pid);

/* Returns the thread @tid if it belongs to the latest process with @pid, and otherwise NULL. */
struct opd_thread *opd_find_thread(const struct opd_task_table *table, uint32_t pid, uint32_t tid);

/* Adds a process that has no threads or mappings yet. It replaces any other with @pid. */
struct opd_process *opd_add_process(struct opd_task_table *table, uint32_t pid, uint64_t time);

/* Adds a running thread to @process. Any other with @tid is freed. @name may be NULL. */
struct opd_thread *opd_add_thread(struct opd_task_table *table, struct opd_process *process,
				  uint32_t tid, const char *name);

/* Notes that @thread has exited. It stays in the table for a while. */
void opd_thread_end(struct opd_thread *thread);

void opd_process_unref(struct opd_process *process);

/*
 * Drops the threads, processes and mappings that ended well before @time. With @is_live, the kernel
 * is asked whether threads that have long been silent still exist.
 */
void opd_task_table_sweep(struct opd_task_table *table, uint64_t time, bool is_live);
