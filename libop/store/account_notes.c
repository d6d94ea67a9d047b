/* The account in words: the names of its gaps, and a note for each that a reader should know of. */
#include "libop/store/account_notes.h"

#include <inttypes.h>
#include <math.h>

#include "libop/rights.h"
#include "libop/store/kinds/kinds.h"
#include "libop/text.h"

#define LARGE_CUT_PERCENT 5
#define FEWEST_MISSING_SAMPLES 10
#define SHORTEST_NOTED_WAIT (200 * OP_MILLISECOND)
#define RECORD_AGAIN "record again at a lower rate, or with larger buffers"

static const struct {
	enum op_note_code code;
	const char *name, *cause, *advice;
} gap_texts[OP_GAPS] = {
	[OP_GAP_OUTAGE] = { OP_NOTE_OUTAGE, "in outages" },
	[OP_GAP_FILTERED] = { OP_NOTE_FILTERED, "left out by a filter",
			      "a filter of the recorder or of oparchive left it out",
			      "without the filter it is there" },
	[OP_GAP_PAUSED] = { OP_NOTE_PAUSED, "paused", "recording was paused",
			    "opsight_resume() goes on with it" },
	[OP_GAP_LOST] = { OP_NOTE_LOST_SAMPLES, "lost",
			  "the recorder fell behind and the kernel dropped samples",
			  "lower the rate (-F, or a higher count), or raise --ring-size" },
	[OP_GAP_DISK_FULL] = { OP_NOTE_DISK_FULL, "disk full", "they could not be written",
			       "make room, or choose another --session-dir" },
	[OP_GAP_OTHER_CORES] = { OP_NOTE_OTHER_CORES, "on other cores" },
	[OP_GAP_MULTIPLEXED] = { OP_NOTE_MULTIPLEXED, "multiplexed",
				 "the event had to take turns on a counter",
				 "record fewer events at once" },
	[OP_GAP_KERNEL] = { OP_NOTE_KERNEL_NOT_SAMPLED, "kernel, hidden",
			    "it was in the kernel, which was not sampled",
			    "turn on the event's kernel field" },
	[OP_GAP_USER] = { OP_NOTE_USER_CODE_NOT_SAMPLED, "user code, hidden",
			  "it was in user code, which was not sampled",
			  "turn on the event's user field" },
	[OP_GAP_THROTTLED] = { OP_NOTE_THROTTLED, "throttled", "the kernel throttled the event",
			       "lower the rate with -F, or raise the event's count" },
	[OP_GAP_SHORT_TASKS] = { OP_NOTE_SHORT_TASKS, "short processes",
				 "processes and threads ended within a sampling period",
				 "record with --per-cpu (privileged), or raise the rate with -F" },
	[OP_GAP_SKIPPED] = { OP_NOTE_SKIPPED_SAMPLES, "skipped",
			     "the kernel skipped samples that it was too late to take",
			     "lower the rate (-F, or a higher count); a busy hypervisor also "
			     "causes this" },
	[OP_GAP_BPF] = { OP_NOTE_HIDDEN_BY_BPF, "hidden by BPF",
			 "the kernel takes no samples in calls of bpf() and in BPF tracers while "
			 "Python's frames are read with BPF",
			 "record that code apart from Python" },
	[OP_GAP_UNEXPLAINED] = { OP_NOTE_UNEXPLAINED_GAP, "unexplained",
				 "the kernel sent no samples and gave no reason",
				 "setuid programs, a busy hypervisor and CPUs that come online can "
				 "cause this" },
};

const char *op_gap_name(enum op_gap gap)
{
	return gap_texts[gap].name;
}

static const struct {
	const char *name, *advice;
} ending_texts[OP_COUNTERS] = {
	[OP_COUNT_STACKS_WHOLE] = { "whole" },
	[OP_COUNT_STACKS_COPY_ENDED] = { "beyond the stack copy",
					 "raise --stack-size if it is under 64K, or build with "
					 "frame pointers" },
	[OP_COUNT_STACKS_NO_RULE] = { "in code without rules",
				      "give that code unwind tables or frame pointers" },
	[OP_COUNT_STACKS_BAD_ADDRESS] = { "at a false return address",
					  "that code switches stacks or has wrong unwind tables" },
	[OP_COUNT_STACKS_TOO_DEEP] = { "at the depth limit",
				       "the limits are opcontrol's --callgraph depth, 4096 frames, "
				       "and 127 for what the kernel walks" },
	[OP_COUNT_STACKS_NO_USER_STATE] = { "in an exec or exit",
					    "such a process has no user stack" },
	[OP_COUNT_STACKS_SHED] = { "as the recorder was behind",
				   "lower -F, which leaves more time for each stack" },
	[OP_COUNT_STACKS_MOVED_ON] = { "after a precise address",
				       "the stack had changed when the interrupt came, so record "
				       "without :p or :P" },
};

