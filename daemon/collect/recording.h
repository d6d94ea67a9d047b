/*
 * The state that the collector shares with its kind and with the marks. The collector owns all
 * that it points to. The functions here take times on the clock of the records.
 */
#pragma once

#include "daemon/collect/locator.h"
#include "daemon/collect/series.h"
#include "daemon/tasks/cgroups.h"

struct opd_services;
struct opr_head;

struct opd_recording {
	struct opd_tasks *tasks;
	struct opd_cgroups *cgroups;
	struct opd_services *services; /* NULL unless the recording is live. */
	struct opd_locator *locator;
	struct opr_head *channel; /* NULL unless there is one with a table of steps. */
	struct opd_kernel *kernel;
	int image_directory; /* The open images/ of the store. */
	/* A header and a struct opd_series for each event. Only samples can have more than one. */
	const struct op_header *headers;
	GPtrArray *series;
	size_t deepest_stack;	   /* The most frames that a stack may have. */
	const char *const *images; /* The patterns of the images to keep, or NULL for all. */
	uint64_t clock_offset;	   /* Added to a record's time, it gives nanoseconds since 1970. */
	int spool_directory;	   /* Where files without a name may be made. */
	bool is_paused;		   /* A program has paused recording. The marks set this. */
	bool knows_idle_task;	   /* No task but the idle one has the pid 0 in the records. */
};

/* Adds @amount to @counter in the account of @event. */
static inline void opd_recording_count_event(const struct opd_recording *recording, size_t event,
					     uint64_t time, enum op_counter counter,
					     uint64_t amount)
{
	opd_series_count(recording->series->pdata[event], time + recording->clock_offset, counter,
			 amount);
}

/* Adds @amount to @counter in the account of the first event, which most kinds have alone. */
static inline void opd_recording_count(const struct opd_recording *recording, uint64_t time,
				       enum op_counter counter, uint64_t amount)
{
	opd_recording_count_event(recording, 0, time, counter, amount);
}

/* Counts what became of the script frames of @stack, for @samples samples of @event. */
void opd_recording_count_scripts(const struct opd_recording *recording, size_t event, uint64_t time,
				 const struct opd_stack *stack, uint64_t samples);

/* Counts that too, and why the walk of @stack ended, and whether its leaf was unmapped. */
void opd_recording_count_stack(const struct opd_recording *recording, uint64_t time,
			       struct opd_stack stack, uint64_t samples);

/* Returns when @process began, in nanoseconds since 1970, as its contexts have it. */
uint64_t opd_recording_process_start(const struct opd_recording *recording,
				     struct opd_process *process);

/* Sets the labels of @context that come from @thread and its process. */
void opd_recording_describe(const struct opd_recording *recording, const struct opd_thread *thread,
			    struct op_context *context);
