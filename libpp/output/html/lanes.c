#include "libpp/output/html/lanes.h"

#include "libpp/output/text/commands.h"
#include "libpp/view/lanes.h"

#define MOST_LANES 2000
#define MOST_STRETCHES 100000
#define NAME_WIDTH 32
#define COMMAND_WIDTH 400
#define MICROSECOND 1000

/* Adds the start and the length of each stretch, and its parts from @first to @last. */
static void add_stretches(json_object *array, const GArray *stretches, uint64_t origin,
			  enum op_stretch_part first, enum op_stretch_part last)
{
	for (guint i = 0; i < stretches->len; i++) {
		const struct op_stretch *stretch = &g_array_index(stretches, struct op_stretch, i);

		pp_page_push(array, (stretch->start - origin) / MICROSECOND);
		pp_page_push(array, (stretch->end - stretch->start) / MICROSECOND);
		for (enum op_stretch_part part = first; part <= last; part++)
			pp_page_push(array, stretch->ns[part] / MICROSECOND);
	}
}

/* Returns the entry whose command names @lane, or NULL if its thread's name does. */
static const struct op_process *naming_process(const struct pp_profile *profile,
					       const struct pp_lane *lane)
{
	const struct op_context *context = pp_lane_context(profile, lane);
	const struct op_process *process =
		op_processes_find(profile->processes, context->pid, context->process_start, NULL);

	return context->tid == context->pid && pp_command_text(process) ? process : NULL;
}

static void add_names(json_object *item, const struct pp_commands *commands,
		      const struct op_process *process)
{
	g_autofree char *name = pp_commands_shorten(commands, process, NAME_WIDTH),
			*command = pp_commands_shorten(commands, process, COMMAND_WIDTH);

	pp_json_text(item, "name", name);
	pp_json_text(item, "command", command);
}

void pp_page_add_lanes(struct pp_page *page, const struct pp_profile *profile,
		       struct pp_window time, pp_context_numberer *number, void *data)
{
	OP_AUTO(pp_lanes) lanes = pp_lanes_new(
		profile, (struct pp_lanes_options){ .time = time,
						    .most_lanes = MOST_LANES,
						    .most_stretches = MOST_STRETCHES });
	OP_AUTO(pp_commands) commands = pp_commands_new();

	if (!lanes->lanes->len)
		return;

	json_object *object = pp_json_object(page->data, "lanes");
	json_object *list = pp_json_array(object, "list");

	pp_json_number(object, "leftOut", lanes->left_out);
	OP_EACH(struct pp_lane, lane, lanes->lanes) {
		if (naming_process(profile, lane))
			pp_commands_add(commands, naming_process(profile, lane));
	}
	OP_EACH(struct pp_lane, lane, lanes->lanes) {
		json_object *item = pp_json_append(list);
		json_object *contexts = pp_json_array(item, "contexts");

		if (naming_process(profile, lane))
			add_names(item, commands, naming_process(profile, lane));
		for (guint i = 0; i < lane->contexts->len; i++)
			pp_page_push(contexts,
				     number(data, g_array_index(lane->contexts, uint32_t, i)));
		add_stretches(pp_json_array(item, "states"), lane->states, time.start,
			      OP_STRETCH_RUNNING, OP_STRETCH_LOST);
		add_stretches(pp_json_array(item, "critical"), lane->critical, time.start,
			      OP_STRETCH_CRITICAL, OP_STRETCH_CRITICAL);
	}
}
