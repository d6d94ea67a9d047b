/* Waits and computes in known amounts. Each function prints the microseconds that it took. */

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "spin.h"

static long slept, napped, computed;

#define TIMED(total, work)                                                                         \
	do {                                                                                       \
		(total) -= microseconds(CLOCK_MONOTONIC);                                          \
		work;                                                                              \
		(total) += microseconds(CLOCK_MONOTONIC);                                          \
	} while (0)

KEEP static void sleeper(long ms)
{
	TIMED(slept, usleep((unsigned)ms * 1000));
}

KEEP static void napper(void)
{
	TIMED(napped, usleep(700));
}

KEEP static void computer(long ms)
{
	TIMED(computed, SPIN(ms));
}

KEEP static void *stuck(void *lock)
{
	pthread_mutex_lock(lock);
	AFTERWARDS();
	return NULL;
}

static void *rival(void *unused)
{
	computer(300);
	return unused;
}

int main(int argc, char **argv)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	const char *mode = argc > 1 ? argv[1] : "split";
	pthread_t thread;

	for (int turn = 0; turn < 10 && !strcmp(mode, "split"); turn++) {
		sleeper(60);
		computer(40);
	}
	for (int turn = 0; turn < 10 && !strcmp(mode, "brief"); turn++) {
		for (int nap = 0; nap < 80; nap++)
			napper();
		sleeper(40);
	}
	for (int turn = 0; turn < 10 && !strcmp(mode, "sleeps"); turn++) {
		sleeper(80);
		computer(5);
	}
	if (!strcmp(mode, "busy")) {
		sleeper(10);
		computer(300);
	}
	if (!strcmp(mode, "stuck")) {
		pthread_mutex_lock(&lock);
		pthread_create(&thread, NULL, stuck, &lock);
		sleeper(argc > 2 ? strtol(argv[2], NULL, 10) : 500);
	}
	if (!strcmp(mode, "rivals")) {
		pthread_create(&thread, NULL, rival, NULL);
		SPIN(300);
		pthread_join(thread, NULL);
	}
	printf("{\"sleeper\": %ld, \"napper\": %ld, \"computer\": %ld}\n", slept, napped, computed);
	return 0;
}
