/* Allocations whose sizes and accesses are known, for clang -fmemory-profile. */
#include <stdlib.h>
#include <unistd.h>

#define APART __attribute__((noinline))

static void *volatile kept;

static APART void touch(volatile long *block, long times)
{
	for (long i = 0; i < times; i++)
		block[i % 8] = i;
}

static APART void *make(size_t size)
{
	return kept = calloc(1, size);
}

/* One block of 4 MiB, which lives for over a second and is hardly used. */
static APART void cold(void)
{
	long *block = kept = malloc(4 << 20);

	touch(block, 64);
	usleep(1050000);
	free(block);
}

/* 100 blocks of 256 bytes, with 1,000 accesses each. */
static APART void hot(void)
{
	for (volatile int i = 0; i < 100; i++) {
		long *block = kept = malloc(256);

		touch(block, 1000);
		free(block);
	}
}

/* The densities of these two are 16 and 0 accesses a byte, and together about 0.1. */
static APART void small(void)
{
	long *block = make(4096);

	touch(block, 65536);
	free(block);
}

static APART void large(void)
{
	free(make(159 * 4096));
}

int main(void)
{
	cold();
	hot();
	small();
	large();
	return 0;
}
