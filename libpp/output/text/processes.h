/* The columns of "opreport --by=process" for a launched command. */
#pragma once

#include "libpp/output/text/text.h"
#include "libpp/view/groups.h"

struct pp_process_columns;

/* Returns NULL if none of @groups has an entry of its process. */
struct pp_process_columns *pp_process_columns_new(const struct pp_text *text,
						  const struct pp_groups *groups);
void pp_process_columns_free(struct pp_process_columns *columns);
OP_DEFINE_AUTO(pp_process_columns, pp_process_columns_free)

void pp_write_process_titles(struct pp_text *text, const struct pp_process_columns *columns);
void pp_write_process(struct pp_text *text, const struct pp_process_columns *columns,
		      const struct pp_group *group);
