/* When a series was being recorded, within the selected time. recorded.c has the model. */
#pragma once

#include "libop/pairs.h"
#include "libpp/profile/request.h"

struct pp_recorded {
	GArray *stretches;     /* struct pp_window. Those of several recordings may overlap. */
	struct pp_window span; /* From the first to the last of those moments. */
	/* By round slice, the samples that were taken and not stored. Empty without such slices. */
	GArray *missed;
	GHashTable *hosts; /* The stretches of each host, by its name. */

	/* The rest is its own. */
	struct op_pairs recordings;
	GArray *ends;	      /* By the id of a recording, where its wall time so far ends. */
	GArray *long_buckets; /* The stretches of rows whose buckets are longer than usual. */
};

struct pp_recorded pp_recorded_new(void);
void pp_recorded_clear(struct pp_recorded *recorded);

/* What one file counted in one bucket. */
struct pp_bucket_count {
	const struct op_header *header;
	const char *recording; /* Equal ids are equal pointers. */
	uint64_t time, amount;
	enum op_counter counter;
};

/* Takes from @count what it tells of the time in @window. */
void pp_recorded_count(struct pp_recorded *recorded, const struct pp_bucket_count *count,
		       const struct pp_request *request, struct pp_window window);

/* Remembers that a row begins at @time, in a bucket of @length. */
void pp_recorded_add_bucket(struct pp_recorded *recorded, uint64_t time, uint64_t length);

/* Returns when the bucket ends that was added for @time. */
uint64_t pp_recorded_bucket_end(const struct pp_recorded *recorded, uint64_t time);

/* Sorts @stretches, an array of struct pp_window, and joins those that touch. */
void pp_join_stretches(GArray *stretches);

/* Returns how much of @window the joined @stretches cover. */
uint64_t pp_time_within(const GArray *stretches, struct pp_window window);
