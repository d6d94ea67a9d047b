/* Runs with a known critical path. It prints the microseconds that each part of that path took. */

#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "spin.h"

#define ITEMS 120
#define QUEUE_LENGTH 2

/* Defines a function that computes for so many microseconds, and returns how long that took. */
#define WORKER(name)                                                                               \
	KEEP static long name(long cpu)                                                            \
	{                                                                                          \
		long start = microseconds(CLOCK_MONOTONIC);                                        \
                                                                                                   \
		for (cpu += microseconds(CLOCK_THREAD_CPUTIME_ID);                                 \
		     microseconds(CLOCK_THREAD_CPUTIME_ID) < cpu;)                                 \
			BURN(300000);                                                              \
		return microseconds(CLOCK_MONOTONIC) - start;                                      \
	}

WORKER(longer)
WORKER(shorter)
WORKER(serial)
WORKER(background)
WORKER(produce)
WORKER(transform)
WORKER(consume)
WORKER(slow_file)
WORKER(quick_file)
WORKER(link_all)

struct queue {
	sem_t items, room;
};

static struct queue queues[2];
static long first_part, second_part;

static void tell(const char *name, long time)
{
	printf("%s %ld\n", name, time);
}

static pthread_t spawn(void *(*run)(void *), const char *name)
{
	pthread_t thread;

	pthread_create(&thread, NULL, run, NULL);
	pthread_setname_np(thread, name);
	return thread;
}

static void *run_longer(void *unused)
{
	first_part = longer(300000);
	return unused;
}

static void *run_shorter(void *unused)
{
	shorter(60000);
	return unused;
}

static void *run_background(void *unused)
{
	background(60000000);
	return unused;
}

KEEP static void *idle(void *unused)
{
	pause();
	AFTERWARDS();
	return unused;
}

KEEP static void *tick(void *unused)
{
	while (!usleep(200000))
		AFTERWARDS();
	return unused;
}

/* The exit kills three helpers, of which one is running. */
static void run_phases(void)
{
	spawn(idle, "idle");
	spawn(tick, "ticker");

	pthread_t slow = spawn(run_longer, "longer"), quick = spawn(run_shorter, "shorter");

	pthread_join(quick, NULL);
	pthread_join(slow, NULL);
	spawn(run_background, "background");
	tell("serial", serial(450000));
	tell("longer", first_part);
}

static void put(struct queue *queue)
{
	sem_wait(&queue->room);
	sem_post(&queue->items);
}

static void take(struct queue *queue)
{
	sem_wait(&queue->items);
	sem_post(&queue->room);
}

static void *run_producer(void *unused)
{
	for (int i = 0; i < ITEMS; i++) {
		produce(300);
		put(&queues[0]);
	}
	return unused;
}

static void *run_transformer(void *unused)
{
	for (int i = 0; i < ITEMS; i++) {
		take(&queues[0]);
		if (i < 2 * ITEMS / 3)
			first_part += transform(7000);
		else
			transform(1000);
		put(&queues[1]);
	}
	return unused;
}

/* The middle stage is the slowest for two thirds of the items, and then the last one is. */
static void run_pipeline(void)
{
	for (int i = 0; i < 2; i++) {
		sem_init(&queues[i].items, 0, 0);
		sem_init(&queues[i].room, 0, QUEUE_LENGTH);
	}
	spawn(run_producer, "producer");
	spawn(run_transformer, "transformer");
	for (int i = 0; i < ITEMS; i++) {
		take(&queues[1]);
		if (i < 2 * ITEMS / 3)
			consume(1000);
		else
			second_part += consume(7000);
	}
	tell("transform", first_part);
	tell("consume", second_part);
}

KEEP static void await_request(void)
{
	usleep(30000);
	AFTERWARDS();
}

KEEP static void await_database(void)
{
	usleep(50000);
	AFTERWARDS();
}

/* One thread hardly runs, and waits at two places. The others only wait for work. */
static void run_server(void)
{
	spawn(idle, "idle");
	spawn(tick, "ticker");
	for (;;) {
		await_request();
		await_database();
	}
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";

	if (!strcmp(mode, "phases"))
		run_phases();
	else if (!strcmp(mode, "pipeline"))
		run_pipeline();
	else if (!strcmp(mode, "server"))
		run_server();
	else if (!strcmp(mode, "slow.c"))
		tell("slow_file", slow_file(600000));
	else if (!strcmp(mode, "link"))
		tell("link_all", link_all(150000));
	else
		quick_file(40000);
	return 0;
}
