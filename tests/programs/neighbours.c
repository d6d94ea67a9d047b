/* A native thread that spins just below the stack of a thread that waits in a callback. */
#include <pthread.h>
#include <time.h>

#define STACK_BYTES (256 << 10)

void call_above(void *(*callback)(void *));
void spin_below(void);

static char stacks[2][STACK_BYTES] __attribute__((aligned(4096)));

static void *native_spin(void *unused)
{
	for (clock_t end = clock() + CLOCKS_PER_SEC / 2; clock() < end;) {
		for (volatile int i = 0; i < 1000000; i++)
			continue;
	}
	return unused;
}

static void run_on(char *stack, void *(*function)(void *))
{
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	pthread_attr_setstack(&attributes, stack, STACK_BYTES);
	pthread_create(&thread, &attributes, function, NULL);
	pthread_join(thread, NULL);
}

void call_above(void *(*callback)(void *))
{
	run_on(stacks[1], callback);
}

void spin_below(void)
{
	run_on(stacks[0], native_spin);
}
