/*
 * The virtual machines of a live recording: which process has which, and their modules' operations.
 * The collector's thread calls everything here, and any thread may call those that say so.
 */
#pragma once

#include "daemon/language/machine.h"

struct opd_languages;

struct opd_languages *opd_languages_new(void);
/* The same with the NULL-terminated @modules in place of the usual ones. */
struct opd_languages *opd_languages_new_with(const struct opd_language_ops *const *modules);
void opd_languages_free(struct opd_languages *languages);

/* Offers @capturer, or none, to new machines, and detaches the others. @languages may be NULL. */
void opd_languages_use_capturer(struct opd_languages *languages, struct opd_capturer *capturer);

/*
 * From now on, opd_languages_capture() attaches machines as it meets their task records. That ends
 * with the next change of the capturer. @languages may be NULL.
 */
void opd_languages_look_ahead(struct opd_languages *languages);

/* Returns an eventfd that is written when a new machine needs a prompt reader, or -1 for NULL. */
int opd_languages_fd(const struct opd_languages *languages);

/* Tells new machines that the recording has no stacks. */
void opd_languages_want_only_innermost(struct opd_languages *languages);

/* Keeps the caches small, as a recorder that is always on should. */
void opd_languages_be_frugal(struct opd_languages *languages);

/* Looks at all mappings of @process, unless it has a machine. */
void opd_languages_examine(struct opd_languages *languages, struct opd_process *process);

/* Returns the machine of @process, or NULL. */
static inline struct opd_vm *opd_languages_find(struct opd_languages *languages,
						struct opd_process *process)
{
	if (languages && process->examined_scan != process->last_scan + 1)
		opd_languages_examine(languages, process);
	return process->vm;
}

/* Attaches and detaches machines after @tasks have applied @record. */
void opd_languages_apply(struct opd_languages *languages, const struct opd_record *record,
			 const struct opd_tasks *tasks);

/* Detaches the machines of processes that are gone, and rests those that have long been idle. */
void opd_languages_sweep(struct opd_languages *languages);

/*
 * Gives a capture to each of @records that needs one, by replacing it. Returns the least haste_ns
 * of the machines that were asked, or 0. Any thread may call this, and @languages may be NULL.
 */
uint64_t opd_languages_capture(struct opd_languages *languages, GPtrArray *records);

/* Does the same for one @record, and returns it or its replacement. */
struct opd_record *opd_languages_capture_one(struct opd_languages *languages,
					     struct opd_record *record);

/*
 * If the machine of the sample @record needs a prompt reader, fills the empty @capture for it and
 * returns true. Any thread may call this.
 */
bool opd_languages_capture_promptly(struct opd_languages *languages,
				    const struct opd_record *record, GByteArray *capture);

/* Whether the process @pid has a machine that takes captures. @languages may be NULL. */
bool opd_languages_need_captures(const struct opd_languages *languages, uint32_t pid);

/* Calls brief() of that machine. Returns false if it has no such operation. */
bool opd_languages_brief(const struct opd_languages *languages, uint32_t pid, void *briefing);

/* Whether any machine needs a prompt reader. Any thread may call this, and @languages may be NULL.
 */
bool opd_languages_have_haste(struct opd_languages *languages);
