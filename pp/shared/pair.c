#include "pp/shared/pair.h"

#include "libop/text.h"
#include "libpp/diff/moments.h"
#include "libpp/diff/rates.h"
#include "libpp/profile/notes.h"

#define NOTABLE_PERCENT 10

/* Whether @word is a TAG:VALUE, and one of @words has the same tag. */
static bool has_tag_of(const GPtrArray *words, const char *word)
{
	size_t length = strcspn(word, ":");

	OP_EACH(const char, other, words) {
		if (word[length] && !g_ascii_strncasecmp(word, other, length + 1))
			return true;
	}
	return false;
}

bool pair_parse(struct pair *pair, const GPtrArray *shared, GPtrArray *const own[PP_SIDES],
		GError **error)
{
	for (enum pp_side side = 0; side < PP_SIDES; side++) {
		g_autoptr(GPtrArray) words = g_ptr_array_new();
		struct pp_request *request = &pair->queries[side].request;

		/* A side's own tag takes the place of a shared one. */
		OP_EACH(char, word, shared) {
			if (!has_tag_of(own[side], word))
				g_ptr_array_add(words, word);
		}
		g_ptr_array_extend(words, own[side], NULL, NULL);
		g_ptr_array_add(words, NULL);
		if (!query_parse(&pair->queries[side], (const char *const *)words->pdata, error))
			return false;
		request->allows_unsampled_rows = !pair->is_by_share;
		request->retain |= PP_COMPARISON_RETAINS;
		request->merge |= PP_COMPARISON_MERGES;
		request->separate |= PP_LABEL_LIBRARY | PP_LABEL_KERNEL;
	}
	return true;
}

bool pair_split_braces(const char *const *words, GPtrArray *shared, GPtrArray *const own[PP_SIDES],
		       GError **error)
{
	size_t closed = 0;
	bool is_open = false;

	for (; *words && closed + is_open <= PP_SIDES; words++) {
		if (g_str_equal(*words, is_open ? "}" : "{")) {
			closed += is_open;
			is_open = !is_open;
		} else {
			g_ptr_array_add(is_open ? own[closed] : shared, (void *)*words);
		}
	}
	if (closed != PP_SIDES || is_open)
		return op_fail(error, OP_ERROR_USAGE,
			       "a comparison is written as: { FIRST } { SECOND }, with the spaces");
	return true;
}

bool pair_parse_braces(struct pair *pair, const char *const *words, GError **error)
{
	g_autoptr(GPtrArray) shared = g_ptr_array_new(), first = g_ptr_array_new(),
			     second = g_ptr_array_new();
	GPtrArray *own[] = { first, second };

	pair->is_by_share = true;
	return pair_split_braces(words, shared, own, error) && pair_parse(pair, shared, own, error);
}

static bool is_same_list(const GPtrArray *a, const GPtrArray *b)
{
	if (!a || !b || a->len != b->len)
		return a == b;
	for (guint i = 0; i < a->len; i++) {
		if (!g_str_equal(a->pdata[i], b->pdata[i]))
			return false;
	}
	return true;
}

/* Whether both sides are the same part of one recording, under whatever names. */
static bool is_one_profile(const struct query *before, const struct query *after)
{
	const struct pp_series *a = before->profile->series->pdata[0],
			       *b = after->profile->series->pdata[0];

	for (enum pp_tag tag = PP_TAG_IMAGE; tag < PP_TAGS; tag++) {
		if (!is_same_list(before->spec->values[tag], after->spec->values[tag]))
			return false;
	}
	return !g_strcmp0(a->header.recording, b->header.recording) &&
	       !memcmp(a->account.counters, b->account.counters, sizeof(a->account.counters));
}

static void note_missing_stacks(const struct pair *pair)
{
	for (enum pp_side side = 0; side < PP_SIDES; side++) {
		const struct pp_profile *profile = pair->queries[side].profile;

		if (!pp_profile_has_stacks(profile))
			op_note(profile->notes, OP_NOTE_NO_STACKS,
				"without operf -g, the flame graph has no callers");
	}
}

