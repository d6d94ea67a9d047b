/* Stores what the runtime has counted of traced calls. */
#pragma once

#include "daemon/measure/books.h"

/* Takes an OPD_CALLS record. */
void opd_calls_apply(struct opd_books *books, const struct opd_record *record);
