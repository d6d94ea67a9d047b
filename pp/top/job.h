/* Another Opsight command, run away from the terminal while the main loop goes on. */
#pragma once

#include "libop/base.h"
#include "libop/error.h"

#define TOP_STATUS_SIGNALLED 128

struct top_job {
	GPid pid;	 /* it leads its own process group; 0 once it has ended */
	int status;	 /* as a shell would give it */
	GString *output; /* the end of what it and its children wrote */
	int copy;	 /* a file that gets all of that, or -1; the job closes it */
	int copy_errno;	 /* why that file is incomplete, or 0 */

	void (*ended)(void *data);
	void *data;
	int pipe;
	guint reader, waiter;
};

/* Starts @argv, whose first word names the command. @ended may free the job. */
struct top_job *top_job_start(const char *const *argv, void (*ended)(void *data), void *data,
			      GError **error);
void top_job_free(struct top_job *job);

/* The messages in the output that begin with "@command: ", without that. */
GPtrArray *top_job_messages(const struct top_job *job, const char *command);
