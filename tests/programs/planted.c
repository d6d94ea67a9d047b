/*
 * Spends 50% of its time in hot(), four fifths of that for often(); 30% in a function inlined into
 * host(); and 20% at the bottom of a recursion in a second thread.
 */
#include <pthread.h>

#include "spin.h"

SPINNER(hot)
SPINNER(bottom)

KEEP static void often(void)
{
	hot(400);
	AFTERWARDS();
}

KEEP static void seldom(void)
{
	hot(100);
	AFTERWARDS();
}

static inline __attribute__((always_inline)) void guest(void)
{
	SPIN(300); /* the inlined line */
}

KEEP static void host(void)
{
	guest();
	AFTERWARDS();
}

KEEP static void descend(int depth)
{
	if (depth)
		descend(depth - 1);
	else
		bottom(200);
	AFTERWARDS();
}

static void *work(void *unused)
{
	pthread_setname_np(pthread_self(), "worker");
	descend(5);
	return unused;
}

int main(void)
{
	pthread_t thread;

	often();
	seldom();
	host();
	return pthread_create(&thread, NULL, work, NULL) || pthread_join(thread, NULL);
}
