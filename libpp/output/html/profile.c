/*
 * The page of one profile carries rows and not sums, so that its filters can sum them again.
 *
 * A row of the page is an event, a slice of time, a context, a node of the call tree and an
 * instruction, with a weight and a count. Each of those is a column of numbers. Loaded rows that
 * agree in all five are summed, so the page's rows add up to the same totals.
 *
 * Two things keep the rows few. They are loaded in slices of time, so twelve hours become 720
 * minutes. And only the functions whose code is in the page (code.c) keep their instructions apart.
 *
 * The weights of a level are its changes, which are signed. The script adds them up over time.
 */

#include "libop/store/fields.h"
#include "libop/store/kinds/kinds.h"
#include "libpp/output/html/code.h"
#include "libpp/output/html/lanes.h"
#include "libpp/output/text/quality.h"
#include "libpp/profile/classes.h"
#include "libpp/profile/notes.h"

/* The slices of the timeline. */
struct slices {
	struct pp_slicing slicing;
	uint64_t count;
};

/* What tells the rows of a page apart. It is interned as one pair. */
union row_key {
	struct {
		uint32_t context, node, instruction;
		uint16_t slice, event;
	};
	struct op_pair pair;
};

G_STATIC_ASSERT(sizeof(union row_key) == sizeof(struct op_pair));
G_STATIC_ASSERT(PP_MOST_PAGE_SLICES <= UINT16_MAX && PP_MOST_CLASSES <= UINT16_MAX);

struct writer {
	struct pp_page *page;
	const struct pp_calls *calls;
	/* From (application, call or 0) to a node's number. Both count up in the same order. */
	struct op_pairs nodes;
	GArray *path;		  /* Room for the calls that still need a node. */
	struct op_pairs contexts; /* From a context to its index in @context_list plus 1. */
	json_object *context_list;
};

/* Only a damaged file has a row outside the slices. */
static uint64_t slice_of(struct slices slices, const struct pp_row *row)
{
	return MIN(pp_slice_index(slices.slicing, row->time), slices.count - 1);
}

/* The timeline of a command reaches from its first row to its last, and any other over all time. */
static struct slices cut_time(const struct pp_rows *rows)
{
	const struct pp_profile *profile = rows->profile;
	struct slices slices = { .slicing = profile->request.slicing };
	uint64_t first = UINT64_MAX, last = 0;

	slices.count = pp_count_slices(slices.slicing, profile->selection);
	if (profile->selection->is_by_clock || !rows->items->len)
		return slices;
	PP_EACH_ROW(row, rows) {
		first = MIN(first, slice_of(slices, row));
		/* A level lasts beyond its last change. */
		last = MAX(last, op_is_level(row->cost.measure) ? slices.count - 1
								: slice_of(slices, row));
	}
	slices.slicing.origin += first * slices.slicing.length_ns;
	slices.count = last - first + 1;
	return slices;
}

static struct pp_window time_of(struct slices slices)
{
	uint64_t start = slices.slicing.origin;

	return (struct pp_window){ start, start + slices.count * slices.slicing.length_ns };
}

/* Adds the node for @call, or for @application itself if that is 0. */
static uint32_t add_node(struct writer *writer, uint32_t parent, const char *application,
			 uint32_t call)
{
	const struct pp_function *function = call ? pp_call_function(writer->calls, call) : NULL;
	const char *name = function ? function->name : application;
	const char *image = function ? function->image->path : NULL;

	op_pairs_intern(&writer->nodes, (uintptr_t)application, call);
	return pp_page_node(writer->page, parent,
			    pp_page_function(writer->page, name, image, function, application));
}

/* Returns the node of @call. Each application has a tree of its own, as in the text reports. */
static uint32_t number_node(struct writer *writer, const char *application, uint32_t call)
{
	uint32_t node;

	g_array_set_size(writer->path, 0);
	for (; !(node = op_pairs_find(&writer->nodes, (uintptr_t)application, call));
	     call = pp_call_parent(writer->calls, call)) {
		g_array_append_val(writer->path, call);
		if (!call)
			break;
	}
	for (guint i = writer->path->len; i--;)
		node = add_node(writer, node, application,
				g_array_index(writer->path, uint32_t, i));
	return node;
}

