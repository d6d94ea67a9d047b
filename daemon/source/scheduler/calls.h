/* Turns the system call of a blocked thread into the reason for its wait. */
#pragma once

#include "daemon/record.h"
#include "daemon/source/scheduler/shared.h"

#define OPD_NO_CALL (-1)
/* A description is cut to this size. */
#define OPD_OBJECT_BYTES (OPD_LONGEST_OBJECT + OPD_LONGEST_NAME + 32)

/* What BPF or /proc has shown of a blocked thread. */
struct opd_seen_call {
	int64_t number; /* Of a native system call, or OPD_NO_CALL. */
	uint64_t arguments[2];
	bool is_stopped;
	struct opd_open_file file; /* What its descriptor leads to. */
	/* The name of that file or socket, or the path that the call was given. It may be NULL. */
	const char *path;
};

enum opd_call_object opd_object_of_call(int64_t number);

/* Sets the call and the text of @record. The text is put in @room. */
void opd_describe_call(const struct opd_seen_call *seen, struct opd_record *record,
		       char room[OPD_OBJECT_BYTES]);
