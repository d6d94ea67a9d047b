/*
 * Work that parses what others have made is done in steps, by a parser. If this process is
 * privileged, the parser is a confined fork of it, and this process is its broker. Otherwise each
 * step is a plain call.
 */
#pragma once

#include "libop/privilege/broker.h"
#include "libop/store/store.h"

/* Tells a long step when to end. */
struct op_cue {
	int fd; /* While it is readable, there is something for @ends to handle. */
	bool (*ends)(void *data);
	void *data;
	bool has_come;
};

/* Handles what has made the descriptor of @cue readable, and returns whether the cue has come. */
bool op_cue_take(struct op_cue *cue);

/* Waits for @cue until @deadline, or looks once if that is past. Returns whether it has come. */
bool op_cue_await(struct op_cue *cue, uint64_t deadline);

/*
 * A step sees @data as it was when the parser started, and as earlier steps left it. The broker
 * sees none of their changes, except in memory from op_share(). A step may fail without an error.
 */
typedef bool op_step(void *data, struct op_cue *cue, GError **error);

struct op_parser_options {
	void *data;
	const struct op_store *store;	    /* It may write there, unless this is NULL. */
	const struct op_errand_rule *rules; /* Its errands beyond the usual ones, or NULL. */
	const int *kept; /* A descriptor that it needs besides those of the store, or NULL. */
};

struct op_parser;

/* A process has one parser at a time, and must have no other threads when it starts one. */
struct op_parser *op_parser_start(struct op_parser_options options, GError **error);

/* Ends the parser without any step of clearing up. */
void op_parser_end(struct op_parser *parser);
OP_DEFINE_AUTO(op_parser, op_parser_end)

/*
 * Has @step run, with our present standard error, and waits for it. @cue may be NULL. If the parser
 * dies, the error is OP_ERROR_CRASHED, op_failures() tells more, and it can only be ended.
 */
bool op_parser_call(struct op_parser *parser, op_step *step, struct op_cue *cue, GError **error);

/* Has @step run by a parser of its own, which may write to @store unless that is NULL. */
bool op_call_confined(op_step *step, void *data, const struct op_store *store, GError **error);
