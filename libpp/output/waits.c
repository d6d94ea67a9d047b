#include "libpp/output/waits.h"

#include <inttypes.h>

#include "libop/text.h"

#define MOST_PARTS 3
#define LEAST_PART_PERCENT 1
#define USUAL_LINE 80
#define DETAIL_MARGIN 21

static const char *const reason_names[OP_WAIT_REASONS] = {
	[OP_WAIT_UNKNOWN] = "unknown",	[OP_WAIT_CPU] = "cpu",
	[OP_WAIT_LOCK] = "lock",	[OP_WAIT_TIMER] = "timer",
	[OP_WAIT_FILE] = "file",	[OP_WAIT_PIPE] = "pipe",
	[OP_WAIT_SOCKET] = "socket",	[OP_WAIT_DEVICE] = "device",
	[OP_WAIT_EVENTS] = "events",	[OP_WAIT_CHILD] = "child",
	[OP_WAIT_SIGNAL] = "signal",	[OP_WAIT_PAGE_FAULT] = "page-fault",
	[OP_WAIT_STOPPED] = "stopped",	[OP_WAIT_KERNEL] = "kernel",
	[OP_WAIT_OTHER_CALL] = "other",
};

static const struct {
	const char *name;
	const char *phrase;	/* It stands for a waker without a name. */
	const char *after_name; /* It follows the name of one that has one. */
} wakers[OP_WAKERS] = {
	[OP_WAKER_NONE] = { "none", "nothing yet", "" },
	[OP_WAKER_UNKNOWN] = { "unknown", "something unseen", "" },
	[OP_WAKER_THREAD] = { "thread", "another thread", "" },
	[OP_WAKER_OUTSIDE] = { "outside", "a process that is not recorded", " (not recorded)" },
	[OP_WAKER_KERNEL] = { "kernel", "a kernel thread", " (kernel thread)" },
	[OP_WAKER_TIMER] = { "timer", "a timer", "" },
	[OP_WAKER_DEVICE] = { "device", "a device", "" },
};

static double milliseconds(uint64_t nanoseconds)
{
	return (double)nanoseconds / (double)OP_MILLISECOND;
}

static uint64_t mean_of(const struct pp_wait *wait)
{
	return wait->ended_ns / MAX(wait->count, 1);
}

static const struct pp_wait_part *part_at(const GArray *parts, guint index)
{
	return &g_array_index(parts, struct pp_wait_part, index);
}

static void append_place(GString *line, const struct pp_wait_place *place)
{
	for (size_t i = 0; i < place->depth; i++)
		g_string_append_printf(line, "%s%s", i ? " < " : "", place->functions[i]->name);
}

static void append_object(GString *line, const struct pp_wait_part *part)
{
	if (part->name)
		g_string_append(line, part->name);
	if (part->address)
		g_string_append_printf(line, "%s0x%" PRIx64, part->name ? " at " : "",
				       part->address);
}

static void append_waker(GString *line, const struct pp_wait_part *part)
{
	if (part->name)
		g_string_append_printf(line, "%s%s", part->name, wakers[part->waker].after_name);
	else
		g_string_append(line, wakers[part->waker].phrase);
	if (part->place.depth)
		append_place(g_string_append(line, " in "), &part->place);
}

/* A line that is too long goes on below, from one of its callers. */
static void write_detail(struct pp_text *text, const char *label, const char *share,
			 const GString *line)
{
	g_auto(GStrv) names = g_strsplit(line->str, " < ", PP_DEEPEST_PLACE);
	size_t room = op_sub_saturating(text->width ? text->width : USUAL_LINE, DETAIL_MARGIN);
	size_t used = 0;

	fprintf(text->out, "%14s %4s  ", label, share);
	for (size_t i = 0; names[i]; i++) {
		size_t length = strlen(names[i]) + (i ? strlen(" < ") : 0);

		if (i && used + length > room) {
			pp_text_end_line(text);
			fprintf(text->out, "%*s", DETAIL_MARGIN + 1, "");
			used = 0;
		}
		pp_text_column(text, 0, "%s%s", i ? "< " : "", names[i]);
		used += length;
	}
	pp_text_end_line(text);
}

