/*
 * A specification narrows the data in steps: to a directory, to sessions in it, to files by the
 * event in their headers, and to files that overlap the time window. The window comes last, because
 * "the last five minutes" depends on when the sessions end. Tags that depend on a row's context or
 * image are left to the loader.
 *
 * What each step leaves out is remembered, so that an empty result can say what the session has.
 */

#include "libpp/select/selection.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>

#include "libop/control/settings.h"
#include "libop/files.h"
#include "libop/pairs.h"
#include "libop/store/account.h"
#include "libop/store/kinds/kinds.h"
#include "libop/store/origin.h"
#include "libop/store/privacy.h"
#include "libop/store/reader.h"
#include "libop/store/session.h"
#include "libop/text.h"
#include "libpp/select/measure.h"

/* A running recorder is never as far behind as this, and no window needs to be met more closely. */
#define SLACK_NS (10 * OP_SECOND)
/* At a lower rate, a core gives under ten samples in the shortest bucket. */
#define LOW_FREQUENCY 100

struct file_time {
	struct pp_window span;
	uint64_t bucket_ns, resolution;
	/* If it has levels, (its recording's start, its source). An archive may split a source. */
	struct op_pair whole;
};

/* What is learnt from the headers of the files, one by one. */
struct survey {
	const struct pp_spec *spec;
	struct pp_selection *selection;
	GArray *spans; /* A struct file_time for each of the selection's files. */
	struct op_notes *notes;
	GPtrArray *other_events; /* How to name the events that were left out. */
	/* The struct part of each file that was taken, in an array for each recording and event. */
	GHashTable *seen;
	const char *session; /* The session that is being surveyed. */
	uint64_t stamp;	     /* That of the session directory. */
	bool has_many_sessions;
	/* The most specific tag that left a file out, or PP_TAGS. */
	enum pp_tag excluding_tag;
	GError *first_error; /* Why the first unreadable file could not be read. */
};

static void clear_survey(struct survey *survey)
{
	g_array_unref(survey->spans);
	g_ptr_array_unref(survey->other_events);
	g_hash_table_unref(survey->seen);
	g_clear_error(&survey->first_error);
}

/*
 * Returns when a session that @spec could mean last got a file in @directory, or 0 if there is
 * none. A directory that OProfile wrote counts as very old.
 */
static uint64_t last_use(const struct pp_spec *spec, const char *directory)
{
	g_autoptr(GPtrArray) names = op_session_names(directory, NULL);
	uint64_t last = op_is_oprofile_directory(AT_FDCWD, directory);
	struct stat status;

	for (guint i = 0; names && i < names->len; i++) {
		g_autofree char *path =
			g_build_filename(directory, OP_SAMPLES_DIRECTORY, names->pdata[i], NULL);

		if ((!spec->values[PP_TAG_SESSION] ||
		     pp_matches(spec->values[PP_TAG_SESSION], names->pdata[i])) &&
		    !stat(path, &status))
			last = MAX(last, op_nanoseconds(status.st_mtim));
	}
	return last;
}

char *pp_choose_directory(const struct pp_spec *spec, const char *given, struct op_notes *notes)
{
	OP_SCOPED(op_settings_clear) struct op_settings settings = { 0 };

	if (spec->values[PP_TAG_ARCHIVE])
		return g_strdup(spec->values[PP_TAG_ARCHIVE]->pdata[0]);
	if (given)
		return g_strdup(given);
	op_settings_load(&settings, NULL);

	g_autofree char *own = op_settings_directory(&settings);
	uint64_t local = last_use(spec, OP_LOCAL_DIRECTORY), daemon = last_use(spec, own);
	g_autofree char *here = g_canonicalize_filename(OP_LOCAL_DIRECTORY, NULL);

	if (local && daemon > local && !g_str_equal(here, own))
		op_note(notes, OP_NOTE_OTHER_SESSIONS,
			"this is the session in ./" OP_LOCAL_DIRECTORY
			"; the daemon has a newer one, for --session-dir=%s",
			own);
	if (local)
		return g_strdup(OP_LOCAL_DIRECTORY);
	if (daemon)
		return g_steal_pointer(&own);
	if (last_use(spec, OP_SYSTEM_DIRECTORY))
		return g_strdup(OP_SYSTEM_DIRECTORY);
	if (!access(OP_LOCAL_DIRECTORY, F_OK))
		return g_strdup(OP_LOCAL_DIRECTORY);
	if (!access(own, F_OK))
		return g_steal_pointer(&own);

	/* The systemd unit hides even the names of its sessions. */
	bool is_closed =
		access(OP_SYSTEM_DIRECTORY "/" OP_SAMPLES_DIRECTORY, R_OK) && errno == EACCES;

	return g_strdup(is_closed ? OP_SYSTEM_DIRECTORY : OP_LOCAL_DIRECTORY);
}

