/*
 * Whole stacks would make too many rows, and the innermost function too few, since all of a
 * server's waits may end in one. So waits are grouped by a few innermost functions.
 *
 * The row of a wait names its waker, and has a link. The rows of caused time with that link say
 * where the waker was. They may cover more waits than are selected, so they give only proportions.
 */

#include "libpp/view/waits.h"

#include "libop/store/kinds/wall_markers.h"

enum measure {
	TIME,
	COUNT,
	ENDED,
	LONGEST,
	CAUSED,
};

const char *const pp_wait_measures[] = {
	[TIME] = "wait-time",	    [COUNT] = "wait-count",	   [ENDED] = "ended-wait-time",
	[LONGEST] = "longest-wait", [CAUSED] = "caused-wait-time", NULL,
};

/* The caused time of one link. */
struct link {
	uint64_t ns;
	GArray *places; /* struct pp_wait_part */
};

struct builder {
	struct pp_waits *waits;
	struct op_pairs places; /* (the id of the inner functions or 0, one more function) */
	struct op_pairs groups; /* (a place with a reason, a call's name) */
	struct op_pairs parts;	/* (an array of parts, the id of a part's key) */
	GArray *indices;	/* The index in its array of each of those, plus 1. */
	struct op_pairs part_keys;
	struct op_pairs link_ids;
	GArray *links; /* The struct link of each. */
};

static GArray *new_parts(void)
{
	return g_array_new(FALSE, FALSE, sizeof(struct pp_wait_part));
}

static void free_wait(void *data)
{
	struct pp_wait *wait = data;

	g_array_unref(wait->objects);
	g_array_unref(wait->kernel_functions);
	g_array_unref(wait->wakers);
	g_free(wait);
}

static void clear_link(void *link)
{
	g_clear_pointer(&((struct link *)link)->places, g_array_unref);
}

/* A marker of what the scheduler did is no part of a place, as the kernel's frames are not. */
static bool is_in_kernel(const struct pp_calls *calls, uint32_t call)
{
	const struct pp_image *image = pp_call_function(calls, call)->image;

	return pp_image_is_kernel(image) || g_str_equal(image->path, OP_PLACEHOLDER_MAYBE_WOKEN);
}

static bool is_in_c_library(const struct pp_calls *calls, uint32_t call)
{
	static const char *const prefixes[] = { "libc.so", "libc-2.", "libpthread", "ld-musl",
						"[vdso]" };
	const char *path = pp_call_function(calls, call)->image->path;
	const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;

	for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++) {
		if (g_str_has_prefix(name, prefixes[i]))
			return true;
	}
	return false;
}

/* Returns whether the C library's frames from @call on are all that is left of its stack. */
static bool is_start_code(const struct pp_calls *calls, uint32_t call)
{
	while (call && is_in_c_library(calls, call))
		call = pp_call_parent(calls, call);
	return !call || !pp_call_parent(calls, call);
}

static struct pp_wait_place place_of(const struct pp_calls *calls, uint32_t innermost)
{
	struct pp_wait_place place = { 0 };
	uint32_t call = innermost;

	while (call && is_in_kernel(calls, call))
		call = pp_call_parent(calls, call);
	/* A thread of the kernel has no other frames. */
	call = call ? call : innermost;
	while (pp_call_parent(calls, call) && is_in_c_library(calls, call) &&
	       is_in_c_library(calls, pp_call_parent(calls, call)))
		call = pp_call_parent(calls, call);
	for (; call && place.depth < PP_DEEPEST_PLACE; call = pp_call_parent(calls, call)) {
		if (place.depth && is_in_c_library(calls, call) && is_start_code(calls, call))
			break;
		place.functions[place.depth++] = pp_call_function(calls, call);
	}
	return place;
}

static uint32_t intern_place(struct builder *builder, const struct pp_wait_place *place)
{
	uint32_t id = 0;

	for (size_t i = 0; i < place->depth; i++)
		id = op_pairs_intern(&builder->places, id, place->functions[i]->id);
	return id;
}

static const char *intern_text(struct builder *builder, const char *text)
{
	return text ? g_string_chunk_insert_const(builder->waits->strings, text) : NULL;
}

/* Adds the time of @part to the one in @parts that is like it. */
static void add_part(struct builder *builder, GArray *parts, struct pp_wait_part part)
{
	part.name = intern_text(builder, part.name);

	uint32_t what = op_pairs_intern(&builder->part_keys, (uintptr_t)part.name,
					part.address ? part.address : part.waker);
	uint64_t key = (uint64_t)what << 32 | intern_place(builder, &part.place);
	guint *index = &OP_SLOT(builder->indices, guint,
				op_pairs_intern(&builder->parts, (uintptr_t)parts, key));

	if (*index)
		g_array_index(parts, struct pp_wait_part, *index - 1).ns += part.ns;
	else
		*index = g_array_append_val(parts, part)->len;
}

static bool is_of(const struct pp_row *row, enum measure measure)
{
	return row->cost.weight && row->cost.measure &&
	       g_str_equal(row->cost.measure->name, pp_wait_measures[measure]);
}

static void add_caused_row(struct builder *builder, const struct pp_row *row)
{
	const struct pp_calls *calls = builder->waits->calls;
	uint64_t number = op_context_at(calls->profile->tables, row->context)->wait_link;
	struct link *link = &OP_SLOT(builder->links, struct link,
				     op_pairs_intern(&builder->link_ids, number, 0));

	if (!link->places)
		link->places = new_parts();
	link->ns += row->cost.weight;
	add_part(builder, link->places,
		 (struct pp_wait_part){ .ns = row->cost.weight,
					.place = place_of(calls, pp_row_call(calls, row)) });
}

