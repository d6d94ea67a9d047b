/* Reads from /proc what the records of a running process would have said. */
#pragma once

#include "daemon/record.h"

/* Passes each executable mapping of @tid to @found, as a record of time 0. False if it has none. */
bool opd_scan_mappings(uint32_t pid, uint32_t tid,
		       void (*found)(void *data, const struct opd_record *record), void *data);