/* pprof does not say whether it covers a fixed amount of work or a time that somebody chose. */
static void note_durations(const struct pair *pair)
{
	uint64_t lengths[PP_SIDES];

	for (enum pp_side side = 0; side < PP_SIDES; side++) {
		const struct pp_series *series = pair->queries[side].profile->series->pdata[0];

		if (g_strcmp0(series->header.imported_from, OP_FROM_PPROF) != 0)
			return;
		lengths[side] =
			series->account.counters[OP_COUNT_WALL_NS] / MAX(series->runs.count, 1);
	}

	uint64_t shorter = MIN(lengths[PP_BEFORE], lengths[PP_AFTER]),
		 longer = MAX(lengths[PP_BEFORE], lengths[PP_AFTER]);
	g_autofree char *before = op_format_duration(lengths[PP_BEFORE]),
			*after = op_format_duration(lengths[PP_AFTER]);

	if (!shorter || op_percent(longer - shorter, shorter) <= NOTABLE_PERCENT)
		return;
	for (enum pp_side side = 0; side < PP_SIDES; side++)
		op_note(pair->queries[side].profile->notes, OP_NOTE_HOW_TO_READ,
			"the profiles lasted %s and %s, and their totals are compared; for a "
			"program that runs anyway, take both for the same time",
			before, after);
}

/* Whoever compares two windows of a heap may be after a leak, which a rate does not show. */
static void note_levels(const struct pp_profile *profile)
{
	const struct pp_series *series = profile->series->pdata[0];

	if (!profile->request.measures && profile->request.slicing.length_ns &&
	    op_level_columns(&series->header))
		op_note(profile->notes, OP_NOTE_HOW_TO_READ,
			"this is how fast memory was allocated; --measure=live-bytes shows what "
			"grew");
}

static bool has_cycles(const struct pp_profile *profile, bool as_time)
{
	OP_EACH(struct pp_series, series, profile->series) {
		if (!series->measure && op_counts_cycles(&series->header) &&
		    pp_is_clock(series) == as_time)
			return true;
	}
	return false;
}

/* If the cycles of one side cannot be turned into time, as in an import, both sides keep theirs. */
static bool load_in_one_unit(struct query *before, struct query *after, GError **error)
{
	if (!query_load_both(before, after, error))
		return false;
	if (!(has_cycles(before->profile, true) && has_cycles(after->profile, false)) &&
	    !(has_cycles(before->profile, false) && has_cycles(after->profile, true)))
		return true;
	before->request.keeps_cycles = after->request.keeps_cycles = true;
	query_unload(before);
	query_unload(after);
	return query_load_both(before, after, error);
}

static bool are_windows_of_one_selection(const struct pp_spec *a, const struct pp_spec *b)
{
	for (enum pp_tag tag = 0; tag < PP_TAGS; tag++) {
		if (tag != PP_TAG_TIME && !is_same_list(a->values[tag], b->values[tag]))
			return false;
	}
	return a->values[PP_TAG_TIME] && b->values[PP_TAG_TIME];
}

/*
 * A service that woke up has no samples in the window before, and its rate there is zero. That the
 * other window has samples shows that the specification is not just mistyped.
 */
static bool load_allowing_an_idle_side(struct pair *pair, GError **error)
{
	struct query *before = &pair->queries[PP_BEFORE], *after = &pair->queries[PP_AFTER];

	before->request.allows_idle = after->request.allows_idle =
		!pair->is_by_share && are_windows_of_one_selection(before->spec, after->spec);
	if (!load_in_one_unit(before, after, error))
		return false;

	int idle_sides = !before->rows->items->len + !after->rows->items->len;

	if (!before->request.allows_idle || !idle_sides ||
	    (idle_sides == 1 &&
	     pp_needs_rates((const struct pp_profile *[]){ before->profile, after->profile })))
		return true;
	/* The loader explains why there is nothing to compare. */
	before->request.allows_idle = after->request.allows_idle = false;
	query_unload(before);
	query_unload(after);
	return query_load_both(before, after, error);
}

/* How long the slices of a rate must be is known only once the sides have been read. */
static bool load_sides(struct pair *pair, GError **error)
{
	struct query *before = &pair->queries[PP_BEFORE], *after = &pair->queries[PP_AFTER];

	if (!load_allowing_an_idle_side(pair, error))
		return false;
	if (pair->is_by_share ||
	    !pp_needs_rates((const struct pp_profile *[]){ before->profile, after->profile }))
		return true;
	for (enum pp_side side = 0; side < PP_SIDES; side++) {
		struct query *query = &pair->queries[side];

		query->request.slicing = pp_choose_slicing(query->profile);
		query_unload(query);
	}
	return query_load_both(before, after, error);
}