const char *op_stack_ending_name(enum op_counter ending)
{
	return ending_texts[ending].name;
}

uint64_t op_count_cut_stacks(const struct op_account *account)
{
	uint64_t cut = 0;

	for (enum op_counter ending = 0; ending < OP_COUNTERS; ending++)
		cut += ending_texts[ending].advice ? account->counters[ending] : 0;
	return cut;
}

static bool is_shown_beside(const struct op_account *account, enum op_gap gap)
{
	return (gap == OP_GAP_KERNEL && account->scope_beside & OP_SCOPE_KERNEL) ||
	       (gap == OP_GAP_USER && account->scope_beside & OP_SCOPE_USER);
}

/* Returns the amount below which @gap could be chance. */
static uint64_t noise_of(const struct op_account *account, const struct op_coverage *coverage,
			 enum op_gap gap)
{
	const struct op_header *header = account->header;
	uint64_t sample = coverage->sample;
	uint64_t hidden = coverage->gaps[OP_GAP_KERNEL] + coverage->gaps[OP_GAP_USER];
	uint64_t least = FEWEST_MISSING_SAMPLES * sample;
	double variance = (double)coverage->total * (double)MAX(sample, OP_LONGEST_TICK);

	/* The busy time of whole CPUs is itself sampled, by the scheduler's tick. */
	if ((coverage->is_time && header->target == OP_TARGET_SYSTEM) ||
	    (account->timed.ns && header->target == OP_TARGET_COMMAND_PER_CPU &&
	     gap == OP_GAP_UNEXPLAINED))
		return (uint64_t)(3 * sqrt(variance));
	if (gap != OP_GAP_UNEXPLAINED || !hidden)
		return least;

	/* The tick also divides user from system time, and its error there is left unexplained. */
	double share = op_percent(hidden + coverage->gaps[gap], coverage->total) / 100;

	return MAX(least, (uint64_t)(3 * sqrt(variance * share * (1 - share))));
}

static void note_gaps(const struct op_account *account, struct op_notes *notes)
{
	struct op_coverage coverage = op_account_coverage(account);

	for (enum op_gap gap = 0; gap < OP_GAPS; gap++) {
		bool is_fault = gap == OP_GAP_THROTTLED || gap == OP_GAP_MULTIPLEXED;
		double percent = op_percent(coverage.gaps[gap], coverage.total);

		if (gap == OP_GAP_OUTAGE || gap == OP_GAP_LOST || gap == OP_GAP_DISK_FULL ||
		    gap == OP_GAP_OTHER_CORES ||
		    coverage.gaps[gap] < noise_of(account, &coverage, gap) ||
		    is_shown_beside(account, gap) ||
		    percent < (is_fault ? OP_NOTICEABLE_PERCENT : OP_LARGE_PERCENT))
			continue;

		g_autofree char *remedy =
			gap == OP_GAP_KERNEL && account->header->scope & OP_SCOPE_KERNEL_DENIED
				? op_remedy(OP_RIGHT_KERNEL, account->header->standing)
				: NULL;
		g_autofree char *amount = op_coverage_format(&coverage, coverage.gaps[gap]);

		op_note(notes, gap_texts[gap].code, "%.0f%% of the %s (%s) is missing: %s; %s",
			percent, coverage.is_time ? "CPU time" : account->header->event, amount,
			gap_texts[gap].cause, remedy ? remedy : gap_texts[gap].advice);
	}
}

/* How many events occurred there is not known, so this gap is always told as time. */
static void note_other_cores(const struct op_account *account, struct op_notes *notes)
{
	const struct op_header *header = account->header;
	uint64_t cpu = account->counters[OP_COUNT_CPU_NS];
	uint64_t missed = MIN(account->counters[OP_COUNT_OTHER_CORES_NS], cpu);
	g_autofree char *amount = op_format_duration(missed);

	if (op_percent(missed, cpu) >= OP_NOTICEABLE_PERCENT)
		op_note(notes, OP_NOTE_OTHER_CORES,
			"%.0f%% of the CPU time (%s) is missing: %s is not counted on %s; keep the "
			"work off those CPUs with taskset, or use cpu-clock",
			op_percent(missed, cpu), amount, header->event,
			header->other_cores ? header->other_cores : "CPUs that came online later");
}

