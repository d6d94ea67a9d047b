#include "libpp/profile/diff_lines.h"

#include "libpp/image/source_file.h"

struct pp_line_matcher {
	GStringChunk *strings;
	GHashTable *files;	/* by the pointer to their name, which is an image's own */
	GHashTable *unreadable; /* the last parts of the paths whose true text is missing */
};

struct pp_line_matcher *pp_line_matcher_new(GStringChunk *strings)
{
	struct pp_line_matcher *matcher = g_new(struct pp_line_matcher, 1);

	*matcher = (struct pp_line_matcher){
		strings,
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)pp_source_file_close),
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)
	};
	return matcher;
}

void pp_line_matcher_free(struct pp_line_matcher *matcher)
{
	g_hash_table_unref(matcher->files);
	g_hash_table_unref(matcher->unreadable);
	g_free(matcher);
}

static const struct pp_source_file *get_file(struct pp_line_matcher *matcher,
					     struct pp_image *image, const char *name)
{
	struct pp_source_file *file = g_hash_table_lookup(matcher->files, name);

	if (!file) {
		file = pp_source_file_open(image, name);
		g_hash_table_insert(matcher->files, (void *)name, file);
		for (size_t i = 0; i < file->line_count; i++)
			g_strstrip(file->lines[i]);
		if (!file->path || file->has_changed)
			g_hash_table_add(matcher->unreadable, g_path_get_basename(name));
	}
	return file;
}

struct pp_line_match pp_match_line(struct pp_line_matcher *matcher,
				   const struct pp_comparison *comparison, enum pp_side side,
				   const struct pp_row *row)
{
	const struct pp_calls *calls = comparison->calls[side];
	const struct pp_function *function = pp_call_function(calls, pp_row_call(calls, row));
	struct pp_source place =
		pp_image_line(function->image,
			      pp_frame_address(calls->profile, pp_row_frame(calls->profile, row)));

	if (!place.file)
		return (struct pp_line_match){ g_string_chunk_insert_const(matcher->strings, ""),
					       "" };

	const struct pp_source_file *file = get_file(matcher, function->image, place.file);
	struct pp_source start = function->is_inlined
					 ? (struct pp_source){ function->file, function->line }
					 : pp_image_line(function->image, function->address);
	g_autofree char *name = g_path_get_basename(place.file);
	unsigned first = start.file == place.file ? start.line : 0, earlier = 0;
	bool has_text = !g_hash_table_contains(matcher->unreadable, name) && place.line &&
			place.line <= file->line_count;
	const char *text = has_text ? file->lines[place.line - 1] : "";

	for (unsigned line = MAX(first, 1); has_text && line < place.line; line++)
		earlier += g_str_equal(file->lines[line - 1], text);

	g_autofree char *key =
		g_strdup_printf("%s %u %s", name, has_text ? earlier : place.line - first, text);

	return (struct pp_line_match){ g_string_chunk_insert_const(matcher->strings, key),
				       g_string_chunk_insert_const(matcher->strings, text), place };
}
