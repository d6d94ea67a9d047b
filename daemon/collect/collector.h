/*
 * Turns records into sample files. It knows nothing of where they come from: operf, the daemon,
 * opimport and the tests all drive it the same way. One thread uses it.
 */
#pragma once

#include "daemon/collect/series.h"
#include "daemon/language/languages.h"
#include "daemon/record.h"
#include "daemon/tasks/files.h"
#include "daemon/tasks/kernel.h"

struct opd_collector_options {
	struct opd_series_options series;
	const struct op_header *headers; /* One for each event. The first names the kind. */
	size_t event_count;
	size_t deepest_stack; /* The most frames in a stack, for events whose header has stacks. */
	enum opd_keep keep;   /* Which sampled files are copied into the store. */
	uint64_t keep_quota;  /* The most bytes that those copies may take. */
	bool is_live;	      /* The records come from this machine, now, so /proc can be asked. */
	const char
		*kernel_root; /* The folder that holds proc/kallsyms and var/, or NULL for "/". */
	bool logs_processes;  /* Store an entry for each process. OPD_ARGUMENTS needs this. */
	bool only_announced;  /* Drop the samples of processes that no other record tells of. */
	/* Keep only samples whose program or leaf matches one of these patterns. NULL keeps all. */
	const char *const *images;
	GPtrArray *service_rules;		/* From opd_parse_service_rules(), or NULL. */
	const struct opd_import_origin *origin; /* Set for records that another tool made. */
	bool starts_paused;			/* Store nothing until a program resumes. */
	/* The NULL-terminated language modules, or NULL for the usual ones. */
	const struct opd_language_ops *const *modules;
};

struct opd_collector;
struct opd_kind_ops;
struct opr_head;

/* What @options points to must outlive the collector. */
struct opd_collector *opd_collector_new(const struct opd_collector_options *options);

/* Drops what was not flushed. */
void opd_collector_free(struct opd_collector *collector);
OP_DEFINE_AUTO(opd_collector, opd_collector_free)

/* Says that the record time @time was @real_time nanoseconds since 1970. */
void opd_collector_set_clock(struct opd_collector *collector, uint64_t time, uint64_t real_time);

/* Says that @pid is a process that the user launched or named. */
void opd_collector_set_command(struct opd_collector *collector, uint32_t pid);

/* Has the steps for the heap's runtime put behind @head, which must last while records come. */
void opd_collector_set_channel(struct opd_collector *collector, struct opr_head *head);

/* Reads from /proc a process that was running before its records began. */
void opd_collector_scan(struct opd_collector *collector, uint32_t pid);

/* Takes over @record, a result of opd_record_copy(). Records may come in any order. */
void opd_collector_add(struct opd_collector *collector, struct opd_record *record);

/* Processes the records up to @horizon. The caller promises to have added all of them by now. */
void opd_collector_advance(struct opd_collector *collector, uint64_t horizon);

/* Adds @amount to @counter in the account of @event. This is for what no record tells. */
void opd_collector_count(struct opd_collector *collector, size_t event, enum op_counter counter,
			 uint64_t amount);

/* Does what opd_series_set_speeds() does, for the series of @event. */
void opd_collector_set_speeds(struct opd_collector *collector, size_t event, GArray *cycle_ns);

/* Adds @amount to @counter in the account of every event. */
void opd_collector_count_all(struct opd_collector *collector, enum op_counter counter,
			     uint64_t amount);

/* Writes what has been processed. After a failure, samples are counted as lost until a success. */
bool opd_collector_flush(struct opd_collector *collector, GError **error);

/* Flushes, completes the sample files, and waits for the names and copies. More records may follow.
 */
bool opd_collector_seal(struct opd_collector *collector, GError **error);

/* Has the kind store what is still open, such as waits and leaks. Call it before the last seal. */
void opd_collector_finish(struct opd_collector *collector);

/* Drops what is not written yet, and begins new files and a new account as run 1. */
void opd_collector_start_over(struct opd_collector *collector);

/* Returns the state of the recording's kind, which must be @kind, to a source that serves it. */
void *opd_collector_kind_state(const struct opd_collector *collector,
			       const struct opd_kind_ops *kind);

struct opd_kernel *opd_collector_kernel(const struct opd_collector *collector);
struct opd_examiner *opd_collector_examiner(const struct opd_collector *collector);
/* Returns NULL unless the recording is live. */
struct opd_languages *opd_collector_languages(const struct opd_collector *collector);

/* Returns how many of the recorded processes are still running. */
uint64_t opd_collector_running(const struct opd_collector *collector);

/* Calls opd_tasks_watch(). A live recording must do so between any two waits for records. */
uint64_t opd_collector_watch(struct opd_collector *collector);

/* Whether the last flush ran out of time for the names of generated code. */
bool opd_collector_has_work_left(const struct opd_collector *collector);

/* Returns the counters of @event so far. */
const struct op_account *opd_collector_account(const struct opd_collector *collector, size_t event);
