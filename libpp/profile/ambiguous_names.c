/*
 * Names are ambiguous if they have the same text and belong to one image. Such names form a group.
 * Each qualifier in turn describes every name of a group, and if the descriptions differ, they are
 * appended in brackets. That splits the group, and the next qualifier works on what is still
 * ambiguous. So a name gets only the facts that it needs.
 *
 * For three static functions named init, of which the last two are in files named util.c:
 *
 *     start    by build    by file          by place
 *     init     init        init [main.c]    init [main.c]
 *     init     init        init [util.c]    init [util.c] [0x1140]
 *     init     init        init [util.c]    init [util.c] [0x1290]
 *
 * Plain reports and comparisons differ only in their lists of qualifiers.
 */

#include "libpp/profile/ambiguous_names.h"

#include <inttypes.h>

#include "libop/store/kept.h"
#include "libpp/profile/folded_names.h"

static guint hash_name(const void *name)
{
	return g_str_hash(((const struct pp_name *)name)->text);
}

static gboolean have_same_text(const void *left, const void *right)
{
	const struct pp_name *a = left, *b = right;

	return a->identity->image == b->identity->image && g_str_equal(a->text, b->text);
}

static gboolean have_same_text_and_inlining(const void *left, const void *right)
{
	const struct pp_name *a = left, *b = right;

	return a->identity->is_inlined == b->identity->is_inlined && have_same_text(a, b);
}

/* Returns the groups among @names, each as a GPtrArray, and leaves only their names in @names. */
static GPtrArray *find_groups(GPtrArray *names, const struct pp_naming *naming)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(
		hash_name, naming->shows_inlining ? have_same_text_and_inlining : have_same_text);
	GPtrArray *groups = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);

	OP_EACH(struct pp_name, name, names) {
		void *first, *group = NULL;

		if (g_hash_table_lookup_extended(seen, name, &first, &group) && !group) {
			group = g_ptr_array_new();
			g_ptr_array_add(group, first);
			g_ptr_array_add(groups, group);
		}
		if (group)
			g_ptr_array_add(group, name);
		g_hash_table_insert(seen, name, group);
	}
	g_ptr_array_set_size(names, 0);
	OP_EACH(GPtrArray, group, groups)
		g_ptr_array_extend(names, group, NULL, NULL);
	return groups;
}

static void qualify(const GPtrArray *names, const struct pp_qualifier *qualifier)
{
	g_autoptr(GPtrArray) facts = g_ptr_array_new_with_free_func(g_free);
	bool is_shown = qualifier->is_always_shown;

	OP_EACH(const struct pp_name, name, names) {
		g_ptr_array_add(facts, qualifier->describe(name->identity));
		is_shown |= g_strcmp0(facts->pdata[0], facts->pdata[facts->len - 1]) != 0;
	}
	for (guint i = 0; is_shown && i < names->len; i++) {
		struct pp_name *name = names->pdata[i];

		if (facts->pdata[i]) {
			g_autofree char *text = name->text;

			name->text = g_strdup_printf("%s [%s]", text, (char *)facts->pdata[i]);
		}
	}
}

/* Shortening must not make two functions look alike. */
static void restore_full_names(GPtrArray *all, const struct pp_naming *naming)
{
	g_autoptr(GPtrArray) ambiguous = g_ptr_array_copy(all, NULL, NULL);

	g_ptr_array_unref(find_groups(ambiguous, naming));
	OP_EACH(struct pp_name, name, ambiguous) {
		g_free(name->text);
		name->text = naming->full_name(name->identity);
	}
}

void pp_qualify_names(struct pp_name *names, size_t count, const struct pp_naming *naming)
{
	g_autoptr(GPtrArray) all = g_ptr_array_sized_new((guint)count);

	for (size_t i = 0; i < count; i++)
		g_ptr_array_add(all, &names[i]);
	if (naming->full_name)
		restore_full_names(all, naming);

	g_autoptr(GPtrArray) ambiguous = g_ptr_array_copy(all, NULL, NULL);

	for (const struct pp_qualifier *next = naming->qualifiers; next->describe; next++) {
		if (next->is_always_shown) {
			qualify(all, next);
			continue;
		}

		g_autoptr(GPtrArray) groups = find_groups(ambiguous, naming);

		OP_EACH(const GPtrArray, group, groups)
			qualify(group, next);
	}
}

