/* The anonymous memory that one process has mapped itself, with the site that each part is for. */
#pragma once

#include "daemon/record.h"

/* Takes a @change in the bytes that are mapped for @site. */
typedef void opd_space_listener(void *data, uint32_t site, int64_t change);

struct opd_address_space;

struct opd_address_space *opd_address_space_new(void);
void opd_address_space_free(struct opd_address_space *space);

/*
 * Applies @record, whose serial is a mapping's tag, and tells @listener what that changes. @site is
 * the one of the record's stack, or 0 if it has none.
 */
void opd_address_space_apply(struct opd_address_space *space, const struct opd_record *record,
			     uint32_t site, opd_space_listener *listener, void *data);
