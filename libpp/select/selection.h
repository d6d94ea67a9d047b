/* The sample files that a specification chooses, before any of their rows are read. */
#pragma once

#include "libop/note.h"

#include "libpp/select/spec.h"
#include "libpp/select/window.h"
#include <sys/stat.h>

struct pp_selection {
	char *directory;
	char *title;	  /* How messages call it, such as: session "current". */
	GPtrArray *files; /* The paths of the files with a wanted event that overlap @window. */
	/* The paths of those that lie outside it, the later ones first. They may hold names. */
	GPtrArray *other_files;
	char *damage;		 /* What is wrong with the first file that lost blocks, or NULL. */
	bool has_changed;	 /* A file vanished after it was listed, as it does in a roll-up. */
	bool is_foreign;	 /* Some file is not one that we or root recorded in @directory. */
	GPtrArray *own_measures; /* The names of the measures that the files bring themselves. */
	mode_t denied; /* The permission bits that output made from these files must lack. */
	/* The time that was asked for, widened to the long buckets at its ends, or else all time.
	 */
	struct pp_window window;
	/* Some file is of a recording that ran by the clock: of the system, a cgroup or processes.
	 */
	bool is_by_clock;

	/* The rest is known only if a time or the span was asked for. */
	struct pp_window span;	 /* From the start of the sessions to their end. */
	struct pp_window stored; /* The part of that which files with a wanted event still cover. */
	bool is_unfinished;	 /* Some file has no end, be it inside @window or not. */
	uint64_t resolution;	 /* The shortest time that all of @files can tell anything about. */
};

/*
 * Chooses the files that @spec means in @directory, which may be NULL for the usual one. It fails
 * if no file has a wanted event. A file that cannot be read gets a note in @notes.
 */
struct pp_selection *pp_select(const struct pp_spec *spec, const char *directory,
			       struct op_notes *notes, GError **error);
void pp_selection_free(struct pp_selection *selection);
OP_DEFINE_AUTO(pp_selection, pp_selection_free)

/* Returns the part of the window of @selection that lies within its stored time. */
static inline struct pp_window pp_selected_time(const struct pp_selection *selection)
{
	uint64_t start = MAX(selection->window.start, selection->stored.start);

	return (struct pp_window){ start,
				   MAX(start, MIN(selection->window.end, selection->stored.end)) };
}

struct op_reader;

/* Adds to @notes what @reader has found wrong with the file @path, if anything. */
void pp_selection_note_damage(struct pp_selection *selection, const struct op_reader *reader,
			      const char *path, struct op_notes *notes);

/*
 * Returns the session directory that a report reads: the archive of @spec, or else @given. Without
 * either, it is the first of these that has a session that @spec could mean: ./oprofile_data, the
 * directory of this user's daemon, and the system's.
 */
char *pp_choose_directory(const struct pp_spec *spec, const char *given, struct op_notes *notes);
