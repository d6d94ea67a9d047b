/* A profile specification: the words on a command line that choose which samples to report. */
#pragma once

#include "libop/error.h"
#include "libop/store/schema.h"

/* The name by which range: matches samples outside all ranges. */
#define PP_NO_RANGE "(none)"

enum pp_tag {
	PP_TAG_ARCHIVE,
	PP_TAG_SESSION,
	PP_TAG_SESSION_EXCLUDE,
	PP_TAG_IMAGE,
	PP_TAG_IMAGE_EXCLUDE,
	PP_TAG_LIB_IMAGE,
	PP_TAG_LIB_IMAGE_EXCLUDE,
	PP_TAG_EVENT,
	PP_TAG_COUNT,
	PP_TAG_UNIT_MASK,
	PP_TAG_CPU,
	PP_TAG_TGID,
	PP_TAG_TID,
	PP_TAG_COMM,
	PP_TAG_CGROUP,
	PP_TAG_SERVICE,
	PP_TAG_INSTANCE,
	PP_TAG_HOST,
	PP_TAG_TIME,
	PP_TAG_ITERATION,
	PP_TAG_RANGE,
	PP_TAG_NONE, /* A word without a tag, which names an application or a library. */
	PP_TAGS
};

struct pp_spec {
	/* The values of each tag, or NULL if it was not given. */
	GPtrArray *values[PP_TAGS];
	/* The relative paths that were typed, by the absolute patterns that stand for them there.
	 */
	GHashTable *relative_paths;
	bool wants_span;   /* The time that the files cover is needed even without "time:". */
	bool wants_copies; /* A file that several sessions share is chosen once for each. */
};

/* Parses the NULL-terminated @words. */
struct pp_spec *pp_spec_parse(const char *const *words, GError **error);
void pp_spec_free(struct pp_spec *spec);
OP_DEFINE_AUTO(pp_spec, pp_spec_free)

/* Whether @word starts with a tag that narrows a session, as opposed to naming one. */
bool pp_is_filter_tag(const char *word);

/* Returns "tag:a,b", as the user might have typed it. */
char *pp_spec_describe(const struct pp_spec *spec, enum pp_tag tag);

/* Whether @name is one of @patterns, or fits one as a glob. False if either is NULL. */
bool pp_matches(const GPtrArray *patterns, const char *name);

/* Whether @path or its last component matches one of @patterns. False if @patterns is NULL. */
bool pp_matches_path(const GPtrArray *patterns, const char *path);

/*
 * Whether @pattern, a value of @spec, was typed as a relative path that names the script @image.
 * Reports show a script by the end of its path, and a Java source has no absolute one.
 */
bool pp_names_script(const struct pp_spec *spec, const char *pattern, const struct op_image *image);

/* Whether @number is in one of @ranges, the values of a numeric tag. True if @ranges is NULL. */
bool pp_allows_number(const GPtrArray *ranges, uint64_t number);

/* Returns the tag that rules out the event or host of @header, or PP_TAGS if none does. */
enum pp_tag pp_spec_check_event(const struct pp_spec *spec, const struct op_header *header);

/* Returns the tag that rules out @context, or PP_TAGS if none does. */
enum pp_tag pp_spec_check_context(const struct pp_spec *spec, const struct op_context *context);

/* Returns the tag that rules out a sample of @application in @image, or PP_TAGS if none does. */
enum pp_tag pp_spec_check_image(const struct pp_spec *spec, const char *application,
				const struct op_image *image);
