/* Runs the errands of one parser, once it has checked each against the rules. */
#pragma once

#include "libop/privilege/errand.h"

/* What one parser may act on. */
struct op_grant {
	pid_t parser;
	int directory, samples, images; /* The open store and its two folders, or -1. */
};

struct op_errand_rule {
	op_errand *errand;
	/* Whether @request may be carried out. It is NULL if the errand makes all checks itself. */
	bool (*allows)(const struct op_parcel *request, const struct op_grant *grant);
};

struct op_broker;

/*
 * Serves the connections that come through the socket @door, which it takes over, on threads of its
 * own. Any parser may read, and write to its store. @more is NULL, or adds rules up to an empty
 * one.
 */
struct op_broker *op_broker_start(int door, struct op_grant grant,
				  const struct op_errand_rule *more);

/* Call this once the parser has ended. An errand that hangs on a file system is left behind. */
void op_broker_end(struct op_broker *broker);