static void note_lost_samples(const struct op_account *account, uint64_t lost, enum op_gap gap,
			      struct op_notes *notes)
{
	const struct op_header *header = account->header;
	bool meets_limit = gap == OP_GAP_LOST && !header->imported_from &&
			   !(header->standing & OP_STANDING_LOCKS_FREELY);

	if (lost)
		op_note(notes, gap_texts[gap].code,
			"%" PRIu64 " %s samples (%.1f%%) were lost: %s; %s%s", lost, header->event,
			op_percent(lost, lost + account->counters[OP_COUNT_SAMPLES]),
			header->imported_from ? "the kernel or the hardware dropped them"
					      : gap_texts[gap].cause,
			header->imported_from ? RECORD_AGAIN : gap_texts[gap].advice,
			meets_limit ? " and \"ulimit -l\"" : "");
}

static void note_outages(const struct op_account *account, struct op_notes *notes)
{
	uint64_t restarts = account->counters[OP_COUNT_RESTARTS];
	g_autofree char *wall = op_format_duration(account->counters[OP_COUNT_OUTAGE_NS]);

	if (restarts)
		op_note(notes, OP_NOTE_OUTAGE,
			"%s of wall time went unrecorded, as the recorder's parser crashed or was "
			"killed %" PRIu64 " time%s; the recorder's messages say how it ended",
			wall, restarts, restarts == 1 ? "" : "s");
}

static void note_losses(const struct op_account *account, struct op_notes *notes)
{
	const uint64_t *counters = account->counters;
	double unmapped = op_percent(counters[OP_COUNT_UNMAPPED], counters[OP_COUNT_SAMPLES]);

	note_lost_samples(account, counters[OP_COUNT_LOST_SAMPLES], OP_GAP_LOST, notes);
	note_lost_samples(account, counters[OP_COUNT_DISK_FULL_SAMPLES], OP_GAP_DISK_FULL, notes);
	if (counters[OP_COUNT_LOST_TASK_RECORDS])
		op_note(notes, OP_NOTE_LOST_TASK_RECORDS,
			"%" PRIu64 " records of processes and mappings were "
			"lost, so samples near that time may have the wrong "
			"image; %s",
			counters[OP_COUNT_LOST_TASK_RECORDS],
			account->header->imported_from
				? RECORD_AGAIN
				: op_advice_on_lost_records(account->header));
	if (unmapped >= OP_NOTICEABLE_PERCENT)
		op_note(notes, OP_NOTE_UNMAPPED_SAMPLES,
			"%.0f%% of the samples were in no known "
			"mapping and appear as " OP_PLACEHOLDER_UNMAPPED,
			unmapped);
}

static void note_program(const struct op_account *account, struct op_notes *notes)
{
	const uint64_t *counters = account->counters;
	uint64_t wall = counters[OP_COUNT_WALL_NS];
	uint64_t waited =
		op_sub_saturating(wall, counters[OP_COUNT_CPU_NS] + counters[OP_COUNT_RECORDER_NS]);
	uint64_t target = account->header->target;

	if (!account->header->kind && target != OP_TARGET_SYSTEM && target != OP_TARGET_CGROUP &&
	    waited > wall / 2 && waited >= SHORTEST_NOTED_WAIT)
		op_note(notes, OP_NOTE_PROGRAM_WAITED,
			"the program was waiting for %.0f%% of its "
			"wall time, and samples show only the rest; "
			"operf --wall shows where it waits, and "
			"whether for a CPU",
			op_percent(waited, wall));
	if (counters[OP_COUNT_DENIED_PROCESSES]) {
		g_autofree char *remedy =
			op_remedy(OP_RIGHT_OTHER_USERS, account->header->standing);

		op_note(notes, OP_NOTE_DENIED_PROCESSES,
			"child processes that are not recorded: %" PRIu64
			"; they belong to another user or are privileged, so %s",
			counters[OP_COUNT_DENIED_PROCESSES], remedy);
	}
	if (counters[OP_COUNT_BROKEN_REPEATS])
		op_note(notes, OP_NOTE_BROKEN_REPEAT,
			"a run of --repeat failed or was interrupted, so it "
			"may have done less work than the others");
	if (counters[OP_COUNT_LEFT_RUNNING])
		op_note(notes, OP_NOTE_LEFT_RUNNING,
			"the command left %" PRIu64 " of its processes "
			"running, and their later time is not recorded; "
			"make it wait for them",
			counters[OP_COUNT_LEFT_RUNNING]);
}

