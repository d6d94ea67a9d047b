/*
 * The graph is the tree of callees with its root at the bottom. A frame is as wide as its total,
 * and its children stand on it from the left, the costliest first. Each frame carries its start and
 * its weight, from which svg.js lays the graph out again when it zooms.
 */
#include "libpp/output/export/svg.h"

#include <inttypes.h>

#include "libop/text.h"
#include "libop/xml.h"
#include "libpp/view/tree.h"

#define WIDTH 1200
#define MARGIN 10
#define TOP 56
#define BOTTOM 30
#define ROW_HEIGHT 17
#define NARROWEST_PERCENT 0.01
#define NARROWEST_LABEL 24

extern const char op_embedded_svg_js[];

static const char style[] = "text { font: 12px sans-serif; fill: #1b1b1b; pointer-events: none }"
			    "#heading { font-size: 16px; font-weight: bold }"
			    ".frame, .button { cursor: pointer; pointer-events: all }"
			    ".button { text-anchor: end; text-decoration: underline }"
			    ".frame rect { stroke: #fff; stroke-width: 0.5 }"
			    ".frame:hover rect { stroke: #000; stroke-width: 2 }"
			    ".inlined text { font-style: italic }"
			    ".found rect { fill: #d9a7f5 }"
			    ".hidden, .narrow text { display: none }";

struct painter {
	struct op_xml *xml;
	struct pp_value_type type;
	struct pp_cost total;
	unsigned height; /* The height of the graph, in frames. */
};

static unsigned height_of(const struct pp_node *node)
{
	unsigned highest = 0;

	OP_EACH(struct pp_node, child, node->children) {
		unsigned height = height_of(child);

		highest = MAX(highest, height);
	}
	return highest + 1;
}

static char *describe_cost(const struct painter *painter, struct pp_cost cost)
{
	const struct pp_value_type *type = &painter->type;
	g_autofree char *weight =
		g_str_equal(type->unit, OP_UNIT_NANOSECONDS)
			? op_format_duration(cost.weight)
			: g_strdup_printf("%" PRIu64 " %s", cost.weight, type->unit);
	g_autofree char *count = type->count_name ? op_escape(type->count_name, NULL) : NULL;

	if (!count || g_str_equal(type->unit, OP_UNIT_COUNT))
		return op_escape(weight, NULL);
	return g_strdup_printf("%s, %" PRIu64 " %s", weight, pp_cost_samples(cost), count);
}

/* Warm for native code, green for scripts, blue for the kernel, grey for the rest. A name keeps its
 * shade. */
static void paint(struct op_xml *xml, const struct pp_function *function, const char *name)
{
	unsigned hash = g_str_hash(name) * 2654435761U >> 16, shade = hash % 64;

	if (!function || function->image->entry->image.kind == OP_IMAGE_PLACEHOLDER)
		op_xml_text(xml, "fill", "#d4d4d4");
	else if (pp_image_is_kernel(function->image))
		op_xml_format(xml, "fill", "#%02x%02xf0", 110 + shade, 170 + shade / 2);
	else if (pp_image_is_script(function->image))
		op_xml_format(xml, "fill", "#%02x%02x%02x", 130 + shade, 200 + shade / 3,
			      120 + hash / 64 % 32);
	else if (function->is_inlined)
		op_xml_format(xml, "fill", "#fa%02x%02x", 215 + shade / 4, 140 + shade / 2);
	else
		op_xml_format(xml, "fill", "#f5%02x%02x", 135 + shade, 70 + hash / 64 % 32);
}

static void write_text(struct op_xml *xml, const char *id, unsigned x, unsigned y, const char *text)
{
	op_xml_open(xml, "text");
	op_xml_text(xml, "id", id);
	op_xml_number(xml, "x", x);
	op_xml_number(xml, "y", y);
	op_xml_content(xml, "%s", text);
	op_xml_close(xml);
}

static char *name_of(const struct pp_node *node)
{
	if (node->function)
		return pp_export_label(node->function, true, NULL);
	return node->application ? pp_export_application(node->application, NULL) : g_strdup("all");
}

