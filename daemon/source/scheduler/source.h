/* The source of wake-ups, and of the stacks and the reasons of waits. It needs the right to use
 * BPF. */
#pragma once

#include "daemon/source/source.h"

/*
 * Returns NULL if BPF cannot be used. Otherwise it sets the tap of @options, which must outlive the
 * source. The source that drains the tap must be freed first.
 */
struct opd_source *opd_scheduler_source_open(struct opd_source_options *options);
