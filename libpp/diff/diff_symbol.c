/*
 * A diff sums the rows of both sides into symbols, run by run, and tests each symbol for a change.
 * The view decides which symbols a row counts for. For a row with the stack main > f > g:
 *
 *     self         g
 *     inclusive    main, f and g
 *     lines        the line of g that was sampled
 *     tree         the application, and below it main, main > f, and main > f > g
 *     tasks        its service or other label, its application, or its application's threads of its
 * name
 *
 * A row counts at most once for a symbol, so recursion adds nothing. It counts for the total if it
 * counts for any symbol. Without inclusive costs, the total is thus the sum of its children.
 *
 * Among many tests, some would be significant by chance. They therefore share one error rate of 5%,
 * which is split evenly among the classes. The total gets half, and the symbols share the other
 * half in proportion to their cost. With costs of 90 ms and 10 ms, two functions are tested
 * at 2.25% and 0.25%. So a thousand tiny functions do not blunt the test of a large one.
 */

#include "libpp/diff/diff_symbol.h"

#include <math.h>

#include "libpp/diff/diff_lines.h"
#include "libpp/diff/matched_focus.h"
#include "libpp/profile/function_patterns.h"

#define UNKNOWN_TASK "(unknown)"
#define THREAD_NAME_LENGTH 15
#define USUAL_TICK (4 * OP_MILLISECOND) /* That of a kernel with HZ=250, such as Debian's. */

const char *const pp_verdict_names[] = { "unchanged", "slower", "faster", "new", "gone" };

const char *const pp_diff_view_names[] = { "self",	"inclusive", "lines",	"tree",
					   "cgroups",	"processes", "threads", "services",
					   "instances", "hosts" };

struct builder {
	struct pp_diff *diff;
	uint8_t *flags[PP_SIDES]; /* The enum pp_focus_flag of each function, by its id. */
	uint8_t chosen_flags;	  /* A function counts if it has just these flags. */
	struct op_pairs keys;	  /* The keys of the symbols in @diff->all, in their order. */
	struct op_pairs names;	  /* It numbers the names of threads and labels. */
	GArray *last_rows; /* The latest row that counted for each symbol, by its key's id. */
	GArray *path;	   /* Scratch space for the calls of one stack. */
	struct pp_line_matcher *lines;

	/* The row that is being added. */
	enum pp_side side;
	const struct pp_row *row;
};

static void free_symbol(void *pointer)
{
	struct diff_symbol *symbol = pointer;

	g_free(symbol->changes);
	g_free(symbol->runs);
	g_ptr_array_unref(symbol->children);
	g_free(symbol);
}

static struct diff_symbol *new_symbol(const struct pp_comparison *comparison)
{
	struct diff_symbol *symbol = g_new0(struct diff_symbol, 1);

	symbol->changes = g_new0(struct pp_change, comparison->classes->len);
	symbol->runs = g_new0(double, comparison->run_count);
	symbol->children = g_ptr_array_new();
	return symbol;
}

static void add_cost(const struct builder *builder, struct diff_symbol *symbol)
{
	const struct pp_comparison *comparison = builder->diff->comparison;
	const struct pp_row *row = builder->row;
	size_t class = comparison->class_of[builder->side][row->class_index];
	size_t run = pp_comparison_run(comparison, builder->side, row);
	struct pp_cost cost = row->cost;

	if (comparison->heir == comparison->profiles[builder->side])
		symbol->runs[pp_compared_class_at(comparison, class)->shared_run] +=
			(double)cost.sum;
	if (op_is_level(cost.measure))
		cost.sum = 0;
	pp_cost_add(&symbol->changes[class].sums[builder->side], cost);
	symbol->runs[run] += (double)row->cost.weight * comparison->scales[run];
}

