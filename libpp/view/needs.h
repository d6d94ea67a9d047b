/*
 * Each view and each export format says once, in a struct pp_needs, how its rows must be loaded and
 * resolved. A command adds that to what the user asked for, and knows no labels of its own.
 */
#pragma once

#include "libpp/profile/calls.h"

/* The labels that a recording can ask to have columns for. */
#define PP_TASK_LABELS (PP_LABEL_PROCESS | PP_LABEL_THREAD | PP_LABEL_CPU)

/* The labels that list a library or the kernel under the application that it ran for. */
#define PP_APPLICATION_LABELS (PP_LABEL_LIBRARY | PP_LABEL_KERNEL)

struct pp_needs {
	bool stacks;  /* Whole stacks are resolved, and not only the frames that were sampled. */
	bool inlines; /* Inlined functions are calls of their own. */
	bool allow_empty;     /* There is something to show even if no row is selected. */
	bool ignores_stacks;  /* It has no use even for the frames that were sampled. */
	bool adds_levels;     /* Unless the user names measures, it takes all levels too. */
	bool sets_idle_aside; /* As in a struct pp_request. */
	enum pp_interpreter interpreter; /* It holds unless the user asks to see that code. */
	unsigned most_slices; /* If not 0, rows are summed in at most so many slices of time. */

	/* Sets of enum pp_label, with the meanings that they have in a struct pp_request. */
	unsigned retain, merge, separate;

	bool has_menu;		 /* It shows one measure at a time, and lets its reader choose. */
	enum pp_figures figures; /* Which measures the output can show. */
	const char *const *measures; /* What to load in place of the user's measures, or NULL. */
};

/* Adds @needs to the @request and the @options that the user gave. */
void pp_apply_needs(const struct pp_needs *needs, struct pp_request *request,
		    struct pp_calls_options *options);
