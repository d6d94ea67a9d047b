#include "daemon/collect/kinds/kinds.h"

#include "daemon/collect/kinds/heap.h"
#include "daemon/collect/kinds/samples.h"
#include "daemon/collect/kinds/trace.h"
#include "daemon/collect/kinds/wall/wall.h"

static const struct opd_kind_ops *const kinds[OP_KINDS] = {
	[OP_KIND_SAMPLES] = &opd_samples_kind,
	[OP_KIND_WALL] = &opd_wall_kind,
	[OP_KIND_HEAP] = &opd_heap_kind,
	[OP_KIND_TRACE] = &opd_trace_kind,
};

const struct opd_kind_ops *opd_kind_at(enum op_kind kind)
{
	return kinds[kind];
}
