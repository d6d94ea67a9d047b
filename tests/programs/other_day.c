/* Preloaded, this sets the time of day ahead by the seconds in CLOCK_AHEAD, which may be negative.
 */

#include <dlfcn.h>
#include <stdlib.h>
#include <time.h>

static int (*real_clock_gettime)(clockid_t, struct timespec *);
static long ahead;

int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
	/* A sanitizer may ask for the time before any constructor has run. */
	if (!real_clock_gettime)
		real_clock_gettime = dlsym(RTLD_NEXT, "clock_gettime");

	int status = real_clock_gettime(clock_id, tp);

	if (clock_id == CLOCK_REALTIME)
		tp->tv_sec += ahead;
	return status;
}

__attribute__((constructor)) static void read_setting(void)
{
	const char *seconds = getenv("CLOCK_AHEAD");

	ahead = seconds ? strtol(seconds, NULL, 10) : 0;
}
