/*
 * The code of each sort of note, as X(name in C, name in JSON, severity). Scripts match on the name
 * in JSON, so it never changes. doc/json.md lists those that a report can have.
 */
#pragma once

/* clang-format off */
#define OP_NOTE_CODES(X) \
	/* What the recorder could not do. */ \
	X(CLOCK_FALLBACK, "clock-fallback", INFO) \
	X(USER_CODE_ONLY, "user-code-only", WARNING) \
	X(EVENT_REVISED, "event-revised", WARNING) \
	X(EVENTS_LEFT_OUT, "events-left-out", INFO) \
	X(MULTIPLEXED, "multiplexed", WARNING) \
	X(RATE_LOWERED, "rate-lowered", INFO) \
	X(IDLE_TIME_COUNTED, "idle-time-counted", INFO) \
	X(THREADS_UNCOUNTED, "threads-uncounted", WARNING) \
	X(WRONG_VMLINUX, "wrong-vmlinux", WARNING) \
	X(IMAGE_NOT_KEPT, "image-not-kept", WARNING) \
	X(CANNOT_WRITE, "cannot-write", WARNING) \
	X(WRITING_RESUMED, "writing-resumed", INFO) \
	X(RECORDING_STOPPED, "recording-stopped", WARNING) \
	X(REQUEST_FAILED, "request-failed", WARNING) \
	X(REQUEST_SERVED, "request-served", INFO) \
	X(FROM_DAEMON, "from-daemon", WARNING) \
	/* What the samples miss. */ \
	X(LOST_SAMPLES, "lost-samples", WARNING) \
	X(OUTAGE, "outage", WARNING) \
	X(DISK_FULL, "disk-full", WARNING) \
	X(LOST_TASK_RECORDS, "lost-task-records", WARNING) \
	X(LOST_RUNTIME_RECORDS, "lost-runtime-records", WARNING) \
	X(LOST_SWITCHES, "lost-switches", WARNING) \
	X(FILTERED, "filtered", WARNING) \
	X(PAUSED, "paused", WARNING) \
	X(OTHER_CORES, "other-cores", WARNING) \
	X(SHORT_TASKS, "short-tasks", WARNING) \
	X(KERNEL_NOT_SAMPLED, "kernel-not-sampled", WARNING) \
	X(USER_CODE_NOT_SAMPLED, "user-code-not-sampled", WARNING) \
	X(THROTTLED, "throttled", WARNING) \
	X(SKIPPED_SAMPLES, "skipped-samples", WARNING) \
	X(HIDDEN_BY_BPF, "hidden-by-bpf", WARNING) \
	X(UNEXPLAINED_GAP, "unexplained-gap", WARNING) \
	X(UNMAPPED_SAMPLES, "unmapped-samples", WARNING) \
	X(PROGRAM_WAITED, "program-waited", INFO) \
	X(BROKEN_REPEAT, "broken-repeat", WARNING) \
	X(LEFT_RUNNING, "left-running", WARNING) \
	X(DENIED_PROCESSES, "denied-processes", WARNING) \
	X(UNRECORDED_THREADS, "unrecorded-threads", WARNING) \
	X(UNRECORDED_PROGRAMS, "unrecorded-programs", WARNING) \
	X(OWN_ALLOCATOR, "own-allocator", WARNING) \
	X(RANGES_LEFT_OUT, "ranges-left-out", WARNING) \
	X(FEW_SAMPLES, "few-samples", WARNING) \
	X(NO_CALLS_TRACED, "no-calls-traced", WARNING) \
	X(MISSED_CALLS, "missed-calls", WARNING) \
	X(UNSEEN_EXITS, "unseen-exits", WARNING) \
	X(HOOK_OVERHEAD, "hook-overhead", INFO) \
	X(UNSEEN_WAITS, "unseen-waits", WARNING) \
	X(PARTIAL_PATH, "partial-path", WARNING) \
	X(UNSEEN_WAKERS, "unseen-wakers", WARNING) \
	X(NOT_SAMPLED, "not-sampled", WARNING) \
	/* Stacks. */ \
	X(NO_STACKS, "no-stacks", WARNING) \
	X(TRUNCATED_STACKS, "truncated-stacks", WARNING) \
	X(APPROXIMATE_STACKS, "approximate-stacks", WARNING) \
	X(UNREAD_SCRIPTS, "unread-scripts", WARNING) \
	X(SCRIPTS_IN_DOUBT, "scripts-in-doubt", WARNING) \
	/* Imports. */ \
	X(INPUT_CUT_SHORT, "input-cut-short", WARNING) \
	X(INPUT_LEFT_OUT, "input-left-out", WARNING) \
	X(INPUT_WEIGHTS, "input-weights", INFO) \
	X(UNVERIFIED_IMAGE, "unverified-image", WARNING) \
	X(INPUT_LOG, "input-log", INFO) \
	X(OTHER_SESSIONS, "other-sessions", INFO) \
	X(PERF_MAP_USED, "perf-map-used", INFO) \
	/* Stored sessions. */ \
	X(UNFINISHED_RECORDING, "unfinished-recording", WARNING) \
	X(DAMAGED_FILE, "damaged-file", WARNING) \
	X(UNREADABLE_FILE, "unreadable-file", WARNING) \
	X(ROLLED_UP, "rolled-up", WARNING) \
	X(WINDOW_WIDENED, "window-widened", WARNING) \
	X(NOT_RECORDED, "not-recorded", WARNING) \
	X(PARTIAL_MEASURE, "partial-measure", WARNING) \
	X(PARTIAL_RUNS, "partial-runs", WARNING) \
	X(ALREADY_ARCHIVED, "already-archived", INFO) \
	X(ARCHIVE_GAP, "archive-gap", WARNING) \
	X(ARCHIVE_IN_DOUBT, "archive-in-doubt", WARNING) \
	/* Names, lines and code. */ \
	X(NO_SYMBOLS, "no-symbols", WARNING) \
	X(NO_DEBUG_FILE, "no-debug-file", WARNING) \
	X(NO_INLINED_FUNCTIONS, "no-inlined-functions", WARNING) \
	X(NO_SOURCE_LINES, "no-source-lines", WARNING) \
	X(NO_CODE, "no-code", WARNING) \
	X(UNNAMED_CODE, "unnamed-code", WARNING) \
	X(STRIPPED_CODE, "stripped-code", WARNING) \
	X(FILE_CHANGED, "file-changed", WARNING) \
	X(SOURCE_CHANGED, "source-changed", WARNING) \
	X(SEVERAL_BUILDS, "several-builds", WARNING) \
	X(MERGED_FUNCTIONS, "merged-functions", WARNING) \
	/* What a report shows. */ \
	X(IDLE_FILTER, "idle-filter", WARNING) \
	X(FOCUSED, "focused", INFO) \
	X(NOTHING_SHOWN, "nothing-shown", INFO) \
	X(ROWS_HIDDEN, "rows-hidden", INFO) \
	X(INLINED_CODE, "inlined-code", INFO) \
	X(SKID, "skid", INFO) \
	X(HOW_TO_READ, "how-to-read", INFO) \
	X(SCOPE_LEFT_OUT, "scope-left-out", WARNING) \
	X(SAME_RECORDING, "same-recording", WARNING) \
	X(GPROF_COMMAND, "gprof-command", INFO)
/* clang-format on */
