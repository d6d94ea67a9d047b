#include "libpp/profile/load.h"

#include <fcntl.h>

#include "libop/progress.h"
#include "libop/store/kinds/wall.h"
#include "libop/store/reader.h"
#include "libpp/profile/classes.h"
#include "libpp/profile/weights.h"
#include "libpp/select/late_names.h"

#define IDLE_IS_LEFT_OUT                                                                           \
	"the idle task uses no CPU time, so it is left out; the measure \"cycles\" has it"

static void read_files(struct pp_loader *loader, const GPtrArray *files)
{
	for (guint i = 0; i < files->len; i++) {
		op_tell_progress("reading samples", i, files->len);
		pp_loader_read_file(loader, files->pdata[i]);
	}
	op_end_progress();
	pp_loader_settle_levels(loader);
	pp_loader_add_unknown_path(loader);
	pp_loader_add_empty_rows(loader);
}

/* The end of a process that outlasts the window of time is in a later file. */
static void find_late_ends(struct pp_profile *profile)
{
	g_autoptr(GPtrArray) unended = g_ptr_array_new();
	const GPtrArray *files = profile->selection->other_files;

	OP_EACH(struct op_process, process, profile->processes->list) {
		if (!process->end)
			g_ptr_array_add(unended, process);
	}
	for (guint i = 0; unended->len && i < files->len; i++) {
		OP_AUTO(op_tables) tables = op_tables_new();
		OP_AUTO(op_processes) others = op_processes_new();
		OP_AUTO(op_reader) reader = op_reader_open(AT_FDCWD, files->pdata[i], NULL);

		if (reader)
			op_reader_read(reader, &(struct op_visitor){ .tables = tables,
								     .processes = others });
		for (guint place = unended->len; place--;) {
			struct op_process *process = unended->pdata[place];
			const struct op_process *later = op_processes_find(
				others, process->pid, process->start, process->application);

			if (later && later->since == process->since && later->end) {
				process->end = later->end;
				process->flags |= later->flags;
				g_ptr_array_remove_index_fast(unended, place);
			}
		}
	}
}

static bool check_measures(const struct pp_profile *profile, const struct pp_loader *loader,
			   GError **error)
{
	const struct pp_request *request = &profile->request;
	const struct op_measure *lacking = pp_loader_lacking_measure(loader);
	unsigned kinds = pp_loader_kinds(loader);

	if (lacking)
		return op_fail(
			error, OP_ERROR_USAGE,
			"%s has a recording without %s, from an earlier version or an import; "
			"record it again with operf %s",
			profile->selection->title, lacking->name,
			pp_recording_option(lacking->name));

	for (const char *const *name = request->measures; name && *name && kinds; name++) {
		if (!pp_check_measure(*name, kinds, profile->selection->own_measures,
				      request->figures, error))
			return false;
	}
	return true;
}

/* One file of an archive may take back what another has counted, and a window may get only it. */
static void drop_negative_counts(struct op_account *account)
{
	static const enum op_counter revocable[] = { OP_COUNT_FILTERED, OP_COUNT_FILTERED_WEIGHT,
						     OP_COUNT_CUT_FILES };

	for (size_t i = 0; i < G_N_ELEMENTS(revocable); i++) {
		if ((int64_t)account->counters[revocable[i]] < 0)
			account->counters[revocable[i]] = 0;
	}
}

static void note_unseen_wakers(const struct pp_profile *profile, const struct pp_series *series)
{
	if (series->header.kind != OP_KIND_WALL || !series->measure ||
	    series->measure->columns != OP_COLUMN_BIT(OP_WALL_CAUSED))
		return;

	g_autofree char *text = op_explain_unseen_wakers(&series->header, series->account.counters);

	if (text)
		op_note(profile->notes, OP_NOTE_UNSEEN_WAKERS, "%s", text);
}

