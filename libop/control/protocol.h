/*
 * The control protocol. A client connects to the socket in the session directory, sends one
 * request, and gets one reply once the effect holds. Both are key files in one packet each.
 */
#pragma once

#include "libop/base.h"
#include "libop/control/settings.h"
#include "libop/error.h"
#include "libop/note.h"

enum op_command {
	OP_COMMAND_STATUS,
	OP_COMMAND_START,
	OP_COMMAND_STOP,
	OP_COMMAND_DUMP,
	OP_COMMAND_SAVE,
	OP_COMMAND_RESET,
	OP_COMMAND_SHUTDOWN,
};

/* The commands by name, in the order of their enum, NULL-terminated. */
extern const char *const op_command_names[];

struct op_request {
	enum op_command command;
	char *name; /* The name to save the session under, or NULL. */
};

/* The daemon's state after a request. The figures are those of the current or last recording. */
struct op_reply {
	uint64_t pid;
	uint64_t is_recording, was_recording; /* After and before the request. */
	uint64_t follows_saved;		      /* Each start reads the saved settings again. */
	uint64_t samples, lost, recorded_ns;
	uint64_t lost_to_disk;	       /* The part of @lost that could not be written. */
	uint64_t stacks, whole_stacks; /* The stacks that were walked, and to their root. */
	uint64_t started, last_sample; /* In nanoseconds since 1970, or 0. */
	uint64_t cpu_ns, memory_bytes; /* What the daemon itself uses. */
	uint64_t parser_pid;	       /* 0 unless the daemon is split. */
	uint64_t restarts, outage_ns;  /* Of its parser, since the daemon started. */
	uint64_t rate;		       /* The samples in the last second or so. */
	char *events;		   /* The events as they were opened, with commas between them. */
	char *settings;		   /* The settings in use, as command-line options. */
	struct op_settings in_use; /* The same, one by one. */
	char *problem; /* Why samples cannot be written, or why recording stopped by itself. */
	struct op_notes *notes;
};

void op_request_clear(struct op_request *request);
void op_reply_clear(struct op_reply *reply);

/*
 * Sends a request to the daemon of @directory and waits for its reply. Fails with
 * OP_ERROR_NOT_RUNNING if there is no daemon, and with the daemon's error if it has one.
 */
bool op_control(const char *directory, const struct op_request *request, struct op_reply *reply,
		GError **error);

/*
 * Creates the socket in the open session @directory, whose lock the caller must hold. Returns the
 * descriptor to listen on, or -1.
 */
int op_control_listen(int directory, GError **error);

/* Removes the socket from the open session @directory. */
void op_control_unlink(int directory);

/* Whether @directory has a socket. One that nobody listens on was left by a daemon that died. */
bool op_control_has_socket(const char *directory);

/* Accepts a request. Returns the connection to reply on, or -1 if it was refused or unsound. */
int op_control_accept(int listener, struct op_request *request);

/* Sends @reply, and @failure if that is not NULL. */
void op_control_reply(int connection, const struct op_reply *reply, const GError *failure);
