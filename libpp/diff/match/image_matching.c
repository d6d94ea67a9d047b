/*
 * Images match by their stable name, which is the file's name without its version or hash. So
 * /old/libz.so.1.2 matches /new/libz.so.1.3. There are two exceptions.
 *
 * If a side has several images of one stable name, each needs a partner whose path ends alike:
 * /old/p/plugin.so matches /new/p/plugin.so, and not /new/q/plugin.so. Those that have no such
 * partner are summed under the stable name.
 *
 * The two profiled programs match whatever their names, as with "opdiff --run ./old ./new". Where
 * no command is known, as in most imports, the profiled program is the one with most of the cost.
 * So do the two scripts that the commands name, as with "python3 old.py" and "python3 new.py".
 */

#include "libpp/diff/match/image_matching.h"

#include "libpp/profile/stable_names.h"

struct pp_image_matcher {
	const struct pp_rows *rows[PP_SIDES];
	const char *commands[PP_SIDES]; /* Two programs that match despite their names, or NULL. */
	const char *scripts[PP_SIDES];	/* The same for two scripts. */
	GHashTable *groups[PP_SIDES];	/* The paths that have a stable name, as a GPtrArray. */
	GHashTable *by_key;		/* Owns each struct pp_matched_image and its key. */
	GHashTable *by_path[PP_SIDES];
};

/* Where the profiled program is sought, in the order in which that is tried. */
enum scope {
	IN_COMMAND,
	IN_CHILDREN, /* The command's process and all that it launched. */
	IN_MAJORITY, /* Chosen processes or an import, if one program has most of their cost. */
	SCOPES
};

static bool is_in_scope(const struct pp_rows *rows, const struct pp_row *row, enum scope scope)
{
	uint64_t target = pp_class_at(rows, row->class_index)->series->header.target;

	return op_context_at(rows->profile->tables, row->context)->is_command ||
	       (scope >= IN_CHILDREN && op_target_is_launched(target)) ||
	       (scope == IN_MAJORITY &&
		(target == OP_TARGET_PROCESSES || target == OP_TARGET_UNKNOWN));
}

/* Returns the costliest program in @scope, or NULL. */
static const char *find_command(const struct pp_rows *rows, enum scope scope)
{
	g_autoptr(GHashTable) weights = g_hash_table_new(NULL, NULL);
	const char *command = NULL;
	size_t most = 0, total = 0;

	PP_EACH_ROW(row, rows) {
		const struct op_context *context =
			op_context_at(rows->profile->tables, row->context);

		if (!is_in_scope(rows, row, scope))
			continue;

		size_t weight =
			GPOINTER_TO_SIZE(g_hash_table_lookup(weights, context->application)) +
			row->cost.weight;

		g_hash_table_insert(weights, (void *)context->application,
				    GSIZE_TO_POINTER(weight));
		command = weight > most ? context->application : command;
		most = MAX(most, weight);
		total += row->cost.weight;
	}
	return scope != IN_MAJORITY || most > total / 2 ? command : NULL;
}

static bool has_stable_name(const char *path, const char *wanted)
{
	g_autofree char *name = pp_stable_image_name(path);

	return g_str_equal(name, wanted);
}

/*
 * Whether @profile has a program with the stable name of @path. One whose samples are all in
 * libraries or in the kernel is there only as an application, and not as an image.
 */
static bool has_program_like(const struct pp_profile *profile, const char *path)
{
	g_autofree char *wanted = pp_stable_image_name(path);

	for (guint id = 1; id < profile->images->len; id++) {
		if (has_stable_name(((struct pp_image *)profile->images->pdata[id])->path, wanted))
			return true;
	}
	for (guint id = 1; id < profile->tables->contexts->len; id++) {
		const char *application = op_context_at(profile->tables, id)->application;

		if (application && has_stable_name(application, wanted))
			return true;
	}
	return false;
}

/* Pairs the two sides' commands. Returns false if either program ran on both sides. */
static bool pair_commands(struct pp_image_matcher *matcher, enum scope scope)
{
	const struct pp_rows *before = matcher->rows[PP_BEFORE], *after = matcher->rows[PP_AFTER];
	const char *earlier = find_command(before, scope), *later = find_command(after, scope);

	if (!earlier || !later || g_str_equal(earlier, later) ||
	    has_program_like(after->profile, earlier) || has_program_like(before->profile, later))
		return false;
	matcher->commands[PP_BEFORE] = earlier;
	matcher->commands[PP_AFTER] = later;
	return true;
}

/* Whether @command has a word that is @name, or a path that ends in it. */
static bool has_word(const char *command, const char *name)
{
	g_autofree char *literal = g_regex_escape_string(name, -1);
	g_autofree char *pattern = g_strdup_printf("(^|[ /'\"])%s($|[ ;'\"])", literal);

	return command && g_regex_match_simple(pattern, command, G_REGEX_RAW, 0);
}

