/* Overwrites the memory that it shares with the recorder, with bytes drawn from a seed. */

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define STRETCH 20000 /* the start of each mapping, where the counts and records are */

static void *volatile kept;

static void scribble(uint8_t *start, long size)
{
	for (int i = 0; i < 200; i++)
		start[random() % (i % 2 ? (size < STRETCH ? size : STRETCH) : 400)] =
			(uint8_t)random();
}

int main(int argc, char **argv)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	char line[512];
	int found = 0;

	srandom(argc > 1 ? (unsigned)strtoul(argv[1], NULL, 10) : 0);
	kept = malloc(100);
	while (maps && fgets(line, sizeof(line), maps)) {
		if (strstr(line, "memfd:opsight")) {
			char *rest;
			unsigned long start = strtoul(line, &rest, 16);

			scribble((uint8_t *)start, (long)(strtoul(rest + 1, NULL, 16) - start));
			found++;
		}
	}
	usleep(200000);
	_exit(found == 3 ? 0 : 1);
}
