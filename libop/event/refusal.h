/* Says why the kernel refuses an event, and what lifts the refusal. */
#pragma once

#include <sys/types.h>

#include "libop/event/spec.h"
#include "libop/note.h"
#include "libop/privilege/errand.h"

/* Explains errno after op_perf_open() failed for the event @name. Returns false. */
bool op_perf_fail(const char *name, bool needs_counter, GError **error);

/* The same for the event of @spec, whose scope says which right it needs. */
bool op_event_fail(const struct op_event_spec *spec, GError **error);

/* Explains why no event opens on the process or thread @pid. Returns false. */
bool op_fail_to_watch(pid_t pid, GError **error);

/* Notes that only user code is "sampled" or "counted", as @verb says, and why. */
void op_note_kernel_denied(const char *verb, struct op_notes *notes);

/* Succeeds if each of @pids is a process that this user may watch. */
bool op_check_process_access(const GArray *pids, GError **error);

/* Succeeds if this user may watch whole CPUs. The error begins "cannot watch @what". */
bool op_check_cpu_access(const char *what, GError **error);

/* Gives 1 if the process that opens the events is under a seccomp filter. */
op_errand op_has_filter_errand;
