/*
 * Serves as many requests as each line of its input says, and answers with "served". It holds a
 * large table from the start, makes much garbage, and leaks a little on one request in ten.
 */
#include <stdio.h>
#include <stdlib.h>

#define FUNCTION __attribute__((noinline))

static void *volatile kept;

FUNCTION static void load_table(void)
{
	for (int i = 0; i < 100; i++)
		kept = malloc(100000);
}

FUNCTION static void parse_request(void)
{
	free(kept = malloc(50000));
}

FUNCTION static void remember_client(void)
{
	kept = malloc(1000);
}

int main(void)
{
	char line[32];

	load_table();
	while (fgets(line, sizeof(line), stdin)) {
		for (long left = strtol(line, NULL, 10); left > 0; left--) {
			parse_request();
			if (left % 10 == 0)
				remember_client();
		}
		puts("served");
		fflush(stdout);
	}
	return 0;
}
