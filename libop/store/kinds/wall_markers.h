/* The markers that only the rows of waits have. */
#pragma once

/* On top of a wait's stack, for the part of it in which the thread may have been woken already. */
#define OP_PLACEHOLDER_MAYBE_WOKEN "[blocked or preempted]"
