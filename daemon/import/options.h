/* What an import is asked to do, and what it reports back. */
#pragma once

#include "daemon/collect/image_copier.h"
#include "daemon/tasks/files.h"
#include "libop/note.h"

struct opd_import_options {
	const char *directory; /* The session directory to write to. */
	const char *save;      /* A second name for the session, or NULL. */
	bool is_private;
	enum opd_keep keep;
	/* Where to look for programs. The reader sets the fields that depend on the input. */
	struct opd_import_origin origin;

	const char *input_folder;   /* For MemProf: where the input lies, or NULL. */
	bool searches_only_folders; /* For MemProf: no folder is searched but those of @origin. */
	const char *vmlinux;	    /* For perf.data: the recorded kernel's file, or NULL. */
	const char *session;	    /* For OProfile: the session, or NULL for the current one. */
	const char *event;	    /* For text that names no event: what it counts, or NULL. */
	bool first_is_program;	    /* For folded stacks: each begins with its program's name. */
	bool has_period; /* For folded stacks: @period is to be used, and not inferred. */
	uint64_t period; /* What one sample adds to their counts, or 0 if that is unknown. */
};

/* The caller makes both lists. @summaries must free its strings with g_free(). */
struct opd_import_result {
	struct op_notes *notes;
	GPtrArray *summaries; /* A line for each event. */
	bool has_kept_programs;
};
