/* The situations that break recorders. Each spends 60, 30 and 10 percent in those functions. */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spin.h"

#define SELF "/proc/self/exe"

SPINNER(sixty)
SPINNER(thirty)
SPINNER(ten)

static char **arguments; /* those after the situation's name */

static void require(int holds, const char *what)
{
	if (!holds) {
		perror(what);
		exit(99);
	}
}

static void split(void)
{
	sixty(300);
	thirty(150);
	ten(50);
}

static void *split_thread(void *unused)
{
	split();
	return unused;
}

static void move_to_cpu(int nth)
{
	static cpu_set_t allowed;
	cpu_set_t one;

	if (!CPU_COUNT(&allowed))
		sched_getaffinity(0, sizeof(allowed), &allowed);
	nth %= CPU_COUNT(&allowed);
	CPU_ZERO(&one);
	for (size_t cpu = 0; !CPU_COUNT(&one); cpu++) {
		if (CPU_ISSET(cpu, &allowed) && !nth--)
			CPU_SET(cpu, &one);
	}
	sched_setaffinity(0, sizeof(one), &one);
}

/* Loads lib<name>.so on one CPU and runs its function on another. Prints the address. */
static void run_plugin(const char *name, long ms)
{
	char path[64];

	snprintf(path, sizeof(path), "./lib%s.so", name);
	move_to_cpu(1);

	void *library = dlopen(path, RTLD_NOW);
	void (*spin)(long) = library ? (void (*)(long))dlsym(library, name) : NULL;

	require(spin != NULL, path);
	move_to_cpu(0);
	spin(ms);
	printf("%p\n", (void *)spin);
	dlclose(library);
}

static void plugins(void)
{
	run_plugin("sixty", 300);
	run_plugin("thirty", 150);
	run_plugin("ten", 50);
}

static void exec_chain(void)
{
	sixty(300);
	execl(arguments[0], arguments[0], "exec-end", NULL);
}

static void exec_end(void)
{
	thirty(150);
	ten(50);
}

static void *exec_thread(void *unused)
{
	exec_chain();
	return unused;
}

static void thread_execs(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, exec_thread, NULL);
	pause();
}

static void renames(void)
{
	sixty(300);
	prctl(PR_SET_NAME, "renamed");
	exec_end();
}

static void brief(void)
{
	sixty(3);
}

static void children(void)
{
	int orphan_alive[2];
	char none;

	for (int i = 0; i < 200; i++) {
		if (fork() == 0) {
			if (i % 2)
				execl(SELF, "child", "brief", NULL);
			brief();
			_exit(0);
		}
		wait(NULL);
	}
	require(!pipe(orphan_alive), "pipe");
	if (fork() == 0) {
		if (fork() == 0)
			thirty(300);
		_exit(0);
	}
	close(orphan_alive[1]);
	require(!read(orphan_alive[0], &none, 1), "read");
}

static void main_exits(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, split_thread, NULL);
	pthread_exit(NULL);
}

static void deletes_itself(void)
{
	require(!unlink(arguments[0]), "unlink");
	split();
}

static void is_renamed_over(void)
{
	require(!rename(arguments[0], arguments[1]), "rename");
	split();
}

static void runs_from_memory(void)
{
	int memory = memfd_create("hidden", MFD_CLOEXEC), file = open(arguments[0], O_RDONLY);
	const char *argv[] = { "hidden", NULL };

	require(sendfile(memory, file, NULL, 1 << 30) > 0, "sendfile");
	fexecve(memory, (char **)argv, environ);
}

static void remaps(void)
{
	void *library = dlopen("./libsixty.so", RTLD_NOW);
	char *function = library ? dlsym(library, "leaf") : NULL;

	require(function != NULL, "leaf");

	size_t size = (size_t)getpagesize(), into = (size_t)function % size;
	char *target = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	require(mremap(function - into, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, target) ==
			target,
		"mremap");
	((void (*)(long))(void *)(target + into))(1500000000);
	_exit(0);
}

KEEP static void tenth(long until)
{
	while (microseconds(CLOCK_MONOTONIC) < until)
		BURN(10000);
}

KEEP static void rest(long until)
{
	while (microseconds(CLOCK_MONOTONIC) < until)
		BURN(10000);
}

static void periodic(void)
{
	while (microseconds(CLOCK_THREAD_CPUTIME_ID) < 4000000) {
		long start = microseconds(CLOCK_MONOTONIC) / 1000 * 1000;

		tenth(start + 100);
		rest(start + 1000);
	}
}

