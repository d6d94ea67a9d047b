#include "libpp/select/window.h"

#include <inttypes.h>

#include "libop/text.h"

#define MINUTE (60 * OP_SECOND)
#define DAY (1440 * MINUTE)
/* A time of day that summer time skips is found a day further away. */
#define DAYS_SEARCHED 2

static char *format_time(uint64_t time, const char *format)
{
	g_autoptr(GDateTime) moment = g_date_time_new_from_unix_local((gint64)(time / OP_SECOND));

	return moment ? g_date_time_format(moment, format) : g_strdup("?");
}

char *pp_format_time(uint64_t time)
{
	return format_time(time, "%F %T");
}

char *pp_format_clock(uint64_t time, const char *format)
{
	return format_time(time + OP_SECOND / 2, format);
}

char *pp_format_window(struct pp_window window)
{
	g_autofree char *first_day = pp_format_clock(window.start, "%F"),
			*last_day = pp_format_clock(window.end, "%F");
	bool has_one_zone = pp_utc_offset(window.start) == pp_utc_offset(window.end);
	g_autofree char *start = pp_format_clock(window.start, has_one_zone ? "%F %T" : "%F %T %Z");
	g_autofree char *end = pp_format_clock(
		window.end, g_str_equal(first_day, last_day) ? "%T %Z" : "%F %T %Z");

	return g_strconcat(start, " to ", end, NULL);
}

char *pp_format_length(uint64_t nanoseconds)
{
	static const struct {
		uint64_t length;
		const char *name;
	} units[] = { { DAY, "d" }, { 60 * MINUTE, "h" }, { MINUTE, "min" }, { OP_SECOND, "s" } };

	if (nanoseconds < OP_SECOND)
		return op_format_duration(nanoseconds);
	for (size_t i = 0; i + 1 < G_N_ELEMENTS(units); i++) {
		uint64_t small = (nanoseconds + units[i + 1].length / 2) / units[i + 1].length;
		uint64_t ratio = units[i].length / units[i + 1].length;

		if (nanoseconds + OP_SECOND / 2 < units[i].length)
			continue;
		if (!(small % ratio))
			return g_strdup_printf("%" PRIu64 " %s", small / ratio, units[i].name);
		return g_strdup_printf("%" PRIu64 " %s %" PRIu64 " %s", small / ratio,
				       units[i].name, small % ratio, units[i + 1].name);
	}
	return g_strdup_printf("%.3g s", (double)nanoseconds / OP_SECOND);
}

int32_t pp_utc_offset(uint64_t time)
{
	g_autoptr(GDateTime) moment = g_date_time_new_from_unix_local((gint64)(time / OP_SECOND));

	return moment ? (int32_t)(g_date_time_get_utc_offset(moment) / G_TIME_SPAN_SECOND) : 0;
}

uint64_t pp_bucket_edge(const struct op_header *header, uint64_t time)
{
	uint64_t length = header->bucket_ns, origin = op_bucket_origin(header);
	uint64_t distance = op_sub_saturating(time, origin + length / 2);

	if (time == UINT64_MAX)
		return time;
	return origin + (distance + length - 1) / length * length;
}

/* Parses an ISO 8601 date and time in @zone. Its seconds or its whole time may be missing. */
static bool parse_date_in(const char *text, GTimeZone *zone, uint64_t *time)
{
	static const char *const completions[] = { "", ":00", "T00:00:00" };

	for (size_t i = 0; i < G_N_ELEMENTS(completions); i++) {
		g_autofree char *whole = g_strconcat(text, completions[i], NULL);
		g_autoptr(GDateTime) moment = g_date_time_new_from_iso8601(whole, zone);

		if (moment && g_date_time_to_unix(moment) >= 0) {
			*time = (uint64_t)g_date_time_to_unix(moment) * OP_SECOND +
				(uint64_t)g_date_time_get_microsecond(moment) * 1000;
			return true;
		}
	}
	return false;
}

static bool parse_date(const char *text, uint64_t *time)
{
	g_autoptr(GTimeZone) zone = g_time_zone_new_local();

	return parse_date_in(text, zone, time);
}

