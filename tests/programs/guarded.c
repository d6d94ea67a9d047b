/*
 * Programs that a runtime could harm. Each makes allocations, calls and marks in work(), and is
 * correct by itself. The first argument names the situation.
 */

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <opsight.h>
#include <pthread.h>
#include <sched.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define THREADS 100
#define STACK ((size_t)256 << 10)
#define GUARD ((size_t)64 << 10)
#define BLOCK 1000
#define PLANTED __attribute__((noinline, used))
#define ALLOW(name)                                                                                \
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1),                                     \
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

static void *volatile kept;
static pthread_barrier_t barrier;
static int rounds = 1;

PLANTED static void work(void)
{
	opsight_range("work");
	void *volatile block = malloc(BLOCK);

	free(block);
	opsight_range_end();
}

/* NOLINTNEXTLINE(misc-no-recursion) */
PLANTED static void descend(int depth)
{
	if (depth)
		descend(depth - 1);
	else
		work();
	kept = NULL;
}

/* Its frame makes each copy of the stack large. */
PLANTED static void *run_thread(void *is_awaited)
{
	volatile char frame[30000];

	frame[0] = 0;
	for (int i = 0; i < rounds; i++)
		work();
	for (int i = 0; is_awaited && i < 2; i++)
		pthread_barrier_wait(&barrier);
	return frame[0] ? &barrier : NULL;
}

PLANTED static void fiber_main(void)
{
	volatile char frame[10000];

	frame[0] = 0;
	descend(frame[0] + 3);
	kept = NULL;
}

static void run_fiber(char *stack)
{
	ucontext_t back, fiber;

	getcontext(&fiber);
	fiber.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = STACK };
	fiber.uc_link = &back;
	makecontext(&fiber, fiber_main, 0);
	swapcontext(&back, &fiber);
}

static char *map(size_t size)
{
	return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

/* It allows what an allocator needs, and what this program does itself. */
__attribute__((no_instrument_function)) static void enter_sandbox(void)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		ALLOW(mmap),
		ALLOW(munmap),
		ALLOW(mremap),
		ALLOW(mprotect),
		ALLOW(madvise),
		ALLOW(brk),
		ALLOW(futex),
		ALLOW(getrandom),
		ALLOW(clock_gettime),
		ALLOW(clone),
		ALLOW(clone3),
		ALLOW(rseq),
		ALLOW(set_robust_list),
		ALLOW(rt_sigaction),
		ALLOW(rt_sigprocmask),
		ALLOW(wait4),
		ALLOW(exit),
		ALLOW(exit_group),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
	};
	struct sock_fprog filter = { sizeof(rules) / sizeof(*rules), rules };

	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter))
		exit(2);
}

static void work_in_child(void)
{
	int status = 0;

	if (!fork()) {
		work();
		_exit(0);
	}
	if (wait(&status) < 0 || status)
		exit(1);
}

/* It works 50,003 times, which is more than a ring holds. */
__attribute__((no_instrument_function)) static void sandbox(void)
{
	pthread_t thread;

	enter_sandbox();
	descend(2000);
	run_fiber(map(STACK));
	work_in_child();
	rounds = 50000;
	pthread_create(&thread, NULL, run_thread, NULL);
	pthread_join(thread, NULL);
}

/* The stacks of two fibers lie just below that of the thread, and the nearer one is unmapped. */
static void *unmap_a_fiber(void *pool)
{
	run_fiber((char *)pool + STACK);
	run_fiber(pool);
	munmap((char *)pool + STACK, STACK);
	for (int i = 0; i < 98; i++)
		run_fiber(pool);
	return NULL;
}

/* It works 101 times, first on a fiber that has a guard above it in the thread's own stack. */
static void fibers(void)
{
	char room[STACK + 2 * GUARD], *pool = map(3 * STACK);
	char *inner = room + GUARD - (size_t)room % GUARD;
	pthread_attr_t attributes;
	pthread_t thread;

	mprotect(inner + STACK, GUARD, PROT_NONE);
	run_fiber(inner);
	mprotect(inner + STACK, GUARD, PROT_READ | PROT_WRITE);
	pthread_attr_init(&attributes);
	pthread_attr_setstack(&attributes, pool + 2 * STACK, STACK);
	pthread_create(&thread, &attributes, unmap_a_fiber, pool);
	pthread_join(thread, NULL);
}

/* Each thread works 300 times. It prints the process's status while they are all there. */
static void threads(void)
{
	pthread_t all[THREADS];
	pthread_attr_t attributes;
	char line[256];

	rounds = 300;
	setrlimit(RLIMIT_AS, &(struct rlimit){ 96 << 20, 96 << 20 });
	pthread_barrier_init(&barrier, NULL, THREADS + 1);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK);
	for (int i = 0; i < THREADS; i++) {
		if (pthread_create(&all[i], &attributes, run_thread, &barrier))
			exit(1);
	}
	pthread_barrier_wait(&barrier);

	FILE *status = fopen("/proc/self/status", "r");

	while (status && fgets(line, sizeof(line), status))
		fputs(line, stdout);
	pthread_barrier_wait(&barrier);
	for (int i = 0; i < THREADS; i++)
		pthread_join(all[i], NULL);
}

/* It works once here, and once in each of the first two processes of a new pid namespace. */
static void new_namespace(void)
{
	work();
	if (unshare(CLONE_NEWPID))
		exit(2);

	pid_t first = fork();

	if (!first) {
		work();
		sleep(1);
		_exit(0);
	}
	work_in_child();
	waitpid(first, NULL, 0);
}

/* It works once here, and once in a child that libc does not know of. */
static void bare_clone(void)
{
	work();
	if (!syscall(SYS_clone, (long)SIGCHLD, 0L, 0L, 0L, 0L)) {
		work();
		_exit(0);
	}
	wait(NULL);
}

/* Neither a hook nor a mark comes before the sandbox. */
__attribute__((no_instrument_function)) int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} situations[] = {
		{ "sandbox", sandbox },	      { "fibers", fibers },
		{ "threads", threads },	      { "namespace", new_namespace },
		{ "bare-clone", bare_clone },
	};

	mallopt(M_ARENA_MAX, 1);
	for (size_t i = 0; argc > 1 && i < sizeof(situations) / sizeof(*situations); i++) {
		if (!strcmp(argv[1], situations[i].name)) {
			situations[i].run();
			return 0;
		}
	}
	return 2;
}
