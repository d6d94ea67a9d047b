/* Turns the messages of scheduler.bpf.c into records. */
#pragma once

#include "daemon/record.h"
#include "daemon/source/scheduler/shared.h"

/* Where this architecture's kernel saves user registers. */
extern const struct opd_saved_layout opd_saved_layout;

/* Adds the records of @message, which has @size bytes in all, as results of opd_record_copy(). */
void opd_decode_scheduler_message(const struct opd_scheduler_message *message, size_t size,
				  GPtrArray *records);
