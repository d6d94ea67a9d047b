#include "libop/store/kinds/wall.h"

#include "libop/rights.h"
#include "libop/text.h"

static const struct op_measure measures[] = {
	{ .name = "wall-time",
	  .unit = OP_UNIT_NANOSECONDS,
	  .title = "wall ms",
	  .columns = OP_COLUMN_BIT(OP_WEIGHT_COLUMN) },
	{ .name = "cpu-time",
	  .unit = OP_UNIT_NANOSECONDS,
	  .title = "cpu ms",
	  .columns = OP_COLUMN_BIT(OP_WALL_CPU),
	  .is_on_cpu = true },
	{ .name = "wait-time",
	  .unit = OP_UNIT_NANOSECONDS,
	  .title = "wait ms",
	  .columns = OP_COLUMN_BIT(OP_WALL_BLOCKED) | OP_COLUMN_BIT(OP_WALL_PREEMPTED) },
	{ .name = "blocked-time",
	  .unit = OP_UNIT_NANOSECONDS,
	  .title = "blocked ms",
	  .columns = OP_COLUMN_BIT(OP_WALL_BLOCKED) },
	{ .name = "preempted-time",
	  .unit = OP_UNIT_NANOSECONDS,
	  .title = "preempted ms",
	  .columns = OP_COLUMN_BIT(OP_WALL_PREEMPTED) },
	{ .name = "critical-time",
	  .unit = OP_UNIT_NANOSECONDS,
	  .title = "critical ms",
	  .columns = OP_COLUMN_BIT(OP_WALL_CRITICAL),
	  .window_caveat = "has the part of this time that held back the end of the whole run" },
	{ .name = "caused-wait-time",
	  .unit = OP_UNIT_NANOSECONDS,
	  .title = "caused ms",
	  .columns = OP_COLUMN_BIT(OP_WALL_CAUSED) },
	{ .name = "wait-count",
	  .unit = OP_UNIT_COUNT,
	  .title = "waits",
	  .columns = OP_COLUMN_BIT(OP_WALL_WAITS) },
	{ .name = "ended-wait-time",
	  .unit = OP_UNIT_NANOSECONDS,
	  .title = "ended ms",
	  .columns = OP_COLUMN_BIT(OP_WALL_ENDED) },
	{ .name = "longest-wait",
	  .unit = OP_UNIT_NANOSECONDS,
	  .title = "longest ms",
	  .columns = OP_COLUMN_BIT(OP_WALL_LONGEST),
	  .join = OP_JOIN_GREATEST },
	{ 0 },
};

static char *summarize(const struct op_header *header G_GNUC_UNUSED, const uint64_t *counters)
{
	g_autofree char *wall = op_format_duration(counters[OP_COUNT_WALL_NS]),
			*time = op_format_duration(counters[OP_COUNT_WEIGHT]),
			*blocked = op_format_duration(counters[OP_COUNT_BLOCKED_NS]),
			*preempted = op_format_duration(counters[OP_COUNT_PREEMPTED_NS]);

	return g_strdup_printf(
		"%s of thread time, of which %s blocked and %s preempted, in %s wall time", time,
		blocked, preempted, wall);
}

static char *describe_estimate(const struct op_header *header)
{
	return header->scope & OP_SCOPE_KERNEL ? NULL
					       : g_strdup("with approximate stacks for waits");
}

