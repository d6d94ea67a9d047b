#include "libop/store/kinds/kinds.h"

#include <string.h>

#include "libop/store/kinds/accesses.h"
#include "libop/store/kinds/amounts.h"
#include "libop/store/kinds/heap.h"
#include "libop/store/kinds/trace.h"
#include "libop/store/kinds/wall.h"

/* The event gives samples their name and unit, and they have no measure but themselves. */
static const struct op_kind_ops samples = { .measures = (const struct op_measure[]){ { 0 } } };

static const struct op_kind_ops *const kinds[OP_KINDS] = {
	[OP_KIND_SAMPLES] = &samples,	      [OP_KIND_WALL] = &op_wall_kind,
	[OP_KIND_HEAP] = &op_heap_kind,	      [OP_KIND_TRACE] = &op_trace_kind,
	[OP_KIND_AMOUNTS] = &op_amounts_kind, [OP_KIND_ACCESSES] = &op_accesses_kind,
};

const struct op_kind_ops *op_kind_at(enum op_kind kind)
{
	return kinds[kind];
}

void op_describe_kind(struct op_header *header, enum op_kind kind)
{
	header->kind = kind;
	header->event = kinds[kind]->event;
	header->description = kinds[kind]->description;
	memcpy(header->columns, kinds[kind]->columns, sizeof(header->columns));
	header->column_count = 0;
	while (header->column_count < OP_MOST_COLUMNS && header->columns[header->column_count].name)
		header->column_count++;
}

bool op_is_known_kind(const struct op_header *header)
{
	if (header->kind >= OP_KINDS)
		return false;

	const struct op_column *columns = kinds[header->kind]->columns;
	size_t first = kinds[header->kind]->first_columns, needed = first ? first : OP_MOST_COLUMNS;

	if (kinds[header->kind]->has_own_measures && header->column_count < 2)
		return false;
	for (size_t i = 0; i < needed && columns[i].name; i++) {
		if (i == header->column_count ||
		    !g_str_equal(columns[i].name, header->columns[i].name))
			return false;
	}
	return true;
}

bool op_has_measure(const struct op_header *header, const struct op_measure *measure)
{
	size_t last = g_bit_storage(measure->columns | measure->falls) - 1;

	return last < header->column_count &&
	       !g_strcmp0(header->columns[last].name, op_kind_of(header)->columns[last].name);
}

uint32_t op_level_columns(const struct op_header *header)
{
	uint32_t columns = 0;

	for (const struct op_measure *measure = op_kind_of(header)->measures; measure->name;
	     measure++) {
		if (op_is_level(measure) && op_has_measure(header, measure))
			columns |= measure->columns | measure->falls;
	}
	return columns;
}
