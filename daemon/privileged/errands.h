/* All that a recorder's broker does for its parser, beyond reading files and writing the store. */
#pragma once

#include "libop/privilege/broker.h"

extern const struct op_errand_rule opd_recorder_errands[];