static void add_once(GPtrArray *names, const char *name)
{
	if (!g_ptr_array_find_with_equal_func(names, name, g_str_equal, NULL))
		g_ptr_array_add(names, g_strdup(name));
}

static GPtrArray *choose_sessions(const struct pp_spec *spec, const char *directory, GError **error)
{
	g_autoptr(GPtrArray) existing = op_session_names(directory, error);
	g_autoptr(GPtrArray) chosen = g_ptr_array_new_with_free_func(g_free);
	const GPtrArray *patterns = spec->values[PP_TAG_SESSION];

	if (!existing)
		return NULL;
	OP_EACH(char, name, existing) {
		if (pp_matches(patterns, name))
			add_once(chosen, name);
	}
	/* A plain name that matches nothing is kept, so that opening it gives the message. */
	for (guint i = 0; patterns && i < patterns->len; i++) {
		if (!chosen->len || !strpbrk(patterns->pdata[i], "*?["))
			add_once(chosen, patterns->pdata[i]);
	}
	/* An archive of one session needs no name. */
	if (!patterns)
		add_once(chosen, spec->values[PP_TAG_ARCHIVE] && existing->len == 1
					 ? existing->pdata[0]
					 : OP_CURRENT_SESSION);
	for (guint i = chosen->len; i--;) {
		if (pp_matches(spec->values[PP_TAG_SESSION_EXCLUDE], chosen->pdata[i]))
			g_ptr_array_remove_index(chosen, i);
	}
	if (chosen->len)
		return g_steal_pointer(&chosen);

	g_autofree char *names = op_join(existing, ", ");

	op_fail(error, OP_ERROR_NO_SESSION, "session-exclude: leaves no session; %s has %s",
		directory, names);
	return NULL;
}

static void note_other_event(struct survey *survey, const struct op_header *header, enum pp_tag tag)
{
	g_autofree char *count = header->period ? g_strdup_printf("count %" PRIu64, header->period)
						: g_strdup("a varying count");
	g_autofree char *text = tag == PP_TAG_EVENT
					? g_strdup(header->event)
					: g_strdup_printf("%s with %s and unit mask 0x%02" PRIx64,
							  header->event, count, header->unit_mask);
	g_autofree char *host = g_strconcat("the host ", header->host, NULL);

	add_once(survey->other_events, tag == PP_TAG_HOST ? host : text);
	survey->excluding_tag =
		survey->excluding_tag == PP_TAGS ? tag : MAX(survey->excluding_tag, tag);
}

void pp_selection_note_damage(struct pp_selection *selection, const struct op_reader *reader,
			      const char *path, struct op_notes *notes)
{
	g_autofree char *damage = op_reader_describe_damage(reader, path);

	if (damage)
		op_note(notes, OP_NOTE_DAMAGED_FILE, "%s", damage);
	if (op_reader_damaged_blocks(reader) && !selection->damage)
		selection->damage = g_strdup(damage);
}

/* The numbers of the recorder's files that a file of @session was made from. */
struct part {
	uint64_t first, last;
	const char *session;
};

/*
 * Whether another chosen session has the samples of the file @path. A session that operf saved
 * shares its files with the current one, and an archive may have got a session under two names.
 */
