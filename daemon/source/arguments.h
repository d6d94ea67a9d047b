/* The source of OPD_ARGUMENTS: what /proc shows as the command line of each new process. */
#pragma once

#include "daemon/source/source.h"

struct opd_source *opd_arguments_source_new(void);

/*
 * Sets the text of @record, and what goes with it, from the @size @bytes of a file "cmdline". The
 * text has no secrets, and only the whole words among the first @most bytes. Returns it for
 * g_free(), or NULL if there is no such word.
 */
char *opd_describe_arguments(struct opd_record *record, const char *bytes, size_t size,
			     size_t most);
