/* Burns a known amount of CPU time, in the function that asks for it. */
#pragma once

#include <time.h>

#define KEEP __attribute__((noinline, used))

/* Stops a call from becoming a jump, and two functions from being folded into one. */
#define AFTERWARDS() __asm__ volatile("" : : "r"(__LINE__) : "memory")

static inline __attribute__((always_inline)) long microseconds(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

#define BURN(rounds)                                                                               \
	for (long round = 0; round < (rounds); round++)                                            \
	AFTERWARDS()

#define SPIN(ms)                                                                                   \
	for (long end = microseconds(CLOCK_THREAD_CPUTIME_ID) + (ms)*1000L;                        \
	     microseconds(CLOCK_THREAD_CPUTIME_ID) < end;)                                         \
	BURN(500000)

#define SPINNER(name)                                                                              \
	KEEP void name(long ms);                                                                   \
	KEEP void name(long ms)                                                                    \
	{                                                                                          \
		SPIN(ms);                                                                          \
	}