/* Returns the first script of @profile that its command names and that @other lacks, or NULL. */
static const char *find_script(const struct pp_profile *profile, const struct pp_profile *other)
{
	const struct pp_series *series = profile->series->pdata[0];

	for (guint id = 1; id < profile->images->len; id++) {
		const struct pp_image *image = profile->images->pdata[id];
		g_autofree char *name = g_path_get_basename(image->path);

		if (pp_image_is_script(image) && has_word(series->header.command, name) &&
		    !has_program_like(other, image->path))
			return image->path;
	}
	return NULL;
}

static void pair_scripts(struct pp_image_matcher *matcher)
{
	const struct pp_profile *before = matcher->rows[PP_BEFORE]->profile,
				*after = matcher->rows[PP_AFTER]->profile;

	matcher->scripts[PP_AFTER] = find_script(after, before);
	if (matcher->scripts[PP_AFTER])
		matcher->scripts[PP_BEFORE] = find_script(before, after);
}

static void add_path(GHashTable *groups, const char *path)
{
	g_autofree char *name = pp_stable_image_name(path);
	GPtrArray *paths = g_hash_table_lookup(groups, name);

	if (!paths)
		g_hash_table_insert(groups, g_steal_pointer(&name), paths = g_ptr_array_new());
	if (!g_ptr_array_find(paths, path, NULL))
		g_ptr_array_add(paths, (void *)path);
}

static GHashTable *group_paths(const struct pp_rows *rows)
{
	GHashTable *groups = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
						   (GDestroyNotify)g_ptr_array_unref);
	g_autoptr(GHashTable) applications = g_hash_table_new(NULL, NULL);

	for (guint id = 1; id < rows->profile->images->len; id++)
		add_path(groups, ((struct pp_image *)rows->profile->images->pdata[id])->path);
	PP_EACH_ROW(row, rows) {
		if (g_hash_table_add(applications, (void *)row->application))
			add_path(groups, row->application);
	}
	return groups;
}

struct pp_image_matcher *pp_image_matcher_new(const struct pp_rows *before,
					      const struct pp_rows *after)
{
	struct pp_image_matcher *matcher = g_new(struct pp_image_matcher, 1);

	*matcher = (struct pp_image_matcher){
		.rows = { [PP_BEFORE] = before, [PP_AFTER] = after },
		.by_key = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
	};
	for (enum pp_side side = 0; side < PP_SIDES; side++) {
		matcher->by_path[side] = g_hash_table_new(NULL, NULL);
		matcher->groups[side] = group_paths(matcher->rows[side]);
	}
	/* A command that ran on both sides may be just the shell that started the programs. */
	for (enum scope scope = 0; scope < SCOPES; scope++) {
		if (pair_commands(matcher, scope))
			break;
	}
	pair_scripts(matcher);
	return matcher;
}

void pp_image_matcher_free(struct pp_image_matcher *matcher)
{
	for (enum pp_side side = 0; side < PP_SIDES; side++) {
		g_hash_table_unref(matcher->by_path[side]);
		g_hash_table_unref(matcher->groups[side]);
	}
	g_hash_table_unref(matcher->by_key);
	g_free(matcher);
}

static guint count_ends(const GPtrArray *paths, const char *end)
{
	guint count = 0;

	OP_EACH(const char, path, paths)
		count += g_str_has_suffix(path, end) ? 1 : 0;
	return count;
}

/*
 * Returns the shortest end of @path, from a slash on, that just one file of the stable @name has on
 * each side. Returns NULL if the name has no other files, or if there is no such end.
 */
static const char *own_end(const struct pp_image_matcher *matcher, const char *name,
			   const char *path)
{
	const GPtrArray *before = g_hash_table_lookup(matcher->groups[PP_BEFORE], name),
			*after = g_hash_table_lookup(matcher->groups[PP_AFTER], name);

	if (!before || !after || before->len + after->len <= PP_SIDES)
		return NULL;
	for (const char *end = path + strlen(path); end-- > path;) {
		if (*end != '/')
			continue;

		guint earlier = count_ends(before, end), later = count_ends(after, end);

		if (!earlier || !later)
			break;
		if (earlier == 1 && later == 1)
			return end;
	}
	return NULL;
}

const struct pp_matched_image *pp_image_matcher_find(struct pp_image_matcher *matcher,
						     enum pp_side side, const char *path)
{
	struct pp_matched_image *image = g_hash_table_lookup(matcher->by_path[side], path);

	if (image)
		return image;

	/* The earlier command goes by the later one's name. */
	const char *const *pair =
		path == matcher->scripts[PP_BEFORE] ? matcher->scripts : matcher->commands;
	bool is_renamed = side == PP_BEFORE && path == pair[PP_BEFORE];
	g_autofree char *name = pp_stable_image_name(is_renamed ? pair[PP_AFTER] : path);
	const char *end = is_renamed ? NULL : own_end(matcher, name, path);

	image = g_hash_table_lookup(matcher->by_key, end ? end : name);
	if (!image) {
		char *key = g_strdup(end ? end : name);

		image = g_new(struct pp_matched_image, 1);
		*image = (struct pp_matched_image){ .key = key, .label = end ? key + 1 : NULL };
		g_hash_table_insert(matcher->by_key, key, image);
	}
	g_hash_table_insert(matcher->by_path[side], (void *)path, image);
	return image;
}