static uint32_t number_context(void *data, uint32_t id)
{
	struct writer *writer = data;
	uint32_t number = op_pairs_intern(&writer->contexts, id, 0);

	if (number > json_object_array_length(writer->context_list)) {
		const struct op_context *context =
			op_context_at(writer->calls->profile->tables, id);
		json_object *item = pp_json_append(writer->context_list);

		pp_json_text(item, "application", context->application);
		pp_json_number(item, "pid", context->pid);
		pp_json_number(item, "started", context->process_start / OP_MILLISECOND);
		pp_json_number(item, "tid", context->tid);
		pp_json_text(item, "thread", context->thread_name);
		pp_json_text(item, "service", context->service);
		pp_json_text(item, "host", context->host);
	}
	return number - 1;
}

static union row_key key_of(struct writer *writer, const struct pp_page_code *code,
			    struct slices slices, const struct pp_row *row)
{
	const struct pp_profile *profile = writer->calls->profile;
	const char *application = op_context_at(profile->tables, row->context)->application;

	return (union row_key){
		.context = number_context(writer, row->context),
		.node = number_node(writer, application, pp_row_call(writer->calls, row)),
		.instruction = pp_page_instruction(code, row),
		.slice = (uint16_t)slice_of(slices, row),
		.event = (uint16_t)row->class_index,
	};
}

static void add_rows(struct writer *writer, const struct pp_page_code *code, struct slices slices)
{
	OP_SCOPED(op_pairs_clear) struct op_pairs keys = { 0 };
	g_autoptr(GArray) costs = OP_SLOTS_NEW(struct pp_cost);
	json_object *table = pp_json_object(writer->page->data, "rows");
	json_object *events = pp_json_array(table, "events"),
		    *times = pp_json_array(table, "slices"),
		    *contexts = pp_json_array(table, "contexts"),
		    *nodes = pp_json_array(table, "nodes"),
		    *instructions = pp_json_array(table, "instructions"),
		    *weights = pp_json_array(table, "weights"),
		    *counts = pp_json_array(table, "counts");

	PP_EACH_ROW(row, writer->calls->rows) {
		union row_key key = key_of(writer, code, slices, row);
		uint32_t id = op_pairs_intern(&keys, key.pair.first, key.pair.second);

		if (id > costs->len) {
			pp_page_push(events, key.event);
			pp_page_push(times, key.slice);
			pp_page_push(contexts, key.context);
			pp_page_push(nodes, key.node);
			pp_page_push(instructions, key.instruction);
		}
		pp_cost_add(&OP_SLOT(costs, struct pp_cost, id - 1), row->cost);
	}
	for (guint i = 0; i < costs->len; i++) {
		struct pp_cost cost = g_array_index(costs, struct pp_cost, i);

		if (op_is_level(cost.measure))
			json_object_array_add(weights, json_object_new_int64((int64_t)cost.weight));
		else
			pp_page_push(weights, cost.weight);
		if (cost.adjustment)
			json_object_array_add(counts,
					      pp_json_new_real(pp_cost_exact_samples(cost)));
		else
			pp_page_push(counts, cost.count);
	}
}

/* Adds the milliseconds of each slice in which @series was recorded. */
static void add_recorded_time(json_object *event, const struct pp_profile *profile,
			      const struct pp_series *series, struct slices slices)
{
	g_autoptr(GArray) stretches = pp_recorded_stretches(profile, series);
	json_object *array = pp_json_array(event, "recorded");
	uint64_t start = slices.slicing.origin, length = slices.slicing.length_ns;

	for (uint64_t i = 0; i < slices.count; i++, start += length)
		pp_page_push(array, pp_time_within(stretches,
						   (struct pp_window){ start, start + length }) /
					    OP_MILLISECOND);
	pp_json_flag(event, "cores", pp_is_clock(series));
}

static void add_events(json_object *array, const struct pp_rows *rows, struct slices slices)
{
	for (size_t i = 0; i < rows->class_count; i++) {
		const struct pp_series *series = pp_class_at(rows, i)->series;
		int count = MAX(op_header_find_column(&series->header, OP_COLUMN_SAMPLES), 0);
		json_object *event = pp_json_append(array);

		pp_json_text(event, "name", pp_series_name(series));
		pp_json_text(event, "unit", pp_series_unit(series));
		if (op_is_level(series->measure))
			pp_json_flag(event, "level", true);
		if (!series->measure)
			pp_json_text(event, "counted", series->header.columns[count].name);
		if (rows->profile->selection->is_by_clock && series->recorded_ns)
			add_recorded_time(event, rows->profile, series, slices);
	}
}

