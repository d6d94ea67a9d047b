#include "pp/top/daemon.h"

#include "libop/text.h"

#define START "--start"
#define LONGEST_SILENCE (2 * OP_SECOND)

struct inquiry {
	char *directory;
	GAsyncQueue *answers;
	struct op_reply reply;
	GError *error;
};

static void free_inquiry(void *pointer)
{
	struct inquiry *inquiry = pointer;

	g_free(inquiry->directory);
	op_reply_clear(&inquiry->reply);
	g_clear_error(&inquiry->error);
	g_free(inquiry);
}

static void set_text(char **slot, const char *text)
{
	g_free(*slot);
	*slot = g_strdup(text);
}

static void load_settings(struct top_daemon *daemon)
{
	g_autoptr(GError) error = NULL;
	bool keeps_draft =
		!daemon->is_unreadable && (daemon->is_edited || daemon->problem || daemon->job);

	op_settings_clear(&daemon->saved);
	if (!op_settings_load(&daemon->saved, &error) || daemon->is_unreadable)
		set_text(&daemon->problem, error ? error->message : NULL);
	daemon->is_unreadable = error;
	for (enum op_setting setting = 0; setting < OP_SETTINGS && !keeps_draft; setting++)
		set_text(&daemon->draft.values[setting], daemon->saved.values[setting]);
}

struct top_daemon *top_daemon_new(const char *directory, top_daemon_done *done, void *data)
{
	struct top_daemon *daemon = g_new(struct top_daemon, 1);

	*daemon = (struct top_daemon){ .waiting = g_ptr_array_new_with_free_func(g_free),
				       .done = done,
				       .data = data,
				       .answers = g_async_queue_new_full(free_inquiry) };
	load_settings(daemon);
	daemon->directory = directory ? g_canonicalize_filename(directory, NULL)
				      : op_settings_directory(&daemon->saved);
	return daemon;
}

void top_daemon_free(struct top_daemon *daemon)
{
	g_clear_pointer(&daemon->asker, g_thread_unref);
	g_clear_pointer(&daemon->job, top_job_free);
	g_async_queue_unref(daemon->answers);
	g_ptr_array_unref(daemon->waiting);
	op_reply_clear(&daemon->status);
	op_settings_clear(&daemon->saved);
	op_settings_clear(&daemon->draft);
	g_free(daemon->directory);
	g_free(daemon->trouble);
	g_free(daemon->problem);
	g_free(daemon->action);
	g_free(daemon);
}

static void *inquire(void *data)
{
	struct inquiry *inquiry = data;
	g_autoptr(GAsyncQueue) answers = inquiry->answers;

	op_control(inquiry->directory, &(struct op_request){ OP_COMMAND_STATUS }, &inquiry->reply,
		   &inquiry->error);
	g_async_queue_push(answers, inquiry);
	return NULL;
}

/* Takes the answer to the open inquiry, if it comes within @patience_ns. */
static void take_answer(struct top_daemon *daemon, uint64_t patience_ns)
{
	struct inquiry *inquiry = g_async_queue_timeout_pop(daemon->answers, patience_ns / 1000);

	if (!inquiry && op_now() - daemon->asked >= LONGEST_SILENCE)
		set_text(&daemon->trouble, "the daemon does not answer");
	if (!inquiry)
		return;
	g_thread_join(g_steal_pointer(&daemon->asker));
	op_reply_clear(&daemon->status);
	daemon->status = inquiry->reply;
	inquiry->reply = (struct op_reply){ 0 };
	set_text(&daemon->trouble, inquiry->error && inquiry->error->code != OP_ERROR_NOT_RUNNING
					   ? inquiry->error->message
					   : NULL);
	free_inquiry(inquiry);
}

