#include "libpp/output/text/tree.h"

#define SHORTEST_NAME 24

struct drawing {
	struct pp_text *text;
	const struct pp_tree *tree;
	GString *lines; /* The upright lines of the branches that pass the current line. */
};

static char *name_of(const struct drawing *drawing, const struct pp_node *node,
		     const struct pp_node *parent)
{
	const struct pp_function *function = node->function;

	if (!function)
		return g_strdup(pp_text_path(drawing->text, node->application));

	const char *around = parent->function ? parent->function->image->path : node->application;
	bool has_moved = function->image->path != around &&
			 function->image->entry->image.kind != OP_IMAGE_PLACEHOLDER;

	/* The image is named where it changes. */
	if (!has_moved)
		return g_strconcat(function->name, pp_function_suffix(function), NULL);
	return g_strdup_printf("%s%s  (%s)", function->name, pp_function_suffix(function),
			       pp_text_path(drawing->text, function->image->path));
}

static void write_node(struct drawing *drawing, const struct pp_node *node,
		       const struct pp_node *parent, const char *branch)
{
	const struct pp_rows *rows = drawing->tree->rows;
	size_t cores = pp_text_shows_cores(drawing->text, rows, 0) ? PP_NUMBER_WIDTH : 0;
	size_t used = rows->class_count *
			      (2 * (pp_figure_width(*rows->totals) + PP_NUMBER_WIDTH) + cores) +
		      drawing->lines->len + strlen(branch);
	size_t room = drawing->text->width
			      ? MAX(op_sub_saturating(drawing->text->width, used), SHORTEST_NAME)
			      : SIZE_MAX;
	g_autofree char *name = name_of(drawing, node, parent);

	for (size_t i = 0; i < rows->class_count; i++) {
		pp_text_cost(drawing->text, node->total[i], rows->totals[i]);
		pp_text_cores(drawing->text, rows, i, node->total[i], NULL);
		pp_text_cost(drawing->text, node->self[i], rows->totals[i]);
	}
	if (strlen(name) > room)
		g_strlcpy(name + room - 3, "...", 4);
	pp_text_column(drawing->text, 0, "%s%s%s", drawing->lines->str, branch, name);
	pp_text_end_line(drawing->text);
}

/* An only child stands straight below its parent, so that long chains do not run off the screen. */
static void write_children(struct drawing *drawing, const struct pp_node *node)
{
	for (; node->children->len == 1 && node->function; node = node->children->pdata[0])
		write_node(drawing, node->children->pdata[0], node, "");
	for (guint i = 0; i < node->children->len; i++) {
		bool is_last = i + 1 == node->children->len;
		size_t length = drawing->lines->len;

		write_node(drawing, node->children->pdata[i], node, is_last ? "`- " : "|- ");
		g_string_append(drawing->lines, is_last ? "   " : "|  ");
		write_children(drawing, node->children->pdata[i]);
		g_string_truncate(drawing->lines, length);
	}
}

void pp_write_tree(struct pp_text *text, const struct pp_tree *tree)
{
	g_autoptr(GString) lines = g_string_new(NULL);
	struct drawing drawing = { .text = text, .tree = tree, .lines = lines };

	if (!text->no_header) {
		pp_text_describe(text->out, tree->rows, "");
		for (size_t i = 0; i < tree->rows->class_count; i++) {
			pp_text_cost_titles(text, "total", tree->rows->totals[i]);
			pp_text_cores_title(text, tree->rows, i);
			pp_text_cost_titles(text, "self", tree->rows->totals[i]);
		}
		pp_text_column(text, 0, "function, with its %s below it",
			       tree->options.of_callers ? "callers" : "callees");
		pp_text_end_line(text);
	}
	OP_EACH(struct pp_node, application, tree->root->children) {
		write_node(&drawing, application, tree->root, "");
		write_children(&drawing, application);
	}
}
