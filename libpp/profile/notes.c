#include "libpp/profile/notes.h"

#include "libop/patterns.h"
#include "libop/store/account_notes.h"
#include "libop/store/kinds/kinds.h"
#include "libpp/profile/scripts.h"
#include "libpp/profile/wall/path_notes.h"

#define NOTABLE_PERCENT 10

/*
 * The first that fits gives the advice. A runtime is known by its program, or by a library that the
 * application was sampled in, as when it is embedded. The last fits any.
 */
static const struct {
	const char *pattern, *library, *advice;
} runtimes[] = {
	{ .pattern = "node*",
	  .advice = "run node with --perf-basic-prof; --perf-prof adds code and lines, but holds "
		    "back the newest until node exits normally" },
	{ .pattern = "deno", .advice = "run deno with --v8-flags=--perf-basic-prof" },
	{ .pattern = "chrom*", .advice = "run it with --no-sandbox --js-flags=--perf-basic-prof" },
	{ .pattern = "java",
	  .library = "libjvm.so",
	  .advice = "where the recorder cannot read the JVM, run java with "
		    "-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit "
		    "-XX:+PreserveFramePointer" },
	{ .pattern = "dotnet",
	  .library = "libcoreclr.so",
	  .advice = "set DOTNET_PerfMapEnabled=1" },
	{ .pattern = "ruby*", .advice = "run ruby with --yjit-perf" },
	{ .pattern = "beam*", .advice = "run erl with +JPperf true" },
	{ .pattern = "lli*",
	  .advice = "run lli with -jit-kind=mcjit, and JITDUMPDIR set to an absolute path" },
	{ .pattern = "*",
	  .advice = "its runtime must write /tmp/perf-PID.map or a jitdump file, as the user that "
		    "it runs as" },
};

static bool runs_in(const struct pp_rows *rows, const char *application, const char *library)
{
	const struct op_tables *tables = rows->profile->tables;

	for (uint32_t id = 1; id < tables->images->len; id++) {
		if (!op_path_matches(library, op_image_at(tables, id)->image.path))
			continue;
		PP_EACH_ROW(row, rows) {
			if (op_context_at(tables, row->context)->application == application &&
			    op_frame_at(tables, pp_row_frame(rows->profile, row)).image == id)
				return true;
		}
	}
	return false;
}

static const char *advice_for(const struct pp_rows *rows, const char *application)
{
	size_t i = 0;

	while (!op_path_matches(runtimes[i].pattern, application) &&
	       !(runtimes[i].library && runs_in(rows, application, runtimes[i].library)))
		i++;
	return runtimes[i].advice;
}

/* What is left of the code of a machine that could be read are stubs, which no flag would help. */
static bool is_unnamed_code(const struct op_tables *tables, uint32_t frame_id)
{
	struct op_frame frame = op_frame_at(tables, frame_id);
	const struct op_image *image = &op_image_at(tables, frame.image)->image;

	return image->kind == OP_IMAGE_ANONYMOUS && !image->is_interpreter &&
	       op_follow_alias(tables, frame.image, frame.offset) & OP_JIT_UNNAMED;
}

/* Names the flag for each application that has much unnamed generated code. */
static void note_unnamed_code(const struct pp_rows *rows, struct op_notes *notes)
{
	const struct pp_profile *profile = rows->profile;
	OP_SCOPED(op_pairs_clear) struct op_pairs applications = { 0 };
	g_autoptr(GArray) counts = OP_SLOTS_NEW(double);
	double total = 0;

	PP_EACH_ROW(row, rows) {
		total += pp_cost_exact_samples(row->cost);
		if (!is_unnamed_code(profile->tables, pp_row_frame(profile, row)))
			continue;

		const char *application = op_context_at(profile->tables, row->context)->application;
		uint32_t id = op_pairs_intern(&applications, (uintptr_t)application, 0);

		OP_SLOT(counts, double, id) += pp_cost_exact_samples(row->cost);
	}
	for (uint32_t id = 1; id <= applications.count; id++) {
		const char *application = GSIZE_TO_POINTER(applications.items[id].first);
		double percent = 100 * g_array_index(counts, double, id) / MAX(total, DBL_MIN);

		if (percent >= NOTABLE_PERCENT)
			op_note(notes, OP_NOTE_UNNAMED_CODE,
				"%.0f%% of the samples are in generated code of %s that has no "
				"names; %s",
				percent, application, advice_for(rows, application));
	}
}

