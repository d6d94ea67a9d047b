/* Says what critical-time could not follow. */
#pragma once

#include "libpp/profile/rows.h"

/* Adds to @notes the large placeholders among those of @rows that have critical-time. */
void pp_note_critical_path(const struct pp_rows *rows, struct op_notes *notes);