static bool is_copy(struct survey *survey, const char *path, struct op_reader *reader)
{
	if (!survey->has_many_sessions || survey->spec->wants_copies)
		return false;

	const struct op_header *header = op_reader_header(reader);
	struct op_file_range range = op_source_range(path, header);
	struct part part = { .first = range.first, .last = range.last, .session = survey->session };
	g_autofree char *key = g_strdup_printf("%s %" PRIu64 " %" PRIu64, header->recording,
					       header->event_index, header->start_time);
	GArray *parts = g_hash_table_lookup(survey->seen, key);

	/* A file without such numbers is known by the time that it starts. */
	if (!part.first) {
		op_reader_find_span(reader, &part.first, &part.last);
		part.last = part.first;
	}
	if (!parts) {
		parts = OP_SLOTS_NEW(struct part);
		g_hash_table_insert(survey->seen, g_steal_pointer(&key), parts);
	}
	for (guint i = 0; i < parts->len; i++) {
		const struct part *other = &g_array_index(parts, struct part, i);

		if (other->session != part.session && other->first <= part.last &&
		    part.first <= other->last)
			return true;
	}
	g_array_append_val(parts, part);
	return false;
}

/* These formats give the paths of source files, and whoever wrote the input chose them. */
static bool has_paths_from_elsewhere(const struct op_header *header)
{
	return !g_strcmp0(header->imported_from, OP_FROM_PPROF) ||
	       !g_strcmp0(header->imported_from, OP_FROM_SCRIPT);
}

/* Levels must be read in the order of their recording, which an archive's files need not have. */
static guint place_of(const GArray *spans, const struct file_time *time)
{
	guint place = spans->len;

	for (; time->whole.second && place; place--) {
		struct op_pair before = g_array_index(spans, struct file_time, place - 1).whole;

		if (before.first != time->whole.first || before.second <= time->whole.second)
			break;
	}
	return place;
}

static void add_file(struct survey *survey, const char *path, const struct op_header *header,
		     struct pp_window span)
{
	struct pp_selection *selection = survey->selection;
	bool is_sparse = header->frequency && header->frequency < LOW_FREQUENCY;
	struct file_time time = {
		.span = span,
		.bucket_ns = header->bucket_ns,
		.resolution = MAX(header->bucket_ns, is_sparse ? OP_SECOND : 0),
		.whole = { header->start_time,
			   op_level_columns(header) ? header->first_source : 0 },
	};
	guint place = place_of(survey->spans, &time);

	g_array_insert_val(survey->spans, place, time);
	g_ptr_array_insert(selection->files, (int)place, g_strdup(path));
	selection->stored.start = MIN(selection->stored.start, MAX(span.start, header->start_time));
	selection->stored.end = MAX(selection->stored.end, span.end);
	selection->is_by_clock |= !op_target_is_launched(header->target) && !header->imported_from;
}

static bool survey_file(struct survey *survey, const char *path, GError **error)
{
	struct pp_selection *selection = survey->selection;
	g_autoptr(GError) cause = NULL;
	OP_AUTO(op_reader) reader = op_reader_open(AT_FDCWD, path, &cause);

	if (!reader &&
	    (cause->code == OP_ERROR_UNSUPPORTED || cause->code == OP_ERROR_PERMISSION)) {
		return op_fail(error, (enum op_error)cause->code, "%s%s", cause->message,
			       cause->code == OP_ERROR_PERMISSION
				       ? "; that recording is private to its owner"
				       : "");
	}
	selection->has_changed |= !reader && cause->code == OP_ERROR_NOT_FOUND;
	if (!reader && cause->code != OP_ERROR_BUSY) {
		op_note(survey->notes, OP_NOTE_UNREADABLE_FILE, "%s; its samples are missing",
			cause->message);
		survey->first_error =
			survey->first_error ? survey->first_error : g_steal_pointer(&cause);
	}
	if (!reader)
		return true;

	const struct op_header *header = op_reader_header(reader);
	enum pp_tag tag = pp_spec_check_event(survey->spec, header);
	struct pp_window span = { 0, UINT64_MAX };

	if (survey->spec->values[PP_TAG_TIME] || survey->spec->wants_span) {
		selection->is_unfinished |= !op_reader_find_span(reader, &span.start, &span.end);
		/* Damage can falsify the span, so tell of it even if the file is not chosen. */
		pp_selection_note_damage(selection, reader, path, survey->notes);
	}
	selection->span.start = MIN(selection->span.start, header->start_time);
	selection->span.end = MAX(selection->span.end, span.end);
	if (tag != PP_TAGS) {
		note_other_event(survey, header, tag);
		return true;
	}
	if (is_copy(survey, path, reader))
		return true;
	selection->is_foreign |= !op_is_own_recording(path, header, survey->stamp);
	selection->is_foreign |= has_paths_from_elsewhere(header);
	selection->denied |= op_denied_by_sample_file(path);
	for (size_t i = OP_WEIGHT_COLUMN;
	     op_kind_of(header)->has_own_measures && i < header->column_count; i++)
		add_once(selection->own_measures, header->columns[i].name);
	if (op_counts_cycles(header))
		add_once(selection->own_measures, PP_MEASURE_CYCLES);
	add_file(survey, path, header, span);
	return true;
}

