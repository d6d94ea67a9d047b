/*
 * Does all that needs a sampled file to be read through, on threads of its own: it reads the names,
 * hashes the file and keeps a copy. One thread calls it, and only opd_examiner_wait() blocks.
 */
#pragma once

#include "daemon/collect/image_copier.h"
#include "libop/note.h"

struct opd_examiner;

/*
 * Keeps all examiners from reading the names of a large file until the result is freed. Other work
 * that briefly takes megabytes calls this, so that the two peaks do not add up.
 */
GMutexLocker *opd_hold_up_large_files(void);

/*
 * Does the same while a helper process runs. That may be slow and has the lowest priority, so a
 * file waits only a few seconds for it.
 */
void opd_set_helper_running(bool is_running);

struct opd_examiner *opd_examiner_new(struct opd_image_copier copier);

/* Waits for the work that is under way. */
void opd_examiner_free(struct opd_examiner *examiner);

/*
 * Gives @image its findings, and starts on whatever they or the store lack. Returns false if that
 * must be tried again later, as descriptors are short. @image must have a file or a source.
 */
bool opd_examiner_offer(struct opd_examiner *examiner, struct opd_image *image);

/* Generated code needs no copy, but if it has lines, its sources are worth keeping. */
void opd_examiner_offer_code(struct opd_examiner *examiner, const struct op_stored_code *code);

/* Whether it has set out to copy any program, library or script. */
bool opd_examiner_has_programs(const struct opd_examiner *examiner);

/* Takes up again the work that was broken off to free a mount, if its files are still there. */
void opd_examiner_resume(struct opd_examiner *examiner);

/* Whether any work that was offered up to @time is unfinished. */
bool opd_examiner_is_busy(struct opd_examiner *examiner, uint64_t time);

/* Resumes, and waits until all work is done. */
void opd_examiner_wait(struct opd_examiner *examiner);

/* Forgets the files that have not been offered for long. */
void opd_examiner_sweep(struct opd_examiner *examiner);

/* Moves to @notes a sentence for each file that could not be kept. */
void opd_examiner_take_notes(struct opd_examiner *examiner, struct op_notes *notes);