/* Returns whether @items had any rows of the idle task. */
static bool drop_idle_rows(const struct pp_profile *profile, GArray *items)
{
	guint all = items->len, kept = 0;

	PP_EACH_ROW_IN(const, row, items) {
		if (!pp_is_idle_row(profile, row))
			g_array_index(items, struct pp_row, kept++) = *row;
	}
	return g_array_set_size(items, kept)->len < all;
}

/* Whether the lack of rows shows that nothing of what was asked for ran. */
static bool is_idle(const struct pp_profile *profile)
{
	OP_EACH(struct pp_series, series, profile->series) {
		if (!series->recorded_ns || series->damaged_blocks)
			return false;
	}
	return profile->series->len && !profile->selection->damage;
}

/* Fails if there are no rows because a measure is not known, as opposed to being 0. */
static bool check_known(const struct pp_profile *profile, GError **error)
{
	const struct pp_series *first = profile->series->len ? profile->series->pdata[0] : NULL;

	if (first && pp_awaits_exits(profile, first))
		return op_fail(
			error, OP_ERROR_NO_SAMPLES,
			"%s is not known: it is counted when a process ends, and the recording "
			"has not reached that; the measure live-bytes has what is allocated",
			pp_series_name(first));
	return true;
}

struct pp_rows *pp_load_finish(struct pp_profile *profile, struct pp_loader *loader,
			       const struct pp_rejected *rejected, GError **error)
{
	const struct pp_request *request = &profile->request;

	if (!check_measures(profile, loader, error))
		return NULL;
	OP_EACH(struct pp_series, series, profile->series) {
		drop_negative_counts(&series->account);
		note_unseen_wakers(profile, series);
		OP_EACH(struct pp_series, other, profile->series)
			op_account_set_beside(&series->account, &other->header);
	}

	pp_calibrate_series(profile);
	OP_EACH(struct pp_series, series, profile->series) {
		g_autoptr(GArray) stretches = pp_recorded_stretches(profile, series);

		series->recorded_ns =
			pp_time_within(stretches, (struct pp_window){ 0, UINT64_MAX });
	}

	g_autoptr(GArray) items = pp_loader_take_rows(loader);
	bool had_idle_rows = drop_idle_rows(profile, items);

	if (!items->len && !request->allow_empty && !check_known(profile, error))
		return NULL;
	if (had_idle_rows)
		op_note(profile->notes, OP_NOTE_HOW_TO_READ, IDLE_IS_LEFT_OUT);
	if (!items->len && request->allows_idle && is_idle(profile))
		return pp_classify_without_rows(profile);
	if (!items->len && !request->allow_empty) {
		if (profile->selection->damage)
			op_fail(error, OP_ERROR_NO_SAMPLES, "no samples are left: %s",
				profile->selection->damage);
		else if (had_idle_rows)
			op_fail(error, OP_ERROR_NO_SAMPLES,
				"no samples are left: " IDLE_IS_LEFT_OUT);
		else
			pp_fail_empty(profile, rejected, error);
		return NULL;
	}
	pp_note_idle_exclusions(profile);
	return pp_classify(profile, g_steal_pointer(&items), error);
}

static struct pp_rows *load(const struct pp_request *request, GError **error)
{
	OP_AUTO(pp_profile) profile = pp_profile_new(request, error);

	if (!profile)
		return NULL;

	OP_SCOPED(pp_rejected_clear) struct pp_rejected rejected = { 0 };
	OP_AUTO(pp_loader) loader = pp_loader_new(profile, &rejected);

	read_files(loader, profile->selection->files);
	pp_find_late_names(profile->tables, profile->selection);
	find_late_ends(profile);
	return pp_load_finish(profile, loader, &rejected, error);
}

struct pp_rows *pp_load(const struct pp_request *request, GError **error)
{
	struct pp_rows *rows = load(request, error);

	/* A daemon may roll files up or remove them while they are read. */
	for (int retries = 0;
	     rows && rows->profile->selection->has_changed && retries < PP_MOST_RESELECTIONS;
	     retries++) {
		pp_rows_unref(rows);
		rows = load(request, error);
	}
	return rows;
}
