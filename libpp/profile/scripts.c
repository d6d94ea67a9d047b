/*
 * A stored stack has both the script's frames and the interpreter's. Unless the interpreter is
 * asked for, a stack with a script frame loses the interpreter's frames, so their cost goes to the
 * script function that they ran for. The outermost frame stays, so that all stacks keep one root:
 *
 *     stored   _start, Py_RunMain, main.py:main, eval loop, list_extend, memcpy
 *     shown    _start, main.py:main, memcpy
 *
 * A sample in the interpreter goes to the innermost script frame even if an extension module lies
 * between. Each function thus has the same cost of its own as in a recording without stacks.
 *
 * A stack without a script frame is shown whole, as at the start or in a collector's thread. One
 * whose script frames could not be read is stored below a marker, which gives way to a note.
 */

#include "libpp/profile/scripts.h"

#define NOTABLE_PERCENT 2
/* Scripts whose paths agree in so many last parts are shown with their whole paths. */
#define MOST_PARTS 8

/* What is known of a stored stack. */
struct pp_script_stack {
	uint32_t whole;	 /* Without the marker. It is 0 for the marker itself. */
	uint32_t bare;	 /* Without the interpreter's frames too. */
	uint32_t script; /* That up to its innermost script frame, or 0 if it has none. */
	uint32_t marker; /* The id of the marker's image, or 0. */
	bool is_known;
};

static uint32_t image_id_of(const struct op_tables *tables, uint32_t stack)
{
	return op_frame_at(tables, op_stack_frame(tables, stack)).image;
}

static const struct op_image *image_of(const struct op_tables *tables, uint32_t stack)
{
	return &op_image_at(tables, image_id_of(tables, stack))->image;
}

static bool is_marker(const struct op_image *image)
{
	return image->kind == OP_IMAGE_PLACEHOLDER && image->problem;
}

bool pp_profile_has_scripts(const struct pp_profile *profile)
{
	for (uint32_t id = 1; id < profile->tables->images->len; id++) {
		const struct op_image *image = &op_image_at(profile->tables, id)->image;

		if (image->kind == OP_IMAGE_SCRIPT || is_marker(image))
			return true;
	}
	return false;
}

/* Returns what follows for @stack from what is known of its @caller. */
static struct pp_script_stack extend(struct op_tables *tables, struct pp_script_stack caller,
				     uint32_t stack)
{
	const struct op_image *image = image_of(tables, stack);
	uint32_t frame = op_stack_frame(tables, stack);
	struct pp_script_stack known = caller;

	known.is_known = true;
	if (!caller.whole && is_marker(image)) {
		known.marker = image_id_of(tables, stack);
		return known;
	}
	known.whole = caller.marker ? op_intern_stack(tables, caller.whole, frame) : stack;
	if (!image->is_interpreter || !caller.bare)
		known.bare = caller.bare == caller.whole
				     ? known.whole
				     : op_intern_stack(tables, caller.bare, frame);
	if (image->kind == OP_IMAGE_SCRIPT)
		known.script = known.bare;
	return known;
}

static struct pp_script_stack examine(struct pp_profile *profile, uint32_t stack)
{
	if (!profile->script_stacks)
		profile->script_stacks = OP_SLOTS_NEW(struct pp_script_stack);

	GArray *all = profile->script_stacks;
	g_autoptr(GArray) path = OP_SLOTS_NEW(uint32_t);

	for (; stack && !OP_SLOT(all, struct pp_script_stack, stack).is_known;
	     stack = op_stack_caller(profile->tables, stack))
		g_array_append_val(path, stack);

	struct pp_script_stack known = OP_SLOT(all, struct pp_script_stack, stack);

	for (guint i = path->len; i--;) {
		stack = g_array_index(path, uint32_t, i);
		known = extend(profile->tables, known, stack);
		g_array_index(all, struct pp_script_stack, stack) = known;
	}
	return known;
}

uint32_t pp_shown_stack(struct pp_profile *profile, uint32_t stack)
{
	struct pp_script_stack known = examine(profile, stack);

	if (known.script && profile->request.interpreter == PP_INTERPRETER_HIDDEN)
		return image_of(profile->tables, stack)->is_interpreter ? known.script : known.bare;
	return known.whole ? known.whole : stack;
}

