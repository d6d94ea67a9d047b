/*
 * Guesses whether a recording will meet Python. A thread's events inherit the BPF program at its
 * birth or never, so that has to be decided beforehand. After a wrong no, frames are read from
 * outside.
 */
#pragma once

#include "daemon/source/source.h"

/*
 * Whether the shell's line @command speaks of Python or names a script that does, or else whether
 * an attached process has mapped it. False for the system or a cgroup, where it is not needed.
 */
bool opd_expects_python(const struct opd_source_options *options, const char *command);