/*
 * Returns how many typical samples the @cut of @walked stacks are worth, and sets *@percent to
 * their share. The first short periods of a process fall in its exec, where stacks are often cut.
 */
static double weigh_cut_stacks(const struct op_account *account, uint64_t cut, uint64_t walked,
			       double *percent)
{
	const uint64_t *counters = account->counters;
	uint64_t weight = counters[OP_COUNT_CUT_WEIGHT];

	*percent = op_percent(cut, walked);
	/* An archive has the counts of walks whose samples it left out. */
	if (!weight || !counters[OP_COUNT_WEIGHT] || walked != counters[OP_COUNT_SAMPLES])
		return (double)cut;
	*percent = op_percent(weight, counters[OP_COUNT_WEIGHT]);
	return (double)weight / op_account_sample_weight(account);
}

bool op_are_many_stacks_cut(double percent, double samples)
{
	return percent >= LARGE_CUT_PERCENT && samples >= FEWEST_MISSING_SAMPLES;
}

static void note_stacks(const struct op_account *account, struct op_notes *notes)
{
	const uint64_t *counters = account->counters;
	enum op_counter commonest = OP_COUNT_STACKS_COPY_ENDED;
	uint64_t cut = op_count_cut_stacks(account);

	for (enum op_counter ending = 0; ending < OP_COUNTERS; ending++) {
		if (ending_texts[ending].advice && counters[ending] > counters[commonest])
			commonest = ending;
	}

	double percent, worth = weigh_cut_stacks(account, cut,
						 cut + counters[OP_COUNT_STACKS_WHOLE], &percent);
	bool is_cheap = account->header->unwind == OP_UNWIND_FRAME_POINTERS &&
			commonest == OP_COUNT_STACKS_COPY_ENDED;

	if (op_are_many_stacks_cut(percent, worth))
		op_note(notes, OP_NOTE_TRUNCATED_STACKS,
			"%.0f%% of the stacks hang under " OP_PLACEHOLDER_TRUNCATED
			", most of them cut %s; %s",
			percent,
			is_cheap ? "in code without frame pointers" : ending_texts[commonest].name,
			is_cheap ? "--unwind=dwarf needs none" : ending_texts[commonest].advice);
}

void op_note_scripts_in_doubt(double doubtful, double all, struct op_notes *notes)
{
	double percent = all > 0 ? 100 * doubtful / all : 0;

	if (percent >= LARGE_CUT_PERCENT && doubtful >= FEWEST_MISSING_SAMPLES)
		op_note(notes, OP_NOTE_SCRIPTS_IN_DOUBT,
			"%.0f%% of the samples in scripts have an unknown function or caller, "
			"which had changed or gone before it could be read",
			percent);
}

/* Advice on operf's options is of no use for what another tool recorded. */
static void note_import(const struct op_account *account, struct op_notes *notes)
{
	const uint64_t *counters = account->counters;
	uint64_t cut = op_count_cut_stacks(account);
	double percent,
		worth = weigh_cut_stacks(account, cut, counters[OP_COUNT_SAMPLES], &percent);

	if (op_are_many_stacks_cut(percent, worth))
		op_note(notes, OP_NOTE_TRUNCATED_STACKS,
			"%.0f%% of the stacks hang under " OP_PLACEHOLDER_TRUNCATED
			"; opreport --quality gives the causes",
			percent);
	if (counters[OP_COUNT_THROTTLES])
		op_note(notes, OP_NOTE_THROTTLED,
			"the kernel throttled %s %" PRIu64 " times, and took no samples meanwhile",
			account->header->event, counters[OP_COUNT_THROTTLES]);
	if (account->header->unwind &&
	    g_str_equal(account->header->imported_from, OP_FROM_OPROFILE))
		op_note(notes, OP_NOTE_APPROXIMATE_STACKS,
			"OProfile stores only pairs of caller and callee, so "
			"paths of more than two functions are estimates");
}

