/* The table of kinds. */
#pragma once

#include "libop/store/kinds/kind.h"

const struct op_kind_ops *op_kind_at(enum op_kind kind);

/* The kind of @header, which is known if a reader accepted the file. */
static inline const struct op_kind_ops *op_kind_of(const struct op_header *header)
{
	return op_kind_at((enum op_kind)header->kind);
}

/* Gives @header the event name and the columns of @kind, which is not OP_KIND_SAMPLES. */
void op_describe_kind(struct op_header *header, enum op_kind kind);

/* Whether this version knows the kind of @header, and finds its columns in their places. */
bool op_is_known_kind(const struct op_header *header);

/* Whether a file with @header has the columns of @measure, which is one of its kind's. */
bool op_has_measure(const struct op_header *header, const struct op_measure *measure);

/* Returns a bit for each column of a file with @header that holds the changes of a level. */
uint32_t op_level_columns(const struct op_header *header);
