/*
 * A profile is what the selected sessions hold, apart from the samples: the events with their
 * accounts, the stacks and contexts, and the images. The samples are in rows (rows.h), which point
 * into it by id.
 *
 * Only the loader writes a profile. Readers get a const one, and narrow it by making a selection of
 * its rows. Two things behind it do grow as it is read, and change no figure: images read their
 * symbols on first use, and anyone may add a note.
 */
#pragma once

#include "libop/store/account.h"
#include "libop/store/processes.h"
#include "libpp/profile/recorded.h"
#include "libpp/profile/run_log.h"

/* One measure of one event, from all files that recorded it in the same way. */
struct pp_series {
	struct op_header header;	  /* The header of its first file. */
	const struct op_measure *measure; /* NULL for the samples themselves. */
	unsigned place;			  /* Its position among the measures that were asked for. */
	struct op_account account;
	struct op_pairs runs;  /* The numbers that its runs have in rows that retain them. */
	struct pp_run_log log; /* It is empty unless rows retain their runs. */
	struct pp_recorded recorded;
	uint64_t recorded_ns; /* The length of its pp_recorded_stretches(), once it is loaded. */
	uint64_t rows_read;   /* The samples in its readable rows, selected or not. */
	bool has_flat_files;  /* Some of its files were recorded without stacks. */
	double cycle_ns;      /* If its rows have time for cycles, the mean time of one. Else 0. */
	bool is_sole_clock;   /* It samples CPU time, and no other event of the profile does. */
	unsigned files, growing_files, abandoned_files, damaged_blocks;
};

/* The idle threads that have no rows, and their part of the selected wall time. */
struct pp_set_aside {
	unsigned threads;
	uint64_t ns, all_ns;
};

struct pp_profile {
	struct pp_request request;
	struct pp_selection *selection;
	struct op_tables *tables;
	struct op_processes *processes; /* It is empty unless rows retain PP_LABEL_COMMAND. */
	GPtrArray *series;		/* In the order that they were named when recorded. */
	bool splits_applications;	/* If false, each image is its own application. */
	GArray *marks;			/* struct op_mark, with runs numbered as in the rows. */
	GPtrArray *images;    /* struct pp_image, by its id in @tables. Slot 0 is unused. */
	uint64_t last_bucket; /* When the latest bucket that was read began. */
	GArray *stretches; /* struct op_stretch. It is empty unless PP_LABEL_STRETCHES is retained.
			    */
	struct pp_set_aside set_aside;
	/* The stack for a row of CPU time without samples, if the request allows such rows. */
	uint32_t unsampled_stack;
	GArray *script_stacks; /* What scripts.c knows of each stack. */
	GHashTable *scripts;   /* The struct pp_image of a script, by its path. It may be NULL. */
	struct pp_search search;
	struct op_notes *notes; /* What the reader should know, beside the account. */
};

/* Returns a profile that has read nothing yet. Fails if @request names no session. */
struct pp_profile *pp_profile_new(const struct pp_request *request, GError **error);

/* A profile is counted: each selection of its rows holds a reference. */
const struct pp_profile *pp_profile_ref(const struct pp_profile *profile);
void pp_profile_unref(const struct pp_profile *profile);
OP_DEFINE_AUTO(pp_profile, pp_profile_unref)

/* " (user)" or " (kernel)" if that tells @series from another of its event, or else "". */
const char *pp_series_scope(const struct pp_profile *profile, const struct pp_series *series);

/* The unit of the weights of @series. */
const char *pp_series_unit(const struct pp_series *series);

/* Whether @series samples CPU time: it is of a clock, or of cycles that were turned into time. */
bool pp_is_clock(const struct pp_series *series);

/* Whether @series is the time on the critical path. */
bool pp_is_critical_time(const struct pp_series *series);

/* Whether the specification of @profile accepts @stretch, which is of @context. */
bool pp_selects_stretch(const struct pp_profile *profile, const struct op_context *context,
			const struct op_stretch *stretch);

/* Whether two series measure the same: CPU time, or one measure of one event. */
bool pp_is_same_quantity(const struct pp_series *a, const struct pp_series *b);

/* Returns the joined stretches of time in which @profile recorded the quantity of @series. */
GArray *pp_recorded_stretches(const struct pp_profile *profile, const struct pp_series *series);

/* Whether the costs of @series can be given as cores in use, by dividing by its recorded time. */
static inline bool pp_has_cores(const struct pp_profile *profile, const struct pp_series *series)
{
	return profile->selection->is_by_clock && series->recorded_ns && pp_is_clock(series);
}

/* Returns @weight of @series in cores: over the time that @host recorded, or any host if NULL. */
double pp_cores(const struct pp_profile *profile, const struct pp_series *series, uint64_t weight,
		const char *host);

/* Whether @series lacks the processes that had not ended when its files were last written. */
static inline bool pp_awaits_exits(const struct pp_profile *profile, const struct pp_series *series)
{
	return series->measure && series->measure->awaits_exit &&
	       (series->growing_files || series->abandoned_files ||
		profile->selection->is_unfinished);
}

/* The name of the measure of @series, or else of its event. */
static inline const char *pp_series_name(const struct pp_series *series)
{
	return series->measure ? series->measure->name : series->header.event;
}

/* The speed of the processor: as measured with cycles, or else as the system gave it, or else 0. */
double pp_profile_megahertz(const struct pp_profile *profile);

/* Whether any event of @profile was recorded with call stacks. */
bool pp_profile_has_stacks(const struct pp_profile *profile);

/* Whether time: selects from several runs, of which some are then partial. Needs PP_LABEL_RUN. */
bool pp_profile_cuts_runs(const struct pp_profile *profile);

/*
 * Returns what is known of the program that ran in the process of @context, or NULL. Only launched
 * commands have such entries. The request must retain PP_LABEL_PROCESS and PP_LABEL_COMMAND.
 */
static inline const struct op_process *pp_find_process(const struct pp_profile *profile,
						       const struct op_context *context)
{
	return op_processes_find(profile->processes, context->pid, context->process_start,
				 context->application);
}

static inline struct pp_image *pp_frame_image(const struct pp_profile *profile, uint32_t frame)
{
	return profile->images->pdata[op_frame_at(profile->tables, frame).image];
}

/* The address in its image of the instruction that @frame was executing. */
uint64_t pp_frame_address(const struct pp_profile *profile, uint32_t frame);