/* Names @symbol after @function, or after the row's application if that is NULL. */
static void name_symbol(const struct builder *builder, struct diff_symbol *symbol,
			const struct pp_function *function)
{
	struct pp_matcher *matcher = builder->diff->comparison->matcher;
	struct symbol_entry *entry = &symbol->entry;

	entry->application = builder->row->application;
	entry->function = function;
	if (function) {
		symbol->function_row = pp_match_function(matcher, builder->side, function);
		entry->name = pp_matched_name(matcher, symbol->function_row);
		entry->image = function->image->path;
		entry->address = function->address;
		entry->size = function->size;
	} else {
		entry->name = entry->application;
		entry->image = entry->application;
	}
	symbol->application = pp_match_image(matcher, builder->side, entry->application);
	symbol->image = pp_match_image(matcher, builder->side, entry->image);
}

/*
 * Counts the row for the child of @parent that has the key (@owner, @function_row), and returns
 * that child. The later side is added last, so its names and places are the ones that remain.
 */
static struct diff_symbol *count_for(struct builder *builder, struct diff_symbol *parent,
				     const void *owner, uint32_t function_row,
				     const struct pp_function *function)
{
	struct pp_diff *diff = builder->diff;
	uint32_t id = op_pairs_intern(&builder->keys, (uintptr_t)owner, function_row);
	const struct pp_row **last_row = &OP_SLOT(builder->last_rows, const struct pp_row *, id);

	if (id > diff->all->len) {
		g_ptr_array_add(diff->all, new_symbol(diff->comparison));
		g_ptr_array_add(parent->children, diff->all->pdata[id - 1]);
	}

	struct diff_symbol *symbol = diff->all->pdata[id - 1];

	if (*last_row != builder->row)
		add_cost(builder, symbol);
	*last_row = builder->row;
	name_symbol(builder, symbol, function);
	return symbol;
}

static bool is_chosen(const struct builder *builder, enum pp_side side,
		      const struct pp_function *function)
{
	return builder->flags[side][function->id] == builder->chosen_flags;
}

static bool add_to_functions(struct builder *builder, const struct pp_calls *calls, uint32_t call)
{
	struct pp_diff *diff = builder->diff;
	struct pp_matcher *matcher = diff->comparison->matcher;
	const void *application = pp_match_image(matcher, builder->side, builder->row->application);
	bool has_counted = false;

	for (; call; call = pp_call_parent(calls, call)) {
		const struct pp_function *function = pp_call_function(calls, call);

		if (is_chosen(builder, builder->side, function)) {
			count_for(builder, diff->total, application,
				  pp_match_function(matcher, builder->side, function), function);
			has_counted = true;
		}
		if (diff->view != PP_DIFF_INCLUSIVE)
			break;
	}
	return has_counted;
}

static bool add_to_lines(struct builder *builder, const struct pp_calls *calls, uint32_t call)
{
	const struct pp_function *function = pp_call_function(calls, call);

	if (!is_chosen(builder, builder->side, function))
		return false;

	struct pp_line_match line = pp_match_line(builder->lines, calls, builder->row);
	struct diff_symbol *symbol =
		count_for(builder, builder->diff->total, line.key, 0, function);

	symbol->entry.name = line.text;
	symbol->entry.source = line.source;
	return true;
}

static bool add_to_tree(struct builder *builder, const struct pp_calls *calls, uint32_t call)
{
	struct pp_matcher *matcher = builder->diff->comparison->matcher;
	const void *application = pp_match_image(matcher, builder->side, builder->row->application);
	struct diff_symbol *node = count_for(builder, builder->diff->total, application, 0, NULL);
	GArray *path = g_array_set_size(builder->path, 0);

	for (; call; call = pp_call_parent(calls, call))
		g_array_append_val(path, call);
	for (guint i = path->len; i--;) {
		const struct pp_function *function =
			pp_call_function(calls, g_array_index(path, uint32_t, i));
		uint32_t function_row = pp_match_function(matcher, builder->side, function);

		/* A call to a part that was split off the caller is no step, nor is recursion. */
		if (function_row != node->function_row)
			node = count_for(builder, node, node, function_row, function);
	}
	return true;
}

