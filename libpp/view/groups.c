#include "libpp/view/groups.h"

#include "libop/text.h"
#include "libpp/profile/focus.h"
#include "libpp/profile/function_patterns.h"

#define UNKNOWN "(unknown)"

static const struct op_context *context_of(const struct pp_calls *calls, const struct pp_row *row)
{
	return op_context_at(calls->profile->tables, row->context);
}

/* Contexts and line tables have 0 for a number that is not known. */
static int64_t if_known(uint64_t number)
{
	return number ? (int64_t)number : PP_NO_NUMBER;
}

static struct pp_group by_process(const struct pp_calls *calls, const struct pp_row *row)
{
	const struct op_context *context = context_of(calls, row);

	return (struct pp_group){ .number = if_known(context->pid),
				  .name = context->application,
				  .process = pp_find_process(calls->profile, context) };
}

static struct pp_group by_thread(const struct pp_calls *calls, const struct pp_row *row)
{
	const struct op_context *context = context_of(calls, row);

	return (struct pp_group){ .number = if_known(context->tid), .name = context->thread_name };
}

static struct pp_group by_cpu(const struct pp_calls *calls, const struct pp_row *row)
{
	uint64_t cpu_plus_one = context_of(calls, row)->cpu_plus_one;

	return (struct pp_group){ .number = cpu_plus_one ? (int64_t)(cpu_plus_one - 1)
							 : PP_NO_NUMBER };
}

static struct pp_group by_cgroup(const struct pp_calls *calls, const struct pp_row *row)
{
	return (struct pp_group){ .number = PP_NO_NUMBER, .name = context_of(calls, row)->cgroup };
}

static struct pp_group by_service(const struct pp_calls *calls, const struct pp_row *row)
{
	return (struct pp_group){ .number = PP_NO_NUMBER, .name = context_of(calls, row)->service };
}

static struct pp_group by_instance(const struct pp_calls *calls, const struct pp_row *row)
{
	return (struct pp_group){ .number = PP_NO_NUMBER,
				  .name = context_of(calls, row)->instance };
}

static struct pp_group by_host(const struct pp_calls *calls, const struct pp_row *row)
{
	const char *host = context_of(calls, row)->host;

	return (struct pp_group){ .number = PP_NO_NUMBER, .name = host, .host = host };
}

/* A context has its nested ranges on a line each, the outermost first. */
static struct pp_group by_range(const struct pp_calls *calls, const struct pp_row *row)
{
	const char *ranges = context_of(calls, row)->range;

	if (!ranges)
		return (struct pp_group){ .number = PP_NO_NUMBER };

	g_autoptr(GString) name = g_string_new(ranges);

	g_string_replace(name, "\n", " > ", 0);
	return (struct pp_group){ .number = PP_NO_NUMBER,
				  .name = g_string_chunk_insert_const(calls->strings, name->str) };
}

static struct pp_group by_line(const struct pp_calls *calls, const struct pp_row *row)
{
	const struct pp_profile *profile = calls->profile;
	const struct pp_function *function = pp_call_function(calls, pp_row_call(calls, row));
	struct pp_source source = pp_image_line(
		function->image, pp_frame_address(profile, pp_row_frame(profile, row)));
	struct pp_group group = { .number = if_known(source.line), .function = function };

	/* A header is one file, whichever image it was compiled into. */
	if (source.file)
		group.name = g_string_chunk_insert_const(calls->strings, source.file);
	return group;
}

static struct pp_group by_file(const struct pp_calls *calls, const struct pp_row *row)
{
	return (struct pp_group){ .number = PP_NO_NUMBER, .name = by_line(calls, row).name };
}

const struct pp_grouping pp_groupings[] = {
	{ .name = "time" },
	{
		.name = "process",
		.labels = PP_LABEL_PROCESS | PP_LABEL_COMMAND,
		.group_of = by_process,
		.number_title = "tgid",
		.name_title = "app name",
		.no_name = UNKNOWN,
		.shortens_names = true,
	},
	{
		.name = "thread",
		.labels = PP_LABEL_PROCESS | PP_LABEL_THREAD,
		.group_of = by_thread,
		.number_title = "tid",
		.name_title = "thread name",
		.no_name = UNKNOWN,
	},
	{
		.name = "cpu",
		.labels = PP_LABEL_CPU,
		.group_of = by_cpu,
		.number_title = "cpu",
	},
	{
		.name = "cgroup",
		.labels = PP_LABEL_CGROUP,
		.group_of = by_cgroup,
		.name_title = "cgroup",
		.no_name = UNKNOWN,
	},
	{
		.name = "service",
		.labels = PP_LABEL_SERVICE,
		.group_of = by_service,
		.name_title = "service",
		.shows_cores = true,
		.no_name = UNKNOWN,
	},
	{
		.name = "instance",
		.labels = PP_LABEL_INSTANCE,
		.group_of = by_instance,
		.name_title = "instance",
		.shows_cores = true,
		.no_name = "(none)",
	},
	{
		.name = "host",
		.labels = PP_LABEL_HOST,
		.group_of = by_host,
		.name_title = "host",
		.shows_cores = true,
		.no_name = UNKNOWN,
	},
	{
		.name = "range",
		.labels = PP_LABEL_RANGE,
		.group_of = by_range,
		.name_title = "range",
		.no_name = PP_NO_RANGE,
	},
	{
		.name = "file",
		.group_of = by_file,
		.name_title = "source file",
		.no_name = PP_NO_LOCATION,
	},
	{
		.name = "line",
		.inlines = true,
		.group_of = by_line,
		.number_title = "linenr info",
		.name_title = "symbol name",
		.lists_lines = true,
	},
	{ 0 },
};