KEEP static void touch_pages(size_t count)
{
	size_t size = (size_t)getpagesize();
	volatile char *memory =
		mmap(NULL, count * size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	madvise((void *)memory, count * size, MADV_NOHUGEPAGE);
	for (size_t i = 0; i < count; i++)
		memory[i * size] = 1;
}

static void faults(void)
{
	touch_pages(5000);
	split();
}

/* Root's recorder has a parser, which is its youngest child. */
static void signal_recorder(int number)
{
	char text[256];
	pid_t youngest = getpid();

	snprintf(text, sizeof(text), "/proc/%d/task/%d/children", getppid(), getppid());

	FILE *children = fopen(text, "re");

	require(children && fgets(text, sizeof(text), children), "children");
	fclose(children);
	for (char *at = text; *at; at++)
		youngest = (pid_t)strtol(at, &at, 10);
	if (youngest != getpid())
		kill(youngest, number);
	kill(getppid(), number);
}

/* With the argument "flood", the records of its mappings overflow too. */
static void stops_recorder(void)
{
	int file = open(SELF, O_RDONLY);

	signal_recorder(SIGSTOP);
	for (int i = 0; arguments[0] && i < 20000; i++)
		munmap(mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0), 1);

	void *library = dlopen("./libsixty.so", RTLD_NOW);
	void (*spin)(long) = library ? (void (*)(long))dlsym(library, "sixty") : NULL;

	require(spin != NULL, "sixty");
	spin(1000);
	signal_recorder(SIGCONT);
	spin(500);
}

static void in_kernel(void)
{
	static char buffer[1 << 20];
	int zeros = open("/dev/zero", O_RDONLY);

	sixty(200);
	while (microseconds(CLOCK_THREAD_CPUTIME_ID) < 800000)
		require(read(zeros, buffer, sizeof(buffer)) > 0, "read");
}

static void waits(void)
{
	sixty(100);
	usleep(700000);
}

static void aborts(void)
{
	split();
	abort();
}

static void exits_3(void)
{
	split();
	exit(3);
}

static void announces(void)
{
	split();
	puts("ready");
	fflush(stdout);
	pause();
}

static void say_ready_and_wait(void)
{
	puts("ready");
	fflush(stdout);
	getchar();
}

static void *awaiting_thread(void *unused)
{
	say_ready_and_wait();
	return split_thread(unused);
}

static void awaits(void)
{
	awaiting_thread(NULL);
}

static void awaits_without_main(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, awaiting_thread, NULL);
	pthread_exit(NULL);
}

static pthread_rwlock_t gate = PTHREAD_RWLOCK_INITIALIZER;
static pthread_t crowd[3000];
static _Atomic int crowd_size, is_gate_open;

static void *crowd_member(void *unused)
{
	pthread_rwlock_rdlock(&gate);
	touch_pages(20);
	return unused;
}

static void *breeder(void *unused)
{
	while (!is_gate_open && crowd_size < 3000) {
		require(!pthread_create(&crowd[crowd_size++], NULL, crowd_member, NULL), "thread");
		usleep(crowd_size < 600 ? 0 : 1000);
	}
	return unused;
}

/* 600 threads and ever more, which each touch 20 pages after a line is read. Prints their number.
 */
static void crowds(void)
{
	pthread_t thread;

	pthread_rwlock_wrlock(&gate);
	pthread_create(&thread, NULL, breeder, NULL);
	while (crowd_size < 600)
		usleep(1000);
	say_ready_and_wait();
	is_gate_open = 1;
	pthread_join(thread, NULL);
	pthread_rwlock_unlock(&gate);
	for (int i = 0; i < crowd_size; i++)
		pthread_join(crowd[i], NULL);
	printf("%d\n", crowd_size);
}

static void reads_clock(void)
{
	for (long end = microseconds(CLOCK_MONOTONIC) + 400000;
	     microseconds(CLOCK_MONOTONIC) < end;)
		continue;
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} situations[] = {
		{ "aborts", aborts },
		{ "announces", announces },
		{ "awaits", awaits },
		{ "awaits-without-main", awaits_without_main },
		{ "brief", brief },
		{ "crowds", crowds },
		{ "children", children },
		{ "deletes-itself", deletes_itself },
		{ "exec-chain", exec_chain },
		{ "exec-end", exec_end },
		{ "exits-3", exits_3 },
		{ "faults", faults },
		{ "in-kernel", in_kernel },
		{ "is-renamed-over", is_renamed_over },
		{ "main-exits", main_exits },
		{ "periodic", periodic },
		{ "plugins", plugins },
		{ "reads-clock", reads_clock },
		{ "remaps", remaps },
		{ "renames", renames },
		{ "runs-from-memory", runs_from_memory },
		{ "stops-recorder", stops_recorder },
		{ "thread-execs", thread_execs },
		{ "waits", waits },
	};

	arguments = argv + 2;
	for (size_t i = 0; argc > 1 && i < sizeof(situations) / sizeof(situations[0]); i++) {
		if (!strcmp(argv[1], situations[i].name)) {
			situations[i].run();
			return 0;
		}
	}
	return 98;
}
