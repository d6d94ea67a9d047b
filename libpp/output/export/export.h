/* What the writers of other tools' formats share: units, names and source positions. */
#pragma once

#include <stdio.h>

#include "libpp/profile/calls.h"

/* What the costs of one class mean to another tool. Its text lives as long as the profile. */
struct pp_value_type {
	const struct op_header *header;
	const char *name; /* The weight's name: "cpu" for CPU time, or else the measure or event. */
	const char *unit; /* The weight's unit. */
	uint64_t period;  /* What a typical sample weighs, or 0 if that is not known. */
	/* What the period is of. NULL stands for the weight's own name and unit. */
	const char *period_name, *period_unit;
	const char *count_name; /* What the count is of, or NULL if there is no count to show. */
	bool is_uniform; /* Each weight is its count times the period, and is not in bytes. */
};

/* Returns the @name that the value type of a class of @series has. */
const char *pp_weight_name(const struct pp_series *series);

struct pp_value_type pp_value_type_of(const struct pp_rows *rows, size_t class_index);

/* The number for a format that has just one: the samples if all weigh alike, else the weight. */
static inline uint64_t pp_export_value(const struct pp_value_type *type, struct pp_cost cost)
{
	return type->is_uniform ? cost.count : cost.weight;
}

/* Adds a note with the unit of pp_export_value(), unless that is samples. */
void pp_note_value_type(const struct pp_profile *profile, const struct pp_value_type *type);

/*
 * Returns the name of @function after op_escape() with @reserved. Unnamed code is its image in
 * brackets. With @tells_inlined, the name of an inlined function says that it is.
 */
char *pp_export_name(const struct pp_function *function, bool tells_inlined, const char *reserved);

/* The same for a format without files. Many scripts have a main or <module>, so theirs is added. */
char *pp_export_label(const struct pp_function *function, bool tells_inlined, const char *reserved);

/* Returns the last part of the path @application, after op_escape() with @reserved. */
char *pp_export_application(const char *application, const char *reserved);

/* Like op_escape(), for a format that gives the characters in @starters a meaning at the start. */
char *pp_export_word(const char *text, const char *starters);

/* A function that was running at an address, and where in its source. */
struct pp_step {
	const struct pp_function *function;
	struct pp_source source;
};

/* Makes @steps the functions of @frame, the innermost first. Several only if inlines are shown. */
void pp_frame_steps(const struct pp_calls *calls, uint32_t frame, GArray *steps);

/* The file and line where @function begins, as far as they are known. */
struct pp_source pp_function_source(const struct pp_function *function);
