/* The cost of each function: the rows of "opreport -l", and what most other reports start from. */
#pragma once

#include "libpp/profile/calls.h"

/* One function, in one application. */
struct symbol_entry {
	const char *image;
	const char *application;
	const char *name;
	uint64_t address, size;
	struct pp_source source; /* of its first instruction, if lines were asked for */
	struct pp_cost *counts;	 /* by profile class: the samples in the function itself */
	const struct pp_function *function;
};

struct pp_symbols_options {
	bool lines;
};

struct pp_symbols {
	const struct pp_calls *calls;
	const struct pp_profile *profile;
	GPtrArray *entries;	/* the costliest first */
	struct pp_cost *totals; /* by class: what percentages are of */
	GPtrArray *all;		/* in the order of @keys; slot 0 is unused */
	struct op_pairs keys;	/* (application, function) */
};

/* @calls must outlive the result. */
struct pp_symbols *pp_symbols_new(const struct pp_calls *calls,
				  const struct pp_symbols_options *options);
void pp_symbols_free(struct pp_symbols *symbols);
OP_DEFINE_AUTO(pp_symbols, pp_symbols_free)