static char *describe_build(const struct pp_identity *identity)
{
	const struct op_image *image = identity->build;

	/* Where the file that was found is not what ran, its hash tells nothing. */
	if (image->kind == OP_IMAGE_SCRIPT && (image->problem || !image->stamp))
		return g_strdup("build unknown");

	g_autofree char *build = op_kept_name(image, "");

	return g_strdup_printf("build %.8s", build ? build : "unknown");
}

/* Some build systems give every build the same id. */
static char *describe_contents(const struct pp_identity *identity)
{
	return identity->build->hash ? g_strdup_printf("build %.8s", identity->build->hash) : NULL;
}

static char *describe_file(const struct pp_identity *identity)
{
	return identity->file ? g_path_get_basename(identity->file) : NULL;
}

static char *describe_place(const struct pp_identity *identity)
{
	if (identity->is_inlined || identity->build->kind == OP_IMAGE_SCRIPT)
		return g_strdup_printf("line %u", identity->line);
	return g_strdup_printf("0x%" PRIx64, identity->address);
}

static char *describe_path(const struct pp_identity *identity)
{
	return identity->is_inlined ? g_strdup(identity->file) : NULL;
}

static char *describe_column(const struct pp_identity *identity)
{
	return identity->is_inlined ? g_strdup_printf("column %u", identity->column) : NULL;
}

static const struct pp_qualifier plain_qualifiers[] = {
	{ .describe = describe_build },
	{ .describe = describe_contents },
	{ .describe = describe_file },
	{ .describe = describe_place },
	{ .describe = describe_path },
	{ .describe = describe_column },
	{ 0 },
};

static char *unqualified_name(struct pp_identity identity, enum pp_demangling style)
{
	return pp_mention_folding(pp_demangle_with(identity.linker_name, identity.hint, style),
				  &identity, style);
}

static char *demangle_in_full(const struct pp_identity *identity)
{
	return unqualified_name(*identity, PP_DEMANGLE_NORMAL);
}

/* Qualifies the names of @functions, which must be unqualified. */
static void qualify_functions(const GPtrArray *functions, enum pp_demangling demangling)
{
	g_autofree struct pp_identity *identities = g_new(struct pp_identity, functions->len);
	g_autofree struct pp_name *names = g_new(struct pp_name, functions->len);
	struct pp_naming naming = {
		.qualifiers = plain_qualifiers,
		.full_name = demangling == PP_DEMANGLE_SMART ? demangle_in_full : NULL,
		.shows_inlining = true,
	};

	for (guint i = 0; i < functions->len; i++) {
		const struct pp_function *function = functions->pdata[i];

		identities[i] = pp_identify(function);
		names[i] = (struct pp_name){ .identity = &identities[i], .text = function->name };
	}
	pp_qualify_names(names, functions->len, &naming);
	for (guint i = 0; i < functions->len; i++)
		((struct pp_function *)functions->pdata[i])->name = names[i].text;
}

void pp_name_functions(struct pp_function_names *names, const GPtrArray *functions,
		       enum pp_demangling demangling)
{
	g_autoptr(GHashTable) repeated_keys = g_hash_table_new(NULL, NULL);
	g_autoptr(GPtrArray) ambiguous = g_ptr_array_new();

	if (!names->key_of)
		names->key_of = g_array_set_size(OP_SLOTS_NEW(uint32_t), 1);

	guint first_new = names->key_of->len;

	for (guint id = first_new; id < functions->len; id++) {
		struct pp_function *function = functions->pdata[id];
		uint32_t known = names->keys.count;

		function->name = unqualified_name(pp_identify(function), demangling);

		uint32_t key = op_pairs_intern(&names->keys, (uintptr_t)function->image->path,
					       g_str_hash(function->name));

		g_array_append_val(names->key_of, key);
		if (key <= known)
			g_hash_table_add(repeated_keys, GUINT_TO_POINTER(key));
	}
	if (!g_hash_table_size(repeated_keys))
		return;
	for (guint id = 1; id < functions->len; id++) {
		struct pp_function *function = functions->pdata[id];
		uint32_t key = g_array_index(names->key_of, uint32_t, id);

		if (!g_hash_table_contains(repeated_keys, GUINT_TO_POINTER(key)))
			continue;
		if (id < first_new) {
			g_free(function->name);
			function->name = unqualified_name(pp_identify(function), demangling);
		}
		g_ptr_array_add(ambiguous, function);
	}
	qualify_functions(ambiguous, demangling);
}

void pp_function_names_clear(struct pp_function_names *names)
{
	op_pairs_clear(&names->keys);
	g_clear_pointer(&names->key_of, g_array_unref);
}
