/* Sorts large tables by address or time, several times as fast as a sort by comparison. */
#pragma once

#include "libop/base.h"

/* Sorts items that begin with a uint64_t key. Those with equal keys keep their order. */
void op_sort_by_key(GArray *items);
