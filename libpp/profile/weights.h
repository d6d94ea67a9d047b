/* Makes the costs of an event read alike, whichever way it was sampled. weights.c has the model. */
#pragma once

#include "libpp/profile/rows.h"

/* Whether @context, which the loader has made, is that of the idle task's cycles. */
bool pp_is_idle_context(const struct op_context *context);

/* Whether @row is to be left out: it is of the idle task, and its series shows CPU time. */
bool pp_is_idle_row(const struct pp_profile *profile, const struct pp_row *row);

/* Sets what the weights of each series of @profile mean, from all that has been read so far. */
void pp_calibrate_series(struct pp_profile *profile);

/* Turns the cost of @row as it was stored into its cost in a class of the series @shown. */
void pp_weigh_row(const struct pp_profile *profile, const struct pp_series *shown,
		  struct pp_row *row);

/* The period of @series in the unit of its rows: the fixed one, the typical one, or else 0. */
uint64_t pp_weight_period(const struct pp_series *series);

/* The events that one sample in a report stands for. This is OProfile's "count". */
uint64_t pp_event_count(const struct pp_series *series);
