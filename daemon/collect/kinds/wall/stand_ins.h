/* Estimates the place of one thread's waits that no poll found. */
#pragma once

#include "libop/base.h"

/* No longer wait gets a stand-in. */
#define OPD_LONGEST_STOOD_IN (UINT64_C(1) << 27)

/* Where a thread waits, and for what. Either id is 0 if that is unknown. */
struct opd_wait_site {
	uint32_t stack;	 /* An id of the deferred rows. */
	uint32_t reason; /* An id of reasons.h. */
};

/* NULL is the state of a thread with no waits yet. It is released with g_free(). */
struct opd_stand_ins;

/* Notes that a wait of @length nanoseconds was seen at @site. */
void opd_stand_ins_note(struct opd_stand_ins **stand_ins, uint64_t length,
			struct opd_wait_site site);

/* Returns the site for a wait of @length that was not seen, or zeros. */
struct opd_wait_site opd_stand_ins_take(struct opd_stand_ins *stand_ins, uint64_t length);