void top_daemon_poll(struct top_daemon *daemon, uint64_t patience_ns)
{
	load_settings(daemon);
	if (daemon->asker)
		take_answer(daemon, 0);
	if (daemon->asker)
		return;

	struct inquiry *inquiry = g_new(struct inquiry, 1);

	*inquiry =
		(struct inquiry){ g_strdup(daemon->directory), g_async_queue_ref(daemon->answers) };
	daemon->asked = op_now();
	daemon->asker = g_thread_new("status", inquire, inquiry);
	take_answer(daemon, patience_ns);
}

/* opcontrol saves what it is given, so only an action names a directory other than the saved one.
 */
static char **command_for(const struct top_daemon *daemon, const char *action)
{
	g_autoptr(GStrvBuilder) words = g_strv_builder_new();
	g_autofree char *usual = op_settings_directory(&daemon->saved);
	bool has_settings = !action || g_str_equal(action, START);

	g_strv_builder_add(words, "opcontrol");
	for (enum op_setting setting = 0; setting < OP_SETTINGS; setting++) {
		const char *value = daemon->draft.values[setting];
		bool is_given = has_settings && (value || daemon->saved.values[setting]);

		if (setting == OP_SET_SESSION_DIR) {
			value = daemon->directory;
			is_given = action && (is_given || !g_str_equal(usual, value));
		}

		g_autofree char *option = g_strdup_printf("--%s=%s", op_setting_names[setting],
							  value ? value : "default");

		if (is_given)
			g_strv_builder_add(words, option);
	}
	g_strv_builder_add(words, action ? action : "--setup");
	return g_strv_builder_end(words);
}

char *top_daemon_command_line(const struct top_daemon *daemon)
{
	g_auto(GStrv) command = command_for(daemon, START);

	return op_quote_command((const char *const *)command);
}

static void run_next(struct top_daemon *daemon);

static void conclude(struct top_daemon *daemon, bool is_done, const char *message)
{
	g_autofree char *action = g_steal_pointer(&daemon->action);

	if (!action)
		set_text(&daemon->problem, is_done ? NULL : message);
	else if (is_done && g_str_equal(action, START))
		set_text(&daemon->problem, NULL);
	load_settings(daemon);
	run_next(daemon);
	daemon->done(daemon->data, action, is_done, message);
}

static void on_job_end(void *data)
{
	struct top_daemon *daemon = data;
	g_autoptr(GPtrArray) messages = top_job_messages(daemon->job, "opcontrol");
	bool is_done = !daemon->job->status;

	/* A daemon that cannot start gives the reason under its own name. */
	g_ptr_array_extend_and_steal(messages, top_job_messages(daemon->job, "oprofiled"));
	if (!is_done && !messages->len)
		g_ptr_array_add(messages, g_strdup_printf("opcontrol ended with status %d",
							  daemon->job->status));

	g_autofree char *message = op_join(messages, "; ");

	g_clear_pointer(&daemon->job, top_job_free);
	conclude(daemon, is_done, message);
}

static void run_next(struct top_daemon *daemon)
{
	g_autoptr(GError) error = NULL;

	if (daemon->job || (!daemon->is_edited && !daemon->waiting->len))
		return;
	load_settings(daemon);
	daemon->action = daemon->is_edited ? NULL : g_ptr_array_steal_index(daemon->waiting, 0);
	daemon->is_edited = false;

	g_auto(GStrv) command = command_for(daemon, daemon->action);

	daemon->job = top_job_start((const char *const *)command, on_job_end, daemon, &error);
	if (!daemon->job)
		conclude(daemon, false, error->message);
}

void top_daemon_set(struct top_daemon *daemon, enum op_setting setting, const char *value)
{
	op_settings_set(&daemon->draft, setting, value);
	if (setting == OP_SET_PID && daemon->draft.values[setting])
		op_settings_set(&daemon->draft, OP_SET_CGROUP, NULL);
	daemon->is_edited = true;
	run_next(daemon);
}

void top_daemon_act(struct top_daemon *daemon, const char *action)
{
	g_ptr_array_add(daemon->waiting, g_strdup(action));
	run_next(daemon);
}
