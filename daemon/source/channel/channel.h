/* The source that reads the memory which is shared with the runtime in a launched command. */
#pragma once

#include "daemon/source/source.h"

/* Makes the memory. The command is forked afterwards, since it needs the address. */
struct opd_source *opd_channel_open(const struct opd_source_options *options, GError **error);

/* Returns the descriptor of the memory of @source, which is a channel. */
int opd_channel_fd(const struct opd_source *source);

/* Whether any program has told something through the channel @source. */
bool opd_channel_was_used(const struct opd_source *source);

/* Returns the value of OPR_CHANNEL_VARIABLE that leads a program to that descriptor in @holder. */
char *opd_channel_address(const struct opd_source *source, pid_t holder);