static bool fail_without_files(struct survey *survey, GError **error)
{
	if (survey->first_error) {
		g_propagate_error(error, g_steal_pointer(&survey->first_error));
		return false;
	}
	if (survey->excluding_tag == PP_TAGS)
		return op_fail(error, OP_ERROR_NO_SAMPLES,
			       "%s in %s has no samples: nothing was recorded",
			       survey->selection->title, survey->selection->directory);

	g_autofree char *wanted = pp_spec_describe(survey->spec, survey->excluding_tag);
	g_autofree char *others = op_join(survey->other_events, " and ");

	return op_fail(error, OP_ERROR_NO_SAMPLES, "no samples match %s; %s has %s", wanted,
		       survey->selection->title, others);
}

static bool holds(struct pp_window span, uint64_t time)
{
	return span.start < time && time < span.end;
}

/* A long bucket cannot be divided, so the window takes in the whole of one that it cuts. */
static void widen_window(struct survey *survey, const char *text)
{
	struct pp_window asked = survey->selection->window, *window = &survey->selection->window;
	uint64_t longest = 0;

	for (guint i = 0; i < survey->spans->len; i++) {
		struct file_time file = g_array_index(survey->spans, struct file_time, i);
		struct pp_window wide = asked;

		if (file.bucket_ns <= OP_BUCKET_NS)
			continue;
		if (holds(file.span, asked.start))
			wide.start -= (asked.start - file.span.start) % file.bucket_ns;
		if (holds(file.span, asked.end))
			wide.end += (file.span.end - asked.end) % file.bucket_ns;
		if (wide.start != asked.start || wide.end != asked.end)
			longest = MAX(longest, file.bucket_ns);
		window->start = MIN(window->start, wide.start);
		window->end = MAX(window->end, wide.end);
	}

	struct pp_window shown = pp_selected_time(survey->selection);
	uint64_t gain = asked.start - window->start + (window->end - asked.end);

	/* Part of a second makes no difference to a long window. */
	if (!gain || (longest <= OP_SECOND && gain < (shown.end - shown.start) / 100))
		return;

	g_autofree char *bucket = pp_format_length(longest), *wide = pp_format_window(shown);

	op_note(survey->notes, OP_NOTE_WINDOW_WIDENED,
		"time:%s is widened to %s, because samples of then have their time only to %s",
		text, wide, bucket);
}

/* Says if the window is not the one that a look at the clock suggests, or is not all covered. */
static void note_missing_time(const struct survey *survey, const char *text)
{
	const struct pp_selection *selection = survey->selection;
	struct pp_window window = selection->window, stored = selection->stored, today;
	struct pp_window until_now = { selection->span.start, op_clock(CLOCK_REALTIME) };
	g_autofree char *start = pp_format_time(stored.start), *end = pp_format_time(stored.end);
	g_autofree char *last = pp_format_time(selection->span.end);

	if (selection->span.end + SLACK_NS < until_now.end &&
	    pp_window_parse(text, until_now, &today, NULL) &&
	    (today.start != window.start || today.end != window.end))
		op_note(survey->notes, OP_NOTE_NOT_RECORDED,
			"the recording ended at %s, so time:%s counts back from then, not from now",
			last, text);
	if (window.start && window.start + SLACK_NS < stored.start)
		op_note(survey->notes, OP_NOTE_NOT_RECORDED,
			"time:%s begins before the oldest samples, which are of %s", text, start);
	if (window.end != UINT64_MAX && window.end > stored.end + SLACK_NS)
		op_note(survey->notes, OP_NOTE_NOT_RECORDED,
			"time:%s ends after the newest samples, which are of %s", text, end);
}

static bool overlap(struct pp_window a, struct pp_window b)
{
	return a.end > b.start && a.start < b.end;
}

