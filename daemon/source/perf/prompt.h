/* Threads that take each sample out of its ring before the sampled thread goes on. */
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

/* Keeps the readers off the rings, which the caller may then drain or change. */
void opd_prompt_pause(struct opd_prompt *prompt);

/* Decides which rings are read promptly from now on, and sets their is_prompt. */
void opd_prompt_resume(struct opd_prompt *prompt);

/* Moves what the paused readers have taken, with its captures, to @records. */
void opd_prompt_collect(struct opd_prompt *prompt, GPtrArray *records);

/* Puts all readers to work again: a sample which needed one had none, or such are about to come. */
void opd_prompt_call_readers(struct opd_prompt *prompt);

/* Whether any ring is read promptly. */
bool opd_prompt_is_active(const struct opd_prompt *prompt);
