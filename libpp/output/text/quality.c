#include "libpp/output/text/quality.h"

#include <inttypes.h>

#include "libop/store/account_notes.h"
#include "libop/text.h"
#include "libpp/view/unnamed.h"

#define LABEL_WIDTH 30
#define VALUE_WIDTH 14
#define MOST_UNNAMED_IMAGES 3

static void write_text(struct pp_text *text, const char *label, const char *value)
{
	if (!value)
		return;
	pp_text_column(text, LABEL_WIDTH, "%s", label);
	pp_text_column(text, 0, "%s", value);
	pp_text_end_line(text);
}

/* Writes @value, and frees it. Beside it stands @part as a share of @whole, unless that is 0. */
static void write_share(struct pp_text *text, const char *label, char *value, uint64_t part,
			uint64_t whole)
{
	fprintf(text->out, "%-*s%*s", LABEL_WIDTH, label, VALUE_WIDTH, value);
	if (whole)
		fprintf(text->out, " %7.2f%%", op_percent(part, whole));
	pp_text_end_line(text);
	g_free(value);
}

static void write_count(struct pp_text *text, const char *label, uint64_t count, uint64_t whole)
{
	write_share(text, label, g_strdup_printf("%" PRIu64, count), count, whole);
}

static void write_time(struct pp_text *text, const char *label, uint64_t nanoseconds)
{
	write_share(text, label, op_format_duration(nanoseconds), 0, 0);
}

static void write_recording(struct pp_text *text, const struct op_header *header)
{
	static const char *const targets[] = { "a command", "a command, by CPU",
					       "running processes", "a cgroup",
					       "the whole system" };
	static const char *const scopes[] = { "none", "user", "kernel", "user and kernel" };
	static const char *const skids[OP_SKIDS] = { NULL, "may skid", "of the next instruction",
						     "exact" };
	g_autofree char *start = pp_format_time(header->start_time);
	g_autofree char *rate =
		header->frequency
			? g_strdup_printf("%" PRIu64 " samples a second", header->frequency)
			: g_strdup_printf("a sample each %" PRIu64 " events", header->period);

	write_text(text, "Event", header->event);
	write_text(text, "  imported from", header->imported_from);
	if (op_kind_of(header)->weighs_allocations)
		write_count(text, "  bytes for each sample", header->period, 0);
	else if (!op_kind_of(header)->traces_calls && !op_kind_of(header)->has_own_measures)
		write_text(text, "  rate",
			   header->frequency || header->period ? rate : "not recorded");
	if (header->target != OP_TARGET_UNKNOWN)
		write_text(text, "  code", scopes[header->scope & OP_SCOPE_BOTH]);
	write_text(text, "  addresses", header->skid < OP_SKIDS ? skids[header->skid] : NULL);
	write_text(text, "  not counted on", header->other_cores);
	write_text(text, "  target",
		   header->target < G_N_ELEMENTS(targets) ? targets[header->target] : NULL);
	write_text(text, "  command", header->command);
	write_text(text, header->imported_from ? "  dated" : "  started", start);
	write_text(text, "  host", header->host);
	write_text(text, "  kernel", header->kernel_release);
}

static void write_coverage(struct pp_text *text, const struct op_account *account)
{
	struct op_coverage coverage = op_account_coverage(account);
	const char *title = op_kind_of(account->header)->total_title;
	uint64_t elsewhere = account->counters[OP_COUNT_OTHER_CORES_NS];

	if (coverage.has_cpu_time || account->counters[OP_COUNT_WALL_NS])
		write_time(text, "Wall time", account->counters[OP_COUNT_WALL_NS]);
	if (account->counters[OP_COUNT_RESTARTS]) {
		write_count(text, "Parser restarts", account->counters[OP_COUNT_RESTARTS], 0);
		write_time(text, "  wall time not recorded", account->counters[OP_COUNT_OUTAGE_NS]);
	}
	if (coverage.has_cpu_time)
		write_time(text, "CPU time", op_account_cpu_ns(account));
	else
		write_text(text, "CPU time", "not recorded");
	if (!coverage.is_time && elsewhere)
		write_share(text, "  on other cores", op_format_duration(elsewhere), elsewhere,
			    account->counters[OP_COUNT_CPU_NS]);
	if (!coverage.has_cpu_time && !coverage.total)
		return;
	if (coverage.is_time && !coverage.is_counted)
		write_time(text, "Time, by its samples", coverage.total);
	if (coverage.is_time && title)
		write_time(text, title, coverage.total);
	if (!title)
		title = coverage.is_counted ? "Events" : "Events, by their samples";
	if (!coverage.is_time)
		write_count(text, title, coverage.total, 0);
	write_share(text, account->header->kind ? "  recorded" : "  sampled",
		    op_coverage_format(&coverage, coverage.sampled), coverage.sampled,
		    coverage.total);
	for (enum op_gap gap = 0; gap < OP_GAPS; gap++) {
		g_autofree char *label = g_strconcat("  ", op_gap_name(gap), NULL);

		if (coverage.gaps[gap])
			write_share(text, label, op_coverage_format(&coverage, coverage.gaps[gap]),
				    coverage.gaps[gap], coverage.total);
	}
	if (coverage.idle)
		write_time(text, "Sampled in the idle task", coverage.idle);
	if (op_account_clock_speed(account) > 0) {
		if (account->counters[OP_COUNT_EVENTS])
			write_count(text, "Cycles counted", account->counters[OP_COUNT_EVENTS], 0);
		write_share(text, "Mean clock speed",
			    g_strdup_printf("%.0f MHz", op_account_clock_speed(account) / 1e6), 0,
			    0);
	}
}

