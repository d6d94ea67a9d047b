/* The options that the recording commands share. Each sets the setting of its name. */
#pragma once

#include "cli/cli.h"
#include "libop/control/settings.h"

/* What was typed for each setting, or NULL. Events may be given several times. */
extern char *typed_settings[OP_SETTINGS];
extern const char **typed_events;

/* For all recorders, and for the daemon alone. */
extern const struct poptOption recording_options[], daemon_options[];

/* Puts what was typed over @settings. Returns whether anything was. */
bool apply_typed_settings(struct op_settings *settings);
