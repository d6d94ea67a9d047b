/*
 * Pages form a stack. The bottom one is a ranking, and each other was opened from a line of the one
 * below it, as in: processes > functions in a process > calls of f > source of f > assembly of f.
 * What differs between the sorts of page is in their struct top_page_ops.
 *
 * Each refresh fills the top page anew from a selection of rows, which it narrows to the page's
 * scope. A page never changes rows or their profile. It keeps its scope and its subject by name, so
 * it stays open when the session is reset and the profile is made anew.
 *
 * Lines move as their costs change, so the cursor is anchored to the key of a line and not to a row
 * of the screen. If the user is on f in row 3 and f rises to row 1, the cursor goes with it. The
 * first row of a ranking is the exception: it stands for whatever is hottest.
 */
#include "pp/top/pages/page.h"

#include "libpp/image/source_file.h"
#include "pp/top/prompt.h"

struct top_page *top_page_new(const struct top_page_ops *ops, struct top_page *parent)
{
	struct top_page *page = g_new0(struct top_page, 1);

	page->ops = ops;
	page->parent = parent;
	page->cursor.height = parent ? parent->cursor.height : 0;
	page->lines = g_array_new(FALSE, FALSE, sizeof(struct top_line));
	page->strings = g_string_chunk_new(4096);
	page->sources = pp_source_files_new();
	return page;
}

struct top_page *top_page_close(struct top_page *page)
{
	struct top_page *parent = page->parent;

	g_free(page->scope.title);
	g_free(page->scope.image);
	g_free(page->scope.name);
	g_free(page->subject.image);
	g_free(page->subject.linker_name);
	g_free(page->subject.name);
	g_free(page->filter);
	g_free(page->wanted_place);
	g_array_unref(page->lines);
	g_string_chunk_free(page->strings);
	g_hash_table_unref(page->sources);
	g_free(page);
	return parent;
}

void top_page_add(struct top_page *page, struct top_line line)
{
	if (line.kind == TOP_LINE_HEADING || top_search_finds(page->filter, line.text) ||
	    top_search_finds(page->filter, line.aside))
		g_array_append_val(page->lines, line);
}

const char *top_page_text(struct top_page *page, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *text = g_strdup_vprintf(format, arguments);
	va_end(arguments);

	return g_string_chunk_insert(page->strings, text);
}

