/* Makes known numbers of calls, and leaves them in every way there is. */

#include <csetjmp>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spin.h"

static jmp_buf landing;

extern "C" {
KEEP long fib(int n)
{
	return n < 2 ? n : fib(n - 1) + fib(n - 2);
}

KEEP void leaf()
{
	AFTERWARDS();
}

KEEP void nap(int ms)
{
	usleep(ms * 1000);
}

KEEP void outer()
{
	nap(50);
	nap(50);
	usleep(30000);
}

KEEP void dive(int depth, bool throws)
{
	if (depth > 1)
		dive(depth - 1, throws);
	else if (throws)
		throw 1;
	else
		longjmp(landing, 1);
	AFTERWARDS();
}

KEEP void jumper()
{
	if (!setjmp(landing))
		dive(5, false);
	leaf();
}

KEEP void catcher()
{
	try {
		dive(3, true);
	} catch (int) {
		leaf();
	}
}

KEEP void *worker(void *)
{
	for (int i = 0; i < 1000; i++)
		leaf();
	return nullptr;
}

KEEP void forker()
{
	if (!fork()) {
		leaf();
		leaf();
		_exit(0);
	}
	wait(nullptr);
}

KEEP void deep(int depth)
{
	if (depth > 1)
		deep(depth - 1);
	AFTERWARDS();
}
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";
	int amount = argc > 2 ? static_cast<int>(strtol(argv[2], nullptr, 10)) : 0;
	pthread_t threads[3];

	if (!strcmp(mode, "fib") || !strcmp(mode, "crash"))
		printf("%ld\n", fib(amount));
	if (!strcmp(mode, "crash"))
		abort();
	if (!strcmp(mode, "deep"))
		deep(amount);
	if (*mode)
		return 0;
	outer();
	for (int i = 0; i < 10; i++) {
		jumper();
		catcher();
	}
	for (pthread_t &thread : threads)
		pthread_create(&thread, nullptr, worker, nullptr);
	for (pthread_t thread : threads)
		pthread_join(thread, nullptr);
	forker();
	return 0;
}
