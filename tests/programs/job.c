/*
 * Prints its pid and last argument, and uses some CPU time. "job stay ..." then waits for the file
 * "go". "job serve ..." does that too, in a child that first gives itself a title.
 */
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static void work(clock_t microseconds)
{
	for (clock_t start = clock(); clock() - start < microseconds;) {
		for (volatile int i = 0; i < 100000; i++)
			continue;
	}
}

int main(int argc, char **argv)
{
	printf("%d %s\n", getpid(), argv[argc - 1]);
	fflush(stdout);
	if (!strcmp(argv[1], "brief")) {
		work(1000);
		return 0;
	}
	if (!strcmp(argv[1], "serve")) {
		size_t room = (size_t)(strchr(argv[argc - 1], '\0') - argv[0]);

		if (fork())
			return wait(NULL) < 0;
		usleep(30000);
		strncpy(argv[0], "job: worker --token hunter2", room);
	}
	work(50000);
	while (access("go", F_OK))
		usleep(10000);
	return 0;
}
