/* Reads sample files into a profile and its rows. */
#pragma once

#include "libop/store/reader.h"
#include "libpp/profile/empty_selection.h"
#include "libpp/profile/rows.h"

/* Each series costs a file with an event of its own, so real sessions stay far below this. */
#define PP_MOST_SERIES (1U << 19)

struct pp_loader;

/* Returns a loader that fills in @profile and @rejected, which must outlive it. */
struct pp_loader *pp_loader_new(struct pp_profile *profile, struct pp_rejected *rejected);
void pp_loader_free(struct pp_loader *loader);
OP_DEFINE_AUTO(pp_loader, pp_loader_free)

/* Reads the whole file @path. One that cannot be opened gets a note. */
void pp_loader_read_file(struct pp_loader *loader, const char *path);

/*
 * Reads what @reader gives of the file @path, and enters the file's state in its series. If that
 * has any rows, the levels are read from all of the file.
 */
void pp_loader_read_once(struct pp_loader *loader, struct op_reader *reader, const char *path);

/*
 * Reads the blocks of the file @path that @reader has not given yet. The caller repeats this for as
 * long as the file grows, and only the last call enters the file's state in its series.
 */
void pp_loader_read_more(struct pp_loader *loader, struct op_reader *reader, const char *path);

/* A bit for each enum op_kind among the files read so far, whether or not they had a measure. */
unsigned pp_loader_kinds(const struct pp_loader *loader);

/* Returns a measure of the request that a file lacks although its kind has it, or NULL. */
const struct op_measure *pp_loader_lacking_measure(const struct pp_loader *loader);

/*
 * Turns the changes of each level into rows with the level itself, unless the rows are in slices.
 * Nothing may be read afterwards.
 */
void pp_loader_settle_levels(struct pp_loader *loader);

/* Once all files are read, gives critical-time the time of the recordings that have no path. */
void pp_loader_add_unknown_path(struct pp_loader *loader);

/* Gives a row without a cost to each measure that is 0 throughout, since that is a result too. */
void pp_loader_add_empty_rows(struct pp_loader *loader);

/*
 * Returns the rows read since the last call, as an array of struct pp_row. They have their series
 * and their application, and no class yet.
 */
GArray *pp_loader_take_rows(struct pp_loader *loader);