/* Nothing is known of how imported amounts were sampled, or of what they miss. */
static void write_amounts(struct pp_text *text, const struct op_account *account)
{
	g_autofree char *summary = op_account_summary(account);

	if (account->counters[OP_COUNT_WALL_NS])
		write_time(text, "Wall time", account->counters[OP_COUNT_WALL_NS]);
	write_text(text, "CPU time", "not recorded");
	write_text(text, "Total", summary);
	if (account->counters[OP_COUNT_SAMPLES])
		write_count(text, "Samples taken", account->counters[OP_COUNT_SAMPLES], 0);
	else
		write_text(text, "Samples taken", "not recorded");
}

/* Writes the counters that only some recordings have, where they are not 0. */
static void write_kind(struct pp_text *text, const struct op_account *account)
{
	static const struct {
		enum op_counter counter;
		const char *label;
	} times[] = {
		{ .counter = OP_COUNT_BLOCKED_NS, .label = "Blocked" },
		{ .counter = OP_COUNT_PREEMPTED_NS, .label = "Preempted" },
		{ .counter = OP_COUNT_APPROXIMATE_NS, .label = "Waits with approximate stacks" },
		{ .counter = OP_COUNT_UNSEEN_WAIT_NS, .label = "Waits without stacks" },
		{ .counter = OP_COUNT_UNSEEN_WAKER_NS, .label = "Waits without wakers" },
		{ .counter = OP_COUNT_NOT_SAMPLED_NS, .label = "CPU time without samples" },
		{ .counter = OP_COUNT_LOST_NS, .label = "Time with lost switches" },
		{ .counter = OP_COUNT_HOOK_NS, .label = "Time in the hooks" },
	}, counts[] = {
		{ .counter = OP_COUNT_PAUSED, .label = "Samples while paused" },
		{ .counter = OP_COUNT_LOST_RUNTIME_RECORDS, .label = "Runtime records lost" },
		{ .counter = OP_COUNT_BAD_RUNTIME_RECORDS, .label = "Threads with bad records" },
		{ .counter = OP_COUNT_UNRECORDED_THREADS, .label = "Threads without the runtime" },
		{ .counter = OP_COUNT_UNRECORDED_PROGRAMS, .label = "Programs without the runtime" },
		{ .counter = OP_COUNT_STATIC_PROGRAMS, .label = "Static programs left out" },
		{ .counter = OP_COUNT_MUSL_PROGRAMS, .label = "Programs of musl left out" },
		{ .counter = OP_COUNT_32_BIT_PROGRAMS, .label = "32-bit programs left out" },
		{ .counter = OP_COUNT_OWN_ALLOCATORS, .label = "Programs with own allocators" },
		{ .counter = OP_COUNT_MISSED_CALLS, .label = "Calls missed" },
		{ .counter = OP_COUNT_UNSEEN_EXITS, .label = "Calls that ended unseen" },
		{ .counter = OP_COUNT_RANGES_LEFT_OUT, .label = "Ranges past the limits" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(times); i++) {
		uint64_t time = account->counters[times[i].counter];

		if (time)
			write_share(text, times[i].label, op_format_duration(time), time,
				    account->counters[OP_COUNT_WEIGHT]);
	}
	for (size_t i = 0; i < G_N_ELEMENTS(counts); i++) {
		if (account->counters[counts[i].counter])
			write_count(text, counts[i].label, account->counters[counts[i].counter], 0);
	}
}

/* Files that could not be read have their warnings, and the line "without a symbol". */
static void write_unnamed(struct pp_text *text, const struct pp_calls *calls,
			  const struct pp_series *series)
{
	OP_SCOPED(pp_unnamed_clear) struct pp_unnamed unnamed = pp_sum_unnamed(calls, series);

	if (!pp_is_notably_unnamed(unnamed.weight - unnamed.unread, unnamed.total))
		return;
	write_share(text, "Cost in sub_ or (no symbols)", g_strdup(""), unnamed.weight,
		    unnamed.total);
	for (guint i = 0; i < MIN(unnamed.images->len, MOST_UNNAMED_IMAGES); i++) {
		const struct pp_unnamed_image *each =
			&g_array_index(unnamed.images, struct pp_unnamed_image, i);
		g_autofree char *line =
			g_strdup_printf("%*s %7.2f%%  %s", VALUE_WIDTH, "",
					op_percent(each->weight, unnamed.total), each->image->path);

		write_text(text, "  in the image", line);
	}
}

static void write_samples(struct pp_text *text, const struct pp_calls *calls,
			  const struct pp_series *series)
{
	const struct pp_rows *rows = calls->rows;
	const uint64_t *counters = series->account.counters;
	uint64_t stored = MAX(counters[OP_COUNT_SAMPLES], series->rows_read), selected = 0,
		 unnamed = 0;
	uint64_t taken = stored + counters[OP_COUNT_LOST_SAMPLES] +
			 counters[OP_COUNT_DISK_FULL_SAMPLES] + counters[OP_COUNT_FILTERED];

	PP_EACH_ROW(row, rows) {
		if (pp_class_at(rows, row->class_index)->series != series)
			continue;
		selected += row->cost.count;
		if (!pp_row_host(calls, row)->symbol)
			unnamed += row->cost.count;
	}
	write_count(text, "Samples taken", taken, 0);
	write_count(text, "  stored", stored, taken);
	write_count(text, "  lost in the kernel", counters[OP_COUNT_LOST_SAMPLES], taken);
	write_count(text, "  lost to a full disk", counters[OP_COUNT_DISK_FULL_SAMPLES], taken);
	write_count(text, "  left out by a filter", counters[OP_COUNT_FILTERED], taken);
	fputs("Of those stored\n", text->out);
	write_count(text, "  in damaged blocks", stored - series->rows_read, stored);
	write_count(text, "  in no mapping", counters[OP_COUNT_UNMAPPED], stored);
	write_count(text, "  out of order", counters[OP_COUNT_LATE], stored);
	if (series->measure)
		return;
	write_count(text, "  selected", selected, stored);
	write_count(text, "  selected, without a symbol", unnamed, stored);
}

static void write_stacks(struct pp_text *text, const struct pp_series *series)
{
	const uint64_t *counters = series->account.counters;
	bool is_bare_chain = series->header.imported_from && !series->header.stack_size;
	uint64_t stacks = counters[OP_COUNT_STACKS_WHOLE] + op_count_cut_stacks(&series->account);

	if (!series->header.unwind || (series->header.imported_from && !stacks))
		return;
	write_count(text, "Stacks", stacks, 0);
	for (enum op_counter ending = 0; ending < OP_COUNTERS; ending++) {
		if (!op_stack_ending_name(ending) ||
		    (ending >= OP_COUNT_STACKS_SHED && !counters[ending]))
			continue;

		g_autofree char *label =
			g_strconcat("  ",
				    is_bare_chain && ending == OP_COUNT_STACKS_WHOLE
					    ? "to the end of perf's chain"
					    : op_stack_ending_name(ending),
				    NULL);

		write_count(text, label, counters[ending], stacks);
	}
	write_count(text, "Stack copy, in bytes", series->header.stack_size, 0);
}

static void write_scripts(struct pp_text *text, const uint64_t *counters)
{
	uint64_t found = counters[OP_COUNT_SCRIPT_STACKS];

	if (found) {
		write_count(text, "Samples with script frames", found, 0);
		write_count(text, "  read after the sample", counters[OP_COUNT_SCRIPTS_READ_LATER],
			    found);
		write_count(text, "  with an unknown function", counters[OP_COUNT_SCRIPTS_IN_DOUBT],
			    found);
	}
	if (counters[OP_COUNT_SCRIPTS_UNREAD])
		write_count(text, "Samples with unread scripts", counters[OP_COUNT_SCRIPTS_UNREAD],
			    0);
}

static void write_tasks_and_files(struct pp_text *text, const struct pp_series *series)
{
	const uint64_t *counters = series->account.counters;

	if (series->header.target != OP_TARGET_UNKNOWN) {
		write_count(text, "Processes", counters[OP_COUNT_PROCESSES], 0);
		if (!series->header.imported_from)
			write_count(text, "  left running", counters[OP_COUNT_LEFT_RUNNING], 0);
		if (counters[OP_COUNT_DENIED_PROCESSES])
			write_count(text, "Processes not permitted",
				    counters[OP_COUNT_DENIED_PROCESSES], 0);
		write_count(text, "Threads", counters[OP_COUNT_THREADS], 0);
		write_count(text, "Task records lost", counters[OP_COUNT_LOST_TASK_RECORDS], 0);
		write_count(text, "Throttles", counters[OP_COUNT_THROTTLES], 0);
	}
	write_count(text, "Sample files", series->files, 0);
	write_count(text, "  being written", series->growing_files, 0);
	write_count(text, "  without an end", series->abandoned_files, 0);
	write_count(text, "  damaged blocks", series->damaged_blocks, 0);
}

void pp_write_quality(struct pp_text *text, const struct pp_calls *calls)
{
	OP_EACH(struct pp_series, series, calls->profile->series) {
		/* The measures of one recording share its account. */
		if (series->place)
			continue;
		if (series != calls->profile->series->pdata[0])
			pp_text_end_line(text);
		write_recording(text, &series->header);
		if (op_kind_of(&series->header)->has_own_measures) {
			write_amounts(text, &series->account);
		} else {
			write_coverage(text, &series->account);
			write_kind(text, &series->account);
			write_samples(text, calls, series);
		}
		write_unnamed(text, calls, series);
		write_stacks(text, series);
		write_scripts(text, series->account.counters);
		write_tasks_and_files(text, series);
	}
}
