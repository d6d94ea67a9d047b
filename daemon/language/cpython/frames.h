/* Gives the Python frames of a sample, each at the call of the eval loop that runs it. */
#pragma once

#include "daemon/language/cpython/loops.h"

/* A flat recording needs this many frames of a capture, since some are the interpreter's own. */
#define OPD_CPYTHON_FLAT_FRAMES 4

void opd_cpython_give_frames(const struct opd_cpython_loops *loops, struct opd_script_sink *sink);
