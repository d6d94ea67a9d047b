/* Makes captures from outside the process, for samples that BPF has given none. */
#pragma once

#include "daemon/language/cpython/codes.h"
#include "daemon/record.h"

/* A read that begins this soon after its sample is made at once. */
#define OPD_CPYTHON_HASTE_NS 100000

struct opd_cpython_reader;

/* The arguments must outlive the result. The code that it meets is added to @codes. */
struct opd_cpython_reader *opd_cpython_reader_new(const struct opd_cpython_layout *layout,
						  uint64_t runtime, struct opd_remote *memory,
						  struct opd_cpython_codes *codes);
void opd_cpython_reader_free(struct opd_cpython_reader *reader);

/* Forgets the threads that have long had no sample, and may have ended. */
void opd_cpython_reader_sweep(struct opd_cpython_reader *reader);

/*
 * Fills the empty @capture with the innermost frames of the thread of @record, up to @most. If
 * the thread is seen to have run since, it has no frames, and is unreadable unless it can have had
 * none. This never waits for the lock of the codes.
 */
void opd_cpython_read(struct opd_cpython_reader *reader, const struct opd_record *record,
		      size_t most, GByteArray *capture);
