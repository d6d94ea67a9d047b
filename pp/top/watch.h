/* The samples on the live screen: which session, which series, and which stretch of time. */
#pragma once

#include "libpp/live/live.h"

enum top_span {
	TOP_SPAN_AUTOMATIC, /* Recent samples while the session grows, and otherwise all. */
	TOP_SPAN_RECENT,
	TOP_SPAN_WHOLE,
};

/* What stays the same when optop turns to another session. */
struct top_watch_options {
	struct pp_search search;
	enum pp_demangling demangling;
	enum pp_interpreter interpreter;
	uint64_t window_ns; /* How long samples count as recent. */
};

struct top_watch {
	struct top_watch_options options;
	char *directory;
	struct pp_spec *spec;
	struct pp_live *live;
	uint64_t last_bucket;	   /* The latest bucket that has been read. */
	uint64_t last_bucket_seen; /* When that was first read, on the monotonic clock. */

	/* These are the user's choices. */
	bool is_frozen; /* Nothing new is read. */
	enum top_span span;
	size_t steps; /* How far the chosen series is from the latest recording's first. */

	/* These are set by top_watch_show(). */
	const struct pp_series *series; /* NULL if there is nothing to show. */
	size_t index;			/* The index of @series in the profile. */
	bool is_recent;			/* Only recent samples are shown. */
};

/* Turns to the samples of @spec, which it takes, in @directory. */
void top_watch_open(struct top_watch *watch, const char *directory, struct pp_spec *spec);
void top_watch_clear(struct top_watch *watch);

/* Whether it watches the current session of @directory, and no other. */
bool top_watch_is_current(const struct top_watch *watch, const char *directory);

/* Reads what is new, unless it is frozen. After a change, @series is NULL until the next show. */
void top_watch_update(struct top_watch *watch);

/* Selects the rows of the chosen series and span, at least as fine as @grain. */
void top_watch_show(struct top_watch *watch, enum pp_grain grain);

/* Describes the series, the span and their total. */
char *top_watch_summary(const struct top_watch *watch);

/* Describes the sample rate and the losses. */
char *top_watch_rate_and_losses(const struct top_watch *watch);

/* Formats @weight in the unit of the series. */
char *top_watch_figure(const struct top_watch *watch, uint64_t weight);

/* The title of the column of figures. */
const char *top_watch_unit_title(const struct top_watch *watch);

/* Whether the figures add up, unlike a mean or a greatest size, and so have percentages. */
bool top_watch_has_shares(const struct top_watch *watch);

/* What the figures cannot hold yet while recording goes on, or NULL. */
const char *top_watch_caveat(const struct top_watch *watch);