static bool has_go(const struct op_tables *tables)
{
	for (uint32_t id = 1; id < tables->images->len; id++) {
		if (op_image_at(tables, id)->image.is_go)
			return true;
	}
	return false;
}

/* A goroutine that waits has left its thread, so no thread's stack leads to it. */
static void note_goroutines(const struct pp_rows *rows, struct op_notes *notes)
{
	const struct pp_profile *profile = rows->profile;

	if (!has_go(profile->tables))
		return;
	PP_EACH_ROW(row, rows) {
		const struct pp_series *series = profile->series->pdata[row->series_index];
		uint32_t stack = row->stack;

		if (!op_kind_of(&series->header)->covers_elapsed_time || !series->measure ||
		    series->measure->is_on_cpu)
			continue;
		while (stack && !pp_frame_image(profile, op_stack_frame(profile->tables, stack))
					 ->entry->image.is_go)
			stack = op_stack_caller(profile->tables, stack);
		if (!stack)
			continue;
		op_note(notes, OP_NOTE_HOW_TO_READ,
			"goroutines that wait for a channel, a lock, a timer or the network are "
			"not "
			"seen; the time under runtime.schedule is that of Go's idle threads, and "
			"Go's "
			"own block profile, which opimport reads, has the waits on channels and "
			"locks");
		return;
	}
}

static bool chooses_images(const struct pp_spec *spec)
{
	return spec->values[PP_TAG_NONE] || spec->values[PP_TAG_IMAGE] ||
	       spec->values[PP_TAG_IMAGE_EXCLUDE];
}

/* Whether the specification chooses some of the recorded programs or threads. */
static bool chooses_tasks(const struct pp_profile *profile)
{
	static const enum pp_tag tags[] = {
		PP_TAG_TGID,	PP_TAG_TID,	 PP_TAG_COMM, PP_TAG_CGROUP,
		PP_TAG_SERVICE, PP_TAG_INSTANCE, PP_TAG_HOST,
	};

	for (size_t i = 0; i < G_N_ELEMENTS(tags); i++) {
		if (profile->request.spec->values[tags[i]])
			return true;
	}
	return chooses_images(profile->request.spec);
}

/* Returns for each stack of @tables whether it is cut. A stack comes after that of its caller. */
static bool *find_cut_stacks(const struct op_tables *tables)
{
	bool *is_cut = g_new0(bool, tables->stacks.count + 1);

	for (uint32_t id = 1; id <= tables->stacks.count; id++) {
		uint32_t caller = op_stack_caller(tables, id);
		const struct op_image *image =
			&op_image_at(tables, op_frame_at(tables, op_stack_frame(tables, id)).image)
				 ->image;

		is_cut[id] = caller ? is_cut[caller]
				    : image->kind == OP_IMAGE_PLACEHOLDER &&
					      g_str_equal(image->path, OP_PLACEHOLDER_TRUNCATED);
	}
	return is_cut;
}

static void note_cut_rows(const struct pp_rows *rows, const struct pp_series *series,
			  struct op_notes *notes)
{
	g_autofree bool *is_cut = find_cut_stacks(rows->profile->tables);
	double all = 0, cut = 0;

	PP_EACH_ROW(row, rows) {
		if (rows->profile->series->pdata[row->series_index] != series)
			continue;
		all += pp_cost_exact_samples(row->cost);
		cut += is_cut[row->stack] ? pp_cost_exact_samples(row->cost) : 0;
	}
	if (cut > 0 && op_are_many_stacks_cut(100 * cut / all, cut))
		op_note(notes, OP_NOTE_TRUNCATED_STACKS,
			"%.0f%% of the selected stacks hang under " OP_PLACEHOLDER_TRUNCATED
			"; opreport --quality gives the causes in the whole recording",
			100 * cut / all);
}

/* What the script frames of a stack come to. Each outweighs those before it. */
enum script_frames {
	NO_SCRIPT,
	KNOWN_SCRIPT,
	UNKNOWN_SCRIPT,
};

static enum script_frames classify_frame(const struct pp_profile *profile, uint32_t frame)
{
	struct pp_image *image = pp_frame_image(profile, frame);

