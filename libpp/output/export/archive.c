/*
 * An archive is an ordinary session directory, so every report can read it. It gets copies of the
 * files that name the selected samples, and those samples in sessions of the same names
 * (archive_samples.c). The loaded rows only tell which images are needed.
 */
#include "libpp/output/export/archive.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "libop/files.h"
#include "libop/store/block.h"
#include "libop/store/kept.h"
#include "libop/store/reader.h"
#include "libop/text.h"
#include "libpp/output/export/archive_samples.h"
#include "libpp/output/export/needed_files.h"
#include "libpp/profile/load.h"
#include "libpp/select/late_names.h"

struct pp_needs pp_archive_prepare(enum pp_archive_contents contents, struct pp_spec *spec)
{
	spec->wants_copies = true;
	return (struct pp_needs){
		.allow_empty = contents == PP_ARCHIVE_SOURCES_IN_PLACE,
		.adds_levels = true,
		.interpreter = PP_INTERPRETER_KEPT,
		/* The runs tell whether a time may cut through one of them. */
		.retain = spec->values[PP_TAG_TIME] ? PP_LABEL_RUN : 0,
		.merge = PP_TASK_LABELS,
		.figures = PP_SUMS,
	};
}

static void note_cut_runs(const struct pp_profile *profile)
{
	if (pp_profile_cuts_runs(profile))
		op_note(profile->notes, OP_NOTE_PARTIAL_RUNS,
			"time: may cut through one of the runs, so opdiff will refuse this "
			"archive");
}

static struct pp_file_choice choice_for(enum pp_archive_contents contents)
{
	return (struct pp_file_choice){
		.binaries = contents != PP_ARCHIVE_SOURCES_IN_PLACE,
		.sources = contents != PP_ARCHIVE_BINARIES,
		.only_kept = contents == PP_ARCHIVE_SOURCES_IN_PLACE,
	};
}

static GPtrArray *list_needed(const struct pp_rows *rows, enum pp_archive_contents contents)
{
	g_autofree bool *is_sampled = pp_rows_sampled_frames(rows);

	return pp_list_needed_files(rows->profile, is_sampled, choice_for(contents));
}

static void write_path(FILE *out, const char *path)
{
	g_autofree char *escaped = op_escape(path, NULL);

	fprintf(out, "%s\n", escaped);
}

void pp_archive_list(FILE *out, const struct pp_rows *rows, enum pp_archive_contents contents)
{
	note_cut_runs(rows->profile);

	g_autoptr(GPtrArray) needed = list_needed(rows, contents);

	OP_EACH(char, path, rows->profile->selection->files)
		write_path(out, path);
	OP_EACH(struct pp_needed_file, file, needed)
		write_path(out, file->path);
}

/* Sample files hold names, which must not become readable to those whom a folder above kept out. */
static bool are_as_reachable(const GPtrArray *paths, const struct op_store *store)
{
	OP_EACH(char, path, paths) {
		OP_AUTO_FD fd = op_open_regular(AT_FDCWD, path, NULL);

		if (fd >= 0 && !op_kept_may_show(store, fd))
			return false;
	}
	return true;
}

static struct op_store *open_archive(const char *directory, bool is_private, GError **error)
{
	if (op_holds_history(directory)) {
		op_fail(error, OP_ERROR_USAGE,
			"%s holds the history of an always-on daemon, which would roll up and "
			"remove "
			"what is added; choose another directory for the archive",
			directory);
		return NULL;
	}

	GError *cause = NULL;
	struct op_store *store = op_store_open(directory, is_private, &cause);

	if (!store && cause->code == OP_ERROR_BUSY) {
		g_error_free(cause);
		op_fail(error, OP_ERROR_BUSY,
			"another oparchive or a recorder is writing to %s; try again when it has "
			"ended",
			directory);
	} else if (!store) {
		g_propagate_error(error, cause);
	}
	return store;
}

bool pp_archive(const char *directory, const struct pp_rows *rows,
		enum pp_archive_contents contents, GError **error)
{
	const struct pp_selection *selection = rows->profile->selection;

	note_cut_runs(rows->profile);

	g_autoptr(GPtrArray) needed = list_needed(rows, contents);
	OP_AUTO(op_store) store = open_archive(directory, selection->denied, error);

	if (store && !are_as_reachable(selection->files, store))
		store->is_private = true;
	return store && pp_keep_files(store, needed, error) &&
	       pp_archive_samples(store, rows->profile, error);
}

/* Whether @request chooses among the rows of a file by more than their time. */
static bool chooses_rows(const struct pp_request *request)
{
	const unsigned of_files = 1U << PP_TAG_ARCHIVE | 1U << PP_TAG_SESSION |
				  1U << PP_TAG_SESSION_EXCLUDE | 1U << PP_TAG_TIME;

	for (enum pp_tag tag = 0; tag < PP_TAGS; tag++) {
		if (request->spec->values[tag] && !(of_files >> tag & 1))
			return true;
	}
	return request->exclude_dependent || request->measures;
}

static void read_frames(struct pp_profile *profile)
{
	struct op_visitor visitor = {
		.tables = profile->tables,
		.more_blocks = 1U << OP_BLOCK_FRAMES | 1U << OP_BLOCK_SYMBOLS |
			       1U << OP_BLOCK_ALIASES | 1U << OP_BLOCK_CODE | 1U << OP_BLOCK_PLACES,
	};

	OP_EACH(char, path, profile->selection->files) {
		g_autoptr(GError) error = NULL;
		OP_AUTO(op_reader) reader = op_reader_open(AT_FDCWD, path, &error);

		if (reader)
			op_reader_read(reader, &visitor);
		else
			profile->selection->has_changed |= error->code == OP_ERROR_NOT_FOUND;
	}
	pp_find_late_names(profile->tables, profile->selection);
}

/*
 * Returns a profile with the frames of the chosen files, and without their stacks and rows. Those
 * take most of the memory, which counts against the daemon that has its sources kept.
 */
static struct pp_profile *load_frames(const struct pp_request *request, GError **error)
{
	for (int retries = 0;; retries++) {
		OP_AUTO(pp_profile) profile = pp_profile_new(request, error);

		if (profile)
			read_frames(profile);
		if (!profile || !profile->selection->has_changed || retries == PP_MOST_RESELECTIONS)
			return g_steal_pointer(&profile);
	}
}

bool pp_archive_in_place(struct op_store *store, const struct pp_request *request, GError **error)
{
	OP_AUTO(pp_profile) profile = NULL;
	g_autofree bool *is_sampled = NULL;

	if (chooses_rows(request)) {
		struct pp_rows *rows = pp_load(request, error);

		if (!rows)
			return false;
		profile = (struct pp_profile *)pp_profile_ref(rows->profile);
		is_sampled = pp_rows_sampled_frames(rows);
		pp_rows_unref(rows);
	} else if (!(profile = load_frames(request, error))) {
		return false;
	}

	g_autoptr(GPtrArray) needed =
		pp_list_needed_files(profile, is_sampled, choice_for(PP_ARCHIVE_SOURCES_IN_PLACE));

	store->is_private = profile->selection->denied;
	return pp_keep_files(store, needed, error);
}
