#include "libpp/profile/empty_selection.h"

#include "libop/patterns.h"
#include "libop/text.h"
#include "libpp/profile/notes.h"

#define MOST_LISTED 12

void pp_rejected_add(struct pp_rejected *rejected, enum pp_tag tag, const char *name)
{
	if (!rejected->names[tag])
		rejected->names[tag] = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	if (g_hash_table_size(rejected->names[tag]) <= MOST_LISTED)
		g_hash_table_add(rejected->names[tag], g_strdup(name));
}

void pp_rejected_clear(struct pp_rejected *rejected)
{
	for (enum pp_tag tag = 0; tag < PP_TAGS; tag++)
		g_clear_pointer(&rejected->names[tag], g_hash_table_unref);
}

static int compare_naturally(const void *a, const void *b)
{
	return strverscmp(*(char *const *)a, *(char *const *)b);
}

/* Names the values that @tag asked for, and those in @seen that the sessions have instead. */
static bool fail_rejected(const struct pp_profile *profile, enum pp_tag tag, GHashTable *seen,
			  GError **error)
{
	static const char *const nouns[PP_TAGS] = {
		[PP_TAG_CPU] = "CPUs ",
		[PP_TAG_TGID] = "processes ",
		[PP_TAG_TID] = "threads ",
		[PP_TAG_COMM] = "threads named ",
		[PP_TAG_CGROUP] = "cgroups ",
		[PP_TAG_SERVICE] = "the services ",
		[PP_TAG_INSTANCE] = "the instances ",
		[PP_TAG_HOST] = "the hosts ",
		[PP_TAG_ITERATION] = "samples in the frames ",
		[PP_TAG_RANGE] = "samples in the ranges ",
	};
	g_autofree char *wanted = pp_spec_describe(profile->request.spec, tag);
	g_autoptr(GPtrArray) names = g_ptr_array_new();
	g_autofree void **keys = g_hash_table_get_keys_as_array(seen, NULL);

	for (void **key = keys; *key; key++)
		g_ptr_array_add(names, *key);
	g_ptr_array_sort(names, compare_naturally);
	if (names->len > MOST_LISTED)
		names->pdata[MOST_LISTED] = (void *)"and more";

	g_autofree char *list = op_join(names, ", ");

	return op_fail(error, OP_ERROR_NO_SAMPLES, "no samples match %s; %s has %s%s", wanted,
		       profile->selection->title, nouns[tag] ? nouns[tag] : "", list);
}

static bool fail_time(const struct pp_profile *profile, GError **error)
{
	const struct pp_selection *selection = profile->selection;
	g_autofree char *wanted = pp_spec_describe(profile->request.spec, PP_TAG_TIME);
	struct pp_window stored = selection->stored;
	g_autofree char *span = pp_format_window(stored);
	g_autofree char *length = pp_format_length(op_sub_saturating(stored.end, stored.start));

	return op_fail(error, OP_ERROR_NO_SAMPLES, "no samples match %s%s; %s covers %s from %s",
		       wanted, selection->files->len ? "" : ", when nothing was recorded",
		       selection->title, length, span);
}

static bool fail_no_samples(const struct pp_profile *profile, GError **error)
{
	const struct pp_series *series = profile->series->len ? profile->series->pdata[0] : NULL;
	OP_AUTO(op_notes) notes = pp_profile_notes(profile);
	g_autofree char *cpu =
		op_format_duration(series ? series->account.counters[OP_COUNT_CPU_NS] : 0);

	if (series && series->growing_files)
		return op_fail(error, OP_ERROR_NO_SAMPLES,
			       "%s has no samples yet; they are written once a second",
			       profile->selection->title);
	if (op_notes_count(notes))
		return op_fail(error, OP_ERROR_NO_SAMPLES, "%s has no samples: %s",
			       profile->selection->title, op_notes_first(notes));
	if (series && series->header.kind)
		return op_fail(error, OP_ERROR_NO_SAMPLES,
			       "%s has no samples: the program gave none while recording was on",
			       profile->selection->title);
	return op_fail(
		error, OP_ERROR_NO_SAMPLES,
		"%s has no samples: %s gave none in %s of CPU time; profile a longer run, or "
		"raise the rate with operf -F",
		profile->selection->title, series ? series->header.event : "the event", cpu);
}

bool pp_fail_empty(const struct pp_profile *profile, const struct pp_rejected *rejected,
		   GError **error)
{
	/* Images are checked last, so what they rejected had passed all other tags. */
	static const enum pp_tag last_first[] = {
		PP_TAG_NONE,	      PP_TAG_LIB_IMAGE, PP_TAG_IMAGE,	  PP_TAG_LIB_IMAGE_EXCLUDE,
		PP_TAG_IMAGE_EXCLUDE, PP_TAG_RANGE,	PP_TAG_ITERATION, PP_TAG_INSTANCE,
		PP_TAG_SERVICE,	      PP_TAG_HOST,	PP_TAG_CGROUP,	  PP_TAG_COMM,
		PP_TAG_TID,	      PP_TAG_TGID,	PP_TAG_CPU,
	};

	for (size_t i = 0; i < G_N_ELEMENTS(last_first); i++) {
		if (rejected->names[last_first[i]])
			return fail_rejected(profile, last_first[i], rejected->names[last_first[i]],
					     error);
	}
	if (rejected->has_dependents)
		return op_fail(error, OP_ERROR_NO_SAMPLES,
			       "--exclude-dependent leaves no samples: all are in libraries or the "
			       "kernel");
	return profile->request.spec->values[PP_TAG_TIME] ? fail_time(profile, error)
							  : fail_no_samples(profile, error);
}

static bool any_image_matches(const struct pp_profile *profile, const char *typed)
{
	const struct op_tables *tables = profile->tables;
	g_autoptr(GPtrArray) patterns = g_ptr_array_new_with_free_func(g_free);
	bool matches = false;

	op_add_image_pattern(patterns, typed);
	for (uint32_t id = 1; !matches && id < tables->images->len; id++) {
		const struct op_image *image = &op_image_at(tables, id)->image;

		matches = pp_matches_path(patterns, image->path) ||
			  pp_names_script(profile->request.spec, typed, image);
	}
	for (uint32_t id = 1; !matches && id < tables->contexts->len; id++)
		matches = pp_matches_path(patterns, op_context_at(tables, id)->application);
	return matches;
}

void pp_note_idle_exclusions(const struct pp_profile *profile)
{
	static const enum pp_tag tags[] = { PP_TAG_IMAGE_EXCLUDE, PP_TAG_LIB_IMAGE_EXCLUDE };

	for (size_t i = 0; i < G_N_ELEMENTS(tags); i++) {
		const GPtrArray *patterns = profile->request.spec->values[tags[i]];

		for (guint j = 0; patterns && j < patterns->len; j++) {
			if (!any_image_matches(profile, patterns->pdata[j]))
				op_note(profile->notes, OP_NOTE_IDLE_FILTER,
					"no sampled image matches %s, so it excludes nothing",
					(char *)patterns->pdata[j]);
		}
	}
}
