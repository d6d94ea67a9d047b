/* Works out levels, such as live bytes, from their stored changes. levels.c has the model. */
#pragma once

#include "libop/store/schema.h"

/* What a level is kept for. The ids are the caller's. */
struct pp_level_key {
	uint32_t series, context, stack;
};

/* Takes a change of a level at @time. The changes up to any time add up to the level then. */
typedef void pp_level_sink(void *data, struct pp_level_key key, uint64_t time, int64_t change);

struct pp_levels;

struct pp_levels *pp_levels_new(pp_level_sink *sink, void *data);
void pp_levels_free(struct pp_levels *levels);

/*
 * Turns to the file @path with @header, which the next two functions then refer to. @recording is
 * its recording's id, and equal ids are equal pointers.
 */
void pp_levels_turn_to(struct pp_levels *levels, const char *recording,
		       const struct op_header *header, const char *path);

/* Takes a stored change. */
void pp_levels_change(struct pp_levels *levels, struct pp_level_key key, uint64_t time,
		      int64_t change);

/* Notes that the recording has gone on until @time. */
void pp_levels_reach(struct pp_levels *levels, uint64_t time);

/*
 * Brings the levels of each recording to 0 if another began after it. They fall @delay_ns after its
 * end, or at that beginning if it is sooner. The next call must be to pp_levels_turn_to().
 */
void pp_levels_end_earlier(struct pp_levels *levels, uint64_t delay_ns);