/* Each frame is a viewport, which cuts its label to size. */
static void write_frame(const struct painter *painter, const struct pp_node *node, uint64_t start,
			unsigned depth)
{
	struct op_xml *xml = painter->xml;
	const struct pp_function *function = node->function;
	g_autofree char *name = name_of(node);
	g_autofree char *cost = describe_cost(painter, *node->total);
	double percent = pp_cost_percent(*node->total, painter->total);
	double scale = (WIDTH - 2 * MARGIN) / 100.0;

	op_xml_open(xml, "svg");
	op_xml_format(xml, "class", "frame%s%s", function && function->is_inlined ? " inlined" : "",
		      percent * scale < NARROWEST_LABEL ? " narrow" : "");
	op_xml_format(xml, "x", "%.3f", MARGIN + op_percent(start, painter->total.weight) * scale);
	op_xml_number(xml, "y", TOP + (painter->height - 1 - depth) * ROW_HEIGHT);
	op_xml_format(xml, "width", "%.3f", percent * scale);
	op_xml_number(xml, "height", ROW_HEIGHT);
	op_xml_number(xml, "data-start", start);
	op_xml_number(xml, "data-weight", node->total->weight);
	op_xml_open(xml, "title");
	op_xml_content(xml, "%s (%.2f%%, %s)", name, percent, cost);
	op_xml_close(xml);
	op_xml_open(xml, "rect");
	op_xml_text(xml, "width", "100%");
	op_xml_text(xml, "height", "100%");
	paint(xml, function, name);
	op_xml_close(xml);
	write_text(xml, NULL, 3, ROW_HEIGHT - 4, name);
	op_xml_close(xml);
	OP_EACH(struct pp_node, child, node->children) {
		write_frame(painter, child, start, depth + 1);
		start += child->total->weight;
	}
}

static void write_heading(const struct painter *painter, const struct pp_tree *tree)
{
	const struct op_header *header = painter->type.header;
	g_autofree char *title = op_escape(
		header->command ? header->command : tree->rows->profile->selection->title, NULL);
	g_autofree char *event = op_escape(header->kind ? painter->type.name : header->event, NULL);
	g_autofree char *cost = describe_cost(painter, painter->total);
	g_autoptr(GString) summary = g_string_new(NULL);

	g_string_printf(summary, "%s: %s", event, cost);
	if (tree->hidden)
		g_string_append_printf(summary, "; %zu frames under %g%% are not drawn",
				       tree->hidden, NARROWEST_PERCENT);
	write_text(painter->xml, "heading", MARGIN, 24, title);
	write_text(painter->xml, "summary", MARGIN, 44, summary->str);
}

void pp_write_svg(FILE *out, const struct pp_calls *calls)
{
	OP_AUTO(pp_tree) tree =
		pp_tree_new(calls, &(struct pp_tree_options){ .threshold = NARROWEST_PERCENT });
	struct op_xml *xml = op_xml_start(out);
	struct painter painter = {
		.xml = xml,
		.type = pp_value_type_of(calls->rows, 0),
		.total = calls->rows->totals[0],
		.height = height_of(tree->root),
	};
	unsigned height = TOP + painter.height * ROW_HEIGHT + BOTTOM;

	op_xml_open(xml, "svg");
	op_xml_text(xml, "xmlns", "http://www.w3.org/2000/svg");
	op_xml_number(xml, "width", WIDTH);
	op_xml_number(xml, "height", height);
	op_xml_format(xml, "viewBox", "0 0 %u %u", WIDTH, height);
	op_xml_open(xml, "style");
	op_xml_content(xml, "%s", style);
	op_xml_close(xml);
	op_xml_open(xml, "rect");
	op_xml_text(xml, "width", "100%");
	op_xml_text(xml, "height", "100%");
	op_xml_text(xml, "fill", "#fff");
	op_xml_close(xml);
	write_heading(&painter, tree);
	write_frame(&painter, tree->root, 0, 0);
	write_text(xml, "details", MARGIN, height - 10, "");
	op_xml_open(xml, "script");
	op_xml_content(xml, "%s", op_embedded_svg_js);
	op_xml_finish(xml);
}
