/*
 * A specification is a list of words "tag:a,b". A sample must match one value of each tag that is
 * given, and no value of an "-exclude" tag. Image names are the exception: a sample that matches a
 * bare name need not match image: or lib-image: too, nor the other way round.
 */

#include "libpp/select/spec.h"

#include <fnmatch.h>

#include "libop/event/modifiers.h"
#include "libop/event/tables.h"
#include "libop/patterns.h"
#include "libop/text.h"

static const char *const tag_names[PP_TAGS] = {
	[PP_TAG_ARCHIVE] = "archive",
	[PP_TAG_SESSION] = "session",
	[PP_TAG_SESSION_EXCLUDE] = "session-exclude",
	[PP_TAG_IMAGE] = "image",
	[PP_TAG_IMAGE_EXCLUDE] = "image-exclude",
	[PP_TAG_LIB_IMAGE] = "lib-image",
	[PP_TAG_LIB_IMAGE_EXCLUDE] = "lib-image-exclude",
	[PP_TAG_EVENT] = "event",
	[PP_TAG_COUNT] = "count",
	[PP_TAG_UNIT_MASK] = "unit-mask",
	[PP_TAG_CPU] = "cpu",
	[PP_TAG_TGID] = "tgid",
	[PP_TAG_TID] = "tid",
	[PP_TAG_COMM] = "comm",
	[PP_TAG_CGROUP] = "cgroup",
	[PP_TAG_SERVICE] = "service",
	[PP_TAG_INSTANCE] = "instance",
	[PP_TAG_HOST] = "host",
	[PP_TAG_TIME] = "time",
	[PP_TAG_ITERATION] = "frame",
	[PP_TAG_RANGE] = "range",
};

static bool takes_numbers(enum pp_tag tag)
{
	return tag == PP_TAG_COUNT || tag == PP_TAG_CPU || tag == PP_TAG_TGID ||
	       tag == PP_TAG_TID || tag == PP_TAG_ITERATION;
}

static bool takes_images(enum pp_tag tag)
{
	return (tag >= PP_TAG_IMAGE && tag <= PP_TAG_LIB_IMAGE_EXCLUDE) || tag == PP_TAG_NONE;
}

/* Parses "all", "7" or "4-7". */
static bool parse_range(const char *text, const char *what, uint64_t *first, uint64_t *last,
			GError **error)
{
	g_auto(GStrv) ends = g_strsplit(text, "-", *text == '-' ? 1 : 2);

	*first = 0;
	*last = UINT64_MAX;
	return !g_ascii_strcasecmp(text, "all") ||
	       (op_parse_number(ends[0], what, 0, UINT64_MAX, first, error) &&
		op_parse_number(ends[1] ? ends[1] : ends[0], what, *first, UINT64_MAX, last,
				error));
}

static void add_image(struct pp_spec *spec, enum pp_tag tag, const char *typed)
{
	op_add_image_pattern(spec->values[tag], typed);
	if (*typed == '/' || !strchr(typed, '/'))
		return;

	g_autoptr(GPtrArray) own = g_ptr_array_new_with_free_func(g_free);

	op_add_image_pattern(own, typed);
	if (!spec->relative_paths)
		spec->relative_paths =
			g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	g_hash_table_insert(spec->relative_paths, g_strdup(own->pdata[0]), g_strdup(typed));
}

