/* Call trees as text. */
#pragma once

#include "libpp/output/text.h"
#include "libpp/profile/tree.h"

void pp_write_tree(struct pp_text *text, const struct pp_tree *tree);
