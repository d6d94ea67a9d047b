/* A native thread that spins just below the stack of a thread that waits in a callback. */
#include <pthread.h>
#include <time.h>

#define STACK_BYTES (256 << 10)
/* A small copy of the stack ends within such a frame. */
#define LARGE_FRAME_BYTES (12 << 10)

void call_above(void *(*callback)(void *));
void spin_below(void);
void spin_far_down(void);

static char stacks[2][STACK_BYTES] __attribute__((aligned(4096)));

static void *native_spin(void *unused)
{
	volatile char padding[LARGE_FRAME_BYTES];

	for (size_t i = 0; i < sizeof(padding); i++)
		padding[i] = 0;
	for (clock_t end = clock() + CLOCKS_PER_SEC / 2; clock() < end;) {
		for (volatile int i = 0; i < 1000000; i++)
			continue;
	}
	return unused;
}

static void *(*volatile run_here)(void *) = native_spin;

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

/* Spins on the caller's own stack, a mebibyte below its frames. */
void spin_far_down(void)
{
	volatile char padding[1 << 20];

	padding[0] = 0;
	run_here(NULL);
	padding[1] = padding[0];
}
