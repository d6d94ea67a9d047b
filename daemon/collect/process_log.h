/* Notes the arguments, parent, start and end of each process of a launched command. */
#pragma once

#include "daemon/collect/recording.h"

struct opd_process_log;

/* @recording must outlive the log. */
struct opd_process_log *opd_process_log_new(const struct opd_recording *recording);
void opd_process_log_free(struct opd_process_log *log);

/* Sees each OPD_ARGUMENTS, and each other @record once the tasks have applied it. */
void opd_process_log_apply(struct opd_process_log *log, const struct opd_record *record);

/* Gives the series what has changed, and forgets what ended well before @time. */
void opd_process_log_flush(struct opd_process_log *log, uint64_t time);
