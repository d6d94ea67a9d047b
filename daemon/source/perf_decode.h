/* Decodes the records that perf_event writes. */
#pragma once

#include <linux/perf_event.h>

#include "daemon/record.h"

/*
 * Decodes the record in @bytes, which an event with @attr wrote. Pointers in @record lead into
 * @bytes. Returns false for a malformed record, and for kinds that the collector has no use for.
 * A loss is always OPD_LOST_SAMPLES, and the caller sets the event.
 */
bool opd_perf_decode(const struct perf_event_attr *attr, const void *bytes, size_t size,
		     struct opd_record *record);
