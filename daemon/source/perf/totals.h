/* The part of a recording's account that no record gives, and that is read as totals. */
#pragma once

#include "daemon/source/perf/rings.h"
#include "daemon/source/source.h"

struct opd_totals;

/* Starts to count from now, and reports to @collector. The arguments must outlive the result. */
struct opd_totals *opd_totals_start(const struct opd_source_options *options,
				    const struct opd_rings *rings, struct opd_collector *collector);
void opd_totals_free(struct opd_totals *totals);

/* Takes note of a record that the collector is about to get. */
void opd_totals_observe(struct opd_totals *totals, const struct opd_record *record);

/* Adds what @ring has counted since its last reading, and the samples that it has @skipped. */
void opd_totals_add_reading(struct opd_totals *totals, struct opd_ring *ring,
			    struct opd_reading reading, uint64_t skipped);

/* Reads the CPU time of the target from /proc, after the readings of all rings were added. */
void opd_totals_read_usage(struct opd_totals *totals);

/* The target is known to have used at least @usage since the start. */
void opd_totals_raise_usage(struct opd_totals *totals, struct opd_cpu_usage usage);

/* Gives the collector what each total has grown by. The recording has lasted for @wall_ns. */
void opd_totals_report(struct opd_totals *totals, uint64_t wall_ns);
