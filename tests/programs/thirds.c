/* A fixed amount of work in three equal functions. The arguments are its size, and parse()'s in
 * percent. */
#include <stdlib.h>

#include "spin.h"

static volatile unsigned long sink;

#define WORKER(name)                                                                               \
	KEEP static void name(long rounds)                                                         \
	{                                                                                          \
		unsigned long hash = __LINE__;                                                     \
                                                                                                   \
		while (rounds--)                                                                   \
			hash = (hash ^ hash >> 7) * 1099511628211UL + __LINE__;                    \
		sink = hash;                                                                       \
	}

WORKER(parse)
WORKER(check)
WORKER(emit)

int main(int argc, char **argv)
{
	long rounds = argc == 3 ? strtol(argv[1], NULL, 10) : 0;

	for (int turn = 0; turn < 10 && rounds; turn++) {
		parse(rounds / 10 * strtol(argv[2], NULL, 10) / 100);
		check(rounds / 10);
		emit(rounds / 10);
	}
	return 0;
}
