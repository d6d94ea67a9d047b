/*
 * The daemon tells only what it alone knows. The size of the store and the progress of the pusher
 * are read from the disk by whoever asks, so they are known for a dead daemon too, and a slow disk
 * holds up no sample.
 */
#include "libop/control/health.h"

#include <fcntl.h>
#include <sys/statvfs.h>

#include "libop/control/push_progress.h"
#include "libop/files.h"
#include "libop/privilege/access.h"
#include "libop/store/session.h"
#include "libop/text.h"

const char *const op_daemon_state_names[OP_DAEMON_STATES] = {
	[OP_DAEMON_RECORDING] = "recording", [OP_DAEMON_PAUSED] = "paused",
	[OP_DAEMON_STOPPED] = "stopped",     [OP_DAEMON_DOWN] = "down",
	[OP_DAEMON_DEAD] = "dead",
};

const struct op_figure_names op_figure_names[OP_FIGURES] = {
	[OP_FIGURE_TIME] = { "time_ns", "opsight_health_timestamp_seconds",
			     "When these figures were taken. It stands still if the daemon is "
			     "dead.",
			     .is_time = true },
	[OP_FIGURE_STARTED] = { "started_ns", "opsight_daemon_start_time_seconds",
				"When the daemon started.", .is_time = true },
	[OP_FIGURE_CPU] = { "cpu_ns", "opsight_daemon_cpu_seconds_total",
			    "The CPU time that the daemon has used.", .is_time = true },
	[OP_FIGURE_MEMORY] = { "memory_bytes", "opsight_daemon_resident_memory_bytes",
			       "The daemon's resident memory." },
	[OP_FIGURE_RECORDED] = { "recorded_ns", "opsight_recorded_seconds_total",
				 "The length of the latest recording.", .is_time = true },
	[OP_FIGURE_SAMPLES] = { "samples", "opsight_samples_total",
				"Samples that the latest recording has stored." },
	[OP_FIGURE_RATE] = { "sample_rate", "opsight_samples_per_second",
			     "Samples stored in the last second or so." },
	[OP_FIGURE_LAST_SAMPLE] = { "last_sample_ns", "opsight_last_sample_timestamp_seconds",
				    "When a sample was last stored.", .is_time = true },
	[OP_FIGURE_LOST_IN_KERNEL] = { "lost_samples", "opsight_kernel_lost_samples_total",
				       "Samples that were lost to a full ring buffer." },
	[OP_FIGURE_LOST_TO_DISK] = { "disk_full_samples", "opsight_disk_lost_samples_total",
				     "Samples that could not be written." },
	[OP_FIGURE_RESTARTS] = { "parser_restarts", "opsight_parser_restarts_total",
				 "How often the daemon's parser has crashed or been killed." },
	[OP_FIGURE_OUTAGE] = { "outage_ns", "opsight_outage_seconds_total",
			       "The time that went unrecorded for that.", .is_time = true },
	[OP_FIGURE_STACKS] = { "stacks", "opsight_stacks_total", "Call stacks that were walked." },
	[OP_FIGURE_WHOLE_STACKS] = { "stacks_whole", "opsight_whole_stacks_total",
				     "Call stacks that reach their root." },
	[OP_FIGURE_LAST_WRITE] = { "last_write_ns", "opsight_last_write_timestamp_seconds",
				   "When a file of the current session last changed.",
				   .is_time = true },
	[OP_FIGURE_STORE_SIZE] = { "store_bytes", "opsight_store_size_bytes",
				   "The size of the current session and the kept files." },
	[OP_FIGURE_STORE_LIMIT] = { "store_limit_bytes", "opsight_store_limit_bytes",
				    "The bound on the size of the store." },
	[OP_FIGURE_FREE_SPACE] = { "free_bytes", "opsight_store_free_bytes",
				   "The space that is available on the store's file system." },
	[OP_FIGURE_PUSH_RUNNING] = { "push_running", "opsight_push_running",
				     "1 if the pusher runs, and 0 if it has ended." },
	[OP_FIGURE_PUSH_LAG] = { "push_lag_ns", "opsight_push_lag_seconds",
				 "How far the pusher is behind the present.", .is_time = true },
	[OP_FIGURE_PUSH_SENT] = { "push_sent_samples", "opsight_push_sent_samples_total",
				  "Samples that the server has accepted." },
	[OP_FIGURE_PUSH_SKIPPED] = { "push_skipped_samples", "opsight_push_skipped_samples_total",
				     "Samples that the server will never get." },
	[OP_FIGURE_PUSH_UNCONFIRMED] = { "push_unconfirmed_samples",
					 "opsight_push_unconfirmed_samples_total",
					 "Samples that were sent, and that the server may lack." },
};

static uint64_t unless_zero(uint64_t figure)
{
	return figure ? figure : OP_UNKNOWN_FIGURE;
}