const struct pp_grouping *pp_parse_grouping(const char *text, const char *what, GError **error)
{
	const char *names[G_N_ELEMENTS(pp_groupings)];

	for (size_t i = 0; i < G_N_ELEMENTS(pp_groupings); i++)
		names[i] = pp_groupings[i].name;

	int choice = op_parse_choice(text, what, names, error);

	return choice < 0 ? NULL : &pp_groupings[choice];
}

static void free_group(void *group)
{
	g_free(((struct pp_group *)group)->counts);
	g_free(group);
}

static int compare_groups(const void *left, const void *right, void *data)
{
	const struct pp_group *a = *(struct pp_group *const *)left,
			      *b = *(struct pp_group *const *)right;
	const struct pp_symbols_options *options = data;
	int order = pp_costs_compare(a->counts, b->counts, 1);

	order = order ? order : g_strcmp0(a->name, b->name);
	order = order ? order : OP_COMPARE(a->number, b->number);
	return options->reverse ? -order : order;
}

/* @flags has the enum pp_focus_flag bits of each call, for the functions that @options choose. */
static void sum_rows(struct pp_groups *groups, const struct pp_calls *calls, const uint8_t *flags,
		     const struct pp_symbols_options *options)
{
	OP_SCOPED(op_pairs_clear) struct op_pairs places = { 0 }, keys = { 0 };
	uint8_t wanted = options->include ? PP_IN_FOCUS : 0;

	PP_EACH_ROW(row, calls->rows) {
		bool is_included = flags[pp_row_call(calls, row)] == wanted;

		if (is_included || options->whole_totals)
			pp_cost_add(&groups->totals[row->class_index], row->cost);
		if (!is_included)
			continue;

		struct pp_group key = groups->by->group_of(calls, row);
		uint32_t place =
			op_pairs_intern(&places, (uintptr_t)key.name, (uint64_t)key.number);
		const void *detail = key.process ? (const void *)key.process : key.function;
		uint32_t id = op_pairs_intern(&keys, place, (uintptr_t)detail);

		if (id > groups->list->len) {
			key.counts = g_new0(struct pp_cost, calls->rows->class_count);
			g_ptr_array_add(groups->list, g_memdup2(&key, sizeof(key)));
		}

		struct pp_group *group = groups->list->pdata[id - 1];

		pp_cost_add(&group->counts[row->class_index], row->cost);
	}
}

static void round_groups(struct pp_groups *groups)
{
	g_autoptr(GPtrArray) parts = g_ptr_array_new();

	OP_EACH(struct pp_group, group, groups->list)
		g_ptr_array_add(parts, group->counts);
	pp_round_parts(parts, NULL, groups->rows->class_count);
}

static void apply_threshold(struct pp_groups *groups, double percent)
{
	for (guint i = groups->list->len; i--;) {
		const struct pp_group *group = groups->list->pdata[i];

		if (!pp_costs_reach(group->counts, groups->totals, groups->rows->class_count,
				    percent))
			g_ptr_array_remove_index_fast(groups->list, i);
	}
}

struct pp_groups *pp_groups_new(const struct pp_calls *calls, const struct pp_grouping *by,
				const struct pp_symbols_options *options, GError **error)
{
	/*
	 * Without whole stacks, the only calls above a row's own are the functions that its code
	 * was inlined into. So a focus on the chosen functions keeps their lines, inlined ones
	 * included.
	 */
	struct pp_focus choice = { .focus = options->include, .ignore = options->exclude };
	unsigned seen = 0;
	g_autofree uint8_t *functions = pp_flag_functions(calls, &choice);
	g_autofree uint8_t *flags = pp_flag_calls(calls, functions, &seen);

	if (options->include && !(seen & PP_IN_FOCUS)) {
		pp_fail_no_function(calls, "--include-symbols", options->include, error);
		return NULL;
	}
	pp_note_unmatched_choices(calls, options);

	struct pp_groups *groups = g_new(struct pp_groups, 1);

	*groups = (struct pp_groups){
		.rows = calls->rows,
		.by = by,
		.list = g_ptr_array_new_with_free_func(free_group),
		.totals = pp_new_totals(calls->rows),
	};
	sum_rows(groups, calls, flags, options);
	round_groups(groups);
	apply_threshold(groups, options->threshold);
	g_ptr_array_sort_with_data(groups->list, compare_groups, (void *)options);
	return groups;
}

void pp_groups_free(struct pp_groups *groups)
{
	g_ptr_array_unref(groups->list);
	g_free(groups->totals);
	g_free(groups);
}
