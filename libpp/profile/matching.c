#include "libpp/profile/matching.h"

#define UNNAMED "(unnamed code)"

struct pp_matcher {
	struct pp_calls *const *calls;
	const char *commands[PP_SIDES]; /* two programs that match despite their names, or NULL */
	GStringChunk *strings;
	GHashTable *images[PP_SIDES]; /* from a path to its stable name */
	GHashTable *repeats; /* from an image's stable name to the set of names that repeat in it */
	struct op_pairs keys;  /* (image, full name) */
	GPtrArray *names;      /* by id, less one */
	GArray *ids[PP_SIDES]; /* by the id of a side's function */
};

/* Removes what @pattern matches. *@regex keeps it compiled. */
static char *without(const char *text, const char *pattern, GRegex **regex)
{
	if (g_once_init_enter(regex))
		g_once_init_leave(regex, g_regex_new(pattern, G_REGEX_RAW, 0, NULL));
	return g_regex_replace_literal(*regex, text, -1, 0, "", 0, NULL);
}

char *pp_stable_image_name(const char *path)
{
	static GRegex *regex;
	g_autofree char *name = g_path_get_basename(path);

	return without(name, "-[0-9a-f]{16}(?=\\.so|$)|-[0-9][0-9.]*(?=\\.so)|(?<=\\.so)[.0-9]+$",
		       &regex);
}

char *pp_stable_linker_name(const char *name)
{
	static GRegex *regex;

	return strchr(name, '.') ? without(name,
					   "(\\.(constprop|isra|part|cold|lto_priv|llvm|__uniq|"
					   "localalias|specialized)(\\.[0-9A-F]+)?)+$",
					   &regex)
				 : g_strdup(name);
}

static char *without_rust_hash(const char *name)
{
	static GRegex *regex;

	return strstr(name, "::h") ? without(name, "::h[0-9a-f]{16}$", &regex) : g_strdup(name);
}

/* Drops V8's tier and position, a script's directory, and what numbers a Java lambda. */
static char *stable_generated_name(const char *name)
{
	static GRegex *regex;

	return without(name,
		       "^[A-Za-z]+:\\K[~^*+]'?|(?<=[ :])(file://)?/.*/|:\\d+(:\\d+)?$|"
		       "(?<=\\$\\$Lambda)(\\$\\d+)?/0x[0-9a-f]+",
		       &regex);
}

/* The costliest of the programs that the command's process ran, or that all it launched did. */
static const char *find_command(const struct pp_profile *profile, bool with_children)
{
	g_autoptr(GHashTable) weights = g_hash_table_new(NULL, NULL);
	const char *command = NULL;
	size_t most = 0;

	PP_EACH_ROW(row, profile) {
		const struct op_context *context = op_context_at(profile->tables, row->context);

		if (!context->is_command &&
		    !(with_children &&
		      op_target_is_launched(
			      pp_class_at(profile, row->class_index)->series->header.target)))
			continue;

		size_t weight =
			GPOINTER_TO_SIZE(g_hash_table_lookup(weights, context->application)) +
			row->cost.weight;

		g_hash_table_insert(weights, (void *)context->application,
				    GSIZE_TO_POINTER(weight));
		command = weight > most ? context->application : command;
		most = MAX(most, weight);
	}
	return command;
}

static bool has_namesake(const struct pp_profile *profile, const char *path)
{
	g_autofree char *wanted = pp_stable_image_name(path);

	for (guint id = 1; id < profile->images->len; id++) {
		g_autofree char *name =
			pp_stable_image_name(((struct pp_image *)profile->images->pdata[id])->path);

		if (g_str_equal(name, wanted))
			return true;
	}
	return false;
}

/* Fails if either program ran on both sides. */
static bool pair_commands(struct pp_matcher *matcher, bool with_children)
{
	const struct pp_profile *before = matcher->calls[PP_BEFORE]->profile,
				*after = matcher->calls[PP_AFTER]->profile;
	const char *earlier = find_command(before, with_children),
		   *later = find_command(after, with_children);

	if (!earlier || !later || g_str_equal(earlier, later) || has_namesake(after, earlier) ||
	    has_namesake(before, later))
		return false;
	matcher->commands[PP_BEFORE] = earlier;
	matcher->commands[PP_AFTER] = later;
	return true;
}

struct pp_matcher *pp_matcher_new(struct pp_calls *const calls[PP_SIDES])
{
	struct pp_matcher *matcher = g_new0(struct pp_matcher, 1);

	matcher->calls = calls;
	matcher->strings = g_string_chunk_new(4096);
	matcher->repeats =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_hash_table_unref);
	matcher->names = g_ptr_array_new_with_free_func(g_free);
	for (enum pp_side side = 0; side < PP_SIDES; side++) {
		matcher->images[side] = g_hash_table_new(NULL, NULL);
		matcher->ids[side] = OP_SLOTS_NEW(uint32_t);
	}
	/* A command that ran on both sides may be just the shell that started the programs. */
	if (!pair_commands(matcher, false))
		pair_commands(matcher, true);
	return matcher;
}

void pp_matcher_free(struct pp_matcher *matcher)
{
	for (enum pp_side side = 0; side < PP_SIDES; side++) {
		g_hash_table_unref(matcher->images[side]);
		g_array_unref(matcher->ids[side]);
	}
	g_hash_table_unref(matcher->repeats);
	g_ptr_array_unref(matcher->names);
	op_pairs_clear(&matcher->keys);
	g_string_chunk_free(matcher->strings);
	g_free(matcher);
}

