/* Follows the threads of a recording, and finds the path that held back the end of its command. */
#pragma once

#include "daemon/collect/kinds/wall/listener.h"
#include "daemon/collect/path/paths.h"

struct opd_critical_options {
	struct opd_paths_options paths;
	/* Sets the key and the pause of @span, in which its thread is running at present. */
	void (*describe)(void *data, struct opd_span *span);
	void *data;
};

struct opd_critical;

struct opd_critical *opd_critical_new(struct opd_critical_options options);
void opd_critical_free(struct opd_critical *critical);
OP_DEFINE_AUTO(opd_critical, opd_critical_free)

/*
 * These take what a listener is told. With @is_command, the thread is of a process whose end is to
 * be explained.
 */
void opd_critical_start(struct opd_critical *critical, const struct opd_life_start *start,
			bool is_command);
void opd_critical_spend(struct opd_critical *critical, const struct opd_span *span);
void opd_critical_wake(struct opd_critical *critical, const struct opd_wake_up *wake_up);
void opd_critical_sample(struct opd_critical *critical, const struct opd_record *sample,
			 struct opd_row_key key, uint64_t weight);
void opd_critical_end(struct opd_critical *critical, uint32_t tid, uint64_t time);

/* Forgets the threads that ended well before @time. */
void opd_critical_sweep(struct opd_critical *critical, uint64_t time);

/*
 * Returns the path from the start of the first thread to the end of the last command, or NULL if a
 * command is still running.
 */
struct opd_path *opd_critical_path(const struct opd_critical *critical);

/* Returns the bytes of memory that the steps of all paths take. */
size_t opd_critical_memory(const struct opd_critical *critical);
