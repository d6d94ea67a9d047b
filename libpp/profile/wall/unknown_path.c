/*
 * A recorder stores the critical path when its command has ended, and all of it at once. So there
 * is none while it records, if it was killed, or if its target did not end. The wall time that it
 * counted then becomes [unknown path]. So does an outage, which the next recording counts.
 */

#include "libpp/profile/wall/unknown_path.h"

#include "libop/store/kinds/wall.h"

/* Long parts share a budget of buckets, past which each is put in its first. */
#define MOST_BUCKETS_OF_SHORT_PART 64
#define BUCKETS_FOR_LONG_PARTS 100000

struct part {
	struct pp_window time;
	uint64_t bucket_origin, bucket_ns;
	uint64_t run;
	uint32_t recording; /* 0 for an outage. */
	uint32_t series;
};

struct recording {
	uint64_t until; /* Where its wall time so far ends. */
	bool has_path;
	uint64_t filtered; /* The weight that an archive has left out. The path may be in it. */
};

struct pp_unknown_path {
	const struct pp_profile *profile;
	struct op_pairs ids;
	GArray *recordings; /* By their id. */
	GArray *parts;
	/* Of the file that is being read. The recording is 0 unless its path is asked for. */
	uint32_t recording, series;
};

struct pp_unknown_path *pp_unknown_path_new(const struct pp_profile *profile)
{
	struct pp_unknown_path *unknown = g_new(struct pp_unknown_path, 1);

	*unknown = (struct pp_unknown_path){ .profile = profile,
					     .recordings = OP_SLOTS_NEW(struct recording),
					     .parts = OP_SLOTS_NEW(struct part) };
	return unknown;
}

void pp_unknown_path_free(struct pp_unknown_path *unknown)
{
	op_pairs_clear(&unknown->ids);
	g_array_unref(unknown->recordings);
	g_array_unref(unknown->parts);
	g_free(unknown);
}

void pp_unknown_path_begin(struct pp_unknown_path *unknown, const char *recording,
			   const GArray *series)
{
	unknown->recording = 0;
	for (guint i = 0; i < series->len; i++) {
		uint32_t index = g_array_index(series, uint32_t, i);

		if (pp_is_critical_time(unknown->profile->series->pdata[index])) {
			unknown->recording =
				op_pairs_intern(&unknown->ids, (uintptr_t)recording, 0);
			unknown->series = index;
		}
	}
}

static struct recording *recording_at(const struct pp_unknown_path *unknown, uint32_t id)
{
	return &OP_SLOT(unknown->recordings, struct recording, id);
}

void pp_unknown_path_see_row(struct pp_unknown_path *unknown, const struct op_row *row)
{
	if (unknown->recording && row->values[OP_WALL_CRITICAL])
		recording_at(unknown, unknown->recording)->has_path = true;
}

void pp_unknown_path_count(struct pp_unknown_path *unknown, const struct pp_bucket_count *count,
			   uint64_t run)
{
	const struct op_header *header = count->header;
	struct pp_window window = unknown->profile->selection->window;

	if (unknown->recording && count->counter == OP_COUNT_FILTERED_WEIGHT)
		recording_at(unknown, unknown->recording)->filtered += count->amount;
	if (!unknown->recording ||
	    (count->counter != OP_COUNT_WALL_NS && count->counter != OP_COUNT_OUTAGE_NS))
		return;

	uint64_t *until = &recording_at(unknown, unknown->recording)->until;
	struct part part = {
		.time = { op_sub_saturating(header->start_time, count->amount),
			  header->start_time },
		.bucket_origin = op_bucket_origin(header),
		.bucket_ns = header->bucket_ns,
		.run = run,
		.series = unknown->series,
	};

	if (count->counter == OP_COUNT_WALL_NS) {
		*until = MAX(*until, header->start_time);
		part.time.start = op_place_wall_time(header, count->time, count->amount, until);
		part.time.end = *until;
		part.recording = unknown->recording;
	}
	part.time.start = MAX(part.time.start, pp_bucket_edge(header, window.start));
	part.time.end = MIN(part.time.end, pp_bucket_edge(header, window.end));
	if (part.time.start < part.time.end)
		g_array_append_val(unknown->parts, part);
}

static void append_or_join(GArray *rows, const struct pp_row *row)
{
	struct pp_row *last = rows->len ? &g_array_index(rows, struct pp_row, rows->len - 1) : NULL;

	if (last && last->stack == row->stack && last->context == row->context &&
	    last->series_index == row->series_index && last->time == row->time)
		pp_row_add(last, row);
	else
		g_array_append_vals(rows, row, 1);
}

static void add_part(const struct pp_profile *profile, const struct part *part, uint64_t *budget,
		     GArray *rows)
{
	const struct pp_request *request = &profile->request;
	const struct pp_series *series = profile->series->pdata[part->series];
	struct op_context context = { .application = OP_PLACEHOLDER_UNKNOWN_PATH,
				      .service = OP_PLACEHOLDER_UNKNOWN_PATH,
				      .run = part->run };
	bool has_time = request->slicing.length_ns || request->retain & PP_LABEL_TIME;
	uint64_t buckets = (part->time.end - part->time.start) / part->bucket_ns;
	uint64_t charge = buckets > MOST_BUCKETS_OF_SHORT_PART ? buckets : 0;
	bool is_cut = has_time && charge <= *budget;

	if (pp_spec_check_context(request->spec, &context) != PP_TAGS)
		return;
	*budget -= is_cut ? charge : 0;

	uint32_t frame = op_intern_placeholder(profile->tables, OP_PLACEHOLDER_UNKNOWN_PATH);
	struct pp_row row = { .context = op_intern_context(profile->tables, &context),
			      .stack = op_intern_stack(profile->tables, 0, frame),
			      .series_index = part->series,
			      .cost = { .count = 1, .measure = series->measure } };

	for (uint64_t at = part->time.start; at < part->time.end; at += row.cost.weight) {
		uint64_t past = op_sub_saturating(at, part->bucket_origin) % part->bucket_ns;

		row.cost.weight =
			MIN(part->time.end - at, is_cut ? part->bucket_ns - past : UINT64_MAX);
		if (request->slicing.length_ns)
			row.time =
				pp_slice_start(request->slicing, at - past + part->bucket_ns / 2);
		else if (has_time)
			row.time = at - past;
		append_or_join(rows, &row);
	}
}

void pp_unknown_path_add_rows(const struct pp_unknown_path *unknown, GArray *rows)
{
	uint64_t budget = BUCKETS_FOR_LONG_PARTS;

	for (guint i = 0; i < unknown->parts->len; i++) {
		const struct part *part = &g_array_index(unknown->parts, struct part, i);
		const struct recording *recording = recording_at(unknown, part->recording);

		if (!recording->has_path && !recording->filtered)
			add_part(unknown->profile, part, &budget, rows);
	}
}
