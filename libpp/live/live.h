/* A profile that keeps up with its sessions while they are recorded, reset and rolled up. */
#pragma once

#include "libpp/profile/calls.h"
#include "libpp/profile/loader.h"

/* What rows keep apart. A row that joins several has the stack and context of the first. */
enum pp_grain {
	PP_GRAIN_STACK,	   /* Everything but time. */
	PP_GRAIN_FUNCTION, /* The application, and the function that was sampled. */
	PP_GRAIN_THREAD,   /* The host, the service, the process and the thread. */
	PP_GRAINS
};

/* The whole session, summed at one grain. */
struct pp_sums {
	GArray *rows;	      /* struct pp_row of all series, without a class. */
	struct op_pairs keys; /* From what the grain keeps apart to the index of a row plus 1. */
};

struct pp_live {
	struct pp_request request;
	struct pp_calls_options options;
	uint64_t window_ns; /* How long samples count as recent. */

	/* These three are NULL while there is no session, and are made anew if it is replaced. */
	struct pp_profile *profile;
	const struct pp_rows *shown; /* The rows of the last pp_live_show(). */
	struct pp_calls *calls;	     /* The resolved stacks of @shown. */

	/* These describe the last update. */
	GError *error;	       /* Why there is no session, or none of its samples is selected. */
	bool is_growing;       /* The session is being recorded. */
	bool has_changed;      /* If false, what was shown before still holds. */
	size_t first_series;   /* The index of the series that the latest recording named first. */
	unsigned files;	       /* How many files are selected. */
	unsigned unread_files; /* How many of them are left for the next update. */

	/* The rest is private. */
	struct pp_cursor *cursor;
	struct pp_rejected rejected;
	struct pp_loader *loader;
	GArray *recent; /* struct pp_row with their times, for the buckets in the window. */
	struct pp_sums sums[PP_GRAINS];
	bool has_coarse_sums; /* The sums by function and by thread have been built. */
	uint64_t start;	      /* When the latest recording began. */
	uint64_t first_event; /* The lowest index among the events of that recording. */
};

/* Reads nothing yet. What @request points to must outlive the result. */
struct pp_live *pp_live_new(const struct pp_request *request,
			    const struct pp_calls_options *options, uint64_t window_ns);
void pp_live_free(struct pp_live *live);

/*
 * Reads the blocks that were written since the last call, and no others. After @timeout_ns it
 * begins no further file, and counts those as unread. It always begins at least one.
 */
void pp_live_update(struct pp_live *live, uint64_t timeout_ns);

/*
 * Selects one class as the shown rows: the recent samples of the series with @index, or all of
 * them. A level has no recent ones. The rows are at least as fine as @grain, and the calls are
 * turned to them.
 */
void pp_live_show(struct pp_live *live, size_t index, bool only_recent, enum pp_grain grain);

/* The recent samples a second of the series with @index. */
double pp_live_rate(const struct pp_live *live, size_t index);