/* Writes the largest of @parts, with their shares of @whole_ns. */
static void write_parts(struct pp_text *text, const char *label, const GArray *parts,
			uint64_t whole_ns,
			void (*append)(GString *line, const struct pp_wait_part *part))
{
	g_autoptr(GString) line = g_string_new(NULL);
	uint64_t rest_ns = 0;
	guint shown = 0;
	char share[16];

	for (guint i = 0; i < parts->len; i++) {
		double percent = op_percent(part_at(parts, i)->ns, whole_ns);

		if (i && (i >= MOST_PARTS || percent < LEAST_PART_PERCENT)) {
			rest_ns += part_at(parts, i)->ns;
			continue;
		}
		g_snprintf(share, sizeof(share), "%.0f%%", percent);
		append(g_string_truncate(line, 0), part_at(parts, i));
		write_detail(text, shown++ ? "" : label, share, line);
	}
	if (op_percent(rest_ns, whole_ns) < LEAST_PART_PERCENT)
		return;
	g_snprintf(share, sizeof(share), "%.0f%%", op_percent(rest_ns, whole_ns));
	g_string_printf(line, "%u more", parts->len - shown);
	write_detail(text, "", share, line);
}

/* A recording without wake-ups has a note that says so once. */
static bool knows_wakers(const struct pp_wait *wait)
{
	for (guint i = 0; i < wait->wakers->len; i++) {
		if (part_at(wait->wakers, i)->waker > OP_WAKER_UNKNOWN)
			return true;
	}
	return false;
}

static void write_wait(struct pp_text *text, const struct pp_wait *wait, uint64_t total_ns)
{
	g_autoptr(GString) place = g_string_new(NULL);

	fprintf(text->out, "%12.3f %6.2f %9" PRIu64 " %11.3f %11.3f  ", milliseconds(wait->ns),
		op_percent(wait->ns, total_ns), wait->count, milliseconds(mean_of(wait)),
		milliseconds(wait->longest_ns));
	pp_text_column(text, 0, "%s%s%s", reason_names[wait->reason], wait->call ? ", " : "",
		       wait->call ? wait->call : "");
	pp_text_end_line(text);
	append_place(place, &wait->place);
	write_detail(text, "in", "", place);
	write_parts(text, "on", wait->objects, wait->ns, append_object);
	write_parts(text, "kernel", wait->kernel_functions, wait->ns, append_object);
	if (knows_wakers(wait))
		write_parts(text, "ended by", wait->wakers, wait->ended_ns, append_waker);
}

void pp_write_waits(struct pp_text *text, const struct pp_waits *waits, guint count)
{
	if (!text->no_header) {
		g_autofree char *total = op_format_duration(waits->total_ns);

		fprintf(text->out,
			"%s of waiting, by place and reason\n%12s %6s %9s %11s %11s  reason\n",
			total, "wait ms", "%", "waits", "mean ms", "longest ms");
	}
	for (guint i = 0; i < count; i++)
		write_wait(text, waits->all->pdata[i], waits->total_ns);
}

static void add_place(json_object *object, const struct pp_wait_place *place)
{
	json_object *array = pp_json_array(object, "place");

	for (size_t i = 0; i < place->depth; i++)
		pp_json_function(pp_json_append(array), place->functions[i]);
}

static void add_parts(json_object *object, const char *key, const GArray *parts, bool are_wakers)
{
	json_object *array = pp_json_array(object, key);

	for (guint i = 0; i < parts->len; i++) {
		const struct pp_wait_part *part = part_at(parts, i);
		json_object *item = pp_json_append(array);

		pp_json_text(item, "name", part->name);
		pp_json_number(item, "ns", part->ns);
		if (part->address)
			pp_json_address(item, "address", part->address);
		if (are_wakers) {
			pp_json_text(item, "waker", wakers[part->waker].name);
			add_place(item, &part->place);
		}
	}
}

void pp_json_waits(json_object *document, const struct pp_waits *waits, guint count)
{
	json_object *rows = pp_json_array(document, "rows");

	pp_json_number(document, "wait_ns", waits->total_ns);
	for (guint i = 0; i < count; i++) {
		const struct pp_wait *wait = waits->all->pdata[i];
		json_object *row = pp_json_append(rows);

		add_place(row, &wait->place);
		pp_json_text(row, "reason", reason_names[wait->reason]);
		pp_json_text(row, "call", wait->call);
		pp_json_number(row, "ns", wait->ns);
		pp_json_number(row, "count", wait->count);
		pp_json_number(row, "mean_ns", mean_of(wait));
		pp_json_number(row, "longest_ns", wait->longest_ns);
		add_parts(row, "objects", wait->objects, false);
		add_parts(row, "kernel_functions", wait->kernel_functions, false);
		add_parts(row, "wakers", wait->wakers, true);
	}
}
