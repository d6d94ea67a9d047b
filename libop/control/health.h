/* The daemon's health, as one set of figures that the text, the JSON and the metrics all show. */
#pragma once

#include "libop/control/protocol.h"

enum op_daemon_state {
	OP_DAEMON_RECORDING,
	OP_DAEMON_PAUSED, /* It takes samples and cannot write them, as on a full disk. */
	OP_DAEMON_STOPPED,
	OP_DAEMON_DOWN, /* It was shut down, or never started. */
	OP_DAEMON_DEAD, /* It ended without a shutdown. */
	OP_DAEMON_STATES
};

extern const char *const op_daemon_state_names[OP_DAEMON_STATES];

enum op_figure {
	OP_FIGURE_TIME,
	OP_FIGURE_STARTED,
	OP_FIGURE_CPU,
	OP_FIGURE_MEMORY,
	OP_FIGURE_RECORDED,
	OP_FIGURE_SAMPLES,
	OP_FIGURE_RATE,
	OP_FIGURE_LAST_SAMPLE,
	OP_FIGURE_LOST_IN_KERNEL,
	OP_FIGURE_LOST_TO_DISK,
	OP_FIGURE_RESTARTS,
	OP_FIGURE_OUTAGE,
	OP_FIGURE_STACKS,
	OP_FIGURE_WHOLE_STACKS,
	OP_FIGURE_LAST_WRITE,
	OP_FIGURE_STORE_SIZE,
	OP_FIGURE_STORE_LIMIT,
	OP_FIGURE_FREE_SPACE,
	OP_FIGURE_PUSH_RUNNING,
	OP_FIGURE_PUSH_LAG,
	OP_FIGURE_PUSH_SENT,
	OP_FIGURE_PUSH_SKIPPED,
	OP_FIGURE_PUSH_UNCONFIRMED,
	OP_FIGURES
};

#define OP_UNKNOWN_FIGURE UINT64_MAX

/* How a figure is published. Scripts and alerts use these names, so they never change. */
struct op_figure_names {
	const char *key;    /* In JSON. */
	const char *metric; /* For Prometheus. It is a counter if it ends in _total. */
	const char *help;
	bool is_time; /* The figure is in nanoseconds, and its metric in seconds. */
};

extern const struct op_figure_names op_figure_names[OP_FIGURES];

struct op_health {
	enum op_daemon_state state;
	uint64_t figures[OP_FIGURES]; /* Each may be OP_UNKNOWN_FIGURE. */
};

/* Returns the state of a daemon that runs. */
static inline enum op_daemon_state op_running_state(bool is_recording, bool has_problem)
{
	if (!is_recording)
		return OP_DAEMON_STOPPED;
	return has_problem ? OP_DAEMON_PAUSED : OP_DAEMON_RECORDING;
}

/*
 * Returns the health of the daemon of @directory, from its @reply and from what is on the disk.
 * If no daemon runs, the pid of @reply is 0 and @saved stands for its settings.
 */
struct op_health op_survey_health(const char *directory, const struct op_reply *reply,
				  const struct op_settings *saved);
