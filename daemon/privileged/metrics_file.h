/* The file of the daemon's metrics, which is the one file outside the store that a parser fills. */
#pragma once

#include "libop/control/settings.h"
#include "libop/privilege/errand.h"

/*
 * Says which file may be written: the one that @settings name, or the one that the saved settings
 * name at the time if this is NULL. A file that is in use stays allowed until another is.
 */
void opd_metrics_file_allow(const struct op_settings *settings);

/* Checks that @path can be written, and writes nothing yet. */
bool opd_metrics_file_open(const char *path, GError **error);

/* Replaces the file @path with one that holds @text. */
bool opd_metrics_file_write(const char *path, const char *text, GError **error);

/* Removes the file @path, if it is the one in use. */
void opd_metrics_file_remove(const char *path);

op_errand opd_metrics_file_errand;