const char *pp_match_image(struct pp_matcher *matcher, enum pp_side side, const char *path)
{
	const char *key = g_hash_table_lookup(matcher->images[side], path);

	if (key)
		return key;

	/* The earlier command goes by the later one's name. */
	bool is_renamed = side == PP_BEFORE && path == matcher->commands[side];
	g_autofree char *name =
		pp_stable_image_name(is_renamed ? matcher->commands[PP_AFTER] : path);

	key = g_string_chunk_insert_const(matcher->strings, name);
	g_hash_table_insert(matcher->images[side], (void *)path, (void *)key);
	return key;
}

/* The images of both sides that match @key. */
static GPtrArray *images_of(struct pp_matcher *matcher, const char *key)
{
	GPtrArray *images = g_ptr_array_new();

	for (enum pp_side side = 0; side < PP_SIDES; side++) {
		const GPtrArray *all = matcher->calls[side]->profile->images;

		for (guint id = 1; id < all->len; id++) {
			if (pp_match_image(matcher, side,
					   ((struct pp_image *)all->pdata[id])->path) == key)
				g_ptr_array_add(images, all->pdata[id]);
		}
	}
	return images;
}

/* A part of a global function is a local symbol with a file, which makes it no namesake. */
static void add_repeats(GHashTable *repeats, const GArray *symbols)
{
	g_autoptr(GHashTable) files = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GHashTable) statics = g_hash_table_new(g_str_hash, g_str_equal);

	for (guint i = 0; symbols && i < symbols->len; i++) {
		const struct pp_symbol *symbol = &g_array_index(symbols, struct pp_symbol, i);
		char *name = symbol->file ? pp_stable_linker_name(symbol->name) : NULL;
		const char *other = name ? g_hash_table_lookup(files, name) : NULL;

		if (other && !g_str_equal(other, symbol->file))
			g_hash_table_add(repeats, g_strdup(name));
		if (name && g_str_equal(name, symbol->name))
			g_hash_table_add(statics, (void *)symbol->name);
		if (name)
			g_hash_table_insert(files, name, (void *)symbol->file);
	}
	for (guint i = 0; symbols && g_hash_table_size(statics) && i < symbols->len; i++) {
		const struct pp_symbol *symbol = &g_array_index(symbols, struct pp_symbol, i);

		if (!symbol->file && g_hash_table_contains(statics, symbol->name))
			g_hash_table_add(repeats, g_strdup(symbol->name));
	}
}

/* Whole symbol tables decide, since each side may have sampled just one of two namesakes. */
static bool repeats_in(struct pp_matcher *matcher, const char *image, const char *name)
{
	GHashTable *repeats = g_hash_table_lookup(matcher->repeats, image);

	if (!repeats) {
		g_autoptr(GPtrArray) images = images_of(matcher, image);

		repeats = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
		OP_EACH(struct pp_image, each, images)
			add_repeats(repeats, each->symbols);
		g_hash_table_insert(matcher->repeats, (void *)image, repeats);
	}
	return g_hash_table_contains(repeats, name);
}

static bool is_one_build(struct pp_matcher *matcher, const char *image)
{
	g_autoptr(GPtrArray) images = images_of(matcher, image);
	const struct op_image *first = &((struct pp_image *)images->pdata[0])->entry->image;

	OP_EACH(struct pp_image, each, images) {
		if (g_strcmp0(each->entry->image.build_id, first->build_id) != 0 ||
		    g_strcmp0(each->entry->image.content_hash, first->content_hash) != 0)
			return false;
	}
	return true;
}

static char *stable_name(struct pp_matcher *matcher, const char *image,
			 const struct pp_function *function, enum pp_demangling demangling)
{
	/* A name made from an address means nothing in another build. */
	if (function->symbol && function->symbol->is_made_up && !is_one_build(matcher, image))
		return g_strdup(UNNAMED);

	if (g_str_equal(function->image->path, OP_JIT_PATH))
		return stable_generated_name(function->linker_name);

	const struct op_elf *file = function->image->file;
	bool is_go = file && strchr(function->linker_name, '.') &&
		     op_elf_section(file, ".go.buildinfo", NULL);
	g_autofree char *linker_name = is_go ? g_strdup(function->linker_name)
					     : pp_stable_linker_name(function->linker_name);
	g_autofree char *demangled = pp_demangle(linker_name, demangling),
			*name = without_rust_hash(demangled);

	if (!function->file || !repeats_in(matcher, image, linker_name))
		return g_steal_pointer(&name);

	g_autofree char *source = g_path_get_basename(function->file);

	return g_strdup_printf("%s [%s]", name, source);
}

uint32_t pp_match_function(struct pp_matcher *matcher, enum pp_side side,
			   const struct pp_function *function)
{
	uint32_t *id = &OP_SLOT(matcher->ids[side], uint32_t, function->id);
	enum pp_demangling style = matcher->calls[side]->options.demangling;

	if (*id)
		return *id;

	const char *image = pp_match_image(matcher, side, function->image->path);
	g_autofree char *name = stable_name(matcher, image, function, PP_DEMANGLE_NORMAL);

	*id = op_pairs_intern(&matcher->keys, (uintptr_t)image,
			      (uintptr_t)g_string_chunk_insert_const(matcher->strings, name));
	if (*id > matcher->names->len)
		g_ptr_array_add(matcher->names,
				style == PP_DEMANGLE_NORMAL
					? g_steal_pointer(&name)
					: stable_name(matcher, image, function, style));
	return *id;
}

const char *pp_matched_name(const struct pp_matcher *matcher, uint32_t id)
{
	return matcher->names->pdata[id - 1];
}
