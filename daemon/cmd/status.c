#include "daemon/cmd/status.h"

#include <inttypes.h>
#include <json.h>
#include <stdio.h>

#include "libop/control/health.h"
#include "libop/text.h"

#define JSON_VERSION 1

/* The settings of the recording, or while there is none, those that the next one would have. */
static const struct op_settings *settings_in_use(const struct status *status)
{
	const struct op_reply *reply = status->reply;

	return reply->pid && (reply->is_recording || !reply->follows_saved) ? &reply->in_use
									    : status->saved;
}

static char **list_events(const struct status *status)
{
	const char *events = status->reply->is_recording
				     ? status->reply->events
				     : settings_in_use(status)->values[OP_SET_EVENT];

	return op_split_list(events ? events : "default");
}

/* Returns what is wrong, or NULL. */
static const char *problem_of(const struct status *status, const struct op_health *health)
{
	if (health->state == OP_DAEMON_DEAD)
		return "the daemon was killed or failed; see its log, and start it again";
	return status->reply->pid ? status->reply->problem : NULL;
}

static void print_line(const char *label, const char *value, const char *otherwise)
{
	g_autofree char *shown = op_escape(value && *value ? value : otherwise, NULL);

	printf("%s: %s\n", label, shown);
}

static void print_settings(const struct status *status)
{
	char *const *values = settings_in_use(status)->values;
	g_auto(GStrv) events = list_events(status);
	g_autofree char *saved = op_settings_describe(status->saved);

	print_line("Session-dir", status->directory, "");
	for (size_t i = 0; events[i]; i++) {
		g_autofree char *label = g_strdup_printf("Event %zu", i);

		print_line(label, events[i], "");
	}
	print_line("Separate options", values[OP_SET_SEPARATE], "none");
	print_line("vmlinux file", values[OP_SET_VMLINUX], "none");
	print_line("Image filter", values[OP_SET_IMAGE], "none");
	print_line("Call-graph depth", values[OP_SET_CALLGRAPH],
		   values[OP_SET_UNWIND] || values[OP_SET_STACK_SIZE] ? "all" : "0");
	print_line("Saved settings", saved, "all defaults");
	if (settings_in_use(status) != status->saved)
		print_line("Settings in use", status->reply->settings, "all defaults");
}

static bool is_known(const uint64_t *figures, enum op_figure figure)
{
	return figures[figure] != OP_UNKNOWN_FIGURE;
}

static void print_age(const char *label, const uint64_t *figures, enum op_figure figure)
{
	g_autofree char *age =
		op_format_duration(op_sub_saturating(figures[OP_FIGURE_TIME], figures[figure]));

	if (is_known(figures, figure))
		printf("%s: %s ago\n", label, age);
	else
		printf("%s: none\n", label);
}

static void print_size(const char *label, const uint64_t *figures, enum op_figure figure)
{
	g_autofree char *size = g_format_size_full(figures[figure], G_FORMAT_SIZE_IEC_UNITS);

	if (is_known(figures, figure))
		printf("%s: %s\n", label, size);
}

static void print_recording(const uint64_t *figures)
{
	g_autofree char *time = op_format_duration(figures[OP_FIGURE_RECORDED]);

	printf("Samples: %" PRIu64 " in %s\n", figures[OP_FIGURE_SAMPLES], time);
	printf("Sample rate: %" PRIu64 " a second\n", figures[OP_FIGURE_RATE]);
	printf("Samples lost: %" PRIu64 "\n",
	       figures[OP_FIGURE_LOST_IN_KERNEL] + figures[OP_FIGURE_LOST_TO_DISK]);
	if (figures[OP_FIGURE_LOST_TO_DISK])
		printf("Lost to a full disk: %" PRIu64 "\n", figures[OP_FIGURE_LOST_TO_DISK]);
	print_age("Last sample", figures, OP_FIGURE_LAST_SAMPLE);
	if (figures[OP_FIGURE_STACKS])
		printf("Whole stacks: %" PRIu64 " of %" PRIu64 " (%.1f%%)\n",
		       figures[OP_FIGURE_WHOLE_STACKS], figures[OP_FIGURE_STACKS],
		       op_percent(figures[OP_FIGURE_WHOLE_STACKS], figures[OP_FIGURE_STACKS]));
}

static void print_parser(const struct op_reply *reply)
{
	g_autofree char *outage = op_format_duration(reply->outage_ns);

	printf("Parser: pid %" PRIu64 "\n", reply->parser_pid);
	if (reply->restarts)
		printf("Parser restarts: %" PRIu64 ", with %s not recorded\n", reply->restarts,
		       outage);
}