/* Returns the class of @rows whose measure is the sum of @columns of @kind, or else -1. */
static ssize_t find_sum(const struct pp_rows *rows, uint64_t kind, uint32_t columns)
{
	for (size_t i = 0; i < rows->class_count; i++) {
		const struct pp_series *series = pp_class_at(rows, i)->series;

		if (series->header.kind == kind && series->measure &&
		    series->measure->columns == columns && !op_is_level(series->measure))
			return (ssize_t)i;
	}
	return -1;
}

/* A mean does not add up, so the page divides two of its sums after it has filtered them. */
static void add_ratios(json_object *array, const struct pp_rows *rows)
{
	const struct op_header *header = &pp_class_at(rows, 0)->series->header;

	for (const struct op_measure *mean = op_kind_of(header)->measures; mean->name; mean++) {
		ssize_t dividend = find_sum(rows, header->kind, mean->columns);
		ssize_t divisor = find_sum(rows, header->kind, OP_COLUMN_BIT(mean->divisor));

		if (mean->join != OP_JOIN_MEAN || dividend < 0 || divisor < 0)
			continue;

		json_object *ratio = pp_json_append(array);

		pp_json_text(ratio, "name", mean->name);
		pp_json_text(ratio, "unit", mean->unit);
		pp_json_number(ratio, "dividend", (uint64_t)dividend);
		pp_json_number(ratio, "divisor", (uint64_t)divisor);
	}
}

/* The page shows the local time of the report, wherever it is opened. */
static void add_clock(json_object *clock, struct slices slices)
{
	json_object *zones = pp_json_array(clock, "zones");
	int32_t last = INT32_MIN;

	pp_json_number(clock, "start", slices.slicing.origin / OP_MILLISECOND);
	for (uint64_t i = 0; i <= slices.count; i++) {
		uint64_t time = slices.slicing.origin + i * slices.slicing.length_ns;

		if (pp_utc_offset(time) == last)
			continue;

		json_object *zone = pp_json_append(zones);
		g_autofree char *name = pp_format_clock(time, "%Z");

		last = pp_utc_offset(time);
		pp_json_number(zone, "slice", i);
		pp_json_real(zone, "offset", last);
		pp_json_text(zone, "name", name);
	}
}

static void add_heading(json_object *data, const struct pp_rows *rows, struct slices slices)
{
	const struct op_header *header = &pp_class_at(rows, 0)->series->header;
	const struct pp_selection *selection = rows->profile->selection;
	const char *session = selection->title;
	uint64_t width = slices.slicing.length_ns;
	g_autofree char *started = selection->is_by_clock
					   ? pp_format_window(pp_selected_time(selection))
					   : pp_format_time(selection->span.start);
	json_object *timeline = pp_json_object(data, "timeline");

	pp_json_text(data, "title", header->command ? header->command : session);
	pp_json_text(data, "session", session);
	pp_json_text(data, "host", header->host);
	pp_json_text(data, "started", started);
	pp_json_number(timeline, "width", width);
	pp_json_number(timeline, "first",
		       op_sub_saturating(slices.slicing.origin, selection->span.start) / width);
	pp_json_number(timeline, "count", slices.count);
	if (selection->is_by_clock)
		add_clock(pp_json_object(timeline, "clock"), slices);
}

static void write_quality(FILE *out, const void *calls)
{
	pp_write_quality(&(struct pp_text){ .out = out }, calls);
}

void pp_write_html(FILE *out, const struct pp_calls *calls, const struct pp_html_options *options)
{
	OP_SCOPED(pp_page_clear) struct pp_page page = pp_page_new("profile");
	OP_AUTO(pp_page_code) code = pp_page_code_new(&page, calls, options);
	g_autoptr(GArray) path = OP_SLOTS_NEW(uint32_t);
	struct writer writer = { .page = &page,
				 .calls = calls,
				 .path = path,
				 .context_list = pp_json_array(page.data, "contexts") };
	struct slices slices = cut_time(calls->rows);

	add_heading(page.data, calls->rows, slices);
	add_events(pp_json_array(page.data, "events"), calls->rows, slices);
	add_ratios(pp_json_array(page.data, "ratios"), calls->rows);
	add_rows(&writer, code, slices);
	pp_page_add_lanes(&page, calls->profile, time_of(slices), number_context, &writer);
	pp_page_capture(page.data, "quality", write_quality, calls);
	op_pairs_clear(&writer.nodes);
	op_pairs_clear(&writer.contexts);

	OP_AUTO(op_notes) notes = pp_rows_notes(calls->rows);

	pp_page_write(out, &page, notes);
}
