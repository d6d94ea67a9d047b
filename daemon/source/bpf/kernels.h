/* Which kernels can run the BPF program safely. */
#pragma once

#include "libop/base.h"

/* @release and @version are those of uname(). */
bool opd_bpf_suits_kernel(const char *release, const char *version);