static struct pp_wait *group_of(struct builder *builder, const struct pp_row *row,
				const struct op_context *context)
{
	const struct pp_calls *calls = builder->waits->calls;
	GPtrArray *all = builder->waits->all;
	struct pp_wait wait = {
		.place = place_of(calls, pp_row_call(calls, row)),
		.reason = context->wait_reason && context->wait_reason < OP_WAIT_REASONS
				  ? (enum op_wait_reason)context->wait_reason
				  : OP_WAIT_UNKNOWN,
		.call = intern_text(builder, context->wait_call),
	};
	uint32_t id = op_pairs_intern(
		&builder->groups, (uint64_t)intern_place(builder, &wait.place) << 32 | wait.reason,
		(uintptr_t)wait.call);

	if (id > all->len) {
		wait.objects = new_parts();
		wait.kernel_functions = new_parts();
		wait.wakers = new_parts();
		g_ptr_array_add(all, g_memdup2(&wait, sizeof(wait)));
	}
	return all->pdata[id - 1];
}

static void add_time(struct builder *builder, struct pp_wait *wait, const struct pp_row *row,
		     const struct op_context *context)
{
	const struct pp_calls *calls = builder->waits->calls;
	uint32_t call = pp_row_call(calls, row);
	uint64_t ns = row->cost.weight;
	/* The name of a lock is a symbol. */
	g_autofree char *symbol =
		context->wait_address && context->wait_object
			? pp_demangle(context->wait_object, calls->options.demangling)
			: NULL;

	wait->ns += ns;
	builder->waits->total_ns += ns;
	if (context->wait_object || context->wait_address)
		add_part(builder, wait->objects,
			 (struct pp_wait_part){ .ns = ns,
						.name = symbol ? symbol : context->wait_object,
						.address = context->wait_address });
	if (wait->reason != OP_WAIT_CPU && is_in_kernel(calls, call))
		add_part(builder, wait->kernel_functions,
			 (struct pp_wait_part){ .ns = ns,
						.name = pp_call_function(calls, call)->name });
}

static void add_wakers(struct builder *builder, struct pp_wait *wait, uint64_t ns,
		       const struct op_context *context)
{
	uint32_t id =
		context->wait_link ? op_pairs_find(&builder->link_ids, context->wait_link, 0) : 0;
	struct link link = OP_SLOT(builder->links, struct link, id);
	struct pp_wait_part part = {
		.ns = ns,
		.name = context->waker_name,
		.waker = context->waker < OP_WAKERS ? (enum op_waker)context->waker
						    : OP_WAKER_UNKNOWN,
	};

	if (!link.places)
		add_part(builder, wait->wakers, part);
	for (guint i = 0; link.places && i < link.places->len; i++) {
		const struct pp_wait_part *where =
			&g_array_index(link.places, struct pp_wait_part, i);

		part.place = where->place;
		part.ns = (uint64_t)MIN(
			(double)ns * ((double)where->ns / (double)MAX(link.ns, 1)) + 0.5, 0x1p63);
		add_part(builder, wait->wakers, part);
	}
}

static void add_row(struct builder *builder, const struct pp_row *row)
{
	const struct op_context *context =
		op_context_at(builder->waits->calls->profile->tables, row->context);
	struct pp_wait *wait = group_of(builder, row, context);

	if (is_of(row, TIME)) {
		add_time(builder, wait, row, context);
	} else if (is_of(row, COUNT)) {
		wait->count += row->cost.weight;
	} else if (is_of(row, LONGEST)) {
		wait->longest_ns = MAX(wait->longest_ns, row->cost.weight);
	} else if (is_of(row, ENDED)) {
		wait->ended_ns += row->cost.weight;
		if (wait->reason != OP_WAIT_CPU)
			add_wakers(builder, wait, row->cost.weight, context);
	}
}

static int compare_parts(const void *a, const void *b)
{
	return OP_COMPARE(((const struct pp_wait_part *)b)->ns,
			  ((const struct pp_wait_part *)a)->ns);
}

static int compare_waits(const void *a, const void *b)
{
	return OP_COMPARE((*(struct pp_wait *const *)b)->ns, (*(struct pp_wait *const *)a)->ns);
}

struct pp_waits *pp_waits_new(const struct pp_calls *calls)
{
	struct pp_waits *waits = g_new(struct pp_waits, 1);
	struct builder builder = { .waits = waits,
				   .indices = OP_SLOTS_NEW(guint),
				   .links = OP_SLOTS_NEW(struct link) };

	*waits = (struct pp_waits){ .calls = calls,
				    .all = g_ptr_array_new_with_free_func(free_wait),
				    .strings = g_string_chunk_new(4096) };
	g_array_set_clear_func(builder.links, clear_link);
	PP_EACH_ROW(row, calls->rows) {
		if (is_of(row, CAUSED))
			add_caused_row(&builder, row);
	}
	PP_EACH_ROW(row, calls->rows) {
		if (row->cost.weight && !is_of(row, CAUSED))
			add_row(&builder, row);
	}
	OP_EACH(struct pp_wait, wait, waits->all) {
		g_array_sort(wait->objects, compare_parts);
		g_array_sort(wait->kernel_functions, compare_parts);
		g_array_sort(wait->wakers, compare_parts);
	}
	g_ptr_array_sort(waits->all, compare_waits);
	op_pairs_clear(&builder.places);
	op_pairs_clear(&builder.groups);
	op_pairs_clear(&builder.parts);
	op_pairs_clear(&builder.part_keys);
	op_pairs_clear(&builder.link_ids);
	g_array_unref(builder.indices);
	g_array_unref(builder.links);
	return waits;
}

void pp_waits_free(struct pp_waits *waits)
{
	g_ptr_array_unref(waits->all);
	g_string_chunk_free(waits->strings);
	g_free(waits);
}
