/*
 * Guesses whether a recording will meet Python, so that the BPF program can be there before the
 * first sample. A wrong guess only moves the load, and frames are read from outside until then.
 */
#pragma once

#include "libop/base.h"

/* Whether the shell's line @command speaks of Python, or names a script that does. */
bool opd_command_suggests_python(const char *command);

/* Whether one of the uint32_t @pids runs a program with Python in its name. */
bool opd_processes_suggest_python(const GArray *pids);
