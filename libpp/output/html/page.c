/*
 * A page is a fixed script, style and markup, and one JSON document with its data. Large tables in
 * the data are columns of numbers, which keeps them small and quick to parse. Each name stands
 * once, in the list of functions or of images, and all else refers to it by its index.
 *
 * The call tree is two such columns. A parent comes before its children, and a node gives the
 * distance back to it, which is usually 1. For example, app > main > f and app > main > g are
 *
 *   node      0    1    2     3  4
 *   function  all  app  main  f  g
 *   step      0    1    1     1  2
 *
 * The data is untrusted. It cannot end its element, and the page's policy lets only the fixed
 * script and style run.
 */
#include "libpp/output/html/page.h"

#include <stdlib.h>

#include "libop/text.h"

#define SHA256_SIZE 32
#define LONGEST_PLAIN_NAME 24

extern const char op_embedded_page_html[], op_embedded_page_css[], op_embedded_page_js[];

static const char *kind_of(const struct pp_function *function, const char *application)
{
	if (!function)
		return "application";
	if (pp_image_is_kernel(function->image))
		return "kernel";
	switch (function->image->entry->image.kind) {
	case OP_IMAGE_ANONYMOUS:
		return "generated";
	case OP_IMAGE_SCRIPT:
		return "script";
	case OP_IMAGE_PLACEHOLDER:
		return "unknown";
	default:
		return g_str_equal(function->image->path, application) ? "program" : "library";
	}
}

static uint32_t number_image(struct pp_page *page, const char *path, const char *short_path,
			     const char *kind)
{
	uint32_t id = op_pairs_intern(&page->image_keys, (uintptr_t)path, (uintptr_t)kind);

	if (id > json_object_array_length(page->images)) {
		json_object *image = pp_json_append(page->images);

		pp_json_text(image, "path", path);
		pp_json_text(image, "kind", kind);
		if (short_path)
			pp_json_text(image, "shortPath", short_path);
	}
	return id - 1;
}

/* A narrow frame shows only the start of a long C++ name, so that gets a shorter form as well. */
static void add_brief_name(json_object *item, const char *name, const struct pp_function *function)
{
	if (strlen(name) <= LONGEST_PLAIN_NAME ||
	    !(function->is_inlined || g_str_has_prefix(function->linker_name, "_Z")))
		return;

	/* A last word in brackets tells clones and functions of one name apart. */
	const char *remark = g_str_has_suffix(name, "]") ? g_strrstr(name, " [") : NULL;
	g_autofree char *bare = pp_bare_name(name), *shortened = pp_shorten_name(bare),
			*brief = g_strconcat(shortened, remark, NULL);

	if (*shortened && !g_str_equal(brief, name))
		pp_json_text(item, "brief", brief);
}

uint32_t pp_page_function(struct pp_page *page, const char *name, const char *image,
			  const struct pp_function *function, const char *application)
{
	uint32_t id = op_pairs_intern(&page->function_keys, (uintptr_t)name, (uintptr_t)image);

	if (id > json_object_array_length(page->functions)) {
		json_object *item = pp_json_append(page->functions);
		g_autofree char *short_name = function ? NULL : g_path_get_basename(name);

		pp_json_text(item, "name", function ? name : short_name);
		pp_json_number(item, "image",
			       number_image(page, function ? function->image->path : application,
					    function ? function->image->short_path : NULL,
					    kind_of(function, application)));
		if (function)
			add_brief_name(item, name, function);
		if (function && function->is_inlined)
			pp_json_flag(item, "inlined", true);
	}
	return id - 1;
}

uint32_t pp_page_node(struct pp_page *page, uint32_t parent, uint32_t function)
{
	uint32_t node = (uint32_t)json_object_array_length(page->node_steps);

	pp_page_push(page->node_steps, node - parent);
	pp_page_push(page->node_functions, function);
	return node;
}

struct pp_page pp_page_new(const char *view)
{
	struct pp_page page = { .data = pp_json_new(view) };
	json_object *nodes = pp_json_object(page.data, "nodes");

	page.functions = pp_json_array(page.data, "functions");
	page.images = pp_json_array(page.data, "images");
	page.node_steps = pp_json_array(nodes, "steps");
	page.node_functions = pp_json_array(nodes, "functions");
	pp_page_node(&page, 0, pp_page_function(&page, "all", NULL, NULL, ""));
	return page;
}

void pp_page_clear(struct pp_page *page)
{
	json_object_put(page->data);
	op_pairs_clear(&page->function_keys);
	op_pairs_clear(&page->image_keys);
}

json_object *pp_page_prose(const char *text)
{
	g_autofree char *harmless = op_escape_message(text);

	return json_object_new_string(harmless);
}

void pp_page_capture(json_object *object, const char *key,
		     void (*write)(FILE *out, const void *subject), const void *subject)
{
	json_object *array = pp_json_array(object, key);
	char *text = NULL;
	size_t size;
	FILE *memory = open_memstream(&text, &size);

	g_assert(memory);
	write(memory, subject);
	fclose(memory);

	g_auto(GStrv) lines = g_strsplit(g_strstrip(text), "\n", -1);

	for (char **line = lines; *line; line++)
		json_object_array_add(array, pp_page_prose(*line));
	free(text);
}

/* How a Content-Security-Policy names the one script or style that it allows. */
static char *hash_source(const char *text)
{
	g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
	uint8_t digest[SHA256_SIZE];
	size_t size = sizeof(digest);

	g_checksum_update(checksum, (const uint8_t *)text, -1);
	g_checksum_get_digest(checksum, digest, &size);
	return g_base64_encode(digest, size);
}

/* Without a "<", nothing in the data can end its element or open a comment. */
static void write_data(FILE *out, json_object *data)
{
	const char *text = json_object_to_json_string_ext(
		data, JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE);

	for (const char *angle; (angle = strchr(text, '<')); text = angle + 1) {
		fwrite(text, 1, (size_t)(angle - text), out);
		fputs("\\u003c", out);
	}
	fputs(text, out);
}

void pp_page_write(FILE *out, const struct pp_page *page, const struct op_notes *notes)
{
	g_autofree char *style = hash_source(op_embedded_page_css),
			*script = hash_source(op_embedded_page_js);
	json_object *said = pp_json_array(page->data, "notes");

	OP_EACH_NOTE(note, notes)
		json_object_array_add(said, pp_page_prose(note->text));
	fprintf(out,
		"<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
		"<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
		"style-src 'sha256-%s'; script-src 'sha256-%s'; base-uri 'none'; "
		"form-action 'none'; require-trusted-types-for 'script'\">\n"
		"<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
		"<title>Opsight</title>\n<style>%s</style>\n</head>\n<body>\n%s"
		"<script type=\"application/json\" id=\"data\">",
		style, script, op_embedded_page_css, op_embedded_page_html);
	write_data(out, page->data);
	fprintf(out, "</script>\n<script type=\"module\">%s</script>\n</body>\n</html>\n",
		op_embedded_page_js);
}
