/* The numbers take as little room as they can, and the command gets the rest of the line. */

#include "libpp/output/text/processes.h"

#include <inttypes.h>

#include "libpp/output/text/commands.h"

#define USUAL_LINE 80
#define NARROWEST_COMMAND 28
#define PERCENT_WIDTH 9

enum column {
	PID,
	PARENT,
	START,
	END,
	COLUMNS
};

static const char *const titles[COLUMNS] = { "tgid", "parent", "start", "end" };

struct pp_process_columns {
	size_t widths[COLUMNS], command_width;
	struct pp_commands *commands;
};

/* Times are in seconds from the start of the process's own recording. */
static struct pp_figure format_cell(const struct pp_group *group, enum column column)
{
	static const struct op_process unknown;
	const struct op_process *process = group->process ? group->process : &unknown;
	const uint64_t values[COLUMNS] = { [PID] = (uint64_t)MAX(group->number, 0),
					   [PARENT] = process->parent,
					   [START] = process->since,
					   [END] = process->end };
	uint64_t ms = op_sub_saturating(values[column], process->origin) / OP_MILLISECOND;
	struct pp_figure cell = { .text = "-" };

	if (values[column] && column >= START)
		g_snprintf(cell.text, sizeof(cell.text), "%" PRIu64 ".%03u", ms / 1000,
			   (unsigned)(ms % 1000));
	else if (values[column])
		g_snprintf(cell.text, sizeof(cell.text), "%" PRIu64, values[column]);
	return cell;
}

static bool has_processes(const struct pp_groups *groups)
{
	OP_EACH(struct pp_group, group, groups->list) {
		if (group->process)
			return true;
	}
	return false;
}

struct pp_process_columns *pp_process_columns_new(const struct pp_text *text,
						  const struct pp_groups *groups)
{
	if (!has_processes(groups))
		return NULL;

	struct pp_process_columns *columns = g_new0(struct pp_process_columns, 1);
	size_t used = 0;

	columns->commands = pp_commands_new();
	for (enum column column = 0; column < COLUMNS; column++) {
		size_t width = strlen(titles[column]);

		OP_EACH(struct pp_group, group, groups->list)
			width = MAX(width, strlen(format_cell(group, column).text));
		used += columns->widths[column] = width + 1;
	}
	for (size_t i = 0; i < groups->rows->class_count; i++)
		used += pp_figure_width(groups->totals[i]) +
			(pp_cost_adds_up(groups->totals[i]) ? PERCENT_WIDTH : 0);
	columns->command_width = MAX(
		op_sub_saturating(text->width ? text->width : USUAL_LINE, used), NARROWEST_COMMAND);
	for (guint i = 0; !text->long_names && i < groups->list->len; i++)
		pp_commands_add(columns->commands,
				((const struct pp_group *)groups->list->pdata[i])->process);
	return columns;
}

void pp_process_columns_free(struct pp_process_columns *columns)
{
	pp_commands_free(columns->commands);
	g_free(columns);
}

void pp_write_process_titles(struct pp_text *text, const struct pp_process_columns *columns)
{
	for (enum column column = 0; column < COLUMNS; column++)
		pp_text_cell(text, columns->widths[column], titles[column]);
	pp_text_cell(text, 0, "command");
}

/* Whether @process is the copy of its parent that lasts from a fork until an exec. */
static bool is_before_exec(const struct op_process *process)
{
	return process && process->parent && process->since == process->start &&
	       process->flags & OP_PROCESS_REPLACED;
}

void pp_write_process(struct pp_text *text, const struct pp_process_columns *columns,
		      const struct pp_group *group)
{
	const struct op_process *process = group->process;
	const char *whole = pp_command_text(process), *program = pp_text_path(text, group->name);

	for (enum column column = 0; column < COLUMNS; column++)
		pp_text_cell(text, columns->widths[column], format_cell(group, column).text);
	if (is_before_exec(process) && !process->title) {
		pp_text_column(text, 0, "%s [fork]", program);
	} else if (!whole) {
		pp_text_column(text, 0, "%s [unknown]", program);
	} else if (text->long_names) {
		pp_text_column(text, 0, "%s%s", whole,
			       !process->title && process->flags & OP_PROCESS_CUT ? " [cut]" : "");
	} else {
		g_autofree char *line =
			pp_commands_shorten(columns->commands, process, columns->command_width);

		pp_text_cell(text, 0, line);
	}
}
