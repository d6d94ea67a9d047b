/* Turns the steps of a path into amounts of time, each for one stack in one bucket. */
#pragma once

#include "daemon/collect/path/paths.h"

/* A part of the path. Running time that a sample stands for has the type OPD_STEP_SAMPLE. */
struct opd_charge {
	uint64_t time; /* A moment in its bucket. */
	uint64_t ns;
	struct opd_row_key key;
	enum opd_step_type type;
};

struct opd_charger_options {
	struct opd_grid grid;
	uint64_t period;
	bool samples_kernel; /* Otherwise, running time without samples is not due to chance. */
	void (*take)(void *data, const struct opd_charge *charge);
	void *data;
};

struct opd_charger;

struct opd_charger *opd_charger_new(struct opd_charger_options options);

/* Takes the steps in the order of opd_path_walk(). */
void opd_charger_add(struct opd_charger *charger, const struct opd_step *step);

/* Hands over the rest, and frees @charger. The charges then add up to the length of the path. */
void opd_charger_end(struct opd_charger *charger);