/*
 * Adds to @times each moment at which the clock shows the time of day @text, @days after the date
 * of the time @near. Where summer time ends there can be two, and where it begins none. With
 * @takes_jump, the moment at which the clock jumps past @text then stands for it.
 */
static void find_clock(const char *text, uint64_t near, int days, bool takes_jump, GArray *times)
{
	/* A day is not always 24 hours long, but its noon is always far from another day. */
	g_autofree char *noon_text = format_time(near, "%FT12:00");
	uint64_t noon = 0, time;
	guint known = times->len;

	parse_date(noon_text, &noon);
	noon += (uint64_t)days * DAY;

	g_autofree char *date = format_time(noon, "%F");
	g_autofree char *whole = g_strconcat(date, text[1] == ':' ? "T0" : "T", text, NULL);

	for (int side = -1; side <= 1; side += 2) {
		int32_t offset = pp_utc_offset(noon + (uint64_t)side * DAY);
		g_autoptr(GTimeZone) zone = g_time_zone_new_offset(offset);

		if (parse_date_in(whole, zone, &time) && pp_utc_offset(time) == offset)
			g_array_append_val(times, time);
	}
	if (times->len == known && takes_jump && parse_date(whole, &time))
		g_array_append_val(times, time);
}

/* Finds the first time of day @text after @limit or, unless @is_after, the last one up to it. */
static bool parse_clock(const char *text, uint64_t limit, bool is_after, uint64_t *time)
{
	g_autoptr(GArray) times = g_array_new(FALSE, FALSE, sizeof(uint64_t));

	for (int days = 0; days <= DAYS_SEARCHED; days++)
		find_clock(text, limit, is_after ? days : -days, is_after, times);
	g_array_sort(times, op_compare_keys);
	for (guint i = 0; i < times->len; i++) {
		*time = g_array_index(times, uint64_t, is_after ? i : times->len - 1 - i);
		if ((*time > limit) == is_after)
			return true;
	}
	return false;
}

static bool is_clock(const char *text)
{
	return strchr(text, ':') && !strchr(text, '-');
}

/*
 * Parses one end of a window, and leaves *@time alone if @text is empty. A duration counts from the
 * session's start or, with a minus sign, back from its end. A time of day means its first
 * occurrence after @after or, if that is 0, its last one up to the session's end.
 */
static bool parse_end(const char *text, struct pp_window session, uint64_t after, uint64_t *time)
{
	uint64_t distance;

	if (is_clock(text))
		return parse_clock(text, after ? after : session.end, after, time);
	if (!op_parse_duration(text + (*text == '-'), "", &distance, NULL))
		return !*text || parse_date(text, time);
	*time = *text == '-' ? op_sub_saturating(session.end, distance) : session.start + distance;
	return true;
}

/* Parses a date without a time as that whole day, which need not have 24 hours. */
static bool parse_day(const char *text, struct pp_window *day)
{
	if (!g_regex_match_simple("^\\d{4}-\\d\\d-\\d\\d$", text, 0, 0) ||
	    !parse_date(text, &day->start))
		return false;

	g_autofree char *next = format_time(day->start + DAY + DAY / 2, "%F");

	return parse_date(next, &day->end);
}

bool pp_window_parse(const char *text, struct pp_window session, struct pp_window *window,
		     GError **error)
{
	bool is_last = *text == '-' && !strchr(text, ':');
	g_auto(GStrv) ends = g_strsplit(text, strstr(text, "..") || is_last ? ".." : "-", -1);
	guint count = g_strv_length(ends);

	if (parse_day(text, window))
		return true;
	*window = (struct pp_window){ 0, UINT64_MAX };
	if (count != 2 && !(count == 1 && is_last))
		count = 0;
	if (!count || !parse_end(g_strstrip(ends[0]), session, 0, &window->start) ||
	    (count == 2 && !parse_end(g_strstrip(ends[1]), session, window->start, &window->end)))
		return op_fail(
			error, OP_ERROR_USAGE,
			"cannot understand time:%s; write 10s-20s, 30s-, -5m, 14:00-14:05 or "
			"2026-01-31T14:00..2026-01-31T15:00",
			text);
	return window->start < window->end ||
	       op_fail(error, OP_ERROR_USAGE, "time:%s ends before it starts", text);
}
