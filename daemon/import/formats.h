/*
 * The table of formats, and the reader of each. A reader checks what it can, calls opd_job_open(),
 * writes its events to OPD_IMPORT_SESSION, and calls opd_job_account() for each. A format that
 * holds only sums does all that through tally.h, or through named/sums.h if it has names for
 * addresses.
 */
#pragma once

#include "daemon/import/job.h"

/* A format has one of the ways to be recognised, and one of the ways to be dealt with. */
struct opd_format {
	const char *name;

	const char *pattern; /* A regular expression that the start of the file matches. */
	bool (*is_file)(struct op_cursor bytes);
	bool (*is_folder)(int parent, const char *path);

	bool (*read_file)(struct opd_job *job, struct op_cursor bytes, GError **error);
	bool (*read_folder)(struct opd_job *job, const char *path, GError **error);
	GBytes *(*unpack)(struct op_cursor bytes, GError **error);
	const char *advice; /* The format is refused, and this is what to do instead. */

	unsigned largest_gib;
	bool is_never_unpacked; /* Its files are too large for that to be done in memory. */
};

/*
 * Returns the format of the file that begins with @bytes and has @size bytes. Fails if that is
 * unknown or refused, or if the file is past its limit.
 */
const struct opd_format *opd_recognise_file(struct op_cursor bytes, uint64_t size, GError **error);

/* Returns the format of the folder @path, or NULL. */
const struct opd_format *opd_recognise_folder(const char *path);

bool opd_import_perf(struct opd_job *job, struct op_cursor bytes, GError **error);
bool opd_import_oprofile(struct opd_job *job, const char *path, GError **error);
bool opd_import_memprof(struct opd_job *job, struct op_cursor bytes, GError **error);
bool opd_import_folded(struct opd_job *job, struct op_cursor bytes, GError **error);

bool opd_is_script(struct op_cursor bytes);
bool opd_import_script(struct opd_job *job, struct op_cursor bytes, GError **error);

bool opd_is_pprof(struct op_cursor bytes);
bool opd_import_pprof(struct opd_job *job, struct op_cursor bytes, GError **error);