/* A level needs its file from the beginning, so the earlier parts of a split one are needed too. */
static void join_split_files(struct survey *survey)
{
	OP_SCOPED(op_pairs_clear) struct op_pairs needed = { 0 };
	struct pp_window window = survey->selection->window;
	struct file_time *files = (struct file_time *)(void *)survey->spans->data;

	for (guint i = 0; i < survey->spans->len; i++) {
		if (files[i].whole.second && overlap(files[i].span, window))
			op_pairs_intern(&needed, files[i].whole.first, files[i].whole.second);
	}
	for (guint i = 0; i < survey->spans->len; i++) {
		if (op_pairs_find(&needed, files[i].whole.first, files[i].whole.second))
			files[i].span.end = UINT64_MAX;
	}
}

/* Sets the selection's window, and drops the files that lie outside it. */
static bool choose_time(struct survey *survey, GError **error)
{
	struct pp_selection *selection = survey->selection;
	const GPtrArray *time = survey->spec->values[PP_TAG_TIME];

	if (time && !pp_window_parse(time->pdata[0], selection->span, &selection->window, error))
		return false;
	if (time && selection->is_by_clock)
		note_missing_time(survey, time->pdata[0]);
	if (time)
		widen_window(survey, time->pdata[0]);
	join_split_files(survey);
	for (guint i = selection->files->len; i--;) {
		struct file_time file = g_array_index(survey->spans, struct file_time, i);

		if (!overlap(file.span, selection->window))
			g_ptr_array_insert(selection->other_files,
					   file.span.start >= selection->window.end ? 0 : -1,
					   g_ptr_array_steal_index(selection->files, i));
		else
			selection->resolution = MAX(selection->resolution, file.resolution);
	}
	return true;
}

struct pp_selection *pp_select(const struct pp_spec *spec, const char *directory,
			       struct op_notes *notes, GError **error)
{
	OP_AUTO(pp_selection) selection = g_new0(struct pp_selection, 1);
	OP_SCOPED(clear_survey)
	struct survey survey = {
		.spec = spec,
		.selection = selection,
		.spans = g_array_new(FALSE, FALSE, sizeof(struct file_time)),
		.notes = notes,
		.other_events = g_ptr_array_new_with_free_func(g_free),
		.seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
					      (GDestroyNotify)g_array_unref),
		.excluding_tag = PP_TAGS,
	};

	selection->directory = pp_choose_directory(spec, directory, notes);
	selection->files = g_ptr_array_new_with_free_func(g_free);
	selection->other_files = g_ptr_array_new_with_free_func(g_free);
	selection->own_measures = g_ptr_array_new_with_free_func(g_free);
	selection->window.end = selection->span.start = selection->stored.start = UINT64_MAX;
	selection->resolution = OP_BUCKET_NS;

	g_autoptr(GPtrArray) names = choose_sessions(spec, selection->directory, error);

	if (!names)
		return NULL;

	g_autofree char *joined = op_join(names, ",");

	selection->title = g_strdup_printf("session \"%s\"", joined);
	survey.stamp = op_directory_stamp(AT_FDCWD, selection->directory);
	survey.has_many_sessions = names->len > 1;

	guint current;

	/* An archive may have got the current session before it was complete, so it comes last. */
	if (g_ptr_array_find_with_equal_func(names, OP_CURRENT_SESSION, g_str_equal, &current))
		g_ptr_array_add(names, g_ptr_array_steal_index(names, current));
	OP_EACH(char, name, names) {
		OP_AUTO(op_session) session = op_session_open(selection->directory, name, error);

		if (!session)
			return NULL;
		survey.session = name;
		OP_EACH(char, path, session->files) {
			if (!survey_file(&survey, path, error))
				return NULL;
		}
	}
	if (!selection->files->len) {
		fail_without_files(&survey, error);
		return NULL;
	}
	if (!choose_time(&survey, error))
		return NULL;
	return g_steal_pointer(&selection);
}

void pp_selection_free(struct pp_selection *selection)
{
	g_free(selection->directory);
	g_free(selection->title);
	g_free(selection->damage);
	g_ptr_array_unref(selection->files);
	g_ptr_array_unref(selection->other_files);
	g_ptr_array_unref(selection->own_measures);
	g_free(selection);
}
