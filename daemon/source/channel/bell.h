/*
 * Turns the futex that the programs ring into a descriptor that the recorder can poll. Its thread
 * also shows them that the recorder is alive, however long the collector is busy.
 */
#pragma once

#include "daemon/runtime/channel.h"
#include "libop/base.h"

struct opd_bell;

/* @head must outlive the result. */
struct opd_bell *opd_bell_new(struct opr_head *head);
void opd_bell_free(struct opd_bell *bell);

/* Returns a descriptor that is readable from a ring until the next opd_bell_answer(). */
int opd_bell_fd(const struct opd_bell *bell);
void opd_bell_answer(const struct opd_bell *bell);