static void print_cost(const uint64_t *figures)
{
	uint64_t age = op_sub_saturating(figures[OP_FIGURE_TIME], figures[OP_FIGURE_STARTED]);
	g_autofree char *cpu = op_format_duration(figures[OP_FIGURE_CPU]);

	printf("Own CPU time: %s (%.2f%% of a core)\n", cpu,
	       op_percent(figures[OP_FIGURE_CPU], age));
	print_size("Own memory", figures, OP_FIGURE_MEMORY);
}

static void print_push(const uint64_t *figures)
{
	g_autofree char *lag = op_format_duration(figures[OP_FIGURE_PUSH_LAG]);

	printf("Pusher: %s\nPush lag: %s\n",
	       figures[OP_FIGURE_PUSH_RUNNING] ? "running" : "not running", lag);
	printf("Samples pushed: %" PRIu64 " sent, %" PRIu64 " skipped, %" PRIu64 " unconfirmed\n",
	       figures[OP_FIGURE_PUSH_SENT], figures[OP_FIGURE_PUSH_SKIPPED],
	       figures[OP_FIGURE_PUSH_UNCONFIRMED]);
}

void print_status_text(const struct status *status)
{
	struct op_health health = op_survey_health(status->directory, status->reply, status->saved);
	const uint64_t *figures = health.figures;

	if (status->reply->pid)
		printf("Daemon running: pid %" PRIu64 "\n", status->reply->pid);
	else
		puts("Daemon not running");
	print_settings(status);
	if (health.state != OP_DAEMON_DOWN)
		printf("Profiler: %s\n", health.state == OP_DAEMON_RECORDING
						 ? "running"
						 : op_daemon_state_names[health.state]);
	if (problem_of(status, &health))
		print_line("Problem", problem_of(status, &health), "");
	if (is_known(figures, OP_FIGURE_SAMPLES))
		print_recording(figures);
	if (status->reply->pid && status->reply->parser_pid)
		print_parser(status->reply);
	if (is_known(figures, OP_FIGURE_CPU))
		print_cost(figures);
	if (is_known(figures, OP_FIGURE_LAST_WRITE))
		print_age("Last write", figures, OP_FIGURE_LAST_WRITE);
	print_size("Store size", figures, OP_FIGURE_STORE_SIZE);
	print_size("Store limit", figures, OP_FIGURE_STORE_LIMIT);
	print_size("Free space", figures, OP_FIGURE_FREE_SPACE);
	if (is_known(figures, OP_FIGURE_PUSH_LAG))
		print_push(figures);
}

/* A NULL @text is null. */
static json_object *new_text(const char *text)
{
	g_autofree char *escaped = text ? op_escape(text, NULL) : NULL;

	return text ? json_object_new_string(escaped) : NULL;
}

static json_object *new_figure(uint64_t figure)
{
	return figure == OP_UNKNOWN_FIGURE ? NULL : json_object_new_uint64(figure);
}

static json_object *new_settings(const struct op_settings *settings)
{
	json_object *object = json_object_new_object();

	for (enum op_setting setting = 0; setting < OP_SETTINGS; setting++) {
		if (settings->values[setting])
			json_object_object_add(object, op_setting_names[setting],
					       new_text(settings->values[setting]));
	}
	return object;
}

void print_status_json(const struct status *status)
{
	struct op_health health = op_survey_health(status->directory, status->reply, status->saved);
	json_object *document = json_object_new_object(), *events = json_object_new_array();
	g_auto(GStrv) names = list_events(status);
	uint64_t pid = status->reply->pid, parser = pid ? status->reply->parser_pid : 0;

	for (char **name = names; *name; name++)
		json_object_array_add(events, new_text(*name));
	json_object_object_add(document, "version", new_figure(JSON_VERSION));
	json_object_object_add(document, "view", new_text("status"));
	json_object_object_add(document, "state", new_text(op_daemon_state_names[health.state]));
	json_object_object_add(document, "problem", new_text(problem_of(status, &health)));
	json_object_object_add(document, "pid", pid ? new_figure(pid) : NULL);
	json_object_object_add(document, "parser_pid", parser ? new_figure(parser) : NULL);
	json_object_object_add(document, "session_dir", new_text(status->directory));
	json_object_object_add(document, "events", events);
	json_object_object_add(document, "settings", new_settings(settings_in_use(status)));
	json_object_object_add(document, "saved_settings", new_settings(status->saved));
	for (enum op_figure figure = 0; figure < OP_FIGURES; figure++)
		json_object_object_add(document, op_figure_names[figure].key,
				       new_figure(health.figures[figure]));
	puts(json_object_to_json_string_ext(document, JSON_C_TO_STRING_PLAIN |
							      JSON_C_TO_STRING_NOSLASHESCAPE));
	json_object_put(document);
}
