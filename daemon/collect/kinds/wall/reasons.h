/* Numbers the reasons of a recording's waits: each a system call with its object. */
#pragma once

#include "daemon/collect/recording.h"

struct opd_reason {
	enum op_wait_reason reason;
	const char *call, *object; /* Either may be NULL. */
	uint64_t address;
};

/* A bare enum op_wait_reason is the id of the reason that has nothing more. */
struct opd_reasons;

/* @recording must outlive the result. */
struct opd_reasons *opd_reasons_new(const struct opd_recording *recording);
void opd_reasons_free(struct opd_reasons *reasons);

/* Returns the id for the OPD_WAIT_CALL @record, which is of a thread of @process. */
uint32_t opd_reasons_intern(struct opd_reasons *reasons, const struct opd_record *record,
			    const struct opd_process *process);

const struct opd_reason *opd_reasons_at(const struct opd_reasons *reasons, uint32_t id);