static bool add_values(struct pp_spec *spec, enum pp_tag tag, const char *text, GError **error)
{
	const char *whole[] = { text, NULL };
	g_auto(GStrv) items =
		tag == PP_TAG_ARCHIVE ? g_strdupv((char **)whole) : op_split_list(text);
	uint64_t first, last;

	if (tag == PP_TAG_ARCHIVE && !*text) {
		g_clear_pointer(&spec->values[tag], g_ptr_array_unref);
		return true;
	}
	if (!*items)
		return op_fail(error, OP_ERROR_USAGE, "%s: needs a value",
			       tag == PP_TAG_NONE ? "an image name" : tag_names[tag]);
	if (!spec->values[tag])
		spec->values[tag] = g_ptr_array_new_with_free_func(g_free);
	for (char **item = items; *item; item++) {
		if (takes_numbers(tag) && !parse_range(*item, tag_names[tag], &first, &last, error))
			return false;
		if (takes_images(tag))
			add_image(spec, tag, *item);
		else
			g_ptr_array_add(spec->values[tag], g_strdup(*item));
	}
	if ((tag == PP_TAG_ARCHIVE || tag == PP_TAG_TIME) && spec->values[tag]->len > 1)
		return op_fail(error, OP_ERROR_USAGE, "%s: can be given only once", tag_names[tag]);
	return true;
}

static bool add_word(struct pp_spec *spec, const char *word, GError **error)
{
	size_t length = strspn(word, G_CSET_a_2_z G_CSET_A_2_Z "-_");
	g_autofree char *name = g_strndup(word, length);
	g_autoptr(GPtrArray) known = g_ptr_array_new();

	if (g_str_equal(word, "{") || g_str_equal(word, "}"))
		return op_fail(error, OP_ERROR_USAGE, "braces are not expected here");
	if (!length || word[length] != ':')
		return add_values(spec, PP_TAG_NONE, word, error);
	for (enum pp_tag tag = 0; tag < PP_TAG_NONE; tag++) {
		if (!g_ascii_strcasecmp(name, tag_names[tag]))
			return add_values(spec, tag, word + length + 1, error);
		g_ptr_array_add(known, (void *)tag_names[tag]);
	}

	const char *nearest = op_nearest_name(name, known);
	g_autofree char *all = op_join(known, ": ");

	if (nearest)
		return op_fail(error, OP_ERROR_USAGE, "unknown tag \"%s:\"; did you mean %s:?",
			       name, nearest);
	return op_fail(error, OP_ERROR_USAGE, "unknown tag \"%s:\"; the tags are %s:", name, all);
}

struct pp_spec *pp_spec_parse(const char *const *words, GError **error)
{
	OP_AUTO(pp_spec) spec = g_new0(struct pp_spec, 1);

	for (; *words; words++) {
		if (!add_word(spec, *words, error))
			return NULL;
	}
	return g_steal_pointer(&spec);
}

void pp_spec_free(struct pp_spec *spec)
{
	for (enum pp_tag tag = 0; tag < PP_TAGS; tag++)
		g_clear_pointer(&spec->values[tag], g_ptr_array_unref);
	g_clear_pointer(&spec->relative_paths, g_hash_table_unref);
	g_free(spec);
}

bool pp_is_filter_tag(const char *word)
{
	for (enum pp_tag tag = PP_TAG_IMAGE; tag < PP_TAG_NONE; tag++) {
		size_t length = strlen(tag_names[tag]);

		if (!g_ascii_strncasecmp(word, tag_names[tag], length) && word[length] == ':')
			return true;
	}
	return false;
}

char *pp_spec_describe(const struct pp_spec *spec, enum pp_tag tag)
{
	g_autofree char *values = op_join(spec->values[tag], ",");

	return tag == PP_TAG_NONE ? g_steal_pointer(&values)
				  : g_strconcat(tag_names[tag], ":", values, NULL);
}

bool pp_matches(const GPtrArray *patterns, const char *name)
{
	for (guint i = 0; patterns && name && i < patterns->len; i++) {
		if (op_name_matches(patterns->pdata[i], name))
			return true;
	}
	return false;
}

bool pp_matches_path(const GPtrArray *patterns, const char *path)
{
	for (guint i = 0; patterns && i < patterns->len; i++) {
		if (op_path_matches(patterns->pdata[i], path))
			return true;
	}
	return false;
}

