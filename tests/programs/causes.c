/* Waits for known reasons. Each mode prints what it measured of itself, in microseconds. */

#include <arpa/inet.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spin.h"

#define TURNS 20

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t is_held, is_asked, is_done;
static atomic_long asked_at, held_long, held_briefly;
static atomic_bool is_over;

static long now(void)
{
	return microseconds(CLOCK_MONOTONIC);
}

/* The time that this thread has waited for a CPU, by the kernel's count. */
static long run_queue_time(void)
{
	char text[64] = "";
	int fd = open("/proc/thread-self/schedstat", O_RDONLY);

	if (read(fd, text, sizeof(text) - 1) <= 0)
		exit(1);
	close(fd);
	return strtol(strchr(text, ' '), NULL, 10) / 1000;
}

static inline __attribute__((always_inline)) void hold(unsigned ms, atomic_long *total)
{
	pthread_mutex_lock(&table_lock);
	sem_post(&is_held);
	sem_wait(&is_asked);
	usleep(ms * 1000);
	*total += now() - asked_at;
	pthread_mutex_unlock(&table_lock);
	AFTERWARDS();
}

KEEP static void hold_long(void)
{
	hold(15, &held_long);
}

KEEP static void hold_briefly(void)
{
	hold(5, &held_briefly);
}

static void *holder(void *unused)
{
	pthread_setname_np(pthread_self(), "holder");
	for (int turn = 0; turn < TURNS; turn++) {
		hold_long();
		sem_wait(&is_done);
		hold_briefly();
		sem_wait(&is_done);
	}
	return unused;
}

KEEP static void take(void)
{
	pthread_mutex_lock(&table_lock);
	pthread_mutex_unlock(&table_lock);
	AFTERWARDS();
}

/* The holder sleeps with the lock. */
static void contend(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, holder, NULL);
	for (int turn = 0; turn < 2 * TURNS; turn++) {
		sem_wait(&is_held);
		sem_post(&is_asked);
		asked_at = now();
		take();
		sem_post(&is_done);
	}
	pthread_join(thread, NULL);
	printf("{\"hold_long\": %ld, \"hold_briefly\": %ld}\n", held_long, held_briefly);
}

static void *hog(void *unused)
{
	while (!is_over)
		continue;
	return unused;
}

KEEP static void doze(void)
{
	usleep(2000);
	AFTERWARDS();
}

static void keep_to_one_cpu(void)
{
	cpu_set_t one = { 0 };

	CPU_SET(sched_getcpu(), &one);
	sched_setaffinity(0, sizeof(one), &one);
}

/* Each timer goes off while the hog has the CPU, and the sleeper then has to wait for it. */
static void starve(void)
{
	pthread_t thread;

	keep_to_one_cpu();
	pthread_create(&thread, NULL, hog, NULL);
	sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){ 0 });

	long start = now(), queued = run_queue_time();

	do
		doze();
	while (now() < start + 600000);
	queued = run_queue_time() - queued;

	long elapsed = now() - start;

	is_over = true;
	pthread_join(thread, NULL);
	usleep(200000);
	printf("{\"queued\": %ld, \"elapsed\": %ld}\n", queued, elapsed);
}

KEEP static void produce(int fd)
{
	if (write(fd, "x", 1) != 1)
		exit(1);
	AFTERWARDS();
}

KEEP static void consume(int fd)
{
	char byte;

	if (read(fd, &byte, 1) != 1)
		exit(1);
	AFTERWARDS();
}

/* Another process writes to @out now and then. */
static void read_slowly(int in, int out, int port)
{
	if (!fork()) {
		for (int turn = 0; turn < TURNS; turn++) {
			usleep(15000);
			produce(out);
		}
		_exit(0);
	}

	long start = now(), queued = run_queue_time();

	for (int turn = 0; turn < TURNS; turn++)
		consume(in);
	printf("{\"blocked\": %ld, \"port\": %d}\n", now() - start - (run_queue_time() - queued),
	       port);
	wait(NULL);
}

static void use_pipe(void)
{
	int ends[2];

	if (!pipe(ends))
		read_slowly(ends[0], ends[1], 0);
}

static void use_socket(void)
{
	struct sockaddr_in server = { .sin_family = AF_INET,
				      .sin_addr.s_addr = htonl(INADDR_LOOPBACK) },
			   client = { 0 };
	int listener = socket(AF_INET, SOCK_STREAM, 0), fd = socket(AF_INET, SOCK_STREAM, 0);
	socklen_t size = sizeof(server);

	if (bind(listener, (void *)&server, size) || listen(listener, 1) ||
	    getsockname(listener, (void *)&server, &size) || connect(fd, (void *)&server, size) ||
	    getsockname(fd, (void *)&client, &size))
		exit(1);

	int own = ntohs(client.sin_port), other = ntohs(server.sin_port);

	read_slowly(fd, accept(listener, NULL, NULL), own < other ? own : other);
}

/* Waits for a lock on the file @path, which a child has until it exits. */
static void lock_file(const char *path)
{
	int first = open(path, O_CREAT | O_RDWR, 0600), second = open(path, O_RDONLY);

	flock(first, LOCK_EX);
	if (!fork()) {
		sleep(1);
		_exit(0);
	}
	close(first);
	flock(second, LOCK_EX);
	puts("{}");
}

KEEP static long blink(void)
{
	long start = now();

	usleep(50);
	return now() - start;
}

KEEP static long nap(void)
{
	long start = now();

	usleep(4000);
	return now() - start;
}

/* Spends as long in very short sleeps as in longer ones. */
static void mix(void)
{
	long blinked = 0, napped = 0;

	while (napped < 500000) {
		napped += nap();
		while (blinked < napped)
			blinked += blink();
	}
	printf("{\"blink\": %ld, \"nap\": %ld}\n", blinked, napped);
}

static void *await(void *semaphore)
{
	if (semaphore)
		sem_wait(semaphore);
	return NULL;
}

/* Stops the recorder, which is its parent, and fills the rings before some threads end. */
static void flood(void)
{
	pthread_t pool[TURNS], brief;

	keep_to_one_cpu();
	for (int i = 0; i < TURNS; i++)
		pthread_create(&pool[i], NULL, await, &is_done);
	usleep(100000);
	kill(getppid(), SIGSTOP);
	for (int i = 0; i < 6000; i++) {
		pthread_create(&brief, NULL, await, NULL);
		pthread_join(brief, NULL);
	}
	for (int i = 0; i < TURNS; i++)
		sem_post(&is_done);
	for (int i = 0; i < TURNS; i++)
		pthread_join(pool[i], NULL);
	kill(getppid(), SIGCONT);
	usleep(300000);
	puts("{}");
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} modes[] = { { "lock", contend },	{ "starve", starve }, { "pipe", use_pipe },
		      { "socket", use_socket }, { "mix", mix },	      { "flood", flood } };

	sem_init(&is_held, 0, 0);
	sem_init(&is_asked, 0, 0);
	sem_init(&is_done, 0, 0);
	if (argc > 2)
		lock_file(argv[2]);
	for (size_t i = 0; argc == 2 && i < sizeof(modes) / sizeof(*modes); i++) {
		if (!strcmp(argv[1], modes[i].name))
			modes[i].run();
	}
	return 0;
}