/* Returns the label of @context that @view compares by, or NULL. */
static const char *label_of(const struct op_context *context, enum pp_diff_view view)
{
	switch (view) {
	case PP_DIFF_THREADS:
		return context->thread_name;
	case PP_DIFF_SERVICES:
		return context->service;
	case PP_DIFF_INSTANCES:
		return context->instance ? context->instance : "(none)";
	case PP_DIFF_HOSTS:
		return context->host;
	default:
		return context->cgroup;
	}
}

/* Numbers of processes and threads change with each start, so tasks match by their names. */
static bool add_to_tasks(struct builder *builder, const struct pp_calls *calls, uint32_t call)
{
	struct pp_diff *diff = builder->diff;
	const struct op_context *context =
		op_context_at(calls->profile->tables, builder->row->context);
	const void *application =
		pp_match_image(diff->comparison->matcher, builder->side, builder->row->application);

	if (!is_chosen(builder, builder->side, pp_call_function(calls, call)))
		return false;
	if (diff->view == PP_DIFF_PROCESSES) {
		count_for(builder, diff->total, application, 0, NULL);
		return true;
	}

	bool is_thread = diff->view == PP_DIFF_THREADS;
	const char *given = label_of(context, diff->view);
	const char *name = g_string_chunk_insert_const(diff->strings, given ? given : UNKNOWN_TASK);
	g_autofree char *program = g_path_get_basename(builder->row->application);
	/* A thread that nobody named has its program's name, cut short, which may have changed. */
	bool is_unnamed = is_thread && !strncmp(name, program, THREAD_NAME_LENGTH);
	uint32_t key = is_unnamed ? 0 : op_pairs_intern(&builder->names, (uintptr_t)name, 0);
	struct diff_symbol *symbol =
		count_for(builder, diff->total, is_thread ? application : NULL, key, NULL);

	symbol->entry.name = name;
	if (!is_thread) {
		symbol->entry.application = symbol->entry.image = NULL;
		symbol->application = symbol->image = NULL;
	}
	return true;
}

/* Adds the builder's row, whose innermost call is @call, and returns whether it counted. */
typedef bool row_adder(struct builder *builder, const struct pp_calls *calls, uint32_t call);

static row_adder *const adders[] = {
	[PP_DIFF_SELF] = add_to_functions,  [PP_DIFF_INCLUSIVE] = add_to_functions,
	[PP_DIFF_LINES] = add_to_lines,	    [PP_DIFF_TREE] = add_to_tree,
	[PP_DIFF_CGROUPS] = add_to_tasks,   [PP_DIFF_PROCESSES] = add_to_tasks,
	[PP_DIFF_THREADS] = add_to_tasks,   [PP_DIFF_SERVICES] = add_to_tasks,
	[PP_DIFF_INSTANCES] = add_to_tasks, [PP_DIFF_HOSTS] = add_to_tasks,
};

static void check_sources(const struct builder *builder)
{
	for (enum pp_side side = 0; side < PP_SIDES; side++) {
		const struct pp_calls *calls = builder->diff->comparison->calls[side];

		PP_EACH_ROW(row, calls->rows) {
			if (is_chosen(builder, side,
				      pp_call_function(calls, pp_row_call(calls, row))))
				pp_line_matcher_check(builder->lines, calls, row);
		}
	}
}

