/*
 * A ranking gives each row a key, and makes one line of all rows with the same key. Each row is in
 * exactly one line, so without a filter the lines add up to the total of the page's scope.
 *
 * A pid may be used again, and a process may run several programs. So the key of a process has its
 * start and its program too: a shell that executes make is two lines with one pid.
 */
#include "pp/top/pages/ranking.h"

#include <inttypes.h>

#include "pp/top/pages/calls.h"
#include "pp/top/pages/code.h"

#define KEY_HINTS "Enter open  / filter  e event  w window  Space freeze  ? keys  q quit"

/* Where a row was sampled. Equal names in it are equal pointers. */
struct origin {
	const struct pp_function *function;
	const struct op_context *context;
};

typedef struct top_line_key key_maker(struct origin origin);
typedef struct top_line line_maker(struct top_page *page, struct origin origin);

static int compare_lines(const void *left, const void *right)
{
	const struct top_line *a = left, *b = right;
	int order = pp_costs_compare(&a->cost, &b->cost, 1);

	return order ? order : strcmp(a->text, b->text);
}

static void rank(struct top_page *page, const struct pp_calls *calls, key_maker *key_of,
		 line_maker *line_of)
{
	/* A key has three parts, so it is interned in two steps. */
	OP_SCOPED(op_pairs_clear) struct op_pairs groups = { 0 };
	OP_SCOPED(op_pairs_clear) struct op_pairs keys = { 0 };
	g_autoptr(GArray) lines = OP_SLOTS_NEW(struct top_line);

	PP_EACH_ROW(row, calls->rows) {
		struct origin origin = {
			.function = pp_call_function(calls, pp_row_call(calls, row)),
			.context = op_context_at(calls->profile->tables, row->context),
		};
		struct top_line_key key = key_of(origin);
		uint32_t group = op_pairs_intern(&groups, key.group, key.process_start);
		struct top_line *line = &OP_SLOT(lines, struct top_line,
						 op_pairs_intern(&keys, group, key.item) - 1);

		if (!line->text) {
			*line = line_of(page, origin);
			line->key = key;
		}
		pp_cost_add(&line->cost, row->cost);
	}
	for (guint i = 0; i < lines->len; i++)
		top_page_add(page, g_array_index(lines, struct top_line, i));
	g_array_sort(page->lines, compare_lines);
}

static struct top_line_key function_key(struct origin origin)
{
	return (struct top_line_key){ .item = origin.function->id };
}

static struct top_line function_line(G_GNUC_UNUSED struct top_page *page, struct origin origin)
{
	return (struct top_line){
		.text = origin.function->name,
		.aside = top_image_name(origin.function->image),
		.place = origin.function->image->path,
		.function = origin.function,
	};
}

static void fill_functions(struct top_page *page, struct pp_calls *calls)
{
	rank(page, calls, function_key, function_line);
}

static struct top_page *open_function(struct top_page *page,
				      G_GNUC_UNUSED const struct top_line *line, bool has_stacks)
{
	return top_page_open_function(page, has_stacks ? &top_calls_page : &top_source_page);
}

static const struct top_page_ops functions_page = {
	.name = "Functions",
	.key_hints = KEY_HINTS,
	.text_title = "function",
	.aside_title = "image",
	.layout = TOP_LAYOUT_RANKING,
	.grain = PP_GRAIN_FUNCTION,
	.fill = fill_functions,
	.open_line = open_function,
	.code_page = &top_source_page,
};

/* The functions of one image, process, thread, service or host. */
static const struct top_page_ops functions_in_scope_page = {
	.name = "Functions",
	.key_hints = "Enter open  Esc back  / filter  w window  Space freeze  ? keys  q quit",
	.text_title = "function",
	.aside_title = "image",
	.layout = TOP_LAYOUT_RANKING,
	.grain = PP_GRAIN_FUNCTION,
	.fill = fill_functions,
	.open_line = open_function,
	.code_page = &top_source_page,
};

/* The new page takes the text of @scope. */
static struct top_page *open_scope(struct top_page *page, struct top_scope scope)
{
	struct top_page *opened = top_page_new(&functions_in_scope_page, page);

	opened->scope = scope;
	return opened;
}

static struct top_line_key image_key(struct origin origin)
{
	return (struct top_line_key){ .item = (uintptr_t)origin.function->image->path };
}

static struct top_line image_line(G_GNUC_UNUSED struct top_page *page, struct origin origin)
{
	const struct pp_image *image = origin.function->image;

	return (struct top_line){ .text = top_image_name(image), .place = image->path };
}

static void fill_images(struct top_page *page, struct pp_calls *calls)
{
	rank(page, calls, image_key, image_line);
}

static struct top_page *open_image(struct top_page *page, const struct top_line *line,
				   G_GNUC_UNUSED bool has_stacks)
{
	struct top_scope scope = { .title = g_strdup(line->text), .image = g_strdup(line->place) };

	return open_scope(page, scope);
}

static const struct top_page_ops images_page = {
	.name = "Images",
	.key_hints = KEY_HINTS,
	.text_title = "image",
	.layout = TOP_LAYOUT_RANKING,
	.grain = PP_GRAIN_FUNCTION,
	.fill = fill_images,
	.open_line = open_image,
};

static const char *or_unknown(const char *name)
{
	return name ? name : "(unknown)";
}