const struct op_image *pp_selected_image(const struct pp_request *request,
					 const struct op_tables *tables, uint32_t stack)
{
	const struct op_image *leaf = image_of(tables, stack);

	if (!leaf->is_interpreter || request->interpreter == PP_INTERPRETER_SHOWN)
		return leaf;
	for (; stack; stack = op_stack_caller(tables, stack)) {
		const struct op_image *image = image_of(tables, stack);

		if (image->kind == OP_IMAGE_SCRIPT)
			return image;
	}
	return leaf;
}

void pp_note_unread_scripts(struct pp_profile *profile, const GArray *items)
{
	OP_SCOPED(op_pairs_clear) struct op_pairs cases = { 0 }; /* (application, marker) */
	g_autoptr(GArray) counts = OP_SLOTS_NEW(uint64_t);
	uint64_t total = 0;

	PP_EACH_ROW_IN(const, row, items) {
		const char *application = op_context_at(profile->tables, row->context)->application;
		uint32_t marker = examine(profile, row->stack).marker;
		uint64_t count = MAX(row->cost.count, 1);

		total += count;
		if (marker)
			OP_SLOT(counts, uint64_t,
				op_pairs_intern(&cases, (uintptr_t)application, marker)) += count;
	}
	for (uint32_t id = 1; id <= cases.count; id++) {
		if (op_percent(g_array_index(counts, uint64_t, id), total) >= NOTABLE_PERCENT)
			op_note(profile->notes, OP_NOTE_UNREAD_SCRIPTS,
				"%s is shown without the functions of its scripts: %s",
				(const char *)GSIZE_TO_POINTER(cases.items[id].first),
				op_image_at(profile->tables, (uint32_t)cases.items[id].second)
					->image.problem);
	}
}

/* Returns the last @parts of @path, or all of it if it has no more. */
static const char *last_parts(const char *path, unsigned parts)
{
	for (const char *end = path + strlen(path); end > path; end--) {
		if (end[-1] == '/' && *end && !--parts)
			return end;
	}
	return path;
}

/* A package's __init__.py or __main__.py says nothing without its folder. */
static unsigned fewest_parts(const char *path)
{
	return g_str_has_suffix(path, "__.py") ? 2 : 1;
}

/* Returns for each end of a path in @scripts how many of them have it. */
static GHashTable *count_ends(GHashTable *scripts)
{
	GHashTable *counts = g_hash_table_new(g_str_hash, g_str_equal);
	g_autofree const char **paths =
		(const char **)g_hash_table_get_keys_as_array(scripts, NULL);

	for (const char **path = paths; *path; path++) {
		const char *end = NULL;

		for (unsigned parts = 1; parts <= MOST_PARTS && end != *path; parts++) {
			end = last_parts(*path, parts);

			guint count = GPOINTER_TO_UINT(g_hash_table_lookup(counts, end));

			g_hash_table_insert(counts, (void *)end, GUINT_TO_POINTER(count + 1));
		}
	}
	return counts;
}

static const char *shortest_unique_end(GHashTable *counts, const char *path)
{
	for (unsigned parts = fewest_parts(path); parts <= MOST_PARTS; parts++) {
		const char *end = last_parts(path, parts);

		if (GPOINTER_TO_UINT(g_hash_table_lookup(counts, end)) == 1)
			return end;
	}
	return path;
}

void pp_shorten_script_paths(struct pp_profile *profile)
{
	bool has_more = false;

	if (!profile->scripts)
		profile->scripts = g_hash_table_new(g_str_hash, g_str_equal);
	for (guint id = 1; id < profile->images->len; id++) {
		struct pp_image *image = profile->images->pdata[id];

		if (pp_image_is_script(image) && !image->short_path) {
			g_hash_table_insert(profile->scripts, (void *)image->path, image);
			has_more = true;
		}
	}
	if (!has_more)
		return;

	g_autoptr(GHashTable) counts = count_ends(profile->scripts);

	for (guint id = 1; id < profile->images->len; id++) {
		struct pp_image *image = profile->images->pdata[id];

		if (pp_image_is_script(image))
			image->short_path = shortest_unique_end(counts, image->path);
	}
}

const char *pp_short_path(const struct pp_profile *profile, const char *path)
{
	const struct pp_image *script =
		profile && profile->scripts ? g_hash_table_lookup(profile->scripts, path) : NULL;

	return script ? script->short_path : last_parts(path, fewest_parts(path));
}