/* Sums the rows of the functions whose @flags are @chosen_flags into @diff. Frees @flags. */
static void sum_rows(struct pp_diff *diff, uint8_t *const flags[PP_SIDES], uint8_t chosen_flags)
{
	g_autoptr(GArray) last_rows = OP_SLOTS_NEW(const struct pp_row *);
	g_autoptr(GArray) path = OP_SLOTS_NEW(uint32_t);
	OP_AUTO(pp_line_matcher) lines = pp_line_matcher_new(diff->strings);
	struct builder builder = {
		.diff = diff,
		.flags = { [PP_BEFORE] = flags[PP_BEFORE], [PP_AFTER] = flags[PP_AFTER] },
		.chosen_flags = chosen_flags,
		.last_rows = last_rows,
		.path = path,
		.lines = lines,
	};

	if (diff->view == PP_DIFF_LINES)
		check_sources(&builder);
	for (enum pp_side side = 0; side < PP_SIDES; side++) {
		const struct pp_calls *calls = diff->comparison->calls[side];

		builder.side = side;
		PP_EACH_ROW(row, calls->rows) {
			builder.row = row;
			if (adders[diff->view](&builder, calls, pp_row_call(calls, row)))
				add_cost(&builder, diff->total);
		}
		g_free(flags[side]);
	}
	op_pairs_clear(&builder.keys);
	op_pairs_clear(&builder.names);
}

/*
 * Returns the weight that one sample of @side stands for in the cost @own, or 0 if the side's
 * figures are exact. @total is the cost of the whole class.
 */
static double sample_weight(const struct pp_comparison *comparison, enum pp_side side,
			    const struct pp_series *model, struct pp_cost total, struct pp_cost own)
{
	double mean = (double)total.weight / (double)MAX(total.count, 1);
	uint64_t period = 0;

	/* Where periods vary, a function's samples may be heavier than the typical one. */
	if (model->header.kind == OP_KIND_SAMPLES && total.adjustment)
		return MAX((double)total.weight / MAX(pp_cost_exact_samples(total), 1),
			   (double)own.weight / (double)MAX(own.count, 1));
	if (!model->measure || model->header.kind == OP_KIND_SAMPLES)
		return mean;
	OP_EACH(struct pp_series, series, comparison->profiles[side]->series) {
		if (pp_is_same_event(series, model))
			period = MAX(period, pp_series_period(series));
	}
	if (pp_has_imported_amounts(model))
		return (double)period;
	/* Waits and traced calls are timed exactly, but no run repeats to the nanosecond. */
	if (g_str_equal(model->measure->unit, OP_UNIT_NANOSECONDS))
		return (double)MAX(period, OP_MILLISECOND);
	if (period <= 1 || model->measure->is_exact)
		return 0;
	if (g_str_equal(model->measure->unit, OP_UNIT_BYTES) || !total.count)
		return (double)period;
	/* The smaller a sampled heap block is, the more blocks it stands for. */
	return MAX(mean, (double)own.weight / (double)MAX(own.count, 1));
}

/*
 * If cycles were counted only in user code or only in the kernel, their time rests on how the
 * scheduler's tick divided the CPU time. Returns the variance that this adds to @cost, for each
 * nanosecond of it, in the single run of @side. @is_hidden says that it is the part without
 * samples.
 */
static double tick_error(const struct pp_comparison *comparison,
			 const struct pp_compared_class *class, enum pp_side side, double cost,
			 bool is_hidden)
{
	double sampled = (double)class->totals[side].weight;
	double share = sampled / MAX(comparison->weights[class->first_run[side]], 1);
	bool rests_on_ticks = false;

	OP_EACH(struct pp_series, series, comparison->profiles[side]->series)
		rests_on_ticks |= pp_is_same_event(series, class->model->series) &&
				  series->cycle_ns > 0 && ~series->header.scope & OP_SCOPE_BOTH;
	if (!rests_on_ticks || share >= 1 || (cost > sampled && !is_hidden))
		return 0;
	return (double)USUAL_TICK * (is_hidden ? share : (1 - share) * cost / MAX(sampled, 1));
}

