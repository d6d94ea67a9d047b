/* The waits of "opreport --waits", as text and as JSON. */
#pragma once

#include "libpp/output/json/json.h"
#include "libpp/output/text/text.h"
#include "libpp/view/waits.h"

/* Both write the first @count of @waits. */
void pp_write_waits(struct pp_text *text, const struct pp_waits *waits, guint count);
void pp_json_waits(json_object *document, const struct pp_waits *waits, guint count);
