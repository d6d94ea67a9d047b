/* Maps the ring of an event, which counts against the limits on locked memory. */
#pragma once

#include "libop/error.h"

/* Lets a parser map rings as large as its broker could. It comes before the parser is confined. */
bool op_allow_large_rings(GError **error);

/* Maps @size bytes, with the header, of the event @fd. Returns NULL with errno set. */
void *op_map_ring(int fd, size_t size);