bool pp_allows_number(const GPtrArray *ranges, uint64_t number)
{
	uint64_t first, last;

	for (guint i = 0; ranges && i < ranges->len; i++) {
		if (parse_range(ranges->pdata[i], "", &first, &last, NULL) && number >= first &&
		    number <= last)
			return true;
	}
	return !ranges;
}

/* Returns the name of the event that @name is an alias of, or else a copy of @name. */
static char *usual_event_name(const char *name)
{
	OP_AUTO(op_event_descr) descr = op_portable_event_find(name);

	return g_strdup(descr && descr->alias_of ? descr->alias_of : name);
}

/* Whether @pattern is the event's name, or that joined to its unit mask by a dot or an underscore.
 */
static bool names_event(const char *pattern, const struct op_header *header)
{
	g_autofree char *wanted = usual_event_name(pattern),
			*recorded = usual_event_name(header->event);
	g_autofree char *joined = g_strjoin("_", header->event, header->unit_mask_name, NULL);
	g_autofree char *undotted = g_strdelimit(g_strdup(pattern), ".", '_');

	return !fnmatch(pattern, header->event, FNM_CASEFOLD) ||
	       !g_ascii_strcasecmp(wanted, recorded) ||
	       (header->unit_mask_name && !fnmatch(undotted, joined, FNM_CASEFOLD));
}

/* Whether @pattern is the event's name with perf's modifiers, whose u and k must be its scope. */
static bool names_event_in_scope(const char *pattern, const struct op_header *header)
{
	const char *colon = strrchr(pattern, ':');
	struct op_modifiers modifiers;

	if (!colon || !op_are_modifiers(colon + 1) ||
	    !op_modifiers_parse(colon + 1, &modifiers, NULL))
		return false;

	g_autofree char *name = g_strndup(pattern, (size_t)(colon - pattern));

	return names_event(name, header) &&
	       (!modifiers.scope || modifiers.scope == (header->scope & OP_SCOPE_BOTH));
}

static bool allows_event(const GPtrArray *patterns, const struct op_header *header)
{
	for (guint i = 0; patterns && i < patterns->len; i++) {
		if (names_event(patterns->pdata[i], header) ||
		    names_event_in_scope(patterns->pdata[i], header))
			return true;
	}
	return !patterns;
}

static bool allows_unit_mask(const GPtrArray *masks, const struct op_header *header)
{
	for (guint i = 0; masks && header->unit_mask_name && i < masks->len; i++) {
		if (!g_ascii_strcasecmp(masks->pdata[i], header->unit_mask_name))
			return true;
	}
	return pp_allows_number(masks, header->unit_mask);
}

/* Whether @label, which may be NULL, matches one of the values of @tag, if that was given. */
static bool allows_label(const struct pp_spec *spec, enum pp_tag tag, const char *label,
			 bool (*matches)(const char *pattern, const char *label))
{
	const GPtrArray *patterns = spec->values[tag];

	for (guint i = 0; patterns && label && i < patterns->len; i++) {
		if (matches(patterns->pdata[i], label))
			return true;
	}
	return !patterns;
}

static bool host_matches(const char *pattern, const char *host)
{
	return !g_ascii_strcasecmp(pattern, host) || !fnmatch(pattern, host, FNM_CASEFOLD);
}

enum pp_tag pp_spec_check_event(const struct pp_spec *spec, const struct op_header *header)
{
	/* The runs, CPU time and losses of another host must stay out too, not only its rows. */
	if (header->host && !allows_label(spec, PP_TAG_HOST, header->host, host_matches))
		return PP_TAG_HOST;
	if (!allows_event(spec->values[PP_TAG_EVENT], header))
		return PP_TAG_EVENT;
	if (!pp_allows_number(spec->values[PP_TAG_COUNT], header->period))
		return PP_TAG_COUNT;
	return allows_unit_mask(spec->values[PP_TAG_UNIT_MASK], header) ? PP_TAGS
									: PP_TAG_UNIT_MASK;
}