/* Time whose amount is exact, and whose stack is not. */
static const struct {
	enum op_counter counter;
	enum op_note_code code;
	double least_percent;
	const char *text;
	const char *unprivileged_text; /* NULL where privileges make no difference. */
} doubts[] = {
	{ OP_COUNT_APPROXIMATE_NS, OP_NOTE_APPROXIMATE_STACKS, OP_NOTICEABLE_PERCENT,
	  "is waiting with approximate stacks: it began before the recording, or its stack was "
	  "dropped; the durations are exact",
	  "is waiting with approximate stacks, found by looking at the threads now and then; the "
	  "durations are exact, and with the right to sample the kernel the stacks are too; root "
	  "also sees who ends each wait" },
	{ OP_COUNT_UNSEEN_WAIT_NS, OP_NOTE_UNSEEN_WAITS, OP_LARGE_PERCENT,
	  "is in " OP_PLACEHOLDER_UNSEEN_WAIT ": those waits were too brief to look at, or this "
	  "user may not read the process's memory" },
	{ OP_COUNT_NOT_SAMPLED_NS, OP_NOTE_NOT_SAMPLED, OP_LARGE_PERCENT,
	  "is in " OP_PLACEHOLDER_NOT_SAMPLED ": CPU time of threads that ended within a sampling "
	  "period, or whose samples were lost",
	  "is in " OP_PLACEHOLDER_NOT_SAMPLED ": CPU time in the kernel, which is hidden from this "
	  "user, or of brief threads" },
	{ OP_COUNT_LOST_NS, OP_NOTE_LOST_SWITCHES, OP_NOTICEABLE_PERCENT,
	  "is in " OP_PLACEHOLDER_LOST ": the kernel dropped records of context switches" },
};

char *op_explain_unseen_wakers(const struct op_header *header, const uint64_t *counters)
{
	double percent =
		op_percent(counters[OP_COUNT_UNSEEN_WAKER_NS], counters[OP_COUNT_BLOCKED_NS]);

	if (percent < OP_NOTICEABLE_PERCENT)
		return NULL;
	return g_strdup_printf(
		"who ended %.0f%% of the blocked time is unknown: %s", MIN(percent, 100),
		header->standing & OP_STANDING_ROOT || !(header->scope & OP_SCOPE_KERNEL_DENIED)
			? "wake-ups need CAP_BPF and a kernel that suits it, and are dropped while "
			  "the recorder is behind"
			: "only root sees wake-ups and the kernel's stacks; " OP_USE_SUDO);
}

static void explain(const struct op_header *header, const uint64_t *counters,
		    struct op_notes *notes)
{
	g_autofree char *remedy = op_remedy(OP_RIGHT_KERNEL, header->standing);

	for (size_t i = 0; i < G_N_ELEMENTS(doubts); i++) {
		double percent = op_percent(counters[doubts[i].counter], counters[OP_COUNT_WEIGHT]);
		bool is_denied =
			header->scope & OP_SCOPE_KERNEL_DENIED && doubts[i].unprivileged_text;
		const char *advice = doubts[i].counter == OP_COUNT_LOST_NS
					     ? op_advice_on_lost_records(header)
				     : is_denied ? remedy
						 : NULL;

		if (percent >= doubts[i].least_percent)
			op_note(notes, doubts[i].code, "%.0f%% of the time %s%s%s",
				MIN(percent, 100),
				is_denied ? doubts[i].unprivileged_text : doubts[i].text,
				advice ? "; " : "", advice ? advice : "");
	}
}

const struct op_kind_ops op_wall_kind = {
	.option = "--wall",
	.event = "wall-clock",
	.description = "time of each thread, on and off the CPU",
	.columns = {
		[OP_SAMPLES_COLUMN] = { OP_COLUMN_SAMPLES, OP_UNIT_COUNT },
		[OP_WEIGHT_COLUMN] = { OP_COLUMN_WEIGHT, OP_UNIT_NANOSECONDS },
		[OP_WALL_CPU] = { "cpu", OP_UNIT_NANOSECONDS },
		[OP_WALL_BLOCKED] = { "blocked", OP_UNIT_NANOSECONDS },
		[OP_WALL_PREEMPTED] = { "preempted", OP_UNIT_NANOSECONDS },
		[OP_WALL_CRITICAL] = { "critical", OP_UNIT_NANOSECONDS },
		[OP_WALL_CAUSED] = { "caused", OP_UNIT_NANOSECONDS },
		[OP_WALL_WAITS] = { "waits", OP_UNIT_COUNT },
		[OP_WALL_ENDED] = { "ended", OP_UNIT_NANOSECONDS },
		[OP_WALL_LONGEST] = { "longest", OP_UNIT_NANOSECONDS, OP_AGGREGATE_GREATEST },
	},
	.first_columns = OP_WALL_PREEMPTED + 1,
	.measures = measures,
	.covers_elapsed_time = true,
	.total_title = "Thread time",
	.summarize = summarize,
	.describe_estimate = describe_estimate,
	.explain = explain,
};
