/* Takes passwords and tokens out of command lines, before they are stored or shown. */
#pragma once

#include "libop/base.h"

#define OP_MASK "***"

/*
 * Returns the shell text @command with OP_MASK for each secret. Words without one stay exactly as
 * they are, and masking the result again changes nothing. One mask stands for all words
 * after the first 256 KiB.
 */
char *op_mask_secrets(const char *command);

/*
 * Returns the @title of a process without its secrets. A title has no quotes to show where a secret
 * ends, so all that follows the first one may be left out.
 */
char *op_mask_title(const char *title);

/* Returns the NULL-terminated @argv as one line for people: quoted, and with its secrets masked. */
char *op_describe_command(const char *const *argv);
