#include "pp/top/watch.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "libop/store/session.h"
#include "libop/text.h"
#include "libpp/profile/weights.h"

#define READING_TIMEOUT (200 * OP_MILLISECOND)
#define LARGEST_PLAIN_NUMBER 999999999

void top_watch_open(struct top_watch *watch, const char *directory, struct pp_spec *spec)
{
	static const char *const all_measures[] = { "all", NULL };

	top_watch_clear(watch);
	*watch = (struct top_watch){
		.options = watch->options,
		.directory = g_strdup(directory),
		.spec = spec,
	};

	struct pp_request request = {
		.spec = spec,
		.directory = watch->directory,
		.search = watch->options.search,
		.interpreter = watch->options.interpreter,
		.measures = all_measures,
		.figures = PP_ANY_JOIN,
	};
	struct pp_calls_options calls = { .demangling = watch->options.demangling,
					  .whole_stacks = true };

	watch->live = pp_live_new(&request, &calls, watch->options.window_ns);
}

void top_watch_clear(struct top_watch *watch)
{
	g_clear_pointer(&watch->live, pp_live_free);
	g_clear_pointer(&watch->spec, pp_spec_free);
	g_clear_pointer(&watch->directory, g_free);
}

static bool is_same_directory(const char *a, const char *b)
{
	struct stat first, second;

	return g_str_equal(a, b) ||
	       (!stat(a, &first) && !stat(b, &second) && first.st_dev == second.st_dev &&
		first.st_ino == second.st_ino);
}

bool top_watch_is_current(const struct top_watch *watch, const char *directory)
{
	const GPtrArray *sessions = watch->spec->values[PP_TAG_SESSION];

	return (!sessions ||
		(sessions->len == 1 && g_str_equal(sessions->pdata[0], OP_CURRENT_SESSION))) &&
	       is_same_directory(watch->directory, directory);
}

void top_watch_update(struct top_watch *watch)
{
	if (watch->is_frozen)
		return;
	pp_live_update(watch->live, READING_TIMEOUT);
	if (watch->live->has_changed)
		watch->series = NULL;

	uint64_t last_bucket = watch->live->profile ? watch->live->profile->last_bucket : 0;

	if (last_bucket != watch->last_bucket)
		watch->last_bucket_seen = op_now();
	watch->last_bucket = last_bucket;
}

void top_watch_show(struct top_watch *watch, enum pp_grain grain)
{
	struct pp_live *live = watch->live;

	watch->series = NULL;
	if (!live->profile || !live->profile->series->len || live->unread_files)
		return;
	watch->steps %= live->profile->series->len;
	watch->index = (live->first_series + watch->steps) % live->profile->series->len;
	watch->series = live->profile->series->pdata[watch->index];
	watch->is_recent = watch->span == TOP_SPAN_AUTOMATIC ? live->is_growing
							     : watch->span == TOP_SPAN_RECENT;
	watch->is_recent &= !op_is_level(watch->series->measure);
	pp_live_show(live, watch->index, watch->is_recent, grain);
}

/* Appends the name of the series, with as much of its event as tells it from the others. */
static void name_series(GString *text, const struct top_watch *watch)
{
	const GPtrArray *all = watch->live->profile->series;
	const struct op_header *header = &watch->series->header;
	bool counts_differ = false, masks_differ = false;

	OP_EACH(struct pp_series, other, all) {
		if (!g_str_equal(other->header.event, header->event))
			continue;
		counts_differ |= other->header.period != header->period;
		masks_differ |= other->header.unit_mask != header->unit_mask;
	}
	g_string_append(text, pp_series_name(watch->series));
	if (counts_differ || masks_differ)
		g_string_append_printf(text, ":%" PRIu64, pp_event_count(watch->series));
	if (masks_differ)
		g_string_append_printf(text, ":0x%02" PRIx64, header->unit_mask);
	g_string_append(text, pp_series_scope(watch->live->profile, watch->series));
	if (all->len > 1)
		g_string_append_printf(text, " [%zu/%u]", watch->steps + 1, all->len);
}

