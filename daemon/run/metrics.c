/*
 * The file is replaced every few seconds and whenever the state changes, by a thread of its own so
 * that no sample waits for the disk. It holds only numbers, and so everyone may read it.
 */
#include "daemon/run/metrics.h"

#include <inttypes.h>

#include "daemon/privileged/metrics_file.h"

#define INTERVAL (10 * OP_SECOND)
#define SUFFIX ".prom"
#define STATE_METRIC "opsight_daemon_state"

struct opd_metrics {
	char *path, *directory;
	uint64_t next_update;
	char *trouble;
	GThread *thread; /* NULL unless a write has begun and was not yet waited for. */
	int is_done;

	/* While there is a thread, only it changes these. */
	struct op_reply reply;
	enum op_daemon_state state;
	GError *error;
};

bool opd_metrics_check_name(const char *path, GError **error)
{
	return !path || g_str_has_suffix(path, SUFFIX) ||
	       op_fail(error, OP_ERROR_USAGE,
		       "node_exporter would not read the metrics in %s; end the name in " SUFFIX,
		       path);
}

void opd_metrics_free(struct opd_metrics *metrics)
{
	g_clear_error(&metrics->error);
	g_free(metrics->trouble);
	g_free(metrics->directory);
	g_free(metrics->path);
	g_free(metrics);
}

struct opd_metrics *opd_metrics_open(const char *path, const char *directory, GError **error)
{
	if (!opd_metrics_check_name(path, error))
		return NULL;

	struct opd_metrics *metrics = g_new0(struct opd_metrics, 1);

	metrics->path = g_strdup(path);
	metrics->directory = g_strdup(directory);
	if (opd_metrics_file_open(path, error))
		return metrics;
	g_prefix_error(error, "no metrics can be kept in %s: ", path);
	opd_metrics_free(metrics);
	return NULL;
}

const char *opd_metrics_path(const struct opd_metrics *metrics)
{
	return metrics->path;
}

const char *opd_metrics_trouble(const struct opd_metrics *metrics)
{
	return metrics->trouble;
}

static void describe_metric(GString *text, const char *name, const char *help)
{
	g_string_append_printf(text, "# HELP %s %s\n# TYPE %s %s\n", name, help, name,
			       g_str_has_suffix(name, "_total") ? "counter" : "gauge");
}

/* A figure that is not known has no line, since any number would be believed. */
static GString *format_health(const struct op_health *health)
{
	GString *text = g_string_new(NULL);

	describe_metric(text, STATE_METRIC, "1 for the state that the daemon is in.");
	for (enum op_daemon_state state = 0; state <= OP_DAEMON_DOWN; state++)
		g_string_append_printf(text, STATE_METRIC "{state=\"%s\"} %d\n",
				       op_daemon_state_names[state], state == health->state);
	for (enum op_figure figure = 0; figure < OP_FIGURES; figure++) {
		const struct op_figure_names *names = &op_figure_names[figure];
		uint64_t value = health->figures[figure];

		if (value == OP_UNKNOWN_FIGURE)
			continue;
		describe_metric(text, names->metric, names->help);
		if (names->is_time)
			g_string_append_printf(text, "%s %" PRIu64 ".%03" PRIu64 "\n",
					       names->metric, value / OP_SECOND,
					       value % OP_SECOND / OP_MILLISECOND);
		else
			g_string_append_printf(text, "%s %" PRIu64 "\n", names->metric, value);
	}
	return text;
}

static void *write_file(void *data)
{
	struct opd_metrics *metrics = data;
	struct op_health health = op_survey_health(metrics->directory, &metrics->reply, NULL);

	health.state = metrics->state;

	g_autoptr(GString) text = format_health(&health);

	opd_metrics_file_write(metrics->path, text->str, &metrics->error);
	op_reply_clear(&metrics->reply);
	g_atomic_int_set(&metrics->is_done, true);
	return NULL;
}

static void await_write(struct opd_metrics *metrics)
{
	if (metrics->thread)
		g_thread_join(g_steal_pointer(&metrics->thread));
}

static void take_result(struct opd_metrics *metrics, struct op_notes *notes)
{
	g_autoptr(GError) error = g_steal_pointer(&metrics->error);

	if (!error) {
		g_clear_pointer(&metrics->trouble, g_free);
	} else if (!metrics->trouble) {
		metrics->trouble = g_strdup_printf("the metrics are stale: %s", error->message);
		op_note(notes, OP_NOTE_CANNOT_WRITE, "%s", metrics->trouble);
	}
}

bool opd_metrics_is_due(struct opd_metrics *metrics, enum op_daemon_state state,
			struct op_notes *notes)
{
	if (metrics->thread && g_atomic_int_get(&metrics->is_done)) {
		await_write(metrics);
		take_result(metrics, notes);
	}
	return !metrics->thread && (state != metrics->state || op_now() >= metrics->next_update);
}

void opd_metrics_update(struct opd_metrics *metrics, enum op_daemon_state state,
			struct op_reply reply)
{
	metrics->reply = reply;
	metrics->state = state;
	metrics->next_update = op_now() + INTERVAL;
	metrics->is_done = false;
	metrics->thread = g_thread_new("metrics", write_file, metrics);
}

void opd_metrics_close(struct opd_metrics *metrics, struct op_reply last)
{
	await_write(metrics);
	g_clear_error(&metrics->error);
	metrics->reply = last;
	metrics->state = OP_DAEMON_DOWN;
	write_file(metrics);
	opd_metrics_free(metrics);
}

void opd_metrics_remove(struct opd_metrics *metrics)
{
	await_write(metrics);
	opd_metrics_file_remove(metrics->path);
	opd_metrics_free(metrics);
}
