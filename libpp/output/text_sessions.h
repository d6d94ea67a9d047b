/* The list of stored sessions. */
#pragma once

#include "libpp/output/text.h"
#include "libpp/profile/sessions.h"

void pp_write_sessions(struct pp_text *text, const GPtrArray *sessions);