static struct pp_runs runs_of(const struct pp_diff *diff, size_t class, enum pp_side side,
			      const double *runs, struct pp_cost own)
{
	const struct pp_comparison *comparison = diff->comparison;
	const struct pp_compared_class *compared = pp_compared_class_at(comparison, class);
	size_t first = compared->first_run[side];
	/* A side without samples is taken to be sampled as the other is. */
	struct pp_cost total =
		compared->totals[compared->totals[side].count ? side : pp_other_side(side)];
	struct pp_runs result = {
		.costs = runs + first,
		.count = compared->runs[side]->len,
		.shared = compared->shared_run ? runs[compared->shared_run] : 0,
		.is_untestable = pp_is_untestable(compared),
		.sizes = comparison->seconds ? comparison->seconds + first : NULL,
	};

	if (!compared->lacks_counts)
		result.sample_weight =
			sample_weight(comparison, side, compared->model->series, total, own);
	if (compared->is_measured && !pp_has_repeats(compared) && result.count)
		result.sample_weight += tick_error(comparison, compared, side, runs[first],
						   own.weight && !own.count);
	/* With one run a side, the Poisson error is all that stands in for the variation of runs.
	 */
	for (size_t i = 0; compared->is_measured && pp_has_repeats(compared) && i < result.count;
	     i++)
		result.whole += comparison->weights[first + i] / (double)result.count;
	return result;
}

struct pp_runs pp_diff_runs(const struct pp_diff *diff, size_t class, enum pp_side side,
			    const double *runs)
{
	return runs_of(diff, class, side, runs, (struct pp_cost){ 0 });
}

static struct pp_estimate estimate(const struct pp_diff *diff, size_t class, const double *runs,
				   struct pp_cost own)
{
	return pp_estimate_change(runs_of(diff, class, PP_BEFORE, runs, own),
				  runs_of(diff, class, PP_AFTER, runs, own),
				  diff->comparison->is_interleaved);
}

struct pp_estimate pp_diff_estimate(const struct pp_diff *diff, size_t class, const double *runs)
{
	return estimate(diff, class, runs, (struct pp_cost){ 0 });
}

void pp_judge_change(struct pp_change *change, double level)
{
	change->level = level;
	change->net = change->estimate;
	change->base = change->estimate.before;
	if (change->estimate.chance >= level)
		change->verdict = PP_UNCHANGED;
	else if (pp_change_amount(change) > 0)
		change->verdict = change->estimate.before > 0 ? PP_SLOWER : PP_NEW;
	else
		change->verdict = change->estimate.after > 0 ? PP_FASTER : PP_GONE;
}

/* Tests @symbol with @share of the error rate of its @class. */
static void judge(const struct pp_diff *diff, struct diff_symbol *symbol, size_t class,
		  double share)
{
	struct pp_change *change = &symbol->changes[class];
	struct pp_cost both = change->sums[PP_BEFORE];

	pp_cost_add(&both, change->sums[PP_AFTER]);
	change->estimate = estimate(diff, class, symbol->runs, both);
	change->net_runs = symbol->runs;
	pp_judge_change(change, PP_ERROR_RATE * share / diff->comparison->classes->len);
}

static double pooled_weight(const struct diff_symbol *symbol, size_t class)
{
	return (double)symbol->changes[class].sums[PP_BEFORE].weight +
	       (double)symbol->changes[class].sums[PP_AFTER].weight;
}

/* Sums the weights of the tests below @parent. A call with all its caller's cost is no new test. */
static double tested_weight(const struct diff_symbol *parent, size_t class, bool is_total)
{
	double sum = 0;

	OP_EACH(struct diff_symbol, child, parent->children) {
		double weight = pooled_weight(child, class);
		bool is_own_test = is_total || weight < pooled_weight(parent, class);

		sum += tested_weight(child, class, false) + (is_own_test ? weight : 0);
	}
	return sum;
}

