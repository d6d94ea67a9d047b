/* One line holds a branch and both its arms, of which the first is nearly always taken. */
#include "spin.h"

static volatile unsigned long sink = 1;

#define STEP() (sink = sink * sink + 3, sink = sink * sink + 5, sink = sink * sink + 7)

static inline void likely_work(void)
{
	STEP();
}

KEEP void decide(long rounds);
KEEP void decide(long rounds)
{
#pragma clang loop unroll(disable)
	for (long i = 0; i < rounds; i++)
		i % 1024 ? likely_work() : (void)(sink /= 3);
}

int main(void)
{
	while (microseconds(CLOCK_THREAD_CPUTIME_ID) < 400000)
		decide(1000000 + (long)(sink & 1));
	return 0;
}