static void take_reply(uint64_t *figures, const struct op_reply *reply)
{
	figures[OP_FIGURE_STARTED] = unless_zero(reply->started);
	figures[OP_FIGURE_CPU] = unless_zero(reply->cpu_ns);
	figures[OP_FIGURE_MEMORY] = unless_zero(reply->memory_bytes);
	figures[OP_FIGURE_RECORDED] = reply->recorded_ns;
	figures[OP_FIGURE_SAMPLES] = reply->samples;
	figures[OP_FIGURE_RATE] = reply->rate;
	figures[OP_FIGURE_LAST_SAMPLE] = unless_zero(reply->last_sample);
	figures[OP_FIGURE_LOST_IN_KERNEL] = op_sub_saturating(reply->lost, reply->lost_to_disk);
	figures[OP_FIGURE_LOST_TO_DISK] = reply->lost_to_disk;
	figures[OP_FIGURE_RESTARTS] = reply->restarts;
	figures[OP_FIGURE_OUTAGE] = reply->outage_ns;
	figures[OP_FIGURE_STACKS] = reply->stacks;
	figures[OP_FIGURE_WHOLE_STACKS] = reply->whole_stacks;
}

/* Adds the sizes of the files @names below @parent to *@size, and returns their latest change. */
static uint64_t add_sizes(int parent, const GPtrArray *names, uint64_t *size)
{
	uint64_t latest = 0;
	struct stat status;

	for (guint i = 0; names && i < names->len; i++) {
		if (op_stat_at(parent, names->pdata[i], &status, AT_SYMLINK_NOFOLLOW))
			continue;
		*size += (uint64_t)status.st_size;
		latest = MAX(latest, op_nanoseconds(status.st_mtim));
	}
	return latest;
}

static void measure_store(uint64_t *figures, const char *path)
{
	OP_AUTO_FD directory = op_open(AT_FDCWD, path, O_DIRECTORY);
	struct statvfs system;
	uint64_t size = 0;

	if (directory < 0)
		return;

	g_autoptr(GError) error = NULL;
	OP_AUTO_FD images = op_open_subdirectory(directory, OP_IMAGES_DIRECTORY, 0, NULL);
	g_autoptr(GPtrArray) kept = images < 0 ? NULL : op_list_directory(images, ".", NULL);
	g_autoptr(GPtrArray) files =
		op_session_files(directory, OP_SAMPLES_DIRECTORY "/" OP_CURRENT_SESSION, &error);

	add_sizes(images, kept, &size);
	figures[OP_FIGURE_LAST_WRITE] = unless_zero(add_sizes(directory, files, &size));
	if (!g_error_matches(error, OP_ERROR, OP_ERROR_PERMISSION))
		figures[OP_FIGURE_STORE_SIZE] = size;
	if (!fstatvfs(directory, &system))
		figures[OP_FIGURE_FREE_SPACE] = (uint64_t)system.f_bavail * system.f_frsize;
}

static void find_pusher(uint64_t *figures, const char *directory, const char *state_directory)
{
	struct op_push_progress progress;

	if (!op_push_progress_find(state_directory, directory, &progress))
		return;
	figures[OP_FIGURE_PUSH_RUNNING] = progress.is_running;
	figures[OP_FIGURE_PUSH_LAG] =
		op_sub_saturating(figures[OP_FIGURE_TIME], progress.done_until);
	figures[OP_FIGURE_PUSH_SENT] = progress.sent;
	figures[OP_FIGURE_PUSH_SKIPPED] = progress.skipped;
	figures[OP_FIGURE_PUSH_UNCONFIRMED] = progress.unconfirmed;
}

struct op_health op_survey_health(const char *directory, const struct op_reply *reply,
				  const struct op_settings *saved)
{
	char *const *settings = reply->pid ? reply->in_use.values : saved->values;
	struct op_health health;
	uint64_t limit;

	for (enum op_figure figure = 0; figure < OP_FIGURES; figure++)
		health.figures[figure] = OP_UNKNOWN_FIGURE;
	health.figures[OP_FIGURE_TIME] = op_clock(CLOCK_REALTIME);
	if (reply->pid) {
		health.state = op_running_state(reply->is_recording, reply->problem);
		take_reply(health.figures, reply);
	} else {
		health.state = op_control_has_socket(directory) ? OP_DAEMON_DEAD : OP_DAEMON_DOWN;
	}
	if (settings[OP_SET_MAX_SIZE] &&
	    op_parse_size(settings[OP_SET_MAX_SIZE], "the size", &limit, NULL))
		health.figures[OP_FIGURE_STORE_LIMIT] = limit;
	measure_store(health.figures, directory);
	find_pusher(health.figures, directory, settings[OP_SET_PUSH_STATE_DIR]);
	return health;
}