static void judge_class(struct pp_diff *diff, size_t class)
{
	double sum = tested_weight(diff->total, class, true);

	OP_EACH(struct diff_symbol, symbol, diff->all)
		judge(diff, symbol, class, sum > 0 ? pooled_weight(symbol, class) / sum / 2 : 0);
	judge(diff, diff->total, class, 0.5);
}

static int compare_changes(const void *left, const void *right)
{
	const struct diff_symbol *a = *(struct diff_symbol *const *)left,
				 *b = *(struct diff_symbol *const *)right;
	int order =
		OP_COMPARE(fabs(pp_change_amount(b->changes)), fabs(pp_change_amount(a->changes)));

	return order ? order : strcmp(a->entry.name, b->entry.name);
}

static void judge_and_sort(struct pp_diff *diff)
{
	for (size_t i = 0; i < diff->comparison->classes->len; i++)
		judge_class(diff, i);
	g_ptr_array_sort(diff->total->children, compare_changes);
	OP_EACH(struct diff_symbol, symbol, diff->all)
		g_ptr_array_sort(symbol->children, compare_changes);
}

static struct pp_diff *new_empty_diff(struct pp_comparison *comparison, enum pp_diff_view view,
				      bool chooses_functions)
{
	struct pp_diff *diff = g_new(struct pp_diff, 1);

	*diff = (struct pp_diff){
		.comparison = comparison,
		.view = view,
		.chooses_functions = chooses_functions,
		.total = new_symbol(comparison),
		.all = g_ptr_array_new_with_free_func(free_symbol),
		.sums = g_ptr_array_new_with_free_func(g_free),
		.strings = g_string_chunk_new(1024),
	};
	diff->total->entry.name =
		chooses_functions ? "the sum of the chosen functions" : "the total";
	return diff;
}

struct pp_diff *pp_diff_new(struct pp_comparison *comparison, enum pp_diff_view view,
			    const struct pp_symbols_options *options, GError **error)
{
	OP_AUTO(pp_diff) diff =
		new_empty_diff(comparison, view, options->include || options->exclude);
	struct pp_focus focus = { .focus = options->include, .ignore = options->exclude };
	uint8_t *flags[PP_SIDES];

	diff->whole_totals = options->whole_totals || view == PP_DIFF_INCLUSIVE;
	pp_flag_matched(comparison->matcher, comparison->calls, &focus, flags);
	sum_rows(diff, flags, options->include ? PP_IN_FOCUS : 0);
	if (!diff->all->len && options->include) {
		pp_fail_no_function(comparison->calls[PP_AFTER], "--include-symbols",
				    options->include, error);
		return NULL;
	}
	pp_check_row_patterns(comparison->matcher, comparison->calls, "--include-symbols",
			      options->include);
	pp_check_row_patterns(comparison->matcher, comparison->calls, "--exclude-symbols",
			      options->exclude);
	judge_and_sort(diff);
	return g_steal_pointer(&diff);
}

struct pp_diff *pp_diff_of_lines(struct pp_comparison *comparison,
				 const struct diff_symbol *function)
{
	struct pp_diff *diff = new_empty_diff(comparison, PP_DIFF_LINES, true);
	uint8_t *flags[PP_SIDES];

	for (enum pp_side side = 0; side < PP_SIDES; side++) {
		const GPtrArray *functions = comparison->calls[side]->functions;

		flags[side] = g_new0(uint8_t, functions->len);
		for (guint id = 1; id < functions->len; id++) {
			if (pp_match_function(comparison->matcher, side, functions->pdata[id]) ==
			    function->function_row)
				flags[side][id] = PP_IN_FOCUS;
		}
	}
	sum_rows(diff, flags, PP_IN_FOCUS);
	judge_and_sort(diff);
	return diff;
}

void pp_diff_free(struct pp_diff *diff)
{
	free_symbol(diff->total);
	g_ptr_array_unref(diff->all);
	g_ptr_array_unref(diff->sums);
	g_string_chunk_free(diff->strings);
	g_free(diff);
}
