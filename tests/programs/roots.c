/*
 * Spins on stacks whose outermost frame has no rule that marks it, and on stacks that only look so.
 * The argument names the situation. All but "threads" and "clock" need glibc on x86-64.
 */
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include "spin.h"

void spin(void); /* The assembly calls it. */

KEEP void spin(void)
{
	SPIN(60);
}

KEEP static void *body(void *unused)
{
	spin();
	AFTERWARDS();
	return unused;
}

KEEP static void threads(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, body, NULL);
	pthread_join(thread, NULL);
	spin();
	AFTERWARDS();
}

static void read_clocks(int number, siginfo_t *info, void *context)
{
	(void)number, (void)info, (void)context;
	while (microseconds(CLOCK_THREAD_CPUTIME_ID) < 100000) {
		for (int i = 0; i < 1000; i++)
			microseconds(CLOCK_MONOTONIC);
	}
}

/* Is busy in the vDSO, below a signal frame that interrupted a system call. */
KEEP static void in_vdso(void)
{
	sigaction(SIGUSR1,
		  &(struct sigaction){ .sa_sigaction = read_clocks, .sa_flags = SA_SIGINFO }, NULL);
	kill(getpid(), SIGUSR1);
	AFTERWARDS();
}

#if defined(__GLIBC__) && defined(__x86_64__)

/* A saved context lies just above the stack, with a true return address in it. */
static struct {
	_Alignas(16) uintptr_t stack[8192];
	ucontext_t home;
	char clear[8192];
} fiber;

#define TOP (fiber.stack + 8192)

KEEP static void fiber_main(void)
{
	spin();
	_exit(0);
}

/* Starts @function on the stack @top, with @planted as its return address. */
void switch_to(void (*function)(void), uintptr_t *top, void (*planted)(void));
void label(void), after_a_call(void);
__asm__(".text\n"
	"switch_to: mov %rsi, %rsp; push %rdx; jmp *%rdi\n"
	".fill 16, 1, 0xf4\n"
	"label: hlt\n"
	".cfi_startproc; push %rax; .cfi_adjust_cfa_offset 8; call abort@PLT; .cfi_endproc\n"
	"after_a_call: .cfi_startproc; hlt; .cfi_endproc\n");

/* Its rule misses the push, and takes @word for the return address. It has no return to go by. */
void with_wrong_rule(void (*word)(void));
__asm__(".text\n"
	".type with_wrong_rule, @function\n"
	"with_wrong_rule: .cfi_startproc; push %rdi; call spin\n"
	"xor %edi, %edi; call _exit@PLT; hlt; .cfi_endproc\n"
	".size with_wrong_rule, . - with_wrong_rule\n");

/* Replaces its return address, as a tracer does. */
KEEP static void hooked(void)
{
	((void *volatile *)__builtin_frame_address(0))[1] = (void *)label;
	spin();
	_exit(0);
}

KEEP static void with_buffer(void)
{
	char buffer[4096] = { 0 };

	__asm__ volatile("" : : "r"(buffer) : "memory");
	hooked();
	AFTERWARDS();
}

KEEP static void with_ucontext(void)
{
	ucontext_t context;

	getcontext(&context);
	context.uc_stack = (stack_t){ .ss_sp = fiber.stack, .ss_size = sizeof(fiber.stack) };
	context.uc_link = NULL;
	makecontext(&context, fiber_main, 0);
	swapcontext(&fiber.home, &context);
	AFTERWARDS();
}

KEEP static void wait_and_allocate(void)
{
	void *volatile block = malloc(64 << 20);

	usleep(200000);
	exit(!block);
}

/* The copy of this stack ends at a guard page. */
KEEP static void with_guard(void)
{
	char *stack = mmap(NULL, 1 << 17, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	mprotect(stack, 1 << 16, PROT_READ | PROT_WRITE);
	switch_to(wait_and_allocate, (uintptr_t *)(stack + (1 << 16)), label);
}

#ifdef BOOST
void *make_fcontext(void *top, size_t size, void (*function)(void));
void jump_fcontext(void *context, void *data);
#endif

KEEP static void run(const char *situation)
{
	memset(&fiber, 0, sizeof(fiber));
	memset(fiber.clear, 1, sizeof(fiber.clear));
	if (!strcmp(situation, "ucontext"))
		with_ucontext();
#ifdef BOOST
	if (!strcmp(situation, "boost"))
		jump_fcontext(make_fcontext(TOP, sizeof(fiber.stack), fiber_main), NULL);
#endif
	if (!strcmp(situation, "guarded"))
		with_guard();
	if (!strcmp(situation, "null"))
		switch_to(fiber_main, TOP, NULL);
	if (!strcmp(situation, "label"))
		switch_to(fiber_main, TOP, label);
	if (!strcmp(situation, "function"))
		switch_to(fiber_main, TOP, after_a_call);
	if (!strcmp(situation, "saved-null"))
		with_wrong_rule(NULL);
	if (!strcmp(situation, "saved-function"))
		with_wrong_rule(label);
	if (!strcmp(situation, "hooked"))
		with_buffer();
	AFTERWARDS();
}

#else
#define run(situation) abort()
#endif

int main(int argc, char **argv)
{
	if (argc > 1 && !strcmp(argv[1], "clock"))
		in_vdso();
	else if (argc > 1 && strcmp(argv[1], "threads") != 0)
		run(argv[1]);
	else
		threads();
	AFTERWARDS();
	return 0;
}
