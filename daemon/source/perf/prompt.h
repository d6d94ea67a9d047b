/* Threads that read the script frames of each sample before the sampled thread goes on. */
#pragma once

#include "daemon/language/languages.h"
#include "daemon/source/perf/ring.h"

/* One thread at a time may use it. */
struct opd_prompt;

/* @rings must outlive the result. */
struct opd_prompt *opd_prompt_new(GPtrArray *rings);
void opd_prompt_free(struct opd_prompt *prompt);

/* From now on, the rings of samples are read promptly while a machine of @languages needs that. */
void opd_prompt_use_languages(struct opd_prompt *prompt, struct opd_languages *languages);

/* Returns a descriptor that is readable when a ring with a reader should be drained. */
int opd_prompt_fd(const struct opd_prompt *prompt);

/* Between these two, the readers keep off the rings, which the caller may then change. */
void opd_prompt_pause(struct opd_prompt *prompt);
void opd_prompt_resume(struct opd_prompt *prompt);

/*
 * Decides which rings are read promptly from now on, and sets their is_prompt. @calls_all puts all
 * readers to work again: a sample which needed one had none, or such are about to come.
 */
void opd_prompt_review(struct opd_prompt *prompt, bool calls_all);

/* Does for the readers' captures what opd_captures_pair() does for those of BPF. */
void opd_prompt_pair(struct opd_prompt *prompt, GPtrArray *records, uint64_t horizon);

/* Whether any ring is read promptly. */
bool opd_prompt_is_active(const struct opd_prompt *prompt);