char *top_watch_summary(const struct top_watch *watch)
{
	struct pp_cost total = *watch->live->shown->totals;
	g_autofree char *figure = top_watch_figure(watch, total.weight);
	GString *text = g_string_new(NULL);

	name_series(text, watch);
	if (op_is_level(watch->series->measure))
		g_string_append(text, watch->spec->values[PP_TAG_TIME] ? ", after the chosen time"
				      : watch->live->is_growing	       ? ", now"
								       : ", at the end");
	else if (watch->is_recent)
		g_string_append_printf(text, ", last %g s", (double)watch->options.window_ns / 1e9);
	else
		g_string_append(text, watch->spec->values[PP_TAG_TIME] ? ", chosen time"
								       : ", whole session");
	g_string_append_printf(text, ": %s",
			       !total.weight && pp_awaits_exits(watch->live->profile, watch->series)
				       ? "not known until a process ends"
				       : figure);
	if (!watch->series->measure)
		g_string_append_printf(text, " in %" PRIu64 " samples", pp_cost_samples(total));
	return g_string_free(text, FALSE);
}

char *top_watch_rate_and_losses(const struct top_watch *watch)
{
	uint64_t lost = op_account_lost(&watch->series->account);

	return watch->live->is_growing && !watch->series->measure
		       ? g_strdup_printf("%.0f/s, %" PRIu64 " lost",
					 pp_live_rate(watch->live, watch->index), lost)
		       : g_strdup_printf("%" PRIu64 " lost", lost);
}

static char *format_time(uint64_t nanoseconds)
{
	return nanoseconds && nanoseconds < OP_MILLISECOND
		       ? g_strdup_printf("%.3g us", MIN((double)nanoseconds / 1e3, 999))
		       : op_format_duration(nanoseconds);
}

/* GLib puts a no-break space before the unit, which not every locale can show. */
static char *format_bytes(uint64_t bytes)
{
	g_autofree char *size = g_format_size_full(bytes, G_FORMAT_SIZE_IEC_UNITS);
	GString *text = g_string_new(size);

	g_string_replace(text, "\u00a0", " ", 0);
	g_string_replace(text, "bytes", "B", 0);
	return g_string_free(text, FALSE);
}

char *top_watch_figure(const struct top_watch *watch, uint64_t weight)
{
	const char *unit = pp_series_unit(watch->series);

	if (g_str_equal(unit, OP_UNIT_NANOSECONDS))
		return format_time(weight);
	if (g_str_equal(unit, OP_UNIT_MICROSECONDS))
		return weight < UINT64_MAX / 1000 ? format_time(weight * 1000)
						  : g_strdup_printf("%.3g s", (double)weight / 1e6);
	if (g_str_equal(unit, OP_UNIT_BYTES))
		return format_bytes(weight);
	if (weight > LARGEST_PLAIN_NUMBER)
		return g_strdup_printf("%.*f G", weight / 1000 > LARGEST_PLAIN_NUMBER ? 0 : 2,
				       (double)weight / 1e9);
	return g_strdup_printf("%" PRIu64, weight);
}

const char *top_watch_unit_title(const struct top_watch *watch)
{
	const char *unit = pp_series_unit(watch->series);

	return g_str_equal(unit, OP_UNIT_NANOSECONDS) || g_str_equal(unit, OP_UNIT_MICROSECONDS)
		       ? "time"
		       : unit;
}

bool top_watch_has_shares(const struct top_watch *watch)
{
	return watch->series &&
	       pp_cost_adds_up((struct pp_cost){ .measure = watch->series->measure });
}

const char *top_watch_caveat(const struct top_watch *watch)
{
	if (!watch->series || !watch->live->is_growing || op_is_level(watch->series->measure))
		return NULL;
	return op_kind_of(&watch->series->header)->running_caveat;
}
