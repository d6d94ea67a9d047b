/* Turns the addresses of a sample into images and offsets. */
#pragma once

#include "daemon/tasks/kernel.h"
#include "daemon/tasks/tasks.h"

struct opd_stack {
	const struct opd_location *frames; /* the leaf first; at least one */
	size_t depth;
	bool is_unmapped; /* the leaf is in no known mapping */
};

struct opd_locator;

struct opd_locator *opd_locator_new(struct opd_tasks *tasks, struct opd_kernel *kernel);
void opd_locator_free(struct opd_locator *locator);

/* Locates the sample @record of @thread. The frames live until the next call. */
struct opd_stack opd_locate(struct opd_locator *locator, const struct opd_record *record,
			    struct opd_thread *thread);
