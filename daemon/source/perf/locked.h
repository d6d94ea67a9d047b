/* Maps the ring of an event, which counts against the limits on locked memory. */
#pragma once

#include "libop/privilege/errand.h"

/* Maps @size bytes, with the header, of the event @fd. Returns NULL with errno set. */
void *opd_map_locked(int fd, size_t size);

/* Maps the size_t bytes of an event until the next call, which may be one without a descriptor. */
op_errand opd_hold_ring_errand;
