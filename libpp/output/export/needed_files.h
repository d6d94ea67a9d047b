/* The binaries, debug files and sources that reports on some rows read, and their copying. */
#pragma once

#include "libop/store/store.h"
#include "libpp/profile/rows.h"

struct pp_needed_file {
	char *path;	    /* Where it was found. */
	struct stat status; /* That of the file which was read there. */
	char *kept_name;    /* Its name among the kept files of a session directory. */
	uint64_t changed;   /* When a source file last changed, in nanoseconds. Otherwise 0. */
};

/* Which files to list. Those with a part of the debug data (dwz, .dwo, .dwp) always count. */
struct pp_file_choice {
	bool binaries;	/* The images, with their debug files. */
	bool sources;	/* The source files of the sampled code. */
	bool only_kept; /* Images that the session has no copy of are passed over. */
};

/*
 * Returns the struct pp_needed_file of the frames of @profile. @is_sampled tells by their ids which
 * frames count, or is NULL if all do.
 */
GPtrArray *pp_list_needed_files(const struct pp_profile *profile, const bool *is_sampled,
				struct pp_file_choice choice);

/* Copies those of @files that @store does not have yet. */
bool pp_keep_files(struct op_store *store, const GPtrArray *files, GError **error);
