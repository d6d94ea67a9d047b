/* One event's series of sample files. Times here are in nanoseconds since 1970. */
#pragma once

#include "daemon/collect/examiner.h"
#include "libop/store/account.h"
#include "libop/store/kinds/kind.h"

struct opd_series_options {
	struct op_store *store;
	const char *session;
	uint64_t run; /* The number of this run in the session, which every row carries. */
	/* A segment ends at this age or size. 0, or more than the usual limit, gives that limit. */
	uint64_t segment_ns, segment_bytes;
	size_t segment_memory; /* If not 0, one that is no longer young ends when it takes so much.
				*/
	bool waits_for_names;  /* No samples are lost meanwhile, so every flush may wait. */
};

/* What is added to a row: a sample whose addresses have been located, or a kind's own values. */
struct opd_located_sample {
	uint64_t time;
	const uint64_t *values; /* One for each column of the header. */

	const struct opd_location *frames; /* The leaf first. */
	size_t depth;
	/* When the stack was taken, on the clock of the records. It identifies generated code. */
	uint64_t record_time;
	/*
	 * 0, or a small number that always comes with the same @frames, so that they are interned
	 * once for each segment. Generated code in such frames must have been identified already,
	 * by opd_jit_offset(), and @record_time is not used.
	 */
	uint32_t stack_key;

	/* Samples with equal keys have equal contexts, so @describe is called once for them. */
	uint64_t context_key[2];
	void (*describe)(const void *data, struct op_context *context);
	const void *data;
};

struct opd_series;

/* The arguments must outlive the series. Its first file is created by the first use. */
struct opd_series *opd_series_new(const struct opd_series_options *options,
				  const struct op_header *header, struct opd_examiner *examiner);
void opd_series_free(struct opd_series *series);

/* Adds @sample to its row, and to the account. */
void opd_series_add(struct opd_series *series, const struct opd_located_sample *sample);

/*
 * For a series with OP_TIME_COLUMN. At each flush, the new rows get their time from @cycle_ns,
 * which has a double for each CPU. Where that is 0 or missing, they get none.
 */
void opd_series_set_speeds(struct opd_series *series, GArray *cycle_ns);

/* Stores @mark, under the run of the series. */
void opd_series_add_mark(struct opd_series *series, struct op_mark mark);

/* Stores @process at @time. Returns false if the series cannot write at present. */
bool opd_series_add_process(struct opd_series *series, uint64_t time,
			    const struct op_process *process);

/* Returns how many of its segments have ended. */
uint64_t opd_series_ended_files(const struct opd_series *series);

/* Stores @stretch under the context of @labelled, of which nothing else is read. */
void opd_series_add_stretch(struct opd_series *series, struct op_stretch stretch,
			    const struct opd_located_sample *labelled);

/* Adds @amount to @counter of the account. */
void opd_series_count(struct opd_series *series, uint64_t time, enum op_counter counter,
		      uint64_t amount);

/* Names generated code: frames with the offset @from in @image are at the offset @to, in @code. */
void opd_series_name_code(struct opd_series *series, uint64_t time, struct opd_image *image,
			  uint64_t from, uint64_t to, const struct op_stored_code *code);

/*
 * Writes what is new, and ends the segment if @end is set or it is large or old at @time. The
 * samples of a failed write, and all until the next success, are counted as lost.
 * OP_ERROR_NO_SESSION means that the session was deleted. With @end, it waits until the sampled
 * files have been examined.
 */
bool opd_series_flush(struct opd_series *series, uint64_t time, bool end, GError **error);

/* Whether a series with levels should begin another segment at @time. It never does by itself. */
bool opd_series_is_due(const struct opd_series *series, uint64_t time);

/* Has it do so. If that returns true, the caller must store the levels as rises from 0. */
bool opd_series_rotate(struct opd_series *series, uint64_t time);

/* Returns the counters so far, of all segments. */
const struct op_account *opd_series_account(const struct opd_series *series);
