/*
 * Lets a kind store a row long after its stack was taken. A wait is stored when it ends, and a leak
 * when its process does. By then the thread may have other labels, the library may be unmapped, and
 * the series may have begun a new file. So the kind makes a row key at once, and adds values under
 * that key whenever it has them.
 *
 * Times are on the clock of the records. Rows go to the recording's first series.
 */
#pragma once

#include "daemon/collect/recording.h"

/* A stack and its labels. A key stays valid for the whole recording. */
struct opd_row_key {
	uint32_t stack;
	uint32_t labels; /* All labels but the iteration, of which there is no end. */
	uint64_t iteration;
};

struct opd_deferred_rows;

/* @recording must outlive the result. */
struct opd_deferred_rows *opd_deferred_rows_new(const struct opd_recording *recording);
void opd_deferred_rows_free(struct opd_deferred_rows *rows);

/* Returns the id of @stack, which was taken at @time. No id is 0. */
uint32_t opd_deferred_rows_intern(struct opd_deferred_rows *rows, struct opd_stack stack,
				  uint64_t time);

/* Returns the id of the stack whose only frame is @placeholder, one of OP_PLACEHOLDER_*. */
uint32_t opd_deferred_rows_placeholder(struct opd_deferred_rows *rows, const char *placeholder);

/* Returns the id of @stack with @placeholder as one more frame, its innermost. */
uint32_t opd_deferred_rows_top(struct opd_deferred_rows *rows, uint32_t stack,
			       const char *placeholder);

/* Returns the stack that has the frames of @inner inside those of @outer. */
uint32_t opd_deferred_rows_join(struct opd_deferred_rows *rows, uint32_t outer, uint32_t inner);

/* These turn the labels of a key into a context and back, for a kind that adds labels of its own.
 */
const struct op_context *opd_deferred_rows_labels(const struct opd_deferred_rows *rows,
						  uint32_t labels);
uint32_t opd_deferred_rows_intern_labels(struct opd_deferred_rows *rows,
					 const struct op_context *context);

/* Returns the key for the stack with the id @stack and the labels that @thread has now. */
struct opd_row_key opd_deferred_rows_key(struct opd_deferred_rows *rows,
					 const struct opd_thread *thread, uint32_t stack);

/* Adds @values, one for each column, to the row of @key in the bucket that holds @time. */
void opd_deferred_rows_add(struct opd_deferred_rows *rows, uint64_t time, struct opd_row_key key,
			   const uint64_t *values);

/* Stores @stretch, whose context is the labels of a key. */
void opd_deferred_rows_add_stretch(struct opd_deferred_rows *rows, struct op_stretch stretch);
