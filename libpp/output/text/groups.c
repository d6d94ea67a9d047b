#include "libpp/output/text/groups.h"

#include <inttypes.h>

#include "libpp/output/text/processes.h"

static void write_titles(struct pp_text *text, const struct pp_groups *groups,
			 const struct pp_process_columns *processes)
{
	const struct pp_grouping *by = groups->by;

	pp_text_describe(text->out, groups->rows, "");
	for (size_t i = 0; i < groups->rows->class_count; i++) {
		pp_text_cost_titles(text, NULL, groups->totals[i]);
		pp_text_cores_title(text, groups->rows, i);
	}
	if (processes)
		pp_write_process_titles(text, processes);
	if (!processes && by->number_title)
		pp_text_cell(text, by->lists_lines ? PP_SOURCE_WIDTH : PP_NUMBER_WIDTH,
			     by->number_title);
	if (!processes && by->name_title)
		pp_text_cell(text, 0, by->name_title);
	pp_text_end_line(text);
}

static void write_source_line(struct pp_text *text, const struct pp_group *group)
{
	struct pp_source source = { .file = group->name, .line = (unsigned)MAX(group->number, 0) };

	pp_text_source(text, source);
	pp_text_column(text, 0, "%s%s", group->function->name, pp_function_suffix(group->function));
}

static void write_number(struct pp_text *text, int64_t number)
{
	if (number < 0)
		pp_text_cell(text, PP_NUMBER_WIDTH, "-");
	else
		pp_text_column(text, PP_NUMBER_WIDTH, "%" PRId64, number);
}

static void write_name(struct pp_text *text, const struct pp_grouping *by, const char *name)
{
	if (!name)
		pp_text_cell(text, 0, by->no_name);
	else
		pp_text_cell(text, 0, by->shortens_names ? pp_text_path(text, name) : name);
}

static void write_key(struct pp_text *text, const struct pp_grouping *by,
		      const struct pp_group *group)
{
	if (by->lists_lines) {
		write_source_line(text, group);
		return;
	}
	if (by->number_title)
		write_number(text, group->number);
	if (by->name_title)
		write_name(text, by, group->name);
}

void pp_write_groups(struct pp_text *text, const struct pp_groups *groups)
{
	OP_AUTO(pp_process_columns) processes = pp_process_columns_new(text, groups);

	if (!text->no_header)
		write_titles(text, groups, processes);
	OP_EACH(struct pp_group, group, groups->list) {
		for (size_t i = 0; i < groups->rows->class_count; i++) {
			pp_text_cost(text, group->counts[i], groups->totals[i]);
			pp_text_cores(text, groups->rows, i, group->counts[i], group->host);
		}
		if (processes)
			pp_write_process(text, processes, group);
		else
			write_key(text, groups->by, group);
		pp_text_end_line(text);
	}
}
