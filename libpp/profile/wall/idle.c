/*
 * A thread is idle if it never left its wait in the selected time, or was blocked at one place for
 * 99% of it. A place is a stack of the program, without the kernel's frames. So a worker that waits
 * for requests and for a database is kept, however little it runs.
 */

#include "libpp/profile/wall/idle.h"

#include "libop/store/kinds/wall.h"

#define IDLE_PERCENT 99

struct thread_time {
	uint64_t all_ns, blocked_ns;
	uint64_t longest_place_ns;
};

struct pp_idle {
	struct op_pairs threads;
	GArray *times;		/* The struct thread_time of each thread. */
	struct op_pairs places; /* (thread, stack) */
	GArray *place_ns;
};

struct pp_idle *pp_idle_new(void)
{
	struct pp_idle *idle = g_new(struct pp_idle, 1);

	*idle = (struct pp_idle){ .times = OP_SLOTS_NEW(struct thread_time),
				  .place_ns = OP_SLOTS_NEW(uint64_t) };
	return idle;
}

void pp_idle_free(struct pp_idle *idle)
{
	op_pairs_clear(&idle->threads);
	op_pairs_clear(&idle->places);
	g_array_unref(idle->times);
	g_array_unref(idle->place_ns);
	g_free(idle);
}

bool pp_sets_idle_aside(const struct pp_request *request, const struct op_header *header)
{
	return request->sets_idle_aside && !request->measures &&
	       !request->spec->values[PP_TAG_TID] && !request->spec->values[PP_TAG_COMM] &&
	       header->kind == OP_KIND_WALL && !op_target_is_launched(header->target) &&
	       op_has_task_ids(header);
}

/* Returns the part of @stack that is in the program, or 0 if there is none. */
static uint32_t place_of(const struct op_tables *tables, uint32_t stack)
{
	for (; stack; stack = op_stack_caller(tables, stack)) {
		struct op_frame frame = op_frame_at(tables, op_stack_frame(tables, stack));
		const struct op_image *image = &op_image_at(tables, frame.image)->image;

		if (!op_image_is_kernel(image) && image->kind != OP_IMAGE_PLACEHOLDER)
			break;
	}
	return stack;
}

static struct op_pair key_of(const struct op_context *context)
{
	return (struct op_pair){ context->pid << 32 | context->tid, context->process_start };
}

void pp_idle_add(struct pp_idle *idle, const struct op_tables *tables,
		 const struct op_context *context, const struct op_row *row)
{
	struct op_pair key = key_of(context);
	uint32_t thread = op_pairs_intern(&idle->threads, key.first, key.second);
	struct thread_time *time = &OP_SLOT(idle->times, struct thread_time, thread);
	uint64_t blocked = row->values[OP_WALL_BLOCKED];
	uint32_t place = blocked ? place_of(tables, row->stack) : 0;

	time->all_ns += row->values[OP_WEIGHT_COLUMN];
	time->blocked_ns += blocked;
	if (!place)
		return;

	uint64_t *sum =
		&OP_SLOT(idle->place_ns, uint64_t, op_pairs_intern(&idle->places, thread, place));

	*sum += blocked;
	time->longest_place_ns = MAX(time->longest_place_ns, *sum);
}

/* Returns the id of the thread of @row if that is idle, or else 0. */
static uint32_t find_idle_thread(const struct pp_idle *idle, const struct op_tables *tables,
				 const struct pp_row *row)
{
	struct op_pair key = key_of(op_context_at(tables, row->context));
	uint32_t thread = op_pairs_find(&idle->threads, key.first, key.second);

	if (!thread)
		return 0;

	const struct thread_time *time = &g_array_index(idle->times, struct thread_time, thread);
	bool is_idle = time->blocked_ns == time->all_ns ||
		       op_percent(time->longest_place_ns, time->all_ns) >= IDLE_PERCENT;

	return is_idle ? thread : 0;
}

struct pp_set_aside pp_idle_remove_rows(const struct pp_idle *idle, const struct op_tables *tables,
					GArray *rows)
{
	g_autofree bool *is_counted = g_new0(bool, idle->threads.count + 1);
	struct pp_set_aside aside = { 0 };
	guint kept = 0;

	if (!idle->threads.count)
		return aside;
	PP_EACH_ROW_IN(const, row, rows) {
		uint32_t thread = find_idle_thread(idle, tables, row);

		aside.all_ns += row->cost.weight;
		aside.ns += thread ? row->cost.weight : 0;
		aside.threads += thread && !is_counted[thread];
		is_counted[thread] = true;
	}
	if (aside.ns == aside.all_ns)
		return (struct pp_set_aside){ 0 };
	PP_EACH_ROW_IN(const, row, rows) {
		if (!find_idle_thread(idle, tables, row))
			g_array_index(rows, struct pp_row, kept++) = *row;
	}
	g_array_set_size(rows, kept);
	return aside;
}

char *pp_describe_set_aside(const struct pp_profile *profile)
{
	struct pp_set_aside aside = profile->set_aside;

	if (!aside.threads)
		return NULL;
	return g_strdup_printf("%u idle thread%s, with %.3f of the %.3f ms of wall-time",
			       aside.threads, aside.threads == 1 ? "" : "s",
			       (double)aside.ns / OP_MILLISECOND,
			       (double)aside.all_ns / OP_MILLISECOND);
}
