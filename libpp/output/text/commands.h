/* Shortens the command lines of a table to the words that tell its rows apart. */
#pragma once

#include "libop/store/schema.h"

struct pp_commands;

struct pp_commands *pp_commands_new(void);
void pp_commands_free(struct pp_commands *commands);
OP_DEFINE_AUTO(pp_commands, pp_commands_free)

/* Announces the @process of a row. All rows are announced before any is shortened. */
void pp_commands_add(struct pp_commands *commands, const struct op_process *process);

/*
 * Returns the title or else the command of @process, which must have one, in a form that takes at
 * most @width characters once it is escaped.
 */
char *pp_commands_shorten(const struct pp_commands *commands, const struct op_process *process,
			  size_t width);

/* Returns the title or else the command of @process, which may be NULL, or NULL if it has none. */
static inline const char *pp_command_text(const struct op_process *process)
{
	if (!process)
		return NULL;
	return process->title ? process->title : process->command;
}