static struct top_line_key process_key(struct origin origin)
{
	return (struct top_line_key){
		.group = (uintptr_t)origin.context->application,
		.item = origin.context->pid,
		.process_start = origin.context->process_start,
	};
}

static struct top_line process_line(struct top_page *page, struct origin origin)
{
	const char *application = or_unknown(origin.context->application);

	return (struct top_line){
		.text = top_last_part(application),
		.aside = top_page_text(page, "%" PRIu64, origin.context->pid),
		.place = application,
		.context = origin.context,
	};
}

static void fill_processes(struct top_page *page, struct pp_calls *calls)
{
	rank(page, calls, process_key, process_line);
}

static struct top_page *open_process(struct top_page *page, const struct top_line *line,
				     G_GNUC_UNUSED bool has_stacks)
{
	const struct op_context *context = line->context;
	struct top_scope scope = {
		.title = g_strdup_printf("process %" PRIu64 " (%s)", context->pid, line->text),
		.has_process = true,
		.pid = context->pid,
		.process_start = context->process_start,
		.name = g_strdup(context->application),
	};

	return open_scope(page, scope);
}

static const struct top_page_ops processes_page = {
	.name = "Processes",
	.key_hints = KEY_HINTS,
	.text_title = "program",
	.aside_title = "pid",
	.layout = TOP_LAYOUT_RANKING,
	.grain = PP_GRAIN_THREAD,
	.fill = fill_processes,
	.open_line = open_process,
};

static struct top_line_key thread_key(struct origin origin)
{
	return (struct top_line_key){
		.group = (uintptr_t)origin.context->thread_name,
		.item = origin.context->tid,
		.process_start = origin.context->process_start,
	};
}

static struct top_line thread_line(struct top_page *page, struct origin origin)
{
	const struct op_context *context = origin.context;

	return (struct top_line){
		.text = or_unknown(context->thread_name),
		.aside = top_page_text(page, "%" PRIu64 "/%" PRIu64, context->pid, context->tid),
		.place = or_unknown(context->application),
		.context = context,
	};
}

static void fill_threads(struct top_page *page, struct pp_calls *calls)
{
	rank(page, calls, thread_key, thread_line);
}

static struct top_page *open_thread(struct top_page *page, const struct top_line *line,
				    G_GNUC_UNUSED bool has_stacks)
{
	const struct op_context *context = line->context;
	struct top_scope scope = {
		.title = g_strdup_printf("thread %" PRIu64 " (%s)", context->tid, line->text),
		.has_process = true,
		.has_thread = true,
		.pid = context->pid,
		.process_start = context->process_start,
		.tid = context->tid,
		.name = g_strdup(context->thread_name),
	};

	return open_scope(page, scope);
}

static const struct top_page_ops threads_page = {
	.name = "Threads",
	.key_hints = KEY_HINTS,
	.text_title = "thread",
	.aside_title = "pid/tid",
	.layout = TOP_LAYOUT_RANKING,
	.grain = PP_GRAIN_THREAD,
	.fill = fill_threads,
	.open_line = open_thread,
};

static struct top_line_key service_key(struct origin origin)
{
	return (struct top_line_key){ .item = (uintptr_t)origin.context->service };
}

static struct top_line service_line(G_GNUC_UNUSED struct top_page *page, struct origin origin)
{
	return (struct top_line){ .text = or_unknown(origin.context->service),
				  .context = origin.context };
}

static void fill_services(struct top_page *page, struct pp_calls *calls)
{
	rank(page, calls, service_key, service_line);
}

static struct top_page *open_service(struct top_page *page, const struct top_line *line,
				     G_GNUC_UNUSED bool has_stacks)
{
	struct top_scope scope = {
		.title = g_strdup_printf("service %s", line->text),
		.has_service = true,
		.name = g_strdup(line->context->service),
	};

	return open_scope(page, scope);
}

static const struct top_page_ops services_page = {
	.name = "Services",
	.key_hints = KEY_HINTS,
	.text_title = "service",
	.layout = TOP_LAYOUT_RANKING,
	.grain = PP_GRAIN_THREAD,
	.fill = fill_services,
	.open_line = open_service,
};

static struct top_line_key host_key(struct origin origin)
{
	return (struct top_line_key){ .item = (uintptr_t)origin.context->host };
}

static struct top_line host_line(G_GNUC_UNUSED struct top_page *page, struct origin origin)
{
	return (struct top_line){ .text = or_unknown(origin.context->host),
				  .context = origin.context };
}

static void fill_hosts(struct top_page *page, struct pp_calls *calls)
{
	rank(page, calls, host_key, host_line);
}

static struct top_page *open_host(struct top_page *page, const struct top_line *line,
				  G_GNUC_UNUSED bool has_stacks)
{
	struct top_scope scope = {
		.title = g_strdup_printf("host %s", line->text),
		.has_host = true,
		.name = g_strdup(line->context->host),
	};

	return open_scope(page, scope);
}

static const struct top_page_ops hosts_page = {
	.name = "Hosts",
	.key_hints = KEY_HINTS,
	.text_title = "host",
	.layout = TOP_LAYOUT_RANKING,
	.grain = PP_GRAIN_THREAD,
	.fill = fill_hosts,
	.open_line = open_host,
};

const struct top_page_ops *const top_rankings[TOP_RANKINGS] = {
	&functions_page, &images_page, &processes_page, &threads_page, &services_page, &hosts_page,
};
