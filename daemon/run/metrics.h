/* Keeps the daemon's health in a file for the textfile collector of Prometheus's node_exporter. */
#pragma once

#include "libop/control/health.h"

struct opd_metrics;

/* Checks that the collector would read a file named @path, which may be NULL. */
bool opd_metrics_check_name(const char *path, GError **error);

/* Checks that @path can be written, and writes nothing yet. @directory is the session directory. */
struct opd_metrics *opd_metrics_open(const char *path, const char *directory, GError **error);

const char *opd_metrics_path(const struct opd_metrics *metrics);

/* Whether the file is old, or shows another @state. A failure to write it is added to @notes. */
bool opd_metrics_is_due(struct opd_metrics *metrics, enum op_daemon_state state,
			struct op_notes *notes);

/* Begins to write the file, which must be due. It takes over what @reply holds. */
void opd_metrics_update(struct opd_metrics *metrics, enum op_daemon_state state,
			struct op_reply reply);

/* Returns why the last write failed, or NULL. */
const char *opd_metrics_trouble(const struct opd_metrics *metrics);

/* Leaves a file that shows the daemon as down, with the figures of @last, which it takes over. */
void opd_metrics_close(struct opd_metrics *metrics, struct op_reply last);

/* Removes the file, and frees @metrics. */
void opd_metrics_remove(struct opd_metrics *metrics);

/* Frees @metrics, which have begun no write, and leaves the file alone. */
void opd_metrics_free(struct opd_metrics *metrics);
