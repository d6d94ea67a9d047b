/*
 * Two threads pass a byte back and forth through pipes, with some work in between.
 *
 *     switches TURNS WORK
 *
 * Each turn is two context switches. It prints the seconds that the turns took.
 */

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static int there[2], back[2];
static long turns, work;

__attribute__((noinline)) static void pass(int fd)
{
	for (volatile long left = work; left; left--)
		continue;
	if (write(fd, "x", 1) != 1)
		abort();
}

__attribute__((noinline)) static void receive(int fd)
{
	char byte;

	if (read(fd, &byte, 1) != 1)
		abort();
}

static void *answer(void *unused)
{
	for (long turn = 0; turn < turns; turn++) {
		receive(there[0]);
		pass(back[1]);
	}
	return unused;
}

static double seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	if (argc != 3 || pipe(there) || pipe(back))
		return 2;
	turns = strtol(argv[1], NULL, 10);
	work = strtol(argv[2], NULL, 10);
	pthread_create(&thread, NULL, answer, NULL);

	double start = seconds();

	for (long turn = 0; turn < turns; turn++) {
		pass(there[1]);
		receive(back[0]);
	}
	printf("%f\n", seconds() - start);
	return pthread_join(thread, NULL);
}
