#include "pp/pair.h"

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
		request->retain |= PP_COMPARISON_RETAINS;
		request->merge |= PP_COMPARISON_MERGES;
		request->separate |= PP_LABEL_LIBRARY | PP_LABEL_KERNEL;
	}
	return true;
}

bool pair_load(struct pair *pair, GError **error)
{
	struct query *before = &pair->queries[PP_BEFORE], *after = &pair->queries[PP_AFTER];

	if (!query_load(before, error) || !query_load(after, error))
		return false;
	if (after->calls.whole_stacks &&
	    !(pp_profile_has_stacks(before->profile) && pp_profile_has_stacks(after->profile)))
		return op_fail(error, OP_ERROR_USAGE,
			       "this view needs call stacks on both sides; record with operf -g");
	pair->comparison = pp_comparison_new(before->profile, after->profile, &after->calls, error);
	return pair->comparison;
}

GPtrArray *pair_notes(const struct pair *pair)
{
	GPtrArray *notes = cli_notes_new();

	if (!pair->comparison)
		return notes;

	g_autoptr(GPtrArray) before = pp_profile_notes(pair->queries[PP_BEFORE].profile);
	g_autoptr(GPtrArray) after = pp_profile_notes(pair->queries[PP_AFTER].profile);

	OP_EACH(char, note, before) {
		guint index;
		bool is_shared = g_ptr_array_find_with_equal_func(after, note, g_str_equal, &index);

		g_ptr_array_add(notes, g_strconcat(is_shared ? "" : "before: ", note, NULL));
		if (is_shared)
			g_ptr_array_remove_index(after, index);
	}
	OP_EACH(char, note, after)
		g_ptr_array_add(notes, g_strconcat("after: ", note, NULL));
	return notes;
}

int pair_finish(const struct pair *pair, GError *error)
{
	g_autoptr(GPtrArray) notes = pair_notes(pair);

	return cli_finish(notes, error);
}

void pair_clear(struct pair *pair)
{
	g_clear_pointer(&pair->comparison, pp_comparison_free);
	for (enum pp_side side = 0; side < PP_SIDES; side++)
		query_clear(&pair->queries[side]);
}