/* Loads two moments of one heap again, to learn what they share. Sets *@heir if that is known. */
static bool load_moments(struct pair *pair, const struct pp_profile **heir, GError **error)
{
	struct query *before = &pair->queries[PP_BEFORE], *after = &pair->queries[PP_AFTER];
	enum pp_side side;

	if (pair->is_by_share || !are_windows_of_one_selection(before->spec, after->spec) ||
	    !pp_are_moments((const struct pp_profile *[]){ before->profile, after->profile },
			    &side))
		return true;

	struct query *later = &pair->queries[side], *earlier = &pair->queries[pp_other_side(side)];
	void **time = later->spec->values[PP_TAG_TIME]->pdata, *typed = *time;
	g_autofree char *between = pp_time_between(earlier->profile, later->profile);

	query_unload(before);
	query_unload(after);
	*time = between;

	bool is_loaded = query_load_both(before, after, error);

	*time = typed;
	if (is_loaded && pp_inherits_blocks(earlier->profile, later->profile))
		*heir = later->profile;
	return is_loaded;
}

bool pair_load(struct pair *pair, GError **error)
{
	struct query *before = &pair->queries[PP_BEFORE], *after = &pair->queries[PP_AFTER];
	const struct pp_profile *heir = NULL;

	if (!load_sides(pair, error) || !load_moments(pair, &heir, error))
		return false;

	bool has_stacks =
		pp_profile_has_stacks(before->profile) && pp_profile_has_stacks(after->profile);

	if (after->calls.whole_stacks && !has_stacks)
		return op_fail(error, OP_ERROR_USAGE,
			       "this view needs call stacks on both sides; record with operf -g");
	if (is_one_profile(before, after))
		op_note(after->profile->notes, OP_NOTE_SAME_RECORDING,
			"this is the same recording as before, so nothing can differ");

	if (!pair->is_by_share)
		note_durations(pair);
	note_levels(before->profile);
	note_levels(after->profile);

	struct pp_comparison_options options = {
		.calls = after->calls,
		.is_by_share = pair->is_by_share,
		.is_narrowed = query_filters_stacks(),
		.is_interleaved = pair->is_interleaved,
		.heir = heir,
	};

	/* Stacks show where cost has moved, whatever the view. */
	options.calls.whole_stacks |= !pair->is_by_share && has_stacks;
	pair->comparison = pp_comparison_new(before->rows, after->rows, &options, error);
	if (pair->wants_stacks)
		note_missing_stacks(pair);
	return pair->comparison;
}

void pair_unload(struct pair *pair)
{
	g_clear_pointer(&pair->comparison, pp_comparison_free);
	for (enum pp_side side = 0; side < PP_SIDES; side++)
		query_unload(&pair->queries[side]);
}

struct op_notes *pair_notes(const struct pair *pair)
{
	struct op_notes *notes = op_notes_new();

	if (!pair->comparison)
		return notes;

	OP_AUTO(op_notes) before = pp_rows_notes(pair->comparison->sampled[PP_BEFORE]);
	OP_AUTO(op_notes) after = pp_rows_notes(pair->comparison->sampled[PP_AFTER]);

	OP_EACH_NOTE(note, before)
		op_note(notes, note->code, "%s%s",
			op_notes_have(after, note->text) ? "" : "before: ", note->text);
	OP_EACH_NOTE(note, after) {
		if (!op_notes_have(before, note->text))
			op_note(notes, note->code, "after: %s", note->text);
	}
	return notes;
}

int pair_finish(const struct pair *pair, GError *error)
{
	OP_AUTO(op_notes) notes = pair_notes(pair);

	return cli_finish(notes, error);
}

void pair_clear(struct pair *pair)
{
	g_clear_pointer(&pair->comparison, pp_comparison_free);
	for (enum pp_side side = 0; side < PP_SIDES; side++)
		query_clear(&pair->queries[side]);
}
