/* Accounts for the time of each thread, as it goes from one state to the next. */
#pragma once

#include "daemon/collect/kinds/wall/listeners.h"
#include "daemon/collect/kinds/wall/run_queue.h"
#include "daemon/collect/kinds/wall/stand_ins.h"

/* What the timelines of a recording share. */
struct opd_timelines {
	struct opd_recording *recording;
	struct opd_deferred_rows *deferred;
	struct opd_reasons *reasons;
	struct opd_wall_rows *rows;
	struct opd_listeners listeners;
	bool reads_run_queues; /* Wake-ups are not seen, and readings of the totals will come. */
	uint64_t unsampled_periods; /* Samples may lag this far behind CPU time by chance. */
};

/* A wake-up of a thread. */
struct opd_waking_seen {
	uint64_t time; /* 0 if there is none. */
	struct opd_waker waker;
	uint32_t waker_tid; /* As struct opd_wake_up has it. */
};

/* One state of a thread, for as long as it lasts. */
struct opd_phase {
	enum opd_thread_state state;
	uint64_t since;
	uint64_t stored_ns; /* What has been stored of a wait so far. */
	bool is_lost;	    /* A switch may be missing, so @state cannot be trusted. */

	struct opd_wait_site site;
	uint32_t kernel_stack; /* The kernel's part of that stack. */
	bool is_approximate;   /* The stack was polled or estimated. */
	bool lacks_scripts;    /* A poll may read the frames of its virtual machine. */
	bool wants_poll;

	/* A blocked thread was last known to be so at this time. */
	uint64_t blocked_until;
	/* A wake-up that counts only if no other comes before the thread runs. */
	struct opd_waking_seen fallback;
};

struct opd_timeline {
	uint32_t pid, tid;
	uint64_t settled;     /* All time before this is accounted for. */
	uint64_t heard;	      /* When the thread was last known to exist. */
	int64_t unsampled_ns; /* The settled CPU time, less what samples have stored. */
	struct opd_phase phase;
	struct opd_phase
		next; /* What is known so far of the switch that is about to be recorded. */
	uint32_t last_sampled; /* The stack of the last clock sample. */
	struct opd_stand_ins *stand_ins;
	struct opd_run_queue run_queue;

	/* Settled waits that are not stored yet, because the thread's new program is not known. */
	uint64_t blocked_in_exec, preempted_in_exec;
};

/* Begins the timeline of the thread of @record. */
struct opd_timeline *opd_timeline_new(struct opd_timelines *all, const struct opd_record *record,
				      enum opd_thread_state state);
void opd_timeline_free(struct opd_timeline *line);

/* Accounts for the time of @line up to @time, in its present state. */
void opd_timeline_settle(struct opd_timelines *all, struct opd_timeline *line, uint64_t time);

/* Does that, and ends the present state there without a next one, as records may be missing. */
void opd_timeline_interrupt(struct opd_timelines *all, struct opd_timeline *line, uint64_t time);

/* Does that, and stores all that was put off, since the thread, its program or the recording ends.
 */
void opd_timeline_close(struct opd_timelines *all, struct opd_timeline *line, uint64_t time);

/* Ends the present state at @time, and begins @state with what @line->next has. */
void opd_timeline_switch(struct opd_timelines *all, struct opd_timeline *line,
			 enum opd_thread_state state, uint64_t time);

void opd_timeline_wake(struct opd_timelines *all, struct opd_timeline *line,
		       const struct opd_waking_seen *waking);

/* Takes it as proven that the thread has been running since @time, whatever the switches said. */
void opd_timeline_find_running(struct opd_timelines *all, struct opd_timeline *line, uint64_t time);