static void note_runtime(const struct op_account *account, struct op_notes *notes)
{
	static const struct {
		enum op_counter counter;
		enum op_note_code code;
		const char *what, *why;
	} losses[] = {
		{ OP_COUNT_LOST_RUNTIME_RECORDS, OP_NOTE_LOST_RUNTIME_RECORDS,
		  "marks or allocations lost",
		  "the recorder did not answer, or a signal handler made them" },
		{ OP_COUNT_BAD_RUNTIME_RECORDS, OP_NOTE_LOST_RUNTIME_RECORDS,
		  "threads whose records are missing",
		  "the program overwrote the memory that it shares with the recorder" },
		{ OP_COUNT_UNRECORDED_THREADS, OP_NOTE_UNRECORDED_THREADS,
		  "threads without marks, allocations or calls",
		  "they were in another pid namespace, out of memory, or more than 4096 at once" },
		{ OP_COUNT_RANGES_LEFT_OUT, OP_NOTE_RANGES_LEFT_OUT,
		  "ranges counted for the one around them",
		  "they were over 32 deep, or came after 65536 different ones" },
		{ OP_COUNT_UNRECORDED_PROGRAMS, OP_NOTE_UNRECORDED_PROGRAMS,
		  "programs that did not load the runtime",
		  "a program is missing if it is setuid, runs as another user, or has its "
		  "environment cleared" },
		{ OP_COUNT_STATIC_PROGRAMS, OP_NOTE_UNRECORDED_PROGRAMS,
		  "programs that are linked statically",
		  "they are missing, since no library can be loaded into them; link them "
		  "dynamically" },
		{ OP_COUNT_MUSL_PROGRAMS, OP_NOTE_UNRECORDED_PROGRAMS,
		  "programs that are linked with musl",
		  "they are missing, since the runtime needs glibc; build them with that" },
		{ OP_COUNT_32_BIT_PROGRAMS, OP_NOTE_UNRECORDED_PROGRAMS, "32-bit programs",
		  "they are missing, since the runtime is a 64-bit library; build them for 64 "
		  "bits" },
		{ OP_COUNT_OWN_ALLOCATORS, OP_NOTE_OWN_ALLOCATOR,
		  "programs with a malloc or operator new of their own",
		  "it is linked into the program, could not be hooked, came by dlopen or has "
		  "separate heaps; its allocations are missing, and what it frees may read as "
		  "leaked" },
		{ OP_COUNT_UNSEEN_EXITS, OP_NOTE_UNSEEN_EXITS, "calls that ended unseen",
		  "they were given the time and the calls that came after them; vfork and "
		  "coroutines do this, and so do Clang's exceptions without "
		  "-finstrument-functions-after-inlining" },
		{ OP_COUNT_MISSED_CALLS, OP_NOTE_MISSED_CALLS, "calls missed",
		  "a signal handler made them while another was being counted" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(losses); i++) {
		uint64_t amount = account->counters[losses[i].counter];

		if (amount)
			op_note(notes, losses[i].code, "%s: %" PRIu64 "; %s", losses[i].what,
				amount, losses[i].why);
	}
}

static void note_kind(const struct op_account *account, struct op_notes *notes)
{
	struct op_coverage coverage = op_account_coverage(account);
	double paused = op_percent(coverage.gaps[OP_GAP_PAUSED], coverage.total);

	if (paused >= OP_LARGE_PERCENT)
		op_note(notes, OP_NOTE_PAUSED,
			"%.0f%% of the time is missing: recording was paused", paused);
	op_kind_of(account->header)->explain(account->header, account->counters, notes);
}

void op_account_notes(const struct op_account *account, struct op_notes *notes)
{
	note_outages(account, notes);
	note_losses(account, notes);
	if (account->header->imported_from) {
		note_import(account, notes);
		if (account->header->kind)
			op_kind_of(account->header)
				->explain(account->header, account->counters, notes);
		return;
	}
	if (!account->header->kind)
		note_gaps(account, notes);
	note_other_cores(account, notes);
	note_runtime(account, notes);
	if (account->header->kind)
		note_kind(account, notes);
	if (!op_kind_of(account->header)->traces_calls)
		note_stacks(account, notes);
	op_note_scripts_in_doubt((double)account->counters[OP_COUNT_SCRIPTS_IN_DOUBT],
				 (double)account->counters[OP_COUNT_SCRIPT_STACKS], notes);
	note_program(account, notes);
}
