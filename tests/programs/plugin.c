/* A library whose one function is named by the build. */
#include "spin.h"

#ifndef NAME
#define NAME plugged
#endif

SPINNER(NAME)

/* Calls nothing, so it still works after its page is moved. */
KEEP __attribute__((aligned(256))) void leaf(long rounds);
void leaf(long rounds)
{
	BURN(rounds);
}