const char *top_last_part(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

const char *top_image_name(const struct pp_image *image)
{
	return image->short_path ? image->short_path : top_last_part(image->path);
}

void top_page_empty(struct top_page *page)
{
	g_array_set_size(page->lines, 0);
	g_string_chunk_clear(page->strings);
	page->remark = NULL;
	page->text_title = page->ops->text_title;
}

static bool is_in_scope(const struct pp_rows *rows, const struct pp_row *row, const void *data)
{
	const struct top_scope *scope = data;
	const struct pp_profile *profile = rows->profile;
	const struct op_context *context = op_context_at(profile->tables, row->context);

	if (scope->image)
		return g_str_equal(pp_frame_image(profile, pp_row_frame(profile, row))->path,
				   scope->image);
	if (scope->has_service || scope->has_host)
		return !g_strcmp0(scope->has_host ? context->host : context->service, scope->name);
	if (context->pid != scope->pid || context->process_start != scope->process_start)
		return false;
	if (scope->has_thread)
		return context->tid == scope->tid && !g_strcmp0(context->thread_name, scope->name);
	return !g_strcmp0(context->application, scope->name);
}

/* Two builds of a file may agree in all but the suffix of their shown names, which then decides. */
const struct pp_function *top_page_find_subject(const struct top_page *page,
						const struct pp_calls *calls)
{
	const struct pp_function *found = NULL;

	for (guint id = 1; id < calls->functions->len; id++) {
		const struct pp_function *function = calls->functions->pdata[id];

		if (function->address == page->subject.address &&
		    g_str_equal(function->linker_name, page->subject.linker_name) &&
		    g_str_equal(function->image->path, page->subject.image) &&
		    (!found || g_str_equal(function->name, page->subject.name)))
			found = function;
	}
	return found;
}

static bool is_code(const struct top_page *page)
{
	return page->ops->layout == TOP_LAYOUT_CODE;
}

static void anchor_at(struct top_page *page, int row)
{
	const struct top_line *line = top_page_line(page, row);

	page->cursor.row = row;
	page->is_anchored = line && (row || page->ops->layout != TOP_LAYOUT_RANKING);
	if (line)
		page->anchor = line->key;
}

/* Of two lines with the same cost, the upper one counts as hotter. */
static bool is_hotter(const struct top_line *a, const struct top_line *b)
{
	return a->cost.weight > b->cost.weight || (a->cost.weight == b->cost.weight && a < b);
}

/*
 * Returns the row of the hottest item, or -1. Unless @limit is NULL, the item must be cooler than
 * that line. Unless @place is NULL, it must be at that place, and may then have no cost.
 */
static int find_hottest(const struct top_page *page, const struct top_line *limit,
			const char *place)
{
	int best = -1;

	for (int row = 0; row < (int)page->lines->len; row++) {
		const struct top_line *line = top_page_line(page, row);

		if (line->kind == TOP_LINE_ITEM &&
		    (place ? !g_strcmp0(place, line->place) : line->cost.weight) &&
		    (!limit || is_hotter(limit, line)) &&
		    (best < 0 || is_hotter(line, top_page_line(page, best))))
			best = row;
	}
	return best;
}

static void centre_on(struct top_page *page, int row)
{
	anchor_at(page, row);
	page->cursor.first = row - page->cursor.height / 2;
}

void top_page_seek_hot(struct top_page *page, bool is_next)
{
	int row = is_next ? find_hottest(page, top_page_line(page, page->cursor.row), NULL) : -1;

	if (row < 0 && page->wanted_place)
		row = find_hottest(page, NULL, page->wanted_place);
	if (row < 0)
		row = find_hottest(page, NULL, NULL);
	g_clear_pointer(&page->wanted_place, g_free);
	if (row >= 0)
		centre_on(page, row);
}

static bool is_same_key(struct top_line_key a, struct top_line_key b)
{
	return a.group == b.group && a.item == b.item && a.process_start == b.process_start;
}

static void place_cursor(struct top_page *page)
{
	for (int row = 0; page->is_anchored && row < (int)page->lines->len; row++) {
		if (is_same_key(top_page_line(page, row)->key, page->anchor)) {
			/* Code stays where it is on the screen while lines come and go above it. */
			if (is_code(page))
				page->cursor.first += row - page->cursor.row;
			page->cursor.row = row;
			return;
		}
	}
	if (!page->is_anchored && is_code(page))
		top_page_seek_hot(page, false);
	else if (!page->is_anchored)
		page->cursor.row = 0;
	top_cursor_fit(&page->cursor, (int)page->lines->len, page->cursor.height);
}

static bool depends_on_context(const struct top_scope *scope)
{
	return scope->has_process || scope->has_service || scope->has_host;
}

enum pp_grain top_page_grain(const struct top_page *page)
{
	/* Only the finest sums keep both the thread and the function. */
	return depends_on_context(&page->scope) ? PP_GRAIN_STACK : page->ops->grain;
}

void top_page_fill(struct top_page *page, struct pp_calls *calls)
{
	top_page_empty(page);
	if (page->scope.image || depends_on_context(&page->scope)) {
		OP_AUTO(pp_rows) rows = pp_rows_where(calls->rows, is_in_scope, &page->scope);

		pp_calls_update(calls, rows);
	}
	page->ops->fill(page, calls);
	place_cursor(page);
}

bool top_page_move(struct top_page *page, int key)
{
	if (!top_cursor_move(&page->cursor, key, (int)page->lines->len))
		return false;
	anchor_at(page, page->cursor.row);
	return true;
}

static struct top_subject copy_subject(const struct top_subject *subject)
{
	return (struct top_subject){
		.name = g_strdup(subject->name),
		.linker_name = g_strdup(subject->linker_name),
		.image = g_strdup(subject->image),
		.address = subject->address,
	};
}

static struct top_subject subject_of(const struct pp_function *function)
{
	return (struct top_subject){
		.name = g_strdup(function->name),
		.linker_name = g_strdup(function->linker_name),
		.image = g_strdup(function->image->path),
		.address = function->address,
	};
}

struct top_page *top_page_open_function(struct top_page *page, const struct top_page_ops *ops)
{
	const struct top_line *line = top_page_line(page, page->cursor.row);
	const struct pp_function *function = line ? line->function : NULL;

	if (!function && !page->subject.name)
		return NULL;

	struct top_page *opened = top_page_new(ops, page);

	opened->subject = function ? subject_of(function) : copy_subject(&page->subject);
	if (line && is_code(page))
		opened->wanted_place = g_strdup(line->place);
	/* An image's scope is not handed on, because callers and callees lie in any image. */
	if (page->scope.has_process) {
		opened->scope = page->scope;
		opened->scope.title = g_strdup(page->scope.title);
		opened->scope.name = g_strdup(page->scope.name);
	}
	return opened;
}

struct top_page *top_page_open_line(struct top_page *page, bool has_stacks)
{
	const struct top_line *line = top_page_line(page, page->cursor.row);

	return line && page->ops->open_line ? page->ops->open_line(page, line, has_stacks) : NULL;
}
