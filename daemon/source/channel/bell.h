/* Turns a futex that the programs ring into a descriptor that the recorder can poll. */
#pragma once

#include "libop/base.h"

struct opd_bell;

/* Listens to the shared @word, which a program raises before it wakes the futex. */
struct opd_bell *opd_bell_new(uint32_t *word);
void opd_bell_free(struct opd_bell *bell);

/* Returns a descriptor that is readable from a ring until the next opd_bell_answer(). */
int opd_bell_fd(const struct opd_bell *bell);
void opd_bell_answer(const struct opd_bell *bell);