	if (!pp_image_is_script(image))
		return NO_SCRIPT;

	const struct op_symbol *symbol =
		*image->path == '[' ? pp_image_symbol(image, pp_frame_address(profile, frame))
				    : NULL;

	return symbol && pp_is_unknown_script(image, symbol->name) ? UNKNOWN_SCRIPT : KNOWN_SCRIPT;
}

static void note_unknown_scripts(const struct pp_rows *rows, const struct pp_series *series,
				 struct op_notes *notes)
{
	const struct op_tables *tables = rows->profile->tables;
	g_autofree enum script_frames *frames =
		g_new0(enum script_frames, tables->stacks.count + 1);
	double all = 0, unknown = 0;

	for (uint32_t id = 1; id <= tables->stacks.count; id++) {
		enum script_frames own = classify_frame(rows->profile, op_stack_frame(tables, id));

		frames[id] = MAX(own, frames[op_stack_caller(tables, id)]);
	}
	PP_EACH_ROW(row, rows) {
		if (rows->profile->series->pdata[row->series_index] != series ||
		    frames[row->stack] == NO_SCRIPT)
			continue;
		all += pp_cost_exact_samples(row->cost);
		unknown +=
			frames[row->stack] == UNKNOWN_SCRIPT ? pp_cost_exact_samples(row->cost) : 0;
	}
	op_note_scripts_in_doubt(unknown, all, notes);
}

/*
 * The account counts the cut stacks and unknown functions of a whole host, which says nothing of
 * one service's. But a choice of images may leave out the unknown functions that belong to them.
 */
static void explain_for_rows(const struct pp_rows *rows, const struct pp_series *series,
			     struct op_notes *notes)
{
	OP_AUTO(op_notes) of_all = op_notes_new();
	const struct pp_spec *spec = rows->profile->request.spec;
	bool recounts_scripts = series->account.counters[OP_COUNT_SCRIPTS_IN_DOUBT] &&
				!chooses_images(spec) && !spec->values[PP_TAG_LIB_IMAGE];

	op_account_notes(&series->account, of_all);
	OP_EACH_NOTE(note, of_all) {
		if (!(series->header.unwind && note->code == OP_NOTE_TRUNCATED_STACKS) &&
		    !(recounts_scripts && note->code == OP_NOTE_SCRIPTS_IN_DOUBT))
			op_note(notes, note->code, "%s", note->text);
	}
	if (series->header.unwind)
		note_cut_rows(rows, series, notes);
	if (recounts_scripts)
		note_unknown_scripts(rows, series, notes);
}

/* @rows are those that are shown, or NULL. */
static struct op_notes *explain_accounts(const struct pp_profile *profile,
					 const struct pp_rows *rows)
{
	struct op_notes *notes = op_notes_new();

	OP_EACH(struct pp_series, series, profile->series) {
		if (series->abandoned_files)
			op_note(notes, OP_NOTE_UNFINISHED_RECORDING,
				"a recording has no end: its recorder was killed or "
				"its file is cut short, so its last samples are "
				"missing");
		if (pp_awaits_exits(profile, series))
			op_note(notes, OP_NOTE_PARTIAL_MEASURE,
				"peaks and leaks are counted when a process ends, so those of "
				"running "
				"processes are unknown; the measure live-bytes has what they hold");
		if (series->has_flat_files && profile->request.follows_stacks &&
		    pp_profile_has_stacks(profile))
			op_note(notes, OP_NOTE_NO_STACKS,
				"some samples have no call stacks, as they were "
				"recorded without -g; they count for no caller");
		if (rows && !series->measure && chooses_tasks(profile))
			explain_for_rows(rows, series, notes);
		else
			op_account_notes(&series->account, notes);
	}
	return notes;
}

struct op_notes *pp_profile_notes(const struct pp_profile *profile)
{
	struct op_notes *notes = explain_accounts(profile, NULL);

	op_notes_extend(notes, profile->notes);
	return notes;
}

struct op_notes *pp_rows_notes(const struct pp_rows *rows)
{
	struct op_notes *notes = explain_accounts(rows->profile, rows);

	note_unnamed_code(rows, notes);
	pp_note_critical_path(rows, notes);
	note_goroutines(rows, notes);
	op_notes_extend(notes, rows->profile->notes);
	return notes;
}