/* @path lists the open ranges. Any of them may match, so a range includes those inside it. */
static bool allows_range(const GPtrArray *patterns, const char *path)
{
	if (!patterns)
		return true;

	g_auto(GStrv) names = g_strsplit(path ? path : PP_NO_RANGE, "\n", -1);

	for (char **name = names; *name; name++) {
		if (pp_matches(patterns, *name))
			return true;
	}
	return false;
}

enum pp_tag pp_spec_check_context(const struct pp_spec *spec, const struct op_context *context)
{
	if (!pp_allows_number(spec->values[PP_TAG_CPU], context->cpu_plus_one - 1))
		return PP_TAG_CPU;
	if (!pp_allows_number(spec->values[PP_TAG_TGID], context->pid))
		return PP_TAG_TGID;
	if (!pp_allows_number(spec->values[PP_TAG_TID], context->tid))
		return PP_TAG_TID;
	if (!allows_label(spec, PP_TAG_COMM, context->thread_name, op_name_matches))
		return PP_TAG_COMM;
	if (!allows_label(spec, PP_TAG_CGROUP, context->cgroup, op_cgroup_matches))
		return PP_TAG_CGROUP;
	if (!allows_label(spec, PP_TAG_HOST, context->host, host_matches))
		return PP_TAG_HOST;
	if (!allows_label(spec, PP_TAG_SERVICE, context->service, op_name_matches))
		return PP_TAG_SERVICE;
	if (!allows_label(spec, PP_TAG_INSTANCE, context->instance, op_name_matches))
		return PP_TAG_INSTANCE;
	if (!pp_allows_number(spec->values[PP_TAG_ITERATION], context->iteration))
		return PP_TAG_ITERATION;
	return allows_range(spec->values[PP_TAG_RANGE], context->range) ? PP_TAGS : PP_TAG_RANGE;
}

bool pp_names_script(const struct pp_spec *spec, const char *pattern, const struct op_image *image)
{
	const char *typed = image->kind == OP_IMAGE_SCRIPT && spec->relative_paths
				    ? g_hash_table_lookup(spec->relative_paths, pattern)
				    : NULL;

	if (!typed)
		return false;

	g_autofree char *end = g_strconcat("/", image->path, NULL);

	return op_path_has_part(typed, image->path) || g_str_has_suffix(typed, end);
}

static bool matches_image(const struct pp_spec *spec, enum pp_tag tag, const struct op_image *image)
{
	const GPtrArray *patterns = spec->values[tag];

	for (guint i = 0; patterns && i < patterns->len; i++) {
		if (pp_names_script(spec, patterns->pdata[i], image))
			return true;
	}
	return pp_matches_path(patterns, image->path);
}

enum pp_tag pp_spec_check_image(const struct pp_spec *spec, const char *application,
				const struct op_image *image)
{
	GPtrArray *const *values = spec->values;

	if (pp_matches_path(values[PP_TAG_IMAGE_EXCLUDE], application) ||
	    matches_image(spec, PP_TAG_IMAGE_EXCLUDE, image))
		return PP_TAG_IMAGE_EXCLUDE;
	if (matches_image(spec, PP_TAG_LIB_IMAGE_EXCLUDE, image))
		return PP_TAG_LIB_IMAGE_EXCLUDE;
	if (pp_matches_path(values[PP_TAG_NONE], application) ||
	    matches_image(spec, PP_TAG_NONE, image))
		return PP_TAGS;
	if (values[PP_TAG_IMAGE] && !pp_matches_path(values[PP_TAG_IMAGE], application))
		return PP_TAG_IMAGE;
	if (values[PP_TAG_LIB_IMAGE] && !matches_image(spec, PP_TAG_LIB_IMAGE, image))
		return PP_TAG_LIB_IMAGE;
	return values[PP_TAG_NONE] && !values[PP_TAG_IMAGE] && !values[PP_TAG_LIB_IMAGE]
		       ? PP_TAG_NONE
		       : PP_TAGS;
}
