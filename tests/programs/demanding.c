/*
 * Makes much work for a recorder, in the way that the argument names, and then runs for a while.
 *
 *     map        writes a perf map of over a million lines, whose last names its code
 *     mappings   maps code at 60,000 places
 *     stack      fills the copy of the stack, and runs on while the recorder's disk hangs
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "spin.h"

#define SIZE 64
#define LINES 1200000UL

SPINNER(work)

KEEP __attribute__((aligned(SIZE))) static void pattern(void)
{
	BURN(500000);
}

static char *map_code(int protection)
{
	return mmap(NULL, 4096, protection | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static int write_map(long ms)
{
	char *code = map_code(PROT_READ | PROT_WRITE), path[64];

	memcpy(code, (void *)pattern, SIZE);
	__builtin___clear_cache(code, code + SIZE);
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	puts(path);
	fflush(stdout);

	FILE *map = fopen(path, "w");

	fprintf(map, "%p 40 replaced\n", (void *)code);
	for (unsigned long i = 0; i < LINES; i++)
		fprintf(map, "%lx 40 JS:*some_function /app.js:%lu\n", (LINES - i) * SIZE, i);
	fprintf(map, "%p 40 last\n", (void *)code);
	if (fclose(map))
		return 1;
	for (long end = microseconds(CLOCK_THREAD_CPUTIME_ID) + ms * 1000;
	     microseconds(CLOCK_THREAD_CPUTIME_ID) < end;)
		((void (*)(void))(void *)code)();
	return 0;
}

static int is_write_held(void)
{
	FILE *file = fopen("held", "re");
	int sign = file ? fgetc(file) : 0;

	if (file)
		fclose(file);
	return sign == '1';
}

KEEP static int run_deep(long ms)
{
	volatile char deep[60000];

	for (size_t i = 0; i < sizeof(deep); i++)
		deep[i] = 0;
	while (!is_write_held())
		usleep(10000);
	work(ms);
	return unlink("hold-writes") + deep[0];
}

int main(int argc, char **argv)
{
	long ms = argc > 2 ? strtol(argv[2], NULL, 10) : 0;

	if (ms && !strcmp(argv[1], "map"))
		return write_map(ms);
	if (ms && !strcmp(argv[1], "stack"))
		return run_deep(ms);
	/* Neighbours differ in their protection, so that the kernel does not merge them. */
	for (int i = 0; i < 60000; i++) {
		map_code(i % 2 ? PROT_READ : PROT_READ | PROT_WRITE);
		if (i % 500 == 0)
			work(1);
	}
	work(ms);
	return 0;
}
