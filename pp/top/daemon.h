/*
 * The daemon and its saved settings. Its status comes by the control protocol, and opcontrol makes
 * every change. Nothing here waits long for a daemon that hangs.
 */
#pragma once

#include "libop/control/protocol.h"
#include "libop/control/settings.h"
#include "pp/top/job.h"

/* @action is opcontrol's option, or NULL if only the settings were saved. */
typedef void top_daemon_done(void *data, const char *action, bool is_done, const char *message);

struct top_daemon {
	char *directory;
	struct op_reply status; /* its pid is 0 if no daemon answered */
	char *trouble;		/* why the status is not known, or NULL */
	struct op_settings saved;
	struct op_settings draft; /* as edited */
	char *problem;		  /* why the draft is not saved, or NULL */
	bool is_edited;
	bool is_unreadable; /* the file is, so the draft must not replace it once it is mended */

	struct top_job *job;
	char *action;	    /* that the job carries out */
	GPtrArray *waiting; /* actions for after it */
	top_daemon_done *done;
	void *data;
	GThread *asker;
	GAsyncQueue *answers;
	uint64_t asked;
};

/* @directory may be NULL for that of the settings. */
struct top_daemon *top_daemon_new(const char *directory, top_daemon_done *done, void *data);
void top_daemon_free(struct top_daemon *daemon);

/* Renews the status if it comes within @patience_ns, and takes up settings that others saved. */
void top_daemon_poll(struct top_daemon *daemon, uint64_t patience_ns);

/* Changes the draft, which is saved if opcontrol finds it sound. */
void top_daemon_set(struct top_daemon *daemon, enum op_setting setting, const char *value);

/* Runs opcontrol with the option @action, after those that were asked for before. */
void top_daemon_act(struct top_daemon *daemon, const char *action);

/* The command line that starts the daemon with the draft. */
char *top_daemon_command_line(const struct top_daemon *daemon);
