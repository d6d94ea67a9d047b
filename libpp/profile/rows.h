/*
 * A selection of rows is what every view reads. A row is the cost of one stack in one context. The
 * rows are divided into classes, which are the columns of a report.
 *
 * A selection's totals are always the sum of its rows, class by class, and a selection that has
 * been handed on never changes. To narrow one, make another with pp_rows_where(). The new one has
 * the same classes, even those that are left without rows, so its columns line up with the first
 * one's.
 */
#pragma once

#include "libpp/profile/cost.h"
#include "libpp/profile/profile.h"

/* A column of a report. */
struct pp_class {
	const struct pp_series *series;
	unsigned labels; /* Which of the process, the thread and the CPU it is confined to. */
	uint64_t pid, tid, cpu;
};

struct pp_row {
	const char *application; /* Equal names are equal pointers. */
	uint32_t context;	 /* It has only the labels that were asked for. */
	uint32_t stack;
	uint32_t series_index; /* Into the series of the profile. */
	uint32_t class_index;  /* Into the classes of the selection that holds the row. */
	uint64_t time;	       /* The start of its bucket, or 0 unless the time is retained. */
	struct pp_cost cost;
	struct op_timed timed; /* A part of @cost as it was stored. Only pp_weigh_row() reads it. */
};

/* Adds the cost of @part to that of @sum. Neither has been weighed yet. */
static inline void pp_row_add(struct pp_row *sum, const struct pp_row *part)
{
	pp_cost_add(&sum->cost, part->cost);
	sum->timed.cycles += part->timed.cycles;
	sum->timed.ns += part->timed.ns;
}

struct pp_rows {
	const struct pp_profile *profile;
	GArray *items; /* struct pp_row */
	struct pp_class *classes;
	size_t class_count;
	struct pp_cost *totals; /* By class. */
};

/* Returns a selection of @profile with a copy of @classes, and no rows yet. */
struct pp_rows *pp_rows_new(const struct pp_profile *profile, const struct pp_class *classes,
			    size_t class_count);

/* Adds a copy of @row to @rows, and its cost to their totals. */
void pp_rows_add(struct pp_rows *rows, const struct pp_row *row);

/* Makes @items, an array of struct pp_row, the rows of the empty @rows, which then own it. */
void pp_rows_adopt(struct pp_rows *rows, GArray *items);

const struct pp_rows *pp_rows_ref(const struct pp_rows *rows);
void pp_rows_unref(const struct pp_rows *rows);
OP_DEFINE_AUTO(pp_rows, pp_rows_unref)

typedef bool pp_row_test(const struct pp_rows *rows, const struct pp_row *row, const void *data);

/* Returns the rows of @from that @keep accepts, in their order and with their own totals. */
struct pp_rows *pp_rows_where(const struct pp_rows *from, pp_row_test *keep, const void *data);

/* An empty cost for each class of @rows, which knows its measure. */
struct pp_cost *pp_new_totals(const struct pp_rows *rows);

/* For each frame of the profile, by id, whether it is on the stack of one of @rows. */
bool *pp_rows_sampled_frames(const struct pp_rows *rows);

/* Fails, naming the events, unless all classes of @rows are of one. */
bool pp_rows_check_one_event(const struct pp_rows *rows, GError **error);

static inline const struct pp_class *pp_class_at(const struct pp_rows *rows, size_t index)
{
	return &rows->classes[index];
}

/* The frame that @row was sampled in. */
static inline uint32_t pp_row_frame(const struct pp_profile *profile, const struct pp_row *row)
{
	return op_stack_frame(profile->tables, row->stack);
}

/* When the bucket of @row ends. The row must have its time, and not that of a slice. */
static inline uint64_t pp_row_end(const struct pp_profile *profile, const struct pp_row *row)
{
	const struct pp_series *series = profile->series->pdata[row->series_index];

	return pp_recorded_bucket_end(&series->recorded, row->time);
}

/* Visits each struct pp_row of a GArray. @qualifier is const, or empty for the array's owner. */
#define PP_EACH_ROW_IN(qualifier, row, array)                                                      \
	for (qualifier struct pp_row *row = (qualifier struct pp_row *)(void *)(array)->data;      \
	     (array)->len && row < &g_array_index(array, struct pp_row, (array)->len); row++)

#define PP_EACH_ROW(row, rows) PP_EACH_ROW_IN(const, row, (rows)->items)
