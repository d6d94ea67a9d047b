/* The symbol report. */
#pragma once

#include "libpp/output/text.h"
#include "libpp/profile/symbol_entry.h"

void pp_write_symbols(struct pp_text *text, const struct pp_symbols *symbols);
