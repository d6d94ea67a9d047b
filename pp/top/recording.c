#include "pp/top/recording.h"

#include <signal.h>

#include "libop/files.h"
#include "libop/host.h"
#include "libop/privilege/errand.h"
#include "libop/replace.h"
#include "libop/secrets.h"
#include "libop/store/session.h"
#include "libop/text.h"

static ino_t inode_of(const char *path)
{
	struct stat status;

	return stat(path, &status) ? 0 : status.st_ino;
}

struct top_recording *top_recording_start(const char *directory, const GPtrArray *options,
					  const char *const *command, const char *output,
					  void (*ended)(void *data), void *data, GError **error)
{
	g_autoptr(GStrvBuilder) words = g_strv_builder_new();
	g_autofree char *place = g_strconcat("--session-dir=", directory, NULL);
	OP_AUTO(op_replacement) log = output ? op_replace_path(output, 0, error) : NULL;

	/* The log is put in place at once, so that it can be read while it grows. */
	if (output && !(log && op_replacement_commit(log, error)))
		return NULL;
	g_strv_builder_add_many(words, "operf", place, NULL);
	OP_EACH(char, option, options)
		g_strv_builder_add(words, option);
	g_strv_builder_add(words, "--");
	g_strv_builder_addv(words, (const char **)command);

	g_auto(GStrv) argv = g_strv_builder_end(words);
	struct top_recording *recording = g_new0(struct top_recording, 1);

	recording->has_command = *command;
	recording->title = *command ? op_describe_command(command) : op_join(options, " ");
	recording->session =
		g_build_filename(directory, OP_SAMPLES_DIRECTORY, OP_CURRENT_SESSION, NULL);
	recording->old_session = inode_of(recording->session);
	recording->job = top_job_start((const char *const *)argv, ended, data, error);
	if (recording->job)
		recording->job->copy = log ? g_steal_fd(&log->fd) : -1;
	else
		g_clear_pointer(&recording, top_recording_free);
	return recording;
}

void top_recording_free(struct top_recording *recording)
{
	g_clear_pointer(&recording->job, top_job_free);
	g_free(recording->title);
	g_free(recording->session);
	g_free(recording);
}

/* The old session is renamed, not removed, so the new one cannot have its inode. */
bool top_recording_has_begun(struct top_recording *recording)
{
	ino_t session = inode_of(recording->session);

	recording->has_begun |= session && session != recording->old_session;
	return recording->has_begun;
}

/* operf and its parser are spared, so that they complete the session. */
static void kill_command(pid_t operf)
{
	g_autoptr(GArray) processes = op_list_tasks(0);

	for (guint i = 0; i < processes->len; i++) {
		pid_t pid = g_array_index(processes, pid_t, i);
		struct op_task_status status;

		if (pid != operf && getsid(pid) == operf &&
		    op_read_task_status((uint32_t)pid, &status) &&
		    !(status.parent == (uint32_t)operf && g_str_equal(status.name, OP_PARSER_NAME)))
			kill(pid, SIGKILL);
	}
}

void top_recording_stop(struct top_recording *recording)
{
	pid_t operf = recording->job->pid;

	if (!operf)
		return;
	if (recording->was_stopped)
		kill_command(operf);
	else
		killpg(operf, SIGTERM);
	recording->was_stopped = true;
}
