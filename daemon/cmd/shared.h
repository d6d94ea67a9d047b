/* What the recording commands share: options, each for the setting of its name, and a last step. */
#pragma once

#include "cli/cli.h"
#include "libop/control/settings.h"

/* What was typed for each setting, or NULL. Events may be given several times. */
extern char *typed_settings[OP_SETTINGS];
extern const char **typed_events;

/* For all recorders, and for the daemon alone. */
extern const struct poptOption recording_options[], daemon_options[];

/* Has oparchive store the sources of the kept images of @session. A failure is only said. */
void keep_sources(const char *directory, const char *session);

/* Puts what was typed over @settings. Returns whether anything was. */
bool apply_typed_settings(struct op_settings *settings);
