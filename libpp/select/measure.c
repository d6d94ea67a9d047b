/*
 * Each kind lists its measures, and imported amounts bring their own. Where two kinds share the
 * name of a measure, they mean the same by it.
 */

#include "libpp/select/measure.h"

#include "libop/store/account.h"
#include "libop/store/kinds/amounts.h"
#include "libop/text.h"

#define ALL "all"

#define EACH_MEASURE(measure, kind)                                                                \
	for (const struct op_measure *measure = op_kind_at(kind)->measures; measure->name;         \
	     measure++)

/* The samples of cycles are shown as CPU time, and this is how to get the cycles themselves. */
static const struct op_measure cycles = {
	.name = PP_MEASURE_CYCLES,
	.unit = OP_UNIT_EVENTS,
	.title = PP_MEASURE_CYCLES,
	.columns = OP_COLUMN_BIT(OP_WEIGHT_COLUMN),
	.has_stored_count = true,
	.is_on_cpu = true,
};

static enum pp_figures needed_for(const struct op_measure *measure)
{
	if (measure->has_callees)
		return PP_FUNCTION_FIGURES;
	return measure->join == OP_JOIN_SUM ? PP_SUMS : PP_ANY_JOIN;
}

static const struct op_measure *find_in(enum op_kind kind, const char *name)
{
	EACH_MEASURE(measure, kind) {
		if (!g_ascii_strcasecmp(name, measure->name))
			return measure;
	}
	return NULL;
}

/* Returns the kind that has the measure @name, or else OP_KIND_SAMPLES, which has no measures. */
static enum op_kind kind_with(const char *name)
{
	for (enum op_kind kind = 0; kind < OP_KINDS; kind++) {
		if (find_in(kind, name))
			return kind;
	}
	return OP_KIND_SAMPLES;
}

static const struct op_measure *find(const char *name)
{
	return find_in(kind_with(name), name);
}

/*
 * Returns the measure that an output reads for @name. One that shows stacks adds up the callees
 * itself, so for a sum that includes them it reads the measure listed before it, which does not.
 */
static const struct op_measure *find_for(enum op_kind kind, const char *name,
					 enum pp_figures figures)
{
	const struct op_measure *measure = find_in(kind, name);

	if (measure && measure->has_callees && measure->join == OP_JOIN_SUM &&
	    figures != PP_FUNCTION_FIGURES)
		return measure - 1;
	return measure;
}

static void add_new(GPtrArray *chosen, const struct op_measure *measure)
{
	if (!g_ptr_array_find(chosen, measure, NULL))
		g_ptr_array_add(chosen, (void *)measure);
}

GPtrArray *pp_choose_measures(const struct op_header *header, const char *const *names,
			      enum pp_figures figures)
{
	enum op_kind kind = (enum op_kind)header->kind;
	size_t own_columns = op_kind_at(kind)->has_own_measures ? header->column_count : 0;
	GPtrArray *chosen = g_ptr_array_new();
	bool is_usual = !names;

	for (names = is_usual ? (const char *const[]){ ALL, NULL } : names; *names; names++) {
		bool is_all = !g_ascii_strcasecmp(*names, ALL);

		if (!g_ascii_strcasecmp(*names, OP_COLUMN_SAMPLES) ||
		    (is_all && kind == OP_KIND_SAMPLES))
			add_new(chosen, NULL);
		if (!g_ascii_strcasecmp(*names, cycles.name) && op_counts_cycles(header))
			add_new(chosen, &cycles);
		EACH_MEASURE(measure, kind) {
			if (op_has_measure(header, measure) &&
			    (is_all ? needed_for(measure) <= figures
				    : measure == find_for(kind, *names, figures)))
				add_new(chosen, measure);
		}
		for (size_t i = OP_WEIGHT_COLUMN; i < own_columns; i++) {
			if (is_all || !g_ascii_strcasecmp(*names, header->columns[i].name))
				add_new(chosen, op_measure_of_amounts(header, i));
		}
	}
	/* A table of traced functions has all its columns. */
	if (is_usual && (!op_kind_at(kind)->traces_calls || figures != PP_FUNCTION_FIGURES))
		g_ptr_array_set_size(chosen, 1);
	return chosen;
}

void pp_add_levels(const struct op_header *header, GPtrArray *chosen)
{
	EACH_MEASURE(measure, (enum op_kind)header->kind) {
		if (op_is_level(measure) && op_has_measure(header, measure))
			add_new(chosen, measure);
	}
}

const struct op_measure *pp_lacking_measure(const struct op_header *header,
					    const char *const *names)
{
	for (; names && *names; names++) {
		const struct op_measure *measure = find_in((enum op_kind)header->kind, *names);

		if (measure && !op_has_measure(header, measure))
			return measure;
	}
	return NULL;
}

const char *pp_recording_option(const char *name)
{
	return op_kind_at(kind_with(name))->option;
}

static bool is_in_any(unsigned kinds, const char *name)
{
	for (enum op_kind kind = 0; kind < OP_KINDS; kind++) {
		if (kinds & 1U << kind && find_in(kind, name))
			return true;
	}
	return false;
}

bool pp_check_measure(const char *name, unsigned kinds, const GPtrArray *own,
		      enum pp_figures figures, GError **error)
{
	const struct op_measure *wanted = find_for(kind_with(name), name, figures);
	g_autoptr(GPtrArray) present = g_ptr_array_new();

	if (!g_ascii_strcasecmp(name, ALL) || !g_ascii_strcasecmp(name, OP_COLUMN_SAMPLES))
		return true;
	OP_EACH(char, other, own) {
		if (!g_ascii_strcasecmp(name, other))
			return true;
		g_ptr_array_add(present, other);
	}
	if (wanted && is_in_any(kinds, name))
		return needed_for(wanted) <= figures ||
		       op_fail(error, OP_ERROR_USAGE,
			       "%s does not add up along a stack, so this output cannot show it; "
			       "opreport -l can",
			       wanted->name);
	for (enum op_kind kind = 0; kind < OP_KINDS; kind++) {
		EACH_MEASURE(measure, kind) {
			if (kinds & 1U << kind)
				g_ptr_array_add(present, (void *)measure->name);
		}
	}
	g_ptr_array_add(present, (void *)OP_COLUMN_SAMPLES);

	g_autofree char *list = op_join(present, ", ");

	if (wanted && !pp_recording_option(name))
		return op_fail(error, OP_ERROR_USAGE,
			       "%s comes from opimport of a MemProf profile; this session has %s",
			       wanted->name, list);
	if (wanted)
		return op_fail(error, OP_ERROR_USAGE,
			       "%s is recorded by operf %s; this session has %s", wanted->name,
			       pp_recording_option(name), list);
	return op_fail(error, OP_ERROR_USAGE, "unknown measure \"%s\"; this session has %s", name,
		       list);
}

bool pp_measures_have_callees(const char *const *names)
{
	for (; names && *names; names++) {
		if (find(*names) && find(*names)->has_callees)
			return true;
	}
	return false;
}
