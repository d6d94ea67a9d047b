/* Spends 60, 30 and 10 percent of its time in three functions. The argument is the total in ms. */
#include <stdlib.h>

#include "spin.h"

#ifndef FIRST
#define FIRST sixty
#endif

SPINNER(FIRST)
SPINNER(thirty)
SPINNER(ten)

int main(int argc, char **argv)
{
	long total = argc > 1 ? strtol(argv[1], NULL, 10) : 500;

	FIRST(total * 6 / 10);
	thirty(total * 3 / 10);
	ten(total / 10);
	return 0;
}
